"""Standard errors and tests for unpenalised fits."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
from scipy import stats
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from lineal._data.basis import Basis
from lineal._data.features import read_features
from lineal._data.rows import LocalRows, local_rows
from lineal._estimators.exact import ExactModel
from lineal._estimators.polynomial import PolynomialRegression
from lineal._problem import targets as _targets
from lineal._problem.family import Categorical
from lineal._problem.parameters import BOOLEAN, check
from lineal._runtime.native import SCORES, core
from lineal._runtime.threads import thread_count
from lineal._runtime.types import Array, Data, Floats


@dataclass(frozen=True, repr=False)
class Summary:
    """A table of coefficients, with the intercept first.

    A column that the ones before it determine is `aliased`: its entries are NaN, and the others are
    those of the model without it.
    """

    names: list[str]
    coef: Floats
    std_err: Floats
    aliased: Array
    degrees_of_freedom: float  # of Student's t; infinite for a z test
    robust: bool

    @property
    def _distribution(self) -> Any:
        return stats.norm if np.isinf(self.degrees_of_freedom) else stats.t(self.degrees_of_freedom)

    @property
    def statistic(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        p: Floats = 2 * self._distribution.sf(np.abs(self.statistic))
        return p

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper end of each coefficient's 1 − alpha confidence interval."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1; got {alpha}.")
        ends: Floats = self.coef[:, None] + np.outer(self.std_err, [-1, 1]) * self._distribution.isf(alpha / 2)
        return ends

    def _cells(self) -> list[list[str]]:
        letter = "z" if np.isinf(self.degrees_of_freedom) else "t"
        header = [
            "",
            "coef",
            "robust std err" if self.robust else "std err",
            letter,
            f"P>|{letter}|",
            "[0.025",
            "0.975]",
        ]
        numbers = np.column_stack([self.coef, self.std_err, self.statistic, self.p_value, self.conf_int()])
        return [header] + [
            [
                name,
                *(
                    ["aliased"] + [""] * 5
                    if aliased
                    else [f"{value:.{digits}g}" for value, digits in zip(row, (6, 4, 4, 3, 5, 5), strict=True)]
                ),
            ]
            for name, aliased, row in zip(self.names, self.aliased, numbers, strict=True)
        ]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells
        )

    def _repr_html_(self) -> str:
        rows = (
            "".join(
                f"<{tag}>{escape(cell)}</{tag}>" for j, cell in enumerate(row) for tag in ["td" if i and j else "th"]
            )
            for i, row in enumerate(self._cells())
        )
        # The classes keep MathJax away from a $ in a name.
        return '<table class="tex2jax_ignore mathjax_ignore">' + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _require_plain(model: Any) -> None:
    if not isinstance(model, ExactModel):
        raise TypeError(
            "summary needs the exact optimum of an unpenalised fit: LinearRegression, PolynomialRegression, "
            f"LogisticRegression(C=numpy.inf) or PoissonRegressor(alpha=0). Got {type(model).__name__}."
        )
    check_is_fitted(model)
    reason = None
    if model._problem().is_penalised:
        reason = "a penalised fit: the penalty biases the coefficients. Refit with alpha=0 or C=numpy.inf"
    elif len(getattr(model, "classes_", ())) > 2:
        reason = "a softmax or one-vs-rest fit: its coefficients are only defined relative to each other"
    elif model.coef_.ndim > 1 and model.coef_.shape[0] > 1:
        reason = "several targets at once: fit each on its own"
    elif model.positive:
        reason = "positive=True: a coefficient on its bound has no normal distribution"
    elif getattr(model, "class_weight", None) is not None:
        reason = "class_weight, which is not a count of observations"
    elif model._separable:
        reason = "separable data: the coefficients have no finite estimate"
    elif not model.report_.converged:
        reason = "a fit that did not converge"
    if reason:
        raise ValueError(f"summary cannot give standard errors for {reason}.")


def _factor(
    rows: LocalRows, weights: Floats | None, intercept: bool, centre: Floats | None = None
) -> tuple[Floats, Floats]:
    """R with R'R the weighted cross-products of [1, X − centre], and the centre: by default the mean."""
    moments = rows.reweighted(weights).moments()
    cols = moments.cols
    mean = moments.mean[:cols]
    centre = mean * intercept if centre is None else centre
    root = np.zeros((cols + 1, cols + 1))
    root[0, 0], root[1:, 1:] = np.sqrt(moments.weight) * intercept, moments.factor(intercept)[:cols, :cols]
    root[0, 1:] = root[0, 0] * (mean - centre)
    return root, centre


def _require_same_data(model: ExactModel, objective: float, weight: float, sizes: Floats, theta: Floats) -> None:
    """On these rows, the deviance must be that of the report. `sizes` are the norms of [1, X]."""
    roundoff = np.finfo(model.coef_.dtype).eps
    noise = 8 * roundoff * sizes @ np.abs(np.roll(theta[0], 1))
    reported = 2 * model.report_.objective / model._problem().factors(weight)[2]
    if not abs(objective - reported) <= max(1e-7, 100 * roundoff) * reported + noise * (noise + 2 * np.sqrt(reported)):
        raise ValueError(
            f"summary needs the X, y and weights that the model was fitted to. Its deviance was {reported:.8g}, "
            f"and on this data it is {objective:.8g}."
        )


