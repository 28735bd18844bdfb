import json

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import NIST, digits, nist, problem, real, real_file, ridge
from scipy import optimize, sparse

from lineal import LinearRegression, Ridge


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_coefficients(name, solver):
    X, y, case = nist(name)
    model = LinearRegression(fit_intercept=case["has_intercept"], solver=solver).fit(X, y)
    found = np.r_[model.intercept_, model.coef_] if case["has_intercept"] else model.coef_
    assert digits(found, case["coef"]) >= (7 if name == "Filip" else 10)
    assert model.rank_ == X.shape[1]


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 3.0])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("shape", [(1, 3), (50, 1), (300, 37), (40, 40), (30, 400), (2000, 230)])
def test_matches_numpy(shape, container, alpha, intercept, solver):
    X, y = problem(*shape, density=0.3 if sparse.issparse(container([[1]])) else 1)
    y = np.c_[y, y**2]
    weights = np.r_[1, np.random.default_rng(1).integers(0, 4, len(y) - 1)]
    model = Ridge(alpha) if alpha else LinearRegression()
    model.set_params(fit_intercept=intercept, solver=solver).fit(container(X), y, weights)
    w, b = ridge(X, y, alpha, weights, intercept)
    assert_allclose(model.coef_, w, atol=1e-9 * (1 + np.abs(w).max()))
    assert_allclose(model.intercept_, b, atol=1e-8)
    objective = weights @ np.sum((X @ w.T + b - y) ** 2, axis=1) + alpha * np.sum(w**2)
    assert_allclose(model.report_.objective, objective, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("shape", [(200, 12), (20, 300)])
def test_rank_deficient(shape, solver):
    X, y = problem(*shape)
    X = np.c_[X, X[:, 0], X[:, 1] - 2 * X[:, 2], np.full(len(X), 0.1), np.zeros(len(X))]
    X[-1] = X[0]
    model = LinearRegression(solver=solver).fit(X, y)
    assert_allclose(model.coef_, ridge(X, y)[0], atol=1e-10)
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert model.rank_ == np.sum(singular > 1e-9)
    assert_allclose(model.singular_, singular, atol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "svd"])
@pytest.mark.parametrize("scale", [1e7, 1e-12, 1e100])
def test_rank_ignores_units(scale, solver):
    X = np.random.default_rng(0).standard_normal((200, 2))
    model = LinearRegression(solver=solver).fit(X * [scale, 1], X.sum(axis=1))
    assert_allclose(model.coef_, [1 / scale, 1], rtol=1e-12)
    assert model.rank_ == 2


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_least_norm_beside_widely_scaled_columns(solver):
    rng = np.random.default_rng(0)
    a, b, levels = rng.standard_normal(500), rng.standard_normal(500), np.eye(3)[rng.integers(0, 3, 500)]
    X = np.c_[1e9 * a, 2e9 * a, 1e-9 * b, levels]
    model = LinearRegression(solver=solver).fit(X, 5 * a + b + levels @ [1, 2, 6])
    assert_allclose(model.coef_, [1e-9, 2e-9, 1e9, -2, -1, 3], rtol=1e-9)


def test_near_dependence_is_not_dependence():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 5000))
    X = np.c_[a, a + 1e-9 * b]
    model = LinearRegression().fit(X, b)
    assert model.rank_ == 2
    assert model.score(X, b) > 0.999999


@pytest.mark.parametrize("shape", [(60, 8), (8, 300)])
@pytest.mark.parametrize("alpha", [1e-8, 1.0])
def test_raw_ridge_against_high_precision(shape, alpha):
    X, y = problem(*shape, raw=True)
    with mpmath.workdps(60):
        A = mpmath.matrix(X)
        A -= mpmath.ones(len(X), len(X)) * A / len(X)
        exact = A.T * mpmath.lu_solve(A * A.T + alpha * mpmath.eye(len(X)), mpmath.matrix(y))
    exact = np.array(exact.tolist(), dtype=float).ravel() * X.std(axis=0)
    assert_allclose(Ridge(alpha).fit(X, y).coef_ * X.std(axis=0), exact, atol=1e-8 * np.abs(exact).max())


def test_float32_many_rows():
    X = np.random.default_rng(0).integers(1000, 10_000, (10_000_000, 3), dtype=np.int16).astype("f4")
    model = LinearRegression().fit(X, X @ np.array([3, 1, -5], "f4") + 7)
    assert model.coef_.dtype == np.float32
    assert_allclose(np.r_[model.coef_, model.intercept_], [3, 1, -5, 7], rtol=2e-7)


