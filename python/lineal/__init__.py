"""Fast, exact linear models with scikit-learn's interface."""

import copyreg
from importlib import import_module
from types import ModuleType
from typing import Any

from lineal import schedules
from lineal._analysis.curves import LearningCurve, ValidationCurve, learning_curve, validation_curve
from lineal._analysis.paths import RegularizationPath, regularization_path
from lineal._analysis.summary import Summary, summary
from lineal._analysis.threshold import TunedThreshold, tune_threshold
from lineal._estimators.elastic_net import ElasticNet, Lasso, enet_path, lasso_path
from lineal._estimators.elastic_net_cv import ElasticNetCV, LassoCV
from lineal._estimators.glm import PoissonRegressor
from lineal._estimators.gradient_descent import GDClassifier, GDRegressor
from lineal._estimators.least_squares import LinearRegression, Ridge
from lineal._estimators.logistic import LogisticRegression
from lineal._estimators.logistic_cv import LogisticRegressionCV
from lineal._estimators.polynomial import PolynomialRegression
from lineal._estimators.ridge_cv import RidgeCV
from lineal._estimators.sgd import SGDClassifier, SGDRegressor
from lineal._fit.epochs import DivergenceError
from lineal._fit.report import FitReport
from lineal._fit.stopping import EarlyStopping
from lineal._runtime.threads import show_config

__version__ = "0.1.0"

__all__ = [
    "DivergenceError",
    "EarlyStopping",
    "ElasticNet",
    "ElasticNetCV",
    "FitReport",
    "GDClassifier",
    "GDRegressor",
    "Lasso",
    "LassoCV",
    "LearningCurve",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "PolynomialRegression",
    "RegularizationPath",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "Summary",
    "TunedThreshold",
    "ValidationCurve",
    "enet_path",
    "lasso_path",
    "learning_curve",
    "regularization_path",
    "schedules",
    "show_config",
    "summary",
    "tune_threshold",
    "validation_curve",
]


# Pickles name a class by its public name, which lets the private files change. They call this, so it must stay.
def _new(name: str, *arguments: Any) -> Any:
    kind = globals()[name]
    return kind.__new__(kind, *arguments)


def _reduce(value: Any) -> Any:
    make, arguments, *rest = value.__reduce_ex__(2)
    return _new, (type(value).__name__, *arguments[make is not type(value) :]), *rest


for _public in map(globals().__getitem__, __all__):
    if isinstance(_public, type):
        copyreg.pickle(_public, _reduce)
    elif callable(_public):
        _public.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # imported on first use, because Matplotlib is optional
        return import_module("lineal.plot")
    raise AttributeError(f"module 'lineal' has no attribute {name!r}")
