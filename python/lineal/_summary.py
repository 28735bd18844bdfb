"""Standard errors and tests for unpenalised fits."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from lineal import _targets
from lineal._base import SCORES, Classifier
from lineal._basis import Basis
from lineal._exact import ExactModel
from lineal._features import read_features
from lineal._native import core
from lineal._parameters import BOOLEAN, check
from lineal._polynomial import PolynomialRegression
from lineal._regression import SquaredLossModel
from lineal._threads import thread_count
from lineal._training import LocalRows, local_rows
from lineal._types import Array, Data, Floats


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
            "summary needs the exact optimum of an unpenalised fit: LinearRegression, PolynomialRegression or "
            f"LogisticRegression(C=numpy.inf). Got {type(model).__name__}."
        )
    check_is_fitted(model)
    reason = None
    if any(model._strengths(1)[:2]):
        reason = "a penalised fit: the penalty biases the coefficients. Refit with alpha=0 or C=numpy.inf"
    elif len(getattr(model, "classes_", ())) > 2:
        reason = "a softmax or one-vs-rest fit: its coefficients are only defined relative to each other"
    elif model.coef_.ndim > 1 and model.coef_.shape[0] > 1:
        reason = "several targets at once: fit each on its own"
    elif model.positive:
        reason = "positive=True: a coefficient on its bound has no normal distribution"
    elif getattr(model, "class_weight", None) is not None:
        reason = "class_weight, which is not a count of observations"
    elif getattr(model, "_separable", False):
        reason = "separable classes: the coefficients have no finite estimate"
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
    """The model must have its reported objective on these rows. `sizes` are the norms of [1, X]."""
    roundoff = np.finfo(model.coef_.dtype).eps
    factor = 2 / model._strengths(weight)[2] if isinstance(model, SquaredLossModel) else 1
    noise = 8 * roundoff * sizes @ np.abs(np.roll(theta[0], 1))
    reported = model.report_.objective * factor
    if not abs(objective - reported) <= max(1e-7, 100 * roundoff) * reported + noise * (noise + 2 * np.sqrt(reported)):
        raise ValueError(
            f"summary needs the X, y and weights that the model was fitted to. Its summed loss was {reported:.8g}, "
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


def summary(model: Any, X: Data, y: Data, sample_weight: Data = None, robust: bool = False) -> Summary:
    """Standard errors, tests and intervals for a model that was fitted to this data without a penalty.

    `model` may be a `Pipeline` that ends in one. Weights count repeated rows. `robust` gives HC1
    errors, which allow for unequal variances; for logistic regression, as in statsmodels, they have no
    small-sample factor. The tests are t tests for least squares and z tests for logistic regression.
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
    logistic = isinstance(model, Classifier)
    targets = (
        _targets.read_known_labels(y, features.rows, model.classes_)
        if logistic
        else _targets.read_targets(y, features.rows)
    )
    rows = local_rows(features, targets.ravel(), _targets.read_weights(sample_weight, features.rows), threads)
    weights = 1.0 if rows.weights is None else rows.weights
    with rows.explaining():
        scores = core.predict(rows.dataset, theta[:, :-1], theta[:, -1], SCORES, False, True, threads)
    cross_entropy = -np.sum(weights * special.log_expit((2.0 * rows.y - 1) * scores)) if logistic else None
    curvature = weights * special.expit(scores) * special.expit(-scores) if logistic else rows.weights
    residuals = np.subtract(rows.y, special.expit(scores) if logistic else scores, out=scores)
    squares = np.square(residuals, out=residuals) if rows.weights is None else weights * residuals**2
    root, centre = _factor(rows, curvature, intercept)

    intercept_first = np.arange(-1, features.cols)
    norms = np.linalg.norm(root, axis=0)
    sizes = np.hypot(norms, root[0, 0] * np.append(0, centre))
    _require_same_data(model, squares.sum() if cross_entropy is None else cross_entropy, rows.weight, sizes, theta)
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
        spread = spread @ (meat @ spread).T * (1 if logistic else np.sqrt(rows.weight / freedom))
    elif not logistic:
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
        names[shown], coef[shown], errors[shown], ~kept[shown], np.inf if logistic else float(freedom), robust
    )
