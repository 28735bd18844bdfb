"""Seeded data for the benchmarks."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

Problem = tuple[Any, np.ndarray]


def with_targets(X: Any, rng: np.random.Generator, classes: int = 0, targets: int = 1, active: int = 30) -> Problem:
    """Noisy targets that depend on `active` columns; regression if `classes` is 0."""
    outputs, cols = classes if classes > 2 else targets, X.shape[1]
    share = None if not sparse.issparse(X) else np.sqrt(np.bincount(X.indices, minlength=cols) + 1e-9)
    chosen = rng.choice(cols, min(active, cols), replace=False, p=None if share is None else share / share.sum())
    score = X[:, chosen] @ rng.standard_normal((len(chosen), outputs))
    score = 2 * (score - score.mean(axis=0)) / (score.std(axis=0) + 1e-12)
    if classes == 0:
        y = score + 3 + rng.standard_normal(score.shape)
        return X, y[:, 0] if targets == 1 else y
    score = np.column_stack([0 * score, score]) if classes == 2 else score
    y = np.argmax(score + rng.gumbel(size=score.shape), axis=1)
    y[: 3 * classes] = np.arange(3 * classes)[: len(y)] % classes
    return X, y


def dense(
    rows: int,
    cols: int,
    *,
    rho: float = 0.6,
    raw: bool = False,
    dtype: str = "f8",
    order: Any = "C",
    seed: int = 0,
    **targets: int,
) -> Problem:
    """Neighbouring columns correlate by `rho`. `raw` gives them unequal units and offsets."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((cols, rows))
    for j in range(1, cols):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    X, y = with_targets(X.T, rng, **targets)
    X += rng.uniform(-0.5, 0.5, cols) * (10 if raw else 1)
    if raw:
        X *= 10 ** rng.uniform(-2, 3, cols)
    return X.astype(dtype, order=order), y


def one_hot(rows: int, *, seed: int = 0, **targets: int) -> Problem:
    """Six raw numbers, and every level of four skewed categories: a rank-deficient table."""
    rng = np.random.default_rng(seed)
    levels = [np.eye(count)[(count * rng.random(rows) ** 3).astype(int)] for count in (3, 12, 30, 60)]
    X, y = with_targets(np.column_stack([rng.standard_normal((rows, 6)), *levels]), rng, active=80, **targets)
    X[:, :6] = (X[:, :6] + 4) * 10.0 ** np.arange(6)
    return X, y


def text(rows: int, cols: int, words: int = 150, *, seed: int = 0, **targets: int) -> Problem:
    """Rows of unit length whose columns are as skewed as the words of a language."""
    rng = np.random.default_rng(seed)
    ranks = (float(cols + 1) ** rng.random(rows * words)).astype(np.int32) - 1
    columns = rng.permutation(cols).astype(np.int32)[ranks]
    starts = np.arange(0, rows * words + 1, words, dtype=np.int32)
    X = sparse.csr_array((np.log(ranks + 2.0), columns, starts), shape=(rows, cols))
    X.sum_duplicates()
    return with_targets(normalize(X), rng, **{"active": 2000} | targets)
