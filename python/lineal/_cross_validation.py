"""What the cross-validated estimators share: the search over folds, and the choice."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from inspect import signature
from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from lineal import _folds, _report, _scores
from lineal._base import LinearModel, RowView
from lineal._exact import ExactModel
from lineal._features import as_table, is_dask
from lineal._folds import Fold
from lineal._solving import Result, Solvers
from lineal._training import LocalRows, Rows, read_regression
from lineal._types import Array, Data, Floats

# Scores that follow from the mean squared errors and the targets' variances.
_FROM_SQUARED_ERRORS: dict[str, Callable[[Floats, Rows], Floats]] = {
    "neg_mean_squared_error": lambda errors, _: -errors.mean(axis=1),
    "neg_root_mean_squared_error": lambda errors, _: -np.sqrt(errors).mean(axis=1),
    "r2": lambda errors, rows: _scores.r2(errors, _folds.target_variance(rows)),
}


@dataclass
class Search:
    """Folds × l1 ratios × strengths."""

    scores: Floats
    iterations: Array
    passes: float = 0
    thetas: Floats | None = None  # if kept

    def record(self, at: tuple[Any, ...], scores: Any, results: list[Result], thetas: Floats | None) -> None:
        self.scores[at] = scores
        self.iterations[at] = [max(1, *result.iterations) for result in results]
        self.passes += sum(result.passes for result in results)
        if thetas is not None:
            if self.thetas is None:
                self.thetas = np.empty(self.scores.shape + thetas.shape[1:])
            self.thetas[at] = thetas

    def best(self, rule: str, strengths: Floats, fold: int | None = None) -> tuple[int, int]:
        """The places of the ratio and the strength. `strengths` rise with the penalty."""
        scores = self.scores if fold is None else self.scores[fold : fold + 1]
        scores = scores[~np.isnan(scores).all(axis=(1, 2))]  # such as an AUC on a fold of one class
        if not len(scores) or np.isnan(mean := scores.mean(axis=0)).all():
            raise ValueError("The cross-validation scores are NaN: the scorer is undefined on these folds.")
        ratio, place = map(int, np.unravel_index(np.nanargmax(mean), mean.shape))
        if rule == "1se" and len(scores) > 1:
            error = scores[:, ratio, place].std(ddof=1) / np.sqrt(len(scores))
            place = int(np.argmax(np.where(mean[ratio] >= mean[ratio, place] - error, strengths[ratio], -np.inf)))
        return ratio, place


@dataclass
class Routed:
    """The metadata of one `fit`, by where it goes. Without a `scorer`'s own, scores are weighted as the rows are."""

    splitter: dict[str, Any]
    scorer: dict[str, Any] | None = None

    def for_scorer(self, rows: LocalRows, accepts_weights: bool = True) -> dict[str, Any]:
        if self.scorer is None:
            return {"sample_weight": rows.own_weights()} if rows.weights is not None and accepts_weights else {}
        return {
            name: _safe_indexing(value, rows.indices)
            if rows.indices is not None and np.shape(value)[:1] == (rows.features.rows,)
            else value
            for name, value in self.scorer.items()
        }


