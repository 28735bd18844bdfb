"""What the cross-validated estimators share: the search over folds, and the choice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from lineal import _folds, _report
from lineal._base import LinearModel, RowView
from lineal._exact import ExactModel
from lineal._features import is_dask
from lineal._folds import Fold
from lineal._training import LocalRows, Rows, read_regression
from lineal._types import Array, Data, Floats

# Scores that follow from the mean squared errors and the targets' variances.
_FROM_SQUARED_ERRORS: dict[str, Callable[[Floats, Rows], Floats]] = {
    "neg_mean_squared_error": lambda errors, _: -errors.mean(axis=1),
    "neg_root_mean_squared_error": lambda errors, _: -np.sqrt(errors).mean(axis=1),
    "r2": lambda errors, rows: _folds.r2(errors, _folds.target_variance(rows)),
}


@dataclass
class Search:
    """Folds × l1 ratios × strengths."""

    scores: Floats
    iterations: Array
    thetas: list[list[Floats]]  # if kept
    passes: float

    def best(self, rule: str, strengths: Floats, fold: int | None = None) -> tuple[int, int]:
        """The places of the ratio and the strength. `strengths` rise with the penalty."""
        scores = self.scores if fold is None else self.scores[fold : fold + 1]
        mean = scores.mean(axis=0)
        if np.isnan(mean).all():
            raise ValueError("Every cross-validation score is NaN: the scorer is undefined on some fold.")
        ratio, place = map(int, np.unravel_index(np.nanargmax(mean), mean.shape))
        if rule == "1se" and len(scores) > 1:
            error = scores[:, ratio, place].std(ddof=1) / np.sqrt(len(scores))
            place = int(np.argmax(np.where(mean[ratio] >= mean[ratio, place] - error, strengths[ratio], -np.inf)))
        return ratio, place


class CrossValidated(LinearModel):
    cv: Any
    rule: str
    verbose: bool | int

    def _regression_folds(
        self, X: Data, y: Data, sample_weight: Data, groups: Data, threads: int
    ) -> tuple[Rows, list[Fold]]:
        if is_dask(X):
            from lineal._dask import Partitions

            return Partitions(X, y, sample_weight, threads).folds(self.cv, groups)
        rows = read_regression(X, y, sample_weight, threads)
        return _folds.make_folds(rows, _folds.split(self.cv, X, rows.y, groups, classifier=False))

    def _search(
        self,
        model: ExactModel,
        X: Data,
        folds: list[Fold],
        name: str,
        ratios: list[Any],
        grids: Floats,
        scoring: Any,
        *,
        keep: bool = False,
    ) -> Search:
        shape = (len(folds), *grids.shape)
        search = Search(np.empty(shape), np.empty(shape, dtype=np.int32), [[] for _ in folds], 0)
        with _report.counting_fits(self, search.scores.size, self.verbose) as advance:
            for f, fold in enumerate(folds):
                solvers, score = (
                    model._solvers(fold.train, refine=False),
                    _scorer(model, X, fold.test, scoring),
                )
                for r, (ratio, grid) in enumerate(zip(ratios, grids, strict=True)):
                    if ratio is not None:
                        model.set_params(l1_ratio=ratio)
                    kept = {}
                    path = _folds.walk(model, fold.train, name, grid, refine=False, solvers=solvers)
                    for group in _groups(path, max(1, 2_000_000 // fold.train.features.cols)):
                        places = [place for place, _ in group]
                        search.scores[f, r, places] = score(np.array([result.theta for _, result in group]))
                        search.iterations[f, r, places] = [max(1, *result.iterations) for _, result in group]
                        search.passes += sum(result.passes for _, result in group)
                        kept.update({place: result.theta for place, result in group if keep})
                        advance(len(group))
                    if keep:
                        search.thetas[f].append(np.array([kept[place] for place in range(len(grid))]))
        return search

    def _refit(
        self, model: ExactModel, rows: Rows, search: Search, started: float, start: Floats | None = None
    ) -> dict[str, Any]:
        fitted = model._fitted_on(rows, started, start)
        fitted["report_"]["n_passes"] += round(search.passes) + (rows.summary is not None)
        return {name: value for name, value in fitted.items() if name not in ("_moments", "_target_shape")}


def _groups(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    group = []
    for item in items:
        group.append(item)
        if len(group) == size:
            yield group
            group = []
    if group:
        yield group


def _scorer(model: ExactModel, X: Data, test: Rows, scoring: Any) -> Callable[[Floats], Any]:
    """A function from models × outputs × parameters to their scores on the test rows."""
    if isinstance(scoring, str) and scoring in _FROM_SQUARED_ERRORS and not len(test.classes):
        return lambda thetas: _FROM_SQUARED_ERRORS[scoring](_folds.squared_errors(test, thetas), test)
    if not isinstance(test, LocalRows):
        raise ValueError(f"With Dask input, scoring must be one of {list(_FROM_SQUARED_ERRORS)}; got {scoring!r}.")
    if scoring == "neg_log_loss":
        return lambda thetas: [-_folds.errors(model, test, theta) for theta in thetas]
    scorer = get_scorer(scoring)
    y = test.classes[test.own_targets()] if len(test.classes) else test.own_targets()
    weights = test.own_weights()
    ours = type(scorer).__module__.startswith("sklearn.metrics")
    # scikit-learn's scorers only hand X back to the model. The user's own may look at it.
    rows = RowView(test.dataset) if ours else _safe_indexing(X, test.indices)
    options = (
        {"sample_weight": weights}
        if weights is not None and (ours or "sample_weight" in signature(scorer).parameters)
        else {}
    )
    return lambda thetas: [scorer(model._holding(test, theta), rows, y, **options) for theta in thetas]
