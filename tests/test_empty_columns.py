"""Fits leave out the empty columns of a sparse matrix, and nothing that the user sees may tell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import problem
from scipy import sparse
from sklearn.base import clone, is_classifier

import lineal

COLS = 3000
USED = np.sort(np.random.default_rng(0).choice(COLS, 25, replace=False))
FACTORS = np.random.default_rng(0).uniform(0.5, 2, COLS)
STEPS = {"tol": None, "random_state": 0}


def spread(X, kind=sparse.csr_array):
    wide = np.zeros((len(X), COLS))
    wide[:, USED] = X
    return kind(wide)


def assert_spread(wide, narrow):
    assert wide.shape == (*narrow.shape[:-1], COLS)
    assert_allclose(wide[..., USED], narrow, atol=1e-7)
    assert not np.delete(wide, USED, axis=-1).any()


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize(
    "model",
    [
        lineal.LinearRegression(),
        lineal.Ridge(standardize=True),
        lineal.Lasso(0.02, warm_start=True),
        lineal.LogisticRegression(warm_start=True),
        lineal.RidgeCV(),
        lineal.RidgeCV(cv=3, scoring="neg_mean_absolute_error"),
        lineal.RidgeCV(cv=3, scoring=lambda model, X, y: -np.abs(model.predict(X) - y).max()),
        lineal.ElasticNetCV(alphas=5),
        lineal.LogisticRegressionCV(Cs=3, cv=2, scoring="accuracy"),
        lineal.GDRegressor(1, alpha=0.1, max_epochs=3, warm_start=True, **STEPS),
        lineal.GDClassifier(4, 0.1, max_epochs=3, early_stopping=True, **STEPS),
        lineal.SGDClassifier(max_iter=3, average=True, **STEPS),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators(model, rows, kind):
    X, y = problem(rows, 25, classes=3 * is_classifier(model), density=0.6)
    wide, narrow = clone(model), clone(model)
    if "penalty_weights" in model.get_params():
        wide.penalty_weights, narrow.penalty_weights = FACTORS, FACTORS[USED]
    for _ in range(2):
        assert_spread(wide.fit(spread(X, kind), y).coef_, narrow.fit(kind(X), y).coef_)
    assert wide.n_features_in_ == COLS
    assert wide.score(spread(X, kind), y) == pytest.approx(narrow.score(X, y))
    if hasattr(wide, "coefs_paths_"):
        assert_spread(wide.coefs_paths_[..., :-1], narrow.coefs_paths_[..., :-1])
        assert_allclose(wide.coefs_paths_[..., -1], narrow.coefs_paths_[..., -1], atol=1e-7)


@pytest.mark.parametrize("model", [lineal.GDRegressor(1, max_epochs=2, **STEPS), lineal.SGDRegressor(average=True)])
def test_a_stream_goes_on_in_columns_that_were_empty(model):
    X, y = problem(200, 25)
    fresh = np.setdiff1d(np.arange(COLS), USED)[0]
    batch = spread(X[:50]).toarray()
    batch[:, fresh] = y[:50]
    coef = model.fit(spread(X), y).partial_fit(sparse.csr_array(batch), y[:50]).coef_
    assert np.flatnonzero(coef).tolist() == sorted([fresh, *USED])


def test_paths_and_curves():
    X, y = problem(100, 25, density=0.6)
    wide = spread(X)
    assert_spread(lineal.lasso_path(wide, y, coef_init=FACTORS)[1].T, lineal.lasso_path(X, y)[1].T)
    assert_spread(*(lineal.regularization_path(lineal.Ridge(), data, y, 5).coefs for data in (wide, X)))
    assert_allclose(
        *(lineal.learning_curve(lineal.Ridge(), data, y, shuffle=False).validation_errors for data in (wide, X))
    )


def test_errors_name_the_users_column():
    X, y = problem(50, 25)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match=f"row 7, column {USED[3]}"):
        lineal.Ridge().fit(spread(X), y)
    with pytest.raises(ValueError, match=f"each of {COLS} features"):
        lineal.Ridge(penalty_weights=np.ones(25)).fit(spread(X[8:]), y[8:])
