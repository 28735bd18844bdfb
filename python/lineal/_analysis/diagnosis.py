"""What a learning curve says. docs/selection.md states the rule and its limits."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import _safe_indexing

from lineal._data.features import read_features
from lineal._data.read import read_local
from lineal._data.rows import LocalRows
from lineal._estimators.glm import GeneralisedLinearModel
from lineal._estimators.logistic_cv import LogisticRegressionCV
from lineal._estimators.ridge_cv import RidgeCV
from lineal._problem.problem import Form, Problem
from lineal._runtime.native import SCORES, core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats
from lineal._selection import folds as _folds
from lineal._selection.errors import mean_errors

GAP = 0.15  # of the validation error
ROOM = 0.8  # a flexible model must get below this share of our error
MOST_ROWS, MOST_LINEAR, MOST_BENT = 5000, 200, 24
POLYNOMIALS = {2: 24, 3: 10, 5: 4}  # how many of the most relevant columns each degree takes

ADVICE = {
    "high bias": "The model is too simple for this data, and more rows will not help. Raise the degree, add "
    "features, or weaken the penalty.",
    "high variance": "The model fits its training rows much better than new ones. Add rows, strengthen the "
    "penalty, lower the degree, or drop features.",
    "good fit": "The curves meet, and a more flexible model did not do much better. Further gains need new "
    "features, not more rows or more terms.",
}


def mixed_order(X: Data, y: Array, weights: Floats | None) -> Array:
    """A random order of the rows that depends on their values, and not on their places or their storage."""
    rng = np.random.default_rng(0)
    keys = [np.zeros(len(y)) if weights is None else weights]
    try:
        features = read_features(X, 1)
        keys.append(core.predict(features.source, rng.random(features.cols), 0.0, SCORES, False, True, 1))
    except (TypeError, ValueError):
        pass  # data that only the user's estimator can read, such as text or missing values
    order: Array = np.lexsort([*keys, *y.reshape(len(y), -1).T])[np.random.default_rng(0).permutation(len(y))]
    return order


def _common_columns(X: Data) -> Floats:
    """The columns that are not zero in nearly every row."""
    features = read_features(X, 1)
    rows, fewest = core.Dataset(features.source, None, None), max(2, features.rows // 200)
    if sparse.issparse(X):
        return rows.gather(np.flatnonzero(sparse.csr_array(X != 0).sum(axis=0) >= fewest).tolist())
    values = rows.gather()
    return values[:, np.count_nonzero(values, axis=0) >= fewest]


def _relevance(values: Floats, targets: Floats) -> Floats:
    """How well each column, and its square, go with some target."""
    Z = values - values.mean(axis=0)
    found: Floats = np.zeros(Z.shape[1])
    for part in (Z, Z**2):
        spread = part.std(axis=0)
        found += np.abs(part.T @ (targets - targets.mean(axis=0))).max(axis=1) / np.where(spread > 0, spread, np.inf)
    return found


def _richer_features(values: Floats, targets: Floats, train: Array) -> Iterator[Floats]:
    """Functions of the columns that are most relevant in the training rows."""
    blocks = np.array_split(np.arange(values.shape[1]), -(-values.shape[1] // 256))
    relevance = np.concatenate([_relevance(values[np.ix_(train, block)], targets[train]) for block in blocks])
    Z = values[:, np.argsort(-relevance, kind="stable")[:MOST_LINEAR]]
    Z = (Z - Z.mean(axis=0)) / np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), np.inf)
    for degree, count in POLYNOMIALS.items():
        yield np.column_stack(
            [Z[:, count:], PolynomialFeatures(degree, include_bias=False).fit_transform(Z[:, :count])]
        )
    for count, pieces in ((MOST_BENT, 5), (4, 13)):
        knots = np.quantile(Z[:, :count], np.linspace(0, 1, pieces + 1)[1:-1], axis=0)
        yield np.column_stack([Z, *(np.maximum(Z[:, :count] - knot, 0) for knot in knots)])


def _deviances(rows: LocalRows, cv: list[Any]) -> Floats:
    """Cross-validated, at each of several L2 penalties."""
    folds, grid = _folds.make_folds(rows, cv)[1], np.geomspace(1e-6, 10, 8) * np.mean(rows.y[:, 0])
    errors = np.empty((len(folds), len(grid)))
    for f, _, places, path in _folds.walk_folds(
        Problem("", Form.MEAN, 1, 0, True, 1e-3, None, True), folds, [None], grid[None], False
    ):
        errors[f, places] = mean_errors(folds[f].test, np.array([result.theta for result in path]))
    means: Floats = errors.mean(axis=0)
    return means


def flexible_error(
    estimator: Any, X: Data, y: Array, weights: Floats | None, offset: Floats | None, order: Array, metric: str
) -> float:
    """The least cross-validated error of a tuned model on X or on richer features; infinite if there is none."""
    rows = order[:MOST_ROWS]
    X, y, weights = _safe_indexing(X, rows), y[rows], None if weights is None else weights[rows]
    folds = list(KFold(min(5, len(y))).split(y))
    model: Any = RidgeCV(np.geomspace(1e-4, 1e4, 9), scoring="neg_mean_squared_error", standardize=True, tol=1e-3)
    if classifier := is_classifier(estimator):
        scoring = "neg_log_loss" if metric == "log loss" else "accuracy"
        model = LogisticRegressionCV(
            Cs=np.geomspace(1e-3, 100, 6), scoring=scoring, refit=False, standardize=True, tol=1e-3
        )
    if isinstance(estimator, Pipeline):
        X, estimator = clone(estimator[:-1]).fit_transform(X, y) if len(estimator) > 1 else X, estimator[-1]

    def scores(features: Data, cv: list[Any]) -> Any:
        if isinstance(estimator, GeneralisedLinearModel):
            own = None if offset is None else offset[rows]
            return -_deviances(
                read_local(features, y, weights, own, estimator._family(), thread_count(None), balanced=False), cv
            )
        return model.set_params(cv=cv).fit(features, y, weights).scores_.mean(axis=0).ravel()

    with warnings.catch_warnings(action="ignore"):
        try:
            best, values = scores(X, folds).max(), _common_columns(X)
        except (TypeError, ValueError):
            return np.inf  # data that only the user's estimator can read
        targets = (y.reshape(-1, 1) == np.unique(y) if classifier else y.reshape(len(y), -1)).astype(float)
        if values.shape[1]:
            found = [[scores(Z, [fold]) for Z in _richer_features(values, targets, fold[0])] for fold in folds]
            best = max(best, np.mean(found, axis=0).max())
    return float((metric == "error rate") - best)


def is_perfect(validation: float, y: Array, metric: str) -> bool:
    if metric in ("log loss", "error rate"):
        return validation <= 1e-3
    values = y.astype(float)  # other errors are in the target's units
    return bool(validation <= 1e-12 * (values.var(axis=0) if metric == "mean squared error" else values).mean())


def diagnose(train: float, validation: float, flexible: float) -> str:
    if flexible < ROOM * min(train, validation):
        return "high bias"
    return "high variance" if validation - train > GAP * validation else "good fit"
