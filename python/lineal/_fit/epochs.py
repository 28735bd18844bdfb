"""The epoch loop. C++ runs each epoch, given its step sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import floor, inf, isfinite, log10, nan
from typing import Any

import numpy as np

from lineal import schedules
from lineal._data.features import Features
from lineal._data.rows import LocalRows
from lineal._fit.stopping import EarlyStopping, Plateau
from lineal._problem.problem import Form, Problem
from lineal._runtime.native import core
from lineal._runtime.types import Array, Floats

Schedule = Callable[[int], float]
History = dict[str, list[float]]

EVERY_ROW = 2**62
_STEPS_AT_ONCE = 1 << 18
_INTERCEPT_ROUNDING = 1e-3  # of the loss: if float32 costs more, the parameters stay float64
_SAMPLED_ROWS = 4096  # for the loss at the start


class DivergenceError(ValueError):
    """Gradient descent's steps were too long.

    Attributes
    ----------
    history : dict
        As `history_`, up to the failure.
    safe_learning_rate : float
        A constant step size that cannot diverge on this data.
    """

    def __init__(self, message: str, history: History | None = None, safe_learning_rate: float = nan) -> None:
        super().__init__(message)
        self.history = self.history_ = history
        self.safe_learning_rate = safe_learning_rate


@dataclass
class Settings:
    """An estimator's parameters in the engine's terms: minimise scale · mean loss + l1 |w| + l2 w² / 2."""

    batch_size: int | str
    schedule: Schedule | None  # None is automatic
    scale: float
    l1: float
    l2: float
    max_epochs: int
    plateau: Callable[[], Plateau] | None
    shuffle: bool
    early_stopping: EarlyStopping | None
    standardize: bool = False
    penalty_weights: Any = None
    record_path: bool = False
    normalise_weights: bool = True
    blow_up: float = 10  # a loss this many times the starting one is divergence
    sgd: bool = False  # scikit-learn's flavour: see cpp/descent/sgd_weights.hpp
    average_from: int | None = None  # its first update, from 1, whose iterate is averaged
    cuts_rate: bool = False  # on a plateau, divide the step by 5 instead of stopping

    def penalty(self, features: Features) -> core.Penalty:
        factors = features.penalty_factors(self.penalty_weights)
        return core.Penalty(self.l1, self.l2, factors, self.standardize, False)

    def problem(self, owner: str, intercept: bool, tol: float, share: float = 1) -> Problem:
        """With the same minimum, if the rows' weights average `share`."""
        total = self.l1 + self.l2
        alpha, ratio = total / share / self.scale, self.l1 / total if total else 0
        return Problem(owner, Form.MEAN, alpha, ratio, intercept, tol, None, self.standardize, self.penalty_weights)

    def sgd_memory(self, t: int, average: dict[str, Any] | None = None) -> core.SgdMemory | None:
        if not self.sgd:
            return None
        unaveraged = -1 if self.average_from is None else max(0, self.average_from - 1 - t)
        return core.SgdMemory(unaveraged, *((average["sum"], average["count"]) if average else (None, 0)))

    def rows_per_batch(self, rows: int, features: Features, orthogonal: Callable[[], bool] = bool) -> int:
        if self.batch_size == "full":
            return rows
        if not isinstance(self.batch_size, str):
            return min(int(self.batch_size), rows)
        if self.schedule is not None:
            return min(32, rows)
        size, source = max(1, min(rows // 16, max(rows // 1000, 8), 1024)), features.source
        if features.is_sparse and isinstance(source, core.Source):  # a batch must pay for touching every column
            return size if size * source.entries / features.rows >= 4 * features.cols else 1
        return 1 if self.l1 == 0 and self.l2 > 0 and orthogonal() else size


def stored_average(memory: core.SgdMemory | None, theta: Floats, features: Features) -> dict[str, Any] | None:
    """What `Settings.sgd_memory` needs to go on averaging after the iterate `theta`."""
    if not (memory and memory.summed):
        return None
    return {"theta": features.widened(theta), "sum": features.widened(memory.sum.copy()), "count": memory.summed}


def step_sizes(schedule: Schedule, first: int, count: int) -> Floats:
    if type(schedule).__module__ == schedules.__name__:
        rates = np.asarray(schedule(np.arange(first, first + count, dtype=float)))  # type: ignore[arg-type]
    else:
        rates = np.fromiter(map(schedule, range(first, first + count)), float, count)
    if not (rates.min() >= 0 and rates.max() < inf):
        bad = np.flatnonzero(~np.isfinite(rates) | (rates < 0))[0]
        raise ValueError(f"learning_rate must be finite and not negative, but at t={first + bad} it is {rates[bad]}.")
    return rates


def new_path(steps: int, outputs: int, cols: int) -> Floats:
    core.require_memory(24.0 * steps * outputs * (cols + 1), "record_path")
    return np.empty((steps, cols + 1, outputs))


def public_path(parts: list[Floats]) -> Floats:
    """Updates × (outputs ×) parameters, with the intercept first."""
    path = np.roll(np.concatenate(parts), 1, axis=1).transpose(0, 2, 1)
    return path[:, 0] if path.shape[1] == 1 else path


def divergence(rows: LocalRows, batches: core.Batches, settings: Settings, history: History) -> ValueError:
    """Blames the data if it is not finite, and otherwise the step size."""
    worst = max(abs(core.worst_entry(part)[2]) for part in (rows.features.source, rows.y))
    if settings.schedule is None or not worst < 1e150 or np.isnan(core.worst_entry(rows.y)[2]):
        return rows.explain()
    mean_weight = rows.weight / rows.dataset.rows if settings.normalise_weights else 1
    variances = rows.variances() if settings.standardize else np.ones(rows.features.cols)
    l2 = settings.penalty(rows.features).of_columns(variances)[1].max()
    safe = 1 / (batches.curvature(rows.threads) / mean_weight + l2)
    unit = 10.0 ** floor(log10(safe))
    safe = float(f"{floor(safe / unit) * unit:.0e}")
    return DivergenceError(
        f"Gradient descent diverged: the learning_rate is too large. A step size of {safe:g} is safe on this "
        'data. Or use learning_rate="auto", or scale the features.',
        history,
        safe,
    )


@dataclass
class Descent:
    """One run of gradient descent from `theta`, at update number `t`."""

    settings: Settings
    rows: LocalRows
    loss: core.Loss
    intercept: bool
    theta: Floats
    t: int
    seed: int
    validation: LocalRows | None
    history: History = field(default_factory=lambda: {"train_loss": [], "validation_loss": [], "learning_rate": []})
    path: list[Floats] = field(default_factory=list)
    stopped: bool = False  # by a plateau or by early stopping
    best_epoch: int = 0

    def __post_init__(self) -> None:
        settings, rows = self.settings, self.rows
        count = rows.dataset.rows
        with rows.explaining():
            automatic = settings.schedule is None
            self.statistics = rows.dataset.statistics(rows.threads) if automatic or settings.standardize else None
        size = settings.rows_per_batch(count, rows.features, self._has_orthogonal_rows)
        self.batches = self._batches(rows, size)
        self.mean_weight = rows.weight / count if settings.normalise_weights else 1
        self.share = rows.weight / count / self.mean_weight  # 1 if the weights are normalised
        self.rate_factor = 1.0
        self.penalty, self.memory = settings.penalty(rows.features), settings.sgd_memory(self.t)
        self.start, self.knows_start = self.theta.copy(order="F"), count <= _SAMPLED_ROWS
        self.start_loss = self._start_loss(_SAMPLED_ROWS)
        if self.statistics is not None and automatic:
            self.automatic = core.AutomaticDescent(
                self.batches, self.theta, self.penalty, self.statistics, self.mean_weight, rows.threads
            )

    def _start_loss(self, most: int) -> float:
        """At zero, or at the start if that is higher."""
        at_zero = self._mean_loss(self.batches, np.empty((0, 0)), most)
        return max(at_zero, self._mean_loss(self.batches, self.start, most)) if self.start.any() else at_zero

    def _has_orthogonal_rows(self) -> bool:
        return bool(self.intercept and self.statistics and core.has_orthogonal_rows(self.statistics, self.rows.dataset))

    def _batches(self, rows: LocalRows, size: int) -> core.Batches:
        return core.Batches(rows.dataset, self.loss, self.intercept, size, self.settings.scale, rows.threads)

    def _mean_loss(self, batches: core.Batches, theta: Floats, most: int = EVERY_ROW) -> float:
        total, weight = batches.sample_loss(theta, most, self.rows.threads)
        return total / weight if weight else self._mean_loss(batches, theta)

    def _room(self, steps: int) -> Floats | None:
        if not self.settings.record_path:
            return None
        core.require_memory(3.0 * sum(part.nbytes for part in self.path[-1:]) * len(self.path), "record_path")
        self.path.append(new_path(steps, len(self.theta), self.rows.features.cols))
        return self.path[-1]

    def _epoch(self) -> tuple[float, float, float]:
        """The summed loss that it met, the penalty at its end, and its first step size."""
        settings, batches, threads = self.settings, self.batches, self.rows.threads
        steps = batches.count
        if settings.shuffle:
            batches.shuffle((self.seed << 32) + self.t, threads)
        if settings.schedule is None:
            self.theta, total, penalty, rate = self.automatic.epoch(self._room(steps), threads)
            self.t += steps
            return total, penalty, rate
        total = 0.0
        for first in range(0, steps, _STEPS_AT_ONCE):
            rates = step_sizes(settings.schedule, self.t, min(_STEPS_AT_ONCE, steps - first))
            if self.rate_factor != 1:
                rates *= self.rate_factor
            if first == 0:
                rate = float(rates[0])
            self.theta, met, penalty = batches.textbook_steps(
                self.theta,
                first,
                rates,
                self.penalty,
                self.statistics,
                self.mean_weight,
                self._room(len(rates)),
                self.memory,
                threads,
            )
            total += met
            self.t += len(rates)
        return total, penalty, rate

    @property
    def result(self) -> Floats:
        memory = self.memory
        return memory.sum / memory.summed if memory and memory.summed else self.theta

    def evaluate(self, theta: Floats) -> tuple[Array, float, float]:
        """The parameters as they will be stored, their mean loss, and their objective."""
        stored = self.rows.features.in_precision(theta)
        loss = self._mean_loss(self.batches, np.asfortranarray(stored, dtype=float))
        if (
            stored is not theta
            and self.rows.family.has_moments
            and np.sum((stored - theta)[:, -1] ** 2) > _INTERCEPT_ROUNDING * loss
        ):
            stored, loss = theta, self._mean_loss(self.batches, np.asfortranarray(theta))
        theta = np.asfortranarray(stored, dtype=float)
        return stored, loss, loss * self.share + self.batches.penalty(theta, self.penalty, self.statistics)

    def run(self, show: Callable[[History], None] | None) -> tuple[Array, float, float]:
        """Returns what `evaluate` does."""
        settings, history = self.settings, self.history
        stopping = settings.early_stopping
        plateau = settings.plateau() if settings.plateau else None
        patience = Plateau(stopping.patience, stopping.tol, cumulative=True) if stopping else None
        held_out = self._batches(self.validation, 1) if self.validation else None
        best, lowest, last = self.theta, inf, inf
        for epoch in range(settings.max_epochs):
            total, penalty, rate = self._epoch()
            loss = total / self.rows.weight
            checked = self._mean_loss(held_out, self.result) if held_out else nan
            for values, value in zip(history.values(), (loss, checked, rate), strict=True):
                values.append(value)
            rose = epoch > 0 and loss > history["train_loss"][-2]
            if not isfinite(loss + penalty) or (rose and self._blew_up(loss / 100)):
                raise divergence(self.rows, self.batches, settings, history)
            if self.validation and not isfinite(checked):
                raise self.validation.explain()
            if show:
                show(history)
            objective = loss + penalty / self.share
            if (score := checked if held_out else objective) < lowest:
                lowest, self.best_epoch = score, epoch
                if stopping:
                    best = self.result.copy()
            # Automatic steps shorten until the objective settles, so its swings are no plateau.
            swing, last = abs(objective - last), objective
            if plateau and settings.schedule is None and swing > plateau.calm(objective) + 1e-12 * self.start_loss:
                plateau.waited = -1
            self.stopped = bool(plateau and plateau.reached(objective)) | bool(patience and patience.reached(checked))
            if self.stopped and settings.cuts_rate and rate > 1e-6:
                self.rate_factor /= 5
                self.stopped = False
                for counter in filter(None, (plateau, patience)):
                    counter.waited = 0
            if self.stopped:
                break
        stored, loss, objective = self.evaluate(best if stopping and stopping.restore_best else self.result)
        if not isfinite(loss) or self._blew_up(loss):
            raise divergence(self.rows, self.batches, settings, history)
        return stored, loss, objective

    def _blew_up(self, loss: float) -> bool:
        if self.settings.schedule is None:
            return False
        if loss > self.start_loss and not self.knows_start:  # the sample may have missed a few huge targets
            self.start_loss, self.knows_start = self._start_loss(EVERY_ROW), True
        return loss > self.settings.blow_up * self.start_loss
