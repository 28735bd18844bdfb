"""The extension, at every CPU level. cpp/bindings defines it; the headers there state the contracts."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from lineal._types import Array, Floats

_Matrix: TypeAlias = Array | Source

compiler: str
eigen: str
simd: str
kept_columns: int
default_max_iter: int

class NonFinite(ValueError): ...
class Underflow(ValueError): ...

def usable_levels() -> list[str]: ...
def require_memory(size: float, purpose: str, /) -> None: ...
def cgroup_memory_limit(membership: str, mount: str, /) -> float: ...

class Source:
    entries: float

def table(columns: list[list[Array]], rows: int, /) -> Source: ...
def sparse(
    values: Array,
    indices: Array,
    starts: Array,
    lines: int,
    width: int,
    by_columns: bool,
    find_duplicates: bool,
    threads: int,
    /,
) -> tuple[Source, bool]: ...
def without_empty_columns(x: Source, most: int, threads: int, /) -> tuple[Source, Array] | None: ...
def is_single(x: _Matrix, /) -> bool: ...
def roundoffs(x: _Matrix, /) -> Floats: ...
def worst_entry(x: _Matrix, /) -> tuple[int, int, float]: ...

class Moments:
    weight: float
    cols: int
    rows: int
    mean: Floats
    def __init__(self, state: dict[str, Any], /) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def squares(self, centred: bool, /) -> Floats: ...
    def products(self, centred: bool, /) -> Floats: ...
    def factor(self, centred: bool, /) -> Floats: ...
    def resolved_factor(self, centred: bool, /) -> tuple[Floats, Floats]: ...
    def squared_errors(self, thetas: Floats, /) -> Floats: ...
    def merged(self, other: Moments, threads: int, /) -> Moments: ...

class Statistics:
    weight: float
    mean: Floats
    variance: Floats
    def __init__(self, state: dict[str, Any], /) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def without_rounding(self, roundoff: Floats, /) -> Statistics: ...
    def merged(self, other: Statistics, /) -> Statistics: ...

class Dataset:
    rows: int
    weight: float
    def __init__(self, x: _Matrix, y: _Matrix | None, weights: Floats | None, /) -> None: ...
    def subset(self, rows: Array, /) -> Dataset: ...
    def pass_cycles(self, outputs: int, /) -> float: ...
    def gather(self, columns: list[int] | None = None) -> Floats: ...
    def statistics(self, threads: int, /) -> Statistics: ...

def read_moments(data: Dataset, with_root: bool, threads: int, /) -> Moments: ...

class Loss:
    outputs: int
    first_class: int

def squared_loss(targets: int, /) -> Loss: ...
def sigmoid_loss(outputs: int, first_class: int, /) -> Loss: ...
def hinge_loss(outputs: int, first_class: int, /) -> Loss: ...
def softmax_loss(classes: int, /) -> Loss: ...
def weighted_positives(plain: Loss, factors: Floats, /) -> Loss: ...
def predict(
    x: _Matrix | Dataset,
    coef: Array,
    intercept: Any,
    response: int,
    one_vs_rest: bool,
    flat: bool,
    threads: int,
    /,
) -> Array: ...

class Options:
    intercept: bool
    max_iter: int
    def __init__(
        self, intercept: bool, tol: float, max_iter: int, method: str, refine: bool, single: bool, /
    ) -> None: ...

class Penalty:
    def __init__(self, l1: float, l2: float, factors: Floats | None, standardize: bool, positive: bool, /) -> None: ...

class Fit:
    rank: int
    row_products: Floats
    def outcome(self) -> tuple[Floats, str, list[float], float, list[float], list[int], bool, bool, bool]: ...

class Solver:
    def start_from(self, theta: Floats, /) -> None: ...
    def solve(
        self,
        penalty: Penalty,
        threads: int,
        progress: Callable[[float, float], None] | None,
        /,
    ) -> Fit: ...
    def strongest_l1(self, shape: Penalty, threads: int, /) -> float: ...

class Regression(Solver):
    def __init__(
        self, data: Dataset | None, moments: Moments | None, options: Options, basis: Floats | None, /
    ) -> None: ...
    def row_products(self, penalty: Penalty, threads: int, /) -> Floats: ...
    def checked(self, theta: Floats, claims: Floats, name: str, iterations: list[int], converged: bool, /) -> Fit: ...
    def moments(self) -> Moments | None: ...

class Classification(Solver):
    def __init__(self, data: Dataset, loss: Loss, options: Options, /) -> None: ...

def solve_paths(
    solvers: list[Solver], penalties: list[list[Penalty]], side_by_side: bool, threads: int, /
) -> list[list[Fit]]: ...
def count_above(
    scores: Floats, positive: Array, weights: Floats | None, threads: int, /
) -> tuple[Floats, Floats, Floats]: ...
def suits_moments(data: Dataset, /) -> bool: ...
def subset_moments(data: Dataset, parts: list[Dataset], threads: int, /) -> list[Moments]: ...
def leave_one_out_by_rows(
    q: Floats, diagonal: Floats, beside: Floats, y: Floats, alphas: Floats, threads: int, /
) -> Floats: ...
def leave_one_out(
    data: Dataset, family: tuple[Any, ...], keep: bool, threads: int, /
) -> tuple[Floats, Floats, list[int]]: ...

class Monomials:
    size: int
    def __init__(self, variables: int, degree: int, distinct: bool, /) -> None: ...
    def factors(self, term: int, /) -> list[int]: ...
    def expand(self, centre: Floats, scale: Floats, /) -> Floats: ...
    def of(self, x: _Matrix, centre: Floats, scale: Floats, threads: int, /) -> Source: ...

class SgdMemory:
    sum: Floats
    summed: int
    def __init__(self, unaveraged: int, sum: Floats | None, summed: int, /) -> None: ...

class Batches:
    count: int
    def __init__(
        self, data: Dataset, loss: Loss, intercept: bool, size: int, scale: float, threads: int, /
    ) -> None: ...
    def shuffle(self, seed: int, threads: int, /) -> None: ...
    def sample_loss(self, theta: Floats, most: int, threads: int, /) -> tuple[float, float]: ...
    def penalty(self, theta: Floats, penalty: Penalty, statistics: Statistics | None, /) -> float: ...
    def curvature(self, threads: int, /) -> float: ...
    def textbook_steps(
        self,
        theta: Floats,
        first: int,
        rates: Floats,
        penalty: Penalty,
        statistics: Statistics | None,
        mean_weight: float,
        path: Floats | None,
        sgd: SgdMemory | None,
        threads: int,
        /,
    ) -> tuple[Floats, float, float]: ...

def has_orthogonal_rows(statistics: Statistics, data: Dataset, /) -> bool: ...

class AutomaticDescent:
    def __init__(
        self,
        batches: Batches,
        start: Floats,
        penalty: Penalty,
        statistics: Statistics,
        mean_weight: float,
        threads: int,
        /,
    ) -> None: ...
    def epoch(self, path: Floats | None, threads: int, /) -> tuple[Floats, float, float, float]: ...

class Stream:
    def __init__(
        self,
        rows: float = 0,
        weight: float = 0,
        visits: float = 0,
        zero_loss: float = 0,
        statistics: dict[str, Any] | None = None,
    ) -> None: ...
    def state(self) -> dict[str, Any]: ...
    def advanced(
        self,
        x: _Matrix,
        y: Array,
        weights: Floats | None,
        loss: Loss,
        has_intercept: bool,
        size: int,
        scale: float,
        penalty: Penalty,
        rates: Sequence[float],
        normalise: bool,
        coef: Array,
        intercept: Any,
        path: Floats | None,
        sgd: SgdMemory | None,
        threads: int,
        /,
    ) -> tuple[Stream, Array, Array, float, float, float, float]: ...

def part_sums(part: Dataset, loss: Loss, request: dict[str, Any], threads: int, /) -> dict[str, Any]: ...
def merged_roots(root: Floats, other: Floats, /) -> Floats: ...
def remote_classification(
    sums: Callable[..., Any],
    statistics: Callable[[], Statistics],
    known: Statistics,
    loss: Loss,
    rows: int,
    roundoff: Floats,
    class_weight: Floats,
    options: Options,
    /,
) -> Classification: ...
