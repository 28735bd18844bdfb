import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import digits, nist, problem
from scipy import sparse
from sklearn.base import clone

from lineal import ElasticNet, Lasso, LinearRegression, PolynomialRegression, Ridge

MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(3.0, standardize=True),
    Lasso(0.05),
    ElasticNet(0.05, positive=True),
    PolynomialRegression(2),
    PolynomialRegression(2, alpha=0.01, l1_ratio=0.5),
]


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_equals_fit_on_all_rows(model, dependent, start):
    X, y = problem(900, 4)
    X = np.c_[X + 3, np.eye(3)[np.arange(900) // 300]] if dependent else X + 3
    y, weights = np.c_[y, -y], np.r_[np.ones(40), 0, np.random.default_rng(0).integers(0, 4, 859)]
    stream, sizes = getattr(clone(model), start)(X[:40], y[:40], weights[:40]), []
    for part in np.split(np.arange(40, 900), [1, 2, 5, 400]):
        stream = pickle.loads(
            stored := pickle.dumps(stream.partial_fit(sparse.csr_array(X[part]), y[part], weights[part]))
        )
        sizes.append(len(stored))
    whole = clone(model).fit(X, y, weights)
    assert_allclose(stream.predict(X), whole.predict(X), atol=1e-7)
    if not (dependent and isinstance(model, Lasso)):  # its optimum is then not unique
        assert_allclose(stream.coef_, whole.coef_, atol=1e-7)
    assert_allclose(stream.report_.objective, whole.report_.objective)
    assert sizes[-1] < sizes[1] + 20


@pytest.mark.parametrize(("name", "wanted"), [("Longley", 7), ("Filip", 6)])
def test_nist_row_by_row(name, wanted):
    X, y, case = nist(name)
    for model, columns in [
        (LinearRegression(), X),
        *[(PolynomialRegression(10), X[:, :1])] * (name == "Filip"),
    ]:
        for i in range(len(y)):
            model.partial_fit(columns[[i]], y[[i]])
        assert digits(np.r_[model.intercept_, model.coef_], case["coef"]) >= wanted


def test_refusals_lose_nothing():
    X, y = problem(60, 3)
    model = Ridge().partial_fit(X[:30], y[:30])
    for bad, message in [((X[:, :2], y), "features"), ((X * np.nan, y), "NaN"), ((X, np.c_[y, y]), "shape")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*bad)
    assert_allclose(model.partial_fit(X[30:], y[30:]).coef_, Ridge().fit(X, y).coef_)
    with pytest.raises(ValueError, match="too wide"):
        Ridge().partial_fit(sparse.eye_array(3, 10**6), y[:3])
    with pytest.raises(ValueError, match="kept no"):
        Lasso().fit(*(wide := problem(20, 500))).partial_fit(*wide)
