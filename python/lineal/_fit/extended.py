"""Least squares on raw monomials far from the origin, in decimal arithmetic.

A penalty is on the raw coefficients, and so is the lack of an intercept. For calendar years at degree 9 their
Gram matrix has a condition number near 10^40. The pass over the data is in centred monomials and doubles; only
this solve needs more digits. It is feature-sign search (Lee, Battle, Raina and Ng, 2007), on a swept matrix.
"""

from collections.abc import Callable
from decimal import Decimal, localcontext
from math import comb, prod
from typing import Any

import numpy as np

from lineal._data.basis import Basis
from lineal._runtime.native import core
from lineal._runtime.types import Array, Floats

_exact: Callable[[Floats], Any] = np.frompyfunc(Decimal, 1, 1)


def _raw_in_centred(basis: Basis) -> list[tuple[Array, Array]]:
    """For each raw monomial, its centred terms, of which 0 is the constant, and their binomial coefficients."""
    powers = np.vstack([np.zeros(len(basis.centre), int), basis.powers])
    centre, unit = _exact(basis.centre), _exact(1 / basis.scale)

    def factor(v: int, whole: int, part: int) -> Any:
        return comb(whole, part) * unit[v] ** part * (centre[v] ** (whole - part) if whole > part else 1)

    columns = []
    for whole in powers[1:]:
        parts, used = np.flatnonzero((powers <= whole).all(axis=1)), np.flatnonzero(whole).tolist()
        values = [prod(factor(v, int(whole[v]), int(powers[part, v])) for v in used) for part in parts]
        columns.append((parts, np.array(values, dtype=object)))
    return columns


def _cross_products(rows: Floats) -> Array:
    exact, products = _exact(rows), np.full((rows.shape[1],) * 2, Decimal(0))
    for j, column in enumerate(exact.T):
        if len(used := np.flatnonzero(rows[:, j])):
            products[j, j:] = products[j:, j] = column[used] @ exact[used, j:]
    return products


def _sweep(matrix: Array, j: int, sign: int) -> None:
    """With A swept in, the matrix holds −H_AA⁻¹, and H_IA H_AA⁻¹ beside it. A sign of −1 sweeps j out again."""
    pivot, column = matrix[j, j], matrix[j].copy()
    scaled = column / pivot
    for i in range(len(column)):
        matrix[i, i:] = matrix[i:, i] = matrix[i, i:] - column[i] * scaled[i:]
    matrix[j] = matrix[:, j] = sign * scaled
    matrix[j, j] = -1 / pivot


def _minimise(hessian: Array, pull: Array, l1: Array, positive: bool, tiny: Decimal) -> tuple[Array, int, bool]:
    """Of w' hessian w / 2 − pull' w + l1' |w|: the minimiser, the solves that it took, and whether it ended."""
    w, swept, usable = np.full(len(pull), Decimal(0)), hessian.copy(), hessian.diagonal() > 0
    bounded = (l1 > 0) | positive
    active, sign = ~bounded & usable, np.zeros(len(w), dtype=int)
    for j in np.flatnonzero(active).tolist():
        _sweep(swept, j, 1)
    for solves in range(1, 100 * len(w) + 100):
        chosen = np.flatnonzero(active)
        response = swept[:, chosen] @ (pull - l1 * sign)[chosen] if len(chosen) else 0 * w
        target = -response[chosen]
        crossing = np.flatnonzero(bounded[chosen] & (target * sign[chosen] < 0))
        if len(crossing):  # go as far as the first zero, and drop it
            lengths = w[chosen[crossing]] / (w[chosen[crossing]] - target[crossing])
            w[chosen] += min(lengths) * (target - w[chosen])
            dropped = chosen[crossing[np.argmin(lengths)]]
            w[dropped], active[dropped], sign[dropped] = Decimal(0), False, 0
            _sweep(swept, dropped, -1)
            continue
        w[chosen] = target
        slope = pull - response
        excess = (slope if positive else abs(slope)) - l1
        waiting = np.flatnonzero(~active & usable & (excess > 0))
        gains = excess[waiting] ** 2 / hessian.diagonal()[waiting]
        if not len(waiting) or max(gains) <= tiny:
            return w, solves, True
        entrant = waiting[np.argmax(gains)]
        active[entrant], sign[entrant] = True, 1 if slope[entrant] > 0 else -1
        _sweep(swept, entrant, 1)
    return w, solves, False


class ExtendedProblem:
    """The normal equations of the raw monomials, from the moments of the centred ones."""

    def __init__(self, moments: core.Moments, basis: Basis, intercept: bool) -> None:
        cols = moments.cols
        factor, noise = moments.resolved_factor(True)
        lost = int(2 * basis.degree * np.log10(2 + np.abs(basis.centre * basis.scale).max()))
        self.digits, self.tiny = 2 * lost + 120, Decimal(10) ** -(lost + 40)
        # Over the constant and the centred terms. Without an intercept, the means are one more row.
        rows = np.column_stack([np.zeros(len(factor)), factor])
        if not intercept:
            rows = np.vstack([rows, np.sqrt(moments.weight) * np.append(1, moments.mean)])
        # The noise rows keep the penalty from driving the fit along directions that are only nearly null.
        design = np.vstack([rows[:, : cols + 1], np.column_stack([np.zeros(cols), noise])])
        with localcontext(prec=self.digits):
            self.change = _raw_in_centred(basis)
            self.hessian = self._of_raw(self._of_raw(_cross_products(design)).T)
            self.hessian[np.diag_indices(cols)] *= 1 + self.tiny
            y = _exact(rows[:, cols + 1 :])
            self.pulls, self.totals = self._of_raw(_exact(rows[:, : cols + 1]).T @ y).T, (y * y).sum(axis=0)

    def _of_raw(self, of_centred: Array) -> Array:
        return np.array([values @ of_centred[parts] for parts, values in self.change])

    def solve(self, l1: Floats, l2: Floats, positive: bool) -> tuple[Floats, Floats, Floats, list[int], bool]:
        """Each target's raw coefficients, centred ones after their constant, objective and solves; if all ended."""
        raw, centred, objectives, counts, finished = [], [], [], [], True
        with localcontext(prec=self.digits):
            hessian, l1s = self.hessian + np.diag(_exact(l2)), _exact(l1)
            for pull, total in zip(self.pulls, self.totals, strict=True):
                w, solves, ended = _minimise(hessian, pull, l1s, positive, total * self.tiny)
                theta = np.full(len(w) + 1, Decimal(0))
                for coefficient, (parts, values) in zip(w, self.change, strict=True):
                    theta[parts] += coefficient * values
                raw.append(w)
                centred.append(theta)
                objectives.append((total - pull @ w + l1s @ abs(w)) / 2)
                counts.append(solves)
                finished &= ended
        return np.array(raw, float), np.array(centred, float), np.array(objectives, float), counts, finished
