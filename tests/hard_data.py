"""Seeded data with the flaws that break solvers, at the sizes where routes change."""

from dataclasses import dataclass

import numpy as np

# Rows, columns and the share of non-zeros.
SHAPES = [
    (30, 3, 1),
    (300, 20, 1),
    (20_000, 8, 1),  # sampled Hessians and a start from a sample
    (4000, 80, 1),  # float32 products
    (4000, 60, 0.1),
    (900, 280, 1),  # moments are no longer kept
    (110, 100, 1),
    (50, 400, 1),  # the rows' products
    (150, 700, 0.02),
    (2000, 950, 0.005),  # conjugate gradients and L-BFGS
]


def near_pair(rng, X, signal):
    """Only the small difference of two columns carries this part of the signal."""
    X[:, -1] = X[:, 0] + 10 ** rng.uniform(-7, -3) * (signal + rng.normal(size=len(X)))


def exact_copy(rng, X, signal):
    X[:, 1] = 3 * X[:, -1]


def fading_spectrum(rng, X, signal):
    count = min(X.shape[1] - 1, 24)
    X[:, 1 : 1 + count] = rng.uniform(-0.2, 1, (len(X), 1)) ** np.arange(1, 1 + count)


def common_factor(rng, X, signal):
    X += 4 * rng.normal(size=(len(X), 1)) * (X != 0)


def rare_columns(rng, X, signal):
    chosen = rng.random(X.shape[1]) < 0.3
    X[:, chosen] *= rng.random((len(X), chosen.sum())) < 4 / len(X)


def units(rng, X, signal):
    X *= 10 ** rng.uniform(-4, 4, X.shape[1])


def offset(rng, X, signal):
    X[:, 0] += 10 ** rng.uniform(3, 8) * (X[:, 0].std() or 1)


FLAWS = [common_factor, rare_columns, fading_spectrum, near_pair, exact_copy, units, offset]


@dataclass
class Sample:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    flaws: list[str]


def draw(rng, classes, most_columns):
    """`classes` is 0 for a numeric target."""
    rows, cols, density = SHAPES[rng.integers(len(SHAPES))]
    rows, cols = int(rows * rng.uniform(0.8, 1.2)), min(most_columns, round(cols * rng.uniform(0.8, 1.2)))
    X = rng.standard_t(rng.choice([2, 30]), (rows, cols)) * (rng.random((rows, cols)) < max(density, 2 / cols))
    scores = X[:, :12] @ rng.normal(size=(min(cols, 12), max(classes, 1)))
    scores /= np.abs(scores).mean()
    flaws = [flaw for flaw in FLAWS if rng.random() < 0.22]
    for flaw in flaws:
        flaw(rng, X, scores[:, 0])
    names = [flaw.__name__ for flaw in flaws]

    def sometimes(name):
        names.extend([name] * (rng.random() < 0.2))
        return name in names

    if classes:
        scores[:, -1] -= 6 * sometimes("rare_class")
        y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
        y[: 3 * classes] = np.arange(3 * classes) % classes
    else:
        y = scores[:, 0] + rng.normal(size=rows) * rng.choice([1e-5, 0.5, 0.5]) + 1e5 * sometimes("far_target")
    weights = 10 ** rng.uniform(-5, 5, rows) if sometimes("extreme_weights") else np.ones(rows)
    if sometimes("zero_weights"):
        weights[3 * classes + 3 :: 3] = 0
    return Sample(X.astype("f4") if sometimes("float32") else X, y, weights, names)
