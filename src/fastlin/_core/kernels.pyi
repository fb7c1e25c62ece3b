from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from fastlin.arrays import AnyArray, Floats, Indices

class Loss:
    def evaluate(
        self, targets: Floats, scores: Floats, weights: Floats, slopes: Floats, curvatures: Floats
    ) -> float: ...
    def gap(
        self, targets: Floats, scores: Floats, weights: Floats, dual: Floats, scale: float
    ) -> float: ...

class Squared(Loss): ...
class Logistic(Loss): ...
class Probit(Loss): ...
class NoisyOr(Loss): ...

class TruncatedSquared(Loss):
    def __init__(self, cap: float) -> None: ...

class ExtremeValue(Loss):
    def __init__(self, side: float) -> None: ...

class CallbackLoss(Loss):
    failure: BaseException | None
    def __init__(self, function: Callable[[Floats, Floats], tuple[Any, Any, Any]]) -> None: ...

class Piecewise(Loss):
    lower: float
    upper: float
    epsilon: float
    smoothing: float
    is_of_margin: bool
    def __init__(
        self, lower: float, upper: float, epsilon: float, smoothing: float, is_of_margin: bool
    ) -> None: ...
    def smoothed(self, reach: float) -> Piecewise: ...
    def confine(self, targets: Floats, weights: Floats, dual: Floats) -> Floats: ...

class Penalty:
    size: int
    strength: float
    weights: Floats | None
    lower: Floats | None
    upper: Floats | None
    is_elastic_net: bool
    is_smooth: bool
    has_kinks: bool
    def __init__(
        self,
        size: int,
        strength: float,
        weights: Floats | None = None,
        lower: Floats | None = None,
        upper: Floats | None = None,
    ) -> None: ...
    def rebuilt(
        self,
        size: int,
        factor: float,
        weights: Floats | None,
        lower: Floats | None,
        upper: Floats | None,
    ) -> Self: ...
    @property
    def holds_all(self) -> bool: ...
    def is_free(self) -> AnyArray: ...
    def weighted(self, multiplier: float) -> Floats: ...
    def take(self, columns: Indices) -> Self: ...
    def with_free(self, count: int, lower: float = ...) -> Self: ...
    def repeated(self, count: int) -> Self: ...
    def scaled(self, factor: float) -> Self: ...
    def at_rest(self) -> Floats: ...
    def project(self, coef: Floats) -> Floats: ...
    def value(self, coef: Floats) -> float: ...
    def prox(self, coef: Floats, gradient: Floats, curvatures: Floats) -> Floats: ...
    def gaps(
        self,
        coef: Floats,
        gradient: Floats,
        column_scales: Floats,
        dual_norm: float,
        curvature: float,
    ) -> tuple[float, float, float, float]: ...
    def candidates(
        self, coef: Floats, gradient: Floats, column_scales: Floats, margin: float
    ) -> tuple[Indices, Floats]: ...
    def largest_strength(self, gradient: Floats, curvatures: Floats, loss: float) -> float: ...
    def as_elastic_net(self, coef: Floats) -> Penalty: ...

    # The rest need `is_elastic_net`, as do all the kernels that take a penalty.
    has_ridge: bool
    terms: tuple[float, float]
    def thresholds(self) -> Floats: ...
    def ridge(self) -> Floats: ...
    def without_ridge(self) -> Penalty: ...
    def subgradients(self, coef: Floats) -> Floats: ...
    def rounding_costs(
        self,
        coef: Floats,
        column_scales: Floats,
        dual_norm: float,
        curvature: float,
        objective: float,
        gap: float,
        costs: Floats | None,
    ) -> tuple[float, float, float]: ...

class ElasticNet(Penalty):
    def __init__(
        self,
        size: int,
        l1: float,
        l2: float,
        weights: Floats | None = None,
        lower: Floats | None = None,
        upper: Floats | None = None,
    ) -> None: ...

class Matrix:
    n_rows: int
    n_columns: int
    def multiply(
        self, start: int, stop: int, vector: Floats, out: Floats, squared: bool
    ) -> None: ...
    def combine(self, start: int, stop: int, vector: Floats, squared: bool) -> Floats: ...
    def multiply_many(self, start: int, stop: int, vectors: Floats, out: Floats) -> None: ...
    def combine_many(self, start: int, stop: int, vectors: Floats) -> Floats: ...
    def moments(self, start: int, stop: int, weights: Floats) -> Floats: ...

