"""Every unpenalised classifier must say when it has no finite optimum, and only then."""

import dask.array as da
import numpy as np
import pytest
from reference import problem
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import lineal

CASES = {
    "small": ((300, 4), {}, np.asarray),
    "tall": ((60_000, 30), {}, np.asarray),
    "loose": ((5000, 10), {"tol": 1e-3}, np.asarray),
    "float32": ((40_000, 30), {}, np.float32),
    "sparse": ((30_000, 400), {}, sparse.csr_array),
    "dask": ((2000, 5), {}, lambda X: da.from_array(X, (700, -1))),
    "one against the rest": ((2000, 5), {"multi_class": "ovr"}, np.asarray),
    "free column": ((2000, 3), {"C": 1, "penalty_weights": [1, 1, 0]}, np.asarray),
    "free column, L1": ((2000, 3), {"C": 1, "l1_ratio": 1, "penalty_weights": [1, 1, 0]}, np.asarray),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_an_indicator_of_rows_in_one_class(case, classes):
    shape, settings, stored = CASES[case]
    X, y = problem(*shape, classes=classes, density=0.02 if case == "sparse" else 1)
    X[:, -1] = 0
    X[np.flatnonzero(y == 1)[:5], -1] = 1
    model = lineal.LogisticRegression(**{"C": np.inf} | settings)
    with pytest.warns(ConvergenceWarning, match="separable"):
        assert not model.fit(stored(X), y).report_.converged
    X[:classes, -1] = 1  # now it marks a row of each class
    assert model.fit(stored(X), y).report_.converged


@pytest.mark.parametrize("kind", ["late payments", "float32 years", "copy"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_direction_that_is_a_small_part_of_its_columns(rng, kind, classes):
    X, y = problem(5000, 4, classes=classes)
    marked = np.isin(np.arange(5000), np.flatnonzero(y == 1)[:3])
    if kind == "float32 years":
        X = np.c_[X, 2000 + marked].astype("f4")
    else:
        X[:, 0] = rng.integers(1.7e9, 1.73e9, 5000) if kind == "late payments" else X[:, 0]
        X = np.c_[X, X[:, 0] + 60 * marked]
    with pytest.warns(ConvergenceWarning, match="separable"):
        lineal.LogisticRegression(C=np.inf).fit(X, y)


STALLS = pytest.mark.xfail(reason="the search can stall on sparse softmax data, depending on rounding", strict=False)


@pytest.mark.parametrize("seed", [0, 1, 2, pytest.param(3, marks=STALLS), 4])
def test_unequal_weights_hide_nothing(seed):
    X, y = problem(170, 90, classes=5, density=0.02, seed=seed)
    with pytest.warns(ConvergenceWarning, match="separable"):
        lineal.LogisticRegression(C=np.inf).fit(X, y, 10 ** np.random.default_rng(seed).uniform(-3, 3, 170))


@pytest.mark.parametrize("seed", range(4, 12))
def test_one_outlying_row_is_no_separation(seed):
    X, y = problem(400, 6, classes=2 + seed % 2, seed=seed)
    X[:, 1] = 3 * X[:, 2]
    X[7] *= 10.0 ** (3 + seed // 2)
    assert lineal.LogisticRegression(C=np.inf).fit(X, y).report_.converged


def test_levels_of_a_factor_that_lack_a_class(rng):
    levels = rng.integers(400, size=4000)
    X = sparse.csr_array((np.ones(4000), (np.arange(4000), levels)))[:, 1:]
    with pytest.warns(ConvergenceWarning, match="separable"):
        lineal.LogisticRegression(C=np.inf).fit(X, rng.random(4000) < rng.beta(1, 3, 400)[levels])
