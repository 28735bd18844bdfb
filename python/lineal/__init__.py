"""Fast, exact linear models with scikit-learn's interface."""

from importlib import import_module
from types import ModuleType

from lineal import schedules
from lineal._curves import LearningCurve, ValidationCurve, learning_curve, validation_curve
from lineal._elastic_net import ElasticNet, Lasso
from lineal._elastic_net_cv import ElasticNetCV, LassoCV
from lineal._epochs import DivergenceError
from lineal._gradient_descent import GDClassifier, GDRegressor
from lineal._least_squares import LinearRegression, Ridge
from lineal._logistic import LogisticRegression
from lineal._logistic_cv import LogisticRegressionCV
from lineal._paths import RegularizationPath, enet_path, lasso_path, regularization_path
from lineal._polynomial import PolynomialRegression
from lineal._report import FitReport
from lineal._ridge_cv import RidgeCV
from lineal._sgd import SGDClassifier, SGDRegressor
from lineal._stopping import EarlyStopping
from lineal._summary import Summary, summary
from lineal._threads import show_config
from lineal._threshold import TunedThreshold, tune_threshold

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

# Pickles name a class by its module: the public one lets the private files change.
for _name in __all__:
    if callable(_public := globals()[_name]):
        _public.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # imported on first use, because Matplotlib is optional
        return import_module("lineal.plot")
    raise AttributeError(f"module 'lineal' has no attribute {name!r}")
