import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import cross_entropy, problem, real
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import lineal
from lineal import (
    DivergenceError,
    EarlyStopping,
    GDClassifier,
    GDRegressor,
    schedules,
)

LOSSES = {"squared": 0, "sigmoid": 2, "softmax": 4, "ovr": 3}


def model_for(loss, **settings):
    if loss == "squared":
        return GDRegressor(**settings)
    return GDClassifier(multi_class="ovr" if loss == "ovr" else "multinomial", **settings)


def textbook(X, y, loss, batch, rate, alpha, ratio, epochs, weights, factors=1.0):
    """Every iterate of the formulas, with the intercept first."""
    X, weights = np.c_[np.ones(len(X)), X], weights / weights.mean()
    Y = y[:, None] if loss in ("squared", "sigmoid") else np.eye(y.max() + 1)[y]
    link = {"squared": lambda s: s, "softmax": lambda s: softmax(s, axis=1)}.get(loss, expit)
    theta, path, penalised = (
        np.zeros((Y.shape[1], X.shape[1])),
        [],
        alpha * np.r_[0, factors * np.ones(X.shape[1] - 1)],
    )
    for t, start in enumerate(list(range(0, len(X), batch)) * epochs):
        x, target, weight = (v[start : start + batch] for v in (X, Y, weights))
        gradient = (2 if loss == "squared" else 1) * ((link(x @ theta.T) - target).T * weight) @ x / len(x)
        theta = theta - rate(t) * (gradient + 2 * (1 - ratio) * penalised * theta)
        theta = np.sign(theta) * np.maximum(np.abs(theta) - rate(t) * ratio * penalised, 0)
        path.append(theta.squeeze())
    return np.array(path)


def theta_of(model):
    return np.c_[model.intercept_, np.atleast_2d(model.coef_)].squeeze()


def objective(model, X, y):
    loss = cross_entropy(model, X, y) if hasattr(model, "classes_") else np.mean((model.predict(X) - y) ** 2)
    return loss, np.abs(model.coef_).sum(), np.sum(model.coef_**2)


