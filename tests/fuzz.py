"""A seeded fuzzer of every estimator: `python tests/fuzz.py FIRST_SEED COUNT`.

It computes each fit's objective from the coefficients alone. The fit is wrong if a rival has a lower one, by more
than the fit's promise and rounding explain. The rivals are the intercept alone, NumPy's answer, and the fits to
fewer columns, to other layouts and to an invertible change of the columns.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import dask.array as da
import hard_data
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_softmax, xlogy
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures

import lineal

LAYOUTS = [sparse.csr_array, sparse.csc_array, np.asfortranarray, pd.DataFrame]
EXACT, DESCENT = 1e-7, 1e-2  # shares of the minimum: ten times the default `tol`, and the automatic rate's promise
RANK_CUT = 32 * np.finfo(float).eps  # a rival gets no credit for directions that lineal documents as null

# Of a strength from 1e-4 to 1, and an L1 ratio.
ESTIMATORS = [
    lambda s, r: lineal.LinearRegression(),
    lambda s, r: lineal.LinearRegression(solver="svd" if r else "auto", positive=r == 1),
    lambda s, r: lineal.Ridge(10 * s),
    lambda s, r: lineal.Lasso(s),
    lambda s, r: lineal.ElasticNet(s, l1_ratio=0.5, solver="proximal" if s > 0.1 else "auto"),
    lambda s, r: lineal.PolynomialRegression(3, alpha=s * (s > 1e-3), l1_ratio=r),
    lambda s, r: lineal.LogisticRegression(C=0.01 / s, l1_ratio=r),
    lambda s, r: lineal.LogisticRegression(C=np.inf if r else 0.01 / s),
    lambda s, r: lineal.RidgeCV([s, 100 * s]),
    lambda s, r: lineal.LassoCV(alphas=[s, 10 * s], cv=3),
    lambda s, r: lineal.ElasticNetCV(alphas=[s, 10 * s], cv=3),
    lambda s, r: lineal.LogisticRegressionCV(Cs=[0.001 / s, 0.01 / s], l1_ratios=[r], cv=3),
    lambda s, r: lineal.GDRegressor(alpha=s * (s > 1e-3), l1_ratio=r, random_state=0),
    lambda s, r: lineal.GDClassifier(alpha=s / 10, l1_ratio=r, random_state=0),
    lambda s, r: lineal.SGDRegressor(alpha=s / 100, max_iter=3, tol=None, shuffle=False),
    lambda s, r: lineal.SGDClassifier("log_loss", alpha=s, max_iter=3, tol=None, shuffle=False),
    lambda s, r: lineal.PoissonRegressor(alpha=s * (s > 1e-3), l1_ratio=r),
]


def without_selection(model):
    """The estimator whose fit a cross-validated one has chosen."""
    shared = {name: getattr(model, name, False) for name in ("fit_intercept", "standardize")}
    if isinstance(model, lineal.LogisticRegressionCV):
        return lineal.LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_, **shared)
    if isinstance(model, lineal.RidgeCV):
        return lineal.Ridge(model.alpha_, **shared)
    if isinstance(model, lineal.LassoCV | lineal.ElasticNetCV):
        return lineal.ElasticNet(model.alpha_, l1_ratio=getattr(model, "l1_ratio_", 1), **shared)
    return clone(model)


def penalty(model, weight):
    """The factors on |w| and w² / 2 beside the summed loss, and the model's own objective over that."""
    ratio, alpha = getattr(model, "l1_ratio", 0), getattr(model, "alpha", 0)
    if isinstance(model, lineal.LogisticRegression):
        return ratio / model.C, (1 - ratio) / model.C, model.C if np.isfinite(model.C) else 1
    if isinstance(model, lineal.LinearRegression | lineal.Ridge):
        return 0, alpha, 2
    if isinstance(model, lineal.GDRegressor | lineal.GDClassifier):
        weight /= 1 if is_classifier(model) else 2
        return weight * alpha * ratio, 2 * weight * alpha * (1 - ratio), 1 / weight
    return weight * alpha * ratio, weight * alpha * (1 - ratio), 1 / weight


