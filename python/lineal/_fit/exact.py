"""The one way from problems and rows to exact solutions, for fits, folds, paths and curves alike."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from lineal._data.rows import LocalRows, Rows
from lineal._fit import report
from lineal._fit.raw_fit import RawFit
from lineal._fit.result import Result, gathered
from lineal._problem.problem import Problem
from lineal._runtime.native import core
from lineal._runtime.types import Floats

_PARAMETERS_AT_ONCE = 1_000_000  # of a path's solutions
_PILOT = {"tol": 1e-4, "max_iter": 100}


def options_of(problem: Problem, refine: bool, single: bool = False) -> core.Options:
    max_iter = core.default_max_iter if problem.max_iter is None else min(problem.max_iter, 2**62)
    return core.Options(problem.intercept, problem.tol, max_iter, problem.method, refine, single)


class Solver:
    """Solves, on the same rows, problems that differ from the first only in their penalty's strength and mix.

    It keeps what it learns of the rows, and each solve starts from the last. `refine` asks for the last digits of
    the coefficients, which a fold does not need. `parts` are the native solvers: several for one-vs-rest, else one.
    """

    def __init__(
        self, problem: Problem, rows: Rows, *, refine: bool = True, parts: Sequence[core.Solver] | None = None
    ) -> None:
        self.problem, self.rows = problem, rows
        self.parts = parts or rows.solvers(
            options_of(problem, refine, refine and rows.features.single and rows.basis is None)
        )
        self.factors = rows.features.penalty_factors(problem.penalty_weights)

    def penalty(self, l1: float, l2: float) -> core.Penalty:
        return core.Penalty(l1, l2, self.factors, self.problem.standardize, self.problem.positive)

    @cached_property
    def _raw_fit(self) -> RawFit:
        rows = self.rows
        return RawFit(rows.moments(), rows.basis, options_of(self.problem, True), rows.threads)

    def moments(self) -> core.Moments | None:
        """If a solve has made them."""
        part = self.parts[0]
        assert isinstance(part, core.Regression)
        return part.moments() or (self._raw_fit.moments if "_raw_fit" in self.__dict__ else None)

    def start_from(self, start: Floats | None) -> None:
        """For the next solve."""
        if start is not None:
            for part, own in zip(self.parts, np.split(start, len(self.parts)), strict=True):
                part.start_from(own)

    def solve(self, problem: Problem, progress: report.Progress | None = None) -> Result:
        """With no warning."""
        rows = self.rows
        if type(problem.strength) is np.ndarray:
            return self._solve_each_target(problem, progress)
        penalty = self.penalty(*problem.factors(rows.weight)[:2])
        with rows.explaining():
            if rows.has_centred_terms and problem.binds_columns:
                return self._raw_fit.solve(penalty)
            return gathered([part.solve(penalty, rows.threads, progress) for part in self.parts])

    def _solve_each_target(self, problem: Problem, progress: report.Progress | None) -> Result:
        alphas, targets = problem.strength, self.rows.family.outputs
        if len(alphas) != targets:
            raise ValueError(f"Number of targets and number of penalties do not correspond: {targets} != {len(alphas)}")
        result = self.solve(problem.at(alphas.max()), progress)
        result.theta = result.theta.copy()
        for alpha in np.unique(alphas)[-2::-1]:
            part = self.solve(problem.at(alpha))
            for t in np.flatnonzero(alphas == alpha):
                result.theta[t], result.objectives[t], result.gaps[t] = part.theta[t], part.objectives[t], part.gaps[t]
            result.converged &= part.converged
            result.single &= part.single
            result.passes += part.passes
        return result

    def strongest_l1(self) -> float:
        """The least L1 factor against the summed loss that leaves every penalised coefficient zero."""
        with self.rows.explaining():
            return max(part.strongest_l1(self.penalty(1, 0), self.rows.threads) for part in self.parts)


def pilot(problem: Problem, rows: Rows) -> Floats | None:
    """A start for rows that are elsewhere, from one part of them."""
    if problem.max_iter == 0 or rows.family.has_moments:
        return None
    start: Floats | None = rows.on_one_part(partial(_solve_part, problem, rows.weight))
    return start


def _solve_part(problem: Problem, weight: float, part: LocalRows) -> Floats | None:
    solver = Solver(problem._replace(**_PILOT), part, refine=False)  # type: ignore[arg-type]
    penalty = solver.penalty(*(factor * part.weight / weight for factor in problem.factors(weight)[:2]))
    with part.explaining():
        result = gathered([one.solve(penalty, part.threads, None) for one in solver.parts])
    return None if result.separable else np.array(result.theta)


def pays_side_by_side(rows: Rows, count: int) -> bool:
    """Whether `count` solvers of such rows are quicker on one thread each than in turn on all."""
    return core.pays_side_by_side(rows.pass_cycles(), count, rows.threads)


def solve_path(
    team: Sequence[Solver], problems: Sequence[Problem], progress: report.Progress | None = None
) -> list[list[Result]]:
    """Each solver's solution of each problem in turn. Warns of any that has not converged."""
    rows, each = team[0].rows, len(team[0].parts)
    if len(team) == len(problems) == 1:
        paths = [[team[0].solve(problems[0], progress)]]
        if paths[0][0].converged and not paths[0][0].separable:
            return paths
    elif rows.has_centred_terms:
        paths = [[solver.solve(problem, progress) for problem in problems] for solver in team]
    else:  # in one native call, which plans for the whole path
        parts = [part for solver in team for part in solver.parts]
        penalties = [[solver.penalty(*p.factors(solver.rows.weight)[:2]) for p in problems] for solver in team]
        side_by_side = len(team) > 1 and pays_side_by_side(rows, len(parts))
        with rows.explaining():
            fits = core.solve_paths(parts, [own for own in penalties for _ in range(each)], side_by_side, rows.threads)
        paths = [list(map(gathered, zip(*fits[at : at + each], strict=True))) for at in range(0, len(parts), each)]
    for solver, path in zip(team, paths, strict=True):
        for problem, result in zip(problems, path, strict=True):
            if result.separable:
                report.warn_separable(solver.rows.family.separation)
            elif not result.converged:
                scale = problem.factors(solver.rows.weight)[2]
                report.warn_unconverged(
                    problem.owner, max(result.iterations), scale * sum(result.gaps), scale * result.objective
                )
    return paths


def walk(
    team: list[Solver], problem: Problem, grid: Floats, verbose: bool | int
) -> Iterator[tuple[list[int], list[list[Result]]]]:
    """`solve_path` from the strongest penalty down, in stretches: their places in the grid, and the solutions."""
    order, rows = np.argsort(grid if problem.parameter == "C" else -grid, kind="stable").tolist(), team[0].rows
    count = 1 if verbose else max(1, _PARAMETERS_AT_ONCE // (rows.features.cols * rows.family.outputs * len(team)))
    for at in range(0, len(order), count):
        places = order[at : at + count]
        yield places, solve_path(team, [problem.at(value) for value in grid[places].tolist()])
