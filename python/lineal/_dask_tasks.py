"""What Dask's workers run on a partition. Only plain sums come back."""

from collections import Counter
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lineal import _targets
from lineal._basis import Basis
from lineal._features import read_features
from lineal._native import core
from lineal._training import LocalRows, local_rows
from lineal._types import Array, Data, Floats

Part = tuple[Data, Data, Data]  # X, y and the weights
State = dict[str, Any]


def length(part: Data) -> int:
    return int(part.shape[0])


class Misaligned(ValueError):
    """A partition of y or of the weights has other rows than X's."""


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


def _read(part: Part, threads: int, classes: Array | None = None, factors: Floats | None = None) -> LocalRows | None:
    """None if the partition is empty."""
    _require_aligned(part)
    X, y, weights = part
    features = read_features(X, threads, allow_empty=True)
    if features.rows == 0:
        return None
    weights = _targets.read_weights(weights, features.rows, allow_zero=True)
    if classes is None:
        return local_rows(features, _targets.read_targets(y, features.rows), weights, threads)
    codes = _targets.read_known_labels(y, features.rows, classes)
    if factors is not None:
        weights = factors[codes] * (1 if weights is None else weights)
    return local_rows(features, codes, weights, threads)


def moments(part: Part, threads: int, basis: State | None = None, members: Array | None = None) -> dict[int, State]:
    """The moments of the rows with each value of `members`; without it, all are under 0."""
    rows = _read(part, threads)
    if rows is None:
        return {}
    if basis is not None:
        rows = local_rows(Basis(**basis).expand(rows.features, threads), rows.y, rows.weights, threads)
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


def census(part: Part, threads: int, classes: Array | None = None, factors: Floats | None = None) -> State | None:
    """The rows, the columns' statistics, and each class's total weight."""
    if classes is None and length(part[1]):
        classes = _targets.read_labels(part[1], length(part[1]))[0]
    rows = _read(part, threads, np.empty(0) if classes is None else classes, factors)
    if rows is None or classes is None:
        return None
    with rows.explaining():
        statistics = rows.dataset.statistics(threads).state()
    totals = dict(zip(classes.tolist(), np.bincount(rows.y, rows.weights, len(classes)).tolist(), strict=True))
    return {"rows": rows.features.rows, "statistics": statistics, "totals": totals, "dtype": classes.dtype}


def merge_censuses(*censuses: State | None) -> State | None:
    found = [census for census in censuses if census is not None]
    if not found:
        return None
    totals: Counter[Any] = Counter()
    for census in found:
        totals.update(census["totals"])
    return {
        "rows": sum(census["rows"] for census in found),
        "statistics": reduce(
            core.Statistics.merged, (core.Statistics(census["statistics"]) for census in found)
        ).state(),
        "totals": dict(totals),
        "dtype": np.result_type(*(census["dtype"] for census in found)),
    }


def loss_sums(
    part: Part,
    threads: int,
    classes: Array,
    factors: Floats | None,
    outputs: int,
    first_class: int,
    request: State,
) -> State | None:
    rows = _read(part, threads, classes, factors)
    if rows is None:
        return None
    loss = core.sigmoid_loss(1, first_class) if outputs == 1 else core.softmax_loss(outputs)
    return core.part_sums(rows.dataset, loss, request, threads)


def pilot(part: Part, threads: int, classes: Array, factors: Floats | None, model: Any, weight: float) -> Floats | None:
    """The fit under this part's share of the penalty, unless it has too few rows of some class."""
    rows = _read(part, threads, classes, factors)
    if rows is None:
        return None
    rows.classes = classes
    if rows.features.rows < 20 * len(classes) * rows.features.cols or not rows.class_totals().all():
        return None
    l1, l2 = (strength * rows.weight / weight for strength in model._strengths(weight)[:2])
    result = model._solvers(rows, refine=False).solve(model._penalty(rows, l1, l2))
    return None if result.separable else np.array(result.theta)


def on_rows(part: Part, threads: int, task: Callable[..., Any], *arguments: Any) -> Any:
    rows = _read(part, threads)
    return None if rows is None else task(rows, *arguments)


def merge_present(merge: Callable[..., Any], *results: Any) -> Any:
    found = [result for result in results if result is not None]
    return merge(*found) if found else None


def merge_loss_sums(*parts: State) -> State:
    """See part_sums in cpp/bindings/remote.cpp."""
    merges: dict[str, Any] = {"largest": np.maximum, "root": core.merged_roots}
    return {name: reduce(merges.get(name, np.add), (part[name] for part in parts)) for name in parts[0]}


def respond(X: Data, model: Any, response: int, empty: Array) -> Array:
    return empty if length(X) == 0 else np.asarray(model._respond(X, response))


def score_sums(part: Part, threads: int, model: Any) -> State | None:
    _require_aligned(part)
    if length(part[0]) == 0:
        return None
    rows, statistics = model._score_statistics(*part, part=True)
    return {"rows": rows, "statistics": statistics, "totals": {}, "dtype": bool}
