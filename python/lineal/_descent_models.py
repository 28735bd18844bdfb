"""How gradient descent reads targets and classes, and shapes its results."""

from time import perf_counter
from typing import Any, Self

import numpy as np

from lineal import _targets
from lineal._base import Classifier, Regressor
from lineal._features import Features
from lineal._native import core
from lineal._online import OnlineModel
from lineal._solving import Solvers, cross_entropy_solvers
from lineal._training import LocalRows, local_rows, read_classification, read_regression
from lineal._types import Array, Data

_NO_CLASSES = np.empty(0)


class DescentRegressor(Regressor, OnlineModel):
    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int, *, every_column: bool) -> LocalRows:
        return read_regression(X, y, sample_weight, threads, every_column=every_column)

    def _read_validation(self, features: Features, y: Data, training: LocalRows) -> LocalRows:
        targets = _targets.read_targets(y, features.rows)
        if targets[0].size != training.y[0].size:
            raise ValueError("y_val must have as many targets as y.")
        return local_rows(features, targets, None, training.threads)

    def _loss(self, classes: Array, target_shape: tuple[int, ...], rows: LocalRows | None = None) -> core.Loss:
        return core.squared_loss(target_shape[0] if target_shape else 1)

    def _exact_solvers(self, rows: LocalRows, options: core.Options) -> Solvers | None:
        return Solvers(rows, [rows.regression(options)])

    def _shaped(self, coef: Array, intercept: Array, classes: Array, target_shape: tuple[int, ...]) -> dict[str, Any]:
        if target_shape:
            return {"coef_": coef, "intercept_": intercept}
        return {"coef_": coef[0], "intercept_": intercept[0]}

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """One pass over these rows, in order. The schedule carries on from the last call."""
        started = perf_counter()
        features, weights = self._read_batch(X, sample_weight)
        return self._partial_fit(features, _targets.read_targets(y, features.rows), weights, _NO_CLASSES, started)


class DescentClassifier(Classifier, OnlineModel):
    class_weight: Any
    multi_class = "ovr"

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int, *, every_column: bool) -> LocalRows:
        return read_classification(X, y, sample_weight, self._weight_of_rows, threads, every_column=every_column)

    def _weight_of_rows(self, classes: Array) -> Any:
        """The class weights that count in every output."""
        return self.class_weight

    def _read_validation(self, features: Features, y: Data, training: LocalRows) -> LocalRows:
        codes = _targets.read_known_labels(y, features.rows, training.classes)
        rows = local_rows(features, codes, None, training.threads, classes=training.classes)
        return rows.with_class_weight(self._weight_of_rows(rows.classes))

    def _loss(self, classes: Array, target_shape: tuple[int, ...], rows: LocalRows | None = None) -> core.Loss:
        self._check_threshold(len(classes))
        if len(classes) == 2:
            return core.sigmoid_loss(1, 1)
        return core.sigmoid_loss(len(classes), 0) if self.multi_class == "ovr" else core.softmax_loss(len(classes))

    def _exact_solvers(self, rows: LocalRows, options: core.Options) -> Solvers | None:
        return cross_entropy_solvers(rows, self.multi_class, options)

    def _shaped(self, coef: Array, intercept: Array, classes: Array, target_shape: tuple[int, ...]) -> dict[str, Any]:
        return {
            "classes_": classes,
            "coef_": coef,
            "intercept_": intercept,
            "_one_vs_rest": self.multi_class == "ovr",
        }

    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """One pass over these rows, in order. The first call must list all `classes`."""
        started = perf_counter()
        known = self.__dict__.get("classes_")
        if classes is not None:
            given = _targets.read_labels(classes, len(classes))[0]
            if known is not None and not np.array_equal(known, given):
                raise ValueError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
                )
            _targets.require_two_classes(known := given, None)
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        features, weights = self._read_batch(X, sample_weight)
        codes = _targets.read_known_labels(y, features.rows, known)
        if self.class_weight is not None:
            self._checked_settings(features)
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight 'balanced' is not supported for partial_fit, which cannot know the "
                    "classes' sizes. Pass a dict."
                )
        if self._weight_of_rows(known) is not None:
            factors = _targets.class_factors(self.class_weight, known, np.ones(len(known)))[codes]
            weights = factors if weights is None else factors * weights
        return self._partial_fit(features, codes, weights, known, started)
