import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import NIST, digits, kkt_violation, problem, ridge
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from lineal import ElasticNet, PolynomialRegression


def expand(X, degree, interaction_only=False):
    return PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False).fit_transform(X)


@pytest.mark.parametrize("name", ["Filip", "Pontius", *(f"Wampler{n}" for n in range(1, 6))])
def test_nist_from_raw_x(name):
    case = NIST[name]
    model = PolynomialRegression(case["degree"]).fit(np.c_[case["x"]], case["y"])
    assert digits(np.r_[model.intercept_, model.coef_], case["coef"]) >= 10


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("interaction_only", [True, False])
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize(("rows", "cols", "degree"), [(100, 2, 1), (300, 3, 4), (2000, 6, 3), (30, 6, 3)])
def test_matches_the_explicit_expansion(rows, cols, degree, alpha, interaction_only, intercept, container):
    X, y = problem(rows, cols)
    X += 0.5
    X[:, 0] = X[:, 0] > 0  # its powers repeat it, so the least norm decides
    weights = np.random.default_rng(0).integers(1, 4, rows)
    model = PolynomialRegression(degree, interaction_only, alpha, fit_intercept=intercept).fit(container(X), y, weights)
    terms = expand(X, degree, interaction_only)
    w, b = ridge(terms, y, alpha * weights.sum(), weights, intercept)
    assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[w, b], atol=1e-8)
    assert_allclose(model.predict(container(X)), terms @ w + b, atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("cols", [2, 6])
def test_penalties(cols, l1_ratio, offset, standardize):
    X, y = problem(400, cols)
    X, settings = X + offset, {"alpha": 0.01, "l1_ratio": l1_ratio, "standardize": standardize}
    model, terms = PolynomialRegression(3, **settings).fit(X, y), expand(X, 3)
    scale = terms.std(axis=0) if standardize else 1
    assert kkt_violation(model, terms, y, 0.01 * l1_ratio * scale, 0.01 * (1 - l1_ratio) * scale**2) < 1e-7
    assert_allclose(model.predict(X), ElasticNet(**settings).fit(terms, y).predict(terms), atol=1e-4)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (1e-3, 0), (1e-3, 1)])
def test_calendar_years_at_degree_nine(alpha, l1_ratio):
    years = np.arange(1950.0, 2025.0)
    y = np.sin((years - 1950) / 6)
    model = PolynomialRegression(9, alpha=alpha, l1_ratio=l1_ratio).fit(years[:, None], y)
    with mpmath.workdps(150):
        A = mpmath.matrix([[int(year) ** k for k in range(1, 10)] for year in years])
        A -= mpmath.ones(75, 75) * A / 75
        active, b = np.flatnonzero(model.coef_).tolist(), mpmath.matrix(y - y.mean())
        B = mpmath.matrix([[A[i, j] for j in active] for i in range(75)])
        pull = B.T * b - 75 * alpha * l1_ratio * mpmath.matrix(np.sign(model.coef_[active]))
        w = mpmath.lu_solve(B.T * B + 75 * alpha * (1 - l1_ratio) * mpmath.eye(len(active)), pull)
        fitted, w, slopes = (np.array(v.tolist(), dtype=float).ravel() for v in (B * w, w, A.T * (b - B * w) / 75))
    assert_allclose(model.predict(years[:, None]), fitted + y.mean(), atol=1e-9)
    assert_allclose(model.coef_[active], w, rtol=1e-7)
    assert np.all(np.abs(np.delete(slopes, active)) <= alpha)


def test_names_its_terms():
    X = pd.DataFrame(problem(50, 3)[0], columns=["a", "b", "c"])
    model, reference = PolynomialRegression(3).fit(X, X.a), PolynomialFeatures(3, include_bias=False).fit(X)
    assert model.get_feature_names_out().tolist() == reference.get_feature_names_out().tolist()
    assert np.array_equal(model.powers_, reference.powers_)


@pytest.mark.parametrize("degree", [10, 10_000])
def test_expansion_too_large(degree):
    with pytest.raises(MemoryError, match=r"has \d+ terms, which needs [\d.e+]+ GB"):
        PolynomialRegression(degree).fit(*problem(1000, 50))
