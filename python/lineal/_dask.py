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

from lineal import _dask_tasks as tasks
from lineal import _folds, _targets
from lineal._basis import Basis
from lineal._features import is_dask, read_features
from lineal._native import core
from lineal._threads import thread_count
from lineal._training import LocalRows, Rows, local_rows
from lineal._types import Array, Data, Floats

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
    """X, y and the weights, cut at the same rows."""

    def __init__(self, X: Data, y: Data, sample_weight: Data, threads: int) -> None:
        if y is None:
            _targets.as_array(y, "y")
        self.features = read_features(_template(X), threads)
        self.X, self.threads = _whole_rows(X), threads
        self.blocks = _blocks(self.X)
        self.target_shape = np.shape(y._meta if is_dask(y) and not isinstance(y, da.Array) else y)[1:]
        self.beside = {"y": _whole_rows(y), "sample_weight": _whole_rows(sample_weight)}
        self.pair(trusting=True)
        self.task_threads = max(1, threads // len(self.parts))  # the scheduler runs several at once

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return _lengths(self.X, self.blocks)

    def pair(self, *, trusting: bool) -> None:
        beside = [self._aligned(values, name, trusting) for name, values in self.beside.items()]
        self.parts = list(zip(self.blocks, *beside, strict=True))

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
                return local_rows(read_features(rows, 1), np.zeros(2), None, 1)
        raise _no_rows()

    def _rows(self, states: list[dict[str, Any]], basis: Basis | None = None) -> "SummarisedPartitions":
        if not any(state["weight"] > 0 for state in states):
            raise _no_rows()
        summary = tasks.merged(states)
        features = replace(self.features, rows=summary.rows)
        features = features if basis is None else replace(basis.expand(self.features, 1), rows=summary.rows)
        return SummarisedPartitions(
            features,
            self.threads,
            summary.weight,
            self.target_shape,
            summary=summary,
            basis=basis,
            partitions=self,
        )

    def summarised(self, basis: Basis | None = None) -> Rows:
        cols = self.features.cols if basis is None else basis.terms.size
        core.require_memory(32.0 * (self.threads + _FAN_IN) * cols**2, f"Merging the moments of {cols} columns")
        return self._rows(
            list(self.reduce(tasks.moments, tasks.merge_moments, basis and basis.state()).values()), basis
        )

    @_realigning
    def folds(self, cv: Any, groups: Data) -> tuple[Rows, list[_folds.Fold]]:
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
        folds = [
            _folds.Fold(self._rows(states[:f] + states[f + 1 :]), self._rows([state])) for f, state in enumerate(states)
        ]
        return self._rows(states), folds

    def statistics_of(self, census: tasks.State) -> core.Statistics:
        return core.Statistics(census["statistics"]).without_rounding(core.roundoffs(self.features.source))

    def labelled(self, class_weight: Any) -> Rows:
        census = self.reduce(tasks.census, tasks.merge_censuses)
        if census is None or census["statistics"]["weight"] == 0:
            raise _no_rows()
        classes = np.array(sorted(census["totals"]), dtype=census["dtype"])
        totals = np.array([census["totals"][label] for label in classes.tolist()], dtype=float)
        factors = None if class_weight is None else _targets.class_factors(class_weight, classes, totals)
        totals *= 1 if factors is None else factors
        _targets.require_two_classes(classes, totals)
        features = replace(self.features, rows=census["rows"])
        statistics = self.statistics_of(census)
        return LabelledPartitions(
            features,
            self.threads,
            totals.sum(),
            (),
            classes,
            partitions=self,
            totals=totals,
            factors=factors,
            unweighed=statistics,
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
class SummarisedPartitions(Rows):
    partitions: Partitions

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        return self.partitions.reduce(tasks.on_rows, partial(tasks.merge_present, merge), task, *arguments)


@dataclass(kw_only=True)
class LabelledPartitions(Rows):
    partitions: Partitions
    totals: Floats  # of each class
    factors: Floats | None  # the class weights
    unweighed: core.Statistics  # before the class weights

    @cached_property
    def statistics(self) -> core.Statistics:
        if self.factors is None:
            return self.unweighed
        parts = self.partitions
        return parts.statistics_of(parts.reduce(tasks.census, tasks.merge_censuses, self.classes, self.factors))

    def variances(self) -> Floats:
        return self.statistics.variance

    def pilot(self, model: Any) -> Floats | None:
        """The fit on one partition, which saves several passes."""
        parts = self.partitions.parts
        if len(parts) < 4 or model.max_iter == 0:
            return None
        rough = dask.delayed(model._plain(type(model), tol=1e-4, max_iter=100), traverse=False)
        task = dask.delayed(tasks.pilot)(
            parts[len(parts) // 2], self.threads, self.classes, self.factors, rough, self.weight
        )
        theta: Floats | None = task.compute()
        return theta

    def classification(self, loss: core.Loss, options: core.Options) -> core.Solver:
        own = self.totals[loss.first_class]
        totals = self.totals if loss.outputs > 1 else np.array([self.weight - own, own])

        def sums(request: tasks.State) -> Any:
            arguments = (self.classes, self.factors, loss.outputs, loss.first_class, request)
            return self.partitions.reduce(
                tasks.loss_sums, partial(tasks.merge_present, tasks.merge_loss_sums), *arguments
            )

        rows, roundoff = self.features.rows, core.roundoffs(self.features.source)
        return core.remote_classification(
            sums, lambda: self.statistics, self.unweighed, loss, rows, roundoff, totals, options
        )


def _for_workers(model: Any, X: Data) -> Any:
    """A snapshot of the model, which later changes do not reach."""
    snapshot = copy(model)
    snapshot.n_jobs = max(1, thread_count(model.n_jobs) // X.npartitions)
    for name in ("_moments", "_spectrum_"):
        snapshot.__dict__.pop(name, None)
    return snapshot


def respond_lazily(model: Any, X: Data, response: int) -> Any:
    empty = np.asarray(model._respond(_template(X), response))[:0]
    X, snapshot = _whole_rows(X), dask.delayed(_for_workers(model, X), traverse=False)
    lengths = _known_lengths(X) or [np.nan] * X.npartitions
    blocks = [
        da.from_delayed(
            dask.delayed(tasks.respond)(block, snapshot, response, empty),
            (length, *empty.shape[1:]),
            meta=empty,
        )
        for block, length in zip(_blocks(X), lengths, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def score_statistics(model: Any, X: Data, y: Data, sample_weight: Data) -> tuple[int, tasks.State]:
    model.predict(_template(X))
    census = Partitions(X, y, sample_weight, thread_count(model.n_jobs)).reduce(
        tasks.score_sums, tasks.merge_censuses, _for_workers(model, X)
    )
    if census is None or census["statistics"]["weight"] == 0:
        raise _no_rows()
    return census["rows"], census["statistics"]