class Dense(Matrix):
    by_rows: bool
    def __init__(
        self, array: AnyArray, shift: Floats | None, per_row: bool, first_row: int = 0
    ) -> None: ...
    def gather(
        self, start: int, stop: int, columns: Indices, out: Floats, places: Indices
    ) -> None: ...

class Sparse(Matrix):
    def __init__(
        self, values: AnyArray, indices: AnyArray, pointers: AnyArray, n_columns: int
    ) -> None: ...
    def inspect(self, start: int, stop: int) -> tuple[bool, bool]: ...
    def has_duplicates(self, start: int, stop: int) -> bool: ...
    def column_counts(self, start: int, stop: int) -> Indices: ...
    def scatter(self, start: int, stop: int, cursors: Indices, transpose: Sparse) -> None: ...
    def count_kept(self, start: int, stop: int, places: AnyArray) -> int: ...
    def copy_kept(
        self, start: int, stop: int, places: AnyArray, target: Sparse, first: int, last: int
    ) -> None: ...

class GramQuadratic:
    gram: Floats
    def __init__(self, gram: Floats, checkpoint: Callable[[], None]) -> None: ...
    def replace(self, coordinates: Indices, products: Floats, means: Floats) -> None: ...
    def minimise(
        self, penalty: Penalty, coef: Floats, gradient: Floats, dual_norm: float, accuracy: float
    ) -> None: ...

class ColumnQuadratic:
    def __init__(
        self,
        transpose: Matrix,
        columns: Indices,
        gradient: Floats,
        curvatures: Floats | None,
        total: float,
        means: Floats,
        scales: Floats,
        state: Floats,
    ) -> None: ...
    def sweep(self, penalty: Penalty, coef: Floats, order: Indices, dual_norm: float) -> float: ...
    def shift(self, steps: Floats) -> None: ...

class LowRankQuadratic:
    def __init__(self, diagonal: Floats, factors: Floats, signs: Floats) -> None: ...
    def minimise(
        self,
        penalty: Penalty,
        start: Floats,
        gradient: Floats,
        orders: Iterable[Any],
        accuracy: float,
    ) -> Floats: ...

class Barrier:
    residuals: Floats
    headroom: Floats
    footroom: Floats
    primal_length: float
    dual_length: float
    def __init__(
        self,
        low: Floats,
        high: Floats,
        smoothing: Floats,
        shares: Floats,
        is_linear: bool,
        residuals: Floats,
        typical: Floats,
    ) -> None: ...
    def gap(self) -> float: ...
    def weigh(self) -> Floats: ...
    def aim(self, corrects: bool) -> Floats: ...
    def follow(self, change: Floats) -> None: ...
    def move(self) -> None: ...

class SubsetSearch:
    def __init__(self, table: Floats, targets: Floats, h: int) -> None: ...
    def start(self, seeds: Indices, rank: int) -> Floats: ...
    def concentrate(self, coefs: Floats, most_steps: int) -> Floats: ...
    def centre(self, coefs: Floats, has_intercept: bool) -> Floats: ...

