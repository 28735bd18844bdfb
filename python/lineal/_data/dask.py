"""Dask arrays and DataFrames as training data. The solvers are the ones that run in memory."""

import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from sklearn.model_selection import KFold

from lineal._data import dask_tasks as tasks
from lineal._data.basis import Basis
from lineal._data.features import read_features
from lineal._data.rows import Fold, LocalRows, Rows, local_rows
from lineal._problem import targets as _targets
from lineal._problem.family import Family, Gaussian
from lineal._runtime.native import core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats, is_dask

_FAN_IN = 8
_UNORDERED = re.compile(r"diskshuffle|p2pshuffle|hash-?join-?p2p")
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _whole_rows(data: Data) -> Data:
    return data.rechunk({1: -1}) if isinstance(data, da.Array) and data.ndim == 2 and data.numblocks[1] > 1 else data


def _blocks(data: Data) -> list[Any]:
    # Unoptimised, X and y keep the tasks that they share, and their partitions stay aligned.
    blocks = data.to_delayed(optimize_graph=False)
    if data.ndim == 2 and not isinstance(data, da.Array):
        columns = dask.delayed(list(data.columns), traverse=False)
        return [dask.delayed(tasks.with_columns)(block, columns) for block in blocks]
    return list(np.ravel(blocks) if isinstance(blocks, np.ndarray) else blocks)


def _unordered_shuffles(block: Any) -> set[str]:
    """The steps behind a partition that put its rows in the order in which they happen to arrive."""
    names = {key[0] if isinstance(key, tuple) else key for key in block.__dask_graph__()} if is_dask(block) else ()
    return {name for name in names if isinstance(name, str) and _UNORDERED.match(name)}


def _lengths(data: Data, blocks: list[Any]) -> tuple[int, ...]:
    return _known_lengths(data) or dask.compute(*map(dask.delayed(tasks.length), blocks))


def _realigning(method: _Method) -> _Method:
    """Partitions of unknown lengths are taken to match until one does not. Only then are they counted."""

    @wraps(method)
    def attempt(self: "Partitions", *arguments: Any) -> Any:
        try:
            return method(self, *arguments)
        except tasks.Misaligned:
            self.pair(trusting=False)
            return method(self, *arguments)

    return attempt  # type: ignore[return-value]


def _known_lengths(data: Data) -> tuple[int, ...] | None:
    return data.chunks[0] if isinstance(data, da.Array) and not np.isnan(data.shape[0]) else None


def _template(X: Data) -> Data:
    """One row of zeros with X's columns."""
    if not isinstance(X, da.Array) and not hasattr(X, "columns"):
        raise ValueError("Expected a 2-D Dask array or a Dask DataFrame for X.")
    if isinstance(X, da.Array):
        if X.ndim != 2 or np.isnan(X.shape[1]):
            raise ValueError(f"Expected a 2D array with a known number of columns; X has the shape {X.shape}.")
        return np.zeros((1, X.shape[1]), X.dtype)
    frame = type(X._meta)(
        {j: np.zeros(1, np.float32 if dtype == np.float32 else float) for j, dtype in enumerate(X.dtypes)}
    )
    return frame.set_axis(X.columns, axis=1)


