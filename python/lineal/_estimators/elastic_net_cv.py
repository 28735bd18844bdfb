"""Lasso and Elastic Net with the penalty chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from lineal._estimators.base import Regressor
from lineal._estimators.cross_validated import CrossValidated
from lineal._estimators.elastic_net import ElasticNet, enet_path, lasso_path
from lineal._fit.exact import Solver
from lineal._problem import targets as _targets
from lineal._problem.family import Gaussian
from lineal._problem.parameters import RULES, Rule, each
from lineal._runtime.types import Data, is_dask
from lineal._selection.folds import read_folds
from lineal._selection.grids import ALPHAS, EPS, alpha_grids


class ElasticNetCV(Regressor, CrossValidated):
    """`ElasticNet` with the alpha and l1_ratio of least cross-validated squared error.

    On tall data, every fold and the final fit come from one pass.

    Parameters
    ----------
    l1_ratio : float or list
    alphas : int or list
        The grid, or how many values to space from the largest useful alpha down to `eps` times that.
    cv : int, splitter or list of splits
        Five folds by default.
    rule : "min" or "1se"
        "1se" takes the largest alpha whose error is within one standard error of the least.

    The others are those of `ElasticNet`.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_, coef_, intercept_, dual_gap_, n_iter_, report_
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "alphas": ALPHAS,
        "eps": EPS,
        "l1_ratio": RULES["l1_ratio"] | each(RULES["l1_ratio"]),
    }
    path = staticmethod(enet_path)
    l1_ratio: Any = 1.0
    alphas: Any
    eps: float

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-8,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        rule: str = "min",
        standardize: bool = False,
        penalty_weights: Any = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **params: Any) -> Self:
        """Choose the penalty, and fit all rows with it. `groups` go to the splitter, and `params` are routed."""
        started, threads = self._begin()
        if not is_dask(y):
            y = _targets.as_one_column(_targets.as_array(y, "y"))
        routed = self._route(sample_weight, groups, params)
        rows, folds = read_folds(X, y, sample_weight, Gaussian(), threads, self.cv, routed.splitter)
        if rows.family.shape:
            raise ValueError("y should be a 1d array.")
        ratios = np.atleast_1d(self.l1_ratio).tolist()
        model = self._plain(ElasticNet, l1_ratio=ratios[0])
        problem = model._problem()
        grids = alpha_grids(Solver(problem, rows), self.alphas, ratios, self.eps)
        search = self._search(model, X, folds, problem, ratios, grids, "neg_mean_squared_error", routed)
        ratio, place = search.best(self.rule, grids)
        problem = problem.at(float(grids[ratio, place]), ratios[ratio])
        fitted = self._refit(model, Solver(problem, rows), problem, search, started) | {
            "alpha_": grids[ratio, place],
            "alphas_": grids if isinstance(self.alphas, Integral) and len(ratios) > 1 else grids[0],
            "mse_path_": np.squeeze(-np.moveaxis(search.scores, 0, -1)),
        }
        if "l1_ratio" in self.__dict__:
            fitted["l1_ratio_"] = np.float64(ratios[ratio])
        return self._store(rows.features, fitted)


class LassoCV(ElasticNetCV):
    """`ElasticNetCV` with `l1_ratio=1`."""

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int | None = None,
        tol: float = 1e-8,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        rule: str = "min",
        standardize: bool = False,
        penalty_weights: Any = None,
    ) -> None:
        self._set_parameters(locals())
