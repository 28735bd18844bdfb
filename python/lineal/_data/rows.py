"""The rows that an estimator trains on, and the solvers that they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from lineal._data.features import Features, explain_non_finite
from lineal._problem.family import Family
from lineal._runtime.native import core
from lineal._runtime.types import Array, Floats


@dataclass
class Rows:
    """What estimators know of training data, wherever it is: at the least, its moments."""

    features: Features
    threads: int
    weight: float  # the total
    family: Family
    summary: core.Moments | None = None
    basis: Any = None  # of the monomials, if the features are a polynomial's

    @property
    def has_centred_terms(self) -> bool:
        """Whether the columns are other monomials than the raw ones that the user sees."""
        return self.basis is not None and not self.basis.is_raw

    def solvers(self, options: core.Options) -> list[core.Solver]:
        return [self.regression(options)]

    def regression(self, options: core.Options, dataset: core.Dataset | None = None) -> core.Regression:
        return core.Regression(
            dataset, self.summary, options, self.basis.to_raw[1:, 1:] if self.has_centred_terms else None
        )

    def moments(self) -> core.Moments:
        """With a root, so that they merge without loss."""
        assert self.summary is not None
        return self.summary

    def on_one_part(self, task: "Callable[[LocalRows], Any]") -> Any:
        """Of rows that are elsewhere, and have a part that is much smaller yet much like them. Otherwise None."""
        return None

    def pass_cycles(self) -> float:
        """Roughly, of one gradient."""
        return self.features.cols**2

    def variances(self) -> Floats:
        return self.moments().squares(True)[: self.features.cols] / self.weight

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        """Merges `task(rows, *arguments)` of each part of the rows that is in one process."""
        raise NotImplementedError

    def as_penalised(self) -> "Rows":
        """With the columns that a penalty applies to: a polynomial's raw monomials."""
        if not self.has_centred_terms:
            return self
        raw = self.basis.raw_moments(self.moments())
        return Rows(self.features, self.threads, self.weight, self.family, raw)

    def explain(self) -> ValueError:
        return ValueError("The sums overflow: a value is too large. Rescale the data, or the weights.")

    def explaining(self) -> Self:
        """A context in which the kernels' complaints about this data are put into words."""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, core.NonFinite):
            raise self.explain() from None
        if isinstance(error, core.Underflow):
            column = self.features.describe(int(str(error)))
            raise ValueError(
                f"The values in {column} of X are too small: their squares underflow. Rescale it."
            ) from None


@dataclass(kw_only=True)
class LocalRows(Rows):
    y: Array  # as the family encodes it, for every row of X
    weights: Floats | None
    dataset: core.Dataset
    indices: Array | None = None  # of these rows in X, if they are not all

    def solvers(self, options: core.Options) -> list[core.Solver]:
        if self.family.has_moments:
            return [self.regression(options, self.dataset)]
        return [core.Glm(self.dataset, loss, options) for loss in self.family.losses()]

    def moments(self) -> core.Moments:
        with self.explaining():
            return core.read_moments(self.dataset, True, self.threads)

    def explain(self) -> ValueError:
        return explain_non_finite(self.features, self.y)

    def pass_cycles(self) -> float:
        return self.dataset.pass_cycles(self.family.outputs) if self.summary is None else super().pass_cycles()

    def variances(self) -> Floats:
        with self.explaining():
            return self.dataset.statistics(self.threads).variance

    def over_parts(self, task: Callable[..., Any], merge: Callable[..., Any], *arguments: Any) -> Any:
        return task(self, *arguments)

    def own_targets(self) -> Array:
        return self.y if self.indices is None else self.y[self.indices]

    def own_weights(self) -> Floats | None:
        return self.weights if self.indices is None or self.weights is None else self.weights[self.indices]

    def subset(self, rows: Array) -> Self:
        """Some of X's rows, read in place."""
        dataset = self.dataset.subset(rows)
        return replace(self, dataset=dataset, weight=dataset.weight, summary=None, indices=rows)

    def reweighted(self, weights: Floats | None) -> Self:
        dataset = core.Dataset(self.features.source, self.y, weights)
        return replace(self, weights=weights, dataset=dataset, weight=dataset.weight, summary=None)

    def balanced(self, among: Array | None = None) -> Self:
        """With the family's class weights, which if need be are learned from the rows `among`."""
        factors = self.family.row_factors(self.y, self.weights, among)
        if factors is None:
            return self
        return self.reweighted(factors if self.weights is None else factors * self.weights)


def local_rows(features: Features, y: Array, weights: Floats | None, threads: int, family: Family) -> LocalRows:
    dataset = core.Dataset(features.source, y, weights)
    return LocalRows(features, threads, dataset.weight, family, y=y, weights=weights, dataset=dataset)


@dataclass
class Fold:
    train: Rows
    test: Rows
