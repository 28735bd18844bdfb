"""Seeded random problems that nobody has tuned to, against scikit-learn's best solver. Worst ratio first."""

import argparse
from typing import Any

import harness
import numpy as np
import pandas as pd
import polars as pl
from problems import dense, text
from races import Task

CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "CSR": lambda X: X.tocsr(),
    "CSC": lambda X: X.tocsc(),
}

# Each task: whether it classifies, the share of the size limit that it gets, and its race.
TASKS: dict[str, tuple[bool, float, Any]] = {
    "LinearRegression": (False, 1, lambda task: task.least_squares()),
    "Ridge": (False, 1, lambda task: task.ridge()),
    "Lasso": (False, 1, lambda task: task.elastic_net(0.03)),
    "ElasticNet": (False, 1, lambda task: task.elastic_net(0.03, 0.5)),
    "LogisticRegression": (True, 0.5, lambda task: task.logistic()),
    "L1 LogisticRegression": (True, 0.2, lambda task: task.logistic(l1_share=0.05)),
    "predict": (False, 1, lambda task: task.prediction()),
    "predict_proba": (True, 1, lambda task: task.prediction()),
    "SGDRegressor": (False, 0.5, lambda task: task.sgd_epochs()),
    "GDClassifier": (True, 0.2, lambda task: task.descent(0.1, 1e-2)),
    "lasso_path": (False, 0.1, lambda task: task.lasso_path()),
    "LassoCV": (False, 0.1, lambda task: task.lasso_cv()),
    "RidgeCV": (False, 0.2, lambda task: task.ridge_cv()),
    "LogisticRegressionCV": (True, 0.02, lambda task: task.logistic_cv()),
    "PolynomialRegression": (False, 0.05, lambda task: task.polynomial(2 if task.cols > 6 else 4)),
    "learning_curve": (False, 0.1, lambda task: task.curve("learning_curve")),
    "validation_curve": (
        False,
        0.1,
        lambda task: task.curve("validation_curve", param_name="alpha", param_range=[0.1, 1, 10, 100]),
    ),
}
SEVERAL_TARGETS = ("LinearRegression", "Ridge", "Lasso", "predict", "RidgeCV")
UNWEIGHTED = (
    "predict",
    "predict_proba",
    "lasso_path",
    "learning_curve",
    "validation_curve",
    "SGDRegressor",
    "GDClassifier",
)


def random_case(seed: int, number: int, cells: float) -> tuple[str, harness.Race]:
    rng = np.random.default_rng([seed, number])
    name = list(TASKS)[number % len(TASKS)]
    classifier, share, make = TASKS[name]
    container = str(rng.choice(list(CONTAINERS)))
    is_sparse, descends = container in ("CSR", "CSC"), "GD" in name
    classes = (2 if descends else int(rng.choice([2, 2, 2, 3, 10, 100]))) if classifier else 0
    targets = int(rng.choice([1, 1, 1, 5])) if name in SEVERAL_TARGETS else 1
    most_cols = (
        30
        if name == "PolynomialRegression"
        else 1e6
        if is_sparse
        else 5000
        if container in ("pandas", "Polars")
        else 1e5
    )
    while True:
        rows, cols = int(30 * (1e7 / 30) ** rng.random()), int(most_cols ** rng.random())
        words = max(1, min(cols // 4, int(200 ** rng.random())))
        size = (rows * words + cols if is_sparse else rows * cols) * max(1, classes / 5)
        if size <= share * cells and rows >= 5 * classes and not (name == "RidgeCV" and min(rows, cols) > 3000):
            break
    raw, dtype = not is_sparse and not descends and rng.random() < 0.3, str(rng.choice(["f8", "f8", "f4"]))
    settings = {"classes": classes, "targets": targets, "seed": int(rng.integers(2**31))}
    rho = float(rng.choice([0, 0.6, 0.95]))
    X, y = text(rows, cols, words, **settings) if is_sparse else dense(rows, cols, rho=rho, raw=raw, **settings)
    weights = rng.uniform(0.5, 2, rows) if name not in UNWEIGHTED and rng.random() < 0.3 else None
    details = [
        f"{words} a row" if is_sparse else f"rho {rho}",
        "raw" * raw,
        "weighted" * (weights is not None),
    ]
    details += [f"{classes} classes" * (classes > 2), f"{targets} targets" * (targets > 1)]
    label = f"#{number} {name}, {rows:,} × {cols:,} {dtype} {container}, " + ", ".join(filter(None, details))
    return label, make(Task(X.astype(dtype), y, weights, peers=False, container=CONTAINERS[container]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5 * len(TASKS))
    parser.add_argument("--cells", type=float, default=3e7, help="the most numbers in a problem")
    parser.add_argument("--only", type=int, nargs="*", help="the numbers of the cases to run")
    arguments = parser.parse_args()
    rows = []
    for number in arguments.only or range(arguments.cases):
        label, race = random_case(arguments.seed, number, arguments.cells)
        outcome = harness.run(race, longest=3, most_ratio=20, budget=0.03)
        bound = "≥ " if np.isfinite(outcome.limit) else ""
        beaten = any(peer.note == "beat the reference" for peer in outcome.peers.values())
        seconds = outcome.ours.seconds
        line = f"| {label} | {1e3 * seconds:.2f} | {seconds / race.floor:.1f} | {bound}{outcome.ratio:.1f} |"
        rows.append((outcome.ratio, line + f" {outcome.ours.note}" + "a peer found a lower objective" * beaten))
        print(rows[-1][1], flush=True)
    print(
        "\n| The ten worst | lineal, ms | × floor | Ratio |\n|---|--:|--:|--:|",
        *(line for _, line in sorted(rows)[:10]),
        sep="\n",
    )
    ratios = np.array([ratio for ratio, _ in rows])
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.1f}×; {np.sum(ratios < 2)} of {len(rows)} under 2×.")


if __name__ == "__main__":
    main()
