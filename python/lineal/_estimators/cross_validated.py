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

from lineal._data.features import as_table
from lineal._data.rows import Fold, LocalRows, Rows
from lineal._estimators.base import LinearModel, RowView
from lineal._estimators.exact import ExactModel
from lineal._fit import report as _report
from lineal._fit.exact import Solver
from lineal._problem import scores as _scores
from lineal._problem.problem import Problem
from lineal._runtime.types import Data, Floats
from lineal._selection import folds as _folds
from lineal._selection.errors import mean_errors, squared_errors, target_variance
from lineal._selection.search import Search

# Scores that follow from the mean squared errors and the targets' variances.
_FROM_SQUARED_ERRORS: dict[str, Callable[[Floats, Rows], Floats]] = {
    "neg_mean_squared_error": lambda errors, _: -errors.mean(axis=1),
    "neg_root_mean_squared_error": lambda errors, _: -np.sqrt(errors).mean(axis=1),
    "r2": lambda errors, rows: _scores.r2(errors, target_variance(rows)),
}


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

    def _search(
        self,
        model: ExactModel,
        X: Data,
        folds: list[Fold],
        problem: Problem,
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
            for f, r, places, path in _folds.walk_folds(problem, folds, ratios, grids, self.verbose):
                thetas = np.array([result.theta for result in path])
                search.record((f, r, places), scorer_of(f)(thetas), path, thetas if keep else None)
                advance(len(places))
        return search

    def _refit(
        self,
        model: ExactModel,
        solver: Solver,
        problem: Problem,
        search: Search,
        started: float,
        start: Floats | None = None,
    ) -> dict[str, Any]:
        fitted = model._fitted(solver, problem, started, start)
        fitted["report_"]["n_passes"] += round(search.passes) + (solver.rows.summary is not None)
        return {
            name: value for name, value in fitted.items() if name not in ("_moments", "_target_shape", "_is_stream")
        }


def _scorer(model: ExactModel, X: Data, test: Rows, scoring: Any, routed: Routed) -> Callable[[Floats], Any]:
    """A function from models × outputs × parameters to their scores on the test rows."""
    if isinstance(scoring, str) and scoring in _FROM_SQUARED_ERRORS and test.family.has_moments:
        return lambda thetas: _FROM_SQUARED_ERRORS[scoring](squared_errors(test, thetas), test)
    classes = test.family.classes
    if scoring == "neg_log_loss" and test.family.metric == "log loss":
        return lambda thetas: -mean_errors(test, thetas)
    if not isinstance(test, LocalRows):
        known = list(_FROM_SQUARED_ERRORS) if test.family.has_moments else ["neg_log_loss"]
        raise ValueError(f"With Dask input, scoring must be one of {known}; got {scoring!r}.")
    scorer = get_scorer(scoring)
    y = test.family.decode(test.own_targets())
    metric = getattr(scorer, "_score_func", None)  # if it is one of scikit-learn's
    accepted = signature(metric or scorer).parameters
    options = routed.for_scorer(test, "sample_weight" in accepted)
    if metric is None:
        rows = _safe_indexing(as_table(X), test.indices)
    else:  # those only hand X back to the model
        rows, test = RowView(test.dataset), replace(test, features=replace(test.features, kept=None))
        if classes.size and "labels" in accepted:  # a fold may lack a class
            positive = {"pos_label": classes[-1]} if len(classes) == 2 and "pos_label" in accepted else {}
            scorer = copy(scorer)
            scorer._kwargs = {"labels": classes} | positive | scorer._kwargs
    return lambda thetas: [scorer(model._holding(test, theta), rows, y, **options) for theta in thetas]
