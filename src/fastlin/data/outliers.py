"""Finding the rows with entries that dwarf the rest of their columns."""

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data.design import Design

FAR = 1e4  # times a column's typical entry
INFLATED = 10  # a column's spread over most of its entries, which calls for a closer look
GLANCE, LOOK = 12, 200  # entries per column
LARGEST_SHARE = 0.2  # of the rows; more are no exception


def typical_precisions(design: Design, scales: Floats) -> Floats:
    """1 / a typical entry squared, for the columns whose `scales` dwarf it, and 0 for the others.

    Ordinary X costs a small sample of its entries, and no pass.
    """
    precisions = np.zeros(design.n_columns)
    columns, values = design.some_entries(GLANCE * design.n_columns)
    votes = np.sign(scales[columns] - INFLATED * np.abs(values)) * (values != 0)
    suspects = np.flatnonzero(np.bincount(columns, votes, design.n_columns) > 1)
    if len(suspects):
        columns, values = design.take_columns(suspects).some_entries(LOOK * len(suspects))
        columns, logs = columns[values != 0], np.log(np.abs(values[values != 0]))
        counts = np.bincount(columns, minlength=len(suspects))
        typical = np.exp(np.bincount(columns, logs, len(suspects)) / np.maximum(counts, 1))
        precisions[suspects] = (counts > 0) / np.maximum(typical, 1e-50) ** 2
    return precisions


def outlying_rows(
    design: Design, precisions: Floats, weights: Floats, reach: float = FAR
) -> Indices:
    if not precisions.any():
        return np.empty(0, np.intp)
    return np.flatnonzero((design.multiply(precisions, squared=True) > reach**2) & (weights > 0))


def are_exceptions(rows: Indices, weights: Floats) -> bool:
    return bool(len(rows) <= LARGEST_SHARE * np.count_nonzero(weights))


def exceptional_rows(
    design: Design, scales: Floats, weights: Floats, reach: float = FAR
) -> Indices:
    """The outlying rows, or none if they are too many to be exceptions."""
    rows = outlying_rows(design, typical_precisions(design, scales), weights, reach)
    return rows if len(rows) and are_exceptions(rows, weights) else rows[:0]
