"""Logistic and softmax regression."""

import warnings
from typing import Any, ClassVar

import numpy as np

from lineal._estimators.base import Classifier
from lineal._estimators.exact import ExactModel
from lineal._fit.exact import Solver
from lineal._fit.result import Result
from lineal._problem.family import Categorical, Family
from lineal._problem.parameters import BOOLEAN, NONE, RULES, Rule, integer, one_of
from lineal._problem.problem import Form, Problem

LOGISTIC_RULES = RULES | {
    "dual": BOOLEAN,
    "l1_ratio": RULES["l1_ratio"] | NONE,
    "max_iter": NONE | integer(0),
    "penalty": one_of("deprecated", "l1", "l2", "elasticnet", None),
    "solver": one_of("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
}


class LogisticRegression(Classifier, ExactModel):
    """Minimises C Σ cross-entropy + l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2, on unscaled data too.

    Parameters
    ----------
    penalty : "l1", "l2", "elasticnet" or None, optional
        If given, overrides `l1_ratio` ("l1", "l2") or `C` (None).
    C : float
        `numpy.inf` is no penalty.
    l1_ratio : float
    tol, max_iter
        Stop within `tol` of the minimum, relatively.
    class_weight : dict or "balanced", optional
    multi_class : "multinomial" or "ovr"
        Softmax, or one sigmoid for each class against the rest.
    threshold : float
        With two classes, `predict` gives the second where its probability is above this. It can be
        changed without refitting.
    fit_intercept, warm_start, standardize, penalty_weights, n_jobs, verbose
        As for `ElasticNet`.
    solver, dual, intercept_scaling, random_state
        Have no effect. "liblinear" warns that the intercept is not penalised here.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, report_
    """

    _rules: ClassVar[dict[str, Rule]] = LOGISTIC_RULES
    penalty: str | None
    C: float
    l1_ratio: float | None
    class_weight: Any
    multi_class: str

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-8,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        multi_class: str = "multinomial",
        threshold: float = 0.5,
        standardize: bool = False,
        penalty_weights: Any = None,
    ) -> None:
        self._set_parameters(locals())

    def _family(self) -> Family:
        return Categorical(self.multi_class == "ovr", self.class_weight)

    def _problem(self) -> Problem:
        if self.solver == "liblinear" and self.fit_intercept:
            warnings.warn(
                "Unlike solver='liblinear', lineal does not penalise the intercept, so the fit can differ a little.",
                UserWarning,
                stacklevel=4,
            )
        if self.penalty is None:
            return self._problem_with(Form.FREE, self.C, 0)
        if self.penalty == "elasticnet" and self.l1_ratio is None and np.isfinite(self.C):
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        return self._problem_with(Form.INVERSE, self.C, {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0))

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        n_iter = np.array([max(self.max_iter != 0, count) for count in result.iterations], dtype=np.int32)
        return super()._attributes(solver, result) | {"n_iter_": n_iter, "_separable": result.separable}
