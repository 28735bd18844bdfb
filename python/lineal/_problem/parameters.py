"""What each parameter may be. A name means the same in every estimator, unless one overrides it."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

# The built-in types come first, because a check against an abstract one is slow.
_REAL: Any = (float, int, Real)
_INTEGRAL: Any = (int, Integral)


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.accepts(v) or other.accepts(v), f"{self.description} or {other.description}")


def number(low: float, high: float = inf, *, open_low: bool = False, open_high: bool = False) -> Rule:
    open_high |= high == inf
    return Rule(
        lambda v: (
            isinstance(v, _REAL) and (low < v if open_low else low <= v) and (v < high if open_high else v <= high)
        ),
        f"a number in {'(' if open_low else '['}{low}, {high}{')' if open_high else ']'}",
    )


def integer(low: int) -> Rule:
    return Rule(lambda v: isinstance(v, _INTEGRAL) and v >= low, f"an integer of at least {low}")


def one_of(*options: Any) -> Rule:
    return Rule(lambda v: (v is None or isinstance(v, (str, float))) and v in options, " or ".join(map(repr, options)))


def each(rule: Rule) -> Rule:
    return Rule(
        lambda v: np.ndim(v) == 1 and len(v) > 0 and all(map(rule.accepts, np.asarray(v).tolist())),
        f"a list with each {rule.description}",
    )


BOOLEAN = Rule(lambda v: isinstance(v, (bool, np.bool_)), "a bool")
NONE = one_of(None)
STRENGTH = number(0, open_low=True) | one_of(inf)

RULES: dict[str, Rule] = {
    "alpha": number(0),
    "C": STRENGTH,
    "class_weight": one_of(None, "balanced") | Rule(lambda v: isinstance(v, Mapping), "a dict"),
    "copy_X": BOOLEAN,
    "fit_intercept": BOOLEAN,
    "l1_ratio": number(0, 1),
    "max_iter": NONE | integer(1),
    "multi_class": one_of("multinomial", "ovr"),
    "positive": BOOLEAN,
    "rule": one_of("min", "1se"),
    "selection": one_of("cyclic", "random"),
    "shuffle": BOOLEAN,
    "standardize": BOOLEAN,
    "threshold": number(-1e-8, 1)._replace(description="a probability"),
    "tol": number(0),
    "warm_start": BOOLEAN,
}


def check(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule.accepts(value):
        raise ValueError(f"The {name!r} parameter of {owner} must be {rule.description}. Got {value!r} instead.")
