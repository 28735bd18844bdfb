"""What all estimators share: prediction, and the stored form of a fitted model."""

from copy import deepcopy
from functools import cache
from inspect import signature
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lineal import _parameters, _scores, _stored, _targets
from lineal._features import Features, as_table, explain_non_finite, is_dask, is_readable, read_features
from lineal._native import core
from lineal._report import FitReport
from lineal._threads import thread_count
from lineal._types import Array, Data, Floats

# The responses of cpp/model/predict.hpp.
SCORES, PROBABILITIES, LOG_PROBABILITIES, CLASS_PLACE = range(4)
CLASS = 4  # the label in that place

# Fitted attributes that only some fits set.
_OCCASIONAL = ("feature_names_in_", "_mixed_labels_", "rank_", "_spectrum_", "path_", "cv_results_")


class RowView(NamedTuple):
    """Some rows of an X that has been read, to predict without copying them."""

    dataset: core.Dataset


class LinearModel(BaseEstimator):
    _rules: ClassVar[dict[str, _parameters.Rule]] = _parameters.RULES

    coef_: Array
    intercept_: Any
    n_features_in_: int
    report_: FitReport
    n_jobs: int | None
    fit_intercept: bool

    def _set_parameters(self, arguments: dict[str, Any]) -> None:
        """From a constructor's `locals()`."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    def __getstate__(self) -> dict[str, Any]:
        return _stored.to_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_stored.from_state(state))

    # A copy stays in this process, so unlike a pickle it may keep the sums that `fit` left.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(_stored.from_state(deepcopy(_stored.to_state(self.__dict__, with_sums=True), memo)))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _begin(self) -> tuple[float, int]:
        """Checks the parameters; returns the time and the number of threads."""
        started = perf_counter()
        values = self.__dict__
        kind: type = type(self)
        for name, default, rule in _checked_parameters(kind):
            if (value := values.get(name, default)) is not default:
                _parameters.check(kind.__name__, name, value, rule)
        return started, thread_count(self.n_jobs)

    def _store(self, features: Features, fitted: dict[str, Any]) -> Self:
        """Replaces the fitted state in one step, so that a failed fit leaves the earlier model."""
        features = features.original or features
        fitted["n_features_in_"] = features.cols
        if (names := features.text_names) is not None:
            fitted["feature_names_in_"] = names
        elif (labels := features.mixed_labels) is not None:
            fitted["_mixed_labels_"] = labels
        kept = {k: v for k, v in self.__dict__.items() if k not in _OCCASIONAL}
        self.__dict__ = kept | fitted
        return self

    def _plain(self, kind: "type[LinearModel]", **overrides: Any) -> Any:
        """A quiet estimator of another kind, with the parameters that we share."""
        shared = {name: self.__dict__[name] for name in kind._get_param_names() if name in self.__dict__}
        return kind(**shared | {"verbose": False} | overrides)

    def _feature_names(self) -> list[str]:
        return list(self.__dict__.get("feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))

    def _coefficient_names(self, features: Any = None) -> list[str]:
        return self._feature_names() if features is None else list(features)

    def _dense_coef(self) -> Array:
        coef: Any = self.coef_
        return coef if type(coef) is np.ndarray else np.asarray(coef.toarray() if sparse.issparse(coef) else coef)

    def _theta(self) -> Floats:
        """The parameters, outputs × (features + 1), with the intercept last."""
        coef = np.atleast_2d(self._dense_coef())
        theta = np.empty((len(coef), coef.shape[1] + 1), order="F")
        theta[:, :-1], theta[:, -1] = coef, self.intercept_
        return theta

    def _check_like_fit(self, X: Data, features: Features) -> None:
        """Raises or warns, in scikit-learn's words, if the columns are not those of the fit."""
        names = self.__dict__.get("feature_names_in_")
        if features.names is not None and (labels := self.__dict__.get("_mixed_labels_")) is not None:
            if labels != features.mixed_labels:
                raise ValueError(f"X must have the columns of the fit, in the same order: {', '.join(labels)}.")
        elif features.text_names is not None if names is None else features.names != names.tolist():
            validate_data(self, as_table(X), reset=False, skip_check_array=True)
        expected = self.__dict__.get("n_features_in_", features.cols)
        if features.cols != expected:
            raise ValueError(
                f"X has {features.cols} features, but {type(self).__name__} is expecting {expected} features as input."
            )

    def _respond(self, X: Data, response: int) -> Any:
        state = self.__dict__
        if "coef_" not in state:
            check_is_fitted(self)
        threads = thread_count(self.n_jobs)
        source: Array | core.Source
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == state.get("n_features_in_")
            and len(X)
            and "feature_names_in_" not in state
            and is_readable(X)
        ):
            source = X
        elif type(X) is RowView:
            return self._respond_to(X.dataset, response, threads)
        elif is_dask(X):
            from lineal._dask import respond_lazily

            return respond_lazily(self, X, response)
        else:
            features = read_features(X, threads, to_predict=True)
            self._check_like_fit(X, features)
            source = features.source
        try:
            return self._respond_to(source, response, threads)
        except core.NonFinite:
            raise explain_non_finite(read_features(X, threads)) from None

    def _respond_to(self, source: "Array | core.Source | core.Dataset", response: int, threads: int) -> Array:
        raise NotImplementedError

    def _score_statistics(self, X: Data, y: Data, sample_weight: Data, *, part: bool = False) -> tuple[int, Any]:
        """The number of rows, and statistics that merge with those of other parts of the data."""
        classes = self.__dict__.get("classes_")
        found = self._respond(X, SCORES if classes is None else CLASS_PLACE)
        weights = _targets.read_weights(sample_weight, len(found), allow_zero=part)
        if classes is None:
            return len(found), _scores.misses(found, y, weights, thread_count(self.n_jobs))
        return len(found), _scores.hits(classes, found, y, weights)

    def _score(self, X: Data, y: Data, sample_weight: Data) -> float:
        if is_dask(X):
            from lineal._dask import score_statistics

            rows, statistics = score_statistics(self, X, y, sample_weight)
        else:
            rows, statistics = self._score_statistics(X, y, sample_weight)
        return _scores.score(statistics, rows)


