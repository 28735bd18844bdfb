"""What the C++ solvers return."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal._runtime.native import core
from lineal._runtime.types import Floats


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


def gathered(fits: Sequence[core.Fit]) -> Result:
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
