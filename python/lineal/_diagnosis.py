"""What a learning curve says. docs/selection.md states the rule and its limits."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import _safe_indexing

from lineal._features import read_features
from lineal._logistic_cv import LogisticRegressionCV
from lineal._native import core
from lineal._polynomial import count_terms
from lineal._ridge_cv import RidgeCV
from lineal._types import Array, Data, Floats

GAP = 0.15  # of the validation error
ROOM = 0.8  # a flexible model must get below this share of our error
MOST_ROWS, MOST_CELLS, MOST_TERMS = 5000, 2_000_000, 600

ADVICE = {
    "high bias": "The model is too simple for this data, and more rows will not help. Raise the degree, add "
    "features, or weaken the penalty.",
    "high variance": "The model fits its training rows much better than new ones. Add rows, strengthen the "
    "penalty, lower the degree, or drop features.",
    "good fit": "The curves meet, and a more flexible model did not do much better. Further gains need new "
    "features, not more rows or more terms.",
}


@dataclass
class Sample:
    """Some of the data, kept so that the diagnosis can wait until it is wanted."""

    steps: Any  # the estimator's preprocessing, or None
    X: Data
    y: Array
    weights: Floats | None

    @staticmethod
    def of(estimator: Any, X: Data, y: Array, weights: Floats | None) -> "Sample":
        cols = 1 if sparse.issparse(X) or not hasattr(X, "shape") else int(np.prod(X.shape[1:]))
        count = min(len(y), max(200, min(MOST_ROWS, MOST_CELLS // cols)))
        rows = np.sort(np.random.default_rng(0).choice(len(y), count, replace=False))
        steps = clone(estimator[:-1]) if isinstance(estimator, Pipeline) and len(estimator) > 1 else None
        return Sample(steps, _safe_indexing(X, rows), y[rows], None if weights is None else weights[rows])


def _feature_sets(X: Data, y: Array, classifier: bool) -> Iterator[Data]:
    """X itself, and richer functions of its columns."""
    yield X
    features = read_features(X, 1)
    if features.is_sparse or features.cols > MOST_TERMS:
        return
    values = core.Dataset(features.source, None, None).gather()
    values = values[:, np.ptp(values, axis=0) > 0]
    if not values.shape[1]:
        return
    Z = (values - values.mean(axis=0)) / values.std(axis=0)
    targets = y.reshape(-1, 1) == np.unique(y) if classifier else y.reshape(len(y), -1)
    targets = targets - targets.mean(axis=0)
    relevance = sum(np.abs((part / (part.std(axis=0) + 1e-12)).T @ targets).max(axis=1) for part in (Z, Z**2))
    leading = Z[:, np.argsort(-np.asarray(relevance))[:24]]
    for degree in (2, 3, 5):
        if count_terms(leading.shape[1], degree, False) <= MOST_TERMS:
            yield np.column_stack([Z, PolynomialFeatures(degree, include_bias=False).fit_transform(leading)])
    knots = np.quantile(leading, np.linspace(0, 1, 14 if leading.shape[1] < 5 else 6)[1:-1], axis=0)
    yield np.column_stack([Z, *(np.maximum(leading - knot, 0) for knot in knots)])


def _flexible_error(sample: Sample, metric: str) -> float:
    """The least cross-validated error of a tuned model on richer features; infinite if there is none."""
    folds = KFold(min(5, len(sample.y)), shuffle=True, random_state=0)
    settings = {"cv": folds, "standardize": True, "tol": 1e-3}
    model: Any = RidgeCV(np.geomspace(1e-4, 1e4, 9), scoring="neg_mean_squared_error", **settings)
    if classifier := metric != "mean squared error":
        scoring = "neg_log_loss" if metric == "log loss" else "accuracy"
        model = LogisticRegressionCV(Cs=np.geomspace(1e-3, 100, 6), scoring=scoring, refit=False, **settings)
    X = sample.X if sample.steps is None else sample.steps.fit_transform(sample.X, sample.y)
    least = np.inf
    with warnings.catch_warnings(action="ignore"):
        try:
            for features in _feature_sets(X, sample.y, classifier):
                best = model.fit(features, sample.y, sample.weights).scores_.mean(axis=0).max()
                least = min(least, (metric == "error rate") - best)
        except (TypeError, ValueError):
            pass  # data that only the user's estimator can read, such as text or missing values
    return float(least)


def diagnose(train: float, validation: float, sample: Sample, metric: str) -> str:
    if validation <= (
        1e-12 * np.var(sample.y.astype(float), axis=0).mean() if metric == "mean squared error" else 1e-3
    ):
        return "good fit"
    flexible = _flexible_error(sample, metric)
    if flexible < ROOM * min(train, validation):
        return "high bias"
    return "high variance" if validation - train > GAP * validation else "good fit"
