"""The fit of every estimator that solves to the optimum."""

from typing import Any, Self

import numpy as np

from lineal._data.features import narrowest
from lineal._data.read import read_rows
from lineal._data.rows import LocalRows, Rows
from lineal._estimators.base import LinearModel
from lineal._fit import report as _report
from lineal._fit.exact import Solver, pilot, solve_path
from lineal._fit.result import Result
from lineal._problem.problem import Form, Problem
from lineal._runtime.types import Array, Data, Floats


class ExactModel(LinearModel):
    """A subclass names its family, translates its parameters into a problem, and shapes its attributes."""

    tol: float
    max_iter: int | None
    verbose: bool | int
    solver = "auto"
    positive = False
    standardize = False
    warm_start = False
    penalty_weights: Any = None
    _separable = False

    def _problem(self) -> Problem:
        raise NotImplementedError

    def _problem_with(self, form: Form, strength: Any, l1_ratio: float) -> Problem:
        return Problem(
            type(self).__name__, form, strength, l1_ratio, self.fit_intercept, self.tol, self.max_iter,
            self.standardize, self.penalty_weights, self.positive, self.solver,
        )  # fmt: skip

    def _read(self, X: Data, y: Data, sample_weight: Data, offset: Data, threads: int, **options: bool) -> Rows:
        return read_rows(X, y, sample_weight, offset, self._family(), threads, **options)

    def _predicting(self, rows: Rows, theta: Array) -> dict[str, Any]:
        return self._shaped(*rows.features.split(theta), rows.family)

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        return self._predicting(solver.rows, self._reported(solver.rows, result))

    def _reported(self, rows: Rows, result: Result) -> Array:
        """The parameters as the user sees them."""
        return narrowest(result.theta) if result.single else result.theta

    def _holding(self, rows: Rows, theta: Array) -> Self:
        return self._store(rows.features, self._predicting(rows, theta))

    def _start(self, problem: Problem, rows: Rows) -> Floats | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None if type(rows) is LocalRows else pilot(problem, rows)
        theta = self._theta()
        fits = theta.shape == (rows.family.outputs, rows.features.coefficients + 1) and np.isfinite(theta).all()
        return rows.features.narrowed(theta) if fits else None

    def _fitted(self, solver: Solver, problem: Problem, started: float, start: Floats | None = None) -> dict[str, Any]:
        """The fitted attributes, not yet stored."""
        scale = problem.factors(solver.rows.weight)[2]
        solver.start_from(start)
        if self.verbose:
            with _report.solver_progress(self, scale) as progress:
                result = solve_path([solver], [problem], progress)[0][0]
                progress(result.objective, sum(result.gaps))
        else:
            result = solve_path([solver], [problem])[0][0]
        fitted = self._attributes(solver, result)
        fitted["report_"] = _report.make_report(
            result.solver, max(1, *result.iterations), result.passes, scale * result.objective,
            scale * sum(result.gaps), result.converged and not result.separable, started,
        )  # fmt: skip
        return fitted

    def _fit(self, X: Data, y: Data, sample_weight: Data, offset: Data) -> Self:
        started, threads = self._begin()
        problem, rows = self._problem(), self._read(X, y, sample_weight, offset, threads)
        start = self._start(problem, rows)
        return self._store(rows.features, self._fitted(Solver(problem, rows), problem, started, start))

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. A row of weight 2 counts as two rows.

        Parameters
        ----------
        X : array, list, table, sparse matrix or Dask collection, rows × features
        y : one value for each row, or for a regressor one row of targets
        sample_weight : non-negative numbers, optional
        """
        return self._fit(X, y, sample_weight, None)
