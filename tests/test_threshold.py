import numpy as np
import pytest
from reference import real
from sklearn import metrics

from lineal import LogisticRegression, tune_threshold


@pytest.mark.parametrize("metric", ["f1", "precision", "recall", "accuracy", "balanced_accuracy"])
@pytest.mark.parametrize("seed", range(6))
def test_no_cut_is_better(seed, metric):
    rng = np.random.default_rng(seed)
    p = rng.integers(0, 9, 60) / 8
    y, weights = rng.random(60) < p, rng.integers(0, 4, 60)
    options = {"sample_weight": weights} | ({"zero_division": 0} if metric in ("f1", "precision") else {})
    score = getattr(metrics, f"{metric}_score")
    found = tune_threshold(y, p, metric, sample_weight=weights)
    assert score(y, p > found.threshold, **options) == pytest.approx(
        max(score(y, p > cut, **options) for cut in [-1, *set(p)])
    )
    assert found.recall == pytest.approx(metrics.recall_score(y, p > found.threshold, sample_weight=weights))


def test_cut_is_midway_or_between_neighbouring_floats():
    assert tune_threshold(["a", "a", "b"], [0.1, 0.2, 0.6]).threshold == pytest.approx(0.4)
    assert tune_threshold([0, 1], [np.nextafter(1, 0), 1]).threshold == np.nextafter(1, 0)


def test_unreachable_constraint():
    with pytest.raises(ValueError, match=r"min_precision=0.9.*highest precision is 0.5"):
        tune_threshold([0, 1, 0, 1], [0.9, 0.8, 0.7, 0.6], min_precision=0.9)


def test_mammography():
    X, y = real("mammography")
    model = LogisticRegression().fit(X, y)
    p, plain = model.predict_proba(X)[:, 1], metrics.f1_score(y, model.predict(X))
    model.threshold = tune_threshold(y, p).threshold
    assert metrics.f1_score(y, model.predict(X)) > plain + 0.05
    model.threshold = tune_threshold(y, p, "precision", min_recall=0.8).threshold
    assert 0.8 <= metrics.recall_score(y, model.predict(X)) < 0.82


@pytest.mark.parametrize("digits", [1, 4, 17])
def test_every_cut_of_many_scores(digits):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 2, 60_000), rng.integers(0, 3, 60_000)
    scores = ((rng.standard_normal(60_000) + y) * 10.0 ** rng.integers(-3, 3, 60_000)).round(digits)
    tuned = tune_threshold(y, scores, sample_weight=weights)
    precision, recall, _ = metrics.precision_recall_curve(y, scores, sample_weight=weights)
    np.testing.assert_allclose(np.c_[tuned.precisions, tuned.recalls][1:], np.c_[precision, recall][-2::-1])
