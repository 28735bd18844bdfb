"""Lasso and Elastic Net, and their paths in scikit-learn's form."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from lineal._estimators.squared_loss import SquaredLossModel
from lineal._fit import report as _report
from lineal._fit.exact import Solver, walk
from lineal._fit.result import Result
from lineal._problem.parameters import RULES, Rule, check, one_of
from lineal._problem.problem import Form, Problem
from lineal._runtime.types import Data
from lineal._selection.grids import ALPHAS, EPS, alpha_grids


class ElasticNet(SquaredLossModel):
    """Minimises RSS/2m + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2), with exact zeros.

    Parameters
    ----------
    alpha, l1_ratio : float
    fit_intercept, positive, standardize, penalty_weights, n_jobs, verbose
        As for `Ridge`.
    tol, max_iter
        Stop when the duality gap is at most `tol` times the objective, or after `max_iter` epochs.
    warm_start : bool
        Start from the last fit's coefficients.
    solver : "auto", "cd" or "proximal"
        Coordinate descent on working sets, which "auto" picks, or accelerated proximal gradient (FISTA).
    precompute, copy_X, random_state, selection
        Have no effect: the solver chooses its own route to the same optimum.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, report_
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {"solver": one_of("auto", "cd", "proximal")}
    alpha: float
    l1_ratio: float

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        copy_X: bool = True,
        tol: float = 1e-8,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        solver: str = "auto",
        standardize: bool = False,
        penalty_weights: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Fit the model. `check_input` has no effect: the checks are part of the first pass."""
        return self._fit(X, y, sample_weight, None)

    @staticmethod
    def path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
        """See `enet_path`."""
        return enet_path(X, y, **params)

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(self.coef_)

    def _problem(self) -> Problem:
        return self._problem_with(Form.MEAN, self.alpha, self.l1_ratio)

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        fitted = super()._attributes(solver, result)
        targets = len(result.theta)
        gaps = np.array(result.gaps, dtype=fitted["coef_"].dtype) / float(solver.rows.weight)
        iterations = [max(1, count) for count in result.iterations] * (targets // len(result.iterations))
        fitted["dual_gap_"], fitted["n_iter_"] = (gaps[0], iterations[0]) if targets == 1 else (gaps, iterations)
        return fitted


class Lasso(ElasticNet):
    """Minimises RSS/2m + alpha ‖w‖₁: `ElasticNet` with `l1_ratio=1`."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-8,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        solver: str = "auto",
        standardize: bool = False,
        penalty_weights: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())
        self.l1_ratio = 1.0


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
    if unexpected := params.keys() - (set(ElasticNet._get_param_names()) - {"fit_intercept"}):
        raise ValueError(f"Unexpected parameters in params: {sorted(unexpected)}. regularization_path fits intercepts.")
    model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive, **params)
    rows = model._read(X, y, sample_weight, None, model._begin()[1])
    if rows.family.shape:
        raise ValueError("The path functions take a 1-D y. For a 2-D y, find each target's path on its own.")
    features, solver = rows.features, Solver(model._problem(), rows, refine=False)
    grid = alpha_grids(solver, alphas, [l1_ratio], eps)[0]
    if coef_init is not None:
        start = np.append(np.asarray(coef_init, dtype=float), 0)[None]
        if start.size != features.coefficients + 1 or not np.isfinite(start).all():
            raise ValueError(f"coef_init must hold {features.coefficients} finite values.")
        solver.start_from(features.narrowed(start))
    dtype = np.float32 if features.single else np.float64
    coefs, gaps, iterations = np.empty((len(grid), features.cols), dtype), np.empty(len(grid), dtype), []
    with _report.counting_fits(model, len(grid), verbose) as advance:
        for places, (path,) in walk([solver], solver.problem, grid, verbose):
            for place, result in zip(places, path, strict=True):
                coefs[place], gaps[place] = result.theta[0, :-1], result.gaps[0] / rows.weight
                iterations.append(result.iterations[0])
            advance(len(places))
    return (grid, features.widened(coefs).T, gaps, iterations)[: 4 if return_n_iter else 3]


def lasso_path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
    """`enet_path` with `l1_ratio=1`."""
    return enet_path(X, y, l1_ratio=1.0, **params)
