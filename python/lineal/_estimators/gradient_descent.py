"""Batch, stochastic and mini-batch gradient descent."""

from functools import partial
from typing import Any, ClassVar, Self

from lineal._estimators.descent import DescentModel
from lineal._estimators.descent_models import DescentClassifier, DescentRegressor
from lineal._fit.epochs import Schedule, Settings
from lineal._fit.stopping import EarlyStopping, Plateau
from lineal._problem.parameters import BOOLEAN, NONE, RULES, Rule, integer, number, one_of
from lineal._runtime.types import Data
from lineal.schedules import Constant


class GradientDescent(DescentModel):
    _loss_scale = 1.0
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "batch_size": one_of("auto", "full") | integer(1),
        "early_stopping": NONE | BOOLEAN | Rule(lambda v: isinstance(v, EarlyStopping), "an EarlyStopping"),
        "learning_rate": one_of("auto") | number(0, open_low=True) | Rule(callable, "a schedule"),
        "max_epochs": integer(1),
        "record_path": BOOLEAN,
        "tol": NONE | RULES["tol"],
    }
    batch_size: int | str
    learning_rate: float | str | Schedule
    alpha: float
    l1_ratio: float
    max_epochs: int
    tol: float | None
    shuffle: bool
    early_stopping: EarlyStopping | bool | None
    standardize: bool
    penalty_weights: Any
    record_path: bool

    def __init__(
        self,
        batch_size: int | str = "auto",
        learning_rate: float | str | Schedule = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_epochs: int = 1000,
        tol: float | None = 1e-4,
        shuffle: bool = True,
        early_stopping: EarlyStopping | bool | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        standardize: bool = False,
        penalty_weights: Any = None,
        record_path: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def _settings(self) -> Settings:
        rate, stopping = self.learning_rate, self.early_stopping
        if not isinstance(stopping, EarlyStopping):
            stopping = EarlyStopping() if stopping else None
        if stopping:
            stopping._check()
        return Settings(
            batch_size=self.batch_size,
            schedule=None if isinstance(rate, str) else rate if callable(rate) else Constant(rate),
            scale=self._loss_scale,
            l1=self.l1_ratio * self.alpha,
            l2=2 * (1 - self.l1_ratio) * self.alpha,
            max_epochs=self.max_epochs,
            plateau=None if self.tol is None else partial(Plateau, 5, relative=self.tol),
            shuffle=self.shuffle,
            early_stopping=stopping,
            standardize=self.standardize,
            penalty_weights=self.penalty_weights,
            record_path=self.record_path,
        )

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        X_val: Data = None,
        y_val: Data = None,
        coef_init: Data = None,
        intercept_init: Data = None,
    ) -> Self:
        """Fit the model. The loss on `X_val, y_val` goes into `history_`, and steers early stopping."""
        return self._fit(X, y, sample_weight, X_val, y_val, coef_init, intercept_init)


class GDRegressor(DescentRegressor, GradientDescent):
    """Minimises MSE + l1_ratio·alpha Σ|w| + (1 − l1_ratio)·alpha Σw² by gradient descent.

    Parameters
    ----------
    batch_size : "auto", "full" or int
        "full" is batch descent, 1 is stochastic, and any other size is mini-batch.
    learning_rate : "auto", float or schedule
        A number or a schedule gives exactly the textbook recurrence from zero. "auto" needs neither
        tuning nor scaled features.
    alpha, l1_ratio : float
    max_epochs : int
    tol : float or None
        Stop after five epochs in a row that improve the objective by less than this, relatively.
    shuffle : bool
        Visit the rows in a new order in each epoch.
    early_stopping : EarlyStopping, optional
    warm_start : bool
        Go on from the last fit's coefficients and its place in the schedule.
    random_state : int, optional
        The same seed and number of threads give the same bits.
    record_path : bool
        Keep the parameters after every update.
    fit_intercept, standardize, penalty_weights, n_jobs, verbose
        As for `Ridge`.

    Attributes
    ----------
    coef_, intercept_, report_
    history_ : dict of lists, one value for each epoch
        "train_loss" is the mean loss met during it, "validation_loss" the loss at its end (NaN without
        validation data), and "learning_rate" its first step size.
    best_epoch_ : int
        From 0: where the validation loss, or without one the objective, was lowest.
    n_iter_ : int
        Epochs.
    path_ : array, updates × (1 + features), or updates × outputs × (1 + features)
        With `record_path`; the intercept comes first.
    """

    _loss_scale = 2.0  # the MSE is twice the kernels' squared loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class GDClassifier(DescentClassifier, GradientDescent):
    """`GDRegressor` with the mean cross-entropy in place of the MSE.

    Parameters
    ----------
    multi_class, class_weight, threshold
        As for `LogisticRegression`. The others are those of `GDRegressor`.
    """

    def __init__(
        self,
        batch_size: int | str = "auto",
        learning_rate: float | str | Schedule = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        max_epochs: int = 1000,
        tol: float | None = 1e-4,
        shuffle: bool = True,
        early_stopping: EarlyStopping | bool | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        standardize: bool = False,
        penalty_weights: Any = None,
        record_path: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        multi_class: str = "multinomial",
        class_weight: Any = None,
        threshold: float = 0.5,
    ) -> None:
        self._set_parameters(locals())
