"""The columns that coordinate descent is working on, and what it has computed from them."""

from abc import ABC, abstractmethod

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.dense import DenseDesign
from fastlin.data.design import PRODUCTS_PER_READ, Design, packed_gram_work
from fastlin.data.hessian import Hessian
from fastlin.data.sparse import WORK_PER_STORED, SparseDesign
from fastlin.objective.problem import Point, Problem

SPARE_CAPACITY = 1.5  # times the columns in the set, so that a growing set is seldom copied
SETTLED_COLUMNS = 1000  # at most, of the fullest, which stay in the set; their Gram matrix is 8 MB
SETTLED_SHARE = 0.05  # of all columns, at most; in text, the fullest are the common words


class WorkingSet(ABC):
    """A column keeps its slot while it is wanted.

    So with a constant Hessian, only newcomers need products, and one Cholesky factor lasts for a
    whole path.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.columns: Indices = np.empty(0, np.intp)
        self._slot_of = np.full(problem.design.n_columns, -1)
        self._is_stale = np.empty(0, bool)  # for each slot, whether the Gram matrix lacks it
        self._quadratic: kernels.GramQuadratic | None = None

    def include(self, wanted: Indices) -> None:
        """Take in these columns. Others may stay or go."""
        slots = self._slot_of[wanted]
        newcomers = wanted[slots < 0]
        if not len(newcomers):
            return
        size = max(len(self.columns), len(wanted))
        is_open = np.ones(size, bool)
        is_stale = is_open.copy()
        is_open[slots[slots >= 0]] = False
        filled = is_open.nonzero()[0][-len(newcomers) :]  # unused slots first, as they come last

        columns = np.empty(size, np.intp)
        columns[: len(self.columns)], is_stale[: len(self.columns)] = self.columns, self._is_stale
        self._slot_of[self.columns] = -1
        columns[filled], is_stale[filled] = newcomers, True
        self._slot_of[columns] = np.arange(size)
        self._admit(newcomers, filled, size)
        self.columns, self._is_stale = columns, is_stale

    def gram_quadratic(self, point: Point) -> tuple[kernels.GramQuadratic, Floats]:
        """The quadratic with the loss's Hessian on these columns, and their weighted means."""
        if not self.problem.loss.is_quadratic:
            hessian = Hessian(self._design(), point.curvatures, self.problem.fit_intercept)
            return hessian.quadratic(), hessian.means
        size, means = len(self.columns), self.problem.data.means[self.columns]
        if self._quadratic is None or len(self._quadratic.gram) < size:
            gram = np.empty((self._capacity(size),) * 2)
            if self._quadratic is not None:
                known = self._quadratic.gram
                gram[: len(known), : len(known)] = known
            self._quadratic = kernels.GramQuadratic(gram, threads.checkpoint)
        stale = self._is_stale.nonzero()[0]
        if len(stale):
            self._quadratic.replace(stale, self._products(stale), means)
            self._is_stale[stale] = False
        return self._quadratic, means

    def _capacity(self, size: int) -> int:
        return min(int(SPARE_CAPACITY * size), len(self._slot_of))

    @abstractmethod
    def _admit(self, newcomers: Indices, slots: Indices, size: int) -> None:
        """Note that these columns take these slots, of which there are now `size`."""

    @abstractmethod
    def _design(self) -> Design: ...

    @abstractmethod
    def _products(self, slots: Indices) -> Floats:
        """The weighted products of every column with those in `slots`."""

    @abstractmethod
    def lines(self) -> tuple[kernels.Matrix, Indices]:
        """A matrix that has the columns among its rows, and which rows they are."""

    @abstractmethod
    def multiply(self, step: Floats) -> Floats: ...

    @abstractmethod
    def costs(self) -> tuple[float, float]:
        """The work of one sweep over the columns, and of forming their Gram matrix."""


