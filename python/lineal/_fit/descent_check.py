"""The check of automatic descent. A plateau is no evidence of a minimum, so an exact solver bounds the distance."""

from dataclasses import dataclass
from math import nan

import numpy as np

from lineal._fit.epochs import Descent
from lineal._fit.exact import Solver
from lineal._runtime.types import Array

PROMISE = 0.01  # of the minimum


@dataclass
class Verdict:
    theta: Array
    objective: float
    converged: bool
    gap: float = nan
    passes: float = 0
    finisher: str | None = None  # the exact solver, if its fit took the descent's place
    separable: bool = False


def check(descent: Descent, theta: Array, objective: float, solver: Solver) -> Verdict:
    """Keeps `theta` if it is within the promise of the minimum, and otherwise gives the minimum."""
    settings, rows = descent.settings, descent.rows
    unit = rows.weight / descent.share / settings.scale  # the solvers' objective over ours
    solver.start_from(theta.astype(float))
    exact = solver.solve(solver.problem)
    least = max(exact.objective - sum(exact.gaps), 0) / unit
    if objective <= (1 + PROMISE) * least:
        return Verdict(theta, objective, True, max(objective - least, 0), exact.passes)
    if exact.separable:  # there is no minimum to move to
        return Verdict(theta, objective, False, objective - least, exact.passes, separable=True)
    finished, _, reached = descent.evaluate(exact.theta)
    if not reached < objective:  # the rounding of the stored parameters is all that remains
        return Verdict(theta, objective, exact.converged, objective - least, exact.passes + 1)
    if settings.record_path:
        descent.path.append(np.array(exact.theta.T[None]))
    return Verdict(finished, reached, exact.converged, max(reached - least, 0), exact.passes + 1, exact.solver)
