"""Races of one fit, or of one model's predictions."""

from typing import Any

import numpy as np
import peers
from harness import EXACT, TOLS, Contender, Race
from peers import installed
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from task import CAP, SKLEARN, Task

import lineal

EPOCHS = (1, 2, 3, 5, 10, 20, 50, 200)


def least_squares(task: Task) -> Race:
    efforts = TOLS if task.is_sparse else EXACT
    contenders = {
        "lineal": task.estimator("lineal", "LinearRegression", efforts),
        **installed(task, sklearnex=task.estimator("sklearnex.linear_model", "LinearRegression", EXACT)),
        "sklearn Ridge(1e-9)": task.estimator(SKLEARN, "Ridge", efforts, alpha=1e-9),
        "sklearn": task.estimator(SKLEARN, "LinearRegression", (1e-6, 1e-12)),
    }
    spread = float(np.var(task.y))  # an interpolating fit has an error of zero
    return task.race(lambda model: task.squared(model) + 1e-3 * spread, contenders, flops=task.gram_flops)


def ridge(task: Task, alpha: float = 1.0) -> Race:
    contenders = {"lineal": task.estimator("lineal", "Ridge", alpha=alpha)}
    contenders |= installed(task, sklearnex=task.estimator("sklearnex.linear_model", "Ridge", EXACT, alpha=alpha))
    for solver in ("auto", "lsqr"):
        contenders[f"sklearn {solver}"] = task.estimator(SKLEARN, "Ridge", alpha=alpha, solver=solver)
    return task.race(lambda model: task.squared(model, l2=alpha / task.total), contenders)


def elastic_net(task: Task, share: float, l1_ratio: float = 1.0) -> Race:
    alpha = share * task.alpha_max / l1_ratio
    settings = {"alpha": alpha, "l1_ratio": l1_ratio}
    contenders = {"lineal": task.estimator("lineal", "ElasticNet", **settings)}
    if task.squares_fit and task.rows > task.cols and not task.is_sparse:
        contenders["sklearn gram"] = task.estimator(SKLEARN, "ElasticNet", max_iter=CAP, precompute=True, **settings)
    contenders |= installed(
        task,
        adelie=peers.adelie(task, "gaussian", alpha, l1_ratio),
        celer=task.estimator("celer", "ElasticNet", **settings),
        skglm=peers.skglm(task, **settings),
    )
    contenders["sklearn"] = task.estimator(SKLEARN, "ElasticNet", max_iter=CAP, **settings)
    return task.race(lambda model: task.squared(model, alpha * l1_ratio, alpha * (1 - l1_ratio)), contenders)


def smooth_solvers(task: Task) -> list[str]:
    return ["newton-cholesky"] * task.squares_fit + ["lbfgs", "newton-cg"]


def logistic(task: Task, C: float = 1.0, l1_share: float = 0, accuracy: float = 1e-6) -> Race:
    ratio = float(l1_share > 0)
    C = 1 / (l1_share * task.alpha_max * task.total) if ratio else C
    settings, alpha = {"C": C, "l1_ratio": ratio}, 1 / (C * task.total)
    contenders = {"lineal": task.estimator("lineal", "LogisticRegression", **settings)}

    def sklearn(solver: str, **extra: Any) -> dict[str, Contender]:
        contender = task.estimator(SKLEARN, "LogisticRegression", solver=solver, max_iter=CAP, **settings, **extra)
        return {f"sklearn {solver}": contender}

    for solver in [] if ratio else smooth_solvers(task):
        contenders |= sklearn(solver)
    if task.classes == 2:  # LIBLINEAR penalises the intercept; a large scaling makes that matter less
        contenders |= sklearn("liblinear", intercept_scaling=100)
        snap = {"regularizer": 1 / C, "penalty": "l1" if ratio else "l2", "dual": not ratio, "n_jobs": 2}
        contenders |= peers.glum(task, family="binomial", alpha=alpha, l1_ratio=ratio) | installed(
            task,
            adelie=peers.adelie(task, "binomial", alpha, ratio),
            snapml=peers.snapml(task, fit_intercept=True, **snap),
        )
    if ratio:
        contenders |= sklearn("saga")
    return task.race(lambda model: task.cross_entropy(model, C, ratio), contenders, accuracy)


