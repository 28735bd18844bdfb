"""Each task: its objective, computed here in float64, and how every library is asked for it."""

from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from harness import EXACT, TOLS, Contender, Race
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import lineal

CAP = 100_000
EPOCHS = (1, 2, 3, 5, 10, 20, 50)
SKLEARN = "sklearn.linear_model"


def alpha_max(X: Any, y: np.ndarray) -> float:
    return float(np.abs(X.T @ (y - y.mean(axis=0))).max() / len(y))


class Task:
    """The objectives of one data set, and the estimators that fit it."""

    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        peers: bool = True,
        container: Any = None,
    ) -> None:
        """`container` wraps X only in the process that uses it, because Polars does not survive a fork."""
        self.values, self.y, self.weights, self.peers, self.container = X, y, weights, peers, container
        self.rows, self.cols = X.shape
        self.total = self.rows if weights is None else weights.sum()
        self.is_sparse = sparse.issparse(X)
        self.squares_fit = self.cols <= 3000  # for peers that build a columns × columns matrix
        self.gram_flops = 0 if self.is_sparse else self.rows * self.cols * min(X.shape) * X.dtype.itemsize / 8

    @cached_property
    def X(self) -> Any:
        return self.container(self.values) if self.container else self.values

    def race(self, *arguments: Any, **options: Any) -> Race:
        return Race(self.values, lambda: self.X, *arguments, **options)

    def scores(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        w, b = model if isinstance(model, tuple) else (model.coef_, model.intercept_)
        w = np.asarray(w, float).reshape(-1, self.cols)
        return self.values @ w.T + np.ravel(b).astype(float), w

    def squared(self, model: Any, l1: float = 0, l2: float = 0) -> float:
        scores, w = self.scores(model)
        errors = ((scores - self.y.reshape(scores.shape)) ** 2).sum(axis=1)
        return float(np.average(errors, weights=self.weights) / 2 + l1 * np.abs(w).sum() + l2 * np.sum(w**2) / 2)

    def cross_entropy(self, model: Any, C: float = np.inf, l1_ratio: float = 0) -> float:
        scores, w = self.scores(model)
        scores = np.column_stack([0 * scores, scores]) if len(w) == 1 else scores
        loss = np.average(logsumexp(scores, axis=1) - scores[np.arange(self.rows), self.y], weights=self.weights)
        return float(loss + (l1_ratio * np.abs(w).sum() + (1 - l1_ratio) * np.sum(w**2) / 2) / (C * self.total))

    def fit(self, model: Any) -> Any:
        return model.fit(self.X, self.y, **({} if self.weights is None else {"sample_weight": self.weights}))

    def estimator(self, module: str, name: str, efforts: Any = TOLS, effort: str = "tol", **settings: Any) -> Contender:
        def run(value: Any) -> Any:
            return self.fit(
                getattr(import_module(module), name)(**settings, **({} if value is None else {effort: value}))
            )

        return Contender(run, efforts)

    def installed(self, **contenders: Contender) -> dict[str, Contender]:
        return {name: contender for name, contender in contenders.items() if self.peers and find_spec(name)}

    def adelie(self, family: str, alpha: float, l1_ratio: float) -> Contender:
        def run(tol: float) -> Any:
            ad = import_module("adelie")
            X = ad.matrix.sparse(sparse.csc_matrix(self.X)) if self.is_sparse else np.asfortranarray(self.X)
            glm = getattr(ad.glm, family)(self.y.astype(self.values.dtype))
            path = alpha * 1.6 ** np.arange(1 if self.is_sparse else 8)[::-1]
            state = ad.grpnet(
                X,
                glm,
                alpha=l1_ratio,
                lmda_path=path,
                tol=tol**1.5,
                irls_tol=tol,
                early_exit=False,
                progress_bar=False,
            )
            return state.betas[-1].toarray(), state.intercepts[-1]

        return Contender(run)

    def glum(self, family: str, alpha: float, l1_ratio: float) -> dict[str, Contender]:
        contender = self.estimator(
            "glum",
            "GeneralizedLinearRegressor",
            effort="gradient_tol",
            family=family,
            alpha=alpha,
            l1_ratio=l1_ratio,
        )
        return self.installed(glum=contender) if self.squares_fit else {}

    def least_squares(self) -> Race:
        contenders = {
            "lineal": self.estimator("lineal", "LinearRegression", TOLS if self.is_sparse else EXACT),
            **self.installed(sklearnex=self.estimator("sklearnex.linear_model", "LinearRegression", EXACT)),
            "sklearn Ridge(1e-9)": self.estimator(SKLEARN, "Ridge", TOLS if self.is_sparse else EXACT, alpha=1e-9),
            "sklearn": self.estimator(SKLEARN, "LinearRegression", (1e-6, 1e-12)),
        }
        spread = float(np.var(self.y))  # an interpolating fit has an error of zero
        return self.race(lambda model: self.squared(model) + 1e-3 * spread, contenders, flops=self.gram_flops)

    def ridge(self, alpha: float = 1.0) -> Race:
        contenders = {"lineal": self.estimator("lineal", "Ridge", alpha=alpha)}
        contenders |= self.installed(sklearnex=self.estimator("sklearnex.linear_model", "Ridge", EXACT, alpha=alpha))
        for solver in ("auto", "lsqr"):
            contenders[f"sklearn {solver}"] = self.estimator(SKLEARN, "Ridge", alpha=alpha, solver=solver)
        return self.race(lambda model: self.squared(model, l2=alpha / self.total), contenders)

    def elastic_net(self, share: float, l1_ratio: float = 1.0) -> Race:
        alpha = share * alpha_max(self.values, self.y) / l1_ratio
        settings = {"alpha": alpha, "l1_ratio": l1_ratio}
        contenders = {"lineal": self.estimator("lineal", "ElasticNet", **settings)}
        if self.squares_fit and self.rows > self.cols and not self.is_sparse:
            contenders["sklearn gram"] = self.estimator(
                SKLEARN, "ElasticNet", max_iter=CAP, precompute=True, **settings
            )
        contenders |= self.installed(
            adelie=self.adelie("gaussian", alpha, l1_ratio),
            celer=self.estimator("celer", "ElasticNet", **settings),
            skglm=self.estimator("skglm", "ElasticNet", **settings),
        )
        contenders["sklearn"] = self.estimator(SKLEARN, "ElasticNet", max_iter=CAP, **settings)
        return self.race(lambda model: self.squared(model, alpha * l1_ratio, alpha * (1 - l1_ratio)), contenders)

    def logistic(self, C: float = 1.0, l1_share: float = 0, accuracy: float = 1e-6) -> Race:
        classes, ratio = int(self.y.max()) + 1, float(l1_share > 0)
        C = 1 / (l1_share * alpha_max(self.values, np.eye(classes)[self.y]) * self.total) if ratio else C
        settings, alpha = {"C": C, "l1_ratio": ratio}, 1 / (C * self.total)
        solvers = ["saga"] if ratio else ["newton-cholesky"] * (self.cols * classes <= 3000) + ["lbfgs", "newton-cg"]
        contenders = {"lineal": self.estimator("lineal", "LogisticRegression", **settings)}
        if classes == 2:  # LIBLINEAR penalises the intercept; a large scaling makes that matter less
            contenders["sklearn liblinear"] = self.estimator(
                SKLEARN,
                "LogisticRegression",
                solver="liblinear",
                intercept_scaling=100,
                max_iter=CAP,
                **settings,
            )
            contenders |= self.glum("binomial", alpha, ratio) | self.installed(
                adelie=self.adelie("binomial", alpha, ratio),
                snapml=self.estimator(
                    "snapml",
                    "LogisticRegression",
                    regularizer=1 / C,
                    penalty="l1" if ratio else "l2",
                    dual=not ratio,
                    fit_intercept=True,
                    n_jobs=2,
                ),
            )
        contenders |= {
            f"sklearn {solver}": self.estimator(SKLEARN, "LogisticRegression", solver=solver, max_iter=CAP, **settings)
            for solver in solvers
        }
        return self.race(lambda model: self.cross_entropy(model, C, ratio), contenders, accuracy)

    def prediction(self, batch: int | None = None) -> Race:
        classifier = self.y.dtype.kind == "i"
        name, method = ("LogisticRegression", "predict_proba") if classifier else ("Ridge", "predict")
        fitted = getattr(lineal, name)(tol=1e-2).fit(self.values[:2000], self.y[:2000])
        theirs = getattr(linear_model, name)()
        vars(theirs).update({key: value for key, value in vars(fitted).items() if key.endswith("_")})
        rows = batch and [self.values[at : at + batch] for at in range(0, self.rows, batch)]
        contenders = {
            library: Contender(
                lambda _, model=model: [getattr(model, method)(part) for part in rows or [self.X]], EXACT
            )  # type: ignore[misc]
            for library, model in (("lineal", fitted), ("sklearn", theirs))
        }
        return self.race(
            lambda found: np.mean(np.concatenate(found).astype(float) ** 2),
            contenders,
            1e-3,
            False,
            2 * self.rows * fitted.coef_.size * (not self.is_sparse),
        )

    def sgd_epochs(self, epochs: int = 5) -> Race:
        """The same shuffled one-row steps in both libraries."""
        rate = 0.01 / np.mean((self.values[:1000] ** 2).sum(axis=1) + 1)
        settings = {
            "penalty": None,
            "learning_rate": "constant",
            "eta0": rate,
            "max_iter": epochs,
            "tol": None,
            "random_state": 0,
        }
        contenders = {
            name: self.estimator(module, "SGDRegressor", EXACT, **settings)
            for name, module in (("lineal", "lineal"), ("sklearn", SKLEARN))
        }
        return self.race(self.squared, contenders, 5e-2, False, reads=epochs)

    def descent(self, C: float = 1.0, accuracy: float = 1e-3) -> Race:
        """Our defaults, against averaged SGD with a few step sizes tried for it."""
        alpha, common = 1 / (C * self.total), {"tol": None, "random_state": 0}
        contenders = {
            "lineal": self.estimator("lineal", "GDClassifier", EPOCHS, "max_epochs", alpha=alpha / 2, **common)
        }
        for rate in (1.0, 0.3) if self.is_sparse else (0.001, 0.01):
            contenders[f"sklearn averaged, {rate}"] = self.estimator(
                SKLEARN, "SGDClassifier", EPOCHS, "max_iter", loss="log_loss", alpha=alpha, average=self.rows // 4 + 2,
                learning_rate="constant", eta0=rate, **common,
            )  # fmt: skip
        contenders["sklearn"] = self.estimator(
            SKLEARN, "SGDClassifier", EPOCHS, "max_iter", loss="log_loss", alpha=alpha, **common
        )
        if self.is_sparse:
            contenders |= self.installed(vowpalwabbit=self.vowpal_wabbit(alpha))
        return self.race(
            lambda model: self.cross_entropy(model, C),
            contenders,
            accuracy,
            reference=lambda: self.fit(lineal.LogisticRegression(C=C)),
        )

    def vowpal_wabbit(self, alpha: float) -> Contender:
        """Timed from its own binary cache, so that parsing text does not count against it."""
        X, folder = self.values, TemporaryDirectory()

        def train(*arguments: str) -> Any:
            options = [
                "--quiet",
                "--loss_function=logistic",
                "--holdout_off",
                "-b",
                "22",
                f"--cache_file={folder.name}/cache",
            ]
            return import_module("vowpalwabbit").Workspace(arg_list=[*options, *arguments])

        @cache
        def write_cache() -> None:
            with open(f"{folder.name}/rows", "w") as file:
                for label, start, end in zip(self.y, X.indptr, X.indptr[1:], strict=False):
                    print(
                        2 * label - 1,
                        "|",
                        *map("{}:{:.7g}".format, X.indices[start:end], X.data[start:end]),
                        file=file,
                    )
            train(f"--data={folder.name}/rows").finish()

        def run(passes: int) -> Any:
            write_cache()
            start = perf_counter()
            model = train(f"--passes={passes + 1}", f"--l2={alpha * self.rows}", "--bfgs", "--termination=1e-9")
            seconds = perf_counter() - start
            constant = model.get_weight(11650396 % 2**22)  # its hash of the constant feature
            return Timed([model.get_weight(j) for j in range(self.cols)], constant, seconds)

        return Contender(run, (3, 5, 8, 12, 20, 40), lambda result: result.seconds)

    def lasso_path(self) -> Race:
        alphas = alpha_max(self.values, self.y) * np.geomspace(1, 1e-2, 100)
        y = self.y - self.y.mean()
        centred = Task(self.values, y)
        contenders = {
            "lineal": Contender(lambda tol: lineal.lasso_path(self.X, y, alphas=alphas, tol=tol)[1]),
            **self.installed(
                celer=Contender(
                    lambda tol: import_module("celer").celer_path(self.X, y, "lasso", alphas=alphas, tol=tol, prune=1)[
                        1
                    ]
                )
            ),
            "sklearn": Contender(
                lambda tol: linear_model.lasso_path(self.X, y, alphas=alphas, tol=tol, max_iter=CAP)[1]
            ),
        }
        return self.race(
            lambda coefs: [centred.squared((coefs[:, i], 0.0), alphas[i]) for i in range(0, 100, 9)],
            contenders,
        )

    def both(self, name: str, score: Any, efforts: Any = TOLS, theirs: Any = ({},), **settings: Any) -> Race:
        contenders = {"lineal": self.estimator("lineal", name, efforts, **settings)}
        for extra in theirs:
            contenders[f"sklearn {extra.get('solver', '')}".strip()] = self.estimator(
                SKLEARN, name, efforts, **settings, **extra
            )
        return self.race(score, contenders, 1e-4, False, self.gram_flops * (self.rows > self.cols))

    def lasso_cv(self) -> Race:
        alphas = alpha_max(self.values, self.y) * np.geomspace(1, 1e-3 if self.rows > self.cols else 3e-2, 100)
        return self.both(
            "LassoCV", lambda model: model.mse_path_.mean(axis=1), theirs=[{"max_iter": CAP}], alphas=alphas
        )

    def ridge_cv(self) -> Race:
        return self.both("RidgeCV", lambda model: model.best_score_, EXACT, alphas=np.geomspace(1e-2, 1e4, 30))

    def logistic_cv(self) -> Race:
        solvers = ["newton-cholesky"] * (self.cols * (int(self.y.max()) + 1) <= 3000) + ["lbfgs"]
        theirs = [{"solver": solver, "max_iter": CAP} for solver in solvers]
        settings = {
            "scoring": "neg_log_loss",
            "use_legacy_attributes": False,
            "l1_ratios": (0.0,),
            "Cs": np.geomspace(1e-3, 10, 10),
            "cv": 3,
        }
        return self.both(
            "LogisticRegressionCV",
            lambda model: model.scores_.mean(axis=0).ravel(),
            theirs=theirs,
            **settings,
        )

    def polynomial(self, degree: int) -> Race:
        def expanded(_: None) -> Any:
            options = {} if self.weights is None else {"ridge__sample_weight": self.weights}
            return make_pipeline(PolynomialFeatures(degree, include_bias=False), linear_model.Ridge(1e-9)).fit(
                self.X, self.y, **options
            )

        contenders = {
            "lineal": self.estimator("lineal", "PolynomialRegression", EXACT, degree=degree),
            "sklearn": Contender(expanded, EXACT),
        }
        return self.race(
            lambda model: np.average((model.predict(self.X) - self.y) ** 2, weights=self.weights) + 1e-3,
            contenders,
        )

    def curve(self, name: str, **settings: Any) -> Race:
        ours = settings | ({"shuffle": False} if name == "learning_curve" else {})
        contenders = {
            "lineal": Contender(
                lambda _: getattr(lineal, name)(lineal.Ridge(), self.X, self.y, **ours).validation_errors,
                EXACT,
            ),
            "sklearn": Contender(
                lambda _: (
                    -getattr(model_selection, name)(
                        linear_model.Ridge(), self.X, self.y, scoring="neg_mean_squared_error", **settings
                    )[-1]
                ),
                EXACT,
            ),
        }
        return self.race(lambda errors: errors.mean(axis=1), contenders, 1e-3, False, self.gram_flops)

    def summary(self) -> Race:
        def theirs(_: None) -> Any:
            api = import_module("statsmodels.api")
            return api.OLS(self.y, api.add_constant(self.X)).fit().bse

        ours = Contender(lambda _: lineal.summary(self.fit(lineal.LinearRegression()), self.X, self.y).std_err, EXACT)
        return self.race(
            lambda errors: errors,
            {"lineal": ours, "statsmodels": Contender(theirs, EXACT)},
            1e-6,
            False,
            self.gram_flops,
        )


class Timed:
    def __init__(self, coef: list[float], intercept: float, seconds: float) -> None:
        self.coef_, self.intercept_, self.seconds = coef, intercept, seconds