@pytest.mark.parametrize("closeness", [1, 1e-1, 1e-4])
def test_float32_equals_float64_of_the_same_values(closeness):
    X, y = problem(60_000, 30)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    X = (X + 5).astype("f4")
    w = ridge(X, y)[0]
    assert_allclose(LinearRegression().fit(X, y).coef_, w, atol=1e-6 * np.abs(w).max())


def test_float32_rounding_is_not_a_direction():
    X, y = problem(1000, 3)
    X = np.c_[X, X[:, 0] + X[:, 1]]
    assert_allclose(LinearRegression().fit(X.astype("f4"), y).coef_, ridge(X, y)[0], atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-9, standardize=True)], ids=repr)
def test_constant_beside_tiny_column(model, container):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal(300), rng.integers(0, 4, 300)
    constant = np.where(weights > 0, 0.1, 7.0)
    model.fit(container(np.c_[constant, 1e-12 * x]), 2 * x + 1, weights)
    assert model.coef_[0] == 0
    assert_allclose(model.coef_[1], 2e12, rtol=1e-9)


@pytest.mark.parametrize("shape", [(200, 20), (20, 60), (3000, 150)])
def test_positive_matches_nnls(shape):
    X, y = problem(*shape, raw=True)
    model = LinearRegression(positive=True).fit(X, y)
    best = optimize.nnls((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), maxiter=10**5)[1] ** 2
    assert model.coef_.min() == 0
    assert_allclose(np.sum((model.predict(X) - y) ** 2), best, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("shape", [(200, 20), (20, 400)])
def test_standardize_and_penalty_weights(shape):
    X, y = problem(*shape, raw=True)
    factors = np.r_[0, 0, np.linspace(0.5, 2, shape[1] - 2)]
    model = Ridge(2.0, standardize=True, penalty_weights=factors).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), ridge(X / X.std(axis=0), y, 2.0, factors=factors)[0], atol=1e-9)


def test_one_alpha_for_each_target():
    X, y = problem(80, 5)
    Y, alphas = np.c_[y, -y, y**2], [0.1, 30, 4]
    model = Ridge(alphas).fit(X, Y)
    alone = [Ridge(alpha).fit(X, target) for alpha, target in zip(alphas, Y.T, strict=True)]
    assert_allclose(model.coef_, [one.coef_ for one in alone])
    assert_allclose(model.report_.objective, sum(one.report_.objective for one in alone))


@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_loose_tolerance_iterates_and_keeps_its_promise(tol):
    X, y = problem(12_000, 700)
    model, exact = Ridge(tol=tol).fit(X, y), Ridge().fit(X, y)
    objective = np.sum((model.predict(X) - y) ** 2) + model.coef_ @ model.coef_
    assert objective <= exact.report_.objective * (1 + tol)


def test_flights_minimum_norm():
    X, y = real("nycflights13")
    model = LinearRegression().fit(X, y)
    assert_allclose(model.coef_, ridge(X, y)[0], atol=1e-7)
    assert model.rank_ == 127


def test_california_housing():
    X, y = real("california_housing")
    assert_allclose(LinearRegression().fit(X, y).coef_, ridge(X, y)[0], rtol=1e-10)


def test_prostate_table():
    table = json.loads(real_file("esl_reference.json").read_text())["prostate"]["table_3_3"]["ls"]["coef"]
    X, y = real("prostate")
    train = np.load(real_file("prostate.npz"))["train"]
    model = LinearRegression().fit(((X - X.mean(axis=0)) / X.std(axis=0, ddof=1))[train], y[train])
    assert_allclose(np.r_[model.intercept_, model.coef_], table, atol=5e-4)


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("alpha", [0, 1.0])
def test_float32_products_keep_a_small_residual(noise, alpha):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 40), dtype="f4")
    y = (X @ rng.standard_normal(40) + 3 + noise * rng.standard_normal(len(X))).astype("f4")
    A, b = X - X.mean(axis=0, dtype=float), y - y.mean(dtype=float)
    coef = np.linalg.solve(A.T @ A + alpha * np.eye(40), A.T @ b)
    model = Ridge(alpha).fit(X, y)
    assert_allclose(model.coef_, coef, atol=3e-7)
    w = model.coef_.astype(float)
    assert model.report_.objective == pytest.approx(
        np.sum((y - X @ w - model.intercept_) ** 2) + alpha * w @ w, rel=1e-5
    )
    assert_allclose(model.fit(X[:-50], y[:-50]).partial_fit(X[-50:], y[-50:]).coef_, coef, atol=1e-5)
