"""Ridge's leave-one-out residuals, for many alphas at once.

Tall data has a closed form in each row's leverage, and wide data one in the rows' products. Each gives way where
it would lose its digits: to a QR factorisation that keeps them (`_graded`), or under `standardize` to refits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import linalg  # not SciPy's: its BLAS threads would compete with those of NumPy's products
from scipy.linalg import eigvalsh_tridiagonal, lapack

from lineal._data.features import read_features
from lineal._data.rows import LocalRows, Rows, local_rows
from lineal._fit.exact import Solver, options_of, solve_path
from lineal._problem.problem import Problem
from lineal._runtime.native import SCORES, core
from lineal._runtime.types import Array, Floats
from lineal._selection import graded

_LARGEST_CONDITION = 1e9  # of a matrix of cross-products, which then leaves seven digits
_ACCURACY = 1e-7  # of a row's freedom, 1 − leverage
_CONSTANT_PENALTY = 1e100  # holds the coefficient of a constant column at 0
_BLOCK = 1 << 18  # cells of X that are copied at a time


@dataclass
class Diagonalised:
    """One basis in which the Hessian is diagonal for every alpha; see cpp/objective/leave_one_out.hpp."""

    mean: Floats
    basis: Floats
    inverse: Floats
    fitted: Floats
    intercept_leverage: float
    least_freedom: float
    hessian: Floats | None  # at the weakest alpha, if the basis comes from cross-products
    standardized: tuple[Floats, Floats, Floats, float] | None = None  # means, variances, penalties, total weight


def _diagonalise(rows: Rows, alphas: Floats, factors: Floats, intercept: bool) -> Diagonalised:
    """By the generalised eigenvectors of the data's cross-products and the penalty, so that units do not matter."""
    cols, middle, moments = rows.features.cols, np.sqrt(alphas.min() * alphas.max()), rows.summary
    assert moments is not None
    products = moments.products(intercept)
    squares = products.diagonal()
    penalty = np.where(squares > 0, graded.floored(factors, squares, middle), _CONSTANT_PENALTY)
    weakest = products[:, :cols] + np.diag(alphas.min() * penalty)
    unit = weakest.diagonal() ** -0.5
    eigenvalues = linalg.eigvalsh(weakest * unit * unit[:, None])
    if eigenvalues[0] * _LARGEST_CONDITION > eigenvalues[-1]:
        unroot = linalg.inv(linalg.cholesky(products[:, :cols] + np.diag(middle * penalty))).T
        basis = unroot @ linalg.eigh(unroot.T * penalty @ unroot)[1]
        cosines, projected = (basis * (products[:, :cols] @ basis)).sum(axis=0), basis.T @ products[:, cols:]
        error, hessian = eigenvalues[-1] / eigenvalues[0], weakest
    else:  # cross-products are too coarse, and the generalised SVD of their roots takes their place
        root = rows.moments().factor(intercept)
        q, r = linalg.qr(np.vstack([root[:, :cols], np.diag(np.sqrt(middle * penalty))]))
        rotation = linalg.eigh(q[len(root) :].T @ q[len(root) :])[1]
        basis, fitted_part = linalg.solve(r, rotation), q[: len(root)] @ rotation
        cosines, projected = (fitted_part**2).sum(axis=0), fitted_part.T @ root[:, cols:]
        error, hessian = np.abs(basis * np.sqrt(squares)[:, None]).max() * cols, None
    inverse = 1 / (np.maximum(cosines, 0)[:, None] + (penalty @ basis**2)[:, None] * alphas)
    fitted = (inverse[:, :, None] * projected[:, None, :]).reshape(cols, -1)
    least_freedom = float(np.clip(np.finfo(float).eps * error / _ACCURACY, 1e-7, 0.01))
    return Diagonalised(
        moments.mean * intercept, basis, inverse, fitted, intercept / rows.weight, least_freedom, hessian
    )


def _gathered(rows: LocalRows, chosen: Array) -> tuple[Floats, Floats, Floats]:
    weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    return rows.dataset.subset(chosen).gather(), rows.y.reshape(len(rows.y), -1)[chosen], weights


