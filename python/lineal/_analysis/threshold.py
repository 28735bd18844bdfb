"""The best probability threshold of a binary classifier."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lineal._problem import targets as _targets
from lineal._problem.parameters import NONE, check, number, one_of
from lineal._runtime.native import core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class TunedThreshold:
    """The best cut, and the precision and recall of every cut, from the highest down."""

    threshold: float
    precision: float
    recall: float
    metric: str
    score: float
    thresholds: Floats = field(repr=False)
    precisions: Floats = field(repr=False)
    recalls: Floats = field(repr=False)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Precision and recall against the threshold."""
        from lineal import plot  # Matplotlib is optional

        return plot.threshold(self, ax)


def tune_threshold(
    y_true: Data,
    p: Data,
    metric: str = "f1",
    min_precision: float | None = None,
    min_recall: float | None = None,
    sample_weight: Data = None,
) -> TunedThreshold:
    """The threshold t for which predicting the positive class where p > t is best, in O(m log m).

    Parameters
    ----------
    y_true : two classes, of which the later in sorted order is positive
    p : its probabilities or scores, or both columns of `predict_proba`
    metric : "f1", "precision", "recall", "accuracy" or "balanced_accuracy"
        Ties go to the higher F1, and then to the higher threshold.
    min_precision, min_recall : float, optional
        Only cuts that reach these count. Raises `ValueError` if none does.

    Returns
    -------
    TunedThreshold
        Its `threshold` lies midway between two distinct scores, or outside them all.
    """
    check(
        "tune_threshold",
        "metric",
        metric,
        one_of("f1", "precision", "recall", "accuracy", "balanced_accuracy"),
    )
    for name, value in (("min_precision", min_precision), ("min_recall", min_recall)):
        check("tune_threshold", name, value, NONE | number(0, 1))
    scores = np.asarray(p, dtype=float)
    scores = scores[:, -1] if scores.ndim == 2 and scores.shape[1] <= 2 else scores
    if scores.ndim != 1 or not np.isfinite(scores).all():
        raise ValueError("p must hold one score for each row, with no NaN or infinity.")
    classes, codes = _targets.read_labels(y_true, len(scores))
    weights = _targets.read_weights(sample_weight, len(scores))
    if len(classes) > 2:
        raise ValueError(f"A threshold is for two classes, and y_true has {len(classes)}.")
    _targets.require_two_classes(classes, None if weights is None else np.bincount(codes, weights))

    distinct, hits, false_alarms = core.count_above(scores, codes, weights, thread_count(None))
    recall, alarms = hits / hits[-1], hits + false_alarms
    f1 = 2 * hits / (alarms + hits[-1])
    alarms[0] = 1
    precision = hits / alarms
    metrics: dict[str, Callable[[], Floats]] = {
        "f1": lambda: f1,
        "precision": lambda: precision,
        "recall": lambda: recall,
        "accuracy": lambda: (hits + false_alarms[-1] - false_alarms) / (hits[-1] + false_alarms[-1]),
        "balanced_accuracy": lambda: (recall + 1 - false_alarms / false_alarms[-1]) / 2,
    }
    values = metrics[metric]()

    recalled = recall >= (min_recall or 0)
    allowed = recalled & (precision >= (min_precision or 0))
    if not allowed.any():
        condition = f" with min_recall={min_recall}" if min_recall else ""
        raise ValueError(
            f"No threshold reaches min_precision={min_precision}{condition}: the highest precision is "
            f"{precision[recalled].max():.4g}."
        )
    tied = np.flatnonzero(allowed & (values == values.max(where=allowed, initial=0)))
    best = tied[f1[tied].argmax()]
    cuts = _cuts_between(distinct)
    return TunedThreshold(
        float(cuts[best]),
        float(precision[best]),
        float(recall[best]),
        metric,
        float(values[best]),
        cuts,
        precision,
        recall,
    )


def _cuts_between(falling: Floats) -> Floats:
    """For probabilities the outer cuts stay within [0, 1], unless a score of 0 must be positive."""
    top, bottom = falling[0], falling[-1]
    probabilities = bottom >= 0 and top <= 1
    below = 0.0 if probabilities and bottom > 0 else np.nextafter(bottom - 1e-9, -np.inf)
    ends = np.concatenate([[1.0 if probabilities else top + 1], falling, [below]])
    halves, upper, lower = ends / 2, ends[:-1], ends[1:]
    middle: Floats = halves[:-1] + halves[1:]
    np.copyto(middle, lower, where=(middle >= upper) | (middle < lower))
    return middle
