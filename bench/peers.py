"""How the optional peers with interfaces of their own are asked for a fit."""

from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from harness import Contender
from scipy import sparse
from task import Task


def installed(task: Task, **contenders: Contender) -> dict[str, Contender]:
    return {name: contender for name, contender in contenders.items() if task.peers and find_spec(name)}


def adelie(task: Task, family: str, alpha: float, l1_ratio: float) -> Contender:
    def run(tol: float) -> Any:
        ad = import_module("adelie")
        X = ad.matrix.sparse(sparse.csc_matrix(task.X)) if task.is_sparse else np.asfortranarray(task.X)
        glm = getattr(ad.glm, family)(task.y.astype(task.values.dtype))
        path = alpha * 1.6 ** np.arange(1 if task.is_sparse else 8)[::-1]
        state = ad.grpnet(
            X, glm, alpha=l1_ratio, lmda_path=path, tol=tol**1.5, irls_tol=tol, early_exit=False, progress_bar=False
        )
        return state.betas[-1].toarray(), state.intercepts[-1]

    return Contender(run, warm_up=lambda: import_module("adelie"))


def skglm(task: Task, **settings: Any) -> Contender:
    def compile_kernels() -> None:
        import_module("skglm").ElasticNet(**settings, tol=0.1).fit(task.X[:50], task.y[:50])

    return replace(task.estimator("skglm", "ElasticNet", **settings), warm_up=compile_kernels)


def snapml(task: Task, **settings: Any) -> Contender:
    """It takes SciPy's sparse matrices, but not its sparse arrays."""
    own = Task(task.values, task.y, task.weights, container=sparse.csr_matrix) if task.is_sparse else task
    return own.estimator("snapml", "LogisticRegression", **settings)


def glum(task: Task, **settings: Any) -> dict[str, Contender]:
    contender = task.estimator("glum", "GeneralizedLinearRegressor", effort="gradient_tol", **settings)
    return installed(task, glum=contender) if task.squares_fit else {}


@dataclass
class _Timed:
    coef_: list[float]
    intercept_: float
    seconds: float


def vowpal_wabbit(task: Task, alpha: float) -> Contender:
    """Timed from its own binary cache, so that parsing text does not count against it."""
    X, folder = task.values, TemporaryDirectory()

    def train(*arguments: str) -> Any:
        options = ["--quiet", "--loss_function=logistic", "--holdout_off", "-b22", f"--cache_file={folder.name}/cache"]
        return import_module("vowpalwabbit").Workspace(arg_list=[*options, *arguments])

    @cache
    def write_cache() -> None:
        with open(f"{folder.name}/rows", "w") as file:
            for label, start, end in zip(task.y, X.indptr, X.indptr[1:], strict=False):
                print(2 * label - 1, "|", *map("{}:{:.7g}".format, X.indices[start:end], X.data[start:end]), file=file)
        train(f"--data={folder.name}/rows").finish()

    def run(passes: int) -> _Timed:
        write_cache()
        start = perf_counter()
        model = train(f"--passes={passes + 1}", f"--l2={alpha * task.rows}", "--bfgs", "--termination=1e-9")
        seconds = perf_counter() - start
        constant = model.get_weight(11650396 % 2**22)  # its hash of the constant feature
        return _Timed([model.get_weight(j) for j in range(task.cols)], constant, seconds)

    return Contender(run, (3, 5, 8, 12, 20, 40), lambda result: result.seconds, write_cache)
