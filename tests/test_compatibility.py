import pickle

import numpy as np
import pytest
from reference import problem
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lineal

ESTIMATORS = [
    kind
    for kind in map(lineal.__dict__.get, lineal.__all__)
    if isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit")
]
SHARED = [kind for kind in ESTIMATORS if hasattr(linear_model, kind.__name__)]


def expected_failures(estimator):
    if "GD" not in type(estimator).__name__:
        return {}
    reason = "a repeated row is a step of its own"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.one_level
@pytest.mark.filterwarnings("ignore:Maximum number of iteration", "ignore:Classes are separable")
@parametrize_with_checks([kind() for kind in ESTIMATORS], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("kind", SHARED)
def test_same_parameters_attributes_and_shapes(kind, targets, dtype):
    ours, theirs = kind(), getattr(linear_model, kind.__name__)()
    assert theirs.get_params().keys() <= ours.get_params().keys()
    X, y = problem(90, 4, classes=3 if targets else 2)
    if targets and not hasattr(ours, "decision_function"):
        y = np.tile(y[:, None], targets if ours.__sklearn_tags__().target_tags.multi_output else 1)
    if kind is lineal.LogisticRegressionCV:
        theirs.set_params(use_legacy_attributes=False, l1_ratios=(0.0,))
    ours.fit(X := X.astype(dtype), y), theirs.fit(X, y)
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_") and value is not None:
            assert np.shape(getattr(ours, name)) == np.shape(value), name
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert ours.coef_.dtype == dtype


def test_pipeline_grid_search_and_pickle():
    X, y = problem(200, 5)
    search = GridSearchCV(make_pipeline(StandardScaler(), lineal.Lasso()), {"lasso__alpha": [10, 0.01]}).fit(X, y)
    assert search.best_params_ == {"lasso__alpha": 0.01}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
