"""What Dask's workers run on a partition. Only plain sums come back."""

from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lineal._data.basis import Basis
from lineal._data.features import read_features
from lineal._data.rows import LocalRows, local_rows
from lineal._problem.family import Family, Gaussian, added
from lineal._problem.targets import read_weights
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data

Part = tuple[Data, Data, Data, Data, Any]  # X, y, the weights, the offset, and how often a fold has each row
State = dict[str, Any]


def length(part: Data) -> int:
    return int(part.shape[0])


class Misaligned(ValueError):
    """A partition of y, the weights or the offset has other rows than X's."""


def _require_aligned(part: Part) -> None:
    if any(np.ndim(values) and length(values) != length(part[0]) for values in part[1:]):
        raise Misaligned("Found input variables with inconsistent numbers of samples in a partition.")


def with_columns(frame: Data, columns: list[Any]) -> Data:
    """Files that Dask reads as one table need not have their columns in one order."""
    if (own := list(frame.columns)) == columns:
        return frame
    if Counter(own) != Counter(columns) or len(set(own)) < len(own):
        raise ValueError(f"A partition has the columns {own}, but the Dask DataFrame has {columns}.")
    return frame[columns]


def rows_between(start: int, end: int, *blocks: Data) -> Array:
    whole = np.concatenate([np.asarray(block) for block in blocks]) if len(blocks) > 1 else np.asarray(blocks[0])
    return whole[start:end]


def _read(part: Part, threads: int, family: Family, *, known: bool = True) -> LocalRows | None:
    """None if the partition is empty. A `known` family has seen all partitions, and applies its class weights."""
    _require_aligned(part)
    X, y, weights, offset, counts = part
    features = read_features(X, threads, allow_empty=True)
    if features.rows == 0:
        return None
    weights = read_weights(weights, features.rows, allow_zero=True)
    if counts is not None:
        weights = counts * (1.0 if weights is None else weights)
    if known:
        return local_rows(features, family.encode(y, features.rows, offset), weights, threads, family).balanced()
    family, targets = family.read(y, features.rows, offset)
    return local_rows(features, targets, weights, threads, family)


def moments(part: Part, threads: int, basis: State | None = None, members: Array | None = None) -> dict[int, State]:
    """The moments of the rows with each value of `members`; without it, all are under 0."""
    rows = _read(part, threads, Gaussian())
    if rows is None:
        return {}
    if basis is not None:
        rows = local_rows(Basis(**basis).expand(rows.features, threads), rows.y, rows.weights, threads, rows.family)
    if members is None:
        return {0: rows.moments().state()}
    return {int(key): rows.subset(np.flatnonzero(members == key)).moments().state() for key in np.unique(members)}


def merge_moments(*groups: dict[int, State]) -> dict[int, State]:
    keys = sorted({key for group in groups for key in group})
    return {key: merged([group[key] for group in groups if key in group]).state() for key in keys}


def merged(states: list[State]) -> core.Moments:
    return reduce(lambda a, b: a.merged(b, 1), map(core.Moments, states))


def relabel(group: dict[int, State], key: int) -> dict[int, State]:
    return {key: group[0]} if group else {}


def census(part: Part, threads: int, family: Family, known: bool) -> State | None:
    """The rows, the columns' statistics, and the family's tally."""
    rows = _read(part, threads, family, known=known)
    if rows is None:
        return None
    with rows.explaining():
        statistics = rows.dataset.statistics(threads).state()
    tally = rows.family.tally(rows.y, rows.weights)
    return {"rows": rows.features.rows, "statistics": statistics, "tally": tally, "dtype": rows.family.classes.dtype}


def merge_censuses(*censuses: State | None) -> State | None:
    found = [census for census in censuses if census is not None]
    if not found:
        return None
    return {
        "rows": sum(census["rows"] for census in found),
        "statistics": reduce(
            core.Statistics.merged, (core.Statistics(census["statistics"]) for census in found)
        ).state(),
        "tally": added(*(census["tally"] for census in found)),
        "dtype": np.result_type(*(census["dtype"] for census in found)),
    }


def loss_sums(rows: LocalRows, place: int, request: State) -> State:
    return core.part_sums(rows.dataset, rows.family.losses()[place], request, rows.threads)


def on_rows(part: Part, threads: int, family: Family, task: Callable[..., Any], *arguments: Any) -> Any:
    rows = _read(part, threads, family)
    return None if rows is None else task(rows, *arguments)


def if_typical(rows: LocalRows, task: Callable[[LocalRows], Any]) -> Any:
    """None unless the part has many rows for each parameter, and some of all that the family tallies."""
    enough = rows.features.rows >= 20 * max(rows.family.outputs, 2) * rows.features.cols
    return task(rows) if enough and all(rows.family.tally(rows.y, rows.weights).values()) else None


def merge_present(merge: Callable[..., Any], *results: Any) -> Any:
    found = [result for result in results if result is not None]
    return merge(*found) if found else None


def merge_loss_sums(*parts: State) -> State:
    """See part_sums in cpp/bindings/remote.cpp."""
    merges: dict[str, Any] = {"largest": np.maximum, "root": core.merged_roots}
    return {name: reduce(merges.get(name, np.add), (part[name] for part in parts)) for name in parts[0]}


def respond(X: Data, offset: Data, model: Any, response: int, empty: Array) -> Array:
    return empty if length(X) == 0 else np.asarray(model._respond(X, response, offset))


def score_sums(part: Part, threads: int, model: Any) -> State | None:
    _require_aligned(part)
    if length(part[0]) == 0:
        return None
    rows, statistics = model._score_statistics(*part[:4], part=True)
    return {"rows": rows, "statistics": statistics, "tally": {}, "dtype": bool}
