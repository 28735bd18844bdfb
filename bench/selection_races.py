"""Races of paths, cross-validation, curves, summaries and thresholds."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from fit_races import smooth_solvers
from harness import EXACT, TOLS, Contender, Race
from peers import installed
from sklearn import linear_model, metrics, model_selection
from task import CAP, SKLEARN, Task

import lineal


def l1_path(task: Task, l1_ratio: float = 1.0) -> Race:
    alphas = task.alpha_max / l1_ratio * np.geomspace(1, 1e-2, 100)
    y = task.y - task.y.mean()
    centred, settings = Task(task.values, y), {"alphas": alphas, "l1_ratio": l1_ratio}

    def celer(tol: float) -> Any:
        return import_module("celer").celer_path(task.X, y, "lasso", tol=tol, prune=1, **settings)[1]

    contenders = {
        "lineal": Contender(lambda tol: lineal.enet_path(task.X, y, tol=tol, **settings)[1]),
        **installed(task, celer=Contender(celer, warm_up=lambda: import_module("celer"))),
        "sklearn": Contender(lambda tol: linear_model.enet_path(task.X, y, tol=tol, max_iter=CAP, **settings)[1]),
    }

    def score(coefs: np.ndarray) -> list[float]:
        pairs = zip(coefs.T[::9], alphas[::9], strict=True)
        return [centred.squared((w, 0.0), alpha * l1_ratio, alpha * (1 - l1_ratio)) for w, alpha in pairs]

    return task.race(score, contenders)


def l2_path(task: Task) -> Race:
    """Against a loop of fits, warm where scikit-learn allows."""
    grid = np.geomspace(1e-3, 1, 10) if task.classes else np.geomspace(1e3, 0.1, 10)
    name, parameter = ("LogisticRegression", "C") if task.classes else ("Ridge", "alpha")

    def ours(tol: float) -> Any:
        path = lineal.regularization_path(getattr(lineal, name)(tol=tol), task.X, task.y, grid, task.weights)
        return list(zip(path.coefs, path.intercepts, strict=True))

    def loop(solver: str) -> Contender:
        def run(tol: float) -> Any:
            model = getattr(linear_model, name)(tol=tol, solver=solver, max_iter=CAP)
            model.warm_start = True
            fits = (task.fit(model.set_params(**{parameter: value})) for value in grid)
            return [(fit.coef_.copy(), np.copy(fit.intercept_)) for fit in fits]

        return Contender(run)

    def score(fits: list[Any]) -> list[float]:
        pairs = zip(fits[::3], grid[::3], strict=True)
        return [task.cross_entropy(f, v) if task.classes else task.squared(f, l2=v / task.total) for f, v in pairs]

    solvers = smooth_solvers(task) if task.classes else ["auto", "lsqr"]
    return task.race(score, {"lineal": Contender(ours)} | {f"sklearn {solver}": loop(solver) for solver in solvers})


def _same_class(task: Task, name: str, score: Callable[[Any], Any], efforts: Any, theirs: Any, **settings: Any) -> Race:
    contenders = {"lineal": task.estimator("lineal", name, efforts, **settings)}
    for extra in theirs:
        label = f"sklearn {extra.get('solver', '')}".strip()
        contenders[label] = task.estimator(SKLEARN, name, efforts, **settings, **extra)
    return task.race(score, contenders, 1e-4, False, task.gram_flops * (task.rows > task.cols))


def elastic_net_cv(task: Task, l1_ratio: float = 1.0) -> Race:
    alphas = task.alpha_max / l1_ratio * np.geomspace(1, 1e-3 if task.rows > task.cols else 3e-2, 100)
    name, settings = ("LassoCV", {}) if l1_ratio == 1 else ("ElasticNetCV", {"l1_ratio": l1_ratio})
    return _same_class(
        task, name, lambda model: model.mse_path_.mean(axis=1), TOLS, [{"max_iter": CAP}], alphas=alphas, **settings
    )


def ridge_cv(task: Task, cv: int | None = None) -> Race:
    alphas = np.geomspace(1e-2, 1e4, 30 if cv is None else 7)
    settings = {} if cv is None else {"cv": cv, "scoring": "neg_mean_squared_error"}
    race = _same_class(task, "RidgeCV", lambda model: model.best_score_, EXACT, [{}], alphas=alphas, **settings)
    if task.is_sparse and cv:  # both iterate, and scikit-learn's tolerance is fixed
        race.contenders["lineal"] = task.estimator("lineal", "RidgeCV", alphas=alphas, **settings)
    return race


def logistic_cv(task: Task) -> Race:
    theirs = [{"solver": solver, "max_iter": CAP} for solver in smooth_solvers(task)[:-1]]
    settings = {"scoring": "neg_log_loss", "use_legacy_attributes": False, "l1_ratios": (0.0,), "cv": 3}

    def score(model: Any) -> np.ndarray:
        return model.scores_.mean(axis=0).ravel()

    return _same_class(task, "LogisticRegressionCV", score, TOLS, theirs, Cs=np.geomspace(1e-3, 10, 10), **settings)


def curve(task: Task, name: str, **settings: Any) -> Race:
    """Of Ridge, or for classes of logistic regression."""
    kind, scoring = ("LogisticRegression", "neg_log_loss") if task.classes else ("Ridge", "neg_mean_squared_error")
    efforts = TOLS if task.classes or task.is_sparse else (1e-8,)
    in_order = {"shuffle": False} if name == "learning_curve" else {}

    def ours(tol: float) -> Any:
        model = getattr(lineal, kind)(tol=tol)
        return getattr(lineal, name)(model, task.X, task.y, **settings, **in_order).validation_errors

    def theirs(solver: str) -> Contender:
        def run(tol: float) -> Any:
            model = getattr(linear_model, kind)(tol=tol, solver=solver, max_iter=CAP)
            return -getattr(model_selection, name)(model, task.X, task.y, scoring=scoring, **settings)[-1]

        return Contender(run, efforts)

    solvers = smooth_solvers(task)[:-1] if task.classes else ["auto"]
    contenders = {"lineal": Contender(ours, efforts)} | {f"sklearn {solver}": theirs(solver) for solver in solvers}
    return task.race(lambda errors: errors.mean(axis=1), contenders, 1e-3, False, task.gram_flops)


def summary(task: Task) -> Race:
    """Against statsmodels, because scikit-learn has no standard errors."""

    def theirs(_: None) -> Any:
        api = import_module("statsmodels.api")
        X = task.X.toarray() if task.is_sparse else np.asarray(task.X, dtype=float)
        return api.OLS(task.y, api.add_constant(X)).fit().bse

    ours = Contender(lambda _: lineal.summary(task.fit(lineal.LinearRegression()), task.X, task.y).std_err, EXACT)
    contenders = {
        "lineal": ours,
        "statsmodels": Contender(theirs, EXACT, warm_up=lambda: import_module("statsmodels.api")),
    }
    return task.race(lambda errors: errors, contenders, 1e-4, False, task.gram_flops)


def threshold(task: Task) -> Race:
    """The best F1 of a noisy score."""
    p = 1 / (1 + np.exp(np.random.default_rng(0).standard_normal(task.rows) - task.y)).astype(task.values.dtype)

    def theirs(_: None) -> float:
        precision, recall, _ = metrics.precision_recall_curve(task.y, p, sample_weight=task.weights)
        return float(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300)))

    ours = Contender(lambda _: lineal.tune_threshold(task.y, p, sample_weight=task.weights).score, EXACT)
    return Race(p, lambda: None, float, {"lineal": ours, "sklearn": Contender(theirs, EXACT)}, 1e-5, False)
