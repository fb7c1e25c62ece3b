"""Preconditioned conjugate gradients, for A x = b where A is positive semi-definite.

A is known only by its products. The caller watches the progress, and decides when to stop.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin.arrays import Floats

CALL_WORK = 300_000  # of the Python around each product, in dense entries read

type LinearMap = Callable[[Floats], Floats]


class Progress(NamedTuple):
    solution: Floats
    residual: Floats
    decrease: float
    """Of the quadratic, so far."""
    shrinkage: float
    """The preconditioned residual's squared norm, over what it was at first."""


def conjugate_gradients(
    multiply: LinearMap, precondition: LinearMap, right: Floats
) -> Iterator[Progress]:
    """Solve multiply(x) = right. Yields at the start and after each step, reusing its arrays."""
    solution, residual, direction = np.zeros(len(right)), right.copy(), precondition(right)
    size = first_size = float(residual @ direction)
    decrease = 0.0
    yield Progress(solution, residual, decrease, 1.0)
    while size > 0:
        product = multiply(direction)
        curvature = float(direction @ product)
        if not curvature > 0:
            return
        length = size / curvature
        residual -= np.multiply(product, length, out=product)
        solution += np.multiply(direction, length, out=product)
        decrease += length * size / 2
        preconditioned = precondition(residual)
        last_size, size = size, float(residual @ preconditioned)
        yield Progress(solution, residual, decrease, size / first_size)
        direction *= size / last_size
        direction += preconditioned


def inverse(values: Floats) -> Floats:
    """1 / values, and 0 for a zero."""
    return 1 / np.where(values > 1e-300, values, np.inf)
