"""Data frames as matrices: numeric columns as they are, and a column for each level of the rest."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastlin.arrays import AnyArray, Floats, MatrixLike

DENSE_WIDTH = 4  # encoded columns for each of the frame's; a wider matrix is stored sparse
type Levels = dict[int, list[Any]]
"""The sorted labels of each categorical column, by its position."""


def as_frame(X: object) -> Any:
    """X through narwhals, or None if it is no frame."""
    if not hasattr(type(X), "columns"):
        return None
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame; collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def in_order(frame: Any, names: Sequence[str]) -> Any:
    """The frame with the columns of the fit, in their order."""
    found = [str(name) for name in frame.columns]
    if found == list(names):
        return frame
    check_names(found, names)
    place_of = {name: place for place, name in enumerate(found)}
    return frame[:, [place_of[name] for name in names]]


def check_names(found: Sequence[Any], names: Sequence[str]) -> None:
    if missing := sorted(set(names) - set(found)):
        raise ValueError(f"X lacks the columns {missing}, which the model was fitted on.")
    if extra := sorted(set(found) - set(names), key=str):
        raise ValueError(f"X has the columns {extra}, which the model was not fitted on.")


def _is_numeric(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean or dtype == nw.Unknown)


def _complete(frame: Any, name: str) -> Any:
    column = frame.get_column(name)
    if column.null_count():
        row = column.is_null().to_numpy().argmax()
        raise ValueError(f"X has a missing value (NaN or null) at row {row}, column {name!r}.")
    return column


def find_levels(frame: Any) -> Levels:
    levels = {}
    for place, (name, dtype) in enumerate(frame.schema.items()):
        if _is_numeric(dtype):
            continue
        if dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Object):
            raise ValueError(
                f"Column {name!r} of X has the type {dtype}; convert it to numbers or strings."
            )
        labels = _complete(frame, name).unique().to_list()
        if dtype != nw.Object or any(isinstance(label, str) for label in labels):
            levels[place] = sorted(
                map(_plain, labels), key=lambda label: (isinstance(label, str), label)
            )
    return levels


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def encoded_names(names: Sequence[Any], levels: Levels) -> list[Any]:
    return [
        encoded
        for place, name in enumerate(names)
        for encoded in (
            [f"{name}={label}" for label in levels[place]] if place in levels else [name]
        )
    ]


def _numbers(frame: Any, name: str) -> AnyArray:
    try:
        if (column := _complete(frame, name)).dtype in (nw.String, nw.Categorical, nw.Enum):
            raise TypeError("it holds labels, but held numbers in the fit")
        return np.asarray(
            column.to_numpy().astype(
                np.float64, casting="unsafe" if column.dtype != nw.Unknown else "same_kind"
            )
        )
    except TypeError as error:
        raise ValueError(f"Column {name!r} of X must hold real numbers: {error}") from error


def _codes(frame: Any, name: str, labels: list[Any]) -> AnyArray:
    """Each row's place among the labels, or -1."""
    code_of, values = (
        {label: code for code, label in enumerate(labels)},
        _complete(frame, name).to_list(),
    )
    if (
        not {isinstance(label, str) for label in labels}
        & {isinstance(_plain(v), str) for v in set(values)}
        and values
    ):
        raise ValueError(
            f"Column {name!r} of X holds {values[0]!r}, but had labels such as {labels[0]!r} in "
            "the fit."
        )
    code_of = {value: code_of.get(_plain(value), -1) for value in set(values)}
    return np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))


def encode(frame: Any, levels: Levels) -> MatrixLike:
    """An unseen label has zeros in all of its column's levels."""
    names, n_rows, native = frame.columns, len(frame), frame.to_native()
    if not levels and all(map(_is_numeric, frame.schema.values())):
        is_sparse = hasattr(native, "sparse") and all(
            kind.fill_value == 0 for kind in native.dtypes
        )
        array = native.sparse.to_coo() if is_sparse else frame.to_numpy()
        if array.dtype.kind in "biuf":
            return array
    starts = np.cumsum([0, *(len(levels.get(place, [0])) for place in range(len(names)))])
    values, columns = np.ones((len(names), n_rows)), starts[:-1, None].repeat(n_rows, axis=1)
    for place, name in enumerate(names):
        if place in levels:
            codes = _codes(frame, name, levels[place])
            values[place], columns[place] = codes >= 0, columns[place] + np.maximum(codes, 0)
        else:
            values[place] = _numbers(frame, name)
    pointers = len(names) * np.arange(n_rows + 1)
    matrix = scipy.sparse.csr_array(
        (values.T.ravel(), columns.T.ravel(), pointers), (n_rows, starts[-1])
    )
    return matrix.toarray() if starts[-1] <= DENSE_WIDTH * len(names) else matrix


def against_first_levels(
    coef: Floats, intercept: float, levels: Levels
) -> tuple[Floats, float, AnyArray]:
    """The same model with each column's first level in the intercept, and the columns left."""
    coef, is_kept, n_added = coef.copy(), np.ones(len(coef), bool), 0
    for place, labels in levels.items():
        first = place + n_added
        intercept += coef[first]
        coef[first : first + len(labels)] -= coef[first]
        is_kept[first], n_added = False, n_added + len(labels) - 1
    return coef, intercept, is_kept
