"""R² and accuracy."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from lineal._problem import targets as _targets
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats


def r2(errors: Floats, variance: Floats) -> Floats:
    """Of each model, from its mean squared error on each target. A constant target gives 1 or 0."""
    scores: Floats = np.where(variance > 0, 1 - errors / np.where(variance > 0, variance, 1), errors == 0).mean(axis=1)
    return scores


def hits(classes: Array, predicted: Array, y: Data, weights: Floats | None) -> dict[str, Any]:
    """Statistics whose mean is the accuracy of the `predicted` places among `classes`."""
    places, unknown = _targets.label_places(y, len(predicted), classes)
    if unknown and isinstance(unknown[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"Mix of label input types (string and number): y has {unknown[0]!r}, and the classes are "
            f"{classes.tolist()}."
        )
    right = places == predicted
    weight = len(right) if weights is None else weights.sum()
    total = np.count_nonzero(right) if weights is None else np.einsum("i,i", weights, right)
    return {"weight": weight, "mean": np.array([total / weight if weight else 0.0]), "variance": np.zeros(1)}


def misses(predictions: Array, y: Data, weights: Floats | None, threads: int) -> dict[str, Any]:
    """The statistics of the targets and then of their residuals. Overwrites `predictions`."""
    rows = len(predictions)
    y, predictions = _targets.read_targets(y, rows).reshape(rows, -1), predictions.reshape(rows, -1)
    if y.shape != predictions.shape:
        raise ValueError(f"y has {y.shape[1]} targets, and the model predicts {predictions.shape[1]}.")
    with np.errstate(over="ignore"):
        residuals = np.subtract(y, predictions, dtype=float, out=predictions if predictions.dtype == float else None)
    try:
        parts = [core.Dataset(values, None, weights).statistics(threads).state() for values in (y, residuals)]
    except core.NonFinite:
        raise _targets.explain_non_finite(y) from None
    return parts[0] | {name: np.append(parts[0][name], parts[1][name]) for name in ("mean", "variance")}


def r2_of_misses(statistics: dict[str, Any], rows: int) -> float:
    mean, variance = statistics["mean"], statistics["variance"]
    targets = len(mean) // 2
    if rows < 2:
        warnings.warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning, stacklevel=5)
        return np.nan
    return float(r2((variance + mean**2)[None, targets:], variance[:targets])[0])
