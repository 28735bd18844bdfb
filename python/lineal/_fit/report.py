"""What a fit tells the user: its report, its progress and its warnings."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from time import perf_counter
from typing import Any

from sklearn.exceptions import ConvergenceWarning

Progress = Callable[[float, float], None]


class FitReport(dict[str, Any]):
    """How a fit went. The entries are keys and attributes alike.

    Attributes
    ----------
    solver : str
        The algorithm that was chosen.
    n_iter : int
        Its iterations or epochs.
    n_passes : int
        Reads of the data, with partial reads added up.
    objective, gap : float
        The estimator's objective, and how far above its minimum that may be.
    converged : bool
    seconds : float
    """

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def make_report(
    solver: str, n_iter: int, passes: float, objective: float, gap: float, converged: bool, started: float
) -> FitReport:
    return FitReport(
        solver=solver,
        n_iter=n_iter,
        n_passes=ceil(passes - 1e-9),
        objective=objective,
        gap=gap,
        converged=converged,
        seconds=perf_counter() - started,
    )


def progress_bar(owner: object, unit: str, total: int | None = None) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=type(owner).__name__, unit=unit, total=total)


@contextmanager
def solver_progress(owner: object, scale: float) -> Iterator[Progress]:
    with progress_bar(owner, "it") as bar:

        def update(objective: float, gap: float) -> None:
            bar.set_postfix(objective=f"{scale * objective:.8g}", gap=f"{scale * gap:.1e}", refresh=False)
            bar.update()

        yield update


@contextmanager
def counting_fits(owner: object, total: int, verbose: bool | int) -> Iterator[Callable[..., Any]]:
    """Gives a function to call after each fit, or with their number after several."""
    if not verbose:
        yield lambda count=1: None
        return
    with progress_bar(owner, "fit", total) as bar:
        yield bar.update


def warn_unconverged(owner: str, n_iter: int, gap: float, objective: float) -> None:
    warnings.warn(
        f"{owner} did not converge: after {n_iter} iterations the gap to the minimum is {gap:.3g}, of an "
        f"objective of {objective:.6g}. Raise max_iter or tol.",
        ConvergenceWarning,
        stacklevel=6,
    )


def warn_separable(reason: str, stacklevel: int = 6) -> None:
    warnings.warn(
        f"{reason}, so no finite optimum exists: unpenalised coefficients grow for as long as the solver runs. "
        "Use a penalty, and no penalty_weights of 0.",
        ConvergenceWarning,
        stacklevel=stacklevel,
    )
