"""Ridge's leave-one-out residuals in closed form, for many alphas at once."""

from typing import Any

import numpy as np
from numpy import linalg  # not SciPy's: its BLAS threads would compete with those of NumPy's products

from lineal._native import core
from lineal._training import LocalRows, Rows
from lineal._types import Floats


def _family(rows: Rows, alphas: Floats, factors: Floats, intercept: bool) -> tuple[Any, ...]:
    """One basis in which the Hessian is diagonal for every alpha; see cpp/model/leave_one_out.hpp.

    It is the generalised SVD of the data's factor and the penalty's, so the columns' units do not matter.
    """
    cols, middle = rows.features.cols, np.sqrt(alphas.min() * alphas.max())
    moments = rows.summary
    assert moments is not None
    squares = moments.scatter.diagonal()[:cols] + (0 if intercept else rows.weight * moments.mean[:cols] ** 2)
    penalty = np.maximum(factors, 1e-22 * np.where(squares > 0, squares, 1) / middle)
    while True:
        root = moments.factor(intercept)
        q, r = linalg.qr(np.vstack([root[:cols, :cols], np.diag(np.sqrt(middle * penalty))]))
        # Where the weakest penalty leaves the Hessian near singular, cross-products are too coarse.
        pivots = r.diagonal() ** 2 / (r**2).sum(axis=0) * alphas.min() / middle
        if moments is not rows.summary or pivots.min() > 1e-9:
            break
        if (moments := rows.moments()) is rows.summary:
            break
    rotation = linalg.eigh(q[cols:].T @ q[cols:])[1]
    fitted_part, penalised_part = np.split(q @ rotation, 2)
    cosines, sines = ((part**2).sum(axis=0)[:, None] for part in (fitted_part, penalised_part))
    inverse = 1 / (cosines + sines * alphas / middle)
    projected = fitted_part.T @ root[:cols, cols:]
    fitted = (inverse[:, :, None] * projected[:, None, :]).reshape(cols, -1)
    return (
        moments.mean * intercept,
        linalg.solve(r, rotation),
        inverse,
        fitted,
        intercept / rows.weight,
    )


def _by_rows(rows: LocalRows, alphas: Floats, factors: Floats, intercept: bool) -> Floats:
    """With G = X X' + alpha I, row i's residual is (G⁻¹ y)ᵢ / (G⁻¹)ᵢᵢ."""
    statistics = rows.dataset.statistics(rows.threads)
    products = core.row_products(rows.dataset, statistics.mean if intercept else np.empty(0), 1 / factors, rows.threads)
    weights = np.ones(len(products)) if rows.weights is None else rows.weights
    root, y = np.sqrt(weights), rows.y.reshape(len(products), -1).astype(float)
    if not np.isfinite(y).all():
        raise rows.explain()
    if intercept:  # lift the intercept's direction clear of the others, and leave it out
        y -= np.average(y, axis=0, weights=weights)
        products += np.outer(root, root * (2 * np.trace(products) + 1) / rows.weight)
    values, vectors = linalg.eigh(products)
    values, vectors = np.maximum(values[: len(values) - intercept], 0), vectors[:, : len(values) - intercept]
    inverse = 1 / (values[:, None] + alphas)
    scaled = inverse[:, :, None] * (vectors.T @ (root[:, None] * y))[:, None, :]
    dual = (vectors @ scaled.reshape(len(values), -1)).reshape(len(y), len(alphas), -1)
    diagonal = (vectors**2 @ inverse) * root[:, None]
    residuals: Floats = dual / np.where(diagonal > 0, diagonal, np.inf)[:, :, None]
    return residuals


def leave_one_out(
    rows: Rows, alphas: Floats, factors: Floats, intercept: bool, keep: bool
) -> tuple[Floats, Floats | None]:
    """The weighted sums of squared residuals, alphas × targets, and if kept each row's residuals."""
    with rows.explaining():
        if isinstance(rows, LocalRows) and rows.features.rows <= rows.features.cols and factors.all():
            residuals = _by_rows(rows, alphas, factors, intercept)
            return np.average(residuals**2, axis=0, weights=rows.weights) * rows.weight, residuals
        if isinstance(rows, LocalRows):
            rows.summary = rows.dataset.moments(False, rows.threads)
        sums, flat = rows.leave_one_out(_family(rows, alphas, factors, intercept), keep)
    return sums.reshape(len(alphas), -1), flat.reshape(len(flat), len(alphas), -1) if keep else None
