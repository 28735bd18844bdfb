"""Seeded random problems that nobody has tuned to, against scikit-learn's best solver. Worst ratio first."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import fit_races as fits
import harness
import numpy as np
import pandas as pd
import polars as pl
import selection_races as selection
from problems import dense, text
from task import Task

CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "CSR": lambda X: X.tocsr(),
    "CSC": lambda X: X.tocsc(),
}
MOST_COLUMNS = {"pandas": 5e3, "Polars": 5e3, "CSR": 1e6, "CSC": 1e6}  # and 1e5 in an array
ONE, SEVERAL = (1,), (1, 1, 1, 5)
TWO, ANY = (2,), (2, 2, 2, 3, 10, 100)


@dataclass
class Feature:
    race: Callable[[Task], harness.Race]
    share: float = 1  # of the size limit
    classes: tuple[int, ...] = (0,)
    targets: tuple[int, ...] = ONE
    weights: bool = True
    raw: bool = True  # whether scikit-learn copes with unscaled columns
    allows: Callable[[int, int], bool] = lambda rows, cols: True


def _validation_curve(task: Task) -> harness.Race:
    name = "C" if task.classes else "alpha"
    return selection.curve(task, "validation_curve", param_name=name, param_range=[0.01, 0.1, 1, 10])


FEATURES = {
    "LinearRegression": Feature(fits.least_squares, targets=SEVERAL),
    "Ridge": Feature(fits.ridge, targets=SEVERAL),
    "Lasso": Feature(partial(fits.elastic_net, share=0.03), targets=SEVERAL),
    "ElasticNet": Feature(partial(fits.elastic_net, share=0.03, l1_ratio=0.5)),
    "LogisticRegression": Feature(fits.logistic, 0.5, ANY),
    "L1 LogisticRegression": Feature(partial(fits.logistic, l1_share=0.05), 0.2, ANY),
    "PolynomialRegression": Feature(
        lambda task: fits.polynomial(task, 2 if task.cols > 6 else 4), 0.05, allows=lambda _, cols: cols <= 30
    ),
    "predict": Feature(fits.prediction, 1, (0, 0, 2, 10), SEVERAL, weights=False),
    "predict_proba": Feature(partial(fits.prediction, method="predict_proba"), 1, ANY, weights=False),
    "score": Feature(partial(fits.prediction, method="score"), 1, (0, 0, 2, 10), SEVERAL, weights=False),
    "SGDRegressor": Feature(fits.sgd_epochs, 0.5, raw=False),
    "SGDClassifier": Feature(fits.sgd_epochs, 0.2, ANY, raw=False),
    "GDRegressor": Feature(partial(fits.descent, C=0.03, accuracy=1e-2), 0.2, raw=False),
    "GDClassifier": Feature(partial(fits.descent, C=0.1, accuracy=1e-2), 0.2, TWO, raw=False),
    "lasso_path": Feature(selection.l1_path, 0.1, weights=False),
    "enet_path": Feature(partial(selection.l1_path, l1_ratio=0.5), 0.1, weights=False),
    "regularization_path": Feature(selection.l2_path, 0.05, (0, 0, 2, 3)),
    "LassoCV": Feature(selection.elastic_net_cv, 0.05),
    "ElasticNetCV": Feature(partial(selection.elastic_net_cv, l1_ratio=0.5), 0.05),
    "RidgeCV": Feature(selection.ridge_cv, 0.2, targets=SEVERAL, allows=lambda *shape: min(shape) <= 3000),
    "5-fold RidgeCV": Feature(partial(selection.ridge_cv, cv=5), 0.05, targets=SEVERAL),
    "LogisticRegressionCV": Feature(selection.logistic_cv, 0.02, ANY),
    "learning_curve": Feature(
        partial(selection.curve, name="learning_curve"), 0.05, (0, 0, 2), weights=False, allows=lambda m, _: m > 100
    ),
    "validation_curve": Feature(_validation_curve, 0.05, (0, 0, 2, 3), weights=False),
    "summary": Feature(selection.summary, 0.2, weights=False, allows=lambda m, p: m > 30 * p and m * p < 6e6),
    "tune_threshold": Feature(selection.threshold, 0.3, TWO, allows=lambda _, cols: cols == 1),
}


def random_case(seed: int, number: int, cells: float, fewest: float = 0) -> tuple[str, harness.Race]:
    rng = np.random.default_rng([seed, number])
    name, feature = list(FEATURES.items())[number % len(FEATURES)]
    container = str(rng.choice(list(CONTAINERS)))
    is_sparse, classes = container in ("CSR", "CSC"), int(rng.choice(feature.classes))
    targets = 1 if classes else int(rng.choice(feature.targets))
    while True:
        rows, cols = int(30 * (1e7 / 30) ** rng.random()), int(MOST_COLUMNS.get(container, 1e5) ** rng.random())
        words = max(1, min(cols // 4, int(200 ** rng.random())))
        size = (rows * (words + 2) + cols if is_sparse else rows * cols) * max(1, classes / 5)
        if fewest <= size / feature.share <= cells and rows >= 5 * classes and feature.allows(rows, cols):
            break
    raw, dtype = feature.raw and not is_sparse and rng.random() < 0.3, str(rng.choice(["f8", "f8", "f4"]))
    settings = {"classes": classes, "targets": targets, "seed": int(rng.integers(2**31))}
    rho = float(rng.choice([0, 0.6, 0.95]))
    X, y = text(rows, cols, words, **settings) if is_sparse else dense(rows, cols, rho=rho, raw=raw, **settings)
    weights = rng.uniform(0.5, 2, rows) if feature.weights and rng.random() < 0.3 else None
    details = [f"{words} a row" if is_sparse else f"ρ {rho}", "raw" * raw, "weighted" * (weights is not None)]
    details += [f"{classes} classes" * (classes > 0), f"{targets} targets" * (targets > 1)]
    label = f"{number}. {name}, {rows:,} × {cols:,} {dtype} {container}, " + ", ".join(filter(None, details))
    return label, feature.race(Task(X.astype(dtype), y, weights, peers=False, container=CONTAINERS[container]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5 * len(FEATURES))
    parser.add_argument("--cells", type=float, default=3e7, help="the most numbers in a problem")
    parser.add_argument("--fewest-cells", type=float, default=0, help="leave out smaller problems, up to 1e7")
    parser.add_argument("--most-ratio", type=float, default=20, help="stop a peer at this multiple of our time")
    parser.add_argument("--only", type=int, nargs="*", help="the numbers of the cases to run")
    arguments = parser.parse_args()
    pace = harness.Pace(longest=4, most_ratio=arguments.most_ratio, first_call=0.1, repeats=0.03)
    rows = []
    for number in arguments.only or range(arguments.cases):
        label, race = random_case(arguments.seed, number, arguments.cells, arguments.fewest_cells)
        outcome = harness.run(race, pace)
        seconds, rival = outcome.ours.seconds, outcome.peers[outcome.rival]
        line = f"| {label} | {1e3 * seconds:.2f} | {seconds / race.floor:.1f} | "
        line += f"{'≥ ' * bool(np.isinf(rival.seconds))}{outcome.ratio:.1f} | {outcome.ours.note}"
        line += "a peer found a lower objective" * any(peer.note == harness.BEATEN for peer in outcome.peers.values())
        if np.isinf(outcome.ratio):  # there is no ratio at equal accuracy
            print(f"| {label} | {1e3 * seconds:.2f} | | | {outcome.rival}: {rival.note}", flush=True)
            continue
        rows.append((np.nan_to_num(outcome.ratio), line))
        print(line, flush=True)
    print("\n| The ten worst | lineal, ms | × floor | Ratio |\n|---|--:|--:|--:|")
    print(*(line for _, line in sorted(rows)[:10]), sep="\n")
    ratios = np.array([ratio for ratio, _ in rows])
    mean = np.exp(np.log(ratios[ratios > 0]).mean())
    print(f"\nGeometric mean {mean:.1f}×; {np.sum(ratios < 2)} of {len(rows)} under 2×.")


if __name__ == "__main__":
    main()
