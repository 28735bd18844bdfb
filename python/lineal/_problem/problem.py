"""An estimator's parameters in the solvers' terms."""

from enum import Enum
from math import inf
from typing import Any, NamedTuple

import numpy as np


class Form(Enum):
    """How an objective weighs the summed loss L against the penalty P = r ‖w‖₁ + (1 − r) ‖w‖²/2."""

    SUM = "2 L + 2 alpha P"
    MEAN = "L / weight + alpha P"
    INVERSE = "C L + P"
    FREE = "L"


_SUM, _MEAN, _FREE = Form.SUM, Form.MEAN, Form.FREE  # looking a member up shows in the time of a tiny fit


class Problem(NamedTuple):
    """All that an exact solver needs, but for the data. A path is a list of these."""

    owner: str  # the estimator's name, for warnings
    form: Form
    strength: Any  # alpha or C; for `Form.SUM` there may be one for each target
    l1_ratio: float
    intercept: bool
    tol: float
    max_iter: int | None = None
    standardize: bool = False
    penalty_weights: Any = None
    positive: bool = False
    method: str = "auto"

    @property
    def parameter(self) -> str:
        return "C" if self.form in (Form.INVERSE, Form.FREE) else "alpha"

    def at(self, strength: Any, l1_ratio: float | None = None) -> "Problem":
        return self._replace(strength=strength, l1_ratio=self.l1_ratio if l1_ratio is None else l1_ratio)

    def factors(self, weight: float) -> tuple[float, float, float]:
        """The L1 and L2 factors against the summed loss of rows of that weight, and our objective over that one."""
        form, strength, ratio = self.form, self.strength, self.l1_ratio
        if form is _MEAN:
            return weight * strength * ratio, weight * strength * (1 - ratio), 1 / weight
        if form is _SUM:
            return strength * ratio, strength * (1 - ratio), 2
        if form is _FREE or strength == inf:
            return 0, 0, 1
        return ratio / strength, (1 - ratio) / strength, strength

    @property
    def is_penalised(self) -> bool:
        return bool(np.any(self.factors(1)[:2]))

    @property
    def binds_columns(self) -> bool:
        """Whether the fit changes when the columns are shifted and mixed."""
        return self.is_penalised or self.positive or not self.intercept
