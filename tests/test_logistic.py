import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import cross_entropy, kkt_violation, newton_gap, problem, real, real_file, scores, text
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from lineal import LogisticRegression


@pytest.mark.parametrize("seed", range(120))
def test_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    rows, cols = [(300, 10), (40, 300), (150, 100), (6000, 25), (200, 1200)][seed % 5]
    classes = rng.choice([2, 2, 3, 6])
    X, y = problem(rows, cols, classes=classes, density=rng.choice([1, 0.3, 0.03]), seed=seed, raw=seed % 3 == 0)
    X[:, 1], X[:, 2] = X[:, 0], 0
    weights = np.r_[np.ones(classes), rng.integers(0, 4, rows - classes)] if rng.random() < 0.5 else np.ones(rows)
    factors = rng.choice([0.5, 1, 3], cols) if rng.random() < 0.3 else np.ones(cols)
    ratio, standardize, C = rng.choice([0, 0, 1, 0.5]), bool(rng.random() < 0.3), 10 ** rng.uniform(-2, 1.5)
    scale = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else np.ones(cols)
    scale[scale == 0] = 1
    container = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array][rng.integers(4)]
    model = LogisticRegression(
        C=C, l1_ratio=ratio, fit_intercept=rng.random() < 0.8, standardize=standardize, penalty_weights=factors,
        multi_class=str(rng.choice(["multinomial", "multinomial", "ovr"])), tol=1e-11,
    ).fit(container(X), y, weights)  # fmt: skip
    strength = factors / (C * weights.sum())
    assert kkt_violation(model, X, y, ratio * strength * scale, (1 - ratio) * strength * scale**2, weights) < 1e-5
    assert not model.coef_[:, 2].any()


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
@pytest.mark.parametrize("C", [0.01, 1, 1000])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_within_tol_on_raw_data(load, C, tol):
    X, y = load(return_X_y=True)
    model = LogisticRegression(C=C, tol=tol).fit(X, y)
    assert newton_gap(model, X, y, C) <= tol
    objective = C * len(y) * cross_entropy(model, X, y) + np.sum(model.coef_**2) / 2
    assert_allclose(model.report_.objective, objective, rtol=1e-9)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("classes", [2, 4])
def test_rare_columns_and_classes_in_sorted_tall_data(classes, dtype):
    X, y = problem(80_000, 40, classes=classes)
    X[:, :5] = 0
    X[np.arange(20) * 3001, np.arange(20) % 5] = 50
    if classes > 2:
        y[y == 3], y[:4] = 0, 3
    order = np.argsort(y)
    X, y = X[order].astype(dtype), y[order]
    assert newton_gap(LogisticRegression().fit(X, y), X.astype(float), y, 1) <= 1e-8