def excess(model, X, y):
    """Of the objective over the exact solvers' minimum, relatively."""
    a, r, m = model.alpha, model.l1_ratio, len(y)
    if hasattr(model, "classes_"):
        best = lineal.LogisticRegression(C=1 / (m * a * (2 - r)), l1_ratio=r / (2 - r), tol=1e-5)
    else:
        best = lineal.ElasticNet(a * (2 - r) / 2, l1_ratio=r / (2 - r))
    found, least = (
        np.dot(objective(fit, X, y), [1, r * a, (1 - r) * a])
        for fit in (model, best.set_params(fit_intercept=model.fit_intercept).fit(X, y))
    )
    return found / least - 1


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "ratio"), [(0, 0), (0.05, 0), (0.02, 1), (0.05, 0.4)])
@pytest.mark.parametrize("batch", [1, 5, 40, "full"])
@pytest.mark.parametrize("loss", LOSSES)
def test_iterates_are_the_textbook_ones(loss, batch, alpha, ratio, container):
    X, y = problem(103, 60, classes=LOSSES[loss], density=0.08)
    weights, rate = (
        np.r_[np.ones(4), np.random.default_rng(0).integers(0, 4, 99)],
        schedules.InverseTime(0.02, 0.01),
    )
    settings = {"batch_size": batch, "learning_rate": rate, "alpha": alpha, "l1_ratio": ratio}
    model = model_for(loss, **settings, max_epochs=3, tol=None, shuffle=False).fit(container(X), y, weights)
    path = textbook(X, y, loss, 103 if batch == "full" else batch, rate, alpha, ratio, 3, weights)
    assert_allclose(theta_of(model), path[-1], atol=1e-12)
    assert_array_equal(theta_of(model) == 0, path[-1] == 0)
    assert_allclose(model.set_params(record_path=True).fit(container(X), y, weights).path_, path, atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize("alpha", [0.1, 25, 40])  # at 25 a step zeroes the coefficients; at 40 it flips them
def test_penalty_weights_and_strong_decay(alpha, batch, container):
    X, y = problem(700, 30, density=0.1)
    factors = np.arange(30) % 3 / 2
    model = GDRegressor(batch, 0.04, alpha, 0.5, max_epochs=2, tol=None, shuffle=False, penalty_weights=factors)
    path = textbook(X, y, "squared", batch, lambda t: 0.04, alpha, 0.5, 2, np.ones(700), factors)
    assert_allclose(theta_of(model.fit(container(X), y)), path[-1], atol=1e-12)


def test_large_batches_on_threads_and_float32():
    X, y = problem(9000, 120, classes=4)
    X = X.astype("f4")
    model = GDClassifier(4000, 0.1, max_epochs=2, tol=None, shuffle=False, record_path=True, n_jobs=3).fit(X, y)
    assert_allclose(model.path_, textbook(X, y, "softmax", 4000, lambda t: 0.1, 0, 0, 2, np.ones(9000)), atol=1e-12)


@pytest.mark.parametrize(
    ("schedule", "at_ten"),
    [
        (schedules.Constant(2), 2),
        (schedules.InverseTime(2, 0.3), 0.5),
        (schedules.InverseScaling(22, 1), 2),
        (schedules.Exponential(2, 0.1), 2 / np.e),
        (schedules.Step(2, 4, 0.5), 0.5),
        (schedules.Cosine(2, 20), 1),
        (schedules.Cosine(2, 5), 0),
    ],
)
def test_schedules(schedule, at_ten):
    assert schedule(10) == pytest.approx(at_ten)
    assert_allclose(schedule(np.arange(30)), [schedule(t) for t in range(30)])
    assert schedule(0) == schedule.eta0


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("batch", ["auto", 1, 100, "full"])
@pytest.mark.parametrize("loss", ["squared", "sigmoid", "softmax"])
def test_defaults_need_no_scaling(loss, batch, ratio, container):
    X, y = problem(3000, 20, classes=LOSSES[loss], raw=True, density=1 if container is np.asarray else 0.2)
    model = model_for(loss, batch_size=batch, alpha=1e-2, l1_ratio=ratio, random_state=0).fit(container(X), y)
    assert excess(model, X, y) < 2e-3
    assert (model.coef_ == 0).any() == bool(ratio)


@pytest.mark.slow
@pytest.mark.parametrize("batch", ["auto", 1, "full"])
@pytest.mark.parametrize("name", ["california_housing", "nycflights13", "adult", "covertype_93k", "mnist"])
def test_defaults_on_real_data(name, batch):
    X, y = real(name)
    if name == "mnist":
        X, y = (X / 255, y) if batch == "auto" else (X[:10_000] / 255, y[:10_000])
    model = GDRegressor() if name in ("california_housing", "nycflights13") else GDClassifier(alpha=1e-4)
    assert excess(model.set_params(batch_size=batch, random_state=0).fit(X, y), X, y) < 0.01


@pytest.mark.parametrize("loss", ["squared", "sigmoid", "softmax"])
def test_wide_sparse_data_with_a_strong_penalty(loss):
    X, y = problem(2000, 1000, classes=LOSSES[loss], density=0.01)
    X[:, 0] = 1 + X[:, 0] / 10  # nearly constant, like a language's commonest word
    X = sparse.csr_array(X / 4)
    assert excess(model_for(loss, alpha=1e-3, random_state=0).fit(X, y), X, y) < 1e-3


def test_conversions_to_the_exact_estimators():
    X, y = problem(200, 6)
    settings = {"batch_size": "full", "tol": None, "max_epochs": 500}
    a, rho = 0.2, 0.3
    net = GDRegressor(alpha=a * (1 + rho), l1_ratio=2 * rho / (1 + rho), **settings).fit(X, y)
    assert_allclose(net.coef_, lineal.ElasticNet(a, l1_ratio=rho).fit(X, y).coef_, atol=1e-8)
    ridge = GDRegressor(alpha=30 / 200, standardize=True, **settings).fit(X, y)
    assert_allclose(ridge.coef_, lineal.Ridge(30, standardize=True).fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize("batch", ["auto", 1, "full"])
@pytest.mark.parametrize("epochs", [1, 1000])
def test_divergence_names_a_safe_rate(batch, epochs):
    X = np.random.default_rng(0).uniform(0, 1000, (500, 1))
    y = 2 * X[:, 0]
    model = GDRegressor(batch).fit(X, y)
    assert_allclose(model.coef_, 2, rtol=1e-6)
    with pytest.raises(DivergenceError, match=r"learning_rate.*e-07 is safe") as caught:
        model.set_params(learning_rate=0.01, max_epochs=epochs).fit(X, y)
    assert caught.value.history["train_loss"]
    with pytest.raises(DivergenceError):
        model.partial_fit(X, y + 1)
    assert_allclose(model.coef_, 2, rtol=1e-6)
    model.set_params(learning_rate=caught.value.safe_learning_rate, max_epochs=100, tol=None).fit(X, y)
    assert_allclose(model.coef_, 2, rtol=1e-3)


def test_early_stopping_on_an_overfitting_polynomial():
    rng = np.random.default_rng(1)
    x = rng.uniform(-3, 3, 230)
    y = x**2 / 2 + x + 2 + rng.standard_normal(230)
    X = (x[:, None] / 3) ** np.arange(1, 41)
    train, held = (X[:30], y[:30]), {"X_val": X[30:], "y_val": y[30:]}
    model = GDRegressor("full", tol=None, early_stopping=EarlyStopping(patience=20)).fit(*train, **held)
    losses = model.history_["validation_loss"]
    assert model.best_epoch_ == np.argmin(losses) == model.n_iter_ - 21
    assert objective(model, X[30:], y[30:])[0] == pytest.approx(min(losses), rel=1e-10)
    assert objective(GDRegressor("full", tol=None).fit(*train), X[30:], y[30:])[0] > 1.5 * min(losses)
    model.set_params(early_stopping__restore_best=False).fit(*train, **held)
    assert objective(model, X[30:], y[30:])[0] == pytest.approx(losses[-1], rel=1e-10)


def test_own_split_is_stratified():
    y = np.repeat([0, 1, 2], [900, 99, 1])
    train, held = EarlyStopping()._split(y, 0)
    assert np.bincount(y[held], minlength=3).tolist() == [90, 10, 0]
    assert sorted([*train, *held]) == list(range(1000))
    model = GDClassifier(alpha=1e-3, early_stopping=EarlyStopping(2)).fit(problem(1000, 4)[0], y)
    assert np.isfinite(model.history_["validation_loss"]).all()


def test_validation_set_through_a_pipeline():
    X, y = problem(300, 4, raw=True)
    with config_context(enable_metadata_routing=True):
        model = GDRegressor(early_stopping=EarlyStopping()).set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline([("scale", StandardScaler()), ("fit", model)], transform_input=["X_val"])
        pipeline.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    assert min(model.history_["validation_loss"]) == pytest.approx(np.mean((pipeline.predict(X[200:]) - y[200:]) ** 2))


@pytest.mark.parametrize("loss", LOSSES)
def test_partial_fit_carries_on_across_pickles(loss):
    X, y = problem(120, 5, classes=LOSSES[loss])
    rate = schedules.InverseScaling(0.02, 0.3)
    model = model_for(loss, batch_size=1, learning_rate=rate, alpha=0.01, l1_ratio=0.5)
    classes = {} if loss == "squared" else {"classes": np.unique(y)}
    for part in np.split(np.arange(120), [1, 2, 50, 51]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[part], y[part], **classes)))
    assert_allclose(theta_of(model), textbook(X, y, loss, 1, rate, 0.01, 0.5, 1, np.ones(120))[-1], atol=1e-12)


