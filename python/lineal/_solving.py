"""Runs the C++ solvers, and gathers what they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal._native import core
from lineal._report import Progress
from lineal._training import Rows
from lineal._types import Floats


@dataclass(slots=True)
class Result:
    """The objective is the solvers': the loss summed over rows, plus the penalty."""

    theta: Floats  # outputs × (columns + 1), the intercept last
    solver: str
    objectives: list[float]  # of each target, or each classifier
    passes: float
    gaps: list[float]
    iterations: list[int]
    converged: bool
    separable: bool
    single: bool = False  # theta was checked as float32
    first: core.Fit | None = None
    raw: Floats | None = None  # theta in a polynomial's raw monomials, where a solver found it there

    @property
    def objective(self) -> float:
        return sum(self.objectives)


def _gathered(fits: Sequence[core.Fit]) -> Result:
    result = Result(*fits[0].outcome(), fits[0])
    if len(fits) == 1:
        return result
    others = [Result(*fit.outcome()) for fit in fits[1:]]
    for other in others:
        result.objectives += other.objectives
        result.passes += other.passes
        result.gaps += other.gaps
        result.iterations += other.iterations
        result.converged &= other.converged
        result.separable |= other.separable
        result.single &= other.single
    result.theta = np.vstack([part.theta for part in (result, *others)])
    return result


class Solvers:
    """Independent solvers whose outputs make up one model: several for one-vs-rest, else one."""

    def __init__(self, rows: Rows, parts: Sequence[core.Solver]) -> None:
        self.rows = rows
        self.parts = parts
        self.cache: dict[str, Any] = {}

    def start_from(self, start: Floats | None) -> None:
        """For the next solve. Without a start it goes on from the last solution."""
        if start is not None:
            for part, own in zip(self.parts, np.split(start, len(self.parts)), strict=True):
                part.start_from(own)

    def solve(self, penalty: core.Penalty, start: Floats | None = None, progress: Progress | None = None) -> Result:
        self.start_from(start)
        with self.rows.explaining():
            return _gathered([part.solve(penalty, self.rows.threads, progress) for part in self.parts])

    def strongest_l1(self, shape: core.Penalty) -> float:
        with self.rows.explaining():
            return max(part.strongest_l1(shape, self.rows.threads) for part in self.parts)


def cross_entropy_solvers(rows: Rows, multi_class: str, options: core.Options) -> Solvers:
    count = len(rows.classes)
    if count == 2:
        losses = [core.sigmoid_loss(1, 1)]
    elif multi_class == "ovr":
        losses = [core.sigmoid_loss(1, k) for k in range(count)]
    else:
        losses = [core.softmax_loss(count)]
    return Solvers(rows, [rows.classification(loss, options) for loss in losses])


def pays_side_by_side(rows: Rows, count: int) -> bool:
    """Whether `count` solvers of such rows are quicker on one thread each than in turn on all."""
    cycles, threads = rows.pass_cycles(), rows.threads
    return cycles < 1e8 and count / -(-count // threads) > min(0.8 * threads, 1 + cycles / 3e6)


def solve_paths(models: Sequence[Solvers], penalties: list[list[core.Penalty]]) -> list[list[Result]]:
    """Each model's results under its own penalties."""
    rows, parts = models[0].rows, [part for model in models for part in model.parts]
    each = len(parts) // len(models)
    side_by_side = len(models) > 1 and pays_side_by_side(rows, len(parts))
    with rows.explaining():
        fits = core.solve_paths(parts, [own for own in penalties for _ in range(each)], side_by_side, rows.threads)
    return [list(map(_gathered, zip(*fits[at : at + each], strict=True))) for at in range(0, len(parts), each)]