@pytest.mark.parametrize("shift", [1e4, 1e9])
def test_shifted_and_scaled_columns(shift):
    X, y = problem(100, 60, classes=2)
    X[:, 1] *= 1e4
    plain = LogisticRegression().fit(X, y)
    assert newton_gap(plain, X, y, 1) < 1e-12
    X[:, 0] += shift
    assert_allclose(LogisticRegression().fit(X, y).coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_extreme_values(l1_ratio):
    model = LogisticRegression(l1_ratio=l1_ratio)
    assert model.fit([[0], [1e100]], [0, 1]).predict([[0], [1e100]]).tolist() == [0, 1]
    X = np.zeros((10, 3))
    X[0] = 1e-208
    assert_allclose(model.fit(X, np.arange(10) % 2).predict_proba(X), 0.5)
    with pytest.raises(ValueError, match="overflow"):
        model.fit([[0], [1e200]], [0, 1])


@pytest.mark.parametrize("rows", [20, 30_000])
@pytest.mark.parametrize("classes", [2, 3])
def test_separable(rows, classes):
    X = np.random.default_rng(0).standard_normal((rows, 5))
    y = X[:, :classes].argmax(axis=1)
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1


def test_one_separable_class():
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        LogisticRegression(penalty=None).fit(*load_iris(return_X_y=True))


def test_unpenalised_with_dependent_columns():
    X, y = problem(2000, 5, classes=3)
    X = np.c_[X, np.eye(4)[np.arange(2000) % 4]]
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert kkt_violation(model, X, y, 0, 0) < 1e-9
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("size", [1, 1000])
def test_probabilities(classes, multi_class, size):
    X, y = problem(203, 7, classes=classes)
    model = LogisticRegression(multi_class=multi_class).fit(X, y)
    model.intercept_ -= size
    X *= size
    s = scores(model, X)
    logits = np.c_[0 * s, s] if classes == 2 else log_expit(s) if multi_class == "ovr" else s
    assert_allclose(model.decision_function(X), s.squeeze(), rtol=1e-11)
    assert_allclose(model.predict_log_proba(X), log_softmax(logits, axis=1), rtol=1e-10, atol=1e-11)
    assert_allclose(model.predict_proba(X), np.exp(log_softmax(logits, axis=1)), rtol=1e-10, atol=1e-300)
    assert np.array_equal(model.predict(X), (logits if classes == 2 else s).argmax(axis=1))


def test_threshold_needs_no_refit():
    X, y = problem(200, 4, classes=2)
    model = LogisticRegression().fit(X, np.array(["no", "yes"])[y])
    p = model.predict_proba(X)[:, 1]
    for model.threshold in (0, p[7], 0.9, 1):
        assert np.array_equal(model.predict(X) == "yes", p > model.threshold)


def test_balanced_weights_count_repeats():
    X, y = problem(200, 4, classes=3)
    weights = np.random.default_rng(0).integers(0, 5, 200)
    weighted = LogisticRegression(class_weight="balanced").fit(X, y, weights)
    X, y = X.repeat(weights, axis=0), y.repeat(weights)
    by_hand = LogisticRegression().fit(X, y, len(y) / 3 / np.bincount(y)[y])
    assert_allclose(weighted.coef_, by_hand.coef_, atol=1e-9)


def test_warm_start_and_max_iter():
    X, y = problem(500, 10, classes=3)
    model = LogisticRegression(max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="gap"):
        model.fit(X, y)
    assert model.set_params(max_iter=None).fit(X, y).n_iter_[0] > model.fit(X, y).n_iter_[0] == 1


def test_scikit_learn_spellings():
    X, y = problem(100, 5, classes=2)
    l1 = LogisticRegression(l1_ratio=1, C=0.1).fit(X, y)
    with pytest.warns(UserWarning, match="intercept"):
        assert_allclose(LogisticRegression("l1", C=0.1, solver="liblinear").fit(X, y).coef_, l1.coef_)


def test_adult():
    X, y = real("adult")
    model = LogisticRegression().fit(X, y)
    assert cross_entropy(model, X, y) + np.sum(model.coef_**2) / 2 / len(y) == pytest.approx(0.31641086, abs=5e-9)


def test_covertype():
    X, y = real("covertype_93k")
    assert newton_gap(LogisticRegression().fit(X, y), X, y, 1) < 1e-8


@pytest.mark.slow
def test_raw_mnist():
    X, y = real("mnist")
    model = LogisticRegression().fit(X, y)
    assert kkt_violation(model, X, y, 0, 1 / len(y)) < 1e-6


def test_heart_disease_table():
    table = json.loads(real_file("esl_reference.json").read_text())["saheart"]["table_4_2"]
    X, y = real("saheart")
    names = np.load(real_file("saheart.npz"))["feature_names"].tolist()
    model = LogisticRegression(C=np.inf).fit(X[:, [names.index(term) for term in table["terms"][1:]]], y)
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], table["coef"], atol=5e-4)


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("name", ["imdb", "news20"])
def test_text(name, l1_ratio):
    X, y = text(name)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert kkt_violation(model, X, y, l1_ratio / len(y), (1 - l1_ratio) / len(y)) < 2e-5


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("rows", [900, 9000])
def test_more_classes_than_columns(rows, l1_ratio):
    X, y = problem(rows, 3, classes=20, raw=True)
    weights = 1 + np.arange(rows) % 3
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, weights)
    assert kkt_violation(model, X, y, l1_ratio / weights.sum(), (1 - l1_ratio) / weights.sum(), weights) < 1e-5
    assert model.report_.n_passes < 80


def test_no_iterations_give_the_null_model():
    X, y = problem(9000, 3, classes=2)
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(max_iter=0).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean())
    assert model.n_iter_.tolist() == [0]


@pytest.mark.parametrize("shape", [(600, 2500), (12_000, 40)])
def test_weak_l1_penalty_on_rare_columns_and_many_classes(shape):
    """A plain Newton step on such a column moves a score by hundreds."""
    rng = np.random.default_rng(0)
    rows, cols = shape
    X = np.zeros(shape)
    X[np.arange(rows)[:, None], (cols ** rng.random((rows, 3))).astype(int)] = rng.uniform(0.2, 1, (rows, 3))
    X[5:, 20:40] = 0
    X[np.arange(20), np.arange(20, 40)] = 1
    y = rng.integers(0, 100 if cols > rows else 28, rows)
    model = LogisticRegression(C=15, l1_ratio=1).fit(X if rows > cols else sparse.csc_array(X), y)
    assert kkt_violation(model, X, y, 1 / (15 * rows), 0) < 1e-6
