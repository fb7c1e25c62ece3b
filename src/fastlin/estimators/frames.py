"""Data frames as matrices: numeric columns as they are, and a column for each level of the rest."""

import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from fastlin.arrays import AnyArray, Floats, Indices, MatrixLike

# Encoded columns for each column of the frame. A wider matrix is mostly zeros, so it is sparse.
DENSE_WIDTH = 4
MOST_SHOWN = 5  # labels in a message, so that a column with thousands leaves it readable
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
NUMBER_ORNAMENTS = re.compile(r"[\s,%$€£¥]")  # as in "$1,200" and "15 %"
PACKAGE = str(Path(__file__).parents[1])  # a warning points at the first caller outside this folder
type Levels = dict[int, list[Any]]
"""The labels of each categorical column, in order, by the column's position."""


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
    if [str(name) for name in frame.columns] == list(names):
        return frame
    return frame[:, places_of(frame.columns, names)]


def places_of(columns: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Where each column of the fit is among `columns`, which must have those and no others."""
    place_of = {str(name): place for place, name in enumerate(columns)}
    if missing := sorted(set(names) - place_of.keys()):
        raise ValueError(f"X lacks the columns {missing}, which the model was fitted on.")
    if extra := sorted(place_of.keys() - set(names)):
        raise ValueError(f"X has the columns {extra}, which the model was not fitted on.")
    return [place_of[name] for name in names]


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
        column = _complete(frame, name)
        labels = column.unique().to_list()
        if dtype == nw.Object and not any(isinstance(label, str) for label in labels):
            continue
        if dtype in (nw.String, nw.Object):
            _refuse_numbers_as_text(name, labels)
        levels[place] = _ordered(column, set(map(_plain, labels)))
    return levels


def extend_levels(frame: Any, levels: Levels) -> tuple[Levels, Indices]:
    """The levels with this frame's new ones, and where each encoded column moves to."""
    extended: Levels = {}
    places: list[int] = []
    start = 0
    for place, name in enumerate(frame.columns):
        if (known := levels.get(place)) is None:
            places.append(start)
            start += 1
            continue
        column = _complete(frame, name)
        new = _labels_like(name, column.unique().to_list(), known) - set(known)
        extended[place] = _ordered(column, {*known, *new}) if new else known
        place_of = {label: start + code for code, label in enumerate(extended[place])}
        places += map(place_of.__getitem__, known)
        start += len(place_of)
    return extended, np.array(places, np.intp)


def _ordered(column: Any, labels: set[Any]) -> list[Any]:
    """The labels in the order of the column's dtype, if that lists them all, or else sorted."""
    listed = []
    if column.dtype == nw.Enum:
        listed = column.dtype.categories
    elif column.dtype == nw.Categorical and not column.implementation.is_polars():
        # polars lists the categories of every column in the process, and itself sorts them.
        listed = column.cat.get_categories().to_list()
    in_dtype = [label for label in dict.fromkeys(map(_plain, listed)) if label in labels]
    if len(in_dtype) == len(labels):
        return in_dtype
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _refuse_numbers_as_text(name: str, labels: Sequence[Any]) -> None:
    """One stray cell makes a column of numbers text, and each number would become a level."""
    texts = [str(label) for label in labels]
    others = [text for text in texts if not _is_number(text)]
    n_words = sum(bool(text.strip()) for text in others)
    if len(texts) - len(others) > n_words:
        examples = f", apart from {_some(others)}" if others else ""
        raise ValueError(
            f"Column {name!r} of X holds numbers as text{examples}. Convert it to numbers, or to "
            "a categorical dtype if they are codes."
        )


def _is_number(text: str) -> bool:
    return NUMBER.fullmatch(NUMBER_ORNAMENTS.sub("", text)) is not None


def _some(labels: Collection[Any]) -> str:
    shown = ", ".join(sorted(map(repr, labels))[:MOST_SHOWN])
    return shown if len(labels) <= MOST_SHOWN else f"{shown} and {len(labels) - MOST_SHOWN} more"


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


def _labels_like(name: str, values: Collection[Any], known: list[Any]) -> set[Any]:
    """The values as labels. Raises if they are numbers where the fit had text, or the reverse."""
    labels = set(map(_plain, values))
    kinds, known_kinds = ({isinstance(label, str) for label in side} for side in (labels, known))
    if labels and not kinds & known_kinds:
        raise ValueError(
            f"Column {name!r} of X holds {_some(labels)}, but had labels such as {known[0]!r} in "
            "the fit."
        )
    return labels


def _codes(frame: Any, name: str, known: list[Any]) -> AnyArray:
    """Each row's place among the known labels, or -1, with a warning."""
    values = _complete(frame, name).to_list()
    distinct, code_of = set(values), {label: code for code, label in enumerate(known)}
    labels = _labels_like(name, distinct, known)
    if unseen := [label for label in labels if label not in code_of]:
        warnings.warn(
            f"Column {name!r} of X has categories that the fit never saw, which add no "
            f"coefficient: {_some(unseen)}.",
            skip_file_prefixes=(PACKAGE,),
        )
    code_of = {value: code_of.get(_plain(value), -1) for value in distinct}
    return np.fromiter(map(code_of.__getitem__, values), np.intp, len(values))


def _numeric_matrix(frame: Any) -> MatrixLike:
    """Sparse, if every column is one of pandas's sparse ones and leaves out zeros."""
    native = frame.to_native()
    dtypes = list(native.dtypes) if frame.implementation.is_pandas() else []
    if not dtypes or not all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return frame.to_numpy()
    if len({dtype.subtype for dtype in dtypes}) > 1:  # booleans beside numbers would be objects
        native = native.astype(type(dtypes[0])(np.float64, 0.0))
    return native.sparse.to_coo()


def encode(frame: Any, levels: Levels) -> MatrixLike:
    """The frame as a matrix. An unseen label has zeros in all of its column's levels."""
    names, n_rows = frame.columns, len(frame)
    if not levels and all(map(_is_numeric, frame.schema.values())):
        array = _numeric_matrix(frame)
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


def level_columns(levels: Levels) -> list[slice]:
    """The encoded columns of each categorical column."""
    spans, n_added = [], 0
    for place, labels in sorted(levels.items()):
        spans.append(slice(place + n_added, place + n_added + len(labels)))
        n_added += len(labels) - 1
    return spans


def against_baselines(
    coef: Floats, intercept: float | None, levels: Levels, has_weight: AnyArray
) -> tuple[Floats, float, AnyArray]:
    """The same model on fewer encoded columns, and a mask of those.

    Levels with no weight are left out. If there is an intercept, each column's first remaining
    level is left out too: it is the baseline, and its coefficient moves into the intercept.
    """
    coef, is_kept, baselines = coef.copy(), np.ones(len(coef), bool), 0.0
    for span in level_columns(levels):
        is_kept[span] = has_weight[span]
        if intercept is not None:
            first = span.start + has_weight[span].argmax()
            baselines += coef[first]
            coef[span] -= coef[first]
            is_kept[first] = False
    return coef, (intercept or 0.0) + baselines, is_kept
