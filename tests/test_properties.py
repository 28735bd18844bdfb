"""Any shape, stride, dtype, scale and weights give an optimal fit or a clear error."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reference import dense, kkt_violation
from scipy import sparse

import lineal

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=0)[::2],
    lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    sparse.csr_array,
    sparse.csc_array,
]


@st.composite
def data(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, cols = draw(st.integers(2, 70)), draw(st.sampled_from([1, 2, 3, 5, 9, 17, 40, 250]))
    X = rng.standard_normal((rows, cols)) * (rng.random((rows, cols)) < draw(st.sampled_from([1, 0.3, 0.05])))
    if draw(st.booleans()):
        X[:, -1] = X[:, 0]
    dtype = draw(st.sampled_from(["f8", "f8", "f8", "i2", "u1", "?"]))
    if dtype == "f8":
        X = (X + draw(st.sampled_from([0, 0, 1e4]))) * 10.0 ** (
            draw(st.sampled_from([0, 0, -100, 100, 160])) + rng.integers(-3, 4, cols) * draw(st.booleans())
        )
    else:
        X = np.abs(3 * X).astype(dtype)
    weights = draw(st.sampled_from([np.ones(rows), rng.integers(0, 3, rows), 10 ** rng.uniform(-4, 4, rows)])).astype(
        float
    )
    weights[:2] = 1
    return draw(st.sampled_from(LAYOUTS))(X), weights, rng


def check(model, X, y, weights, l1, l2):
    try:
        model.fit(X, y, weights)
    except ValueError as error:
        assert "overflow" in str(error)
        assert np.abs(dense(X)).max() > 1e140
    else:
        assert np.isfinite(model.coef_).all()
        if np.abs(dense(X)).max() < 1e140:
            assert kkt_violation(model, dense(X), y, l1, l2, weights) < 1e-4


def spread(X, weights):
    deviations = dense(X) - dense(X)[0]
    with np.errstate(over="ignore", invalid="ignore"):
        scale = np.sqrt(
            np.average((deviations - np.average(deviations, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
        )
        return np.where((scale > 0) & np.isfinite(scale), scale, 1)


@given(data(), st.booleans(), st.sampled_from([1e-50, 1, 1e50]), st.sampled_from([0, 0.1, 1e6]))
def test_least_squares_and_ridge(case, intercept, unit, alpha):
    X, weights, rng = case
    model = lineal.Ridge(alpha, fit_intercept=intercept) if alpha else lineal.LinearRegression(fit_intercept=intercept)
    check(model, X, unit * rng.standard_normal(len(weights)), weights, 0, alpha / weights.sum())


@given(data(), st.sampled_from([1e-3, 0.1]), st.sampled_from([0.3, 1]), st.booleans())
def test_elastic_net(case, alpha, ratio, positive):
    X, weights, rng = case
    model, scale = (
        lineal.ElasticNet(alpha, l1_ratio=ratio, positive=positive, standardize=True),
        spread(X, weights),
    )
    check(
        model,
        X,
        rng.standard_normal(len(weights)),
        weights,
        alpha * ratio * scale,
        alpha * (1 - ratio) * scale**2,
    )


@given(data(), st.sampled_from([0.1, 10]), st.sampled_from([0, 0.5, 1]), st.integers(2, 4))
def test_logistic(case, C, ratio, classes):
    X, weights, rng = case
    y = np.r_[0, 1, rng.integers(0, classes, len(weights) - 2)]
    strength, scale = 1 / (C * weights.sum()), spread(X, weights)
    check(
        lineal.LogisticRegression(C=C, l1_ratio=ratio, standardize=True),
        X,
        y,
        weights,
        strength * ratio * scale,
        strength * (1 - ratio) * scale**2,
    )
