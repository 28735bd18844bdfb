"""Views of the user's X that the kernels read in place."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lineal._problem import targets
from lineal._runtime.native import core
from lineal._runtime.types import Array, Data, Floats, is_dask, is_readable

# A view of a table's column costs as much as converting a few thousand numbers.
_SHORT_TABLE = 4096


@dataclass(slots=True)
class Features:
    source: "Array | core.Source"
    rows: int
    cols: int
    single: bool = False  # stored as float32
    names: list[Any] | None = None  # a table's column labels
    is_sparse: bool = False
    original: "Features | None" = None  # the user's columns, if these are their monomials or some of them
    kept: Array | None = None  # which of them, if the empty ones are left out
    name_terms: Callable[[], list[str]] | None = None  # if they are monomials

    @property
    def mixed_labels(self) -> list[str] | None:
        """A table's labels as they print, if only some are strings."""
        kinds = {isinstance(name, str) for name in self.names or ()}
        return list(map(repr, self.names)) if self.names and len(kinds) == 2 else None

    @property
    def coefficient_labels(self) -> list[Any] | None:
        return self.name_terms() if self.name_terms else (self.original or self).names

    @property
    def text_names(self) -> Array | None:
        """`feature_names_in_`: the labels, if all are strings."""
        if self.names is None or not all(isinstance(name, str) for name in self.names):
            return None
        return np.array(self.names, dtype=object)

    def describe(self, column: int) -> str:
        if self.original and self.kept is not None:
            return self.original.describe(int(self.kept[column]))
        return f"{'term' if self.original else 'column'} {column if self.names is None else self.names[column]!r}"

    @property
    def coefficients(self) -> int:
        """How many the user sees."""
        return self.original.cols if self.original and self.kept is not None else self.cols

    def narrowed(self, values: Floats) -> Floats:
        """Drops the empty columns from the last axis, which may go on beyond the coefficients."""
        if self.kept is None:
            return values
        return values[..., np.append(self.kept, np.arange(self.coefficients, values.shape[-1]))]

    def widened(self, values: Array) -> Array:
        """Puts zeros in their place."""
        if self.kept is None:
            return values
        wide = np.zeros((*values.shape[:-1], values.shape[-1] + self.coefficients - self.cols), values.dtype, "F")
        wide[..., self.kept], wide[..., self.coefficients :] = values[..., : self.cols], values[..., self.cols :]
        return wide

    def in_precision(self, theta: Floats) -> Array:
        """As float32 if X is, and that can hold the values."""
        return theta.astype(np.float32) if self.single and np.abs(theta).max() < np.finfo(np.float32).max else theta

    def split(self, theta: Array) -> tuple[Array, Array]:
        """`coef_` and `intercept_`, laid out as the kernels read them for such an X."""
        coef = theta[:, :-1].copy(order="F" if self.is_sparse else "C")
        if self.single and coef.dtype != np.float32:  # it may be only the intercept that needs float64
            coef = narrowest(coef)
        return self.widened(coef), theta[:, -1].copy()

    def penalty_factors(self, penalty_weights: Any) -> Floats | None:
        if penalty_weights is None:
            return None
        cols = self.coefficients
        if hasattr(penalty_weights, "keys"):  # a mapping, or a pandas Series
            penalty_weights = _in_order(penalty_weights, self.coefficient_labels, cols)
        factors = np.asarray(penalty_weights, dtype=float)
        if factors.shape != (cols,):
            raise ValueError(f"penalty_weights needs one factor for each of {cols} features; got {factors.shape}.")
        if not np.all((factors >= 0) & np.isfinite(factors)):
            raise ValueError("penalty_weights must be finite and non-negative.")
        return self.narrowed(factors)

    def without_empty_columns(self, threads: int) -> "Features":
        """Worth a copy of the indices where the columns are many beside the non-zeros, as hashed ones are."""
        source = self.source
        if not (self.is_sparse and isinstance(source, core.Source) and self.cols > max(1024, source.entries / 8)):
            return self
        found = core.without_empty_columns(source, int(0.75 * self.cols), threads)
        return Features(found[0], self.rows, len(found[1]), self.single, None, True, self, found[1]) if found else self