def _reexamined(x: Floats, y: Floats, weights: Floats, form: Diagonalised, hessian: Floats) -> tuple[Floats, Array]:
    """The residuals of the rows whose freedom is small but accurate, and which rows those are.

    `least_freedom` is for the worst direction. A row's own leverage x'u, with u = H⁻¹ x, errs by u' δH u.
    """
    cols, weakest = x.shape[1], form.inverse.sum(axis=0).argmax()
    x, y = x - form.mean[:cols], y - form.mean[cols:]
    z = x @ form.basis
    freedom = 1 - weights[:, None] * (form.intercept_leverage + z**2 @ form.inverse)
    u = (z * form.inverse[:, weakest]) @ form.basis.T
    rounding = 4 * np.finfo(float).eps * (np.abs(u) @ np.sqrt(hessian.diagonal())) ** 2
    error = weights * (rounding + np.abs(((u @ hessian - x) * u).sum(axis=1)))
    sound = (error < _ACCURACY * freedom[:, weakest]) & (freedom[:, weakest] > 1e-4)
    misses = np.tile(y[sound], freedom.shape[1]) - z[sound] @ form.fitted
    return misses / np.repeat(freedom[sound], y.shape[1], axis=1), sound


def _by_leverage(rows: LocalRows, form: Diagonalised, keep: bool) -> tuple[Floats, Floats, Array]:
    """Weighted sums of squared residuals; if kept, the residuals; and the rows that are in neither."""
    if form.standardized is None:
        fields = tuple(vars(form).values())[:-2]
        sums, residuals, listed = core.leave_one_out(rows.dataset, fields, keep, rows.threads)
        suspects = np.array(listed, dtype=np.intp)
        if not listed or form.hessian is None:
            return sums, residuals, suspects
        x, y, weights = _gathered(rows, suspects)
        found, sound = _reexamined(x, y, weights, form, form.hessian)
        if keep:
            residuals[suspects[sound]] = found
        return sums + weights[sound] @ found**2, residuals, suspects[~sound]
    everyone = np.arange(rows.features.rows)
    sums, kept, marks = np.zeros(form.fitted.shape[1]), [], []
    for block in np.array_split(everyone, -(-len(everyone) // max(64, _BLOCK // rows.features.cols))):
        x, y, weights = _gathered(rows, block)
        residuals, doubtful = _restandardized(x, y, weights, form)
        sums += weights @ residuals**2
        kept += [residuals] * keep
        marks.append(block[doubtful])
    return sums, np.vstack(kept) if keep else np.empty((0, 0)), np.concatenate(marks)


def _restandardized(x: Floats, y: Floats, weights: Floats, form: Diagonalised) -> tuple[Floats, Array]:
    """Without a row, every column has another variance, and so the Hessian H another diagonal E.

    The closed form then needs u = (H + E)⁻¹ x, which is the fixed point of u = H⁻¹ (x − E u).
    """
    assert form.standardized is not None
    (means, variances, penalties, total), basis, cols = form.standardized, form.basis, x.shape[1]
    share = (weights / np.maximum(total - weights, 1e-300 * total)).clip(max=1e100)[:, None]
    change = (1 + share) * (1 - share * (x - means) ** 2 / np.where(variances > 0, variances, np.inf)) - 1
    change *= (variances > 0) & (penalties[0] > 0)
    doubtful = np.abs(change).max(axis=1) > 0.9  # which bounds the rate of convergence
    change[doubtful] = 0
    x, y = x - form.mean[:cols], y - form.mean[cols:]
    z, residuals = x @ basis, []
    for inverse, penalty, fitted in zip(form.inverse.T, penalties, np.hsplit(form.fitted, len(penalties)), strict=True):
        moved, going = z.copy(), np.arange(len(x))  # basis' (x − E u)
        for _ in range(300):
            update = z[going] - ((moved[going] * inverse) @ basis.T * change[going] * penalty) @ basis
            unsettled = (update - moved[going]) ** 2 @ inverse > 1e-20 * (update**2 @ inverse)
            moved[going] = update
            if not len(going := going[unsettled]):
                break
        freedom = 1 - weights * (form.intercept_leverage + (z * moved) @ inverse)
        doubtful |= freedom < max(form.least_freedom, 1e-3)
        residuals.append((y - moved @ fitted) / np.where(doubtful, np.inf, freedom)[:, None])
    return np.hstack(residuals) * ~doubtful[:, None], doubtful


def _sums_of_part(rows: LocalRows, form: Diagonalised, keep: bool) -> dict[str, Any]:
    sums, residuals, doubtful = _by_leverage(rows, form, keep)
    return {"sums": sums, "residuals": residuals, "doubtful": doubtful}


def _added(*parts: dict[str, Any]) -> dict[str, Any]:
    return parts[0] | {
        "sums": sum(p["sums"] for p in parts),
        "doubtful": np.concatenate([p["doubtful"] for p in parts]),
    }


def _set_apart(rows: LocalRows, form: Diagonalised, doubtful: Array | None) -> dict[str, Any]:
    """The doubtful rows as [x, y, weight], and the moments of the others."""
    doubtful = _by_leverage(rows, form, False)[2] if doubtful is None else doubtful
    others = rows.subset(np.delete(np.arange(rows.features.rows), doubtful))
    return {
        "rows": np.column_stack(_gathered(rows, doubtful)),
        "others": others.moments().state() if others.weight > 0 else None,
    }


def _joined(*parts: dict[str, Any]) -> dict[str, Any]:
    others = [core.Moments(part["others"]) for part in parts if part["others"]]
    while len(others) > 1:
        others.append(others.pop().merged(others.pop(), 1))
    return {"rows": np.vstack([part["rows"] for part in parts]), "others": others[0].state() if others else None}


def _refitted(problem: Problem, train: Rows, test: LocalRows, alphas: Floats, factors: Floats) -> Floats:
    """The test rows' residuals, rows × alphas × targets."""
    solver = Solver(problem._replace(penalty_weights=None), train, refine=False)
    solver.factors = factors  # the rows may be a copy, which has lost the columns' labels
    theta = np.vstack([solve_path([solver], [problem.at(alpha)])[0][0].theta for alpha in alphas])
    scores = core.predict(test.dataset, theta[:, :-1], theta[:, -1], SCORES, False, False, test.threads)
    return test.own_targets().reshape(len(scores), 1, -1) - scores.reshape(len(scores), len(alphas), -1)


def _each_refitted(
    problem: Problem, rows: LocalRows, others: core.Moments | None, alphas: Floats, factors: Floats
) -> Floats:
    """Of each of the rows, when the model is fitted to the rest of them and to `others`."""
    everyone, found = np.arange(rows.features.rows), []
    for i in everyone:
        train: Rows = rows.subset(np.delete(everyone, i))
        if others is not None:
            moments = others.merged(train.moments(), rows.threads) if train.weight > 0 else others
            train = Rows(rows.features, rows.threads, moments.weight, rows.family, moments)
        found.append(_refitted(problem, train, rows.subset(everyone[i : i + 1]), alphas, factors))
    return np.concatenate(found)


def _of_tall(problem: Problem, rows: Rows, alphas: Floats, factors: Floats, keep: bool) -> tuple[Floats, Floats | None]:
    cols, local = rows.features.cols, isinstance(rows, LocalRows)
    if isinstance(rows, LocalRows):
        rows.summary = core.read_moments(rows.dataset, False, rows.threads)
    assert rows.summary is not None
    variances = rows.summary.squares(True)[:cols] / rows.weight
    scaled = core.Penalty(0, 1, factors, problem.standardize, False).of_columns(variances)[1]
    form = _diagonalise(rows, alphas, scaled, problem.intercept)
    if problem.standardize:
        form.standardized = rows.summary.mean[:cols], variances, np.outer(alphas, scaled), rows.weight
    found = rows.over_parts(_sums_of_part, _added, form, keep)
    sums, doubtful = found["sums"].reshape(len(alphas), -1), found["doubtful"]
    residuals = found["residuals"].reshape(-1, *sums.shape) if keep else None
    if len(doubtful):
        apart = rows.over_parts(_set_apart, _joined, form, doubtful if local else None)
        x, y, weights = np.hsplit(apart["rows"], [cols, -1])
        others = apart["others"] and core.Moments(apart["others"])
        if problem.standardize:
            own = local_rows(read_features(x, 1), y, weights.ravel(), rows.threads, rows.family)
            exact = _each_refitted(problem, own, others, alphas, factors)
        else:
            exact = graded.beside_moments(x, y, weights.ravel(), others, alphas, factors, problem.intercept)
        sums = sums + np.tensordot(weights.ravel(), exact**2, 1)
        if residuals is not None:
            residuals[doubtful] = exact
    return sums, residuals


def _by_row_products(rows: LocalRows, products: Floats, y: Floats, alphas: Floats, intercept: bool) -> Floats | None:
    """With G = X X' + alpha I, row i's residual is (G⁻¹ y)ᵢ / (G⁻¹)ᵢᵢ. Overwrites the products, X X'."""
    root = np.ones(len(y)) if rows.weights is None else np.sqrt(rows.weights)
    trace, skip = products.trace(), int(intercept)
    # Under this border the reduction's first vector is the intercept's direction, which can then be left out.
    bordered = np.zeros((len(y) + 1, len(y) + 1), order="F")
    bordered[1:, 0], bordered[1:, 1:] = root, products
    room = 64 * len(bordered)
    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(bordered, lower=True, lwork=room, overwrite_a=True)
    diagonal, beside = diagonal[1 + skip :], beside[1 + skip :]
    if trace > _LARGEST_CONDITION * alphas.min():
        eigenvalues = eigvalsh_tridiagonal(diagonal, beside)
        if not eigenvalues[-1] < _LARGEST_CONDITION * (eigenvalues[0] + alphas.min()):
            return None
    products[...] = reflectors[1:, :-1]
    q = lapack.dorgqr(products, scales, lwork=room, overwrite_a=True)[0]
    scaled = core.leave_one_out_by_rows(q[:, skip:], diagonal, beside, root[:, None] * y, alphas, rows.threads)
    residuals: Floats = scaled / np.where(root > 0, root, np.inf)[:, None]
    return residuals.reshape(len(y), len(alphas), -1)


def _of_wide(problem: Problem, rows: LocalRows, solver: Solver, alphas: Floats, factors: Floats) -> Floats:
    """Rows of no weight are left at zero."""
    y, native = rows.y.reshape(rows.features.rows, -1).astype(float), solver.parts[0]
    if not np.isfinite(y).all():
        raise rows.explain()
    if problem.standardize:
        return _each_refitted(problem, rows, None, alphas, factors)
    if problem.intercept:
        y -= np.average(y, axis=0, weights=rows.weights)
    if factors.all() and isinstance(native, core.Regression):
        products = native.row_products(core.Penalty(0, 1, factors, False, False), rows.threads)
        if (residuals := _by_row_products(rows, products, y, alphas, problem.intercept)) is not None:
            return residuals
    counted = np.arange(len(y)) if rows.weights is None else np.flatnonzero(rows.weights)
    residuals = np.zeros((len(y), len(alphas), y.shape[1]))
    residuals[counted] = graded.of_rows(rows.subset(counted), y[counted], alphas, factors, options_of(problem, False))
    return residuals


def leave_one_out(problem: Problem, rows: Rows, alphas: Floats, keep: bool) -> tuple[Floats, Floats | None, Solver]:
    """The weighted sums of squared residuals, alphas × targets; if kept, each row's residuals; and a
    solver that holds the products that this took."""
    factors = rows.features.penalty_factors(problem.penalty_weights)
    factors = np.ones(rows.features.cols) if factors is None else factors
    with rows.explaining():
        if not (isinstance(rows, LocalRows) and rows.features.rows <= rows.features.cols):
            return *_of_tall(problem, rows, alphas, factors, keep), Solver(problem, rows)
        solver = Solver(problem, rows)
        residuals = _of_wide(problem, rows, solver, alphas, factors)
        if keep and rows.weights is not None and len(idle := np.flatnonzero(rows.weights == 0)):
            residuals[idle] = _refitted(problem, rows, rows.subset(idle), alphas, factors)
        return np.average(residuals**2, axis=0, weights=rows.weights) * rows.weight, residuals, solver
