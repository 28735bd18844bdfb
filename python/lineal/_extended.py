"""Penalised polynomials far from the origin, in decimal arithmetic.

The penalty is on the coefficients of raw monomials, and for calendar years at degree 9 their Gram
matrix has a condition number near 10^40. The pass over the data is in centred monomials and doubles;
only this small solve needs more digits. It is feature-sign search (Lee, Battle, Raina and Ng, 2007).
"""

from collections.abc import Callable
from decimal import Decimal, localcontext
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal._solving import Result
from lineal._types import Array, Floats

if TYPE_CHECKING:
    from lineal._polynomial import Basis

MOST_TERMS = 64

_exact: Callable[[Floats], Any] = np.frompyfunc(Decimal, 1, 1)


def _raw_in_centred(basis: "Basis") -> Array:
    """Column b holds the centred coefficients of raw monomial b, by the binomial theorem."""
    terms, variables = basis.terms, len(basis.centre)
    powers = [np.bincount(terms.factors(term), minlength=variables).tolist() for term in range(terms.size)]
    centre, unit = _exact(basis.centre), _exact(1 / basis.scale)
    result = np.full((terms.size, terms.size), Decimal(0))
    for b, whole in enumerate(powers):
        for a, part in enumerate(powers[: b + 1]):
            if all(k <= n for k, n in zip(part, whole, strict=True)):
                result[a, b] = Decimal(1)
                for k, n, c, u in zip(part, whole, centre, unit, strict=True):
                    result[a, b] *= comb(n, k) * u**k * (c ** (n - k) if n > k else 1)
    return result


def _solve_definite(matrix: Array, right: Array) -> Array:
    work = np.column_stack([matrix, right])
    for j in range(len(right)):
        work[j, j:] /= work[j, j]
        work[j + 1 :, j:] -= np.outer(work[j + 1 :, j], work[j, j:])
    for j in reversed(range(len(right))):
        work[:j, -1] -= work[:j, j] * work[j, -1]
    return work[:, -1]


def _minimise(hessian: Array, pull: Array, l1: Array, positive: bool, tiny: Decimal) -> tuple[Array, int, bool]:
    """Of w' hessian w / 2 − pull' w + l1' |w|: the minimiser, the solves that it took, and whether it ended."""
    w = np.full(len(pull), Decimal(0))
    curvature = hessian.diagonal()
    bounded = (l1 > 0) | positive
    active, sign = ~bounded & (curvature > 0), np.zeros(len(w), dtype=int)
    for solves in range(1, 100 * len(w) + 100):
        chosen = np.flatnonzero(active)
        target = _solve_definite(hessian[np.ix_(chosen, chosen)], (pull - l1 * sign)[chosen])
        crossing = np.flatnonzero(bounded[chosen] & (target * sign[chosen] < 0))
        if len(crossing):  # go as far as the first zero, and drop it
            lengths = w[chosen[crossing]] / (w[chosen[crossing]] - target[crossing])
            w[chosen] += min(lengths) * (target - w[chosen])
            dropped = chosen[crossing[np.argmin(lengths)]]
            w[dropped], active[dropped], sign[dropped] = Decimal(0), False, 0
            continue
        w[chosen] = target
        slope = pull - hessian @ w
        excess = (slope if positive else abs(slope)) - l1
        waiting = np.flatnonzero(~active & (curvature > 0) & (excess > 0))
        gains = excess[waiting] ** 2 / curvature[waiting]
        if not len(waiting) or max(gains) <= tiny:
            return w, solves, True
        entrant = waiting[np.argmax(gains)]
        active[entrant], sign[entrant] = True, 1 if slope[entrant] > 0 else -1
    return w, solves, False


def solve(root: Floats, basis: "Basis", l1: Floats, l2: Floats, positive: bool) -> Result:
    """`root` is that of the centred monomials and targets. The result's intercepts are left zero."""
    cols = len(l1)
    lost = int(2 * basis.degree * np.log10(2 + np.abs(basis.centre * basis.scale).max()))
    with localcontext(prec=2 * lost + 80):
        to_centred, factor = _raw_in_centred(basis), _exact(root)
        design, l1s, l2s = factor[:, :cols] @ to_centred, _exact(l1), _exact(l2)
        hessian = design.T @ design
        # What lies within the rounding of the moments is not data: this much ridge keeps it out.
        noise = (factor[:, :cols] ** 2).sum(axis=0) * Decimal("1e-26")
        hessian += (to_centred.T * noise) @ to_centred
        hessian[np.diag_indices(cols)] += l2s
        result = Result(np.zeros((len(root) - cols, cols + 1)), "active-set", 0.0, 1, [0.0], [], True, False)
        result.raw = result.theta.copy()
        for t, y in enumerate(factor[:, cols:].T):
            w, solves, ended = _minimise(hessian, design.T @ y, l1s, positive, y @ y * Decimal(10) ** -(lost + 40))
            result.raw[t, :-1], result.theta[t, :-1] = w, to_centred @ w
            result.objective += float(((design @ w - y) ** 2).sum() / 2 + l1s @ abs(w) + l2s @ w**2 / 2)
            result.iterations.append(solves)
            result.converged &= ended
    return result
