"""Polynomial regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal import _extended
from lineal._base import SCORES
from lineal._elastic_net import elastic_net_strengths
from lineal._features import Features, is_dask
from lineal._native import core
from lineal._parameters import BOOLEAN, RULES, Rule, integer, read_penalty_weights
from lineal._regression import SquaredLossModel
from lineal._solving import Result, Solvers
from lineal._training import LocalRows, Rows, read_regression
from lineal._types import Array, Data, Floats

# Raw monomials serve while they square the error of the centred ones by less than this.
_HARMLESS = 1e6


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
        return Features(source, features.rows, self.terms.size, features.single, original=features)

    def raw_theta(self, theta: Floats) -> Floats:
        return theta if self.is_raw else np.roll(np.roll(theta, 1, axis=1) @ self.to_raw.T, -1, axis=1)


def count_terms(variables: int, degree: int, interaction_only: bool) -> int:
    if interaction_only:
        return sum(comb(variables, order) for order in range(1, min(degree, variables) + 1))
    return comb(variables + degree, degree) - 1


class PolynomialRegression(SquaredLossModel):
    """Minimises `ElasticNet`'s objective on the monomials of X, which are never stored.

    Parameters
    ----------
    degree : int
    interaction_only : bool
        Leave out the powers of a feature.
    alpha, l1_ratio : float
        The penalty on the coefficients of the raw monomials. `Ridge(a)` is `alpha=a/m`.
    fit_intercept, positive, standardize, penalty_weights, tol, max_iter, n_jobs, verbose
        As for `ElasticNet`; `standardize` and `penalty_weights` apply to the monomials.

    Attributes
    ----------
    coef_, intercept_
        Of the raw monomials, in `PolynomialFeatures` order without the constant. `predict` uses centred
        ones instead, which stay accurate far from the origin.
    powers_ : array, terms × features
    n_iter_, report_
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {"degree": integer(1), "interaction_only": BOOLEAN}
    degree: int
    interaction_only: bool
    alpha: float
    l1_ratio: float
    _basis: dict[str, Any]
    _centred_theta: Floats

    def __init__(
        self,
        degree: int = 2,
        interaction_only: bool = False,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        standardize: bool = False,
        penalty_weights: Any = None,
        tol: float = 1e-8,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    @property
    def powers_(self) -> Array:
        check_is_fitted(self)
        terms = Basis(**self._basis).terms
        return np.array([np.bincount(terms.factors(term), minlength=self.n_features_in_) for term in range(terms.size)])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each term, such as "a^2 b"."""
        powers = self.powers_
        names = self._feature_names() if input_features is None else list(input_features)
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to number of features ({self.n_features_in_}).")
        terms = [
            " ".join(f"{names[j]}^{row[j]}" if row[j] > 1 else f"{names[j]}" for j in np.flatnonzero(row))
            for row in powers
        ]
        return np.array(terms, dtype=object)

    def _coefficient_names(self, features: Any = None) -> list[str]:
        return list(self.get_feature_names_out(features))

    def _strengths(self, weight: float) -> tuple[float, float, float]:
        return elastic_net_strengths(self.alpha, self.l1_ratio, weight)

    def _choose_basis(self, rows: LocalRows, *, only_moments: bool) -> Basis:
        variables, count = rows.features.cols, rows.features.rows
        terms = count_terms(variables, int(self.degree), self.interaction_only)

        def require_room(side: int) -> None:
            purpose = f"Degree {self.degree} in {variables} features has {terms} terms, which"
            core.require_memory(float(min(terms * (40 * side + 4096), 10**300)), purpose)

        require_room(terms if only_moments else min(terms, count))
        with rows.explaining():
            statistics = rows.dataset.statistics(rows.threads)
        mean, spread = statistics.mean, np.sqrt(statistics.variance)
        raw = Basis(int(self.degree), self.interaction_only, np.zeros(variables), np.ones(variables))
        if not self.fit_intercept:
            return raw  # without a constant, centred monomials span other polynomials
        offset = np.max(np.abs(mean) / np.where(spread > 0, spread, np.inf))
        harmless = 2 * self.degree * np.log1p(offset) < np.log(_HARMLESS)
        composite = self.alpha * self.l1_ratio > 0 or self.positive
        if not only_moments and (
            (composite and terms > _extended.MOST_TERMS)
            or (harmless and (self.alpha > 0 or composite or terms > count))
        ):
            return raw
        require_room(terms)
        # A centre of few bits, and a power of two, keep integers exact.
        unit = 2.0 ** np.round(np.log2(np.where(spread > 0, spread, 1)))
        return replace(raw, centre=np.where(spread > 0, np.round(8 * mean / unit) * unit / 8, mean), scale=1 / unit)

    def _expanded(self, rows: LocalRows, basis: Basis) -> LocalRows:
        features = basis.expand(rows.features, rows.threads)
        return replace(rows, features=features, basis=basis).reweighted(rows.weights)

    def _read(self, X: Data, y: Data, sample_weight: Data, threads: int, *, batch: bool = False) -> Rows:
        known = Basis(**self._basis) if batch and self._moments is not None else None
        if known and (known.degree, known.interaction_only) != (self.degree, self.interaction_only):
            raise ValueError("partial_fit cannot change degree or interaction_only. Start a new estimator.")
        if is_dask(X):
            from lineal._dask import Partitions

            parts = Partitions(X, y, sample_weight, threads)
            return parts.summarised(known or self._choose_basis(parts.first_rows(), only_moments=True))
        rows = read_regression(X, y, sample_weight, threads, batch=batch, every_column=True)
        if known:
            self._check_like_fit(X, rows.features)
        return self._expanded(rows, known or self._choose_basis(rows, only_moments=batch))

    def _solvers(self, rows: Rows, *, refine: bool = True) -> Solvers:
        basis = None if rows.basis is None or rows.basis.is_raw else rows.basis.to_raw[1:, 1:]
        return Solvers(rows, [rows.regression(self._options(refine), basis)])

    def _stream_start(self) -> None:
        return None

    def _solve_along(self, models: list[Solvers], name: str, values: list[float]) -> list[list[Result]]:
        if models[0].rows.basis.is_raw:
            return super()._solve_along(models, name, values)
        return [[self.set_params(**{name: v})._solve(one.rows, one, None) for v in values] for one in models]

    def _solve(self, rows: Rows, solvers: Solvers, start: Floats | None) -> Result:
        basis = rows.basis
        if basis.is_raw or (self.alpha == 0 and not self.positive):
            return super()._solve(rows, solvers, start)
        # The penalty is on the raw coefficients, and the accurate moments are of the centred ones.
        if not solvers.cache:
            centred = Rows(rows.features, rows.threads, rows.weight, summary=rows.moments(), basis=basis)
            solvers.cache.update(moments=centred.summary, raw=self._solvers(centred.as_penalised()))
        moments, raw = solvers.cache["moments"], solvers.cache["raw"]
        cols, spread = moments.cols, np.sqrt(raw.rows.variances())
        spread = np.where(spread > 0, spread, 1) if self.standardize else np.ones(cols)
        factors = read_penalty_weights(self.penalty_weights, rows.features)
        l1, l2, _ = self._strengths(rows.weight)
        l1s, l2s = (
            strength * (1 if factors is None else factors) * spread**power for strength, power in ((l1, 1), (l2, 2))
        )
        if cols <= _extended.MOST_TERMS:
            result = _extended.solve(moments.factor(True), basis, l1s, l2s, self.positive)
        elif l1 == 0 and not self.positive:
            return solvers.solve(core.Penalty(0, 1, l2s, False, False))
        else:
            result = raw.solve(self._penalty(rows, l1, l2))
            result.raw = result.theta.copy()
            result.theta = np.column_stack([result.raw[:, :-1] @ basis.from_raw[1:, 1:].T, result.raw[:, -1]])
        result.theta[:, -1] = moments.mean[cols:] - result.theta[:, :-1] @ moments.mean[:cols]
        assert result.raw is not None
        result.raw[:, -1] = result.theta[:, -1] - result.raw[:, :-1] @ basis.from_raw[0, 1:]
        return result

    def _reported(self, rows: Rows, result: Result) -> Floats:
        raw: Floats = rows.basis.raw_theta(result.theta) if result.raw is None else result.raw
        return raw

    def _attributes(self, rows: Rows, solvers: Solvers, result: Result) -> dict[str, Any]:
        return super()._attributes(rows, solvers, result) | {
            "n_iter_": max(1, *result.iterations),
            "_centred_theta": result.theta.copy(),
        }

    def _shaped(self, rows: Rows, theta: Floats) -> dict[str, Any]:
        return super()._shaped(rows, theta) | {"_basis": rows.basis.state()}

    def _respond_to(self, source: "Array | core.Source | core.Dataset", response: int, threads: int) -> Array:
        basis, theta = Basis(**self._basis), self._centred_theta
        assert not isinstance(source, core.Dataset)
        expanded = basis.terms.of(source, basis.centre, basis.scale, threads)
        scores = core.predict(expanded, theta[:, :-1], theta[:, -1], SCORES, False, self.coef_.ndim == 1, threads)
        return scores.astype(np.float32) if self.coef_.dtype == np.float32 and core.is_single(source) else scores
