import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import problem
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import load_iris, make_circles
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import lineal
from lineal import LogisticRegression, PolynomialRegression, learning_curve, validation_curve


def scoring(model):
    return "neg_log_loss" if hasattr(model, "predict_proba") else "neg_mean_squared_error"


@pytest.mark.parametrize("shape", [(1500, 4), (90, 120)])
@pytest.mark.parametrize(
    "model",
    [
        lineal.LinearRegression(),
        lineal.Lasso(0.05, standardize=True),
        PolynomialRegression(2, True, 0.1),
        LogisticRegression(class_weight="balanced"),
        lineal.GDRegressor(random_state=0, alpha=0.1),
        lineal.RidgeCV(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=repr,
)
def test_learning_curve_equals_scikit_learn(model, shape):
    X, y = problem(*shape, classes=3)
    curve = learning_curve(model, X, y, [0.4, 0.7, 1.0], cv=3, shuffle=False)
    sizes, train, test = model_selection.learning_curve(
        model, X, y, train_sizes=[0.4, 0.7, 1.0], cv=3, scoring=scoring(model)
    )
    assert np.array_equal(curve.train_sizes, sizes)
    assert_allclose(
        [curve.train_errors, curve.validation_errors],
        [-train, -test],
        rtol=1e-3 if hasattr(model, "predict_proba") else 1e-6,
        atol=1e-12,
    )


def test_shuffled_subsets_do_not_depend_on_the_route():
    X, y = problem(30_000, 5)
    direct, copied = (
        learning_curve(model, X, y, random_state=0) for model in (lineal.Ridge(), make_pipeline(lineal.Ridge()))
    )
    assert_allclose(direct.validation_errors, copied.validation_errors)


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (lineal.Ridge(), "alpha", [10, 0.1, 1000]),
        (LogisticRegression(), "C", [1, 0.001]),
        (PolynomialRegression(), "degree", [1, 2, 4]),
        (PolynomialRegression(), "alpha", [0, 0.1]),
        (make_pipeline(PolynomialFeatures(), lineal.Ridge()), "polynomialfeatures__degree", [1, 3]),
    ],
)
def test_validation_curve_equals_scikit_learn(model, name, values):
    X, y = problem(300, 3, classes=3)
    curve = validation_curve(model, X, y, param_name=name, param_range=values)
    train, test = model_selection.validation_curve(
        model, X, y, param_name=name, param_range=values, scoring=scoring(model)
    )
    assert_allclose([curve.train_errors, curve.validation_errors], [-train, -test], rtol=1e-5)
    assert curve.best == values[test.mean(axis=1).argmax()]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [100, 200])
def test_diagnosis_on_a_noisy_quadratic(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (rows, 1))
    y = X[:, 0] ** 2 / 2 + X[:, 0] + 2 + rng.standard_normal(rows)
    curves = [learning_curve(PolynomialRegression(degree), X, y, random_state=0) for degree in (1, 2, 25)]
    assert [curve.diagnosis for curve in curves] == ["high bias", "good fit", "high variance"]
    assert "degree" in curves[0].advice


def test_diagnosis_of_other_models():
    X, y = make_circles(400, noise=0.2, factor=0.5, random_state=0)
    assert learning_curve(LogisticRegression(), X, y).diagnosis == "high bias"
    assert learning_curve(make_pipeline(PolynomialFeatures(), LogisticRegression(C=100)), X, y).diagnosis == "good fit"
    X, y = problem(2000, 10)
    assert learning_curve(lineal.Ridge(1e5), X, y).diagnosis == "high bias"
    assert learning_curve(lineal.Ridge(), X, np.random.default_rng(1).permutation(y)).diagnosis == "good fit"


def test_every_subset_has_every_class():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y):
            seen.append(set(y))
            return super().fit(X, y)

    learning_curve(make_pipeline(Spy()), *load_iris(return_X_y=True), train_sizes=[3, 10, 100])
    assert seen == [{0, 1, 2}] * 15


@pytest.mark.one_level
@pytest.mark.parametrize("change", ["sparse", "wide", "sorted"])
def test_the_diagnosis_does_not_depend_on_storage_width_or_order(rng, change):
    X = rng.normal(size=(2000, 700 if change == "wide" else 3))
    y = X[:, -1] ** 2 + rng.normal(0, 0.1, 2000)
    order = np.argsort(y) if change == "sorted" else slice(None)
    X = sparse.csr_array(X) if change == "sparse" else X
    assert learning_curve(lineal.Ridge(1e3), X[order], y[order], random_state=0).diagnosis == "high bias"
