"""Learning-rate schedules: functions from the number of updates so far, t, to the step size.

Any callable from an integer to a number works as a schedule. These also take an array of t, so a
whole epoch's steps cost one call.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from lineal._problem.parameters import check, integer, number

__all__ = ["Constant", "Cosine", "Exponential", "InverseScaling", "InverseTime", "Step"]

_POSITIVE = number(0, open_low=True)
_RULES = {
    "eta0": _POSITIVE,
    "decay": number(0),
    "power": number(0),
    "every": integer(1),
    "factor": _POSITIVE,
    "steps": integer(1),
}


@dataclass(frozen=True)
class _Schedule:
    eta0: float

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in _RULES:
                check(type(self).__name__, field.name, getattr(self, field.name), _RULES[field.name])


@dataclass(frozen=True)
class Constant(_Schedule):
    """η₀"""

    def __call__(self, t: Any) -> Any:
        return self.eta0 + 0.0 * t


@dataclass(frozen=True)
class InverseTime(_Schedule):
    """η₀ / (1 + decay·t)"""

    decay: float

    def __call__(self, t: Any) -> Any:
        return self.eta0 / (1 + self.decay * t)


@dataclass(frozen=True)
class InverseScaling(_Schedule):
    """η₀ / (t + 1)^power"""

    power: float

    def __call__(self, t: Any) -> Any:
        if self.power == 0.25:  # scikit-learn's default: two roots are several times quicker than a power
            return self.eta0 / ((t + 1.0) ** 0.5) ** 0.5
        return self.eta0 / (t + 1.0) ** self.power


@dataclass(frozen=True)
class Exponential(_Schedule):
    """η₀ · exp(−decay·t)"""

    decay: float

    def __call__(self, t: Any) -> Any:
        return self.eta0 * np.exp(-self.decay * t)


@dataclass(frozen=True)
class Step(_Schedule):
    """η₀, multiplied by `factor` after each `every` updates."""

    every: int
    factor: float

    def __call__(self, t: Any) -> Any:
        return self.eta0 * float(self.factor) ** (t // self.every)


@dataclass(frozen=True)
class Cosine(_Schedule):
    """η₀ (1 + cos(π t / steps)) / 2, and 0 from `steps` on."""

    steps: int

    def __call__(self, t: Any) -> Any:
        return self.eta0 * (1 + np.cos(np.pi * np.minimum(t, self.steps) / self.steps)) / 2