class SparseWorkingSet(WorkingSet):
    """Sparse columns, read in place from the transpose of X."""

    def __init__(self, problem: Problem, source: SparseDesign, settles: bool) -> None:
        """If it `settles`, it keeps the fullest columns, whose products cost least together."""
        super().__init__(problem)
        self._source = source
        self._sizes = np.diff(source.T.pointers())
        count = min(SETTLED_COLUMNS, int(SETTLED_SHARE * len(self._sizes))) if settles else 0
        self._settled = np.argpartition(-self._sizes, count)[:count]
        self._work_per_entry = source.pass_work / source.n_rows  # of a product: it reads a row

    def include(self, wanted: Indices) -> None:
        if not self.problem.loss.is_quadratic:  # then nothing is gained by keeping others
            self._slot_of[self.columns] = -1
            self.columns, self._is_stale = self.columns[:0], self._is_stale[:0]
        super().include(np.union1d(wanted, self._settled) if len(self._settled) else wanted)

    def _admit(self, newcomers: Indices, slots: Indices, size: int) -> None:
        pass

    def _design(self) -> Design:
        return self._source.take_columns(self.columns)

    def _products(self, slots: Indices) -> Floats:
        X, chosen = self._source, self.columns[slots]
        work = self._work_per_entry * self._sizes[chosen].sum()
        if work > self._pairs_work():
            return np.ascontiguousarray(self._design().gram(self.problem.weights)[:, slots])
        products, forms = np.empty((len(self.columns), len(slots))), (X.rows, X.T.rows)
        arguments = chosen, self.problem.weights, self.columns, products
        threads.map_blocks(
            lambda a, b: kernels.sparse_products(*forms, a, b, *arguments),
            threads.even_edges(len(slots), min(threads.count_blocks(work, most=8), len(slots))),
        )
        return products

    def lines(self) -> tuple[kernels.Matrix, Indices]:
        return self._source.T.rows, self.columns

    def multiply(self, step: Floats) -> Floats:
        full = np.zeros(self._source.n_columns)
        full[self.columns] = step
        return self._source.T.combine_rows(full)

    def costs(self) -> tuple[float, float]:
        n_stored = float(self._sizes[self.columns].sum())
        return 3 * WORK_PER_STORED * (n_stored + len(self.columns)), self._pairs_work()

    def _pairs_work(self) -> float:
        n_rows, n_stored = self._source.n_rows, float(self._sizes[self.columns].sum())
        pairs = WORK_PER_STORED * n_stored * (1 + n_stored / n_rows) / 2
        return 4 * self._source.pass_work + min(pairs, packed_gram_work(n_rows, len(self.columns)))


class DenseWorkingSet(WorkingSet):
    """Dense columns, copied side by side."""

    def __init__(self, problem: Problem, source: DenseDesign) -> None:
        super().__init__(problem)
        self._source = self._gathered = source
        self._store = np.empty((0, source.n_rows))

    def _admit(self, newcomers: Indices, slots: Indices, size: int) -> None:
        if size > len(self._store):
            known = self._store[: len(self.columns)]
            self._store = np.empty((self._capacity(size), self._source.n_rows))
            self._store[: len(known)] = known
        self._source.gather(newcomers, self._store, slots)
        if size > len(self.columns):
            self._gathered = DenseDesign(self._store[:size].T)

    def _design(self) -> Design:
        return self._gathered

    def _products(self, slots: Indices) -> Floats:
        size, weighted = len(self.columns), (self._store[slots] * self.problem.weights).T
        products = np.empty((size, len(slots)))
        work = size * (weighted.size / PRODUCTS_PER_READ + len(weighted))
        threads.map_blocks(
            lambda a, b: np.matmul(self._store[a:b], weighted, out=products[a:b]),
            threads.even_edges(size, threads.count_blocks(work, most=2)),
        )
        return products

    def lines(self) -> tuple[kernels.Matrix, Indices]:
        return self._gathered.T.by_rows(), np.arange(len(self.columns))

    def multiply(self, step: Floats) -> Floats:
        return self._gathered.multiply(step)

    def costs(self) -> tuple[float, float]:
        return self._gathered.pass_work, self._gathered.gram_work()
