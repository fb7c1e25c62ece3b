"""Finding the rows with entries that dwarf the rest of their columns."""

import numpy as np

from fastlin.arrays import Floats, Indices
from fastlin.designs.base import Design

FAR = 1e4  # times a column's typical entry
INFLATED = 10  # a column's spread over most of its entries, which calls for a closer look
GLANCE, LOOK = 12, 200  # entries per column
LARGEST_SHARE = 0.2  # of the rows; more are no exception


def far_rows(design: Design, scales: Floats, weights: Floats) -> Indices:
    """Ordinary X costs a small sample of its entries, and no pass."""
    columns, values = design.some_entries(GLANCE * design.n_columns)
    votes = np.sign(scales[columns] - INFLATED * np.abs(values)) * (values != 0)
    suspects = np.flatnonzero(np.bincount(columns, votes, design.n_columns) > 1)
    if not len(suspects):
        return suspects
    part = design.take_columns(suspects)
    columns, values = part.some_entries(LOOK * len(suspects))
    columns, logs = columns[values != 0], np.log(np.abs(values[values != 0]))
    counts = np.bincount(columns, minlength=len(suspects))
    typical = np.exp(np.bincount(columns, logs, len(suspects)) / np.maximum(counts, 1))
    sizes = part.multiply((counts > 0) / np.maximum(typical, 1e-50) ** 2, squared=True)
    rows = np.flatnonzero((sizes > FAR**2) & (weights > 0))
    return rows if len(rows) <= LARGEST_SHARE * np.count_nonzero(weights) else rows[:0]
