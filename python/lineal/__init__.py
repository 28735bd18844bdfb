"""Fast, exact linear models with scikit-learn's interface."""

from lineal._elastic_net import ElasticNet, Lasso
from lineal._least_squares import LinearRegression, Ridge
from lineal._logistic import LogisticRegression
from lineal._report import FitReport
from lineal._threads import show_config

__version__ = "0.1.0"

__all__ = [
    "ElasticNet",
    "FitReport",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "show_config",
]

# Pickles name a class by its module: the public one lets the private files change.
for _name in __all__:
    globals()[_name].__module__ = __name__