def polynomial(task: Task, degree: int) -> Race:
    def expanded(_: None) -> Any:
        options = {} if task.weights is None else {"ridge__sample_weight": task.weights}
        steps = PolynomialFeatures(degree, include_bias=False), linear_model.Ridge(1e-9)
        return make_pipeline(*steps).fit(task.X, task.y, **options)

    contenders = {
        "lineal": task.estimator("lineal", "PolynomialRegression", EXACT, degree=degree),
        "sklearn": Contender(expanded, EXACT),
    }
    return task.race(
        lambda model: np.average((model.predict(task.X) - task.y) ** 2, weights=task.weights) + 1e-3, contenders
    )


def prediction(task: Task, method: str = "predict", batch: int | None = None) -> Race:
    name = "LogisticRegression" if task.classes else "Ridge"
    fitted = getattr(lineal, name)(tol=1e-2, max_iter=20).fit(task.values[:2000], task.y[:2000])
    theirs = getattr(linear_model, name)()
    vars(theirs).update({key: value for key, value in vars(fitted).items() if key.endswith("_")})
    rows = batch and [task.values[at : at + batch] for at in range(0, task.rows, batch)]

    def respond(model: Any) -> Contender:
        call, rest = getattr(model, method), [task.y] * (method == "score")

        def name_columns() -> None:
            if hasattr(task.X, "columns"):
                model.feature_names_in_ = np.array(task.X.columns, dtype=object)

        return Contender(lambda _: [call(part, *rest) for part in rows or [task.X]], EXACT, warm_up=name_columns)

    return task.race(
        lambda found: np.mean(np.array(found, dtype=float) ** 2) + 1e-3,
        {"lineal": respond(fitted), "sklearn": respond(theirs)},
        1e-3,
        False,
        fitted.coef_.size * task.rows * task.values.dtype.itemsize / 4 * (not task.is_sparse),
        written=getattr(fitted, method)(task.values[:1]).nbytes * task.rows if method != "score" else 0,
    )


def _mean_square(task: Task) -> float:
    return float(np.mean((task.values[:1000] ** 2).sum(axis=1)) + 1)


def sgd_epochs(task: Task, epochs: int = 5) -> Race:
    """The same shuffled one-row steps in both libraries."""
    settings = {"learning_rate": "constant", "eta0": 0.01 / _mean_square(task), "max_iter": epochs, "tol": None}
    name, loss = ("SGDClassifier", "log_loss") if task.classes else ("SGDRegressor", "squared_error")
    contenders = {
        library: task.estimator(module, name, EXACT, loss=loss, random_state=0, **settings)
        for library, module in (("lineal", "lineal"), ("sklearn", SKLEARN))
    }
    return task.race(task.cross_entropy if task.classes else task.squared, contenders, 5e-2, False, reads=epochs)


def descent(task: Task, C: float = 1.0, accuracy: float = 1e-3) -> Race:
    """Our defaults, against SGD, and against averaged SGD with a few step sizes tried for it."""
    alpha, common = 1 / (C * task.total), {"tol": None, "random_state": 0}
    kind, loss = ("Classifier", "log_loss") if task.classes else ("Regressor", "squared_error")

    def sklearn(**settings: Any) -> Contender:
        return task.estimator(SKLEARN, f"SGD{kind}", EPOCHS, "max_iter", loss=loss, alpha=alpha, **settings, **common)

    ours = alpha / 2 if task.classes else alpha
    contenders = {"lineal": task.estimator("lineal", f"GD{kind}", EPOCHS, "max_epochs", alpha=ours, **common)}
    for share in (2.0, 0.6, 0.1) if task.classes else (0.5, 0.1):
        rate = share / _mean_square(task)
        contenders[f"sklearn averaged, {rate:.1g}"] = sklearn(
            average=task.rows // 4 + 2, learning_rate="constant", eta0=rate
        )
    contenders["sklearn"] = sklearn()
    if task.is_sparse and task.classes:
        contenders |= installed(task, vowpalwabbit=peers.vowpal_wabbit(task, alpha))
    exact = lineal.LogisticRegression(C=C) if task.classes else lineal.Ridge(1 / C)
    return task.race(
        lambda model: task.cross_entropy(model, C) if task.classes else task.squared(model, l2=alpha),
        contenders,
        accuracy,
        reference=lambda: task.fit(exact),
    )
