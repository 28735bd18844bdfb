"""Solutions along a grid of penalties."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from lineal._estimators.base import LinearModel
from lineal._estimators.descent import DescentModel
from lineal._estimators.exact import ExactModel
from lineal._fit import report as _report
from lineal._fit.exact import Solver, walk
from lineal._problem import targets as _targets
from lineal._problem.parameters import RULES, check, each, integer
from lineal._runtime.types import Data, Floats
from lineal._selection.grids import automatic_grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class RegularizationPath:
    """`coefs[i]` and `intercepts[i]` are the estimator's `coef_` and `intercept_` at `grid[i]`.

    `names` are those of the coefficients.
    """

    parameter: str
    grid: Floats = field(repr=False)
    coefs: Floats = field(repr=False)
    intercepts: Floats = field(repr=False)
    _model: LinearModel = field(repr=False)

    @cached_property
    def names(self) -> list[str]:
        return self._model._coefficient_names()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from lineal import plot  # Matplotlib is optional

        return plot.coefficient_path(self, ax)


def regularization_path(
    estimator: Any, X: Data, y: Data, grid: Any = 100, sample_weight: Data = None, offset: Data = None
) -> RegularizationPath:
    """Fit a penalised estimator, with its own settings, along its `alpha` or `C`.

    `grid` holds the values, or their number. The result has the strongest penalty first. `offset` is for an
    estimator whose `fit` takes one.
    """
    model = clone(estimator)
    name = next((name for name in ("alpha", "C") if name in model.get_params()), None)
    if name is None or not isinstance(model, (ExactModel, DescentModel)):
        raise TypeError(
            f"regularization_path needs a lineal estimator with an alpha or a C; got {type(model).__name__}."
        )
    check("regularization_path", "grid", grid, integer(1) | each(RULES[name]))
    verbose = model.verbose
    model.set_params(**{name: 1.0, "verbose": False})
    values = np.sort(np.asarray(grid, dtype=float).ravel())[:: 1 if name == "C" else -1]
    if isinstance(model, ExactModel):
        rows = model._read(X, y, sample_weight, offset, model._begin()[1])
        problem = model._problem()
        if isinstance(grid, Integral):
            values = automatic_grid(problem, rows.as_penalised(), int(grid))
            values = 1 / values if name == "C" else values
        fits = (
            model._holding(rows, model._reported(rows, result))
            for _, (path,) in walk([Solver(problem, rows)], problem, values, verbose)
            for result in path
        )
    else:
        _targets.refuse_offset(offset)
        if isinstance(grid, Integral):
            rows = model._read(X, y, sample_weight, model._begin()[1], every_column=False)
            values = automatic_grid(model._settings().problem("", model.fit_intercept, 1e-8), rows, int(grid))
        fits = (model.set_params(alpha=value).fit(X, y, sample_weight=sample_weight) for value in values)
    coefs, intercepts = [], []
    with _report.counting_fits(model, len(values), verbose) as advance:
        for fit in fits:
            coefs.append(fit.coef_)
            intercepts.append(fit.intercept_)
            advance()
    return RegularizationPath(name, values, np.array(coefs), np.array(intercepts), model)
