"""The rows that an estimator trains on, and the solvers that they give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from lineal import _targets
from lineal._features import Features, explain_non_finite, read_features
from lineal._native import core
from lineal._types import Array, Data, Floats


@dataclass
class Rows:
    """What estimators know of training data, wherever it is: at the least, its moments."""

    features: Features
    threads: int
    weight: float  # the total
    target_shape: tuple[int, ...] = ()  # of one row's y
    classes: Array = field(default_factory=lambda: np.empty(0))
    summary: core.Moments | None = None
    basis: Any = None  # of the monomials, if the features are a polynomial's

    def regression(self, options: core.Options, basis: Floats | None = None) -> core.Regression:
        return core.Regression(None, self.moments(), options, basis)

    def classification(self, loss: core.Loss, options: core.Options) -> core.Solver:
        raise NotImplementedError

    def moments(self) -> core.Moments:
        """With a root, so that they merge without loss."""
        assert self.summary is not None
        return self.summary

    def pilot(self, model: Any) -> Floats | None:
        """Parameters to start from, where the solvers cannot find such themselves."""
        return None

    def pass_cycles(self) -> float:
        """Roughly, of one gradient."""
        return self.features.cols**2

    def variances(self) -> Floats:
        return self.moments().squares(True)[: self.features.cols] / self.weight

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        """Merges `task(rows, *arguments)` of each part of the rows that is in one process."""
        raise NotImplementedError

    def as_penalised(self) -> "Rows":
        """With the columns that a penalty applies to: a polynomial's raw monomials."""
        if self.basis is None or self.basis.is_raw:
            return self
        raw = self.basis.raw_moments(self.moments())
        return Rows(self.features, self.threads, self.weight, self.target_shape, summary=raw)

    def explain(self) -> ValueError:
        return ValueError("The sums overflow: a value is too large. Rescale the data, or the weights.")

    def explaining(self) -> Self:
        """A context in which the kernels' complaints about this data are put into words."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, core.NonFinite):
            raise self.explain() from None
        if isinstance(error, core.Underflow):
            column = self.features.describe(int(str(error)))
            raise ValueError(
                f"The values in {column} of X are too small: their squares underflow. Rescale it."
            ) from None


@dataclass(kw_only=True)
class LocalRows(Rows):
    y: Array  # targets or class numbers, for every row of X
    weights: Floats | None
    dataset: core.Dataset
    indices: Array | None = None  # of these rows in X, if they are not all

    def regression(self, options: core.Options, basis: Floats | None = None) -> core.Regression:
        return core.Regression(self.dataset, self.summary, options, basis)

    def classification(self, loss: core.Loss, options: core.Options) -> core.Solver:
        return core.Classification(self.dataset, loss, options)

    def moments(self) -> core.Moments:
        with self.explaining():
            return core.read_moments(self.dataset, True, self.threads)

    def explain(self) -> ValueError:
        return explain_non_finite(self.features, self.y)

    def pass_cycles(self) -> float:
        outputs = len(self.classes) if len(self.classes) > 2 else self.y[0].size
        return self.dataset.pass_cycles(outputs) if self.summary is None else super().pass_cycles()

    def variances(self) -> Floats:
        with self.explaining():
            return self.dataset.statistics(self.threads).variance

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        return task(self, *arguments)

    def own_targets(self) -> Array:
        return self.y if self.indices is None else self.y[self.indices]

    def own_weights(self) -> Floats | None:
        return self.weights if self.indices is None or self.weights is None else self.weights[self.indices]

    def subset(self, rows: Array) -> Self:
        """Some of X's rows, read in place."""
        dataset = self.dataset.subset(rows)
        return replace(self, dataset=dataset, weight=dataset.weight, summary=None, indices=rows)

    def reweighted(self, weights: Floats | None) -> Self:
        dataset = core.Dataset(self.features.source, self.y, weights)
        return replace(self, weights=weights, dataset=dataset, weight=dataset.weight, summary=None)

    def with_class_weight(self, class_weight: str | Mapping[Any, float] | None, rows: Array | None = None) -> Self:
        """Balances, if asked to, by the classes' totals over `rows`."""
        if class_weight is None:
            return self
        factors = _targets.class_factors(class_weight, self.classes, self.class_totals(rows))[self.y]
        return self.reweighted(factors if self.weights is None else factors * self.weights)

    def class_totals(self, rows: Array | None = None) -> Floats:
        chosen = slice(None) if rows is None else rows
        weights = None if self.weights is None else self.weights[chosen]
        return np.bincount(self.y[chosen], weights, len(self.classes)).astype(float)


def local_rows(features: Features, y: Array, weights: Floats | None, threads: int, **known: Any) -> LocalRows:
    dataset = core.Dataset(features.source, y, weights)
    return LocalRows(features, threads, dataset.weight, y.shape[1:], y=y, weights=weights, dataset=dataset, **known)


def _read_columns(X: Data, threads: int, every_column: bool) -> Features:
    features = read_features(X, threads)
    return features if every_column else features.without_empty_columns(threads)


def read_regression(
    X: Data, y: Data, sample_weight: Data, threads: int, *, batch: bool = False, every_column: bool = False
) -> LocalRows:
    """A `batch` of a stream may have no weight."""
    features = _read_columns(X, threads, every_column)
    targets = _targets.read_targets(y, features.rows)
    return local_rows(features, targets, _targets.read_weights(sample_weight, features.rows, allow_zero=batch), threads)


def read_classification(
    X: Data,
    y: Data,
    sample_weight: Data,
    class_weight: str | Mapping[Any, float] | Callable[[Array], Any] | None,
    threads: int,
    *,
    every_column: bool = False,
) -> LocalRows:
    """`class_weight` may be a function that gives it from the classes."""
    features = _read_columns(X, threads, every_column)
    classes, codes = _targets.read_labels(y, features.rows)
    weights = _targets.read_weights(sample_weight, features.rows)
    rows = local_rows(features, codes, weights, threads, classes=classes)
    rows = rows.with_class_weight(class_weight(classes) if callable(class_weight) else class_weight)
    _targets.require_two_classes(classes, None if rows.weights is None else rows.class_totals())
    return rows