def _in_order(by_label: Any, labels: list[Any] | None, cols: int) -> Any:
    """A column that is not named has the factor 1. A Series that X's labels cannot match is read in order."""
    keys = list(by_label.keys())
    if not isinstance(by_label, Mapping) and (
        labels is None or (keys == list(range(cols)) and set(keys) != set(labels))
    ):
        return by_label
    labels = list(range(cols)) if labels is None else labels
    if unknown := set(keys) - set(labels):
        raise ValueError(f"penalty_weights names {sorted(unknown, key=repr)}, which X has no columns for.")
    if keys == labels:
        return [factor for _, factor in by_label.items()]
    factors = dict(by_label.items())
    return [factors.get(label, 1.0) for label in labels]


def narrowest(values: Floats) -> Array:
    """As float32, if that changes nothing."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if (single == values).all() else values


def as_table(X: Data) -> Data:
    """An Arrow record batch becomes the table that other libraries know; nothing else changes."""
    arrow = sys.modules.get("pyarrow")
    return arrow.Table.from_batches([X]) if arrow and isinstance(X, arrow.RecordBatch) else X


def read_features(X: Data, threads: int, *, allow_empty: bool = False, to_predict: bool = False) -> Features:
    """Predictions are right for a sparse matrix that repeats an index, so none is looked for."""
    if type(X) is not np.ndarray:
        if sparse.issparse(X):
            return _read_sparse(X, threads, allow_empty, to_predict)
        if "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame):
            return _read_pandas(X, threads, allow_empty)
        if "polars" in sys.modules and isinstance(X, sys.modules["polars"].DataFrame):
            return _read_polars(X, allow_empty)
        if is_dask(X):
            raise TypeError(
                "This takes no Dask input, and will not collect it for you. Call .compute() if it fits in "
                "memory; docs/large-data.md lists what does take it."
            )
        if "pyarrow" in sys.modules and isinstance(X := as_table(X), sys.modules["pyarrow"].Table):
            _require_shape(X.shape, allow_empty)
            columns = [[chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks] for column in X.columns]
            return _from_chunks(columns, len(X), X.column_names)
        table = nw.from_native(X, pass_through=True) if hasattr(X, "columns") else X
        if isinstance(table, nw.LazyFrame):
            raise TypeError("X is a lazy table. Collect it first.")
        if isinstance(table, nw.DataFrame):
            _require_shape(table.shape, allow_empty)
            return _from_chunks([[column.to_numpy()] for column in table.iter_columns()], len(table), table.columns)
        if isinstance(X, np.ndarray):
            X = np.asarray(np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else X)
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and is_readable(X)):
        X = _as_numbers(X, allow_empty)
    return Features(X, X.shape[0], X.shape[1], X.dtype == np.float32)


def _as_numbers(X: Data, allow_empty: bool) -> Array:
    """Lists, objects and bad shapes: scikit-learn converts them, or says what is wrong."""
    try:
        array: Array = check_array(X, ensure_all_finite=False, ensure_min_samples=int(not allow_empty), input_name="X")
    except ValueError as error:
        cells = np.asarray(X, dtype=object)
        for column in range(cells.shape[1] if cells.ndim == 2 and "string" in str(error) else 0):
            _column_as_numbers(cells[:, column], column)
        raise
    if array.dtype.kind in "mM":
        raise ValueError("X holds dates or durations. Convert them to numbers first.")
    return (
        array
        if is_readable(array)
        else array.astype(array.dtype.newbyteorder("=") if array.dtype.kind == "f" else float)
    )


def _column_as_numbers(values: Array, name: Any) -> Array:
    if is_readable(values):
        return values
    problem = f"Column {name!r} of X holds {values.dtype} values"
    if values.dtype.kind not in "cmM":
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            problem = f"Column {name!r} of X is not numeric ({error})"
    prefix = "Complex data not supported. " if values.dtype.kind == "c" else ""
    raise ValueError(f"{prefix}{problem}. Encode it as real numbers, or drop it.")


def _require_shape(shape: tuple[int, ...], allow_empty: bool) -> None:
    if len(shape) != 2 or shape[1] == 0 or (shape[0] == 0 and not allow_empty):
        _as_numbers(np.broadcast_to(0.0, shape), allow_empty)


def _from_chunks(columns: list[list[Array]], rows: int, names: list[Any]) -> Features:
    for name, chunks in zip(names, columns, strict=True):
        if any(chunk.ndim != 1 for chunk in chunks):
            raise ValueError(f"Column {name!r} of X holds arrays. Give each number a column.")
        chunks[:] = [_column_as_numbers(chunk, name) for chunk in chunks if len(chunk)]
    single = all(chunk.dtype == np.float32 for chunks in columns for chunk in chunks)
    return Features(core.table(columns, rows), rows, len(columns), single, names)


def _is_one_array(X: Data) -> bool:
    first = X.iloc[:1]
    return np.may_share_memory(first.to_numpy(), first.to_numpy())


def _leaves_out_zeros(dtype: Any) -> bool:
    """Some versions of pandas write NaN for the zeros of a SciPy matrix, and read it as 0 when they convert back."""
    pandas = sys.modules["pandas"]
    if not isinstance(dtype, pandas.SparseDtype):
        return False
    if not pandas.isna(dtype.fill_value):
        return bool(dtype.fill_value == 0)
    return bool(pandas.isna(pandas.DataFrame.sparse.from_spmatrix(sparse.eye_array(1)).dtypes[0].fill_value))


def _read_pandas(X: Data, threads: int, allow_empty: bool) -> Features:
    _require_shape(X.shape, allow_empty)
    names, dtypes = X.columns.tolist(), set(X.dtypes.tolist())
    if all(map(_leaves_out_zeros, dtypes)):
        features = _read_sparse(X.sparse.to_coo(), threads, allow_empty)
        features.names = names
        return features
    rows, cols = X.shape
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    plain &= len(dtypes) == 1 or np.dtype("f4") not in dtypes  # whose rounding a wider array would hide
    if plain and (rows < max(_SHORT_TABLE, cols) or (len(dtypes) == 1 and _is_one_array(X))):
        array = X.to_numpy(np.result_type(*dtypes).newbyteorder("="))
        return Features(array, rows, cols, dtypes == {np.dtype("f4")}, names)

    def read(column: Data) -> Any:
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind != "O") and column.hasnans:
            column = column.astype(object).where(column.notna(), np.nan)
        return column.to_numpy()

    return _from_chunks([[read(column)] for _, column in X.items()], rows, names)


def _read_polars(X: Data, allow_empty: bool) -> Features:
    _require_shape(X.shape, allow_empty)
    if len(X) < _SHORT_TABLE and len(set(map(type, dtypes := X.dtypes))) == 1 and dtypes[0].is_float():
        array = X.to_numpy()
        return Features(array, len(X), X.width, array.dtype == np.float32, X.columns)
    if wide := [name for name, dtype in X.schema.items() if type(dtype).__name__.endswith("Int128")]:
        X = X.cast(dict.fromkeys(wide, float))
    chunks = (
        [column] if count == 1 else column.get_chunks()
        for column, count in zip(X.get_columns(), X.n_chunks("all"), strict=True)
    )
    return _from_chunks([[part.to_numpy() for part in parts] for parts in chunks], len(X), X.columns)


def _read_sparse(X: Data, threads: int, allow_empty: bool, to_predict: bool = False) -> Features:
    shape = X.shape
    _require_shape(shape, allow_empty)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if X.format not in ("csr", "csc"):
        X = _to_csr(X)
    by_columns = X.format == "csc"
    indices, starts = (
        np.ascontiguousarray(v, np.int32 if v.dtype == np.int32 else np.int64) for v in (X.indices, X.indptr)
    )
    values = np.ascontiguousarray(X.data, None if is_readable(X.data) else float)
    lines, width = shape[::-1] if by_columns else shape
    source, has_duplicates = core.sparse(values, indices, starts, lines, width, by_columns, not to_predict, threads)
    if has_duplicates:
        values = values.astype(values.dtype if values.dtype.kind == "f" else float)
        summed = type(X)((values, indices.copy(), starts.copy()), shape=shape)
        summed.sum_duplicates()
        return _read_sparse(summed, threads, allow_empty)
    return Features(source, shape[0], shape[1], values.dtype == np.float32, is_sparse=True)


def _to_csr(X: Data) -> Data:
    """SciPy's converters trust the indices, and its constructors and `check_format` check them."""
    if X.format == "coo":
        X = sparse.coo_array((X.data, X.coords), shape=X.shape)
    elif X.format == "bsr":
        X = X.copy()
        X.check_format()
    return X.tocsr()


def explain_non_finite(features: Features, y: Array | None = None) -> ValueError:
    """Finds why a pass over the data met NaN or infinity."""
    features = features.original or features
    row, column, value = core.worst_entry(features.source)
    if y is not None and not np.isnan(value) and not abs(core.worst_entry(y)[2]) <= abs(value):
        return targets.explain_non_finite(y)
    return targets.non_finite_error("X", f"row {row}, {features.describe(column)}", value)
