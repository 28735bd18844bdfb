"""Grids of penalties, from the strongest that is of any use."""

from numbers import Integral
from typing import Any

import numpy as np

from lineal._data.rows import Rows
from lineal._fit.exact import Solver
from lineal._problem.parameters import RULES, each, integer, number
from lineal._problem.problem import Problem
from lineal._runtime.types import Floats

ALPHAS = integer(1) | each(RULES["alpha"])
EPS = number(0, open_low=True)


def _l1_grid(solver: Solver, count: int, eps: float) -> Floats:
    """Falling values of alpha · l1_ratio, from the least that leaves every coefficient zero."""
    largest = solver.strongest_l1() / solver.rows.weight
    largest *= 1 + 1e-12  # clear of rounding
    return np.geomspace(largest, largest * eps, count) if largest else np.zeros(count)


def _never_zero(grid: Floats) -> Floats:
    """A constant target needs no penalty to leave every coefficient zero."""
    return np.where(grid > 0, grid, np.finfo(float).resolution)


def alpha_grids(solver: Solver, alphas: Any, ratios: list[float], eps: float) -> Floats:
    """One falling grid for each l1 ratio."""
    if not isinstance(alphas, Integral):
        return np.tile(np.sort(np.asarray(alphas, dtype=float))[::-1], (len(ratios), 1))
    if 0 in ratios:
        raise ValueError("Automatic alpha grid generation is not supported for l1_ratio=0. Give a grid with `alphas=`.")
    grids: Floats = _l1_grid(solver, int(alphas), eps) / np.array(ratios)[:, None]
    return _never_zero(grids)


def automatic_grid(problem: Problem, rows: Rows, count: int) -> Floats:
    """Falling multiples of the problem's penalty."""
    l1, l2, _ = problem.factors(rows.weight)
    if l1 > 0:
        return _never_zero(_l1_grid(Solver(problem, rows), count, 1e-3) * rows.weight / l1)
    if l2 == 0:
        raise ValueError("The estimator has no penalty with these parameters, so it has no path.")
    variance = rows.variances()  # go from far above the columns' curvature to far below it
    variance = np.ones(1) if problem.standardize or not variance.any() else variance[variance > 0]
    return np.geomspace(100 * variance.max(), 1e-4 * np.median(variance), count) * rows.weight / l2
