"""Nearly dependent columns, where a solver's own measure of its error fails with it."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import cross_entropy, labels_from, problem, ridge
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.preprocessing import PolynomialFeatures, scale

import lineal


def monomials(X, degree):
    return PolynomialFeatures(degree, include_bias=False).fit_transform(X)


def centred_r2(X, y, degree):
    """Of NumPy's fit to well-conditioned monomials."""
    Z = monomials((X - X.mean(axis=0)) / X.std(axis=0), degree)
    w, b = ridge(Z, y)
    return r2_score(y, Z @ w + b)


def noisy_parabola(rng, rows):
    X = rng.uniform(-3, 3, (rows, 1))
    return X, np.polyval([0.5, 1, 2], X[:, 0]) + rng.normal(size=rows)


def intervals(rng, rows, longest):
    """Columns of start and end times, and each interval's share of the longest."""
    start, seconds = rng.uniform(1.7e9, 1.73e9, rows), rng.uniform(0, longest, rows)
    return np.c_[start, start + seconds], seconds / longest


def fitted_by(way, model, X, y):
    if way == "partial_fit":
        return model.partial_fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    return model.fit(*(da.from_array(v, (70, -1)[: v.ndim]) for v in (X, y))) if way == "dask" else model.fit(X, y)


@pytest.mark.parametrize("way", ["fit", "partial_fit", "dask"])
@pytest.mark.parametrize("degree", [20, 45])
def test_singular_values_that_fade_into_rounding(rng, degree, way):
    x = rng.random((200, 1))
    X, y = monomials(x, degree), np.sin(6 * x[:, 0]) + rng.normal(0, 0.3, 200)
    model = fitted_by(way, lineal.LinearRegression(), X, y)
    assert model.score(X, y) >= centred_r2(x, y, 10)
    assert_allclose(model.report_.objective, np.sum((y - model.predict(X)) ** 2), rtol=1e-3)


@pytest.mark.parametrize(("rows", "degree"), [(20, 20), (100, 40), (100, 90), (100, 300)])
def test_a_very_high_degree_fits_as_well_as_a_low_one(rng, rows, degree):
    X, y = noisy_parabola(rng, rows)
    assert lineal.PolynomialRegression(degree).fit(X, y).score(X, y) > centred_r2(X, y, 10) - 1e-3


def test_standardised_ridge_at_a_very_high_degree(rng):
    X, y = noisy_parabola(rng, 100)
    Z = scale(monomials(X / 3, 300))
    w, b = ridge(Z, y, 1)
    model = lineal.PolynomialRegression(300, alpha=0.01, standardize=True).fit(X, y)
    assert_allclose(model.predict(X), Z @ w + b, atol=1e-5)


@pytest.mark.parametrize("model", [lineal.LinearRegression(), lineal.Ridge()], ids=repr)
def test_raw_monomials_of_map_coordinates(rng, model):
    places = rng.uniform([-124, 32], [-114, 42], (10_000, 2))
    y = 1e5 * (np.sin(places.sum(axis=1) / 3) + rng.normal(size=10_000))
    X = monomials(places, 10)
    assert model.fit(X, y).score(X, y) > centred_r2(places, y, 4)


@pytest.mark.parametrize("seed", [0, 9])
def test_a_timestamp_beside_complementary_indicators(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(1.7e9, 1.73e9, 500), rng.normal(size=500), np.eye(2)[rng.integers(0, 2, 500)]]
    y = (X[:, 0] - 1.7e9) / 1e7 + X[:, 1] + X[:, 2] + rng.normal(0, 0.1, 500)
    assert_allclose(lineal.PolynomialRegression(3).fit(X, y).score(X, y), centred_r2(X[:, :3], y, 3), rtol=1e-7)


