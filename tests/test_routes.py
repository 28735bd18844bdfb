"""Whatever the planner would choose, every route that applies to a problem gives the same answer."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import problem
from scipy import sparse

import lineal
from lineal._fit.exact import Solver
from lineal._runtime.native import core

COMPOSITE = {"passes": "proximal-newton", "columns": "proximal-newton", "safe": "active-set"}
SMOOTH = {"passes": "newton lbfgs", "row-space": "newton lbfgs", "safe": "active-set"}
CASES = [
    (lineal.Ridge(), {"moments": "cholesky", "conjugate-gradient": "cg", "svd": "svd", "proximal": "proximal"}),
    (
        lineal.Lasso(0.05),
        {"moments": "cd", "passes": "cd", "columns": "cd", "proximal": "proximal", "safe": "active-set"},
    ),
    (lineal.LogisticRegression(), SMOOTH),
    (lineal.LogisticRegression(l1_ratio=0.5), COMPOSITE),
    (lineal.PoissonRegressor(alpha=0.1), SMOOTH),
    (lineal.PoissonRegressor(alpha=0.1, l1_ratio=0.5), COMPOSITE),
]


def solved_by(route, model, X, y):
    forced = model._problem()._replace(method=route, tol=1e-13)
    return Solver(forced, model._read(X, y, None, None, 2)).solve(forced)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 12), (40, 100)])
@pytest.mark.parametrize(("model", "routes"), CASES, ids=lambda value: str(value)[:40])
def test_forced_routes_agree(model, routes, shape, stored):
    X, y = problem(*shape, classes=3, density=0.5)
    expected = model.fit(X, y)._theta()
    for route, names in routes.items():
        result = solved_by(route, model, stored(X), y)
        assert result.converged and result.solver in names.split(), route
        assert_allclose(result.theta, expected, atol=1e-4, err_msg=route)


def test_wide_ridge_by_its_rows():
    X, y = problem(10, 12)
    result = solved_by("row-space", lineal.Ridge(), X, y)
    assert result.solver == "dual-cholesky"
    assert_allclose(result.theta, solved_by("moments", lineal.Ridge(), X, y).theta)


@pytest.mark.parametrize("loss", [core.hinge_loss(1, 1), core.sigmoid_loss(2, 0), core.squared_loss(1)])
def test_exact_solvers_refuse_a_loss_that_they_cannot_minimise(loss):
    data = core.Dataset(*problem(50, 3, classes=2), None)
    with pytest.raises(ValueError, match="smooth loss"):
        core.Glm(data, loss, core.Options(True, 1e-8, 10, "auto", True, False))


def test_public_names_have_source():
    for name in set(lineal.__all__) - {"schedules"}:
        assert name in inspect.getsource(getattr(lineal, name))
