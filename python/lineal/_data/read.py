"""From the user's X, y and weights to `Rows`, wherever they are."""

from typing import Any

from lineal._data.features import read_features
from lineal._data.rows import LocalRows, Rows, local_rows
from lineal._problem.family import Family
from lineal._problem.targets import read_weights
from lineal._runtime.types import Data, is_dask


def partitions(*arguments: Any) -> Any:
    from lineal._data.dask import Partitions  # Dask is optional

    return Partitions(*arguments)


def read_rows(
    X: Data, y: Data, sample_weight: Data, offset: Data, family: Family, threads: int, **options: bool
) -> Rows:
    """`options` are those of `read_local`."""
    if is_dask(X):
        rows: Rows = partitions(X, y, sample_weight, offset, threads).read(family)
        return rows
    return read_local(X, y, sample_weight, offset, family, threads, **options)


def read_local(
    X: Data,
    y: Data,
    sample_weight: Data,
    offset: Data,
    family: Family,
    threads: int,
    *,
    batch: bool = False,
    every_column: bool = False,
    balanced: bool = True,
) -> LocalRows:
    """A `batch` of a stream may have no weight. Without `balanced`, class weights are left to each fold."""
    features = read_features(X, threads)
    if not (every_column or batch):
        features = features.without_empty_columns(threads)
    family, targets = family.read(y, features.rows, offset)
    rows = local_rows(features, targets, read_weights(sample_weight, features.rows, allow_zero=batch), threads, family)
    if balanced and family.class_weight is not None:
        rows = rows.balanced()
    family.require_rows(targets, rows.weights)
    return rows
