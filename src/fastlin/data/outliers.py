"""Finding the rows with entries that dwarf the rest of their columns.

A few such rows inflate a column's spread, and dominate every Hessian that includes them.
"""

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.data.design import Design

FAR = 1e4  # times a column's typical entry; squared, such an entry takes half the digits of a sum
INFLATED = 10  # times most of its entries; a column with so large a spread gets a closer look
SCREENING_ENTRIES = 12  # entries per column in the first sample, which every fit can afford
# Entries per suspect column in the second sample, which measures a typical entry.
MEASURING_ENTRIES = 200
LARGEST_SHARE = 0.2  # of the rows; more outlying rows are the nature of the data, not exceptions


def typical_precisions(design: Design, scales: Floats) -> Floats:
    """1 / a typical entry squared, for each column whose `scales` dwarf that entry, and else 0.

    The typical entry is the geometric mean of the non-zeros. Ordinary X costs only a small sample
    of its entries, and no pass.
    """
    precisions = np.zeros(design.n_columns)
    columns, values = design.some_entries(SCREENING_ENTRIES * design.n_columns)
    votes = np.sign(scales[columns] - INFLATED * np.abs(values)) * (values != 0)
    suspects = np.flatnonzero(np.bincount(columns, votes, design.n_columns) > 1)
    if len(suspects):
        columns, values = design.take_columns(suspects).some_entries(
            MEASURING_ENTRIES * len(suspects)
        )
        columns, logs = columns[values != 0], np.log(np.abs(values[values != 0]))
        counts = np.bincount(columns, minlength=len(suspects))
        typical = np.exp(np.bincount(columns, logs, len(suspects)) / np.maximum(counts, 1))
        precisions[suspects] = (counts > 0) / np.maximum(typical, 1e-50) ** 2
    return precisions


def outlying_rows(
    design: Design, precisions: Floats, weights: Floats, reach: float = FAR
) -> Indices:
    """The weighted rows whose norm exceeds `reach`, in units of their columns' typical entries."""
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
