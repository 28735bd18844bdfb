"""Data that could be misread is read as its owner means it, or refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import problem
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lineal

pytestmark = pytest.mark.one_level

NAMES, SLOPES = ["age", "size", "rank"], [4, -1, 2]


@pytest.fixture
def table(rng):
    values = rng.normal(size=(1200, 3))
    return pd.DataFrame(values, columns=NAMES).assign(y=values @ SLOPES)


def test_string_dtype_labels_that_are_stored_outside_the_array():
    X, codes = problem(500, 3, classes=3)
    names = [f"a label of more than fifteen bytes, number {k}" for k in range(3)]
    found = lineal.LogisticRegression().fit(X, np.array(names, np.dtypes.StringDType())[codes]).predict(X)
    assert found.tolist() == [names[k] for k in lineal.LogisticRegression().fit(X, codes).predict(X)]


def test_not_a_time_is_missing(table):
    y = np.arange(1200).astype("m8[D]")
    y[7] = "NaT"
    with pytest.raises(ValueError, match="NaT"):
        lineal.Ridge().fit(table[NAMES], y)


def test_sparse_columns_of_pandas():
    X, y = problem(200, 5, density=0.3)
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.csc_array(X))
    assert_allclose(lineal.Ridge().fit(frame, y).coef_, lineal.Ridge().fit(X, y).coef_)


def test_a_record_batch_keeps_its_names(table):
    model = lineal.LinearRegression().fit(pa.RecordBatch.from_pandas(table[NAMES]), table.y)
    assert model.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match="order"):
        model.predict(pa.RecordBatch.from_pandas(table[NAMES[::-1]]))


@pytest.mark.parametrize("labels", [["a", 1, 2.5], ["a", "a", "b"]], ids=str)
def test_mixed_and_repeated_labels_predict_as_they_fit(table, labels):
    X = table[NAMES].set_axis(labels, axis=1)
    model = lineal.LinearRegression().fit(X, table.y)
    assert_allclose(model.predict(X), table.y)
    with pytest.raises(ValueError, match=r"order|unique"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_penalty_weights_follow_their_labels(table, container):
    def fit(factors):
        return lineal.Lasso(50, penalty_weights=container(factors)).fit(table[NAMES], table.y)

    assert_array_equal(fit({"rank": 0, "age": 1, "size": 1}).coef_ != 0, [False, False, True])
    assert_array_equal(fit({"size": 0}).coef_ != 0, [False, True, False])
    with pytest.raises(ValueError, match="colour"):
        fit({"colour": 0})


@pytest.mark.parametrize("model", [lineal.SGDRegressor(alpha=0.1), lineal.GDRegressor(alpha=0.1), lineal.Ridge()])
def test_a_batch_without_weight_is_no_batch(table, model):
    model = clone(model).partial_fit(table[NAMES], table.y)
    expected = model.coef_.copy()
    assert_allclose(model.partial_fit(table[NAMES], -table.y, sample_weight=np.zeros(1200)).coef_, expected)


@pytest.mark.parametrize("kind", [lineal.LogisticRegression, lineal.GDClassifier])
def test_a_threshold_needs_two_classes(kind):
    X, y = problem(200, 3, classes=3)
    with pytest.raises(ValueError, match="threshold"):
        kind(threshold=0.3).fit(X, y)
    with pytest.raises(ValueError, match="threshold"):
        kind().fit(X, y).set_params(threshold=0.3).predict(X)


def test_files_that_order_their_columns_differently(table, tmp_path):
    table[:500].to_csv(tmp_path / "early.csv", index=False)
    table[500:][[*NAMES[::-1], "y"]].to_csv(tmp_path / "late.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    assert_allclose(lineal.LinearRegression().fit(frame.drop(columns="y"), frame.y).coef_, SLOPES)


def test_rows_that_a_merge_shuffles(rng, table):
    shops = dd.from_pandas(pd.DataFrame({"shop": range(40), "open": 1}), npartitions=6)
    merged = dd.from_pandas(table.assign(shop=rng.integers(40, size=1200)), npartitions=6).merge(shops, on="shop")
    assert_allclose(lineal.LinearRegression().fit(merged[NAMES], merged.y).coef_, SLOPES)
    with pytest.raises(ValueError, match="shuffle"):
        lineal.LinearRegression().fit(merged[NAMES], merged.y.values)


@pytest.mark.parametrize("stored", [False, True])
def test_y_in_other_partitions_than_x(table, tmp_path, stored):
    X = dd.from_pandas(table[NAMES], npartitions=3)
    y = dd.from_pandas(table[["y"]], npartitions=3).repartition(divisions=[0, 100, 900, 1199])
    if stored:
        X.to_parquet(tmp_path / "x")
        y.to_parquet(tmp_path / "y")
        X, y = dd.read_parquet(tmp_path / "x"), dd.read_parquet(tmp_path / "y")
    assert_allclose(lineal.LinearRegression().fit(X, y.y).coef_, SLOPES)


def test_a_subclass_may_set_fitted_attributes_first(table):
    class Counting(lineal.Lasso):
        def fit(self, X, y):
            self.rows_ = len(X)
            return super().fit(X, y)

    assert Counting().fit(table[NAMES], table.y).rows_ == 1200


def test_routed_groups_reach_the_splitter_that_asks(table):
    X, y, groups = table[NAMES], table.y, np.arange(1200) % 7
    expected = lineal.LassoCV(cv=GroupKFold(3)).fit(StandardScaler().fit_transform(X), y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = make_pipeline(StandardScaler(), lineal.LassoCV(cv=GroupKFold(3))).fit(X, y, groups=groups)
        outer = cross_val_score(lineal.RidgeCV(), X, y, cv=GroupKFold(3), params={"groups": groups})
    assert_allclose(steps[-1].mse_path_, expected.mse_path_)
    assert_allclose(outer, 1, atol=1e-6)


def test_a_scorer_gets_the_metadata_that_it_requests(table):
    def first_cost(y, predicted, cost, sample_weight=None):
        assert sample_weight is None
        return cost[0]

    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(first_cost).set_score_request(cost=True, sample_weight=False)
        model = lineal.RidgeCV([1.0], cv=KFold(3), scoring=scorer).set_fit_request(sample_weight=True)
        model.fit(table[NAMES], table.y, sample_weight=np.full(1200, 2.0), cost=np.arange(1200))
    assert_array_equal(model.scores_.ravel(), [0, 400, 800])
