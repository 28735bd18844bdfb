"""`partial_fit` of every estimator that trains by gradient descent."""

from dataclasses import replace
from math import nan
from operator import is_
from typing import Any, Self

import numpy as np

from lineal._data.features import Features, read_features
from lineal._data.rows import local_rows
from lineal._estimators.descent import DescentModel
from lineal._fit import epochs
from lineal._fit.epochs import Settings
from lineal._fit.report import make_report
from lineal._problem import targets as _targets
from lineal._problem.family import Family
from lineal._runtime.native import core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats

_UNCHECKED: Any = ((), (), -1, None, None)


class OnlineModel(DescentModel):
    def _checked_settings(self, features: Features) -> tuple[Settings, core.Penalty]:
        """As they were at the last call, if no parameter has been replaced since."""
        names, values, known_cols, settings, penalty = self.__dict__.get("_checked", _UNCHECKED)
        if features.cols != known_cols or not all(map(is_, map(self.__dict__.get, names), values)):
            self._begin()
            settings, parameters = self._settings(), self.get_params(deep=False)
            penalty = settings.penalty(features)
            self._checked = list(parameters), list(parameters.values()), features.cols, settings, penalty
        return settings, penalty

    def _whole_stream(self, features: Features) -> core.Stream:
        """With statistics of the columns too that `fit` left out as empty."""
        stream, kept = self._stream or core.Stream(), self._stream_columns_
        if kept is None or not (statistics := (state := stream.state())["statistics"]):
            return stream
        fitted = replace(features, cols=len(kept), original=features, kept=kept)
        statistics |= {name: fitted.widened(statistics[name]) for name in ("mean", "variance")}
        return core.Stream(**state)

    def _partial_fit(
        self,
        features: Features,
        y: Array,
        weights: Floats | None,
        family: Family,
        started: float,
        automatic: bool = False,
    ) -> Self:
        state, rows, cols, threads = self.__dict__, features.rows, features.cols, thread_count(self.n_jobs)
        settings, penalty = self._checked_settings(features)
        if weights is not None and not weights.any():
            if "coef_" not in state:
                raise ValueError("The sample and class weights are all zero, and there are no earlier rows.")
            return self
        schedule = None if automatic else settings.schedule
        loss = self._loss(family)
        first = "coef_" not in state
        averages = schedule and settings.average_from
        average = self._average_ if averages else None
        if first:
            coef, intercept = np.zeros((loss.outputs, cols)), np.zeros(loss.outputs)
        elif average:
            coef, intercept = average["theta"][:, :-1], average["theta"][:, -1]
        else:
            coef, intercept = self._dense_coef(), self.intercept_
        size = 1 if rows == 1 else settings.rows_per_batch(rows, features)
        steps, t = -(-rows // size), self._updates
        rates: Any = ()
        if schedule is not None:
            rates = (schedule(t),) if steps == 1 else ()
            if not (rates and 0 <= rates[0] < np.inf):
                rates = epochs.step_sizes(schedule, t, steps).tolist()
        path = epochs.new_path(steps, loss.outputs, cols) if settings.record_path else None
        memory = settings.sgd_memory(t, average)
        try:
            stream, coef, intercept, met, penalised, rate, growth = self._whole_stream(features).advanced(
                features.source, y, weights, loss, self.fit_intercept, size, settings.scale, penalty, rates,
                settings.normalise_weights, coef, intercept, path, memory, threads,
            )  # fmt: skip
        except core.NonFinite:
            growth = nan
        if not growth <= settings.blow_up * (10 if rows < 16 else 1):  # a few rows are noisy witnesses
            batch = local_rows(features, y, weights, threads, family)
            batches = core.Batches(batch.dataset, loss, self.fit_intercept, size, settings.scale, threads)
            raise epochs.divergence(batch, batches, settings, state.get("history_", {}))

        average = epochs.stored_average(memory, np.column_stack([coef, intercept]), features) if averages else None
        if average:
            coef, intercept = average["sum"][:, :-1] / average["count"], average["sum"][:, -1] / average["count"]
        if features.single:
            coef, intercept = coef.astype(np.float32), intercept.astype(np.float32)
        fitted = self._shaped(coef, intercept, family)
        fitted.update(
            history_={"train_loss": [met], "validation_loss": [nan], "learning_rate": [rate]},
            best_epoch_=0,
            n_iter_=1,
            report_=make_report("sgd" if schedule else "sgd-auto", 1, 1, met + penalised, nan, False, started),
            _updates=t + steps,
            _is_stream=True,
            _stream=stream,
            _stream_columns_=None,
            _average_=average,
        )
        if path is not None:
            fitted["path_"] = epochs.public_path([path])
        if first:
            return self._store(features, fitted)
        state.update(fitted)
        return self

    def _read_batch(self, X: Data, sample_weight: Data) -> tuple[Features, Floats | None]:
        features = read_features(X, thread_count(self.n_jobs))
        if "coef_" in self.__dict__:
            self._check_like_fit(X, features)
        return features, _targets.read_weights(sample_weight, features.rows, allow_zero="coef_" in self.__dict__)
