"""Logistic and softmax regression with the penalty chosen by cross-validation."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from lineal._estimators.base import Classifier
from lineal._estimators.cross_validated import CrossValidated
from lineal._estimators.logistic import LOGISTIC_RULES, LogisticRegression
from lineal._fit.exact import Solver
from lineal._fit.report import make_report
from lineal._problem.parameters import BOOLEAN, NONE, RULES, STRENGTH, Rule, each, integer
from lineal._runtime.types import Data
from lineal._selection.folds import read_folds


class LogisticRegressionCV(Classifier, CrossValidated):
    """`LogisticRegression` with the C and l1_ratio of best cross-validated score.

    Parameters
    ----------
    Cs : int or list
        The grid, or how many values to space from 1e-4 to 1e4.
    l1_ratios : list
    cv : int, splitter or list of splits
        By default five stratified folds, or fewer if no class has five rows.
    scoring : str or scorer, optional
        By default the log loss. `score` is the accuracy either way.
    refit : bool
        Fit all rows with the best penalty; otherwise average each fold's best model.
    rule : "min" or "1se"
        "1se" takes the smallest C whose score is within one standard error of the best.

    The others are those of `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_, Cs_, l1_ratios_, classes_, coef_, intercept_, report_
    scores_, n_iter_ : array, folds × l1_ratios × Cs
    coefs_paths_ : array, folds × l1_ratios × Cs × outputs × parameters
    """

    _rules: ClassVar[dict[str, Rule]] = LOGISTIC_RULES | {
        "Cs": integer(1) | each(STRENGTH),
        "l1_ratios": NONE | each(RULES["l1_ratio"]),
        "refit": BOOLEAN,
        "use_legacy_attributes": Rule(lambda v: v is False, "False, the only layout of attributes here"),
    }
    Cs: Any
    l1_ratios: Any
    penalty: str
    scoring: Any
    class_weight: Any
    refit: bool

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        rule: str = "min",
        multi_class: str = "multinomial",
        threshold: float = 0.5,
        standardize: bool = False,
        penalty_weights: Any = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None, **params: Any) -> Self:
        """Choose the penalty, and fit with it. `groups` go to the splitter, and `params` are routed."""
        started, threads = self._begin()
        model = self._plain(LogisticRegression, penalty="deprecated")
        problem = model._problem()
        routed = self._route(sample_weight, groups, params)
        rows, folds = read_folds(X, y, sample_weight, model._family(), threads, self.cv, routed.splitter)
        model._check_threshold(len(rows.family.classes))
        Cs = np.logspace(-4, 4, self.Cs) if isinstance(self.Cs, Integral) else np.asarray(self.Cs, dtype=float)
        ratios = {"l1": [1.0], "l2": [0.0]}.get(self.penalty) or np.ravel(
            0.0 if self.l1_ratios is None else self.l1_ratios
        ).tolist()
        grids = np.tile(Cs, (len(ratios), 1))
        search = self._search(
            model, X, folds, problem, ratios, grids, self.scoring or "neg_log_loss", routed, keep=True
        )
        paths = search.thetas
        assert paths is not None
        if self.refit:
            ratio, place = search.best(self.rule, -grids)
            problem = problem.at(Cs[place], ratios[ratio])
            fitted = self._refit(
                model, Solver(problem, rows), problem, search, started, paths[:, ratio, place].mean(axis=0)
            )
        else:
            chosen, places = np.array([search.best("min", -grids, fold) for fold in range(len(folds))]).T
            problem = problem.at(Cs[places].mean(), np.take(ratios, chosen).mean())
            average = paths[np.arange(len(folds)), chosen, places].mean(axis=0)
            fitted = model._predicting(rows, rows.features.in_precision(average))
            fitted["report_"] = make_report(
                "average", int(search.iterations.max()), search.passes, np.nan, np.nan, True, started
            )
        fitted |= {
            "C_": float(problem.strength),
            "l1_ratio_": float(problem.l1_ratio),
            "Cs_": Cs,
            "l1_ratios_": np.array(ratios),
            "scores_": search.scores,
            "n_iter_": search.iterations,
            "coefs_paths_": rows.features.widened(paths if self.fit_intercept else paths[..., :-1]),
        }
        return self._store(rows.features, fitted)