@cache
def _checked_parameters(kind: Any) -> list[tuple[str, Any, _parameters.Rule]]:
    """Each one's name, its default, which needs no check, and its rule."""
    parameters = signature(kind).parameters
    return [(name, parameters[name].default, rule) for name, rule in kind._rules.items() if name in parameters]


def in_precision_of(features: Features, theta: Floats) -> Array:
    """As float32 if X is, and that can hold the values."""
    return theta.astype(np.float32) if features.single and np.abs(theta).max() < np.finfo(np.float32).max else theta


def narrowest(values: Floats) -> Array:
    """As float32, if that changes nothing."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if (single == values).all() else values


def split_theta(theta: Array, features: Features) -> tuple[Array, Array]:
    """`coef_` and `intercept_`, laid out as the kernels read them for such an X."""
    coef = theta[:, :-1].copy(order="F" if features.is_sparse else "C")
    if features.single and coef.dtype != np.float32:  # it may be only the intercept that needs float64
        coef = narrowest(coef)
    return features.widened(coef), theta[:, -1].copy()


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Data) -> Any:
        """Predict the targets of each row; lazily, for Dask input."""
        return self._respond(X, SCORES)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², of the predictions."""
        return self._score(X, y, sample_weight)

    def _respond_to(self, source: "Array | core.Source | core.Dataset", response: int, threads: int) -> Array:
        coef = self._dense_coef()
        flat = coef.ndim == 1 or coef is not self.coef_
        return core.predict(source, coef, self.intercept_, SCORES, False, flat, threads)


class SparseCoefficients(LinearModel):
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which makes a pickle of an L1 model smaller."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again, which predicts faster."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self


class Classifier(ClassifierMixin, SparseCoefficients):
    classes_: Array
    threshold: float = 0.5
    _one_vs_rest: bool = False  # as fitted

    def decision_function(self, X: Data) -> Any:
        """The score of each class, or with two classes the log-odds of the second."""
        return self._respond(X, SCORES)

    def predict_proba(self, X: Data) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return self._respond(X, PROBABILITIES)

    def predict_log_proba(self, X: Data) -> Any:
        """The logarithm of each class's probability, finite even where that rounds to 0."""
        return self._respond(X, LOG_PROBABILITIES)

    def predict(self, X: Data) -> Any:
        """The likeliest class; with two, the second where its probability exceeds `threshold`."""
        return self._respond(X, CLASS)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy of the predictions."""
        return self._score(X, y, sample_weight)

    def _check_threshold(self, classes: int) -> None:
        if self.threshold == 0.5:
            return
        _parameters.check(type(self).__name__, "threshold", self.threshold, self._rules["threshold"])
        if classes != 2 or not hasattr(self, "predict_proba"):
            reason = f"there are {classes} classes" if classes != 2 else "this loss gives none"
            raise ValueError(
                f"threshold cuts the probability of the second of two classes, and {reason}. Leave it 0.5."
            )

    def _respond_to(self, source: "Array | core.Source | core.Dataset", response: int, threads: int) -> Array:
        if response == CLASS:
            return self.classes_.take(self._respond_to(source, CLASS_PLACE, threads))
        if response == CLASS_PLACE and self.threshold != 0.5:
            self._check_threshold(len(self.classes_))
            positive = self._respond_to(source, PROBABILITIES, threads)[:, 1] > np.float64(self.threshold)
            return positive.astype(np.intp)
        return core.predict(source, self._dense_coef(), self.intercept_, response, self._one_vs_rest, True, threads)
