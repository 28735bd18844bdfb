"""Solutions along a grid of penalties."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from lineal import _folds, _report
from lineal._base import LinearModel
from lineal._descent import DescentModel
from lineal._elastic_net import ElasticNet
from lineal._exact import ExactModel
from lineal._logistic import LogisticRegression
from lineal._parameters import RULES, check, each, integer, number
from lineal._solving import Solvers
from lineal._training import Rows
from lineal._types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALPHAS = integer(1) | each(RULES["alpha"])
EPS = number(0, open_low=True)
_PATH_PARAMETERS = set(ElasticNet._get_param_names()) - {"fit_intercept"}


def l1_grid(model: ExactModel, rows: Rows, solvers: Solvers, count: int, eps: float) -> Floats:
    """Falling values of alpha · l1_ratio, from the least that leaves every coefficient zero."""
    largest = solvers.strongest_l1(model._penalty(rows, 1, 0)) / rows.weight
    largest *= 1 + 1e-12  # clear of rounding
    return np.geomspace(largest, largest * eps, count) if largest else np.zeros(count)


def _never_zero(grid: Floats) -> Floats:
    """A constant target needs no penalty to leave every coefficient zero."""
    return np.where(grid > 0, grid, np.finfo(float).resolution)


def alpha_grids(
    model: ExactModel, rows: Rows, solvers: Solvers, alphas: Any, ratios: list[float], eps: float
) -> Floats:
    """One falling grid for each l1 ratio."""
    if not isinstance(alphas, Integral):
        return np.tile(np.sort(np.asarray(alphas, dtype=float))[::-1], (len(ratios), 1))
    if 0 in ratios:
        raise ValueError("Automatic alpha grid generation is not supported for l1_ratio=0. Give a grid with `alphas=`.")
    grids: Floats = l1_grid(model, rows, solvers, int(alphas), eps) / np.array(ratios)[:, None]
    return _never_zero(grids)


def enet_path(
    X: Data,
    y: Data,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int = 100,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Data = None,
    verbose: bool = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Data = None,
    **params: Any,
) -> tuple[Any, ...]:
    """`ElasticNet` without an intercept, along a grid of alphas.

    Parameters
    ----------
    alphas : int or list, optional
        The grid, or how many values to space from the largest useful alpha down to `eps` times that.
    precompute, Xy, copy_X, check_input
        Have no effect.
    **params
        Others of `ElasticNet`, such as `tol`, `max_iter` and `n_jobs`.

    Returns
    -------
    alphas (falling), coefs (features × alphas), dual_gaps, and if asked for, n_iters
    """
    alphas = n_alphas if alphas is None else alphas
    check("enet_path", "alphas", alphas, ALPHAS)
    check("enet_path", "eps", eps, EPS)
    if unexpected := params.keys() - _PATH_PARAMETERS:
        raise ValueError(f"Unexpected parameters in params: {sorted(unexpected)}. regularization_path fits intercepts.")
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive, **params)
    rows = model._read(X, y, sample_weight, model._begin()[1])
    if rows.target_shape:
        raise ValueError("The path functions take a 1-D y. For a 2-D y, find each target's path on its own.")
    features, solvers = rows.features, model._solvers(rows, refine=False)
    grid = alpha_grids(model, rows, solvers, alphas, [l1_ratio], eps)[0]
    if coef_init is not None:
        start = np.append(np.asarray(coef_init, dtype=float), 0)[None]
        if start.size != features.coefficients + 1 or not np.isfinite(start).all():
            raise ValueError(f"coef_init must hold {features.coefficients} finite values.")
        solvers.start_from(features.narrowed(start))
    dtype = np.float32 if features.single else np.float64
    coefs, gaps, iterations = np.empty((len(grid), features.cols), dtype), np.empty(len(grid), dtype), []
    with _report.counting_fits(model, len(grid), verbose) as advance:
        for places, (path,) in _folds.walk(model, [solvers], "alpha", grid, verbose):
            for place, result in zip(places, path, strict=True):
                coefs[place], gaps[place] = result.theta[0, :-1], result.gaps[0] / rows.weight
                iterations.append(result.iterations[0])
            advance(len(places))
    return (grid, features.widened(coefs).T, gaps, iterations)[: 4 if return_n_iter else 3]


def lasso_path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`."""
    return enet_path(X, y, l1_ratio=1.0, **params)


