"""`fit` and `partial_fit` of every estimator that trains by gradient descent."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import nan
from operator import is_
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from lineal import _epochs, _targets
from lineal._base import Classifier, LinearModel, Regressor, make_report, split_theta
from lineal._epochs import Descent, History, Settings
from lineal._features import Features, read_features
from lineal._native import core
from lineal._parameters import read_penalty_weights
from lineal._report import FitReport, progress_bar
from lineal._threads import thread_count
from lineal._training import LocalRows, local_rows, read_classification, read_regression
from lineal._types import Array, Data, Floats

_UNCHECKED: Any = ((), (), -1, None, None)


class DescentModel(LinearModel):
    """A subclass gives its settings, reads the data, and names its loss."""

    random_state: Any
    warm_start: bool
    verbose: bool | int
    _stream: core.Stream | None = None
    _updates: int = 0

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int) -> LocalRows:
        raise NotImplementedError

    def _read_validation(self, features: Features, y: Data, training: LocalRows) -> LocalRows:
        raise NotImplementedError

    def _loss(self, classes: Array, target_shape: tuple[int, ...]) -> core.Loss:
        raise NotImplementedError

    def _shaped(self, coef: Array, intercept: Array, classes: Array, target_shape: tuple[int, ...]) -> dict[str, Any]:
        raise NotImplementedError

    def _hold_out(
        self, rows: LocalRows, settings: Settings, X_val: Data, y_val: Data, seed: int
    ) -> tuple[LocalRows, LocalRows | None]:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            features, own = read_features(X_val, rows.threads), rows.features
            if features.cols != own.cols or (features.names and own.names and features.names != own.names):
                raise ValueError(
                    f"X_val must have the features of X, in the same order: it has {features.names or features.cols}."
                )
            return rows, self._read_validation(features, y_val, rows)
        if settings.early_stopping is None:
            return rows, None
        strata = rows.y if len(rows.classes) else np.zeros(rows.features.rows, dtype=np.int8)
        counted = np.arange(len(strata)) if rows.weights is None else np.flatnonzero(rows.weights)
        training, validation = settings.early_stopping._split(strata[counted], seed)
        return rows.subset(counted[training]), rows.subset(counted[validation])

    def _start(self, shape: tuple[int, int], coef_init: Data, intercept_init: Data) -> tuple[Floats, int]:
        warm = self.warm_start and self.__sklearn_is_fitted__()
        theta = self._theta() if warm else np.zeros(shape)
        if theta.shape != shape:
            raise ValueError(
                f"warm_start needs the earlier fit's {theta.shape[1] - 1} features and {len(theta)} outputs, "
                f"but the data has {shape[1] - 1} and {shape[0]}."
            )
        for name, given, part in (
            ("coef_init", coef_init, theta[:, :-1]),
            ("intercept_init", intercept_init, theta[:, -1]),
        ):
            if given is not None:
                values = np.asarray(given, dtype=float)
                if values.squeeze().shape != part.squeeze().shape or not np.isfinite(values).all():
                    raise ValueError(
                        f"Provided {name} does not match dataset: it must be finite, of shape {part.shape}."
                    )
                part[...] = values.reshape(part.shape)
        theta[:, -1] *= self.fit_intercept
        return theta, self._updates if warm else 0

    @contextmanager
    def _showing(self, epochs: int) -> Iterator[Any]:
        if not self.verbose:
            yield None
            return
        with progress_bar(self, "epoch", epochs) as bar:

            def show(history: History) -> None:
                bar.set_postfix({k: v[-1] for k, v in history.items() if not np.isnan(v[-1])}, refresh=False)
                bar.update()

            yield show

    def _fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        X_val: Data,
        y_val: Data,
        coef_init: Data,
        intercept_init: Data,
        **overrides: Any,
    ) -> Self:
        started, threads = self._begin()
        settings = replace(self._settings(), **overrides)
        seed = (
            int(check_random_state(self.random_state).randint(2**31))
            if not isinstance(self.random_state, np.random.Generator)
            else int(self.random_state.integers(2**31))
        )
        rows, validation = self._hold_out(self._read(X, y, sample_weight, threads), settings, X_val, y_val, seed)
        loss, cols = self._loss(rows.classes, rows.target_shape), rows.features.cols
        theta, t = self._start((loss.outputs, cols + 1), coef_init, intercept_init)
        descent = Descent(
            settings, rows, loss, self.fit_intercept, _penalty(settings, cols), theta, t, seed, validation
        )
        with self._showing(settings.max_epochs) as show:
            theta, mean_loss, objective = descent.run(show)

        epochs, count = len(descent.history["train_loss"]), rows.dataset.rows
        statistics = descent.statistics.state() if descent.statistics else None
        fitted = self._shaped(*split_theta(theta, rows.features), rows.classes, rows.target_shape) | {
            "history_": descent.history,
            "best_epoch_": descent.best_epoch,
            "n_iter_": epochs,
            "report_": make_report(
                _solver_name(settings, descent.batches.count, count), epochs, epochs + 1 + bool(statistics),
                objective, nan, descent.converged, started,
            ),
            "_updates": descent.t,
            "_stream": core.Stream(count, rows.weight, count * epochs, descent.start_loss * rows.weight, statistics),
        }  # fmt: skip
        if settings.record_path:
            fitted["path_"] = _epochs.public_path(descent.path)
        if settings.plateau and not descent.converged:
            _warn(
                "Maximum number of iteration reached before convergence: the objective was still "
                f"falling after {epochs} epochs."
            )
        elif settings.schedule and mean_loss > settings.blow_up / 5 * descent.start_loss:
            _warn(f"The loss rose from {descent.start_loss:.4g} to {mean_loss:.4g}: the learning_rate is too large.")
        return self._store(rows.features, fitted)

    def _checked_settings(self, cols: int) -> tuple[Settings, core.Penalty]:
        """As they were at the last call, if no parameter has been replaced since."""
        names, values, known_cols, settings, penalty = self.__dict__.get("_checked", _UNCHECKED)
        if cols != known_cols or not all(map(is_, map(self.__dict__.get, names), values)):
            self._begin()
            settings, parameters = self._settings(), self.get_params(deep=False)
            penalty = _penalty(settings, cols)
            self._checked = list(parameters), list(parameters.values()), cols, settings, penalty
        return settings, penalty

    def _partial_fit(
        self,
        features: Features,
        y: Array,
        weights: Floats | None,
        classes: Array,
        started: float,
        automatic: bool = False,
    ) -> Self:
        state, rows, cols, threads = self.__dict__, features.rows, features.cols, thread_count(self.n_jobs)
        settings, penalty = self._checked_settings(cols)
        schedule = None if automatic else settings.schedule
        loss = self._loss(classes, y.shape[1:])
        first = "coef_" not in state
        if first:
            coef, intercept = np.zeros((loss.outputs, cols)), np.zeros(loss.outputs)
        else:
            coef, intercept = self._dense_coef(), self.intercept_
        size = 1 if rows == 1 else settings.rows_per_batch(rows, features.is_sparse)
        steps, t = -(-rows // size), self._updates
        rates: Any = ()
        if schedule is not None:
            rates = (schedule(t),) if steps == 1 else ()
            if not (rates and 0 <= rates[0] < np.inf):
                rates = _epochs.step_sizes(schedule, t, steps).tolist()
        path = _epochs.new_path(steps, loss.outputs, cols) if settings.record_path else None
        try:
            stream, coef, intercept, met, penalised, rate, growth = (self._stream or core.Stream()).advanced(
                features.source, y, weights, loss, self.fit_intercept, size, settings.scale, penalty, rates,
                settings.normalise_weights, coef, intercept, path, threads,
            )  # fmt: skip
        except core.NonFinite:
            growth = nan
        if not growth <= settings.blow_up * (10 if rows < 16 else 1):  # a few rows are noisy witnesses
            batch = local_rows(features, y, weights, threads)
            batches = core.Batches(batch.dataset, loss, self.fit_intercept, size, settings.scale, threads)
            raise _epochs.divergence(batch, batches, settings, state.get("history_", {}))

        if features.single:
            coef, intercept = coef.astype(np.float32), intercept.astype(np.float32)
        fitted = self._shaped(coef, intercept, classes, y.shape[1:])
        fitted.update(
            history_={"train_loss": [met], "validation_loss": [nan], "learning_rate": [rate]},
            best_epoch_=0,
            n_iter_=1,
            report_=FitReport(
                solver="sgd" if schedule else "sgd-auto", n_iter=1, n_passes=1, objective=met + penalised, gap=nan,
                converged=False, seconds=perf_counter() - started,
            ),
            _updates=t + steps,
            _stream=stream,
        )  # fmt: skip
        if path is not None:
            fitted["path_"] = _epochs.public_path([path])
        if first:
            return self._store(features, fitted)
        state.update(fitted)
        return self

    def _read_batch(self, X: Data, sample_weight: Data) -> tuple[Features, Floats | None]:
        features = read_features(X, thread_count(self.n_jobs))
        if "coef_" in self.__dict__:
            self._check_like_fit(X, features)
        return features, _targets.read_weights(sample_weight, features.rows, allow_zero="coef_" in self.__dict__)


def _penalty(settings: Settings, cols: int) -> core.Penalty:
    factors = read_penalty_weights(settings.penalty_weights, cols)
    return core.Penalty(settings.l1, settings.l2, factors, settings.standardize, False)


def _solver_name(settings: Settings, batches: int, rows: int) -> str:
    flavour = "batch" if batches == 1 else "sgd" if batches == rows else "mini-batch"
    return flavour if settings.schedule else f"{flavour}-auto"


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


_NO_CLASSES = np.empty(0)


class DescentRegressor(Regressor, DescentModel):
    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int) -> LocalRows:
        return read_regression(X, y, sample_weight, threads)

    def _read_validation(self, features: Features, y: Data, training: LocalRows) -> LocalRows:
        targets = _targets.read_targets(y, features.rows)
        if targets[0].size != training.y[0].size:
            raise ValueError("y_val must have as many targets as y.")
        return local_rows(features, targets, None, training.threads)

    def _loss(self, classes: Array, target_shape: tuple[int, ...]) -> core.Loss:
        return core.squared_loss(target_shape[0] if target_shape else 1)

    def _shaped(self, coef: Array, intercept: Array, classes: Array, target_shape: tuple[int, ...]) -> dict[str, Any]:
        if target_shape:
            return {"coef_": coef, "intercept_": intercept}
        return {"coef_": coef[0], "intercept_": intercept[0]}

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """One pass over these rows, in order. The schedule carries on from the last call."""
        started = perf_counter()
        features, weights = self._read_batch(X, sample_weight)
        return self._partial_fit(features, _targets.read_targets(y, features.rows), weights, _NO_CLASSES, started)


class DescentClassifier(Classifier, DescentModel):
    class_weight: Any
    multi_class = "ovr"

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int) -> LocalRows:
        return read_classification(X, y, sample_weight, self.class_weight, threads)

    def _read_validation(self, features: Features, y: Data, training: LocalRows) -> LocalRows:
        codes = _targets.read_known_labels(y, features.rows, training.classes)
        rows = local_rows(features, codes, None, training.threads, classes=training.classes)
        return rows.with_class_weight(self.class_weight)

    def _loss(self, classes: Array, target_shape: tuple[int, ...]) -> core.Loss:
        if len(classes) == 2:
            return core.sigmoid_loss(1, 1)
        return core.sigmoid_loss(len(classes), 0) if self.multi_class == "ovr" else core.softmax_loss(len(classes))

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
            self._checked_settings(features.cols)
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight 'balanced' is not supported for partial_fit, which cannot know the "
                    "classes' sizes. Pass a dict."
                )
            factors = _targets.class_factors(self.class_weight, known, np.ones(len(known)))[codes]
            weights = factors if weights is None else factors * weights
        return self._partial_fit(features, codes, weights, known, started)
