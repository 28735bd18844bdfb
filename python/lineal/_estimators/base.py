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

from lineal._data.features import Features, as_table, explain_non_finite, read_features
from lineal._fit.report import FitReport
from lineal._problem import parameters
from lineal._problem import scores as _scores
from lineal._problem import targets as _targets
from lineal._problem.family import Categorical, Family
from lineal._runtime import stored
from lineal._runtime.native import CLASS_PLACE, LOG_PROBABILITIES, PROBABILITIES, SCORES, core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats, is_dask, is_readable

CLASS, MEAN = 4, 5  # beside the native responses: the label in `CLASS_PLACE`, and the inverse link of the scores

# Fitted attributes that only some fits set.
_OCCASIONAL = ("feature_names_in_", "_mixed_labels_", "rank_", "_spectrum_", "path_", "cv_results_")


class RowView(NamedTuple):
    """Some rows of an X that has been read, to predict without copying them."""

    dataset: core.Dataset


class LinearModel(BaseEstimator):
    _rules: ClassVar[dict[str, parameters.Rule]] = parameters.RULES
    _scored_response = SCORES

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
        return stored.to_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(stored.from_state(state))

    # A copy stays in this process, so unlike a pickle it may keep the sums that `fit` left.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(stored.from_state(deepcopy(stored.to_state(self.__dict__, with_sums=True), memo)))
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
                parameters.check(kind.__name__, name, value, rule)
        return started, thread_count(self.n_jobs)

    def _family(self) -> Family:
        """Before it has read y."""
        raise NotImplementedError

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        """The attributes that prediction needs."""
        raise NotImplementedError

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

    def _respond(self, X: Data, response: int, offset: Data = None) -> Any:
        """A model that takes an `offset` adds it itself; it only passes through here on its way to Dask."""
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
            from lineal._data.dask import respond_lazily

            return respond_lazily(self, X, response, offset)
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

    def _score_statistics(
        self, X: Data, y: Data, sample_weight: Data, offset: Data, *, part: bool = False
    ) -> tuple[int, Any]:
        """The number of rows, and statistics that merge with those of other parts of the data."""
        found = self._respond(X, self._scored_response)
        return len(found), self._statistics(
            found, y, _targets.read_weights(sample_weight, len(found), allow_zero=part), offset
        )

    def _statistics(self, responses: Array, y: Data, weights: Floats | None, offset: Data) -> dict[str, Any]:
        raise NotImplementedError

    def _score_of(self, statistics: dict[str, Any], rows: int) -> float:
        raise NotImplementedError

    def _score(self, X: Data, y: Data, sample_weight: Data, offset: Data = None) -> float:
        if is_dask(X):
            from lineal._data.dask import score_statistics

            rows, statistics = score_statistics(self, X, y, sample_weight, offset)
        else:
            rows, statistics = self._score_statistics(X, y, sample_weight, offset)
        return self._score_of(statistics, rows)


@cache
def _checked_parameters(kind: Any) -> list[tuple[str, Any, parameters.Rule]]:
    """Each one's name, its default, which needs no check, and its rule."""
    own = signature(kind).parameters
    return [(name, own[name].default, rule) for name, rule in kind._rules.items() if name in own]


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Data) -> Any:
        """Predict the targets of each row; lazily, for Dask input."""
        return self._respond(X, SCORES)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², of the predictions."""
        return self._score(X, y, sample_weight)

    def _statistics(self, responses: Array, y: Data, weights: Floats | None, offset: Data) -> dict[str, Any]:
        return _scores.misses(responses, y, weights, thread_count(self.n_jobs))

    def _score_of(self, statistics: dict[str, Any], rows: int) -> float:
        return _scores.r2_of_misses(statistics, rows)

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
    _scored_response = CLASS_PLACE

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

    def _statistics(self, responses: Array, y: Data, weights: Floats | None, offset: Data) -> dict[str, Any]:
        return _scores.hits(self.classes_, responses, y, weights)

    def _score_of(self, statistics: dict[str, Any], rows: int) -> float:
        return float(statistics["mean"][0])

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        assert isinstance(family, Categorical)
        self._check_threshold(len(family.classes))
        return {"classes_": family.classes, "coef_": coef, "intercept_": intercept, "_one_vs_rest": family.one_vs_rest}

    def _check_threshold(self, classes: int) -> None:
        if self.threshold == 0.5:
            return
        parameters.check(type(self).__name__, "threshold", self.threshold, self._rules["threshold"])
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
