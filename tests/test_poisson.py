import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reference import problem, real_file
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import lineal
from lineal import PoissonRegressor


def counts(rows, cols, level=1.0, **options):
    X, score = problem(rows, cols, **options)
    rng = np.random.default_rng(1)
    offset = np.log(rng.uniform(0.1, 3, rows))
    return X, rng.poisson(level * np.exp((score - 3) / 3 + offset)), offset


@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame, da.from_array])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("rows", "cols", "level"), [(20_000, 12, 1), (300, 20, 1e6), (60, 200, 3), (2000, 5, 0.01)])
def test_optimality_conditions(rows, cols, level, ratio, stored):
    X, y, offset = counts(rows, cols, level, density=0.5)
    weights, alpha = np.arange(rows) % 3, 0.01 * level
    model = PoissonRegressor(alpha=alpha, l1_ratio=ratio, tol=1e-12).fit(stored(X), y, weights, offset)
    w, mean = model.coef_, np.exp(X @ model.coef_ + model.intercept_ + offset)
    residuals = weights * (mean - y) / weights.sum()
    gradient = X.T @ residuals + alpha * (1 - ratio) * w
    violation = np.where(w == 0, np.abs(gradient) - alpha * ratio, np.abs(gradient + alpha * ratio * np.sign(w)))
    assert max(violation.max(), abs(residuals.sum())) < 1e-5 * level
    assert_allclose(np.asarray(model.predict(stored(X), offset)), mean)
    penalty = alpha * (ratio * np.abs(w).sum() + (1 - ratio) * w @ w / 2)
    assert_allclose(
        model.report_.objective, metrics.mean_poisson_deviance(y, mean, sample_weight=weights) / 2 + penalty
    )


def test_as_scikit_learn():
    X, y, _ = counts(500, 4)
    ours, theirs = PoissonRegressor().fit(X, y), linear_model.PoissonRegressor(tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.score(X, y), theirs.score(X, y), rtol=1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_summary_and_score_as_statsmodels(robust):
    X, y, offset = counts(800, 4, raw=True)
    model = PoissonRegressor(alpha=0).fit(X, y, offset=offset)
    glm = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset=offset)
    expected = glm.fit(tol=1e-13, cov_type="HC0" if robust else "nonrobust")
    table = lineal.summary(model, X, y, robust=robust, offset=offset)
    assert_allclose([table.coef, table.std_err], [expected.params, expected.bse], rtol=1e-5)
    assert_allclose(model.score(X, y, offset=offset), 1 - expected.deviance / expected.null_deviance)


def test_bikeshare():
    rides = pd.read_parquet(real_file("bikeshare.parquet"))
    factors = pd.get_dummies(rides[["mnth", "hr", "weathersit"]].astype(str), drop_first=True)
    X = factors.join(rides[["workingday", "temp"]])
    model = PoissonRegressor(alpha=0).fit(X, rides.bikers)
    table = lineal.summary(model, X, rides.bikers)
    assert_allclose(2 * len(X) * model.report_.objective, 228040.9867, rtol=1e-9)
    assert_allclose(model.score(X, rides.bikers), 1 - 228040.9867 / 1052921.1454)
    assert_allclose([table.coef[-1], table.std_err[-1]], [0.78529194477, 0.011475131792], rtol=1e-6)


def test_paths_and_curves_are_those_of_refits():
    X, y, offset = counts(600, 5)
    model, (train, test) = PoissonRegressor(alpha=0.05, l1_ratio=0.5), next(KFold(3).split(X))
    path = lineal.regularization_path(model, X, y, 6, offset=offset)
    assert not path.coefs[0].any()
    expected = PoissonRegressor(alpha=path.grid[3], l1_ratio=0.5).fit(X, y, offset=offset)
    assert_allclose(path.coefs[3], expected.coef_, atol=1e-6)
    mean = model.fit(X[train], y[train], offset=offset[train]).predict(X[test], offset[test])
    curves = [
        lineal.validation_curve(model, X, y, param_name="alpha", param_range=[0.05], cv=3, offset=offset),
        lineal.learning_curve(model, X, y, [1.0], 3, offset=offset),
        lineal.learning_curve(make_pipeline(FunctionTransformer(), model), X, y, [1.0], 3, offset=offset),
    ]
    assert_allclose(
        [c.validation_errors[0, 0] for c in curves], metrics.mean_poisson_deviance(y[test], mean), rtol=1e-4
    )
    assert lineal.learning_curve(PoissonRegressor(alpha=100), X, y, offset=offset).diagnosis == "high bias"


def test_the_unit_of_a_rate_changes_no_verdict():
    X, y, _ = counts(400, 2)
    plain, tiny = (PoissonRegressor(alpha=0).fit(X, y * unit).score(X, y * unit) for unit in (1, 1e-15))
    assert_allclose(tiny, plain)
    assert lineal.learning_curve(PoissonRegressor(alpha=1e9), X, y * 1e-6).diagnosis == "high bias"


def test_a_row_without_weight_may_hold_anything():
    X, y, offset = counts(300, 2)
    X[0], offset[0], weights = 1e4, 800, np.arange(300) > 0
    tables = [
        lineal.summary(PoissonRegressor(alpha=0).fit(*data, offset=own), *data, robust=True, offset=own)
        for data, own in (((X, y, weights), offset), ((X[1:], y[1:]), offset[1:]))
    ]
    assert_allclose(*(table.std_err for table in tables), rtol=1e-6)


def test_dask_frames():
    X, y, offset = counts(2000, 3)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y, offset=offset), npartitions=4)
    features, expected = frame[["x0", "x1", "x2"]], PoissonRegressor(alpha=0).fit(X, y, offset=offset)
    model = PoissonRegressor(alpha=0).fit(features, frame.y, offset=frame.offset)
    assert_allclose(model.predict(features, frame.offset).compute(), expected.predict(X, offset), rtol=1e-5)
    assert_allclose(model.score(features, frame.y, offset=frame.offset), expected.score(X, y, offset=offset))


def test_a_level_without_events_has_no_optimum():
    X, y, _ = counts(500, 3)
    X[:, 0] = 0
    X[np.flatnonzero(y == 0)[:4], 0] = 1
    with pytest.warns(ConvergenceWarning, match="separable"):
        PoissonRegressor(alpha=0).fit(X, y)
    X[y.argmax(), 0] = 1
    assert PoissonRegressor(alpha=0).fit(X, y).report_.converged


@pytest.mark.parametrize(
    ("y", "offset", "message"),
    [
        ([1, -2, 3], None, "negative.*row 1"),
        ([1, 2, np.nan], None, "NaN, at row 2"),
        ([1, np.inf, 3], None, "infinity, at row 1"),
        ([0, 0, 0], None, "positive target"),
        ([1, 2, 3], [0, -np.inf, 0], "offset contains infinity"),
        ([1, 2, 3], [0, 1], "offset has 2"),
        ([1, 2, 3], 800, "overflow"),
    ],
)
def test_bad_input(y, offset, message):
    with pytest.raises(ValueError, match=message):
        PoissonRegressor().fit([[1], [2], [4]], y, offset=offset)
