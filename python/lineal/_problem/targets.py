"""Reads y, the weights and the offset."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats, is_dask, is_readable


def as_array(values: Data, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    if values is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_dask(values):
        raise TypeError(f"{name} is a Dask collection but X is not. Call .compute() on it.")
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, but dense data is required. Use '.toarray()'.")
    if np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values.")
    return np.asarray(values)


def non_finite_error(name: str, place: str, value: float) -> ValueError:
    if np.isnan(value):
        return ValueError(f"Input {name} contains NaN, at {place}. Impute or drop missing values first.")
    if np.isinf(value):
        return ValueError(f"Input {name} contains infinity, at {place}.")
    return ValueError(
        f"The sums overflow: a value is too large. The largest in the data is {value:.3g}, in {name} at "
        f"{place}. Rescale the data, or the weights."
    )


def explain_non_finite(y: Array, name: str = "y") -> ValueError:
    row, _, value = core.worst_entry(y)
    return non_finite_error(name, f"row {row}", value)


def _require_times(y: Array) -> None:
    if y.dtype.kind in "mM" and np.isnat(y).any():
        raise ValueError(f"Input y contains NaT, at row {np.argwhere(np.isnat(y))[0, 0]}. Drop missing values first.")


def require_rows(values: Array, rows: int, name: str) -> None:
    if values.ndim == 0 or len(values) != rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {rows} rows and {name} "
            f"has {len(values) if values.ndim else 'none'}."
        )


def as_one_column(y: Array) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
            "(n_samples, ), for example using ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    return y


def read_targets(y: Data, rows: int) -> Array:
    y = as_array(y, "y")
    require_rows(y, rows, "y")
    if not (y.ndim <= 2 and is_readable(y) and 0 not in y.shape[1:]):
        _require_times(y)
        try:
            y = check_array(y, dtype=float, ensure_2d=False, ensure_min_samples=0, input_name="y")
        except (TypeError, ValueError) as error:
            raise ValueError(f"y must be real numbers, in one or two dimensions: {error}") from error
    targets: Array = y
    return targets


def read_labels(y: Data, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them."""
    y = as_array(y, "y")
    require_rows(y, rows, "y")
    y = as_one_column(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if y.dtype.kind in "OT":  # NumPy's searchsorted misreads long strings of StringDType
        return _read_objects(y)
    if y.dtype.kind in "fiub" and rows:
        lowest, highest = y.min().item(), y.max().item()
        if not np.isfinite(highest - lowest):
            raise ValueError(f"Input y contains {'NaN' if np.isnan(y).any() else 'infinity'}.")
        if lowest >= -(2**30) and highest < min(2**30, lowest + 65536):  # counting beats sorting
            codes = y.astype(np.int32)
            _require_whole(y.dtype.kind != "f" or np.array_equal(codes, y))
            if lowest:
                codes -= int(lowest)
            present = np.bincount(codes) > 0 if highest - lowest > 1 else np.ones(int(highest - lowest) + 1, bool)
            classes = (np.flatnonzero(present) + int(lowest)).astype(y.dtype)
            return classes, codes if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[codes]
    _require_times(y)
    classes = np.sort(np.unique_values(y))
    _require_whole(y.dtype.kind != "f" or np.array_equal(classes, np.trunc(classes)))
    return classes, np.asarray(np.searchsorted(classes, y), dtype=np.int32)


def label_places(y: Data, rows: int, classes: Array) -> tuple[Array, list[Any]]:
    """Each row's place among `classes` or else -1, and the labels that have none."""
    present, codes = read_labels(y, rows)
    labels, place = present.tolist(), {label: code for code, label in enumerate(classes.tolist())}
    if labels != list(place):
        codes = np.array([place.get(label, -1) for label in labels], dtype=np.int32)[codes]
    return codes, [label for label in labels if label not in place]


def read_known_labels(y: Data, rows: int, classes: Array) -> Array:
    places, unknown = label_places(y, rows, classes)
    if unknown:
        raise ValueError(f"y has the labels {unknown}, which are not among the classes {classes.tolist()}.")
    return places


def _require_whole(whole: bool) -> None:
    if not whole:
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, and y has fractional values."
        )


def _read_objects(y: Array) -> tuple[Array, Array]:
    labels = y.tolist()
    distinct = set(labels)
    if any(label is None or (label == label) is False or type(label).__name__ == "NAType" for label in distinct):
        raise ValueError("Input y contains NaN or None.")
    _require_whole(all(label.is_integer() for label in distinct if isinstance(label, float)))
    try:
        classes = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"Unknown label type: the labels in y cannot be ordered ({error}).") from error
    place = {label: code for code, label in enumerate(classes)}
    return np.fromiter(classes, object), np.fromiter(map(place.__getitem__, labels), np.int32, len(labels))


def read_weights(sample_weight: Data, rows: int, *, allow_zero: bool = False) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights = np.asarray(as_array(sample_weight, "sample_weight"), dtype=float, order="C")
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar; sample_weight has shape {weights.shape}.")
    require_rows(weights, rows, "sample_weight")
    lowest, highest = weights.min(initial=0), weights.max(initial=0)
    if not np.isfinite(highest - lowest):
        raise ValueError("Input sample_weight contains NaN or infinity.")
    if lowest < 0:
        raise ValueError("Negative values in sample_weight: weights must be non-negative.")
    if highest == 0 and not allow_zero:
        raise ValueError("Sample weights must contain at least one non-zero number: sample_weight is all zero.")
    return weights


def refuse_offset(offset: Data) -> None:
    if offset is not None:
        raise ValueError("This estimator takes no offset.")


def read_offset(offset: Data, rows: int) -> Floats:
    """What is added to each row's score."""
    values = np.asarray(np.full(rows, offset) if isinstance(offset, Real) else as_array(offset, "offset"), dtype=float)
    if values.ndim != 1:
        raise ValueError(f"offset must be a number, or one for each row; it has the shape {values.shape}.")
    require_rows(values, rows, "offset")
    if not np.isfinite(values).all():
        raise explain_non_finite(values, "offset")
    return values


def class_factors(class_weight: str | Mapping[Any, float], classes: Array, totals: Floats) -> Floats:
    """The factor on each class's weights, given the classes' total weights."""
    if isinstance(class_weight, str):
        present = totals > 0
        balanced: Floats = totals.sum() / present.sum() / np.where(present, totals, np.inf)
        return balanced
    labels = classes.tolist()
    unknown, unnamed = set(class_weight) - set(labels), set(labels) - set(class_weight)
    if unknown and unnamed:
        raise ValueError(f"The classes, {sorted(unnamed)}, are not in class_weight, which names {list(unknown)}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=float)
    if not np.all((factors >= 0) & np.isfinite(factors)):
        raise ValueError("class_weight must be finite and non-negative.")
    return factors


def require_two_classes(classes: Array, totals: Array | None) -> None:
    present = classes if totals is None else classes[totals > 0]
    if len(present) < 2:
        counted = "" if len(present) == len(classes) else " with positive weight"
        raise ValueError(
            f"A classifier needs samples of at least 2 classes, but the data contains only one class{counted}: "
            f"{present.tolist()}."
        )
