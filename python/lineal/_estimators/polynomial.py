"""Polynomial regression."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal._data.basis import Basis, count_terms
from lineal._data.read import partitions, read_local
from lineal._data.rows import LocalRows, Rows
from lineal._estimators.squared_loss import SquaredLossModel
from lineal._fit.exact import Solver
from lineal._fit.raw_fit import AFFORDABLE_DIGITS, CHEAP_TERMS
from lineal._fit.result import Result
from lineal._problem.parameters import BOOLEAN, RULES, Rule, integer
from lineal._problem.problem import Form, Problem
from lineal._runtime.native import SCORES, core
from lineal._runtime.types import Array, Data, Floats, is_dask

# Raw monomials serve in any fit while they lose fewer digits than this.
_HARMLESS_DIGITS = 3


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
        return Basis(**self._basis).powers

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each term, such as "a^2 b"."""
        check_is_fitted(self)
        names = self._feature_names() if input_features is None else list(input_features)
        if len(names) != self.n_features_in_:
            raise ValueError(f"input_features should have length equal to number of features ({self.n_features_in_}).")
        return np.array(Basis(**self._basis).term_names(names), dtype=object)

    def _coefficient_names(self, features: Any = None) -> list[str]:
        return list(self.get_feature_names_out(features))

    def _problem(self) -> Problem:
        return self._problem_with(Form.MEAN, self.alpha, self.l1_ratio)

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
        varies = spread > 0
        lost = self.degree * np.log10(1 + np.max(np.abs(mean) / np.where(varies, spread, np.inf)))
        if not only_moments and (self._problem().binds_columns or terms > count):
            composite = self.alpha * self.l1_ratio > 0 or self.positive
            if lost < (AFFORDABLE_DIGITS if terms > CHEAP_TERMS and (composite or terms > count) else _HARMLESS_DIGITS):
                return raw
        require_room(terms)
        # A centre of few bits, and a power of two, keep integers exact. One near zero would gain nothing.
        unit = 2.0 ** np.round(np.log2(np.where(varies, spread, 1)))
        centre = np.round(8 * mean / unit) * unit / 8 * (np.abs(mean) > spread / 2)
        return replace(raw, centre=np.where(varies, centre, mean), scale=1 / unit)

    def _expanded(self, rows: LocalRows, basis: Basis) -> LocalRows:
        features = basis.expand(rows.features, rows.threads)
        return replace(rows, features=features, basis=basis).reweighted(rows.weights)

    def _read(self, X: Data, y: Data, sample_weight: Data, offset: Data, threads: int, **options: bool) -> Rows:
        batch = options.get("batch", False)
        known = Basis(**self._basis) if batch and self._moments is not None else None
        if known and (known.degree, known.interaction_only) != (self.degree, self.interaction_only):
            raise ValueError("partial_fit cannot change degree or interaction_only. Start a new estimator.")
        if is_dask(X):
            parts = partitions(X, y, sample_weight, offset, threads)
            summary: Rows = parts.summarised(known or self._choose_basis(parts.first_rows(), only_moments=True))
            return summary
        rows = read_local(X, y, sample_weight, offset, self._family(), threads, batch=batch, every_column=True)
        if known:
            self._check_like_fit(X, rows.features)
        return self._expanded(rows, known or self._choose_basis(rows, only_moments=batch))

    def _stream_start(self) -> None:
        return None

    def _reported(self, rows: Rows, result: Result) -> Array:
        return rows.features.in_precision(rows.basis.raw_theta(result.theta) if result.raw is None else result.raw)

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        return super()._attributes(solver, result) | {
            "n_iter_": max(1, *result.iterations),
            "_centred_theta": result.theta.copy(),
        }

    def _predicting(self, rows: Rows, theta: Array) -> dict[str, Any]:
        return super()._predicting(rows, theta) | {"_basis": rows.basis.state()}

    def _respond_to(self, source: "Array | core.Source | core.Dataset", response: int, threads: int) -> Array:
        basis, theta = Basis(**self._basis), self._centred_theta
        assert not isinstance(source, core.Dataset)
        expanded = basis.terms.of(source, basis.centre, basis.scale, threads)
        scores = core.predict(expanded, theta[:, :-1], theta[:, -1], SCORES, False, self.coef_.ndim == 1, threads)
        if not (self.coef_.dtype == np.float32 and core.is_single(source)):
            return scores
        # A level that dwarfs the variation would leave float32 no digits for it.
        return scores if (np.abs(theta[:, -1]) > 1e3 * np.abs(theta[:, :-1]).sum(axis=1)).any() else scores.astype("f4")
