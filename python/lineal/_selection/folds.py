"""Folds of the training rows, which are read in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from lineal._data.read import partitions, read_local
from lineal._data.rows import Fold, LocalRows, Rows
from lineal._fit.exact import Solver, pays_side_by_side, walk
from lineal._fit.result import Result
from lineal._problem.family import Categorical, Family
from lineal._problem.problem import Problem
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats, is_dask

_DEFAULT_FOLDS = 5


def as_indices(rows: Data) -> Array:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)


def split(cv: Any, X: Data, y: Data, *, classifier: bool, **metadata: Any) -> list[tuple[Array, Array]]:
    splitter = check_cv(cv, y, classifier=classifier)
    pairs = splitter.split(X, y, **{name: value for name, value in metadata.items() if value is not None})
    splits = [(as_indices(train), as_indices(test)) for train, test in pairs]
    if not splits or not all(len(part) for pair in splits for part in pair):
        raise ValueError("cv must give at least one split, each with training rows and test rows.")
    return splits


def _split_targets(cv: Any, X: Data, y: Array, family: Family, metadata: dict[str, Any]) -> list[tuple[Array, Array]]:
    if (strata := family.strata(y)) is not None and cv is None:
        cv = int(np.clip(np.bincount(strata).max(), 2, _DEFAULT_FOLDS))
    return split(cv, X, y, classifier=strata is not None, **metadata)


def summarised(whole: LocalRows, parts: list[LocalRows]) -> list[LocalRows]:
    """The parts with their moments, from one pass, where moments suit the data."""
    if not (whole.family.has_moments and core.suits_moments(whole.dataset)):
        return parts
    with whole.explaining():
        summaries = core.subset_moments(whole.dataset, [part.dataset for part in parts], whole.threads)
    return [replace(part, summary=summary) for part, summary in zip(parts, summaries, strict=True)]


def require_weight(parts: Sequence[Rows]) -> None:
    if not all(part.weight > 0 for part in parts):
        raise ValueError("A fold has no rows of positive sample_weight. Use fewer or shuffled folds.")


def make_folds(whole: LocalRows, splits: list[tuple[Array, Array]]) -> tuple[Rows, list[Fold]]:
    """All rows, and the folds. Class weights apply to the training rows, and are balanced on those."""
    parts = [whole.balanced()]
    for train, test in splits:
        parts += [whole.balanced(train).subset(train), whole.subset(test)]
    require_weight(parts)
    parts = summarised(whole, parts)
    return parts[0], [Fold(train, test) for train, test in zip(parts[1::2], parts[2::2], strict=True)]


def read_folds(
    X: Data, y: Data, sample_weight: Data, family: Family, threads: int, cv: Any, metadata: dict[str, Any]
) -> tuple[Rows, list[Fold]]:
    """All rows, and the folds. `metadata` is for the splitter."""
    if not is_dask(X):
        whole = read_local(X, y, sample_weight, None, family, threads, balanced=False)
        return make_folds(whole, _split_targets(cv, X, whole.y, family, metadata))
    parts = partitions(X, y, sample_weight, None, threads)
    if not isinstance(family, Categorical):
        found: tuple[Rows, list[Fold]] = parts.summarised_folds(cv, metadata.get("groups"))
        return found
    labels, plain = parts.labels(), Categorical(family.one_vs_rest, None)
    codes = family.read(labels, len(labels))[1]
    return parts.read(family), [
        Fold(parts.subset(train).tallied(family), parts.subset(test).tallied(plain))
        for train, test in _split_targets(cv, codes, codes, family, metadata)
    ]


def team_size(folds: list[Fold]) -> int:
    """How many folds are solved together."""
    rows = folds[0].train
    size = min(len(folds), 8 * rows.threads)
    return size if pays_side_by_side(rows, size) else 1


def walk_folds(
    problem: Problem, folds: list[Fold], ratios: list[Any], grids: Floats, verbose: bool | int
) -> Iterator[tuple[int, int, list[int], list[Result]]]:
    """A fold's number, an l1 ratio's, some places in that ratio's grid, and the solutions there."""
    size = team_size(folds)
    for first in range(0, len(folds), size):
        team = [Solver(problem, fold.train, refine=False) for fold in folds[first : first + size]]
        for r, (ratio, grid) in enumerate(zip(ratios, grids, strict=True)):
            for places, paths in walk(team, problem.at(problem.strength, ratio), grid, verbose):
                for f, path in enumerate(paths, first):
                    yield f, r, places, path
