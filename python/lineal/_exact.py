"""The fit of every estimator that solves to the optimum."""

from typing import Any, Self

import numpy as np

from lineal import _report
from lineal._base import LinearModel, narrowest
from lineal._native import core
from lineal._parameters import read_penalty_weights
from lineal._solving import Result, Solvers, solve_paths
from lineal._training import Rows
from lineal._types import Array, Data, Floats


class ExactModel(LinearModel):
    """A subclass reads the data, names its solvers and penalty, and shapes its attributes."""

    tol: float
    max_iter: int | None
    verbose: bool | int
    solver = "auto"
    positive = False
    standardize = False
    warm_start = False
    penalty_weights: Any = None

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int) -> Rows:
        raise NotImplementedError

    def _solvers(self, rows: Rows, *, refine: bool = True) -> Solvers:
        raise NotImplementedError

    def _strengths(self, weight: float) -> tuple[float, float, float]:
        """The L1 and L2 factors against the summed loss, and our objective over that one."""
        raise NotImplementedError

    def _shaped(self, rows: Rows, theta: Array) -> dict[str, Any]:
        """The attributes that prediction needs, in theta's precision."""
        raise NotImplementedError

    def _attributes(self, rows: Rows, solvers: Solvers, result: Result) -> dict[str, Any]:
        return self._shaped(rows, self._reported(rows, result))

    def _reported(self, rows: Rows, result: Result) -> Array:
        """The parameters as the user sees them."""
        return narrowest(result.theta) if result.single else result.theta

    def _holding(self, rows: Rows, theta: Array) -> Self:
        return self._store(rows.features, self._shaped(rows, theta))

    def _options(self, rows: Rows, refine: bool) -> core.Options:
        max_iter = core.default_max_iter if self.max_iter is None else min(self.max_iter, 2**62)
        single = refine and rows.features.single and rows.basis is None
        return core.Options(self.fit_intercept, self.tol, max_iter, self.solver, refine, single)

    def _penalty(self, rows: Rows, l1: float, l2: float) -> core.Penalty:
        factors = read_penalty_weights(self.penalty_weights, rows.features)
        return core.Penalty(l1, l2, factors, self.standardize, self.positive)

    def _start(self, rows: Rows) -> Floats | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return rows.pilot(self)
        theta = self._theta()
        classes = len(rows.classes)
        outputs = (1 if classes == 2 else classes) or int(np.prod(rows.target_shape))
        fits = theta.shape == (outputs, rows.features.coefficients + 1) and np.isfinite(theta).all()
        return rows.features.narrowed(theta) if fits else None

    def _solve(self, rows: Rows, solvers: Solvers, start: Floats | None) -> Result:
        l1, l2, scale = self._strengths(rows.weight)
        penalty = self._penalty(rows, l1, l2)
        if not self.verbose:
            return solvers.solve(penalty, start)
        with _report.solver_progress(self, scale) as progress:
            result = solvers.solve(penalty, start, progress)
            progress(result.objective, sum(result.gaps))
            return result

    def _solve_along(self, models: list[Solvers], name: str, values: list[float]) -> list[list[Result]]:
        """Each model's solution at each value of a parameter, which this leaves at the last."""
        penalties: list[list[core.Penalty]] = [[] for _ in models]
        for value in values:
            setattr(self, name, value)
            for own, solvers in zip(penalties, models, strict=True):
                own.append(self._penalty(solvers.rows, *self._strengths(solvers.rows.weight)[:2]))
        return solve_paths(models, penalties)

    def _with_warnings(self, rows: Rows, result: Result) -> Result:
        if result.separable:
            _report.warn_separable()
        elif not result.converged:
            scale = self._strengths(rows.weight)[2]
            _report.warn_unconverged(
                type(self).__name__,
                max(result.iterations),
                scale * sum(result.gaps),
                scale * result.objective,
            )
        return result

    def _fitted_by(self, solvers: Solvers, started: float, start: Floats | None = None) -> dict[str, Any]:
        """The fitted attributes, not yet stored."""
        rows = solvers.rows
        result = self._with_warnings(rows, self._solve(rows, solvers, start))
        scale = self._strengths(rows.weight)[2]
        n_iter, objective, gap = (
            max(1, *result.iterations),
            scale * result.objective,
            scale * sum(result.gaps),
        )
        fitted = self._attributes(rows, solvers, result)
        converged = result.converged and not result.separable
        fitted["report_"] = _report.make_report(
            result.solver, n_iter, result.passes, objective, gap, converged, started
        )
        return fitted

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model. A row of weight 2 counts as two rows.

        Parameters
        ----------
        X : array, list, table, sparse matrix or Dask collection, rows × features
        y : one value for each row, or for a regressor one row of targets
        sample_weight : non-negative numbers, optional
        """
        started, threads = self._begin()
        rows = self._read(X, y, sample_weight, threads)
        start = self._start(rows)
        return self._store(rows.features, self._fitted_by(self._solvers(rows), started, start))
