"""What the squared-loss estimators share: targets, moments and exact streaming."""

from typing import Any, Self

from lineal._data.rows import Rows
from lineal._estimators.base import Regressor
from lineal._estimators.exact import ExactModel
from lineal._fit.exact import Solver
from lineal._fit.result import Result
from lineal._problem.family import Family, Gaussian
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data

STREAM_COLUMNS = 10_000
_GAUSSIAN = Gaussian()


class SquaredLossModel(Regressor, ExactModel):
    _moments: core.Moments | None = None
    _target_shape: tuple[int, ...] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _family(self) -> Family:
        return _GAUSSIAN

    def _keeps_moments(self, rows: Rows) -> bool:
        """For `partial_fit`, while they are smaller than about 0.5 MB."""
        return rows.features.coefficients <= core.kept_columns

    def _shaped(self, coef: Array, intercept: Array, family: Family) -> dict[str, Any]:
        return {
            "coef_": coef[0] if len(coef) == 1 else coef,
            "intercept_": 0.0 if not self.fit_intercept else intercept if family.shape else intercept[0],
        }

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        return super()._attributes(solver, result) | {
            "_moments": solver.moments() if self._keeps_moments(solver.rows) else None,
            "_target_shape": solver.rows.family.shape,
            "_is_stream": False,
        }

    def _read_batch(self, X: Data, y: Data, sample_weight: Data, threads: int) -> Rows:
        rows = self._read(X, y, sample_weight, None, threads, batch=True)
        if self._moments is not None:
            self._check_like_fit(X, rows.features.original or rows.features)
        return rows

    def _stream_after(self, batch: Rows) -> core.Moments:
        """The moments of every row so far."""
        if self._moments is None:
            return batch.moments()
        if batch.family.shape != self._target_shape:
            raise ValueError(f"Each row's y had the shape {self._target_shape} before, and now {batch.family.shape}.")
        with batch.explaining():
            return self._moments.merged(batch.moments(), batch.threads)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add a batch of rows. The model is then the one that `fit` gives on all rows so far.

        Keeps one features × features factor, and refuses more than 10,000 features.
        """
        started, threads = self._begin()
        fitted_before = self.__sklearn_is_fitted__()
        if fitted_before and self._moments is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no columns × columns factor; a pickle made "
                "after fit never does. Call partial_fit on a new estimator, from the first batch."
            )
        batch = self._read_batch(X, y, sample_weight, threads)
        cols = batch.features.cols
        if cols > STREAM_COLUMNS:
            raise ValueError(
                f"partial_fit keeps a columns × columns factor, which for {cols:,} columns needs "
                f"{8e-9 * cols**2:,.1f} GB of memory: X is too wide. The limit is {STREAM_COLUMNS:,} columns; "
                "GDRegressor has none."
            )
        moments = self._stream_after(batch)
        if moments.weight == 0:
            raise ValueError("sample_weight is all zero, and there are no earlier rows.")
        rows, problem = (
            Rows(batch.features, threads, moments.weight, batch.family, moments, batch.basis),
            self._problem(),
        )
        fitted = self._fitted(Solver(problem, rows), problem, started, self._stream_start() if fitted_before else None)
        fitted |= {"_moments": moments, "_is_stream": True}
        if fitted_before and "_mixed_labels_" not in self.__dict__:
            (rows.features.original or rows.features).names = self.__dict__.get("feature_names_in_")
        return self._store(rows.features, fitted)

    def _stream_start(self) -> Any:
        return self._theta()