class CrossValidated(LinearModel):
    cv: Any
    rule: str
    verbose: bool | int
    scoring: Any = None
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}  # the splitter asks for them itself

    def get_metadata_routing(self) -> Any:
        """Routes the metadata of `fit` to the splitter, and to a scorer that is not given by name."""
        router = MetadataRouter(owner=self).add_self_request(self)
        if hasattr(self.cv, "split"):
            router.add(splitter=check_cv(self.cv), method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if hasattr(self.scoring, "get_metadata_routing"):
            router.add(scorer=self.scoring, method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router

    def _route(self, sample_weight: Data, groups: Data, params: dict[str, Any]) -> Routed:
        given = {} if groups is None else {"groups": groups}
        if not get_config()["enable_metadata_routing"]:
            if params:
                raise ValueError(
                    f"fit takes {sorted(params)} only with sklearn.set_config(enable_metadata_routing=True)."
                )
            return Routed(given)
        metadata = given | params | ({} if sample_weight is None else {"sample_weight": sample_weight})
        routed = process_routing(self, "fit", **metadata)
        return Routed(
            routed["splitter"]["split"] if hasattr(self.cv, "split") else given,
            routed["scorer"]["score"] if hasattr(self.scoring, "get_metadata_routing") else None,
        )

    def _regression_folds(
        self, X: Data, y: Data, sample_weight: Data, routed: Routed, threads: int
    ) -> tuple[Rows, list[Fold]]:
        if is_dask(X):
            from lineal._dask import Partitions

            return Partitions(X, y, sample_weight, threads).folds(self.cv, routed.splitter.get("groups"))
        rows = read_regression(X, y, sample_weight, threads)
        return _folds.make_folds(rows, _folds.split(self.cv, X, rows.y, classifier=False, **routed.splitter))

    def _search(
        self,
        model: ExactModel,
        X: Data,
        folds: list[Fold],
        name: str,
        ratios: list[Any],
        grids: Floats,
        scoring: Any,
        routed: Routed,
        *,
        keep: bool = False,
    ) -> Search:
        shape = (len(folds), *grids.shape)
        search = Search(np.empty(shape), np.empty(shape, dtype=np.int32))
        scorer_of = lru_cache(_folds.team_size(folds))(lambda f: _scorer(model, X, folds[f].test, scoring, routed))
        scorer_of(0)  # a bad scoring is refused before any fit
        with _report.counting_fits(self, search.scores.size, self.verbose) as advance:
            for f, r, places, path in _folds.walk_folds(model, folds, name, ratios, grids, self.verbose):
                thetas = np.array([result.theta for result in path])
                search.record((f, r, places), scorer_of(f)(thetas), path, thetas if keep else None)
                advance(len(places))
        return search

    def _refit(
        self, model: ExactModel, solvers: Solvers, search: Search, started: float, start: Floats | None = None
    ) -> dict[str, Any]:
        fitted = model._fitted_by(solvers, started, start)
        fitted["report_"]["n_passes"] += round(search.passes) + (solvers.rows.summary is not None)
        return {
            name: value for name, value in fitted.items() if name not in ("_moments", "_target_shape", "_is_stream")
        }


def _scorer(model: ExactModel, X: Data, test: Rows, scoring: Any, routed: Routed) -> Callable[[Floats], Any]:
    """A function from models × outputs × parameters to their scores on the test rows."""
    if isinstance(scoring, str) and scoring in _FROM_SQUARED_ERRORS and not len(test.classes):
        return lambda thetas: _FROM_SQUARED_ERRORS[scoring](_folds.squared_errors(test, thetas), test)
    if not isinstance(test, LocalRows):
        raise ValueError(f"With Dask input, scoring must be one of {list(_FROM_SQUARED_ERRORS)}; got {scoring!r}.")
    if scoring == "neg_log_loss":
        return lambda thetas: [-_folds.errors(model, test, theta) for theta in thetas]
    scorer = get_scorer(scoring)
    y = test.classes[test.own_targets()] if len(test.classes) else test.own_targets()
    metric = getattr(scorer, "_score_func", None)  # if it is one of scikit-learn's
    accepted = signature(metric or scorer).parameters
    options = routed.for_scorer(test, "sample_weight" in accepted)
    if metric is None:
        rows = _safe_indexing(as_table(X), test.indices)
    else:  # those only hand X back to the model
        rows, test = RowView(test.dataset), replace(test, features=replace(test.features, kept=None))
        if len(test.classes) and "labels" in accepted:  # a fold may lack a class
            positive = {"pos_label": test.classes[-1]} if len(test.classes) == 2 and "pos_label" in accepted else {}
            scorer = copy(scorer)
            scorer._kwargs = {"labels": test.classes} | positive | scorer._kwargs
    return lambda thetas: [scorer(model._holding(test, theta), rows, y, **options) for theta in thetas]
