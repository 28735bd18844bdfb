import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import kkt_violation, problem, real, text
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from lineal import ElasticNet, Lasso


def alpha_max(X, y):
    return np.abs(X.T @ (y - y.mean())).max() / len(y)


def objective(model, X, y):
    w = model.coef_
    penalty = model.l1_ratio * np.abs(w).sum() + (1 - model.l1_ratio) * w @ w / 2
    return np.mean((X @ w + model.intercept_ - y) ** 2) / 2 + model.alpha * penalty


@pytest.mark.parametrize("seed", range(120))
def test_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    rows, cols = [(300, 10), (40, 300), (150, 150), (2500, 60), (200, 1500)][seed % 5]
    density = rng.choice([1, 0.3, 0.03])
    X, y = problem(rows, cols, density=density, seed=seed, raw=seed % 3 == 0)
    X[:, 1], X[:, 2] = X[:, 0], 0
    weights = rng.integers(0, 4, rows).astype(float) if rng.random() < 0.5 else None
    factors = rng.choice([0, 0.5, 1, 3], cols, p=[0.01, 0.33, 0.33, 0.33]) if rng.random() < 0.3 else np.ones(cols)
    ratio, standardize = rng.choice([1, 1, 0.5, 0.01]), bool(rng.random() < 0.3)
    scale = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else np.ones(cols)
    scale[scale == 0] = 1
    alpha = alpha_max(X / scale, y) * 10 ** rng.uniform(-3.5, 0)
    container = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array][rng.integers(4)]
    model = ElasticNet(
        alpha, l1_ratio=ratio, fit_intercept=rng.random() < 0.8, positive=rng.random() < 0.2,
        standardize=standardize, penalty_weights=factors, tol=1e-11,
    ).fit(container(X), y, weights)  # fmt: skip
    l1, l2 = alpha * ratio * factors * scale, alpha * (1 - ratio) * factors * scale**2
    assert kkt_violation(model, X, y, l1, l2, weights) < 1e-5
    assert model.coef_[2] == 0


@pytest.mark.parametrize("solver", ["cd", "proximal"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(400, 30), (60, 500)])
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
def test_gap_bounds_the_error(shape, container, solver, tol):
    X, y = problem(*shape, density=0.4)
    settings = {"alpha": 0.05 * alpha_max(X, y), "l1_ratio": 0.9}
    best = linear_model.ElasticNet(**settings, tol=1e-14, max_iter=10**6).fit(X, y)
    model = ElasticNet(**settings, solver=solver, tol=tol).fit(container(X), y)
    found = objective(model, X, y)
    assert found - objective(best, X, y) <= model.dual_gap_ + 1e-13
    assert model.dual_gap_ <= 1.001 * tol * found
    assert_allclose(model.report_.objective, found, rtol=1e-10)
    if tol < 1e-6:
        assert np.array_equal(model.coef_ == 0, best.coef_ == 0)


def test_tall_with_many_columns():
    X, y = problem(16_000, 1300)
    model = Lasso(0.1 * alpha_max(X, y)).fit(X, y)
    assert kkt_violation(model, X, y, model.alpha, 0) < 1e-7


def test_finds_the_twenty_that_matter():
    rng = np.random.default_rng(0)
    X, truth = rng.standard_normal((1000, 200)), np.r_[rng.choice([-2, 1, 3], 20), np.zeros(180)]
    model = Lasso(0.15).fit(X, X @ truth + rng.standard_normal(1000))
    assert np.array_equal(model.coef_ != 0, truth != 0)


def test_keeps_a_correlated_group_together():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal(200)
    X = np.c_[signal[:, None] + 0.01 * rng.standard_normal((200, 5)), rng.standard_normal((200, 300))]
    group = ElasticNet(0.3, l1_ratio=0.5).fit(X, 3 * signal).coef_[:5]
    assert_allclose(group, group.mean(), rtol=0.02)
    assert group.min() > 0.4


@pytest.mark.parametrize("shape", [(50, 4), (20, 400)])
def test_constant_target(shape):
    model = Lasso(positive=True).fit(problem(*shape)[0], np.full(shape[0], 0.1))
    assert not model.coef_.any()
    assert (model.intercept_, model.n_iter_) == (pytest.approx(0.1, rel=1e-15), 1)


@pytest.mark.parametrize("shape", [(200, 20), (50, 500)])
def test_targets_are_independent(shape):
    X, y = problem(*shape)
    Y = np.c_[y, np.sin(y) + 100]
    model = Lasso(0.05).fit(X, Y)
    assert_allclose(model.coef_, [Lasso(0.05).fit(X, target).coef_ for target in Y.T], atol=1e-7)
    assert model.dual_gap_.shape == (2,)


def test_warm_start_saves_work():
    X, y = problem(100, 800)
    model = Lasso(0.02, warm_start=True).fit(X, y)
    cold, coef = model.n_iter_, model.coef_
    assert model.fit(X, y).n_iter_ == 1 < cold
    assert_allclose(model.coef_, coef, atol=1e-12)


@pytest.mark.parametrize("solver", ["cd", "proximal"])
def test_warns_with_the_gap(solver):
    with pytest.warns(ConvergenceWarning, match=r"gap to the minimum is \d"):
        model = Lasso(1e-3, max_iter=1, solver=solver).fit(*problem(100, 800))
    assert not model.report_.converged


@pytest.mark.parametrize("name", ["riboflavin", "california_housing", "nycflights13", "adult"])
@pytest.mark.parametrize("share", [1e-2, 1e-6])
def test_real_data(name, share):
    X, y = real(name)
    model = Lasso(share * alpha_max(X, y)).fit(X, y)
    assert kkt_violation(model, X, y, model.alpha, 0) < 1e-7


def test_imdb():
    X, y = text("imdb", "rating")
    model = Lasso(0.005 * alpha_max(X, y)).fit(X, y)
    assert kkt_violation(model, X, y, model.alpha, 0) < 1e-7


@pytest.mark.parametrize("alpha", [0.5, 1e-3])  # a small working set, and one of nearly every column
def test_one_fit_of_several_hundred_columns(alpha):
    X, y = problem(5000, 400)
    model = Lasso(alpha).fit(X, y)
    assert kkt_violation(model, X, y, alpha, 0) < 1e-6
    assert model.report_.n_passes < 20


def test_loose_tolerance_takes_few_passes_on_wide_data():
    X, y = problem(300, 2500)
    model = ElasticNet(tol=1e-4, warm_start=True)
    passes = [model.set_params(alpha=alpha).fit(X, y).report_.n_passes for alpha in np.geomspace(0.1, 0.01, 30)]
    assert np.mean(passes) < 10