def _tree(merge: Callable[..., Any], parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [dask.delayed(merge)(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


class Partitions:
    """X, y, the weights and the offset, cut at the same rows."""

    def __init__(self, X: Data, y: Data, sample_weight: Data, offset: Data, threads: int) -> None:
        self.features = read_features(_template(X), threads)
        self.X, self.threads = _whole_rows(X), threads
        self.blocks = _blocks(self.X)
        self.beside = {"y": _whole_rows(y), "sample_weight": _whole_rows(sample_weight), "offset": offset}
        self.counts: list[Any] = [None] * len(self.blocks)
        self.pair(trusting=True)
        self.task_threads = max(1, threads // len(self.parts))  # the scheduler runs several at once

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return _lengths(self.X, self.blocks)

    def pair(self, *, trusting: bool) -> None:
        beside = [self._aligned(values, name, trusting) for name, values in self.beside.items()]
        self.parts = list(zip(self.blocks, *beside, self.counts, strict=True))

    def _aligned(self, values: Data, name: str, trusting: bool) -> list[Any]:
        if values is None or np.isscalar(values):
            return [values] * len(self.blocks)
        if not is_dask(values):
            values = da.from_array(_targets.as_array(values, name), chunks=-1, name=False)
        if values.ndim == 0:
            raise ValueError(f"{name} must have a value for each row of X.")
        blocks, own, known = _blocks(values), _known_lengths(values), _known_lengths(self.X)
        if _unordered_shuffles(blocks[0]) != _unordered_shuffles(self.blocks[0]):
            raise ValueError(
                f"The rows of X and {name} cannot be paired: a shuffle, as in a merge, puts them in a new order each "
                "time that it runs. Take both as columns of one DataFrame, or persist that first."
            )
        if trusting and len(blocks) == len(self.blocks) and (own is None or known is None or own == known):
            return blocks
        ends = np.cumsum([0, *_lengths(values, blocks)])
        _targets.require_rows(np.broadcast_to(0, ends[-1]), sum(self.lengths), name)
        cut = []
        for start, end in pairwise(np.cumsum([0, *self.lengths]).tolist()):
            first = min(np.searchsorted(ends, start, side="right"), len(blocks)) - 1
            last = max(np.searchsorted(ends, end), first + 1)
            cut.append(dask.delayed(tasks.rows_between)(start - ends[first], end - ends[first], *blocks[first:last]))
        return cut

    @_realigning
    def reduce(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        shared = dask.delayed(arguments, traverse=False)
        return _tree(merge, [dask.delayed(_call)(task, part, self.task_threads, shared) for part in self.parts])

    @_realigning
    def first_rows(self) -> LocalRows:
        """The statistics of the first partition that has weight, as two rows with those statistics."""
        for part in self.parts:
            group = dask.delayed(tasks.moments)(part, self.threads).compute()
            if group and group[0]["weight"] > 0:
                moments = core.Moments(group[0])
                spread = np.sqrt(moments.squares(True) / moments.weight)
                rows = (moments.mean + np.outer([-1, 1], spread))[:, : moments.cols]
                return local_rows(read_features(rows, 1), np.zeros(2), None, 1, Gaussian())
        raise _no_rows()

    def _rows(self, states: list[dict[str, Any]], basis: Basis | None = None) -> Rows:
        if not any(state["weight"] > 0 for state in states):
            raise _no_rows()
        summary = tasks.merged(states)
        features = replace(self.features, rows=summary.rows)
        features = features if basis is None else replace(basis.expand(self.features, 1), rows=summary.rows)
        y = self.beside["y"]
        family = Gaussian(np.shape(y._meta if is_dask(y) and not isinstance(y, da.Array) else y)[1:])
        return RemoteRows(features, self.threads, summary.weight, family, summary, basis, partitions=self)

    def read(self, family: Family) -> Rows:
        if family.has_moments:
            return self.summarised()
        rows = self.tallied(family)
        rows.family.require(rows.tally)
        return rows

    def summarised(self, basis: Basis | None = None) -> Rows:
        cols = self.features.cols if basis is None else basis.terms.size
        core.require_memory(32.0 * (self.threads + _FAN_IN) * cols**2, f"Merging the moments of {cols} columns")
        return self._rows(
            list(self.reduce(tasks.moments, tasks.merge_moments, basis and basis.state()).values()), basis
        )

    @_realigning
    def summarised_folds(self, cv: Any, groups: Data) -> tuple[Rows, list[Fold]]:
        """One pass. Where the lengths are unknown, the partitions that a fold ends in are read again."""
        cv = KFold(5 if cv is None else cv) if cv is None or isinstance(cv, Integral) else cv
        if type(cv) is not KFold or groups is not None:
            raise ValueError("With Dask input, cv must be a number of folds or a KFold.")
        whole = [dask.delayed(tasks.moments)(part, self.task_threads) for part in self.parts]
        if not (cv.shuffle or "lengths" in self.__dict__ or _known_lengths(self.X)):
            whole = list(dask.persist(*whole))
            self.lengths = dask.compute(*map(dask.delayed(_rows_in), whole))
        starts = np.cumsum([0, *self.lengths])
        if starts[-1] < cv.n_splits:
            raise ValueError(f"Cannot make {cv.n_splits} folds of {starts[-1]} rows.")
        ends = np.cumsum(starts[-1] // cv.n_splits + (np.arange(cv.n_splits) < starts[-1] % cv.n_splits))
        if cv.shuffle:
            members = np.empty(starts[-1], dtype=np.min_scalar_type(cv.n_splits))
            for fold, (_, test) in enumerate(cv.split(members)):
                members[test] = fold
        pieces = []
        for part, summary, start, end in zip(self.parts, whole, starts, starts[1:], strict=False):
            first, last = np.searchsorted(ends, [start, max(start, end - 1)], side="right")
            if first == last and not cv.shuffle:
                pieces.append(dask.delayed(tasks.relabel)(summary, int(first)))
            else:
                own = members[start:end] if cv.shuffle else dask.delayed(_folds_of)(ends, start, end)
                pieces.append(dask.delayed(tasks.moments)(part, self.task_threads, None, own))
        states = list(_tree(tasks.merge_moments, pieces).values())
        folds = [Fold(self._rows(states[:f] + states[f + 1 :]), self._rows([state])) for f, state in enumerate(states)]
        return self._rows(states), folds

    def labels(self) -> Array:
        """All of y, for a splitter."""
        self.pair(trusting=False)
        return np.concatenate([np.ravel(block) for block in dask.compute(*(part[1] for part in self.parts))])

    def subset(self, rows: Array) -> "Partitions":
        part, ends = copy(self), np.cumsum(self.lengths)
        counts = np.bincount(rows, minlength=ends[-1])
        part.counts = np.split(counts.astype(np.min_scalar_type(counts.max())), ends[:-1])
        part.parts = [(*own[:-1], count) for own, count in zip(self.parts, part.counts, strict=True)]
        return part

    def census(self, family: Family, known: bool) -> tasks.State:
        census: tasks.State | None = self.reduce(tasks.census, tasks.merge_censuses, family, known)
        if census is None or census["statistics"]["weight"] == 0:
            raise _no_rows()
        statistics = core.Statistics(census["statistics"]).without_rounding(core.roundoffs(self.features.source))
        return census | {"statistics": statistics}

    def tallied(self, family: Family) -> "TalliedRows":
        census = self.census(family, False)
        family, tally = family.of_tally(census["tally"], census["dtype"]), census["tally"]
        weight, factors = census["statistics"].weight, family.class_weight
        if factors is not None:
            tally = {label: total * factors[label] for label, total in tally.items()}
            weight = sum(tally.values())
        features = replace(self.features, rows=census["rows"])
        return TalliedRows(
            features, self.threads, weight, family, partitions=self, tally=tally, unweighed=census["statistics"]
        )


def _call(task: Callable[..., Any], part: tasks.Part, threads: int, arguments: tuple[Any, ...]) -> Any:
    return task(part, threads, *arguments)


def _rows_in(group: dict[int, tasks.State]) -> int:
    return sum(state["rows"] for state in group.values())


def _folds_of(ends: Array, start: int, end: int) -> Array:
    return np.searchsorted(ends, np.arange(start, end), side="right")


def _no_rows() -> ValueError:
    return ValueError("Found 0 sample(s) with a non-zero sample_weight in the data, or in one of its folds.")


@dataclass(kw_only=True)
class RemoteRows(Rows):
    partitions: Partitions

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        return self.partitions.reduce(tasks.on_rows, partial(tasks.merge_present, merge), self.family, task, *arguments)


@dataclass(kw_only=True)
class TalliedRows(RemoteRows):
    """Rows that no moments summarise: each step of a solver reads them again."""

    tally: dict[Any, float]
    unweighed: core.Statistics  # before any class weights

    @cached_property
    def statistics(self) -> core.Statistics:
        if self.family.class_weight is None:
            return self.unweighed
        statistics: core.Statistics = self.partitions.census(self.family, True)["statistics"]
        return statistics

    def variances(self) -> Floats:
        return self.statistics.variance

    def pass_cycles(self) -> float:
        return np.inf  # so its solvers, which call Python, are never put on the extension's threads

    def on_one_part(self, task: Callable[[LocalRows], Any]) -> Any:
        parts, task = self.partitions.parts, dask.delayed(task, traverse=False)
        if len(parts) < 4:
            return None
        family = dask.delayed(self.family, traverse=False)
        return dask.delayed(tasks.on_rows)(
            parts[len(parts) // 2], self.threads, family, tasks.if_typical, task
        ).compute()

    def solvers(self, options: core.Options) -> list[core.Solver]:
        return [
            core.remote_glm(
                sums=partial(self.over_parts, tasks.loss_sums, tasks.merge_loss_sums, place),
                statistics=lambda: self.statistics,
                known=self.unweighed,
                loss=loss,
                rows=self.features.rows,
                roundoff=core.roundoffs(self.features.source),
                totals=self.family.loss_totals(self.tally, loss),
                options=options,
            )
            for place, loss in enumerate(self.family.losses())
        ]


def _for_workers(model: Any, X: Data) -> Any:
    """A snapshot of the model, which later changes do not reach."""
    snapshot = copy(model)
    snapshot.n_jobs = max(1, thread_count(model.n_jobs) // X.npartitions)
    for name in ("_moments", "_spectrum_"):
        snapshot.__dict__.pop(name, None)
    return snapshot


def respond_lazily(model: Any, X: Data, response: int, offset: Data) -> Any:
    empty = np.asarray(model._respond(_template(X), response))[:0]
    whole, snapshot = Partitions(X, None, None, offset, 1), dask.delayed(_for_workers(model, X), traverse=False)
    lengths = _known_lengths(whole.X) or [np.nan] * len(whole.parts)
    blocks = [
        da.from_delayed(
            dask.delayed(tasks.respond)(part[0], part[3], snapshot, response, empty),
            (length, *empty.shape[1:]),
            meta=empty,
        )
        for part, length in zip(whole.parts, lengths, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def score_statistics(model: Any, X: Data, y: Data, sample_weight: Data, offset: Data) -> tuple[int, tasks.State]:
    model.predict(_template(X))
    census = Partitions(X, y, sample_weight, offset, thread_count(model.n_jobs)).reduce(
        tasks.score_sums, tasks.merge_censuses, _for_workers(model, X)
    )
    if census is None or census["statistics"]["weight"] == 0:
        raise _no_rows()
    return census["rows"], census["statistics"]
