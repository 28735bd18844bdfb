"""Costs that should follow from the data's size alone: an epoch, a sparse pass, and a one-row update."""

import numpy as np
from harness import best_time, forked, machine, peak_megabytes
from problems import dense, text
from sklearn.linear_model import SGDRegressor

import lineal


def full_batch_epochs() -> None:
    X, y = dense(1_000_000, 100, classes=2)
    read = X.nbytes / machine()[0]
    for kind in (lineal.GDRegressor, lineal.GDClassifier):
        few, many = (
            best_time(lambda epochs=epochs, kind=kind: kind("full", max_epochs=epochs, tol=None).fit(X, y))
            for epochs in (2, 22)
        )
        print(f"{kind.__name__}, a full-batch epoch on 1M × 100: {(many - few) / 20 / read:.2f} × one read of X")


def sparse_passes() -> None:
    for rows in (10_000, 100_000):
        X, y = text(rows, 100_000, classes=2)
        for model in (lineal.Ridge(), lineal.Lasso(1e-4), lineal.LogisticRegression()):

            def measure(model=model, X=X, y=y):
                before = peak_megabytes()
                seconds = best_time(lambda: model.fit(X, y))
                passes = model.report_.n_passes + model.report_.n_iter * isinstance(model, lineal.Lasso)
                return 1e3 * seconds / passes, peak_megabytes() - before

            milliseconds, megabytes = forked(measure)
            print(
                f"{type(model).__name__}, {X.nnz:,} non-zeros: {milliseconds:.1f} ms a pass or epoch, "
                f"{megabytes:.0f} MB"
            )


def one_row_updates() -> None:
    X, y = np.full((1, 100), 0.1), np.ones(1)
    for name, model in {
        "lineal's GDRegressor": lineal.GDRegressor(),
        "scikit-learn's SGDRegressor": SGDRegressor(),
    }.items():
        seconds = best_time(lambda model=model: [model.partial_fit(X, y) for _ in range(200)]) / 200
        print(f"{name}, partial_fit of one row: {1e6 * seconds:.0f} µs")


if __name__ == "__main__":
    full_batch_epochs()
    sparse_passes()
    one_row_updates()
