"""Logistic and softmax regression."""

import warnings
from math import inf
from typing import Any, ClassVar

import numpy as np

from lineal._base import Classifier, split_theta
from lineal._exact import ExactModel
from lineal._features import is_dask
from lineal._parameters import BOOLEAN, NONE, RULES, Rule, integer, one_of
from lineal._solving import Result, Solvers, cross_entropy_solvers
from lineal._training import Rows, read_classification
from lineal._types import Array, Data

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
    _separable = False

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

    def _warn_of_liblinear(self) -> None:
        if self.solver == "liblinear" and self.fit_intercept:
            warnings.warn(
                "Unlike solver='liblinear', lineal does not penalise the intercept, so the fit can differ a little.",
                UserWarning,
                stacklevel=4,
            )

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int) -> Rows:
        self._warn_of_liblinear()
        if is_dask(X):
            from lineal._dask import Partitions

            return Partitions(X, y, sample_weight, threads).labelled(self.class_weight)
        return read_classification(X, y, sample_weight, self.class_weight, threads)

    def _solvers(self, rows: Rows, *, refine: bool = True) -> Solvers:
        self._check_threshold(len(rows.classes))
        return cross_entropy_solvers(rows, self.multi_class, self._options(rows, refine))

    def _strengths(self, weight: float) -> tuple[float, float, float]:
        if self.penalty is None or inf == self.C:
            return 0, 0, 1
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        return ratio / self.C, (1 - ratio) / self.C, self.C

    def _shaped(self, rows: Rows, theta: Array) -> dict[str, Any]:
        coef, intercept = split_theta(theta, rows.features)
        return {
            "classes_": rows.classes,
            "coef_": coef,
            "intercept_": intercept,
            "_one_vs_rest": self.multi_class == "ovr",
        }

    def _attributes(self, rows: Rows, solvers: Solvers, result: Result) -> dict[str, Any]:
        n_iter = np.array([max(self.max_iter != 0, count) for count in result.iterations], dtype=np.int32)
        return super()._attributes(rows, solvers, result) | {"n_iter_": n_iter, "_separable": result.separable}