def hard_threshold_sweeps(
    hessian: Floats, coef: Floats, correlations: Floats, order: Indices, price: float
) -> None: ...
def exchange_gains(
    table: Floats, lost: Floats, correlations: Floats, unexplained: Floats
) -> None: ...
def add_compensated(
    X: Matrix, start: int, stop: int, vector: Floats, highs: Floats, lows: Floats
) -> None: ...
def reach(coef: Floats, column_scales: Floats) -> float: ...
def compensated_dot(first: Floats, second: Floats) -> float: ...
def loss_pass(
    X: Matrix,
    start: int,
    stop: int,
    loss: Loss,
    targets: Floats,
    weights: Floats,
    offset: Floats | None,
    coef: Floats,
    intercept: float,
    scores: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> Floats: ...
def hessian_pass(
    X: Matrix, start: int, stop: int, curvatures: Floats, vector: Floats, constant: float
) -> Floats: ...
def left_out_pass(
    X: Matrix,
    start: int,
    stop: int,
    basis: Floats,
    centre: Floats,
    models: Floats,
    gains: Floats,
    shares: Floats,
    constant: float,
    residuals: Floats,
    least_rooms: Floats,
) -> None: ...
def add_packed_gram(
    X: Matrix,
    start: int,
    stop: int,
    weights: Floats,
    extras: Sequence[Floats | None],
    out: Floats,
    part: int,
    n_parts: int,
) -> Floats: ...
def add_sparse_gram(
    X: Sparse,
    start: int,
    stop: int,
    weights: Floats,
    extras: Sequence[Floats | None],
    out: Floats,
    part: int,
    n_parts: int,
) -> Floats: ...
def cholesky_tile(matrix: Floats, first: int, last: int, start: int, stop: int) -> bool: ...
def symmetrise(matrix: Floats, add_upper: bool) -> None: ...
def eliminate_intercept(
    gram: Floats, p: int, fit_intercept: bool
) -> tuple[Floats, Floats, Floats, Floats]: ...
def sparse_products(
    X: Sparse,
    transpose: Sparse,
    start: int,
    stop: int,
    chosen: Indices,
    weights: Floats,
    columns: Indices,
    out: Floats,
) -> None: ...
def column_moments(
    transpose: Matrix, start: int, stop: int, columns: Indices, weights: Floats, out: Floats
) -> None: ...
def dual_sweep(
    X: Matrix,
    loss: Loss,
    table: Floats,
    order: Indices,
    model: Floats,
    inverse_weights: Floats | None,
    inverse_l2: float,
    intercept_norm: float,
    n_lanes: float,
    damping: float,
) -> float: ...
def refresh_slacks(loss: Loss, table: Floats, scores: Floats) -> None: ...
def sgd_steps(
    X: Matrix,
    loss: Loss,
    penalty: Penalty,
    table: Floats,
    order: Indices,
    rates: Floats,
    state: Floats,
    mass: float,
    is_implicit: bool,
    model_sums: Floats | None,
) -> float: ...
def sgd_model(penalty: Penalty, state: Floats, mass: float, immovable: float) -> Floats: ...
def sgd_mobility(
    penalty: Penalty, state: Floats, mass: float, squares: Floats, curvature: float
) -> tuple[float, float, float, float]: ...
def softmax_loss(
    start: int,
    stop: int,
    width: int,
    labels: Floats,
    scores: Floats,
    weights: Floats,
    slopes: Floats,
) -> float: ...
def softmax_pass(
    X: Matrix,
    start: int,
    stop: int,
    labels: Floats,
    weights: Floats,
    offset: Floats | None,
    coef: Floats,
    intercept: Floats,
    scores: Floats | None,
    slopes: Floats,
) -> Floats: ...
def softmax_change(
    width: int, labels: Floats, weights: Floats, slopes: Floats, change: Floats
) -> None: ...
def softmax_gap(
    start: int,
    stop: int,
    width: int,
    labels: Floats,
    scores: Floats,
    weights: Floats,
    dual: Floats,
    scale: float,
) -> float: ...
def softmax_dual_sweep(
    X: Matrix,
    labels: Floats,
    weights: Floats,
    offset: Floats | None,
    norms: Floats,
    order: Indices,
    probs: Floats,
    coef: Floats,
    intercept: Floats,
    inverse_l2: float,
    intercept_norm: float,
) -> float: ...

KERNEL_STRIP: int

class KernelBasis:
    def __init__(
        self,
        formula: tuple[str, float, int, float],
        subtracts: bool,
        strips: Floats,
        transpose: Sparse | None,
        norms: Floats,
    ) -> None: ...
    def values(
        self, dense: Floats, sparse: Sparse | None, norms: Floats, start: int, stop: int
    ) -> Floats: ...

def smo_steps(
    gram: Floats,
    coef: Floats,
    residuals: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    tolerance: float,
    most_steps: int,
) -> int: ...
def few_scores(X: AnyArray, coef: Floats, intercept: Any) -> Floats | None: ...
def binary_probabilities(log_odds: Floats, as_logs: bool) -> Floats: ...
def scores_pass(
    X: Matrix, start: int, stop: int, coef: Floats, intercept: float, scores: Floats
) -> bool: ...
def few_rbf_values(X: AnyArray, basis: Any, gamma: float) -> Floats | None: ...
