"""Loads the extension that suits this CPU. No other module imports one."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

LEVELS = ("v4", "v3", "baseline")


def _load(level: str) -> ModuleType:
    return import_module(f"lineal._runtime._lineal_{level}")


def available_levels() -> list[str]:
    """The CPU levels that are built and that this machine can run, best first."""
    built = [level for level in LEVELS if find_spec(f"lineal._runtime._lineal_{level}")]
    if not built:
        raise ImportError("lineal's extension is not built. Install the package with `pip install .`")
    return [level for level in _load(built[-1]).usable_levels() if level in built]


def _choose_level() -> str:
    cap = os.environ.get("LINEAL_CPU") or LEVELS[0]
    if cap not in LEVELS:
        raise ImportError(f"LINEAL_CPU must be one of {', '.join(LEVELS)}; got {cap!r}.")
    allowed = [level for level in available_levels() if level in LEVELS[LEVELS.index(cap) :]]
    if not allowed:
        raise ImportError(f"This build of lineal has no CPU level at or below {cap!r} that runs here.")
    return allowed[0]


level = _choose_level()

if TYPE_CHECKING:
    from lineal._runtime import extension as core
else:
    core = _load(level)

# The responses of cpp/objective/predict.hpp.
SCORES, PROBABILITIES, LOG_PROBABILITIES, CLASS_PLACE = range(4)

__all__ = ["CLASS_PLACE", "LOG_PROBABILITIES", "PROBABILITIES", "SCORES", "available_levels", "core", "level"]
