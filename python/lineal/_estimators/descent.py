"""`fit` of every estimator that trains by gradient descent."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from lineal._data.features import read_features
from lineal._data.read import read_local
from lineal._data.rows import LocalRows, local_rows
from lineal._estimators.base import LinearModel
from lineal._fit import descent_check
from lineal._fit import epochs as _epochs
from lineal._fit.descent_check import Verdict
from lineal._fit.epochs import Descent, History, Settings
from lineal._fit.exact import Solver
from lineal._fit.report import make_report, progress_bar, warn_separable
from lineal._problem.family import Family
from lineal._problem.problem import Problem
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats

_DEFAULT_EPOCHS = 1000


class DescentModel(LinearModel):
    """A subclass gives its settings and its family."""

    random_state: Any
    warm_start: bool
    verbose: bool | int
    _stream: core.Stream | None = None
    _stream_columns_: Array | None = None  # those that its statistics are of, if not all
    _updates: int = 0
    _average_: dict[str, Any] | None = None  # where `coef_` is an average: the last iterate, the sum and its count

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int, *, every_column: bool) -> LocalRows:
        return read_local(X, y, sample_weight, None, self._family(), threads, every_column=every_column)

    def _loss(self, family: Family, rows: LocalRows | None = None) -> core.Loss:
        return family.joint_loss()

    def _exact_solver(self, problem: Problem, rows: LocalRows) -> Solver | None:
        """Of the same loss, if there is one."""
        return Solver(problem, rows, refine=False)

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
            targets = rows.family.encode(y_val, features.rows)
            if targets[0].size != rows.y[0].size:
                raise ValueError("y_val must have as many targets as y.")
            return rows, local_rows(features, targets, None, rows.threads, rows.family).balanced()
        if settings.early_stopping is None:
            return rows, None
        if (strata := rows.family.strata(rows.y)) is None:
            strata = np.zeros(rows.features.rows, dtype=np.int8)
        counted = np.arange(len(strata)) if rows.weights is None else np.flatnonzero(rows.weights)
        training, validation = settings.early_stopping._split(strata[counted], seed)
        return rows.subset(counted[training]), rows.subset(counted[validation])

    def _start(self, warm: bool, shape: tuple[int, int], coef_init: Data, intercept_init: Data) -> Floats:
        theta = self._theta() if warm else np.zeros(shape, order="F")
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
        return theta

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

    def _verdict(self, descent: Descent, theta: Array, objective: float) -> Verdict:
        settings = descent.settings
        # A lower cap on epochs, or `tol=None`, asks for just that many.
        seeks_minimum = descent.stopped or (settings.plateau is not None and settings.max_epochs >= _DEFAULT_EPOCHS)
        if settings.schedule is not None or not seeks_minimum:
            return Verdict(theta, objective, descent.stopped)
        problem = settings.problem(type(self).__name__, self.fit_intercept, descent_check.PROMISE / 4, descent.share)
        # Early stopping is meant to end short of the minimum.
        solver = None if settings.early_stopping else self._exact_solver(problem, descent.rows)
        return descent_check.check(descent, theta, objective, solver) if solver else Verdict(theta, objective, False)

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
        seed, warm = _seed(self.random_state), self.warm_start and self.__sklearn_is_fitted__()
        every_column = warm or settings.record_path or X_val is not None or coef_init is not None
        rows = self._read(X, y, sample_weight, threads, every_column=every_column)
        rows, validation = self._hold_out(rows, settings, X_val, y_val, seed)
        loss, features = self._loss(rows.family, rows), rows.features
        theta = self._start(warm, (loss.outputs, features.cols + 1), coef_init, intercept_init)
        t = self._updates if warm and not settings.sgd else 0
        descent = Descent(settings, rows, loss, self.fit_intercept, theta, t, seed, validation)
        with self._showing(settings.max_epochs) as show:
            theta, mean_loss, objective = descent.run(show)
        verdict = self._verdict(descent, theta, objective)

        epochs, count = len(descent.history["train_loss"]), rows.dataset.rows
        statistics = descent.statistics.state() if descent.statistics else None
        solver = _solver_name(settings, descent.batches.count, count)
        fitted = self._shaped(*features.split(verdict.theta), rows.family) | {
            "_is_stream": False,
            "history_": descent.history,
            "best_epoch_": descent.best_epoch,
            "n_iter_": epochs,
            "report_": make_report(
                f"{solver}+{verdict.finisher}" if verdict.finisher else solver, epochs,
                epochs + 1 + bool(statistics) + verdict.passes, verdict.objective, verdict.gap, verdict.converged,
                started,
            ),
            "_updates": descent.t,
            "_average_": _epochs.stored_average(descent.memory, descent.theta, features),
            "_stream_columns_": features.kept,
            "_stream": core.Stream(count, rows.weight, count * epochs, descent.start_loss * rows.weight, statistics),
        }  # fmt: skip
        if settings.record_path:
            fitted["path_"] = _epochs.public_path(descent.path)
        if verdict.separable:
            warn_separable(rows.family.separation, stacklevel=4)
        elif settings.plateau and not (descent.stopped or verdict.converged):
            _warn(
                "Maximum number of iteration reached before convergence: the objective was still "
                f"falling after {epochs} epochs."
            )
        elif settings.schedule and mean_loss > settings.blow_up / 5 * descent.start_loss:
            _warn(f"The loss rose from {descent.start_loss:.4g} to {mean_loss:.4g}: the learning_rate is too large.")
        return self._store(rows.features, fitted)


def _draw(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


_first_draw = lru_cache(_draw)  # seeding a generator takes longer than a small fit


def _seed(random_state: Any) -> int:
    return _first_draw(int(random_state)) if isinstance(random_state, Integral) else _draw(random_state)


def _solver_name(settings: Settings, batches: int, rows: int) -> str:
    flavour = "batch" if batches == 1 else "sgd" if batches == rows else "mini-batch"
    return flavour if settings.schedule else f"{flavour}-auto"


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
