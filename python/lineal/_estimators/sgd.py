"""scikit-learn's SGD estimators, translated to the gradient-descent engine."""

from functools import partial
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from lineal import schedules
from lineal._data.features import Features
from lineal._data.rows import LocalRows
from lineal._estimators.base import SparseCoefficients
from lineal._estimators.descent import DescentModel
from lineal._estimators.descent_models import DescentClassifier, DescentRegressor
from lineal._fit.epochs import DivergenceError, Schedule, Settings
from lineal._fit.exact import Solver, options_of
from lineal._fit.stopping import EarlyStopping, Plateau
from lineal._problem import targets as _targets
from lineal._problem.family import Categorical, Family
from lineal._problem.parameters import BOOLEAN, NONE, RULES, Rule, integer, number, one_of
from lineal._problem.problem import Problem
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats

SGD_RULES = RULES | {
    "average": BOOLEAN | integer(1),
    "early_stopping": BOOLEAN,
    "eta0": number(0),
    "l1_ratio": NONE | RULES["l1_ratio"],
    "learning_rate": one_of("constant", "optimal", "invscaling", "adaptive", "auto"),
    "max_iter": integer(1),
    "n_iter_no_change": integer(1),
    "penalty": one_of("l2", "l1", "elasticnet", None),
    "power_t": number(0),
    "tol": NONE | RULES["tol"],
    "validation_fraction": number(0, 1, open_low=True, open_high=True),
}


class StochasticDescent(DescentModel):
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    max_iter: int
    tol: float | None
    shuffle: bool
    learning_rate: str
    eta0: float
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    average: bool | int
    _blow_up = 10.0

    @property
    def t_(self) -> float:
        """One more than the number of updates."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("t_")
        return self._updates + 1.0

    def _schedule(self) -> Schedule | None:
        if self.learning_rate == "auto":
            return None
        if self.learning_rate == "optimal":  # Bottou's: 1 / (alpha (t + t0))
            if self.alpha == 0:
                raise ValueError("alpha must be > 0 since learning_rate is 'optimal', which divides by it.")
            first = self.alpha**-0.25
            return schedules.InverseTime(first, first * self.alpha)
        if self.learning_rate == "invscaling":
            return schedules.InverseScaling(self.eta0, self.power_t)
        return schedules.Constant(self.eta0)

    def _settings(self) -> Settings:
        ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        if ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        alpha = self.alpha if self.penalty else 0.0
        stopping = EarlyStopping(self.n_iter_no_change, self.tol or 0.0, self.validation_fraction)
        watches_loss = self.tol is not None and not self.early_stopping
        return Settings(
            batch_size=1,
            schedule=self._schedule(),
            scale=1.0,
            l1=alpha * ratio,
            l2=alpha * (1 - ratio),
            max_epochs=self.max_iter,
            plateau=partial(Plateau, self.n_iter_no_change, self.tol or 0.0) if watches_loss else None,
            shuffle=self.shuffle,
            early_stopping=stopping if self.early_stopping and self.tol is not None else None,
            normalise_weights=self.learning_rate == "auto",
            blow_up=self._blow_up,
            sgd=True,
            average_from=int(self.average) or None,
            cuts_rate=self.learning_rate == "adaptive",
        )

    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit the model by steps on one row at a time."""
        return self._fit(X, y, sample_weight, None, None, coef_init, intercept_init)