@pytest.mark.parametrize("rows", [1, 10, 2000])
@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_automatic_stream_learns_raw_data_in_constant_memory(loss, rows):
    X, y = problem(20_000, 6, classes=LOSSES[loss], raw=True)
    model, sizes = model_for(loss, alpha=1e-6), []
    classes = {} if loss == "squared" else {"classes": np.unique(y)}
    for start in range(0, len(y), rows):
        model.partial_fit(X[start : start + rows], y[start : start + rows], **classes)
        if start % 2000 == 0:
            sizes.append(len(pickle.dumps(model)))
    assert excess(model, X, y) < 0.05
    assert sizes[-1] <= sizes[0] + 16


def test_seed_and_warm_start():
    X, y = problem(5000, 8)
    settings = {"batch_size": 4, "learning_rate": schedules.InverseTime(0.01, 0.001), "tol": None}
    whole = GDRegressor(**settings, max_epochs=4, random_state=3).fit(X, y)
    halves = GDRegressor(**settings, max_epochs=2, random_state=3, warm_start=True).fit(X, y).fit(X, y)
    assert_array_equal(whole.coef_, halves.coef_)
    assert not np.array_equal(whole.coef_, GDRegressor(**settings, max_epochs=4, random_state=4).fit(X, y).coef_)
    assert_array_equal(*(GDRegressor(random_state=1).fit(X, y).coef_ for _ in range(2)))


