"""Checks of scalar and vector arguments. Each raises a ValueError that names the cause."""

import math
from collections.abc import Collection, Hashable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin.arrays import AnyArray, Floats

LARGEST_MAGNITUDE = 1e100  # products of three such numbers still fit a float64
ROW_ARGUMENTS = "X", "y", "sample_weight", "offset", "groups"  # these have an entry per row


def check_number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, is_open: bool = False
) -> float:
    """A finite number from `low` to `high`, which with `is_open` are themselves excluded."""
    is_number = isinstance(value, float | Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    if not (low < number < high if is_open else low <= number <= high and math.isfinite(number)):
        limits = f"{'above' if is_open else 'at least'} {low:g}"
        if high < math.inf:
            limits += f" and {'below' if is_open else 'at most'} {high:g}"
        raise ValueError(f"{name} must be a finite number, {limits}; got {value!r}.")
    return number


def check_count(name: str, value: object) -> int:
    if not isinstance(value, int | Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer; got {value!r}.")
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_choice[T](name: str, value: T, choices: Collection[T]) -> T:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")
    return value


def check_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    try:
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be a non-negative integer or a generator; got {random_state!r}."
        ) from error


def check_threads(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) == 0:
        raise ValueError(f"{name} must be None or an integer other than 0; got {value!r}.")
    return int(value)


def is_dask(values: object) -> bool:
    return hasattr(type(values), "__dask_graph__")


def refuse_dask(name: str, values: object) -> None:
    if is_dask(values):
        raise ValueError(
            f"{name} is a Dask collection, which this call does not take, or not with X in memory. "
            "Call .compute() first if it fits in memory."
        )


def row_index(values: Any) -> Any:
    """The index of a pandas frame or series in memory, or of a dataset made from one, or None."""
    return values.index if hasattr(type(values), "iat") else getattr(values, "row_index", None)


def check_row_order(arguments: Mapping[str, Any]) -> None:
    """Refuse pandas arguments that have the same row labels in different orders.

    Rows are matched by position, but pandas would match these by label, and either may be meant.
    """
    first_name, first = "", None
    for name in ROW_ARGUMENTS:
        if (values := arguments.get(name)) is None or (index := row_index(values)) is None:
            continue
        if first is None:
            first_name, first = name, index
        elif (
            (len(index), index.nlevels) == (len(first), first.nlevels)
            and not index.equals(first)
            and index.isin(first).all()
            and first.isin(index).all()
        ):
            raise reordered_index(name, first_name)


def reordered_index(name: str, other: str) -> ValueError:
    return ValueError(
        f"The index of {name} has the labels of {other}'s index in another order. To match rows "
        f"by label, reorder {name} as {other}; to match them by position, pass {name} as an array."
    )


def complete_array(name: str, values: Any) -> AnyArray:
    """Labels or numbers as an array, with none missing. Objects that are numbers become numbers."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        is_missing = np.ma.getmaskarray(values)
    elif array.dtype.kind in "fmM":
        is_missing = np.isnan(array)
    elif array.dtype.kind in "OT" or (array.dtype.kind == "U" and isinstance(values, list | tuple)):
        objects = np.asarray(values, object)  # in a list of strings, NumPy turns NaN into "nan"
        kinds = set(map(type, objects.flat))
        if kinds <= {str}:
            return array
        if array.dtype == object and all(issubclass(kind, Real | np.bool_) for kind in kinds):
            array = np.array(objects.tolist())
        is_missing = np.vectorize(_is_missing, otypes=[bool])(objects)
    else:
        return array
    if is_missing.any():
        row = np.argwhere(np.atleast_1d(is_missing))[0, 0]
        raise ValueError(f"{name} contains NaN or another missing value at row {row}.")
    return array


def _is_missing(value: Any) -> bool:
    """None, or a value that does not equal itself: NaN, NaT and pandas's NA."""
    is_itself = value == value
    return value is None or (is_itself is not True and is_itself is not np.True_)


def real_array(name: str, values: ArrayLike) -> AnyArray:
    """`values` as an array of booleans, integers or floats, without a copy if it is one."""
    if type(values) is not np.ndarray:
        refuse_dask(name, values)
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries; missing values are not supported.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; its dtype is {array.dtype}.")
    return array


def describe_fault(value: float) -> str:
    """What is wrong with a number that is not within `LARGEST_MAGNITUDE` of zero."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "infinity"
    return f"a value too large to square safely ({value:g}; the limit is {LARGEST_MAGNITUDE:g})"


def find_fault(values: AnyArray) -> tuple[int, ...] | None:
    """The position of the first entry that is NaN, infinite or too large."""
    faults = np.argwhere(~(np.abs(values) <= np.float64(LARGEST_MAGNITUDE)))
    return tuple(faults[0].tolist()) if len(faults) else None


def check_vector(name: str, values: ArrayLike, length: int | None = None, per: str = "") -> Floats:
    """A finite, contiguous float64 vector with one entry `per` row or column of X."""
    array = real_array(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; its shape is {array.shape}.")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has {len(array)} entries, but X has {length} {per}s.")
    vector = np.require(array, np.float64, ["C", "A"]) if not _is_plain(array) else array
    # One dot product clears nearly every vector, and is faster than a test of each entry.
    if not np.vdot(vector, vector) <= LARGEST_MAGNITUDE**2 and (fault := find_fault(vector)):
        raise ValueError(f"{name} contains {describe_fault(vector[fault])} at position {fault[0]}.")
    return vector


def _is_plain(array: AnyArray) -> bool:
    return array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned


def check_weights(name: str, values: ArrayLike, length: int | None = None, per: str = "") -> Floats:
    weights = check_vector(name, values, length, per)
    if len(weights) and weights.min() < 0:
        position = weights.argmin()
        raise ValueError(
            f"{name} must not be negative; it is {weights[position]:g} at position {position}."
        )
    return weights


def optional_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    return None if sample_weight is None else check_sample_weight(sample_weight, n_rows)


def check_sample_weight(values: ArrayLike, n_rows: int) -> Floats:
    if np.isscalar(values):
        values = np.full(n_rows, values)
    weights = check_weights("sample_weight", values, n_rows, "row")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    return weights


def check_bounds(
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None, n_columns: int, is_positive: bool
) -> tuple[Floats, Floats] | tuple[None, None]:
    """A lower and an upper bound for each coefficient, or None twice if none is finite."""
    if bounds is None:
        return (np.zeros(n_columns), np.full(n_columns, np.inf)) if is_positive else (None, None)
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper); got {bounds!r}.")
    limits = []
    for side, default in zip(bounds, (-np.inf, np.inf), strict=True):
        limit = real_array("bounds", default if side is None else side)
        if limit.shape not in ((), (n_columns,)):
            raise ValueError(f"bounds has shape {limit.shape}, but X has {n_columns} columns.")
        limits.append(np.full(n_columns, limit, np.float64))
    lower, upper = limits
    lower = np.maximum(lower, 0) if is_positive else lower
    feasible = (lower <= upper) & (lower <= LARGEST_MAGNITUDE) & (upper >= -LARGEST_MAGNITUDE)
    if not feasible.all():
        column = feasible.argmin()
        raise ValueError(
            f"bounds leave no usable value for column {column}: "
            f"lower is {lower[column]:g} and upper is {upper[column]:g}."
        )
    return (None, None) if np.isinf(lower).all() and np.isinf(upper).all() else (lower, upper)