@dataclass
class Answer:
    name: str
    coef: np.ndarray  # outputs × columns
    intercept: np.ndarray
    scores: np.ndarray | None = None  # of a polynomial, whose raw coefficients cancel


class Judge:
    def __init__(self, model, data):
        self.data, self.model, self.weights = data, model, data.weights
        self.X = data.X.astype(float)
        if isinstance(model, lineal.PolynomialRegression):
            self.X = PolynomialFeatures(model.degree, include_bias=False).fit_transform(self.X)
        self.mean = np.average(self.X, axis=0, weights=self.weights)
        self.centred = (self.X - self.mean) * (np.ptp(self.X[self.weights > 0], axis=0) > 0)
        spread = np.sqrt(np.average(self.centred**2, axis=0, weights=self.weights))
        unit = np.where((spread > 0) & getattr(model, "standardize", False), spread, 1)
        l1, l2, self.scale = penalty(model, self.weights.sum())
        self.l1, self.l2, self.is_free = l1 * unit, l2 * unit**2, l1 == l2 == 0
        self.null = self.objective(self.intercept_alone())

    def answer(self, name, model, X=None):
        scores = None
        if isinstance(model, lineal.PolynomialRegression):
            scores = model.predict((self.data.X if X is None else X).astype(float))[:, None]
        return Answer(name, np.atleast_2d(model.coef_).astype(float), np.atleast_1d(model.intercept_), scores)

    def objective(self, answer):
        w, y, scores = answer.coef, self.data.y, answer.scores
        if scores is None:
            scores = self.centred @ w.T + (answer.intercept + w @ self.mean)
        if is_classifier(self.model):
            scores = np.c_[np.zeros(len(y)), scores] if len(w) == 1 else scores
            losses = -log_softmax(scores, axis=1)[np.arange(len(y)), y]
        elif isinstance(self.model, lineal.PoissonRegressor):
            losses = np.exp(scores[:, 0].clip(max=600)) - y - y * scores[:, 0] + xlogy(y, y)
        else:
            losses = (scores[:, 0] - y) ** 2 / 2
        return self.weights @ losses + np.sum(self.l1 * np.abs(w) + self.l2 * w**2 / 2)

    def rounding(self, answer, least=0.0):
        """What two roundings of every term of every score, or errors of `least`, can do to the objective."""
        error = max(2 * float(np.finfo(self.data.X.dtype).eps), least)
        terms = np.abs(self.X) @ np.abs(answer.coef).T + np.abs(answer.intercept)
        squares = self.weights @ ((error * terms) ** 2).sum(axis=1)
        rows = self.weights.sum() ** 2 / (self.weights @ self.weights)
        return squares + 2 * np.sqrt(squares * min(self.objective(answer), self.null) / rows)

    def intercept_alone(self):
        if is_classifier(self.model):
            logs = np.log(np.bincount(self.data.y, self.weights))
            level = np.diff(logs) if len(logs) == 2 else logs
        else:
            level = np.average(self.data.y, weights=self.weights, keepdims=True)
            level = np.log(level) if isinstance(self.model, lineal.PoissonRegressor) else level
        return Answer("the intercept alone", np.zeros((len(level), self.X.shape[1])), level * self.model.fit_intercept)

    def numpy_answer(self, ours):
        """Least squares on our own support and signs: the minimum, if those are right."""
        support = (ours.coef[0] != 0) | ((self.l1 == 0) & (not self.model.get_params().get("positive")))
        level, root = self.intercept_alone().intercept, np.sqrt(self.weights)
        X = (self.centred if self.model.fit_intercept else self.X)[:, support]
        A = np.vstack([root[:, None] * X, np.diag(np.sqrt(self.l2[support]))])
        norms = np.linalg.norm(A, axis=0)
        norms[norms == 0] = np.inf
        inverse = np.linalg.pinv(A / norms, rtol=1e-11)
        pull = inverse.T @ ((self.l1 * np.sign(ours.coef[0]))[support] / norms)
        w = np.zeros_like(ours.coef)
        w[0, support] = inverse @ (np.r_[root * (self.data.y - level), np.zeros(len(norms))] - pull) / norms
        w = np.maximum(w, 0) if self.model.get_params().get("positive") else w
        return Answer("NumPy", w, level - w @ self.mean * self.model.fit_intercept)

    def no_worse(self, ours, rival, promise):
        found, other = self.objective(ours), self.objective(rival)
        # Runaway coefficients must not excuse themselves.
        slack = min(self.rounding(ours), 1e-2 * self.null) + self.rounding(rival, RANK_CUT) + 1e-11 * self.null
        assert found <= (1 + promise) * other + slack, f"{ours.name} has {found:.12g}, {rival.name} {other:.12g}"

    def is_reported(self, ours, report):
        found, told = self.objective(ours), report.objective / self.scale
        slack = 1e-6 * found + 10 * self.rounding(ours) + 1e-11 * self.null
        assert abs(found - told) <= slack, f"the objective is {found:.12g}, and {told:.12g} is reported"


