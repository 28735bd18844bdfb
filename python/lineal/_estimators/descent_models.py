"""How gradient descent reads targets and classes, and shapes its results."""

from time import perf_counter
from typing import Any, Self

import numpy as np

from lineal._estimators.base import Classifier, Regressor
from lineal._estimators.online import OnlineModel
from lineal._problem import targets as _targets
from lineal._problem.family import Categorical, Family, Gaussian
from lineal._runtime.types import Array, Data

_GAUSSIAN = Gaussian()


class DescentRegressor(Regressor, OnlineModel):
    def _family(self) -> Family:
        return _GAUSSIAN

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        if family.shape:
            return {"coef_": coef, "intercept_": intercept}
        return {"coef_": coef[0], "intercept_": intercept[0]}

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """One pass over these rows, in order. The schedule carries on from the last call."""
        started = perf_counter()
        features, weights = self._read_batch(X, sample_weight)
        family, targets = _GAUSSIAN.read(y, features.rows)
        return self._partial_fit(features, targets, weights, family, started)


class DescentClassifier(Classifier, OnlineModel):
    class_weight: Any
    multi_class = "ovr"

    def _family(self) -> Categorical:
        return Categorical(self.multi_class == "ovr", self.class_weight)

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
        family = self._family().of_classes(known)
        codes = family.encode(y, features.rows)
        if self.class_weight is not None:
            self._checked_settings(features)
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight 'balanced' is not supported for partial_fit, which cannot know the "
                    "classes' sizes. Pass a dict."
                )
        if (factors := family.row_factors(codes, None)) is not None:
            weights = factors if weights is None else factors * weights
        return self._partial_fit(features, codes, weights, family, started)
