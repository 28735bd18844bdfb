"""Scores over folds and penalties, and the choice among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal._fit.result import Result
from lineal._runtime.types import Array, Floats


def within_one_error(scores: Floats, best: int, error: float, strengths: Floats) -> int:
    """The 1se rule: the place of the strongest penalty whose score is within `error` of the best one's."""
    return int(np.argmax(np.where(scores >= scores[best] - error, strengths, -np.inf)))


@dataclass
class Search:
    """Folds × l1 ratios × strengths."""

    scores: Floats
    iterations: Array
    passes: float = 0
    thetas: Floats | None = None  # if kept

    def record(self, at: tuple[Any, ...], scores: Any, results: list[Result], thetas: Floats | None) -> None:
        self.scores[at] = scores
        self.iterations[at] = [max(1, *result.iterations) for result in results]
        self.passes += sum(result.passes for result in results)
        if thetas is not None:
            if self.thetas is None:
                self.thetas = np.empty(self.scores.shape + thetas.shape[1:])
            self.thetas[at] = thetas

    def best(self, rule: str, strengths: Floats, fold: int | None = None) -> tuple[int, int]:
        """The places of the ratio and the strength. `strengths` rise with the penalty."""
        scores = self.scores if fold is None else self.scores[fold : fold + 1]
        scores = scores[~np.isnan(scores).all(axis=(1, 2))]  # such as an AUC on a fold of one class
        if not len(scores) or np.isnan(mean := scores.mean(axis=0)).all():
            raise ValueError("The cross-validation scores are NaN: the scorer is undefined on these folds.")
        ratio, place = map(int, np.unravel_index(np.nanargmax(mean), mean.shape))
        if rule == "1se" and len(scores) > 1:
            error = scores[:, ratio, place].std(ddof=1) / np.sqrt(len(scores))
            place = within_one_error(mean[ratio], place, error, strengths[ratio])
        return ratio, place
