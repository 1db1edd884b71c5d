from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .core.arrays import Floats, Indices
from .core.fit import Fit

_T = TypeVar("_T")

max_dimension: int
max_entries: int
max_rank: int

class Observed:
    @staticmethod
    def from_triplets(
        m: int,
        n: int,
        rows: Indices,
        cols: Indices,
        values: Floats,
        weights: Floats | None,
        duplicates: str,
        threads: int,
        /,
    ) -> Observed: ...
    @staticmethod
    def from_dense(table: Floats, threads: int, /) -> Observed: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def row_starts(self) -> NDArray[np.int64]: ...
    @property
    def col_indices(self) -> NDArray[np.int32]: ...
    @property
    def values(self) -> Floats: ...
    @property
    def weights(self) -> Floats: ...

class Progress:
    iteration: int
    rank: int
    objective: float
    gap: float
    step: float
    seconds: float

class Sketch:
    def __init__(self, right: NDArray[Any]) -> None: ...
    def __len__(self) -> int: ...

def available_threads() -> int: ...
def kernel_level() -> str: ...
def kernel_levels() -> list[str]: ...
def require_memory(n_bytes: float, purpose: str, /) -> None: ...
def multiply(
    sparse: Observed, left: Floats, right: Floats, block: Floats, transposed: bool, threads: int, /
) -> Floats: ...
def partial_svd(
    sparse: Observed, left: Floats, right: Floats, k: int, threads: int, seed: int, /
) -> tuple[Floats, Floats, Floats]: ...
def solve(data: Observed, /, **settings: Any) -> dict[str, Any]: ...
def with_recycling(calls: Callable[[], _T], /) -> _T: ...
def lambda_max(data: Observed, /, **settings: Any) -> float: ...
def predict(fit: Fit, rows: Indices, cols: Indices, threads: int, /) -> Floats: ...
def fold_in(
    rows: Observed,
    basis: Floats,
    center: Floats,
    ridge: float,
    weighting: float,
    offset_ridge: float | None,
    threads: int,
    /,
) -> tuple[Floats, Floats]: ...
def biscale(
    data: Observed,
    rows: tuple[Floats, Floats, bool, bool],
    cols: tuple[Floats, Floats, bool, bool],
    tol: float,
    max_iter: int,
    threads: int,
    /,
) -> tuple[Floats, Floats, Floats, Floats, float]: ...
def unshrinking_system(data: Observed, fit: Fit, threads: int, /) -> Floats: ...
def squared_error(data: Observed, fit: Fit, threads: int, /) -> float: ...
def bilinear_at(
    left: Floats,
    right: NDArray[Any],
    bias: Floats,
    rows: NDArray[np.int32],
    cols: NDArray[np.int32],
    threads: int,
    /,
) -> Floats: ...
def top_columns(
    left: Floats,
    right: NDArray[Any],
    bias: Floats,
    starts: NDArray[np.int64],
    excluded: NDArray[np.int32],
    count: int,
    threads: int,
    /,
    neighbours: tuple[Any, ...] | None = None,
    gate: tuple[Any, ...] | None = None,
    sketch: Sketch | None = None,
) -> tuple[NDArray[np.int32], Floats]: ...
def fit_gaussian(
    values: Floats,
    upper: Floats | None,
    weights: Floats | None,
    prior: Floats,
    prior_weight: float,
    fixed_mean: bool,
    mean: Floats,
    covariance: Floats,
    tol: float,
    max_iter: int,
    threads: int,
    /,
) -> tuple[Floats, Floats, int]: ...
def condition(
    values: Floats,
    upper: Floats | None,
    mean: Floats,
    covariance: Floats,
    variances: bool,
    threads: int,
    /,
) -> tuple[Floats, Floats, Floats]: ...
def regress_rows(
    data: Observed,
    basis: NDArray[Any],
    variances: NDArray[Any] | None,
    prior: NDArray[Any],
    precision: NDArray[Any],
    start: NDArray[Any],
    noise: float,
    steps: int,
    tolerance: float,
    rough: bool,
    threads: int,
    comm: Any,
    /,
) -> tuple[NDArray[Any], NDArray[Any], float]: ...
def cooccurrence(
    data: Observed, row_weights: Floats, from_: Floats, to: Floats, count: int, threads: int, /
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]: ...
def sum_cooccurrence(
    data: Observed,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float32],
    cell_starts: NDArray[Any],
    cells: NDArray[np.int32],
    threads: int,
    /,
) -> Floats: ...
def boost(
    features: Floats,
    targets: Floats,
    parts: NDArray[np.int32],
    boosters: int,
    depth: int,
    rate: float,
    rounds: int,
    least_gain: float,
    seed: int,
    /,
) -> tuple[NDArray[np.int32], Floats, Floats]: ...
def predict_trees(
    features: Floats,
    parts: NDArray[np.int32] | None,
    boosters: int,
    splits: NDArray[np.int32],
    thresholds: Floats,
    leaves: Floats,
    /,
) -> Floats: ...
def draw_gaps(
    values: Floats,
    upper: Floats | None,
    weights: Floats,
    mean: Floats,
    covariance: Floats,
    start: Floats,
    columns: list[tuple[int, int, float, float]],
    sweeps: int,
    seed: int,
    /,
) -> tuple[Floats, NDArray[np.int32]]: ...
