"""One data set: its objectives, computed here in float64, and how an estimator is fitted to it."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from harness import TOLS, Contender, Race
from scipy import sparse
from scipy.special import logsumexp

SKLEARN = "sklearn.linear_model"
CAP = 100_000  # on a peer's iterations, so that its tolerance decides


class Task:
    def __init__(
        self,
        X: Any,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        peers: bool = True,
        container: Callable[[Any], Any] | None = None,
    ) -> None:
        """`container` wraps X only in the process that uses it, because Polars does not survive a fork."""
        self.values, self.y, self.weights, self.peers, self.container = X, y, weights, peers, container
        self.rows, self.cols = X.shape
        self.classes = int(y.max()) + 1 if y.dtype.kind == "i" else 0
        self.total = self.rows if weights is None else weights.sum()
        self.is_sparse = sparse.issparse(X)
        self.squares_fit = self.cols * max(1, self.classes - 1) <= 3000  # for peers that build a Hessian
        self.gram_flops = 0 if self.is_sparse else self.rows * self.cols * min(X.shape) * X.dtype.itemsize / 8

    @cached_property
    def X(self) -> Any:
        return self.container(self.values) if self.container else self.values

    @property
    def alpha_max(self) -> float:
        """About the least L1 penalty that leaves every coefficient zero."""
        y = np.eye(self.classes)[self.y] if self.classes else self.y
        return float(np.abs(self.values.T @ (y - y.mean(axis=0))).max() / len(y))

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
            kind = getattr(import_module(module), name)
            return self.fit(kind(**settings, **({} if value is None else {effort: value})))

        return Contender(run, efforts, warm_up=lambda: import_module(module))