def _independent(root: Floats, noise: Floats) -> Array:
    """Which columns are more than `noise` away from the span of the ones before."""
    kept = np.abs(root.diagonal()) > noise
    if kept[1:].all():
        return kept
    basis = np.empty((len(root), 0))
    for j, column in enumerate(root.T):
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        kept[j] = np.linalg.norm(column) > noise[j]
        if kept[j]:
            basis = np.column_stack([basis, column / np.linalg.norm(column)])
    return kept


def summary(
    model: Any, X: Data, y: Data, sample_weight: Data = None, robust: bool = False, offset: Data = None
) -> Summary:
    """Standard errors, tests and intervals for a model that was fitted to this data without a penalty.

    `model` may be a `Pipeline` that ends in one. Weights count repeated rows. `robust` gives HC1
    errors, which allow for unequal variances; for logistic and Poisson regression, as in statsmodels,
    they have no small-sample factor. The tests are t tests for least squares, and otherwise z tests.
    """
    check("summary", "robust", robust, BOOLEAN)
    names = None
    if isinstance(model, Pipeline):
        *steps, model = (step for _, step in model.steps if step not in (None, "passthrough"))
        for step in steps:
            X = step.transform(X)
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # it has no names, or a step inside it has none
                names = None
    _require_plain(model)
    threads, intercept = thread_count(model.n_jobs), model.fit_intercept
    features = read_features(X, threads)
    model._check_like_fit(X, features)
    theta, to_user = model._theta(), None
    noise_level = np.append(0, np.maximum(4 * core.roundoffs(features.source), 2e-15))
    if isinstance(model, PolynomialRegression):
        basis = Basis(**model._basis)
        if intercept:
            theta, to_user = model._centred_theta, basis.to_raw
        else:  # centred monomials would span other polynomials
            basis = replace(basis, centre=np.zeros(features.cols), scale=np.ones(features.cols))
        features = basis.expand(features, threads)
        noise_level = np.full(features.cols + 1, 2e-15)
    family = model._family()
    family = family.of_classes(model.classes_) if isinstance(family, Categorical) else family
    targets, dispersed = family.encode(y, features.rows, offset), family.has_dispersion
    rows = local_rows(features, targets, _targets.read_weights(sample_weight, features.rows), threads, family)
    with rows.explaining():
        scores = core.predict(rows.dataset, theta[:, :-1], theta[:, -1], SCORES, False, True, threads)
        scored = core.Dataset(scores, targets, rows.weights)
        deviance = 2 * core.losses_at(scored, family.joint_loss(), np.array([[1.0, 0.0]]), threads).sum()
    if rows.weights is not None:  # the mean of a row that does not count could overflow
        scores, targets = scores * (rows.weights > 0), (targets.T * (rows.weights > 0)).T
    residuals, curvature = family.derivatives(targets, scores)
    squares = np.square(residuals, out=residuals)
    if rows.weights is not None:
        squares, curvature = rows.weights * squares, rows.weights * (1 if curvature is None else curvature)
    root, centre = _factor(rows, curvature, intercept)

    intercept_first = np.arange(-1, features.cols)
    norms = np.linalg.norm(root, axis=0)
    sizes = np.hypot(norms, root[0, 0] * np.append(0, centre))
    _require_same_data(model, deviance, rows.weight, sizes, theta)
    kept = _independent(root, 1e-12 * norms + noise_level * sizes)
    q, r = (np.eye(len(root)), root) if kept.all() else np.linalg.qr(root[:, kept])
    # `spread` maps independent unit errors to the parameters, first about the centre and then about zero.
    spread = np.zeros((len(root), kept.sum()))
    spread[kept] = np.linalg.inv(r)
    coef = theta[0, intercept_first]
    coef[0] += centre @ coef[1:]
    coef += spread @ (q.T @ (root[:, ~kept] @ coef[~kept]))
    coef[~kept] = 0
    freedom = rows.weight - kept.sum()
    if freedom <= 0:
        raise ValueError(
            f"Standard errors need more observations than parameters; there are {rows.weight:g} and {kept.sum()}."
        )
    if robust:
        meat = _factor(rows, squares, intercept, centre)[0]
        spread = spread @ (meat @ spread).T * (np.sqrt(rows.weight / freedom) if dispersed else 1)
    elif dispersed:
        spread *= np.sqrt(squares.sum() / freedom)
    parts = np.column_stack([coef, spread])
    parts[0] -= centre @ parts[1:]
    parts = parts if to_user is None else to_user @ parts
    coef = model._theta()[0, intercept_first] if kept[1:].all() else np.where(kept, parts[:, 0], np.nan)
    errors, shown = (
        np.where(kept, np.linalg.norm(parts[:, 1:], axis=1), np.nan),
        slice(0 if intercept else 1, None),
    )
    names = ["intercept", *model._coefficient_names(names)]
    return Summary(
        names[shown], coef[shown], errors[shown], ~kept[shown], float(freedom) if dispersed else np.inf, robust
    )
