"""Whole jobs, as a new user would do them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import real_file, text
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import precision_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

import lineal

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("library", "output"), [(pd, "pandas"), (pl, "polars")])
def test_housing(library, output):
    table = library.read_csv(real_file("housing.csv"))
    numeric = [name for name in table.columns if name not in ("ocean_proximity", "median_house_value")]
    X, y = table[[*numeric, "ocean_proximity"]], table["median_house_value"]
    steps = [
        ("numbers", SimpleImputer(), numeric),
        ("place", OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["ocean_proximity"]),
    ]
    prepare = ColumnTransformer(steps, verbose_feature_names_out=False).set_output(transform=output)
    pipeline, folds = (
        Pipeline([("prepare", prepare), ("fit", lineal.ElasticNet(standardize=True))]),
        KFold(3, shuffle=True, random_state=0),
    )
    search = GridSearchCV(pipeline, {"fit__alpha": [1e-3, 1]}, cv=folds).fit(X, y)
    assert search.best_score_ > 0.63
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    assert lineal.learning_curve(search.best_estimator_, X, y, cv=folds, random_state=0).diagnosis in (
        "high bias",
        "good fit",
    )

    pipeline.set_params(fit=lineal.LinearRegression()).fit(X, y)
    table = lineal.summary(pipeline, X, y)
    assert np.array(table.names)[table.aliased].tolist() == ["ocean_proximity_NEAR OCEAN"]
    assert table.statistic[table.names.index("median_income")] > 100


def test_sentiment_with_a_tuned_threshold():
    X, y = text("imdb")
    model = lineal.LogisticRegression(C=10).fit(X[:25_000], y[:25_000])
    model.threshold = lineal.tune_threshold(
        y[25_000:35_000], model.predict_proba(X[25_000:35_000]), "recall", min_precision=0.95
    ).threshold
    assert precision_score(y[35_000:], model.predict(X[35_000:])) == pytest.approx(0.95, abs=0.01)
