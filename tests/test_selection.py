import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import cross_entropy, problem, ridge
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import lineal
from lineal import ElasticNet, ElasticNetCV, LassoCV, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV

BOOTSTRAP = [(np.random.default_rng(seed).integers(0, 40, 60), np.arange(40, 60)) for seed in range(2)]
SHAPES = [(2000, 8), (60, 400)]


def splits(cv, X, y):
    return cv if isinstance(cv, list) else list(cv.split(X, y))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(3, random_state=0), TimeSeriesSplit(3), BOOTSTRAP])
@pytest.mark.parametrize("shape", SHAPES)
def test_elastic_net_equals_refitting_each_fold(shape, cv, container):
    X, y = problem(*shape, density=0.5, raw=True)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    model = ElasticNetCV(l1_ratio=[0.3, 1], alphas=4, eps=0.01, cv=cv, standardize=True).fit(container(X), y, weights)
    for (r, a, f), found in np.ndenumerate(model.mse_path_):
        train, test = splits(cv, X, y)[f]
        one = ElasticNet(model.alphas_[r, a], l1_ratio=[0.3, 1][r], standardize=True).fit(
            X[train], y[train], weights[train]
        )
        assert found == pytest.approx(
            metrics.mean_squared_error(y[test], one.predict(X[test]), sample_weight=weights[test]), rel=1e-5
        )
    best = ElasticNet(model.alpha_, l1_ratio=model.l1_ratio_, standardize=True).fit(X, y, weights)
    assert_allclose(model.predict(X), best.predict(X), atol=1e-5)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_same_grid_and_choice_as_scikit_learn(name):
    X, y = problem(300, 12)
    ours, theirs = (
        getattr(lineal, name)().fit(X, y),
        getattr(linear_model, name)(tol=1e-12, max_iter=10**5).fit(X, y),
    )
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-7, strict=True)


def test_one_standard_error_rule():
    X, y = problem(200, 20)
    model = LassoCV(rule="1se").fit(X, y)
    mean = model.mse_path_.mean(axis=1)
    limit = mean.min() + model.mse_path_[mean.argmin()].std(ddof=1) / np.sqrt(5)
    assert model.alpha_ == model.alphas_[mean <= limit].max() > LassoCV().fit(X, y).alpha_
    grid = np.geomspace(0.01, 1000, 20)
    for cv in (None, 5):
        assert RidgeCV(grid, cv=cv, rule="1se").fit(X, y).alpha_ > RidgeCV(grid, cv=cv).fit(X, y).alpha_
    assert LogisticRegressionCV(Cs=30, rule="1se").fit(X, y > 3).C_ < LogisticRegressionCV(Cs=30).fit(X, y > 3).C_


def test_near_perfect_fit_keeps_its_errors():
    X = problem(1000, 4)[0]
    y = X.sum(axis=1) + 1e-9 * np.random.default_rng(1).standard_normal(1000)
    assert_allclose(LassoCV(alphas=[1e-14, 1]).fit(X, y).mse_path_[1], 1e-18, rtol=0.3)


@pytest.mark.parametrize(
    "model",
    [
        LassoCV(),
        ElasticNetCV(standardize=True),
        RidgeCV(),
        LogisticRegressionCV(Cs=4, class_weight="balanced"),
    ],
    ids=repr,
)
def test_weights_are_repeats(model):
    X, y = problem(150, 5, classes=3)
    weights, groups = np.random.default_rng(0).integers(0, 5, 150), np.arange(150) % 3

    def folds(groups):
        return [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(3)]

    weighted = clone(model).set_params(cv=folds(groups)).fit(X, y, weights)
    repeated = (
        clone(model).set_params(cv=folds(groups.repeat(weights))).fit(X.repeat(weights, axis=0), y.repeat(weights))
    )
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)
    assert_allclose(*(getattr(m, "mse_path_", getattr(m, "scores_", None)) for m in (weighted, repeated)), rtol=1e-5)


def test_groups_and_progress(capsys):
    X, y = problem(90, 3)
    groups = np.arange(90) % 6
    model = LassoCV(cv=GroupKFold(3), verbose=True).fit(X, y, groups=groups)
    assert_allclose(model.mse_path_, LassoCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y).mse_path_)
    assert "300/300" in capsys.readouterr().err