class SGDRegressor(DescentRegressor, StochasticDescent, SparseCoefficients):
    """Takes the parameters of scikit-learn's `SGDRegressor`, for the squared error.

    Where the default schedule diverges, as it does on unscaled data, the fit starts again with
    `learning_rate="auto"`, and `report_.solver` is "sgd-auto". Any other schedule that diverges raises.
    """

    _rules: ClassVar[dict[str, Rule]] = SGD_RULES | {"loss": one_of("squared_error")}

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _has_default_schedule(self) -> bool:
        return (self.learning_rate, self.eta0, self.power_t) == ("invscaling", 0.01, 0.25)

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int, *, every_column: bool) -> LocalRows:
        return super()._read(X, _one_target(y), sample_weight, threads, every_column=every_column)

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        return {"coef_": coef[0], "intercept_": intercept}

    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit the model by steps on one row at a time."""
        try:
            return super().fit(X, y, coef_init, intercept_init, sample_weight)
        except DivergenceError:
            if not self._has_default_schedule():
                raise
        plateau = None if self.tol is None else partial(Plateau, self.n_iter_no_change, relative=self.tol)
        return self._fit(X, y, sample_weight, None, None, coef_init, intercept_init, schedule=None, plateau=plateau)

    def _partial_fit(
        self,
        features: Features,
        y: Array,
        weights: Floats | None,
        family: Family,
        started: float,
        automatic: bool = False,
    ) -> Self:
        y = y if y.ndim == 1 else _one_target(y)
        report = self.__dict__.get("report_")
        if not (report and report["solver"] == "sgd-auto" and self._has_default_schedule()):
            try:
                return super()._partial_fit(features, y, weights, family, started)
            except DivergenceError:
                if not self._has_default_schedule():
                    raise
        return super()._partial_fit(features, y, weights, family, started, automatic=True)


def _one_target(y: Data) -> Array:
    return _targets.as_one_column(_targets.as_array(y, "y"))


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss != "log_loss":
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class _AgainstRest(Categorical):
    """With more than two classes, a class's weight is in the loss of its own output, and not on its rows."""

    def row_factors(self, y: Array, weights: Floats | None, among: Array | None = None) -> Floats | None:
        return super().row_factors(y, weights, among) if self.outputs == 1 else None


class SGDClassifier(DescentClassifier, StochasticDescent):
    """Takes the parameters of scikit-learn's `SGDClassifier`, for the hinge and the log loss.

    More than two classes are fitted one against the rest, all in the same passes. A class's weight then counts
    only against the rest, as in scikit-learn.
    """

    _rules: ClassVar[dict[str, Rule]] = SGD_RULES | {"loss": one_of("hinge", "log_loss")}
    _blow_up = inf  # the default schedule starts with steps that raise the loss on any data

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        threshold: float = 0.5,
    ) -> None:
        self._set_parameters(locals())

    loss: str

    def _family(self) -> Categorical:
        return _AgainstRest(True, self.class_weight)

    def _own_factors(self, family: Family, rows: LocalRows | None) -> Floats | None:
        """The class weights, if each counts only in its own output."""
        assert isinstance(family, Categorical)
        if self.class_weight is None or family.outputs == 1:
            return None
        totals = np.ones(family.outputs) if rows is None else family.class_totals(rows.y, rows.weights, rows.indices)
        return _targets.class_factors(self.class_weight, family.classes, totals)

    def _loss(self, family: Family, rows: LocalRows | None = None) -> core.Loss:
        loss, factors = family.joint_loss(), self._own_factors(family, rows)
        if self.loss == "hinge":
            loss = core.hinge_loss(loss.outputs, loss.first_class)
        return loss if factors is None else core.weighted_positives(loss, factors)

    def _exact_solver(self, problem: Problem, rows: LocalRows) -> Solver | None:
        if self.loss == "hinge":
            return None
        if (factors := self._own_factors(rows.family, rows)) is None:
            return super()._exact_solver(problem, rows)
        weights, options = 1.0 if rows.weights is None else rows.weights, options_of(problem, False)
        each = [rows.reweighted(weights * np.where(rows.y == k, factor, 1)) for k, factor in enumerate(factors)]
        parts = [core.Glm(own.dataset, loss, options) for own, loss in zip(each, rows.family.losses(), strict=True)]
        return Solver(problem, rows, parts=parts)

    predict_proba = available_if(_has_probabilities)(DescentClassifier.predict_proba)
    predict_log_proba = available_if(_has_probabilities)(DescentClassifier.predict_log_proba)
