"""scikit-learn's SGD estimators, against its own and against plain loops."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from scipy import sparse
from sklearn import linear_model
from test_descent import theta_of

import lineal
from lineal import DivergenceError, SGDClassifier, SGDRegressor

IN_ORDER = {"tol": None, "shuffle": False}


@pytest.mark.parametrize("extra", [{}, {"average": True}, {"average": 250}, {"penalty": "l1", "alpha": 0.02}])
@pytest.mark.parametrize("rate", ["constant", "invscaling", "optimal"])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "hinge"])
def test_sgd_follows_scikit_learn(loss, rate, extra):
    if (loss, rate) == ("squared_error", "optimal") and "penalty" in extra:
        extra = extra | {"alpha": 0.5}  # a weaker penalty makes the first steps too long
    X, y = problem(200, 5, classes=0 if loss == "squared_error" else 3)
    name = "SGDRegressor" if loss == "squared_error" else "SGDClassifier"
    settings = {
        "loss": loss,
        "learning_rate": rate,
        "alpha": 0.5,
        "max_iter": 3,
        "tol": None,
        "shuffle": False,
    }
    ours, theirs = (
        getattr(module, name)(**settings | extra).fit(X / 4, y, sample_weight=np.arange(200) % 2 + 0.5)
        for module in (lineal, linear_model)
    )
    assert_allclose(theta_of(ours), theta_of(theirs), atol=1e-9)
    assert (ours.t_, ours.intercept_.shape) == (theirs.t_, theirs.intercept_.shape)


def test_sgd_defaults_survive_unscaled_data():
    X = np.random.default_rng(0).uniform(0, 1000, (500, 1))
    assert_allclose(SGDRegressor().fit(X, 2 * X[:, 0]).coef_, 2, rtol=1e-3)
    with pytest.raises(DivergenceError):
        SGDRegressor(eta0=0.02).fit(X, 2 * X[:, 0])


@pytest.mark.parametrize("settings", [{"average": True}, {"learning_rate": "adaptive"}, {"early_stopping": True}])
def test_sgd_options_reach_the_optimum(settings):
    X, y = problem(5000, 5)
    assert_allclose(
        SGDRegressor(**settings, random_state=0).fit(X, y).coef_, lineal.Ridge(0.5).fit(X, y).coef_, atol=0.06
    )


def test_other_losses_are_refused_by_name():
    with pytest.raises(ValueError, match="modified_huber"):
        SGDClassifier("modified_huber").fit([[0], [1]], [0, 1])
    assert not hasattr(SGDClassifier(), "predict_proba")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0, 0.5, 30, 1e4])  # the last two shrink the scale fast, and to zero
def test_average_is_exact_across_batches_and_pickles(alpha, container):
    X, y = problem(300, 8, density=0.3)
    theta, iterates = np.zeros(9), []
    for row, target in zip(np.c_[np.ones(300), X], y, strict=True):
        theta = theta * np.r_[1, np.full(8, max(0, 1 - 0.02 * alpha))] - 0.02 * (row @ theta - target) * row
        iterates.append(theta)
    settings = {"alpha": alpha, "learning_rate": "constant", "eta0": 0.02, "average": 40, "max_iter": 1, **IN_ORDER}
    model = SGDRegressor(**settings).fit(container(X[:30]), y[:30])
    for part in np.split(np.arange(30, 300), [1, 20, 21, 200]):
        model = pickle.loads(pickle.dumps(model.partial_fit(container(X[part]), y[part])))
    for fit in (model, SGDRegressor(**settings).fit(container(X), y)):
        assert_allclose(theta_of(fit), np.mean(iterates[39:], axis=0), atol=1e-11)


@pytest.mark.parametrize("classes", [2, 7])
def test_l1_steps_give_zeros_and_the_same_iterates_when_sparse(classes):
    X, y = problem(2000, 40, classes=classes, density=0.5)
    model = SGDClassifier("log_loss", penalty="elasticnet", alpha=0.02, l1_ratio=0.8, max_iter=300, **IN_ORDER)
    found = model.fit(X, y).coef_
    best = lineal.LogisticRegression(C=1 / 40, l1_ratio=0.8, multi_class="ovr").fit(X, y).coef_
    assert np.mean((found == 0) == (best == 0)) > 0.9
    assert_allclose(found, best, atol=0.03)
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, found, atol=1e-10)


def test_warm_start_begins_the_schedule_again():
    X, y = problem(100, 3)
    first = SGDRegressor(max_iter=2, **IN_ORDER).fit(X, y)
    second = SGDRegressor(max_iter=2, **IN_ORDER).fit(X, y, first.coef_, first.intercept_)
    assert_array_equal(first.set_params(warm_start=True).fit(X, y).coef_, second.coef_)
    assert first.t_ == second.t_ == 201


@pytest.mark.parametrize("class_weight", [{0: 5}, "balanced"])
@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("classes", [2, 4])
def test_class_weights_follow_scikit_learn(classes, loss, class_weight):
    X, y = problem(200, 5, classes=classes)
    settings = {"class_weight": class_weight, "learning_rate": "constant", "max_iter": 3, **IN_ORDER}
    fits = [module.SGDClassifier(loss, **settings).fit(X, y) for module in (lineal, linear_model)]
    assert_allclose(*map(theta_of, fits), atol=1e-9)
    if class_weight != "balanced":
        assert_allclose(*(theta_of(fit.partial_fit(X, y)) for fit in fits), atol=1e-9)


def test_one_huge_target_is_no_divergence():
    X, y = problem(50_000, 3)
    y[12_345] = 1e5
    options = {"max_iter": 2, "tol": None, "shuffle": False}
    ours, theirs = lineal.SGDRegressor(**options).fit(X, y), linear_model.SGDRegressor(**options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_)