def test_float32_with_rare_columns():
    X, y = problem(10_000, 50)
    X[:, :2] = np.random.default_rng(0).random((10_000, 2)) < 0.02
    X, y = X.astype("f4"), y.astype("f4")
    single, double = LassoCV().fit(X, y), LassoCV().fit(X.astype(float), y.astype(float))
    assert single.alpha_ == pytest.approx(double.alpha_)
    assert_allclose(single.coef_, double.coef_, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
def test_leave_one_out_is_exact(shape, intercept, container):
    X, y = problem(*shape, density=0.6, raw=True)
    X[:, 1] = X[:, 0]
    Y, alphas, weights = np.c_[y, y**2], [0.01, 1, 100], np.random.default_rng(0).integers(1, 4, len(y))
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(container(X), Y, weights)
    for i, a in np.ndindex(len(y), 3):
        rest = np.arange(len(y)) != i
        left_out = Ridge(alphas[a], fit_intercept=intercept).fit(X[rest], Y[rest], weights[rest]).predict(X[[i]])[0]
        assert_allclose(model.cv_results_[i, :, a], weights[i] * (Y[i] - left_out) ** 2, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha_per_target": True},
        {"scoring": "r2", "store_cv_results": True},
        {"cv": 4},
        {"cv": 3, "scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_ridge_agrees_with_scikit_learn(settings):
    X, y = problem(80, 10)
    Y, alphas = np.c_[y, np.sin(9 * y)], np.geomspace(0.01, 1000, 7)
    ours, theirs = (module.RidgeCV(alphas, **settings).fit(X, Y) for module in (lineal, linear_model))
    for attribute in ("alpha_", "best_score_", "coef_", *["cv_results_"] * ("store_cv_results" in settings)):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-9, strict=True)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_logistic_equals_refitting_each_fold(shape, classes, container):
    X, y = problem(*shape, classes=classes, density=0.5)
    Cs, cv = [3, 0.1], StratifiedKFold(3)
    model = LogisticRegressionCV(Cs=Cs, l1_ratios=[0, 0.8], cv=cv, standardize=True, tol=1e-11).fit(container(X), y)
    assert model.coefs_paths_.shape == (3, 2, 2, 1 if classes == 2 else 3, shape[1] + 1)
    for (f, r, c), found in np.ndenumerate(model.scores_):
        train, test = splits(cv, X, y)[f]
        one = LogisticRegression(C=Cs[c], l1_ratio=[0, 0.8][r], standardize=True, tol=1e-11).fit(X[train], y[train])
        assert -found == pytest.approx(cross_entropy(one, X[test], y[test]), rel=1e-4)
    best = LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_, standardize=True, tol=1e-11).fit(X, y)
    assert_allclose(model.coef_, best.coef_, atol=1e-4)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(
    "scoring",
    [
        "accuracy",
        "roc_auc",
        lambda model, X, y: -np.mean((model.predict_proba(X[:, :])[:, 1] - (y == "b")) ** 2),
    ],
)
def test_logistic_scorers(scoring, refit):
    X, y = problem(150, 4, classes=2)
    y, settings = (
        np.array(["a", "b"])[y],
        {
            "Cs": 4,
            "scoring": scoring,
            "refit": refit,
            "tol": 1e-10,
            "l1_ratios": (0,),
            "use_legacy_attributes": False,
        },
    )
    ours, theirs = (
        LogisticRegressionCV(**settings).fit(X, y),
        linear_model.LogisticRegressionCV(**settings, solver="newton-cholesky").fit(X, y),
    )
    for attribute in ("scores_", "C_", "coef_", "coefs_paths_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-4, strict=True)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_class_absent_from_a_fold(multi_class, l1_ratio):
    X, y = load_iris(return_X_y=True)
    model = LogisticRegressionCV(cv=KFold(3), multi_class=multi_class, l1_ratios=[l1_ratio]).fit(X, y)
    assert_allclose(model.scores_, np.log(np.finfo(float).eps))


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", SHAPES)
def test_path_functions(shape, container):
    X, y = problem(*shape, density=0.5)
    for name in ("lasso_path", "enet_path"):
        ours = getattr(lineal, name)(container(X), y, alphas=12, eps=0.01)
        theirs = getattr(linear_model, name)(X, y, alphas=12, eps=0.01, tol=1e-13, max_iter=10**6)
        for found, expected in zip(ours, theirs, strict=True):
            assert_allclose(found, expected, atol=1e-5, strict=True)
    with pytest.raises(ValueError, match="1-D y"):
        lineal.lasso_path(X, np.c_[y, y])


@pytest.mark.parametrize(
    "model",
    [
        Ridge(standardize=True),
        lineal.Lasso(penalty_weights=[0, 1, 1, 2]),
        LogisticRegression(),
        LogisticRegression(l1_ratio=1, class_weight="balanced"),
        lineal.PolynomialRegression(3, l1_ratio=1),
        lineal.GDRegressor(l1_ratio=1, random_state=0),
    ],
    ids=repr,
)
def test_regularization_path(model):
    X, y = problem(200, 4, classes=3)
    X += 20 * isinstance(model, lineal.PolynomialRegression)
    path = lineal.regularization_path(model, X, y, grid=6)
    for value, coef, intercept in zip(path.grid, path.coefs, path.intercepts, strict=True):
        one = clone(model).set_params(**{path.parameter: value}).fit(X, y)
        assert_allclose(np.r_[coef.ravel(), intercept], np.r_[one.coef_.ravel(), one.intercept_], atol=1e-6)
    first, second = (np.abs(coef[..., 1:]).sum() for coef in path.coefs[:2])
    exact_l1 = type(model) is not lineal.GDRegressor and getattr(model, "l1_ratio", 0)
    assert first == 0 < second if exact_l1 else first < second / 2


@pytest.mark.parametrize("classes", [2, 3])
def test_probability_scores_on_folds_that_lack_a_class(classes):
    X, codes = problem(90, 3, classes=classes)
    X, y = X[np.argsort(codes)], np.array(["a", "b", "c"])[np.sort(codes)]
    folds = list(KFold(6).split(X))
    model = lineal.LogisticRegressionCV(Cs=[1.0], cv=folds, scoring="neg_brier_score").fit(X, y)
    for score, (train, test) in zip(model.scores_.ravel(), folds, strict=True):
        p = lineal.LogisticRegression().fit(X[train], y[train]).predict_proba(X[test])
        squares = ((p - (y[test, None] == model.classes_)) ** 2).sum(axis=1)
        assert -score == pytest.approx(squares.mean() / (2 if classes == 2 else 1), rel=1e-6)


def test_folds_of_one_row_are_scored_by_squared_error():
    X, y = problem(30, 10)
    alphas = np.geomspace(1e-2, 1e3, 8)
    folds = lineal.RidgeCV(alphas, cv=KFold(30)).fit(X, y)
    assert_allclose(folds.scores_.mean(axis=0), lineal.RidgeCV(alphas).fit(X, y).scores_[0])


@pytest.mark.parametrize("density", [1, 0.02])
def test_wide_ridge_path_reuses_its_products(density):
    X, y = problem(150, 900, density=density)
    path = lineal.regularization_path(lineal.Ridge(), X if density == 1 else sparse.csr_array(X), y, 12)
    for alpha, coef in zip(path.grid, path.coefs, strict=True):
        assert_allclose(coef, ridge(X, y, alpha)[0], atol=1e-7)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "scoring", ["roc_auc_ovo", "roc_auc_ovr", "f1_macro", "v_measure_score", "neg_mean_absolute_error"]
)
def test_named_scorers_follow_scikit_learn_when_a_fold_lacks_a_class(scoring):
    X, codes = problem(90, 4, classes=3)
    codes[:30] = np.minimum(codes[:30], 1)
    y, settings = np.array([0, 10, 80])[codes], {"Cs": [0.1, 1.0], "cv": KFold(3), "scoring": scoring, "tol": 1e-10}
    theirs = linear_model.LogisticRegressionCV(use_legacy_attributes=False, l1_ratios=(0.0,), **settings)
    assert_allclose(LogisticRegressionCV(**settings).fit(X, y).scores_, theirs.fit(X, y).scores_, atol=1e-6)
