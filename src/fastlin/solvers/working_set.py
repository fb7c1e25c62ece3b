"""The columns that coordinate descent is working on, and what it has computed from them."""

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.designs import DenseDesign, Design
from fastlin.designs.base import PRODUCTS_PER_READ
from fastlin.hessian import Hessian
from fastlin.problem import Point, Problem

SPARE_CAPACITY = 1.5


class WorkingSet:
    """Sparse columns, read in place from the transpose of X."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.columns: Indices = np.empty(0, np.intp)
        self._quadratic: kernels.GramQuadratic | None = None
        self._means = np.empty(0)

    def include(self, wanted: Indices) -> None:
        """Take in these columns. Others may stay or go."""
        if self._quadratic is None or not np.isin(wanted, self.columns).all():
            self.columns, self._quadratic = np.sort(wanted), None

    def design(self) -> Design:
        return self.problem.design.take_columns(self.columns)

    def lines(self) -> tuple[kernels.Matrix, Indices]:
        """A matrix that has the columns among its rows, and which rows they are."""
        return self.problem.design.T.rows, self.columns

    def multiply(self, step: Floats) -> Floats:
        full = np.zeros(self.problem.design.n_columns)
        full[self.columns] = step
        return self.problem.design.multiply(full)

    def gram_quadratic(self, point: Point) -> tuple[kernels.GramQuadratic, Floats]:
        """The quadratic with the loss's Hessian on these columns, and their weighted means."""
        if self._quadratic is None or not self.problem.loss.is_quadratic:
            hessian = Hessian(self.design(), point.curvatures, self.problem.fit_intercept)
            self._quadratic, self._means = hessian.quadratic(), hessian.means
        return self._quadratic, self._means


class GatheredWorkingSet(WorkingSet):
    """Dense columns, copied side by side.

    A column keeps its slot while it is wanted. So with a constant Hessian, only newcomers need
    products, and one Cholesky factor lasts for a whole path.
    """

    def __init__(self, problem: Problem, source: DenseDesign) -> None:
        super().__init__(problem)
        self._source = source
        self._store = np.empty((0, source.n_rows))
        self._design = source
        self._slot_of = np.full(source.n_columns, -1)
        self._is_stale = np.empty(0, bool)  # for each slot, whether the Gram matrix lacks it

    def include(self, wanted: Indices) -> None:
        slots = self._slot_of[wanted]
        newcomers = wanted[slots < 0]
        if not len(newcomers):
            return
        size = max(len(self.columns), len(wanted))
        if size > len(self._store):
            self._grow(min(int(SPARE_CAPACITY * size), self._source.n_columns))
        is_open = np.ones(size, bool)
        is_open[slots[slots >= 0]] = False
        filled = is_open.nonzero()[0][-len(newcomers) :]  # unused slots first, as they come last

        columns = np.empty(size, np.intp)
        columns[: len(self.columns)] = self.columns
        self._slot_of[self.columns] = -1
        columns[filled] = newcomers
        self._slot_of[columns] = np.arange(size)
        self._source.gather(newcomers, self._store, filled)
        self._is_stale[filled] = True
        if size > len(self.columns):
            self._design = DenseDesign(self._store[:size].T)
        self.columns = columns

    def _grow(self, capacity: int) -> None:
        size = len(self.columns)
        store, is_stale = np.empty((capacity, self._source.n_rows)), np.ones(capacity, bool)
        store[:size], is_stale[:size] = self._store[:size], self._is_stale[:size]
        self._store, self._is_stale = store, is_stale

    def design(self) -> Design:
        return self._design

    def lines(self) -> tuple[kernels.Matrix, Indices]:
        return self._design.T.by_rows(), np.arange(len(self.columns))

    def multiply(self, step: Floats) -> Floats:
        return self._design.multiply(step)

    def gram_quadratic(self, point: Point) -> tuple[kernels.GramQuadratic, Floats]:
        if not self.problem.loss.is_quadratic:
            return super().gram_quadratic(point)
        size, means = len(self.columns), self.problem.data.means[self.columns]
        if self._quadratic is None or len(self._quadratic.gram) < size:
            gram = np.empty((len(self._store), len(self._store)))
            if self._quadratic is not None:
                known = self._quadratic.gram
                gram[: len(known), : len(known)] = known
            self._quadratic = kernels.GramQuadratic(gram, threads.checkpoint)
        stale = self._is_stale[:size].nonzero()[0]
        if len(stale):
            self._quadratic.replace(stale, self._products(stale), means)
            self._is_stale[stale] = False
        return self._quadratic, means

    def _products(self, slots: Indices) -> Floats:
        """The weighted products of every column with those in `slots`."""
        size, weighted = len(self.columns), (self._store[slots] * self.problem.weights).T
        products = np.empty((size, len(slots)))
        work = size * (weighted.size / PRODUCTS_PER_READ + len(weighted))
        threads.map_blocks(
            lambda a, b: np.matmul(self._store[a:b], weighted, out=products[a:b]),
            threads.even_edges(size, threads.count_blocks(work, most=2)),
        )
        return products
