"""Independent answers in plain NumPy, and the data that the tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

NIST = json.loads((Path(__file__).parent / "data" / "nist.json").read_text())
REAL_DATA = Path(os.environ.get("LINEAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def python(code, **environment):
    """What the code prints in a process of its own, which must end well."""
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-1000:]
    return done.stdout


def real_file(name):
    if not (REAL_DATA / name).exists():
        pytest.skip(f"{name} is not in $LINEAL_DATA")
    return REAL_DATA / name


def real(name):
    stored = np.load(real_file(f"{name}.npz"))
    return stored["X"].astype(float), stored["y"].astype(float)


def text(name, target="y"):
    from sklearn.feature_extraction.text import TfidfTransformer

    path = real_file(f"{name}_counts.npz")
    return TfidfTransformer().fit_transform(sparse.load_npz(path).astype(float)), np.load(path)[target].astype(float)


def nist(name):
    """The design matrix, y and the certified values."""
    case = NIST[name]
    x = np.array(case["x"], dtype=float).reshape(len(case["y"]), -1)
    X = x if case["degree"] == "multi" else x ** np.arange(1, case["degree"] + 1)
    return X, np.array(case["y"], dtype=float), case


def digits(found, certified):
    error = np.abs(np.asarray(found) - certified) / np.abs(certified)
    return -np.log10(max(error.max(), 1e-17))


def problem(rows, cols, *, classes=0, density=1.0, seed=0, raw=False):
    """Correlated columns; `raw` gives them unequal scales and offsets."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, cols))
    X[:, 1:] += 0.7 * X[:, :-1]
    X *= rng.random((rows, cols)) < density
    coef = rng.standard_normal((cols, max(classes, 1))) * (rng.random((cols, 1)) < max(0.3, 2 / cols))
    score = X @ coef
    score *= 2 / (score.std() or 1)
    y = (
        np.argmax(score + rng.gumbel(size=score.shape), axis=1)
        if classes
        else score[:, 0] + 3 + rng.standard_normal(rows)
    )
    if classes:
        y[:classes] = np.arange(classes)
    if raw:
        X = (X + rng.choice([0, 3, 1000], cols) * (density == 1)) * 10.0 ** rng.integers(-3, 4, cols)
    return X, y


def labels_from(rng, scores):
    """Two classes, drawn from a logistic model."""
    return (scores > rng.logistic(size=len(scores))).astype(int)


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def ridge(X, y, alpha=0.0, weights=None, intercept=True, factors=1.0):
    """Coefficients and intercept by NumPy's SVD; of least norm if they are not unique."""
    X, weights = dense(X), np.ones(len(y)) if weights is None else weights
    x_mean, y_mean = (np.average(v, axis=0, weights=weights) * intercept for v in (X, y))
    root = np.sqrt(weights)
    A, b = (X - x_mean) * root[:, None], ((y - y_mean).T * root).T
    if alpha:
        A = np.vstack([A, np.diag(np.sqrt(alpha * factors * np.ones(X.shape[1])))])
        b = np.concatenate([b, np.zeros((X.shape[1], *b.shape[1:]))])
    w = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    return w.T, y_mean - x_mean @ w


def scores(model, X):
    return X @ np.atleast_2d(model.coef_).astype(float).T + np.asarray(model.intercept_, dtype=float)


def residuals(model, X, y):
    """The derivative of each row's loss by its scores."""
    s = scores(model, X)
    if not hasattr(model, "classes_"):
        return s - y.reshape(len(y), -1)
    onehot = y[:, None] == model.classes_
    if s.shape[1] == 1 or getattr(model, "multi_class", "") == "ovr":
        return expit(s) - onehot[:, -s.shape[1] :]
    return softmax(s, axis=1) - onehot


def cross_entropy(model, X, y, weights=None):
    s = scores(model, X)
    s = np.c_[np.zeros(len(s)), s] if s.shape[1] == 1 else s
    return np.average(logsumexp(s, axis=1) - s[np.arange(len(y)), np.searchsorted(model.classes_, y)], weights=weights)


def kkt_violation(model, X, y, l1, l2, weights=None):
    """The largest distance from optimality of mean loss + l1 |w| + l2 w² / 2, in standard deviations."""
    weights = np.ones(len(y)) if weights is None else weights
    share = weights / weights.sum()
    r = residuals(model, X, y) * share[:, None]
    w = np.atleast_2d(model.coef_).astype(float)
    mean = X.T @ share * model.fit_intercept
    variance = (X.multiply(X).T @ share - mean**2) if sparse.issparse(X) else share @ (X - mean) ** 2
    gradient = (X.T @ r).T - np.outer(r.sum(axis=0), mean) + l2 * w
    pull = -gradient if getattr(model, "positive", False) else np.abs(gradient)
    violation = np.where(w == 0, np.maximum(pull - l1, 0), np.abs(gradient + l1 * np.sign(w)))
    unit = 1 if hasattr(model, "classes_") else np.sqrt(np.mean((y - y.mean() * model.fit_intercept) ** 2))
    varies = variance > 1e-24 * mean**2
    worst = np.max((violation / np.sqrt(np.where(varies, variance, 1) + l2))[:, varies], initial=0)
    return max(worst, np.abs(r.sum(axis=0)).max() * model.fit_intercept) / unit


def newton_gap(model, X, y, C):
    """Half the Newton decrement over the objective: the relative distance from the optimum."""
    scale = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    Z = np.c_[(X - X.mean(axis=0)) / scale, np.ones(len(y))]
    r, w = residuals(model, X, y), model.coef_.astype(float)
    K = r.shape[1]
    P = r + (y[:, None] == model.classes_)[:, -K:]
    gradient = (r.T @ Z + np.c_[w / scale / C, np.zeros(K)]).ravel()
    hessian = np.block([[Z.T * (P[:, a] * ((a == b) - P[:, b])) @ Z for b in range(K)] for a in range(K)])
    hessian += np.diag(np.tile(np.r_[1 / (C * scale**2), 0], K) + 1e-9)
    objective = cross_entropy(model, X, y) * len(y) + np.sum(w**2) / (2 * C)
    return gradient @ np.linalg.solve(hessian, gradient) / 2 / objective
