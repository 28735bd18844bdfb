import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reference import NIST, nist, problem, real, real_file
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from lineal import GDRegressor, LinearRegression, LogisticRegression, PolynomialRegression, Ridge, summary


@pytest.mark.parametrize("name", NIST)
def test_nist_standard_errors(name):
    X, y, case = nist(name)
    plain = LinearRegression(fit_intercept=case["has_intercept"]).fit(X, y)
    assert_allclose(
        summary(plain, X, y).std_err,
        case["std_err"],
        rtol=1e-6 if name == "Filip" else 1e-9,
        atol=1e-9 * (case["residual_sd"] == 0),
    )
    if case["degree"] != "multi" and case["has_intercept"]:
        table = summary(PolynomialRegression(case["degree"]).fit(X[:, :1], y), X[:, :1], y)
        assert_allclose(table.std_err, case["std_err"], rtol=1e-10, atol=1e-9 * (case["residual_sd"] == 0))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("logistic", [False, True])
def test_agrees_with_statsmodels(logistic, robust, intercept, container):
    X, y = problem(300, 4, classes=2 * logistic)
    X, weights = X + 1, np.random.default_rng(0).integers(0, 4, 300)
    model = (LogisticRegression(C=np.inf) if logistic else LinearRegression()).set_params(fit_intercept=intercept)
    ours = summary(model.fit(X, y, weights), container(X), y, weights, robust)
    design = (sm.add_constant(X) if intercept else X).repeat(weights, axis=0)
    kind = {"cov_type": "HC1" if robust else "nonrobust"}
    theirs = (
        sm.Logit(y.repeat(weights), design).fit(disp=0, **kind)
        if logistic
        else sm.OLS(y.repeat(weights), design).fit(use_t=True, **kind)
    )
    assert_allclose([ours.coef, ours.std_err, ours.statistic], [theirs.params, theirs.bse, theirs.tvalues], rtol=1e-7)
    assert_allclose(ours.p_value, theirs.pvalues, rtol=1e-5)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), rtol=1e-6)


def test_aliased_columns():
    X, y = problem(200, 2)
    X = np.c_[np.eye(3)[np.arange(200) % 3], X[:, 0], np.ones(200), X[:, 0] / 3, X[:, 1]]
    ours, kept = summary(LinearRegression().fit(X, y), X, y), [0, 1, 3, 6]
    theirs = sm.OLS(y, sm.add_constant(X[:, kept])).fit()
    assert np.flatnonzero(ours.aliased).tolist() == [3, 5, 6]
    assert_allclose([ours.coef[~ours.aliased], ours.std_err[~ours.aliased]], [theirs.params, theirs.bse])
    assert np.isnan(ours.p_value[ours.aliased]).all()
    assert str(ours).count("aliased") == 3


def test_names_stay_text():
    X, y = problem(30, 2)
    X = pd.DataFrame(X, columns=["<script>", "b"])
    table = summary(LinearRegression().fit(X, y), X, y)
    assert table.names == ["intercept", "<script>", "b"]
    assert "&lt;script&gt;" in table._repr_html_()


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (Ridge(), "penal"),
        (LogisticRegression(), "penal"),
        (LogisticRegression(C=np.inf), "softmax"),
        (GDRegressor(), "exact"),
    ],
)
def test_refusals(model, why):
    X, y = problem(200, 2, classes=3)
    with pytest.raises((ValueError, TypeError), match=why):
        summary(model.fit(X, y), X, y)


def test_tables_of_the_elements_of_statistical_learning():
    tables = json.loads(real_file("esl_reference.json").read_text())
    X, y = real("prostate")
    train = np.load(real_file("prostate.npz"))["train"]
    X, y = ((X - X.mean(axis=0)) / X.std(axis=0, ddof=1))[train], y[train]
    ours, book = summary(LinearRegression().fit(X, y), X, y), tables["prostate"]["table_3_2"]
    assert_allclose([ours.coef, ours.std_err, ours.statistic], [book["coef"], book["std_err"], book["z"]], atol=5e-3)
    (X, y), book = real("saheart"), tables["saheart"]["table_4_2"]
    X = pd.DataFrame(X, columns=np.load(real_file("saheart.npz"))["feature_names"].tolist())[book["terms"][1:]]
    ours = summary(LogisticRegression(C=np.inf).fit(X, y), X, y)
    assert_allclose([ours.coef, ours.std_err], [book["coef"], book["std_err"]], atol=5e-4)
    assert_allclose(ours.statistic, book["z"], atol=4e-3)  # the book's own are 0.0032 from an exact refit


def test_refusals_that_prevent_a_misleading_table():
    X, y = problem(300, 2)
    model = LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="robust"):
        summary(model, X, y, robust="nonrobust")
    for other in [(X, y**2), (X[:200], y[:200]), (X, y, np.arange(300))]:
        with pytest.raises(ValueError, match="was fitted to"):
            summary(model, *other)
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match="separable"):
        summary(model, X, X[:, 0] > 0, robust=True)


def test_a_pipeline_whose_steps_have_no_names():
    X, y = problem(300, 2)
    steps = make_pipeline(make_column_transformer((FunctionTransformer(np.sin), [1])), LinearRegression()).fit(X, y)
    assert_allclose(summary(steps, X, y).std_err, sm.OLS(y, sm.add_constant(np.sin(X[:, 1]))).fit().bse)
