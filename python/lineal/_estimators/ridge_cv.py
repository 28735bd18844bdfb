"""Ridge with the penalty chosen by cross-validation."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from lineal._data.rows import LocalRows, Rows
from lineal._estimators.base import Regressor
from lineal._estimators.cross_validated import CrossValidated, Routed
from lineal._estimators.least_squares import Ridge, one_or_each
from lineal._fit.exact import Solver
from lineal._problem.family import Gaussian
from lineal._problem.parameters import BOOLEAN, RULES, Rule, each, one_of
from lineal._problem.problem import Problem
from lineal._runtime.types import Data, Floats
from lineal._selection.errors import target_variance
from lineal._selection.folds import read_folds
from lineal._selection.leave_one_out import leave_one_out
from lineal._selection.search import Search, within_one_error


class _Given(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


class RidgeCV(Regressor, CrossValidated):
    """`Ridge` with the best of `alphas`: by exact leave-one-out, or over the folds of `cv`.

    Parameters
    ----------
    alphas : list
    scoring : str or scorer, optional
        By default R² for folds; but the squared error for leave-one-out, and if a fold's targets are all
        equal, as when it has one row.
    cv : int, splitter or list of splits, optional
        With `standardize`, each fit scales by its own training rows, in leave-one-out too.
    store_cv_results, alpha_per_target : bool
        For leave-one-out only.
    rule : "min" or "1se"
        "1se" takes the largest alpha whose score is within one standard error of the best.
    gcv_mode
        Has no effect.

    The others are those of `Ridge`.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, report_
    scores_ : array
        Of each alpha: folds × alphas, with one row for leave-one-out.
    cv_results_ : array, rows × (targets ×) alphas
        With `store_cv_results`: the weighted squared errors, or with `scoring` the predictions.
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "alpha_per_target": BOOLEAN,
        "alphas": RULES["alpha"] | each(RULES["alpha"]),
        "gcv_mode": one_of(None, "auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
    }
    alphas: Any
    scoring: Any
    store_cv_results: bool
    alpha_per_target: bool
    standardize: bool
    penalty_weights: Any

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        rule: str = "min",
        standardize: bool = False,
        penalty_weights: Any = None,
        tol: float = 1e-8,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **params: Any) -> Self:
        """Choose alpha, and fit all rows with it. `groups` go to the splitter, and `params` are routed."""
        started, threads = self._begin()
        alphas, model = np.atleast_1d(np.asarray(self.alphas, dtype=float)), self._plain(Ridge)
        problem, routed = model._problem(), self._route(sample_weight, groups, params)
        if self.cv is None:
            rows = model._read(X, y, sample_weight, None, threads)
            search, fitted, solver = self._leave_one_out(problem, rows, alphas, routed)
        else:
            for name in ("store_cv_results", "alpha_per_target"):
                if getattr(self, name):
                    raise ValueError(f"cv!=None and {name}=True are incompatible")
            rows, folds = read_folds(X, y, sample_weight, Gaussian(), threads, self.cv, routed.splitter)
            varying = (target_variance(fold.test).any() for fold in folds)
            scoring = self.scoring or ("r2" if all(varying) else "neg_mean_squared_error")
            search = self._search(model, X, folds, problem, [None], alphas[None], scoring, routed)
            place = search.best(self.rule, alphas[None])[1]
            fitted = {"alpha_": alphas[place], "best_score_": search.scores[:, 0, place].mean()}
            solver = Solver(problem, rows)
        fitted = self._refit(model, solver, problem.at(one_or_each(fitted["alpha_"])), search, started) | fitted
        del fitted["n_iter_"], fitted["solver_"]
        return self._store(rows.features, fitted | {"scores_": search.scores[:, 0]})

    def _leave_one_out(
        self, problem: Problem, rows: Rows, alphas: Floats, routed: Routed
    ) -> tuple[Search, dict[str, Any], Solver]:
        if alphas.min() == 0:
            raise ValueError(f"alphas[{alphas.argmin()}] == 0, must be > 0.0 for leave-one-out.")
        if rows.features.rows < 2:
            raise ValueError("Leave-one-out needs more than 1 sample.")
        if isinstance(rows, LocalRows) and rows.weights is not None and np.count_nonzero(rows.weights) < 2:
            raise ValueError("Leave-one-out needs more than 1 sample of positive weight.")
        keep = self.store_cv_results or self.scoring is not None or self.rule == "1se"
        if keep and not isinstance(rows, LocalRows):
            raise ValueError("With Dask input, leave-one-out takes no scoring, rule or store_cv_results. Set cv.")
        sums, residuals, solver = leave_one_out(problem, rows, alphas, keep)
        separate = self.alpha_per_target and sums.shape[1] > 1
        groups = [[t] for t in range(sums.shape[1])] if separate else [list(range(sums.shape[1]))]
        scores = np.array([-sums[:, group].mean(axis=1) for group in groups]) / rows.features.rows
        margins, fitted = np.zeros_like(scores), {}
        if keep and residuals is not None and isinstance(rows, LocalRows):
            y = rows.y.reshape(len(residuals), 1, -1)
            results = residuals**2 * (1 if rows.weights is None else rows.weights[:, None, None])
            margins = np.array([results[:, :, group].mean(axis=2).std(axis=0, ddof=1) for group in groups]) / np.sqrt(
                len(y)
            )
            if self.scoring is not None:
                if self.rule == "1se":
                    raise ValueError('rule="1se" with a scoring needs folds, for its standard error. Set cv.')
                results = y - residuals
                scores = np.array(
                    [self._judge(y[:, 0, group], results[:, :, group], routed.for_scorer(rows)) for group in groups]
                )
            if self.store_cv_results:
                fitted["cv_results_"] = results.transpose(0, 2, 1) if rows.family.shape else results[:, :, 0]
        places = scores.argmax(axis=1)
        if self.rule == "1se":
            ranked = zip(scores, margins, places, strict=True)
            places = np.array([within_one_error(own, best, errors[best], alphas) for own, errors, best in ranked])
        best = scores[np.arange(len(groups)), places]
        fitted |= {
            "alpha_": alphas[places] if separate else alphas[places[0]],
            "best_score_": best if separate else best[0],
        }
        return Search(scores.mean(axis=0)[None, None], np.empty(0), 1), fitted, solver

    def _judge(self, y: Floats, predictions: Floats, options: dict[str, Any]) -> list[float]:
        scorer = get_scorer(self.scoring)
        if y.shape[1] == 1:
            y, predictions = y[:, 0], predictions[:, :, 0]
        return [scorer(_Given(), predictions[:, place], y, **options) for place in range(predictions.shape[1])]
