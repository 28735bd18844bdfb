"""Runs the C++ solvers, and gathers what they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal._native import core
from lineal._report import Progress
from lineal._training import Rows
from lineal._types import Floats

MAX_ITER = 100_000


@dataclass(slots=True)
class Result:
    """The objective is the solvers': the loss summed over rows, plus the penalty."""

    theta: Floats  # outputs × (columns + 1), the intercept last
    solver: str
    objective: float
    passes: float
    gaps: list[float]
    iterations: list[int]
    converged: bool
    separable: bool
    first: core.Fit | None = None
    raw: Floats | None = None  # theta in a polynomial's raw monomials, where a solver found it there


class Solvers:
    """Independent solvers whose outputs make up one model: several for one-vs-rest, else one."""

    def __init__(self, rows: Rows, parts: Sequence[core.Solver]) -> None:
        self.rows = rows
        self.parts = parts
        self.cache: dict[str, Any] = {}

    def solve(self, penalty: core.Penalty, start: Floats | None = None, progress: Progress | None = None) -> Result:
        """Without `start`, goes on from the last solution."""
        count = len(self.parts)
        starts = [start] * count if start is None or count == 1 else np.split(start, count)
        with self.rows.explaining():
            fits = [
                part.solve(penalty, own, self.rows.threads, progress)
                for part, own in zip(self.parts, starts, strict=True)
            ]
        fit = fits[0]
        result = Result(
            fit.theta,
            fit.solver,
            fit.objective,
            fit.passes,
            fit.gaps,
            fit.iterations,
            fit.converged,
            fit.separable,
            fit,
        )
        for fit in fits[1:]:
            result.objective += fit.objective
            result.passes += fit.passes
            result.gaps += fit.gaps
            result.iterations += fit.iterations
            result.converged &= fit.converged
            result.separable |= fit.separable
        if count > 1:
            result.theta = np.vstack([fit.theta for fit in fits])
        return result

    def strongest_l1(self, shape: core.Penalty) -> float:
        with self.rows.explaining():
            return max(part.strongest_l1(shape, self.rows.threads) for part in self.parts)