@pytest.mark.parametrize("settings", [{"alpha": 1e-9, "l1_ratio": 1}, {"fit_intercept": False}], ids=str)
def test_more_terms_in_calendar_years_never_fit_worse(rng, settings):
    X = rng.uniform(1990, 2020, (2000, 3))
    y = np.cos(X[:, 0] / 3) + rng.normal(0, 0.05, 2000)
    models = [lineal.PolynomialRegression(degree, **settings).fit(X, y) for degree in (4, 5, 6)]
    objectives = [np.mean((y - m.predict(X)) ** 2) / 2 + m.alpha * np.abs(m.coef_).sum() for m in models]
    assert (np.diff(objectives) < 1e-6 * objectives[0]).all()
    assert_allclose([m.report_.objective for m in models], objectives, rtol=1e-6)


@pytest.mark.parametrize("model", [lineal.LinearRegression(), lineal.LogisticRegression()], ids=repr)
def test_two_timestamps_among_too_many_columns_to_factorise(rng, model):
    words = sparse.random_array((30_000, 10_000), density=1e-3, rng=rng)
    times, share = intervals(rng, 30_000, 600)
    signal = words @ rng.normal(0, 0.5, 10_000) + 10 * share - 5
    y = labels_from(rng, signal) if hasattr(model, "C") else signal + rng.normal(0, 0.1, 30_000)
    found = []
    for pair in (times, np.c_[times[:, 0], np.diff(times)]):
        X = sparse.hstack([words, sparse.csr_array(pair)], format="csr")
        model.fit(X, y)
        found.append(cross_entropy(model, X, y) if hasattr(model, "C") else 1 - model.score(X, y))
    assert_allclose(*found, rtol=1e-3)


@pytest.mark.parametrize("longest", [1, 3600])
@pytest.mark.parametrize("model", [lineal.Lasso(0.01), lineal.GDRegressor(random_state=0)], ids=repr)
def test_two_timestamps_alone(rng, model, longest):
    X, share = intervals(rng, 5000, longest)
    y = 10 * share + rng.normal(0, 0.1, 5000)
    assert model.fit(X, y).score(X, y) > 0.98
    assert model.report_.converged


def test_logistic_regression_on_rare_columns_of_unequal_size():
    for seed in range(120, 200):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(100, 60)) * (rng.random((100, 60)) < 0.04) * 10 ** rng.uniform(0, 6, 60)
        y = rng.integers(0, 2, 100)
        model = lineal.LogisticRegression(n_jobs=1).fit(X, y)
        objective = 100 * cross_entropy(model, X, y) + np.sum(model.coef_**2) / 2
        assert_allclose(model.report_.objective, objective, rtol=1e-8)
        assert objective <= (1 + 2e-8) * clone(model).set_params(tol=1e-13).fit(X, y).report_.objective


