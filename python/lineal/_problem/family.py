"""What y means: how it is read, which loss it has, and how predictions of it are judged."""

from collections import Counter
from typing import Any, Self

import numpy as np
from scipy import special

from lineal._problem import targets
from lineal._runtime.native import LOG_PROBABILITIES, core
from lineal._runtime.types import Array, Data, Floats

# As scikit-learn's log loss, which clips probabilities here.
SMALLEST_LOG_PROBABILITY = float(np.log(np.finfo(float).eps))


class Family:
    """Immutable. `read` gives the family that has seen y, and `encode` reads further rows as that one did.

    Both give the targets as the loss reads them, with a row for each row of X.
    """

    metric: str  # what `error` measures
    separation = ""  # in words, when the loss has no minimum
    classes: Array = np.empty(0)
    shape: tuple[int, ...] = ()  # of one row's y
    outputs = 1
    class_weight: Any = None
    has_moments = False  # means and cross-products determine the fit
    has_dispersion = False  # the noise has a variance of its own, to be estimated

    def read(self, y: Data, rows: int, offset: Data = None) -> tuple[Self, Array]:
        return self, self.encode(y, rows, offset)

    def encode(self, y: Data, rows: int, offset: Data = None) -> Array:
        raise NotImplementedError

    def decode(self, y: Array) -> Array:
        """As the user gave it."""
        return y

    def losses(self) -> list[core.Loss]:
        """One for each part of the model that is solved on its own."""
        raise NotImplementedError

    def joint_loss(self) -> core.Loss:
        """Of all outputs at once, for gradient descent."""
        return self.losses()[0]

    def tally(self, y: Array, weights: Floats | None) -> dict[Any, float]:
        """Sums over encoded rows that add across parts of the data."""
        return {}

    def of_tally(self, tally: dict[Any, float], dtype: Any) -> Self:
        """The family that has seen all those parts."""
        return self

    def require(self, tally: dict[Any, float]) -> None:
        """Raises unless a model can be fitted."""

    def require_rows(self, y: Array, weights: Floats | None) -> None:
        self.require(self.tally(y, weights))

    def loss_totals(self, tally: dict[Any, float], loss: core.Loss) -> Floats | None:
        """`Loss::totals`, if the tally gives them."""
        return None

    def row_factors(self, y: Array, weights: Floats | None, among: Array | None = None) -> Floats | None:
        """Factors on the rows' weights, as learned from the rows `among`."""
        return None

    def strata(self, y: Array) -> Array | None:
        """Codes that a split of the rows should keep in proportion."""
        return None

    def error(self, data: core.Dataset, y: Array, weights: Floats | None, theta: Floats, threads: int) -> float:
        """The mean over some rows, whose own targets and weights are given too. By default it is the deviance."""
        return float(2 * core.losses_at(data, self.joint_loss(), theta, threads).sum() / data.weight)

    def mean(self, scores: Array) -> Array:
        """The inverse link of a family with one score for each row. It may overwrite them."""
        raise NotImplementedError

    def derivatives(self, y: Array, scores: Floats) -> tuple[Floats, Floats | None]:
        """Of each row's loss by its one score: minus the first, and the second unless that is 1."""
        raise NotImplementedError


class Gaussian(Family):
    """Any number of real targets, under half the squared error."""

    metric = "mean squared error"
    has_moments = has_dispersion = True

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.shape, self.outputs = shape, shape[0] if shape else 1

    def read(self, y: Data, rows: int, offset: Data = None) -> tuple[Self, Array]:
        values = self.encode(y, rows, offset)
        return self if values.shape[1:] == self.shape else type(self)(values.shape[1:]), values

    def encode(self, y: Data, rows: int, offset: Data = None) -> Array:
        targets.refuse_offset(offset)
        return targets.read_targets(y, rows)

    def require_rows(self, y: Array, weights: Floats | None) -> None:
        pass

    def losses(self) -> list[core.Loss]:
        return [core.squared_loss(self.outputs)]

    def derivatives(self, y: Array, scores: Floats) -> tuple[Floats, Floats | None]:
        return np.subtract(y.ravel(), scores, out=scores), None


