"""Learning and validation curves."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_random_state, indexable

from lineal._analysis import diagnosis as _diagnosis
from lineal._data.features import as_table, read_features
from lineal._data.read import read_local
from lineal._data.rows import LocalRows
from lineal._estimators.base import Classifier
from lineal._estimators.exact import ExactModel
from lineal._fit import report as _report
from lineal._fit.exact import Solver, solve_path
from lineal._problem import targets as _targets
from lineal._problem.family import SMALLEST_LOG_PROBABILITY, Gaussian
from lineal._runtime.types import Array, Data, Floats, is_dask
from lineal._selection import folds as _folds
from lineal._selection.errors import mean_errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass
class LearningCurve:
    """Errors, sizes × folds, against the number of training rows."""

    train_sizes: Array
    train_errors: Floats = field(repr=False)
    validation_errors: Floats = field(repr=False)
    metric: str
    _experiment: "_Experiment" = field(repr=False)

    @cached_property
    def diagnosis(self) -> str:
        """One of "high bias", "high variance" and "good fit"; found from X and y when first read."""
        return self._experiment.diagnose(
            self.train_sizes[-1], self.train_errors[-1].mean(), self.validation_errors[-1].mean()
        )

    @property
    def advice(self) -> str:
        return _diagnosis.ADVICE[self.diagnosis]

    def __getstate__(self) -> dict[str, Any]:
        """With the diagnosis, and without the rows that it comes from."""
        return {"diagnosis": self.diagnosis} | {k: v for k, v in self.__dict__.items() if k != "_experiment"}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from lineal import plot  # Matplotlib is optional

        return plot.learning_curve(self, ax)


@dataclass
class ValidationCurve:
    """Errors, values × folds, against one parameter."""

    param_name: str
    param_range: Array
    train_errors: Floats = field(repr=False)
    validation_errors: Floats = field(repr=False)
    metric: str

    @property
    def best(self) -> Any:
        """The value of least mean validation error."""
        return self.param_range.tolist()[int(self.validation_errors.mean(axis=1).argmin())]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from lineal import plot  # Matplotlib is optional

        return plot.validation_curve(self, ax)


class _Experiment:
    """Trains an estimator on subsets of the rows."""

    def __init__(
        self, estimator: Any, X: Data, y: Data, sample_weight: Data, offset: Data, cv: Any, groups: Data
    ) -> None:
        if is_dask(X):
            raise TypeError("Learning and validation curves take no Dask input. Use a sample that fits in memory.")
        if sparse.issparse(X):
            read_features(X, 1, to_predict=True)  # SciPy's converters trust the indices
        self.estimator, self.classifier = clone(estimator), is_classifier(estimator)
        self.folds = cv if groups is None and isinstance(cv, Integral) else 5 if cv is None else None
        self.X, self.y = indexable(as_table(X), _targets.as_array(y, "y"))
        self.weights = _targets.read_weights(sample_weight, len(self.y))
        self.offset = None if offset is None else _targets.read_offset(offset, len(self.y))
        self.codes = _targets.read_labels(self.y, len(self.y))[1] if self.classifier else None
        self.splits = _folds.split(
            cv, self.X, self.y if self.codes is None else self.codes, classifier=self.classifier, groups=groups
        )
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        self.family = last._family() if isinstance(last, ExactModel) else None
        if self.family is not None:
            self.metric = self.family.metric
        elif self.classifier:
            self.metric = "log loss" if hasattr(estimator, "predict_proba") else "error rate"
        else:
            self.metric = Gaussian.metric

    def read(self, model: ExactModel) -> LocalRows:
        rows = model._read(self.X, self.y, self.weights, self.offset, model._begin()[1], balanced=False)
        assert isinstance(rows, LocalRows)
        if isinstance(model, Classifier):
            model._check_threshold(len(rows.family.classes))
        return rows

    def nested_errors(self, estimator: Any, sizes: Array | None, progress: Callable[[], Any]) -> Floats:
        """Training and validation errors × sizes × folds, on the leading rows of each training set."""
        errors = np.empty((2, 1 if sizes is None else len(sizes), len(self.splits)))
        fits = (
            self._in_place(clone(estimator), sizes)
            if isinstance(estimator, ExactModel)
            else self._copied(estimator, sizes)
        )
        for place, pair in enumerate(fits):
            errors[:, place % errors.shape[1], place // errors.shape[1]] = pair
            progress()
        return errors

    def _in_place(self, model: ExactModel, sizes: Array | None) -> Any:
        whole, problem = self.read(model), model._problem()
        cuts = [[0, len(train)] if sizes is None else [0, *sizes] for train, _ in self.splits]
        parts = []
        for (train, test), ends in zip(self.splits, cuts, strict=True):
            parts += [whole.subset(test), *(whole.subset(train[start:end]) for start, end in pairwise(ends))]
        pieces = iter(_folds.summarised(whole, parts))
        for (train, _), ends in zip(self.splits, cuts, strict=True):
            held, summary, theta = next(pieces), None, None
            for end in ends[1:]:
                if (added := next(pieces).summary) is not None:
                    summary = added if summary is None else summary.merged(added, whole.threads)
                chosen = train[:end] if summary is not None else np.sort(train[:end])
                plain = replace(whole.subset(chosen), summary=summary)
                rows = plain if (weighted := whole.balanced(chosen)) is whole else weighted.subset(chosen)
                _folds.require_weight([rows, held])
                solver = Solver(problem, rows, refine=False)
                solver.start_from(None if rows.family.has_moments else theta)
                theta = solve_path([solver], [problem])[0][0].theta
                yield mean_errors(plain, theta[None])[0], mean_errors(held, theta[None])[0]

    def _copied(self, estimator: Any, sizes: Array | None) -> Any:
        step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        given = {"sample_weight": self.weights, "offset": self.offset}
        for train, test in self.splits:
            held = _safe_indexing(self.X, test)
            for size in [len(train)] if sizes is None else sizes:
                chosen = train[:size]
                X = _safe_indexing(self.X, chosen)
                options = {step + name: values[chosen] for name, values in given.items() if values is not None}
                model = clone(estimator).fit(X, self.y[chosen], **options)
                yield self._error(model, X, chosen), self._error(model, held, test)

    def _error(self, model: Any, X: Data, rows: Array) -> float:
        y, weights = self.y[rows], None if self.weights is None else self.weights[rows]
        if self.family is not None and self.metric not in ("log loss", Gaussian.metric):  # a pipeline's last step
            last, offset = model[-1], None if self.offset is None else self.offset[rows]
            scored = read_local(
                model[:-1].transform(X) if len(model) > 1 else X, y, weights, offset, self.family, 1, every_column=True
            )
            return float(mean_errors(scored, last._theta()[None])[0])
        if self.metric == "log loss":
            own = (model.predict_proba(X) * (y.reshape(-1, 1) == model.classes_)).sum(axis=1)
            losses = -np.log(np.maximum(own, np.exp(SMALLEST_LOG_PROBABILITY)))
        elif self.classifier:
            losses = model.predict(X) != y.ravel()
        else:
            losses = np.square(np.reshape(model.predict(X), y.shape) - y.astype(float)).reshape(len(y), -1).mean(axis=1)
        return float(np.average(losses, weights=weights))

    def diagnose(self, size: int, train: float, validation: float) -> str:
        """From the errors at the largest size. Folds of neighbouring rows would mistake sorted data for variance,
        so unless the user chose the splits, those errors are found again on mixed ones."""
        y = self.y if self.codes is None else self.codes
        order = _diagnosis.mixed_order(self.X, y, self.weights)
        if self.folds is not None:
            mixed = copy(self)
            pairs = _folds.split(self.folds, order, y[order], classifier=self.classifier)
            mixed.splits = [(order[own], np.sort(order[test])) for own, test in pairs]
            train, validation = mixed.nested_errors(self.estimator, np.array([size]), lambda: None).mean(axis=(1, 2))
        if _diagnosis.is_perfect(validation, y, self.metric):
            return "good fit"
        flexible = _diagnosis.flexible_error(
            self.estimator, self.X, self.y, self.weights, self.offset, order, self.metric
        )
        return _diagnosis.diagnose(train, validation, flexible)

    def shuffle(self, random_state: Any) -> None:
        """Puts each training set in one shared random order, in which every prefix is stratified."""
        order = check_random_state(random_state).permutation(len(self.y))
        for place, (train, test) in enumerate(self.splits):
            shuffled = order.repeat(np.bincount(train, minlength=len(order))[order])
            if self.codes is not None:
                shuffled = shuffled[np.argsort(self.codes[shuffled], kind="stable")]
                counts = np.bincount(self.codes[shuffled])
                progress = np.concatenate([np.arange(count) / max(count, 1) for count in counts])
                shuffled = shuffled[np.argsort(progress, kind="stable")]
            self.splits[place] = shuffled, test


def _absolute_sizes(train_sizes: Any, most: int) -> Array:
    sizes = np.asarray(train_sizes)
    limit = 1 if sizes.dtype.kind == "f" else most
    if (
        sizes.ndim != 1
        or sizes.dtype.kind not in "fiu"
        or not len(sizes)
        or not (sizes.min() > 0 and sizes.max() <= limit)
    ):
        raise ValueError(f"train_sizes must be fractions in (0, 1] or counts in (0, {most}]; got {train_sizes!r}.")
    return np.unique(np.clip((sizes * most).astype(int), 1, most) if sizes.dtype.kind == "f" else sizes)


def learning_curve(
    estimator: Any,
    X: Data,
    y: Data,
    train_sizes: Any = (0.1, 0.325, 0.55, 0.775, 1.0),
    cv: Any = 5,
    shuffle: bool = True,
    random_state: Any = None,
    *,
    sample_weight: Data = None,
    offset: Data = None,
    groups: Data = None,
    verbose: bool = False,
) -> LearningCurve:
    """Training and validation errors as the training set grows, and what they say about the model.

    Parameters
    ----------
    estimator : any regressor or classifier, or a `Pipeline`
        lineal's squared-loss estimators get every point from one pass over tall data.
    train_sizes : fractions of a fold's training rows, or counts
    shuffle : bool
        Take nested random subsets, stratified for classes. Otherwise take each fold's leading rows.
    offset : array, optional
        For an estimator whose `fit` takes one.
    """
    experiment = _Experiment(estimator, X, y, sample_weight, offset, cv, groups)
    sizes = _absolute_sizes(train_sizes, len(experiment.splits[0][0]))
    if shuffle:
        experiment.shuffle(random_state)
        if experiment.codes is not None:
            sizes = np.unique(np.maximum(sizes, experiment.codes.max() + 1))
    with _report.counting_fits(estimator, len(sizes) * len(experiment.splits), verbose) as advance:
        train, validation = experiment.nested_errors(estimator, sizes, advance)
    return LearningCurve(sizes, train, validation, experiment.metric, experiment)


def validation_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    param_name: str,
    param_range: Any,
    cv: Any = 5,
    sample_weight: Data = None,
    offset: Data = None,
    groups: Data = None,
    verbose: bool = False,
) -> ValidationCurve:
    """Training and validation errors over the values of one parameter, such as `degree`, `alpha` or `C`."""
    experiment, values = _Experiment(estimator, X, y, sample_weight, offset, cv, groups), np.asarray(param_range)
    if values.ndim != 1 or not len(values):
        raise ValueError("param_range must be a list of at least one value.")
    models = [clone(estimator).set_params(**{param_name: value}) for value in values.tolist()]
    errors = np.empty((2, len(values), len(experiment.splits)))
    with _report.counting_fits(estimator, errors[0].size, verbose) as advance:
        if isinstance(estimator, ExactModel) and param_name in ("alpha", "C"):
            for model in models:
                model._begin()
            model = models[int(values.argmax())]
            whole = experiment.read(model)
            folds = _folds.make_folds(whole, experiment.splits)[1]
            for f, _, places, path in _folds.walk_folds(model._problem(), folds, [None], values[None] * 1.0, verbose):
                plain = whole.subset(experiment.splits[f][0]) if experiment.classifier else folds[f].train
                for side, rows in enumerate((plain, folds[f].test)):
                    errors[side, places, f] = mean_errors(rows, np.array([result.theta for result in path]))
                advance(len(places))
        else:
            for place, model in enumerate(models):
                errors[:, place] = experiment.nested_errors(model, None, advance)[:, 0]
    return ValidationCurve(param_name, values, errors[0], errors[1], experiment.metric)
