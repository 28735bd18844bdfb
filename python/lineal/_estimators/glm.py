"""Generalised linear models: a family with one score for each row, and an inverse link."""

from typing import Any, ClassVar, Self

import numpy as np

from lineal._estimators.base import MEAN, Regressor
from lineal._estimators.exact import ExactModel
from lineal._fit.exact import Solver
from lineal._fit.result import Result
from lineal._problem import targets as _targets
from lineal._problem.family import Family, Poisson
from lineal._problem.parameters import RULES, Rule, one_of
from lineal._problem.problem import Form, Problem
from lineal._runtime.native import core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats, is_dask


class GeneralisedLinearModel(Regressor, ExactModel):
    """Minimises half the mean deviance of its family, plus `ElasticNet`'s penalty."""

    _rules: ClassVar[dict[str, Rule]] = RULES | {"solver": one_of("auto", "lbfgs", "newton-cholesky")}
    alpha: float
    l1_ratio: float

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-8,
        warm_start: bool = False,
        standardize: bool = False,
        penalty_weights: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> Self:
        """Fit the model. `offset`, such as the logarithm of an exposure, is added to each row's score."""
        return self._fit(X, y, sample_weight, offset)

    def predict(self, X: Data, offset: Data = None) -> Any:
        """The mean of each row's target; lazily, for Dask input."""
        return self._respond(X, MEAN, offset)

    def score(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> float:
        """D²: the share of the deviance of an intercept and the offset alone that the model explains."""
        return self._score(X, y, sample_weight, offset)

    def _problem(self) -> Problem:
        return self._problem_with(Form.MEAN, self.alpha, self.l1_ratio)

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        return {"coef_": coef[0], "intercept_": intercept[0] if self.fit_intercept else 0.0}

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        own = {"n_iter_": max(1, *result.iterations), "_separable": result.separable}
        return super()._attributes(solver, result) | own

    def _respond(self, X: Data, response: int, offset: Data = None) -> Any:
        scores = super()._respond(X, response, offset)
        if response != MEAN or is_dask(scores):
            return scores
        if offset is not None:
            scores += _targets.read_offset(offset, len(scores))
        return self._family().mean(scores)

    def _statistics(self, responses: Array, y: Data, weights: Floats | None, offset: Data) -> dict[str, Any]:
        """The means of the loss, and of the totals that give the null model's."""
        family, threads = self._family(), thread_count(self.n_jobs)
        data = core.Dataset(responses, family.encode(y, len(responses), offset), weights)
        loss = family.joint_loss()
        sums = np.append(core.losses_at(data, loss, np.array([[1.0, 0.0]]), threads), loss.totals(data, threads))
        return {"weight": data.weight, "mean": sums / (data.weight or 1), "variance": np.zeros(len(sums))}

    def _score_of(self, statistics: dict[str, Any], rows: int) -> float:
        means = statistics["mean"]
        return float(1 - means[0] / self._family().joint_loss().null_loss(means[1:]))


class PoissonRegressor(GeneralisedLinearModel):
    """Minimises half the mean Poisson deviance + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2), with a log link.

    The targets are counts or rates, and may not be negative. `fit`, `predict` and `score` take an `offset`.

    Parameters
    ----------
    alpha, l1_ratio : float
    tol, max_iter
        Stop within `tol` of the minimum, relatively.
    fit_intercept, warm_start, standardize, penalty_weights, n_jobs, verbose
        As for `ElasticNet`.
    solver
        Has no effect.

    Attributes
    ----------
    coef_, intercept_, n_iter_, report_
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _family(self) -> Family:
        return Poisson()
