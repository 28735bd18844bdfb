"""Lasso and Elastic Net."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from lineal._parameters import RULES, Rule, one_of
from lineal._regression import SquaredLossModel
from lineal._solving import Result, Solvers
from lineal._training import Rows
from lineal._types import Data


def elastic_net_strengths(alpha: float, l1_ratio: float, weight: float) -> tuple[float, float, float]:
    return weight * alpha * l1_ratio, weight * alpha * (1 - l1_ratio), 1 / weight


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
        return super().fit(X, y, sample_weight)

    @staticmethod
    def path(X: Data, y: Data, **params: Any) -> tuple[Any, ...]:
        """See `enet_path`."""
        from lineal._paths import enet_path

        return enet_path(X, y, **params)

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(self.coef_)

    def _strengths(self, weight: float) -> tuple[float, float, float]:
        return elastic_net_strengths(self.alpha, self.l1_ratio, weight)

    def _attributes(self, rows: Rows, solvers: Solvers, result: Result) -> dict[str, Any]:
        fitted = super()._attributes(rows, solvers, result)
        targets = len(result.theta)
        gaps = np.array(result.gaps, dtype=fitted["coef_"].dtype) / float(rows.weight)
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