class Categorical(Family):
    """Classes, under cross-entropy: one sigmoid for two, else softmax or a sigmoid for each against the rest."""

    metric = "log loss"
    separation = "Classes are separable, wholly or for some rows"

    def __init__(self, one_vs_rest: bool, class_weight: Any, classes: Array = Family.classes) -> None:
        self.one_vs_rest, self.class_weight, self.classes = one_vs_rest, class_weight, classes
        self.outputs = 1 if len(classes) == 2 else len(classes)

    def read(self, y: Data, rows: int, offset: Data = None) -> tuple[Self, Array]:
        targets.refuse_offset(offset)
        classes, codes = targets.read_labels(y, rows)
        return self.of_classes(classes), codes

    def of_classes(self, classes: Array) -> Self:
        return type(self)(self.one_vs_rest, self.class_weight, classes)

    def encode(self, y: Data, rows: int, offset: Data = None) -> Array:
        targets.refuse_offset(offset)
        return targets.read_known_labels(y, rows, self.classes)

    def decode(self, y: Array) -> Array:
        labels: Array = self.classes[y]
        return labels

    def losses(self) -> list[core.Loss]:
        if self.one_vs_rest and self.outputs > 1:
            return [core.sigmoid_loss(1, k) for k in range(self.outputs)]
        return [self.joint_loss()]

    def joint_loss(self) -> core.Loss:
        if self.outputs == 1:
            return core.sigmoid_loss(1, 1)
        return core.sigmoid_loss(self.outputs, 0) if self.one_vs_rest else core.softmax_loss(self.outputs)

    def class_totals(self, y: Array, weights: Floats | None, among: Array | None = None) -> Floats:
        chosen = slice(None) if among is None else among
        return np.bincount(y[chosen], None if weights is None else weights[chosen], len(self.classes)).astype(float)

    def tally(self, y: Array, weights: Floats | None) -> dict[Any, float]:
        return dict(zip(self.classes.tolist(), self.class_totals(y, weights).tolist(), strict=True))

    def of_tally(self, tally: dict[Any, float], dtype: Any) -> Self:
        """Balanced class weights become numbers, since no part could find them."""
        classes, weights = np.array(sorted(tally), dtype), self.class_weight
        if weights is not None:
            labels = classes.tolist()
            factors = targets.class_factors(weights, classes, np.array([tally[label] for label in labels]))
            weights = dict(zip(labels, factors.tolist(), strict=True))
        return type(self)(self.one_vs_rest, weights, classes)

    def require(self, tally: dict[Any, float]) -> None:
        targets.require_two_classes(self.classes, np.array([tally[label] for label in self.classes.tolist()]))

    def require_rows(self, y: Array, weights: Floats | None) -> None:
        targets.require_two_classes(self.classes, None if weights is None else self.class_totals(y, weights))

    def loss_totals(self, tally: dict[Any, float], loss: core.Loss) -> Floats:
        totals = np.array([tally[label] for label in self.classes.tolist()])
        own = totals[loss.first_class]
        return totals if loss.outputs > 1 else np.array([totals.sum() - own, own])

    def row_factors(self, y: Array, weights: Floats | None, among: Array | None = None) -> Floats | None:
        if self.class_weight is None:
            return None
        return targets.class_factors(self.class_weight, self.classes, self.class_totals(y, weights, among))[y]

    def strata(self, y: Array) -> Array:
        return y

    def error(self, data: core.Dataset, y: Array, weights: Floats | None, theta: Floats, threads: int) -> float:
        logs = core.predict(data, theta[:, :-1], theta[:, -1], LOG_PROBABILITIES, self.one_vs_rest, False, threads)
        own = np.take_along_axis(logs, y[:, None], axis=1)[:, 0]
        return -float(np.average(np.maximum(own, SMALLEST_LOG_PROBABILITY), weights=weights))

    def derivatives(self, y: Array, scores: Floats) -> tuple[Floats, Floats | None]:
        chance = special.expit(scores)
        return y - chance, chance * special.expit(-scores)


class Poisson(Family):
    """Counts or rates, whose mean is exp(score + offset). The encoded targets are [y, offset]."""

    metric = "mean Poisson deviance"
    separation = "Rows whose counts are all zero are separable from the others"

    def encode(self, y: Data, rows: int, offset: Data = None) -> Array:
        counts = targets.as_one_column(targets.read_targets(y, rows))
        if not counts.min(initial=0) >= 0:
            if (negative := np.flatnonzero(counts < 0)).size:
                raise ValueError(
                    f"A Poisson target cannot be negative, and y is {counts[negative[0]]} at row {negative[0]}."
                )
            raise targets.explain_non_finite(counts)
        return counts[:, None] if offset is None else np.column_stack([counts, targets.read_offset(offset, rows)])

    def losses(self) -> list[core.Loss]:
        return [core.poisson_loss()]

    def tally(self, y: Array, weights: Floats | None) -> dict[Any, float]:
        return {"events": float(y[:, 0].any() if weights is None else weights.any(where=y[:, 0] > 0))}

    def require(self, tally: dict[Any, float]) -> None:
        if not tally["events"]:
            raise ValueError("A Poisson model needs a positive target, and y is 0 in every row of positive weight.")

    def mean(self, scores: Array) -> Array:
        """It stops at the largest finite number."""
        largest = np.log(np.finfo(scores.dtype).max) * (1 - 1e-6)
        np.exp(np.minimum(scores, largest, out=scores), out=scores)
        return scores

    def derivatives(self, y: Array, scores: Floats) -> tuple[Floats, Floats | None]:
        mean = self.mean(scores + y[:, 1:].sum(axis=1))
        return y[:, 0] - mean, mean


def added(*tallies: dict[Any, float]) -> dict[Any, float]:
    total: Counter[Any] = Counter()
    for tally in tallies:
        total.update(tally)
    return dict(total)
