"""A model's errors on some rows."""

import numpy as np

from lineal._data.rows import LocalRows, Rows
from lineal._runtime.native import SCORES, core
from lineal._runtime.types import Floats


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


def _summed_errors(rows: LocalRows, thetas: Floats) -> Floats:
    if rows.weight == 0:
        return np.zeros(len(thetas))
    y, weights = rows.own_targets(), rows.own_weights()
    with rows.explaining():
        return np.array([rows.weight * rows.family.error(rows.dataset, y, weights, t, rows.threads) for t in thetas])


def mean_errors(rows: Rows, thetas: Floats) -> Floats:
    """Of each model, by the family's metric."""
    if rows.family.has_moments:
        errors: Floats = squared_errors(rows, thetas).mean(axis=1)
    else:
        errors = rows.over_parts(_summed_errors, lambda *parts: sum(parts), thetas) / rows.weight
    return errors
