"""Random orders of rows."""

import numpy as np

from fastlin.arrays import Indices

RUN = 4  # neighbouring rows that are visited together, which memory serves a quarter faster
CACHED_ROWS = 20_000  # so few rows stay in the cache, where the order costs nothing


def shuffled(random: np.random.Generator, count: int) -> Indices:
    if count <= CACHED_ROWS:
        return random.permutation(count)
    starts = RUN * random.permutation(count // RUN + 2) - random.integers(RUN)
    order: Indices = (starts[:, None] + np.arange(RUN)).ravel()
    return order[(order >= 0) & (order < count)]
