"""Trains on a Parquet set three times the size of a memory cap, beside the time to only read it."""

import argparse
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from harness import forked, peak_megabytes

import lineal

COLS, ROWS_PER_FILE = 50, 200_000
FEATURES = [f"x{j}" for j in range(COLS)]


def write(folder: Path, files: int) -> None:
    coef = np.random.default_rng(0).standard_normal(COLS) / 5
    for number in range(files):
        rng = np.random.default_rng([1, number])
        X = rng.standard_normal((COLS, ROWS_PER_FILE))
        X[1:] += 0.6 * X[:-1]
        y = coef @ X + rng.logistic(size=ROWS_PER_FILE)
        pd.DataFrame(X.T, columns=FEATURES).assign(y=y, label=y > 0).to_parquet(
            folder / f"{number:04}.parquet", use_dictionary=False
        )


def measure(job: Callable[[], Any], cap: float | None) -> tuple[float, float, Any]:
    """Seconds, peak resident megabytes and the result, of a process whose resident memory may never pass `cap` bytes.

    A limit on address space would also count what Arrow's allocator reserves and never touches.
    """

    def capped() -> tuple[float, float, Any]:
        start = perf_counter()
        result = job()
        if cap and 1e6 * peak_megabytes() > cap:
            raise MemoryError(f"The peak of {peak_megabytes():.0f} MB is over the cap.")
        return perf_counter() - start, peak_megabytes(), result

    return forked(capped) or (np.inf, np.nan, None)


def objective(frame: Any, coef: np.ndarray, intercept: float) -> float:
    def loss(part: pd.DataFrame) -> float:
        return np.logaddexp(0, np.where(part.label, -1, 1) * (part[FEATURES].to_numpy() @ coef + intercept)).sum()

    return float(sum(dask.compute(*map(dask.delayed(loss), frame.to_delayed()))) + coef @ coef / 2)


def race_dask_ml(frame: Any, ours: float, best: float, limit: float) -> None:
    from dask_ml.linear_model import LogisticRegression

    parts = frame.to_delayed()
    X, y = (
        da.concatenate([da.from_delayed(part[name].to_numpy(), (ROWS_PER_FILE, *shape), dtype) for part in parts])
        for name, shape, dtype in ((FEATURES, (COLS,), float), ("label", (), bool))
    )
    for tol in (1e3, 1e2, 1):  # on the gradient of the summed loss
        seconds, _, model = measure(
            lambda tol=tol: LogisticRegression(solver="lbfgs", tol=tol, max_iter=int(limit)).fit(X, y), None
        )
        error = forked(lambda model=model: objective(frame, model.coef_, model.intercept_)) / best - 1
        print(
            f"dask-ml, L-BFGS, tol {tol}: {seconds:.1f} s, {seconds / ours:.1f} × lineal's, "
            f"{error:.1e} above its objective"
        )
        if error < 1e-6:
            break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=2, help="in GB")
    parser.add_argument("--peer-iterations", type=int, default=100)
    arguments = parser.parse_args()
    cap = arguments.cap * 1e9
    with TemporaryDirectory() as name:
        forked(lambda: write(Path(name), int(np.ceil(3 * cap / (8 * COLS * ROWS_PER_FILE)))))
        frame = dd.read_parquet(name)
        print(
            f"{sum(path.stat().st_size for path in Path(name).iterdir()) / 1e9:.1f} GB of Parquet, "
            f"under a cap of {arguments.cap} GB"
        )
        jobs = {
            "read only": lambda: dask.compute(*map(dask.delayed(len), frame.to_delayed(optimize_graph=False))),
            "Ridge": lambda: lineal.Ridge().fit(frame[FEATURES], frame.y),
            "LogisticRegression": lambda: lineal.LogisticRegression(tol=1e-6).fit(frame[FEATURES], frame.label),
        }
        read = np.inf
        for label, job in jobs.items():
            seconds, megabytes, result = min(
                (measure(job, cap) for _ in range(1 if "Logistic" in label else 2)), key=lambda run: run[0]
            )
            read = seconds if label == "read only" else read
            print(
                f"{label}: {seconds:.1f} s, {seconds / read:.2f} × the read, peak {megabytes:.0f} MB",
                flush=True,
            )
        if find_spec("dask_ml"):
            race_dask_ml(frame, seconds, result.report_.objective, arguments.peer_iterations)


if __name__ == "__main__":
    main()