@dataclass(frozen=True)
class RegularizationPath:
    """`coefs[i]` and `intercepts[i]` are the estimator's `coef_` and `intercept_` at `grid[i]`.

    `names` are those of the coefficients.
    """

    parameter: str
    grid: Floats = field(repr=False)
    coefs: Floats = field(repr=False)
    intercepts: Floats = field(repr=False)
    _model: LinearModel = field(repr=False)

    @cached_property
    def names(self) -> list[str]:
        return self._model._coefficient_names()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from lineal import plot

        return plot.coefficient_path(self, ax)


def _automatic_grid(model: ExactModel, rows: Rows, l1: float, l2: float, count: int) -> Floats:
    """Falling multiples of the penalty whose factors against the summed loss are `l1` and `l2`."""
    if l1 > 0:
        return _never_zero(l1_grid(model, rows, model._solvers(rows), count, 1e-3) * rows.weight / l1)
    if l2 == 0:
        raise ValueError("The estimator has no penalty with these parameters, so it has no path.")
    variance = rows.variances()  # go from far above the columns' curvature to far below it
    variance = np.ones(1) if model.standardize or not variance.any() else variance[variance > 0]
    return np.geomspace(100 * variance.max(), 1e-4 * np.median(variance), count) * rows.weight / l2


def _descent_grid(model: DescentModel, X: Data, y: Data, sample_weight: Data, count: int) -> Floats:
    """Found by the exact estimator with the same loss."""
    threads, settings = model._begin()[1], model._settings()
    rows = model._read(X, y, sample_weight, threads, every_column=False)
    twin = model._plain(LogisticRegression if len(rows.classes) else ElasticNet, tol=1e-8)
    unit = rows.weight / settings.scale
    return _automatic_grid(twin, rows, unit * settings.l1, unit * settings.l2, count)


def regularization_path(
    estimator: Any, X: Data, y: Data, grid: Any = 100, sample_weight: Data = None
) -> RegularizationPath:
    """Fit a penalised estimator, with its own settings, along its `alpha` or `C`.

    `grid` holds the values, or their number. The result has the strongest penalty first.
    """
    model = clone(estimator)
    name = next((name for name in ("alpha", "C") if name in model.get_params()), None)
    if name is None or not isinstance(model, (ExactModel, DescentModel)):
        raise TypeError(
            f"regularization_path needs a lineal estimator with an alpha or a C; got {type(model).__name__}."
        )
    check("regularization_path", "grid", grid, integer(1) | each(RULES[name]))
    verbose = model.verbose
    model.set_params(**{name: 1.0, "verbose": False})
    values = np.sort(np.asarray(grid, dtype=float).ravel())[:: 1 if name == "C" else -1]
    if isinstance(model, ExactModel):
        rows = model._read(X, y, sample_weight, model._begin()[1])
        if isinstance(grid, Integral):
            values = _automatic_grid(model, rows.as_penalised(), *model._strengths(rows.weight)[:2], int(grid))
            values = 1 / values if name == "C" else values
        fits = (
            model._holding(rows, model._reported(rows, result))
            for _, (path,) in _folds.walk(model, [model._solvers(rows)], name, values, verbose)
            for result in path
        )
    else:
        if isinstance(grid, Integral):
            values = _descent_grid(model, X, y, sample_weight, int(grid))
        fits = (model.set_params(alpha=value).fit(X, y, sample_weight=sample_weight) for value in values)
    coefs, intercepts = [], []
    with _report.counting_fits(model, len(values), verbose) as advance:
        for fit in fits:
            coefs.append(fit.coef_)
            intercepts.append(fit.intercept_)
            advance()
    return RegularizationPath(name, values, np.array(coefs), np.array(intercepts), model)
