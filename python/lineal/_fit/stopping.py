"""When gradient descent stops."""

from math import inf

import numpy as np
from sklearn.base import BaseEstimator

from lineal._problem.parameters import BOOLEAN, check, integer, number
from lineal._runtime.types import Array


class EarlyStopping(BaseEstimator):
    """Stops gradient descent when the validation loss no longer improves.

    Parameters
    ----------
    patience : int
        Epochs to wait for an improvement of more than `tol`.
    tol : float
    validation_fraction : float
        The share of rows held out, by class for a classifier, unless `fit` is given `X_val` and `y_val`.
    restore_best : bool
        End with the coefficients of the epoch whose validation loss was lowest.
    """

    def __init__(
        self,
        patience: int = 10,
        tol: float = 0.0,
        validation_fraction: float = 0.1,
        restore_best: bool = True,
    ) -> None:
        self.patience = patience
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.restore_best = restore_best

    def _check(self) -> None:
        rules = {
            "patience": integer(1),
            "tol": number(0),
            "validation_fraction": number(0, 1, open_low=True, open_high=True),
            "restore_best": BOOLEAN,
        }
        for name, rule in rules.items():
            check("EarlyStopping", name, getattr(self, name), rule)

    def _split(self, strata: Array, seed: int) -> tuple[Array, Array]:
        """The training and the validation rows. Every stratum keeps a row to train on."""
        order = np.random.default_rng(seed).permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
        ends = np.cumsum(np.bincount(strata))
        sizes = np.diff(ends, prepend=0)
        counts = np.minimum(np.diff(np.ceil(ends * self.validation_fraction - 1e-9), prepend=0), sizes - 1)
        held = np.zeros(len(strata), dtype=bool)
        for end, count in zip(ends, counts.astype(int), strict=True):
            held[order[end - count : end]] = True
        if not held.any():
            raise ValueError(f"{len(strata)} sample(s) are too few to hold out a validation set. Pass X_val and y_val.")
        return np.flatnonzero(~held), np.flatnonzero(held)


class Plateau:
    """Counts the epochs in a row in which a value has not beaten its record by enough."""

    def __init__(
        self, patience: int, absolute: float = 0.0, relative: float = 0.0, *, cumulative: bool = False
    ) -> None:
        self.patience, self.absolute, self.relative = patience, absolute, relative
        self.cumulative = cumulative  # small gains add up towards an improvement
        self.record = inf
        self.waited = 0

    def calm(self, value: float) -> float:
        """The largest change that is only noise."""
        return self.absolute + max(self.relative, 1e-3) * abs(value)

    def reached(self, value: float) -> bool:
        improved = self.record - value > self.absolute + self.relative * abs(value)
        self.waited = 0 if improved else self.waited + 1
        if improved or not self.cumulative:
            self.record = min(self.record, value)
        return self.waited >= self.patience