class Case:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        model = ESTIMATORS[seed % len(ESTIMATORS)](10 ** rng.uniform(-4, 0), float(rng.choice([0, 0.5, 1])))
        options = {"fit_intercept": rng.random() < 0.85, "standardize": rng.random() < 0.2}
        self.model = model.set_params(**{k: v for k, v in options.items() if k in model.get_params()})
        self.kind = type(model).__name__
        classes = int(rng.choice([2, 2, 3, 5])) if is_classifier(model) else 0
        most = 3 if "Polynomial" in self.kind else 80 if "GD" in self.kind else 600 // classes if classes else 1000
        self.data = hard_data.draw(rng, classes, most)
        if "Poisson" in self.kind:
            self.data.y = rng.poisson(np.exp(np.clip(self.data.y - np.median(self.data.y), -5, 5)))
        self.name = f"{self.model!r} on {self.data.X.shape}, {classes} classes, {self.data.flaws}"
        self.routes = set()

    def fit(self, model, X, way="fit"):
        """Returns None, after a warning, if the classes are separable or a descent used up its epochs."""
        model, y, weights = clone(model), self.data.y, self.data.weights
        with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
            if way == "partial_fit":
                for part in np.array_split(np.arange(len(y)), 3):
                    model.partial_fit(X[part], y[part], weights[part])
            elif way == "dask":
                model.fit(*(da.from_array(v, (len(y) // 2 + 1, -1)[: v.ndim]) for v in (X, y, weights)))
            else:
                model.fit(X, y, sample_weight=weights)
        self.routes |= {self.kind, way, *model.report_.solver.split("+")}
        if (model.get_params().get("C") == np.inf or model.get_params().get("alpha") == 0) and any(
            "separable" in str(w.message) for w in caught
        ):
            self.routes.add("separable")
            return None
        if caught and model.report_.n_iter == getattr(model, "max_epochs", None):
            return None
        assert model.report_.converged or "SGD" in self.kind, f"by {way}: {model.report_}"
        return model

    def other_layout(self, X):
        return LAYOUTS[self.rng.integers(2 if np.mean(X != 0) < 0.1 else len(LAYOUTS))](X)

    def equals(self, judge, model):
        """Answers to the same problem."""
        X, rng = self.data.X, self.rng
        ways = ["dask"] + ["partial_fit"] * hasattr(model, "partial_fit") if "GD" not in self.kind else []
        for way, stored in [("fit", self.other_layout(X))] + [(way, X) for way in ways if rng.random() < 0.3]:
            if other := self.fit(model, stored, way):
                yield judge.answer(f"{way} of {type(stored).__name__}", other)
        if isinstance(model, lineal.Ridge | lineal.ElasticNet | lineal.LogisticRegression) and not judge.is_free:
            grid = model.C * np.array([0.1, 1]) if is_classifier(model) else model.alpha * np.array([10, 1])
            path = lineal.regularization_path(model, X, self.data.y, grid, self.data.weights)
            self.routes.add("path")
            yield Answer("the path", np.atleast_2d(path.coefs[-1]).astype(float), np.atleast_1d(path.intercepts[-1]))

    def rivals(self, judge, model, ours):
        """Answers that ours must be no worse than."""
        X, rng = self.data.X, self.rng
        yield judge.intercept_alone()
        if not is_classifier(model) and "Poisson" not in self.kind and min(X.shape) < 500:
            yield judge.numpy_answer(ours)
        kept = (rng.random(X.shape[1]) < 0.7) | (np.arange(X.shape[1]) == 0)
        if fewer := self.fit(model, X * kept):
            answer = judge.answer("fewer columns", fewer, X * kept)
            yield answer if answer.scores is not None else replace(answer, coef=answer.coef * kept)

    def changed_columns(self, judge, model, ours, promise):
        """Neighbouring columns are mixed, at the size of the smaller, and rescaled."""
        X, rng = self.data.X.astype(float), self.rng
        sizes = np.abs(X).max(axis=0)
        sizes[sizes == 0] = 1
        change = np.eye(len(sizes)) + np.diag(rng.uniform(-0.5, 0.5, len(sizes) - 1), 1)
        change *= 2.0 ** rng.integers(-10, 10, len(sizes)) / sizes[:, None]
        if other := self.fit(model, X @ change):
            self.routes.add("changed columns")
            theirs = judge.answer("changed columns", other)
            judge.no_worse(ours, replace(theirs, coef=theirs.coef @ change.T), promise)
            mapped = replace(ours, coef=np.linalg.solve(change, ours.coef.T).T)
            Judge(model, replace(self.data, X=X @ change)).no_worse(theirs, mapped, promise)

    def same_steps(self):
        """Stochastic steps promise no minimum, but do not depend on the layout."""
        X = self.data.X / np.linalg.norm(self.data.X.astype(float), axis=1).max()
        self.data.weights = np.minimum(self.data.weights, 2)
        one, other = self.fit(self.model, X).coef_, self.fit(self.model, self.other_layout(X)).coef_
        assert np.linalg.norm(one - other) <= 1e-7 * np.linalg.norm(one), "the steps depend on the layout"

    def run(self):
        """Raises AssertionError if a fit is wrong. Returns the names of the routes that were taken."""
        self.routes.update(self.data.flaws)
        if "SGD" in self.kind:
            self.same_steps()
        elif fitted := self.fit(self.model, self.data.X):
            model, promise = without_selection(fitted), DESCENT if "GD" in self.kind else EXACT
            judge = Judge(model, self.data)
            ours = judge.answer("fit", fitted)
            judge.is_reported(ours, fitted.report_)
            for rival in self.rivals(judge, model, ours):
                judge.no_worse(ours, rival, promise)
            for other in self.equals(judge, model):
                judge.no_worse(ours, other, promise)
                judge.no_worse(other, ours, promise)
            if judge.is_free and ours.scores is None and not model.get_params().get("positive"):
                self.changed_columns(judge, model, ours, promise)
        return self.routes


def main(first, count):
    routes, wrong = Counter(), 0
    for seed in range(first, first + count):
        case = Case(seed)
        try:
            routes.update(case.run())
        except Exception as error:  # the data is valid, so a refusal is a fault too
            wrong += 1
            print(f"Seed {seed}: {case.name}\n    {error!r}", flush=True)
    print(f"{wrong} of {count} cases are wrong. Routes: {dict(sorted(routes.items()))}")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
