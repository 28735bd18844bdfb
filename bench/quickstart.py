"""Trains on a large generated set and on real ones, beside scikit-learn, both with their defaults."""

import warnings
from time import perf_counter, sleep

from problems import dense
from sklearn import datasets, linear_model, metrics

import lineal

JOBS = [
    ("LinearRegression", {}, "generated, 500,000 × 100", lambda: dense(500_000, 100)),
    ("Lasso", {"alpha": 0.01}, "generated, 500,000 × 100", lambda: dense(500_000, 100)),
    ("LogisticRegression", {}, "generated, 500,000 × 100", lambda: dense(500_000, 100, classes=2)),
    (
        "LogisticRegression",
        {},
        "breast cancer, unscaled",
        lambda: datasets.load_breast_cancer(return_X_y=True),
    ),
]


def main() -> None:
    warnings.simplefilter("ignore")  # scikit-learn does not converge on the unscaled set
    lineal.show_config()
    for name, settings, description, load in JOBS:
        X, y = load()
        print(f"\n{name} on {description}")
        for label, library in (("lineal", lineal), ("scikit-learn", linear_model)):
            sleep(0.2)  # BLAS threads stop spinning
            start = perf_counter()
            model = getattr(library, name)(**settings).fit(X, y)
            seconds = perf_counter() - start
            fit = (
                f"log loss {metrics.log_loss(y, model.predict_proba(X)):.6f}"
                if hasattr(model, "classes_")
                else f"R² {model.score(X, y):.6f}"
            )
            print(f"  {label:13}{seconds:8.3f} s   {fit}")


if __name__ == "__main__":
    main()