def test_history_and_progress(capsys):
    X, y = problem(100, 3)
    with pytest.warns(ConvergenceWarning, match="2 epochs"):
        model = GDRegressor("full", lambda t: 0.1 / (t + 1), max_epochs=2, verbose=True).fit(X, y)
    assert model.history_["learning_rate"] == [0.1, 0.05]
    assert model.history_["train_loss"][0] == pytest.approx(np.mean(y**2))
    assert model.report_.objective == pytest.approx(objective(model, X, y)[0])
    assert "train_loss" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["F", "strided", "table"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("rows", "cols"), [(300, 1), (700, 37), (13_001, 251)])  # the last is staged by windows
def test_shuffled_steps_do_not_depend_on_the_layout(rows, cols, dtype, layout):
    X, y = problem(rows, cols)
    X = X.astype(dtype)
    forms = {"F": np.asfortranarray, "strided": lambda X: np.repeat(X, 2, 1)[:, ::2], "table": pl.DataFrame}
    other = forms[layout](X)
    for batch, rate, stopping in [(1, 1e-4, None), (100, 1e-3, True), (5, "auto", True), (64, "auto", None)]:
        model = GDRegressor(batch, rate, max_epochs=2, tol=None, early_stopping=stopping, random_state=0)
        assert_allclose(model.fit(other, y).coef_, model.fit(X, y).coef_, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("loss", LOSSES)
def test_wide_dense_data_converges_in_few_epochs(loss):
    X, y = problem(80, 3000, classes=LOSSES[loss])
    model = model_for(loss, alpha=0.05, max_epochs=40, tol=None, random_state=0).fit(X + 3, y)
    if loss == "ovr":
        assert_allclose(model.coef_, lineal.LogisticRegression(C=1 / 8, multi_class="ovr").fit(X, y).coef_, atol=1e-4)
    else:
        assert excess(model, X + 3, y) < 1e-3


@pytest.mark.parametrize("shape", [(100, 201), (100, 120), (300, 100)])
@pytest.mark.parametrize("seed", range(5))
def test_swings_under_uneven_weights_are_no_plateau(seed, shape):
    X, y = problem(*shape, seed=seed)
    weights = np.exp(2 * np.random.default_rng(seed).standard_normal(len(y)))
    fits = GDRegressor(alpha=0.03, random_state=0), lineal.Ridge(0.03 * weights.sum())
    found, least = (
        np.average((fit.fit(X, y, weights).predict(X) - y) ** 2, weights=weights) + 0.03 * np.sum(fit.coef_**2)
        for fit in fits
    )
    assert found < 1.02 * least


@pytest.mark.parametrize("ones", [False, True])
@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("batch", ["auto", 1, "full"])
@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_no_intercept_on_columns_far_from_zero(loss, batch, ratio, ones):
    X, y = problem(1000, 20, classes=LOSSES[loss])
    X = np.c_[X + 100, np.ones((1000, int(ones)))]
    model = model_for(loss, batch_size=batch, alpha=1e-2, l1_ratio=ratio, fit_intercept=False, random_state=0).fit(X, y)
    assert excess(model, X, y) < 2e-3
    assert not np.any(model.intercept_)
    assert (model.coef_ == 0).any() == bool(ratio)
