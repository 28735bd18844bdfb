import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from reference import problem
from sklearn.base import clone
from sklearn.model_selection import KFold

import lineal

pytestmark = pytest.mark.one_level

CHUNKS = (0, 700, 1, 0, 299, 500)
MODELS = [
    lineal.LinearRegression(),
    lineal.Ridge(standardize=True),
    lineal.Lasso(0.01),
    lineal.PolynomialRegression(2, alpha=1e-3),
    lineal.RidgeCV(),
    lineal.RidgeCV(cv=KFold(4, shuffle=True, random_state=0)),
    lineal.ElasticNetCV(alphas=10),
    lineal.LogisticRegression(class_weight="balanced", standardize=True),
    lineal.LogisticRegression(l1_ratio=1, C=0.02),
    lineal.LogisticRegression(multi_class="ovr"),
    lineal.LogisticRegressionCV(Cs=[0.01, 1], cv=2, class_weight="balanced"),
    lineal.PoissonRegressor(),
]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def sorted_problem():
    X, y = problem(1500, 5, classes=3)
    order = np.argsort(y)
    return (
        X[order] * [1, 100, 1, 1, 1] + [0, 0, 1e4, 0, 0],
        y[order],
        np.random.default_rng(0).integers(0, 4, 1500),
    )


def as_frames(X, y, weights, read=lambda part: part):
    """Of unknown lengths."""
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, w=weights)
    ends = np.cumsum(CHUNKS)
    parts = [dask.delayed(read)(table[end - size : end]) for size, end in zip(CHUNKS, ends, strict=True)]
    frame = dd.from_delayed(parts, meta=table[:0])
    return frame.drop(columns=["y", "w"]), frame.y, frame.w


@pytest.mark.parametrize("kind", ["array", "frame on a cluster"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_gives_the_in_memory_answer(model, kind, client):
    X, y, weights = sorted_problem()
    lazy = (
        (da.from_array(X, (CHUNKS, 2)), da.from_array(y, 400), weights) if kind == "array" else as_frames(X, y, weights)
    )
    expected = clone(model).fit(X, y, weights)
    with dask.config.set(scheduler="threads" if kind == "array" else client):
        found = clone(model).fit(*lazy)
        for method in ["predict", "predict_proba"][: 1 + hasattr(model, "predict_proba")]:
            predictions = getattr(found, method)(lazy[0])
            assert isinstance(predictions, da.Array)
            assert_allclose(predictions.compute(), getattr(expected, method)(X), atol=1e-5)
        assert found.score(*lazy) == pytest.approx(expected.score(X, y, weights))
    assert_allclose(found.coef_, expected.coef_, rtol=1e-5, atol=1e-6)
    assert_allclose(getattr(found, "mse_path_", 0), getattr(expected, "mse_path_", 0))


@pytest.mark.parametrize(
    ("model", "most"),
    [(lineal.Lasso(0.01), 1), (lineal.LassoCV(cv=2), 1.2), (lineal.LogisticRegression(), 10)],
    ids=repr,
)
def test_passes(model, most):
    reads = []
    X, y, _ = as_frames(*sorted_problem(), read=lambda part: reads.append(1) or part)
    with dask.config.set(scheduler="sync"):
        model.fit(X, y).predict(X)
    assert len(reads) <= most * len(CHUNKS)


def test_survives_a_killed_worker(client, tmp_path):
    def read(part):
        if len(part) == 299:
            count = len(list(tmp_path.iterdir()))
            (tmp_path / str(count)).touch()
            if count == 2:
                os._exit(1)
        return part

    X, y, weights = sorted_problem()
    with dask.config.set(scheduler=client):
        model = lineal.LogisticRegression().fit(*as_frames(X, y, weights, read))
    assert (tmp_path / "3").exists()
    assert_allclose(model.coef_, lineal.LogisticRegression().fit(X, y, weights).coef_, atol=1e-6)


def test_parquet_with_text_labels(tmp_path):
    X, y = problem(600, 3, classes=2)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=np.array(["no", "yes"])[y])
    dd.from_pandas(table, npartitions=20).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = lineal.LogisticRegression().fit(frame[["a", "c"]], frame.label)
    assert (
        model.predict(frame[["a", "c"]]).compute().tolist()
        == lineal.LogisticRegression().fit(X[:, [0, 2]], table.label).predict(X[:, [0, 2]]).tolist()
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["c", "a"]])
    with pytest.raises(ValueError, match="'label'"):
        lineal.Ridge().fit(frame, frame.a)


@pytest.mark.parametrize("model", [lineal.GDRegressor(), lineal.SGDClassifier()], ids=repr)
def test_others_say_so(model):
    with pytest.raises(TypeError, match="Dask"):
        model.fit(da.ones((10, 2)), da.arange(10) % 2)


@pytest.mark.parametrize(
    "settings", [{}, {"l1_ratio": 1, "C": 0.01}, {"multi_class": "ovr", "class_weight": "balanced"}]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_one_partition_gives_a_start_that_saves_passes(classes, settings):
    X, y = problem(24_000, 5, classes=classes, raw=True)
    few, many = (
        lineal.LogisticRegression(**settings).fit(da.from_array(X, (rows, -1)), da.from_array(y, rows))
        for rows in (12_000, 4000)
    )
    assert many.report_.objective == pytest.approx(few.report_.objective, rel=1e-8)
    assert many.report_.n_passes < few.report_.n_passes
