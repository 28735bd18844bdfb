import numpy as np
import pandas as pd
import pytest
from reference import problem
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

import lineal

WEIGHTS = [None, np.arange(500) % 4]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    "form", [np.asarray, list, pd.Series, lambda y: y[:, None], lambda y: np.c_[y + 1e9, y**2, 0 * y]]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_r2(dtype, form, weights):
    X, y = problem(500, 4)
    X, y = X.astype(dtype), form(y)
    model = lineal.Ridge().fit(X, y)
    expected = r2_score(y, model.predict(X).astype(float), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("labels", [[0, 1, 2], [7.0, -2.0, 1e12], ["b", "a", "c"], np.array(["b", "a", "c"], object)])
@pytest.mark.parametrize("seen", [2, 3])
def test_accuracy(seen, labels, weights):
    X, codes = problem(500, 4, classes=3)
    y = np.asarray(labels)[codes]
    model = lineal.LogisticRegression(threshold=0.3 if seen == 2 else 0.5).fit(X[codes < seen], y[codes < seen])
    assert model.score(X, y, weights) == pytest.approx(accuracy_score(y, model.predict(X), sample_weight=weights))


def test_bad_targets():
    X, y = problem(50, 4, classes=2)
    regressor, classifier = lineal.Ridge().fit(X, y), lineal.LogisticRegression().fit(X, y)
    for model, wrong, message in [
        (regressor, np.r_[np.nan, y[1:]], "y contains NaN, at row 0"),
        (regressor, np.c_[y, y], "2 targets"),
        (regressor, y[1:], "inconsistent"),
        (classifier, y.astype(str), "Mix of label"),
        (classifier, y + 0.5, "continuous"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.score(X, wrong)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(regressor.score(X[:1], y[:1]))