@pytest.mark.parametrize("settings", [{"C": np.inf}, {"C": 1e15}, {"C": 1e10, "l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_float32_shares_of_a_whole(seed, settings):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([1, 1, 1], 200)
    y = labels_from(rng, 2 * (shares[:, 0] - shares[:, 2]))
    rounded, independent = (
        lineal.LogisticRegression(**settings).fit(X, y).predict_proba(X) for X in (shares.astype("f4"), shares[:, 1:])
    )
    assert_allclose(rounded, independent, atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "model", [lineal.LinearRegression(), lineal.PolynomialRegression(), lineal.LogisticRegression(C=np.inf)], ids=repr
)
def test_a_total_that_is_one_up_to_rounding(rng, model, dtype):
    X = rng.normal(size=(200, 3)).astype(dtype)
    X[:, 2], y = rng.dirichlet([1] * 5, 200).astype(dtype).sum(axis=1), labels_from(rng, X[:, 0] - X[:, 1])
    assert np.ptp(X[:, 2]) > 0
    assert np.abs(model.fit(X, y).coef_).max() < 10
    assert_allclose(model.score(X, y), clone(model).fit(X[:, :2], y).score(X[:, :2], y), rtol=1e-4)


@pytest.mark.parametrize("model", [lineal.Ridge(1e-9), lineal.PolynomialRegression(), lineal.GDRegressor()], ids=repr)
def test_float32_columns_do_not_round_a_far_target(rng, model):
    X = rng.normal(size=(2000, 3)).astype("f4")
    y = 1.7e9 + 17 + X.astype(float) @ [1000, 2000, 3000] + rng.normal(size=2000)
    assert np.mean((y - model.fit(X, y).predict(X)) ** 2) < 1.1


def test_descent_that_uses_up_its_default_epochs_is_finished(rng):
    x = rng.random((300, 1))
    X, y = monomials(x, 5), np.sin(6 * x[:, 0]) + rng.normal(0, 0.05, 300)
    assert 1 - lineal.GDRegressor(random_state=0).fit(X, y).score(X, y) < 1.01 * (1 - centred_r2(x, y, 5))


def test_two_timestamps_for_each_of_many_groups(rng):
    words = sparse.random_array((20_000, 6500), density=1e-3, rng=rng)
    (times, share), group = intervals(rng, 20_000, 60), rng.integers(100, size=20_000)
    y = words @ rng.normal(size=6500) + share * rng.normal(size=100)[group] + rng.normal(0, 0.1, 20_000)
    member = sparse.eye_array(100, format="csr")[group]
    hard, easy = (
        sparse.hstack([words, *(member * column[:, None] for column in pair)], format="csr")
        for pair in (times.T, (times[:, 0] / 1.7e9, share))
    )
    rough, exact = lineal.LinearRegression(tol=1e-2).fit(hard, y), lineal.LinearRegression().fit(easy, y)
    assert 1 - rough.score(hard, y) < 1.01 * (1 - exact.score(easy, y))


def test_leave_one_out_on_collinear_monomials(rng):
    X = np.exp(rng.normal(size=(3000, 1)) + rng.normal(0, 0.2, (3000, 6)))
    y = np.log(X[:, 0]) + rng.normal(size=3000)
    X, y = scale(monomials(X, 4)), y - y.mean()
    u, values, _ = np.linalg.svd(X, full_matrices=False)
    model = lineal.RidgeCV().fit(X, y)
    for alpha, score in zip(model.alphas, model.scores_[0], strict=True):
        shrunk = u * values**2 / (values**2 + alpha)
        residuals = (y - shrunk @ (y @ u)) / (1 - 1 / 3000 - (shrunk * u).sum(axis=1))
        assert_allclose(-score, np.mean(residuals**2), rtol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"standardize": True}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("cols", [8, 200])
def test_leave_one_out_with_milliseconds_is_a_refit_for_each_row(rng, cols, settings):
    X, y = problem(60, cols)
    X[:, -1] = rng.uniform(1.7e12, 1.73e12, 60)
    X[:, -2] = X[:, -1] + 1000 * (y + rng.normal(size=60))
    single = lineal.Ridge(10, **settings)
    errors = [single.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[i : i + 1]) - y[i] for i in range(60)]
    scores = lineal.RidgeCV(**settings).fit(X, y).scores_
    assert_allclose(-scores[0, 2], np.mean(np.square(errors)), rtol=1e-4)


def test_a_stream_that_begins_with_few_rows_of_mostly_blank_pixels(rng):
    X = rng.integers(0, 256, (32, 784)) * (rng.random((32, 784)) < np.linspace(-0.2, 0.6, 784))
    y = rng.integers(0, 10, 32)
    assert_allclose(lineal.LinearRegression().partial_fit(X.astype("u1"), y).coef_, ridge(X, y)[0], atol=1e-10)


def test_elastic_net_softmax_takes_few_passes_on_a_common_factor(rng):
    X, y = problem(2000, 100, classes=3)
    X += 5 * rng.normal(size=(2000, 1))
    assert lineal.LogisticRegression(C=0.1, l1_ratio=0.5, n_jobs=1).fit(X, y).report_.n_passes < 200
