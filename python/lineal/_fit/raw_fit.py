"""A polynomial whose raw coefficients are penalised, bounded or without an intercept, fitted in a centred basis."""

from functools import cached_property

import numpy as np

from lineal._data.basis import Basis
from lineal._fit.extended import ExtendedProblem
from lineal._fit.result import Result
from lineal._runtime.native import core
from lineal._runtime.types import Floats

# Decimal arithmetic is as good as free up to this many terms. Beyond, doubles serve while the raw monomials lose
# no more digits than this, or while every penalty is at least that far above their rounding.
CHEAP_TERMS, AFFORDABLE_DIGITS = 64, 9


class RawFit:
    def __init__(self, moments: core.Moments, basis: Basis, options: core.Options, threads: int) -> None:
        self.moments, self.basis, self.options, self.threads = moments, basis, options, threads
        self.raw = basis.raw_moments(moments)

    @cached_property
    def _in_doubles(self) -> core.Regression:
        return core.Regression(None, self.raw, self.options, None)

    @cached_property
    def _in_decimals(self) -> ExtendedProblem:
        return ExtendedProblem(self.moments, self.basis, self.options.intercept)

    def solve(self, penalty: core.Penalty) -> Result:
        cols = self.moments.cols
        l1s, l2s = penalty.of_columns(self.raw.squares(True)[:cols] / self.raw.weight)
        if cols > CHEAP_TERMS and (self.basis.lost_digits <= AFFORDABLE_DIGITS or self._is_firm(l1s, l2s)):
            fit = self._in_doubles.solve(penalty, self.threads, None)
            found = Result(*fit.outcome())
            raw = found.theta[:, :-1]
            result = self._checked(raw, raw @ self.basis.from_raw[:, 1:].T, l1s, l2s, found)
            if result.converged or max(found.iterations) >= self.options.max_iter:
                return result
        raw, centred, objectives, solves, ended = self._in_decimals.solve(l1s, l2s, penalty.positive)
        found = Result(raw, "decimal", objectives.tolist(), 0, [0.0] * len(raw), solves, ended, False)
        return self._checked(raw, centred, l1s, l2s, found)

    def _is_firm(self, l1: Floats, l2: Floats) -> bool:
        sizes = np.sqrt(self.raw.squares(False))
        noise, residual = 10.0**-AFFORDABLE_DIGITS * sizes[: len(l1)], sizes[len(l1) :].max()
        return bool(np.all((np.sqrt(l2) >= noise) | (l1 >= noise * residual)))

    def _checked(self, raw: Floats, centred: Floats, l1: Floats, l2: Floats, found: Result) -> Result:
        """Has the polynomial that will predict pass the common check. `centred` starts with its constant."""
        moments, intercept, cols = self.moments, self.options.intercept, self.moments.cols
        theta = np.roll(centred, -1, axis=1)
        if intercept:
            theta[:, -1] = moments.mean[cols:] - theta[:, :-1] @ moments.mean[:cols]
        penalties = np.abs(raw) @ l1 + (raw * np.sqrt(l2)) ** 2 @ np.full(cols, 0.5)
        claims = np.column_stack([found.objectives, penalties, moments.squares(intercept)[cols:] / 2])
        checker = core.Regression(None, moments, self.options, None)
        result = Result(*checker.checked(theta, claims, found.solver, found.iterations, found.converged).outcome())
        result.gaps = np.add(result.gaps, found.gaps).tolist()
        result.raw = np.column_stack([raw, (theta[:, -1] - centred[:, 0]) * intercept])
        return result
