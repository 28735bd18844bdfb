"""Least squares and Ridge."""

from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from lineal._data.rows import Rows
from lineal._estimators.squared_loss import SquaredLossModel
from lineal._fit.exact import Solver
from lineal._fit.result import Result
from lineal._problem.parameters import RULES, Rule, each, one_of
from lineal._problem.problem import Form, Problem
from lineal._runtime.types import Array


class LinearRegression(SquaredLossModel):
    """Least squares: the minimum-norm (Moore-Penrose) coefficients, exact to rounding.

    Parameters
    ----------
    fit_intercept : bool
    copy_X : bool
        Has no effect: X is neither copied nor changed.
    tol, max_iter
        For `positive` and for large sparse data, which are solved by iteration. `tol` never decides rank.
    n_jobs : int, optional
        Threads; by default every usable core.
    positive : bool
        Keep the coefficients non-negative.
    solver : "auto" or "svd"
        "auto" takes a Cholesky or QR route where that gives the SVD's answer.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_, n_iter_, report_
    rank_ : int
        Of the centred X, decided on equilibrated columns. Only after a direct solve.
    singular_ : array
        Of the centred and weighted X, computed when first read. Only after a direct solve, and not always
        for sparse X.
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {"solver": one_of("auto", "svd")}

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-8,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def _problem(self) -> Problem:
        return self._problem_with(Form.SUM, 0, 0)

    def _keeps_moments(self, rows: Rows) -> bool:
        return rows.features.kept is None

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        fitted = super()._attributes(solver, result)
        if solver.rows.family.shape:
            fitted["coef_"] = np.atleast_2d(fitted["coef_"])
        fitted["n_iter_"] = max(1, *result.iterations)
        if result.first is not None and (rank := result.first.rank) >= 0:
            fitted["rank_"] = rank
            if (products := result.first.row_products).size or fitted["_moments"] is not None:
                fitted["_spectrum_"] = {"centred": self.fit_intercept, "row_products": products.copy()}
        return fitted

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_spectrum_" in state and state["_moments"] is None:  # what they come from is not stored
            state["_spectrum_"] = {"values": self.singular_}
        return state

    @property
    def singular_(self) -> Array:
        if "_spectrum_" not in self.__dict__:
            raise AttributeError("singular_ is only known after a fit by a direct solver.")
        spectrum = self._spectrum_
        if "values" not in spectrum:
            if self._moments is None:
                values = np.sqrt(np.abs(linalg.eigvalsh(spectrum["row_products"])[::-1]))
                values[self.rank_ :] = 0
            else:
                cols = self._moments.cols
                values = linalg.svdvals(self._moments.factor(spectrum["centred"])[:cols, :cols])[: self._moments.rows]
            spectrum["values"] = values.astype(self.coef_.dtype)
        singular: Array = spectrum["values"]
        return singular


def one_or_each(alpha: Any) -> Any:
    """A number, or an array of one for each target."""
    if isinstance(alpha, float):
        return alpha
    return np.asarray(alpha, dtype=float) if np.size(alpha) > 1 else float(np.max(alpha))


class Ridge(SquaredLossModel):
    """Minimises RSS + alpha ‖w‖².

    Parameters
    ----------
    alpha : float, or one for each target
    fit_intercept, copy_X, positive, n_jobs, verbose
        As for `LinearRegression`.
    tol, max_iter
        Stop within `tol` of the minimum, relatively. At the default, dense fits are exact to rounding.
    solver : "auto" or "svd"
        scikit-learn's other names mean "auto".
    random_state
        Has no effect: the fit is deterministic.
    standardize : bool
        Penalise as after `StandardScaler`; `coef_` stays in the original units.
    penalty_weights : array, or a dict or Series by column label, optional
        A factor on each feature's penalty; 0 leaves it unpenalised. A column that is not named has 1.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_, report_
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "alpha": RULES["alpha"] | each(RULES["alpha"]),
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
    }
    alpha: Any

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-8,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        standardize: bool = False,
        penalty_weights: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def _problem(self) -> Problem:
        return self._problem_with(Form.SUM, one_or_each(self.alpha), 0)

    def _attributes(self, solver: Solver, result: Result) -> dict[str, Any]:
        n_iter = np.array([max(1, *result.iterations)] * len(result.theta), dtype=np.int32)
        return super()._attributes(solver, result) | {"n_iter_": n_iter, "solver_": result.solver}
