"""A table with known slopes, and the ways in which Dask reorders its rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from problems import features

COLUMNS, SLOPES = ["a", "b"], [2.0, -3.0]


def table():
    rows, X = np.arange(600), features(600, 2)
    return pd.DataFrame(X, columns=COLUMNS).assign(
        y=X @ SLOPES,
        noisy=X @ SLOPES + np.sin(rows),
        weight=1.0 + rows % 7,
        key=rows % 20,
        id=rows * 7 % 600,
    )


def lazy_table():
    return dd.from_pandas(table(), 4)


def keys():
    return dd.from_pandas(pd.DataFrame({"key": range(20)}), 3)


SHUFFLES = {
    "merge": lambda frame: frame.merge(keys(), on="key", broadcast=False),
    "broadcast": lambda frame: frame.merge(keys(), on="key", broadcast=True),
    "shuffle": lambda frame: frame.shuffle("key"),
    "tasks": lambda frame: frame.shuffle("key", shuffle_method="tasks"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("id"),
}
