"""Plots. Each draws on the Matplotlib `Axes` that it is given, or on a new one, and returns it."""

from typing import Any

import narwhals as nw
import numpy as np

from lineal._data.features import read_features
from lineal._runtime.native import core
from lineal._runtime.types import Data, Floats

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator
except ModuleNotFoundError as error:
    raise ImportError("Plots need Matplotlib: `pip install matplotlib`, or install lineal's `plot` extra.") from error

__all__ = [
    "coefficient_path",
    "cv_error",
    "decision_boundary",
    "history",
    "learning_curve",
    "threshold",
    "validation_curve",
]

_NAMED_LINES = 10
_MARK: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def _axes(ax: Axes | None) -> Axes:
    return ax or plt.subplots(layout="constrained")[1]


def _text(name: Any) -> str:
    """A user's label as plain text, not mathematics."""
    return str(name).replace("$", r"\$")


def _scale(values: Any) -> str:
    """Logarithmic where positive values span more than a factor of 30."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    return "log" if len(values) and values.min() > 0 and values.max() > 30 * values.min() else "linear"


def _band(ax: Axes, x: Any, errors: Floats, label: str) -> None:
    """The mean over folds, and the band of one standard error."""
    mean, spread = errors.mean(axis=1), errors.std(axis=1) / np.sqrt(max(errors.shape[1] - 1, 1))
    (line,) = ax.plot(x, mean, marker="o" if len(mean) < 30 else None, markersize=4, label=label)
    ax.fill_between(
        x,
        np.maximum(mean - spread, errors.min(axis=1)),
        mean + spread,
        color=line.get_color(),
        alpha=0.15,
        linewidth=0,
    )


def history(model: Any, ax: Axes | None = None) -> Axes:
    """The losses of each epoch of gradient descent."""
    ax, shown = _axes(ax), []
    for name, label in (("train_loss", "training"), ("validation_loss", "validation")):
        if np.isfinite(values := model.history_[name]).any():
            ax.plot(values, marker="o" if len(values) < 30 else None, markersize=4, label=label)
            shown += values
    if np.isfinite(model.history_["validation_loss"]).any():
        ax.axvline(model.best_epoch_, **_MARK, label=f"best epoch, {model.best_epoch_}")
    ax.set(xlabel="epoch", ylabel="loss" if hasattr(model, "classes_") else "squared error", yscale=_scale(shown))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def coefficient_path(path: Any, ax: Axes | None = None) -> Axes:
    """Each coefficient of a `RegularizationPath`, from the strongest penalty on. The ten largest are named."""
    ax, coefs = _axes(ax), path.coefs.reshape(len(path.grid), -1)
    outputs = coefs.shape[1] // len(path.names)
    size = np.abs(coefs).max(axis=0)
    order = np.argsort(-size)[: max(np.count_nonzero(size), 1)]
    if len(order) > _NAMED_LINES:
        ax.plot(path.grid, coefs[:, order[_NAMED_LINES:1000]], color="0.8", linewidth=0.6)
    named = order[:_NAMED_LINES]
    labels = [
        _text(path.names[j % len(path.names)]) + (f" ({j // len(path.names)})" if outputs > 1 else "") for j in named
    ]
    ax.legend(
        ax.plot(path.grid, coefs[:, named]),
        labels,
        loc="upper left",
        ncols=1 + (len(labels) > 4),
        fontsize="x-small",
    )
    ax.set(xlabel=path.parameter, ylabel="coefficient", xscale="log" if path.grid.min() > 0 else "linear")
    ax.xaxis.set_inverted(path.parameter != "C")
    return ax


def cv_error(model: Any, ax: Axes | None = None) -> Axes:
    """The cross-validated error or score of a fitted CV estimator, and its choice."""
    ax = _axes(ax)
    if hasattr(model, "mse_path_"):
        ratios, name, measure = np.atleast_1d(model.l1_ratio), "alpha", "mean squared error"
        grids = np.broadcast_to(model.alphas_, (len(ratios), np.shape(model.alphas_)[-1]))
        values = model.mse_path_.reshape(*grids.shape, -1)
    else:
        name, grid = ("C", model.Cs_) if hasattr(model, "Cs_") else ("alpha", np.atleast_1d(model.alphas))
        ratios = np.atleast_1d(getattr(model, "l1_ratios_", 0))
        default = "neg_log_loss" if name == "C" else "neg_mean_squared_error" if model.cv is None else "r2"
        scoring = model.scoring or default
        measure = scoring if isinstance(scoring, str) else "score"
        values = np.moveaxis(model.scores_.reshape(-1, len(ratios), len(grid)), 0, -1) * (
            -1 if measure.startswith("neg_") else 1
        )
        grids, measure = np.tile(grid, (len(ratios), 1)), measure.removeprefix("neg_").replace("_", " ")
    for ratio, grid, errors in zip(ratios, grids, values, strict=True):
        order = np.argsort(grid)
        _band(ax, grid[order], errors[order], f"l1_ratio = {ratio:g}" if len(ratios) > 1 else "validation")
    for chosen in np.unique(getattr(model, f"{name}_")):
        ax.axvline(chosen, **_MARK, label=f"{name} = {chosen:.3g}")
    ax.set(xlabel=name, ylabel=measure, xscale=_scale(grids), yscale=_scale(values.mean(axis=-1)))
    ax.legend()
    return ax


def _errors(ax: Axes, x: Any, curve: Any) -> None:
    _band(ax, x, curve.train_errors, "training")
    _band(ax, x, curve.validation_errors, "validation")
    means = np.concatenate([curve.train_errors.mean(axis=1), curve.validation_errors.mean(axis=1)])
    ax.set(ylabel=curve.metric, yscale=_scale(means))
    level = np.median(means)  # one interpolating or exploding fit must not flatten the rest
    if ax.get_yscale() == "log":
        ax.set_ylim(max(means.min() / 2, level / 1e3), min(means.max() * 2, level * 1e4))
    else:
        ax.set_ylim(bottom=0)


def learning_curve(curve: Any, ax: Axes | None = None) -> Axes:
    """Both errors of a `LearningCurve` against the number of training rows, under the diagnosis."""
    _errors(ax := _axes(ax), curve.train_sizes, curve)
    ax.set(xlabel="training rows", title=curve.diagnosis)
    ax.legend()
    return ax


def validation_curve(curve: Any, ax: Axes | None = None) -> Axes:
    """Both errors of a `ValidationCurve` against the parameter."""
    values, numeric = curve.param_range, curve.param_range.dtype.kind in "fiu"
    _errors(ax := _axes(ax), values if numeric else [_text(value) for value in values], curve)
    best = f"{curve.best:.3g}" if numeric else _text(curve.best)
    ax.axvline(curve.best if numeric else values.tolist().index(curve.best), **_MARK, label=f"best, {best}")
    ax.set(xlabel=_text(curve.param_name))
    if values.dtype.kind == "f":
        ax.set_xscale(_scale(values))
    elif numeric:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def threshold(tuned: Any, ax: Axes | None = None) -> Axes:
    """Precision and recall of a `TunedThreshold` against the threshold."""
    ax = _axes(ax)
    ax.plot(tuned.thresholds[1:], tuned.precisions[1:], label="precision")
    ax.plot(tuned.thresholds, tuned.recalls, label="recall")
    ax.axvline(tuned.threshold, **_MARK, label=f"threshold, {tuned.threshold:.3g}")
    ax.set(xlabel="threshold", ylabel="precision or recall", ylim=(0, 1.02))
    ax.legend()
    return ax


def decision_boundary(model: Any, X: Data, y: Data = None, ax: Axes | None = None) -> Axes:
    """Where a classifier of two features predicts each class, with the rows of X on top."""
    features = read_features(X, 1)
    if features.cols != 2:
        raise ValueError(f"A decision boundary needs exactly two features; X has {features.cols}.")
    ax, points = _axes(ax), core.Dataset(features.source, None, None).gather()
    margin = np.where(np.ptp(points, axis=0) > 0, 0.08 * np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 400).T)
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    if features.names is not None:
        grid = nw.from_numpy(
            grid, [str(name) for name in features.names], backend=nw.get_native_namespace(X)
        ).to_native()
        if hasattr(X, "iloc"):
            grid.columns = X.columns
    classes = model.classes_
    colours = [f"C{k}" for k in range(len(classes))]
    regions = np.searchsorted(classes, model.predict(grid)).reshape(across.shape)
    ax.pcolormesh(
        across,
        up,
        regions,
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.2,
        rasterized=True,
    )
    labels = np.asarray(model.predict(X) if y is None else y).ravel()
    marks = [
        ax.scatter(
            points[labels == label, 0],
            points[labels == label, 1],
            color=colour,
            s=16,
            edgecolors="white",
            linewidths=0.4,
        )
        for label, colour in zip(classes, colours, strict=True)
    ]
    names = features.names or ["x0", "x1"]
    ax.set(xlabel=_text(names[0]), ylabel=_text(names[1]))
    ax.legend(marks, [_text(label) for label in classes])
    return ax
