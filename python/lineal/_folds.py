"""Folds of the training rows, read in place, and a model's errors on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from lineal._base import LOG_PROBABILITIES, SCORES
from lineal._exact import ExactModel
from lineal._native import core
from lineal._solving import Result, Solvers, pays_side_by_side
from lineal._training import LocalRows, Rows
from lineal._types import Array, Data, Floats

# As scikit-learn's log loss, which clips probabilities here.
SMALLEST_LOG_PROBABILITY = float(np.log(np.finfo(float).eps))


@dataclass
class Fold:
    train: Rows
    test: Rows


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


def uses_moments(rows: LocalRows) -> bool:
    return not len(rows.classes) and core.suits_moments(rows.dataset)


def summarised(whole: LocalRows, parts: list[LocalRows]) -> list[LocalRows]:
    """The parts with their moments, from one pass, where moments suit the data."""
    if not uses_moments(whole):
        return parts
    with whole.explaining():
        summaries = core.subset_moments(whole.dataset, [part.dataset for part in parts], whole.threads)
    return [replace(part, summary=summary) for part, summary in zip(parts, summaries, strict=True)]


def require_weight(parts: Sequence[Rows]) -> None:
    if not all(part.weight > 0 for part in parts):
        raise ValueError("A fold has no rows of positive sample_weight. Use fewer or shuffled folds.")


def training_rows(whole: LocalRows, indices: Array, class_weight: Any) -> LocalRows:
    return whole.with_class_weight(class_weight, indices).subset(indices)


def make_folds(
    whole: LocalRows, splits: list[tuple[Array, Array]], class_weight: Any = None
) -> tuple[Rows, list[Fold]]:
    """All rows, and the folds. Class weights apply to the training rows, and are balanced on those."""
    parts = [whole.with_class_weight(class_weight)]
    for train, test in splits:
        parts += [training_rows(whole, train, class_weight), whole.subset(test)]
    require_weight(parts)
    parts = summarised(whole, parts)
    return parts[0], [Fold(train, test) for train, test in zip(parts[1::2], parts[2::2], strict=True)]


def walk(
    model: ExactModel, team: list[Solvers], name: str, values: Floats, verbose: bool | int
) -> Iterator[tuple[list[int], list[list[Result]]]]:
    """Some values' places, and each member's solutions there, from the strongest penalty down. Changes `model`."""
    order, rows = np.argsort(values if name == "C" else -values, kind="stable").tolist(), team[0].rows
    size = rows.features.cols * (len(rows.classes) or int(np.prod(rows.target_shape))) * len(team)
    count = 1 if verbose else max(1, 1_000_000 // size)
    for at in range(0, len(order), count):
        places = order[at : at + count]
        paths = model._solve_along(team, name, values[places].tolist())
        for solvers, path in zip(team, paths, strict=True):
            for result in path:
                model._with_warnings(solvers.rows, result)
        yield places, paths


def team_size(folds: list[Fold]) -> int:
    """How many folds are solved together."""
    rows = folds[0].train
    size = min(len(folds), 8 * rows.threads)
    return size if pays_side_by_side(rows, size) else 1


def walk_folds(
    model: ExactModel, folds: list[Fold], name: str, ratios: list[Any], grids: Floats, verbose: bool | int
) -> Iterator[tuple[int, int, list[int], list[Result]]]:
    """A fold's number, an l1 ratio's, some places in that ratio's grid, and the solutions there."""
    size = team_size(folds)
    for first in range(0, len(folds), size):
        team = [model._solvers(fold.train, refine=False) for fold in folds[first : first + size]]
        for r, (ratio, grid) in enumerate(zip(ratios, grids, strict=True)):
            if ratio is not None:
                model.set_params(l1_ratio=ratio)
            for places, paths in walk(model, team, name, grid, verbose):
                for f, path in enumerate(paths, first):
                    yield f, r, places, path


def squared_errors(rows: Rows, thetas: Floats) -> Floats:
    """The mean squared error of each model, models × targets × parameters, on each target."""
    models, targets, size = thetas.shape
    errors, doubtful = np.zeros((models, targets)), np.ones(models, dtype=bool)
    if rows.summary is not None:
        errors = rows.summary.squared_errors(thetas.reshape(-1, size)).reshape(models, targets)
        spread = rows.summary.squares(True) / rows.weight
        # The terms of the quadratic form cancel when the fit is near perfect, or its coefficients are huge.
        doubtful = (
            errors < 1e-7 * (np.einsum("mtj,j->mt", thetas[:, :, :-1] ** 2, spread[: size - 1]) + spread[size - 1 :])
        ).any(axis=1)
    if isinstance(rows, LocalRows) and doubtful.any():
        y, weights = rows.own_targets(), rows.own_weights()
        chosen = np.flatnonzero(doubtful)
        for group in np.array_split(chosen, -(-len(chosen) * targets // 12)):
            flat = thetas[group].reshape(-1, size)
            if len(flat):
                with rows.explaining():
                    scores = core.predict(rows.dataset, flat[:, :-1], flat[:, -1], SCORES, False, False, rows.threads)
                residuals = scores.reshape(len(y), -1, targets) - y.reshape(len(y), 1, targets)
                errors[group] = np.average(np.square(residuals, out=residuals), axis=0, weights=weights)
    return errors


def target_variance(rows: Rows) -> Floats:
    if rows.summary is not None:
        return rows.summary.squares(True)[rows.summary.cols :] / rows.weight
    assert isinstance(rows, LocalRows)
    return core.Dataset(rows.own_targets(), None, rows.own_weights()).statistics(rows.threads).variance


def log_loss(rows: LocalRows, theta: Floats, one_vs_rest: bool) -> float:
    with rows.explaining():
        logs = core.predict(
            rows.dataset, theta[:, :-1], theta[:, -1], LOG_PROBABILITIES, one_vs_rest, False, rows.threads
        )
    own = np.take_along_axis(logs, rows.own_targets()[:, None], axis=1)[:, 0]
    return -float(np.average(np.maximum(own, SMALLEST_LOG_PROBABILITY), weights=rows.own_weights()))


def errors(model: ExactModel, rows: Rows, theta: Floats) -> float:
    """The mean squared error, or the log loss."""
    if isinstance(rows, LocalRows) and len(rows.classes):
        return log_loss(rows, theta, getattr(model, "multi_class", "") == "ovr")
    return float(squared_errors(rows, theta[None]).mean())
