"""The machine rates from which the methods estimate their costs.

The unit of work is the time to read one entry of dense X, taken as 0.2 nanoseconds.
`Design.pass_work` and `Design.gram_work` are in that unit too. The rates are fixed and ignore the
number of threads, so a problem gets the same method, and the same bits, on every run.
"""

import math

from fastlin.data.design import PRODUCTS_PER_READ
from fastlin.solvers.conjugate_gradients import CALL_WORK

PYTHON_STEP = CALL_WORK  # work; the 60 microseconds of Python around one step of a method
CHEAP_WORK = 50_000_000  # work; ten milliseconds, which are not worth saving by a less sure method
FEW_PASSES = 10  # over X, for a few dual sweeps; estimating their rivals could add a fifth to that
NEVER = math.inf  # work; the estimate of a method that is expected to crawl

LARGEST_GRAM = 5000  # rows or columns; a Gram matrix of this side takes 200 MB
FEW_COLUMNS = 300  # columns; their Gram matrix costs 16 passes over X, which no iteration beats
TINY_WIDTH = 64  # columns; their Gram matrix is factored within one Python step, however few rows
CACHED_ROWS = 50_000  # rows; with more, the residuals that sparse columns index leave the cache
UNCACHED_SLOWDOWN = 3  # of a sweep over sparse columns, once there are that many rows


def gram_passes(n_columns: int) -> float:
    """The passes over dense X that its Gram matrix costs: one to read it, and the products."""
    return 1 + n_columns / (2 * PRODUCTS_PER_READ)


def cholesky_work(side: int) -> float:
    """A Cholesky factor takes side³ / 3 operations, at the rate of a Gram matrix."""
    return side**3 / (3 * PRODUCTS_PER_READ)


def factor_work(side: int) -> float:
    """Preparing, factoring and using a Hessian is counted as three Cholesky factors."""
    return 3 * cholesky_work(side)
