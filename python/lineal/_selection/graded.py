"""Leave-one-out residuals that keep their digits whatever the columns' units and the rows' weights.

With G = X Λ⁻¹ X' + W⁻¹, row i's residual is (G⁻¹ y)ᵢ / (G⁻¹)ᵢᵢ. G is never formed. It is A'A for a matrix A whose
rows differ hugely in size, and a pivoted QR factorisation of such rows, sorted, is accurate row by row (Cox and
Higham, 1998). An unpenalised column, such as the intercept's, is only a very large row.
"""

import numpy as np
from scipy import linalg

from lineal._data.rows import LocalRows
from lineal._runtime.native import core
from lineal._runtime.types import Array, Floats

_LEAST_PENALTY = 1e-26  # of a column's squares: well above their rounding, and too little to shrink anything
_LIGHT = 1e7  # the most that columns whose cross-products are formed may outweigh their penalty, in all


def floored(factors: Floats, squares: Floats, alpha: float) -> Floats:
    return np.maximum(factors, _LEAST_PENALTY * np.where(squares > 0, squares, 1) / alpha)


def _root(rows: Floats) -> tuple[Floats, Array]:
    """R and the order of its columns."""
    r, order = linalg.qr(rows[np.argsort(-np.abs(rows).max(axis=1), kind="stable")], mode="r", pivoting=True)
    return r[: rows.shape[1]], order


def _residuals(x: Floats, light: Floats | None, y: Floats, weights: Floats, alphas: Floats, factors: Floats) -> Floats:
    """Rows × alphas × targets. `light` is X Λ⁻¹ X' of further columns at alpha = 1, of the weighted rows."""
    heavy = x.T / np.sqrt(floored(factors, weights @ x**2, np.sqrt(alphas.min() * alphas.max())))[:, None]
    if len(heavy) > len(y):
        r, order = _root(heavy)
        heavy = r[:, np.argsort(order)]
    residuals = np.empty((len(y), len(alphas), y.shape[1]))
    for a, alpha in enumerate(alphas):
        rest = np.eye(len(y)) if light is None else linalg.cholesky(light / alpha + np.eye(len(y)))
        r, order = _root(np.vstack([heavy / np.sqrt(alpha), rest / np.sqrt(weights)]))
        inverse = linalg.solve_triangular(r, np.eye(len(y)))
        solved = linalg.solve_triangular(r, linalg.solve_triangular(r, y[order], trans="T"))
        residuals[order, a] = solved / (inverse**2).sum(axis=1)[:, None]
    return residuals


def of_rows(rows: LocalRows, y: Floats, alphas: Floats, factors: Floats, options: core.Options) -> Floats:
    """Of wide data with positive weights. Only the columns that outweigh their penalty most are copied."""
    statistics, weights = rows.dataset.statistics(rows.threads), rows.own_weights()
    squares = rows.weight * (statistics.variance + (not options.intercept) * statistics.mean**2)
    weakness = squares / floored(factors, squares, alphas.min()) / alphas.min()
    order = np.argsort(weakness)
    heavy = np.sort(order[np.cumsum(weakness[order]) > _LIGHT])
    light_factors = floored(factors, squares, alphas.min())
    light_factors[heavy] = np.inf
    light = rows.regression(options, rows.dataset).row_products(
        core.Penalty(0, 1, light_factors, False, False), rows.threads
    )
    x, factors = rows.dataset.gather(heavy.tolist()), factors[heavy]
    if options.intercept:
        x, factors = np.column_stack([x - statistics.mean[heavy], np.ones(len(y))]), np.append(factors, 0)
    return _residuals(x, light, y, np.ones(len(y)) if weights is None else weights, alphas, factors)


def beside_moments(
    x: Floats, y: Floats, weights: Floats, others: core.Moments | None, alphas: Floats, factors: Floats, intercept: bool
) -> Floats:
    """Of a few rows of tall data. The rows of a root, and one for the mean, stand in for the others."""
    count, cols = x.shape
    rows = np.column_stack([np.full(count, float(intercept)), x, y])
    if others is not None:
        rows[:, 1:] -= intercept * others.mean
        root = others.factor(True)[:-1]
        mean = np.append(float(intercept), (not intercept) * others.mean)
        rows = np.vstack([rows, mean, np.column_stack([np.zeros(len(root)), root])])
        weights = np.concatenate([weights, [others.weight], np.ones(len(root))])
    return _residuals(rows[:, : cols + 1], None, rows[:, cols + 1 :], weights, alphas, np.append(0, factors))[:count]
