"""The monomials of centred and scaled columns, and their relation to the raw ones."""

from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any

import numpy as np

from lineal._data.features import Features
from lineal._runtime.native import core
from lineal._runtime.types import Array, Floats


def count_terms(variables: int, degree: int, interaction_only: bool) -> int:
    if interaction_only:
        return sum(comb(variables, order) for order in range(1, min(degree, variables) + 1))
    return comb(variables + degree, degree) - 1


@dataclass
class Basis:
    """The monomials of z = (x − centre) · scale, which span the same polynomials as those of x."""

    degree: int
    interaction_only: bool
    centre: Floats
    scale: Floats

    @cached_property
    def terms(self) -> core.Monomials:
        return core.Monomials(len(self.centre), self.degree, self.interaction_only)

    @property
    def is_raw(self) -> bool:
        return not self.centre.any() and bool((self.scale == 1).all())

    @property
    def lost_digits(self) -> float:
        """About how many digits of the centred monomials the raw ones lose."""
        return float(self.degree * np.log10(1 + np.abs(self.centre * self.scale).max()))

    @cached_property
    def powers(self) -> Array:
        """Terms × variables."""
        terms = self.terms
        return np.array([np.bincount(terms.factors(term), minlength=len(self.centre)) for term in range(terms.size)])

    def term_names(self, names: list[Any]) -> list[str]:
        return [
            " ".join(f"{names[j]}^{row[j]}" if row[j] > 1 else f"{names[j]}" for j in np.flatnonzero(row))
            for row in self.powers
        ]

    @cached_property
    def to_raw(self) -> Floats:
        """Takes [intercept, coefficients] in z to those in x."""
        return self.terms.expand(self.centre, self.scale)

    @cached_property
    def from_raw(self) -> Floats:
        return self.terms.expand(-self.centre * self.scale, 1 / self.scale)

    def state(self) -> dict[str, Any]:
        return {
            "degree": self.degree,
            "interaction_only": self.interaction_only,
            "centre": self.centre,
            "scale": self.scale,
        }

    def expand(self, features: Features, threads: int) -> Features:
        source = self.terms.of(features.source, self.centre, self.scale, threads)
        expanded = Features(source, features.rows, self.terms.size, features.single, original=features)
        expanded.name_terms = lambda: self.term_names(features.names or [f"x{j}" for j in range(features.cols)])
        return expanded

    def raw_theta(self, theta: Floats) -> Floats:
        return theta if self.is_raw else np.roll(np.roll(theta, 1, axis=1) @ self.to_raw.T, -1, axis=1)

    def raw_moments(self, centred: core.Moments) -> core.Moments:
        """As accurate as a QR factorisation of the raw monomials would be."""
        cols, change, state = centred.cols, self.from_raw[1:, 1:], centred.state()
        root, mean = centred.factor(True).copy(), centred.mean.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            root[:, :cols] = root[:, :cols] @ change
            mean[:cols] = self.from_raw[0, 1:] + mean[:cols] @ change
            if not max(np.abs(root).max(), np.abs(mean).max()) < 1e150:
                raise ValueError("The raw monomials, which the penalty applies to, overflow. Rescale X.")
        if state["coupled_errors"].size:
            state["coupled_errors"] = change.T @ state["coupled_errors"] @ change
        return core.Moments(state | {"is_root": True, "matrix": root, "origin": mean, "offset": 0 * mean})
