"""The interior point method in its four forms, for kinked and other piecewise losses."""

import math

from fastlin._core import kernels
from fastlin.data.design import packed_gram_work
from fastlin.solvers.base import Solver
from fastlin.solvers.costs import LARGEST_GRAM, NEVER, PYTHON_STEP, cholesky_work
from fastlin.solvers.kinked.few_columns import WORK_PER_TERM, ColumnGeneration
from fastlin.solvers.kinked.few_rows import RowGeneration, is_tall_enough
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.kinked.systems import ByRows
from fastlin.solvers.methods.base import Method
from fastlin.solvers.methods.task import Kind, Task
from fastlin.solvers.newton.row_space import RowSpace

INTERIOR_STEPS = 20  # of a fit; the count hardly depends on the size or the conditioning
STEP_PRODUCTS = 100  # with the Hessian, for a step on a system that is too large to factor
CRAWLING = 30  # cheap iterations of another method, after which the interior point method is due
NEAR_SHARE = 1 / 6  # of the rows; at most so many are kept as near the kink
NEARLY_SQUARE = 1.5  # columns for each row; with fewer, shrinking does not repay making X dense
WORKING_SET_SHARE = 0.5  # of the cost on all columns; a few rounds, each on a small part of them


def _interior_cost(gram_work: float, side: int, n_rows: int) -> float:
    step = gram_work + cholesky_work(side) + WORK_PER_TERM * n_rows + 2 * PYTHON_STEP
    return INTERIOR_STEPS * step


class Interior(Method):
    title, name = "interior point", "interior_point"

    def applies(self, kind: Kind) -> bool:
        return kind.is_piecewise

    def cost(self, task: Task) -> float:
        n, p = task.n_rows, task.n_columns
        if min(n, p) > LARGEST_GRAM:
            # Conjugate gradients replace the factor, so it is no sturdier than Newton's method.
            if task.kind.is_smooth and not task.kind.is_named:
                return NEVER
            return INTERIOR_STEPS * STEP_PRODUCTS * task.design.pass_work
        by_rows = ByRows.suits(task.problem, task.penalty)
        side, length = (n, p) if by_rows else (p, n)
        if task.kind.has_smooth_penalty:
            gram_work = task.row_gram_work if by_rows else task.design.gram_work()
        else:  # no rival comes close, so the dense bound will do, and it needs no pass over X
            gram_work = packed_gram_work(length, side)
        return _interior_cost(gram_work, side, n)

    def build(self, task: Task, rival_work: float) -> Solver:
        return InteriorPoint(*task.arguments)

    def deadline(self, task: Task) -> int | None:
        """Huber's loss on residuals far beyond its delta is as good as kinked.

        All the methods for sparse models crawl on it then, and none of them notices.
        """
        kernel = task.problem.kernel
        assert isinstance(kernel, kernels.Piecewise)
        is_like_huber = task.kind.is_smooth and kernel.lower > -math.inf
        return CRAWLING if is_like_huber and not task.kind.has_smooth_penalty else None


class InteriorOnFewRows(Interior):
    title = "interior point on the rows near the kink"

    def applies(self, kind: Kind) -> bool:
        return kind.is_piecewise and not kind.is_smooth

    def cost(self, task: Task) -> float:
        is_tall = task.n_columns <= LARGEST_GRAM and is_tall_enough(task.problem)
        return NEAR_SHARE * super().cost(task) if is_tall else NEVER

    def build(self, task: Task, rival_work: float) -> Solver:
        return RowGeneration(*task.arguments)


class InteriorOnFewColumns(Interior):
    title = "interior point on a working set"

    def applies(self, kind: Kind) -> bool:
        return kind.is_piecewise and not kind.has_smooth_penalty

    def cost(self, task: Task) -> float:
        return NEVER if task.suits_gram else WORKING_SET_SHARE * super().cost(task)

    def build(self, task: Task, rival_work: float) -> Solver:
        return ColumnGeneration(*task.arguments)


class InteriorInRowSpace(Interior):
    title = "interior point in the span of the rows"

    def applies(self, kind: Kind) -> bool:
        return kind.is_piecewise and kind.has_smooth_penalty

    def cost(self, task: Task) -> float:
        """In the span of the rows, X is square and dense, even if it was sparse."""
        n, p = task.n_rows, task.n_columns
        if not task.has_row_space:
            return NEVER
        if task.kind.is_sparse:
            # The plain method keeps X sparse, so it wins wherever its system is about as small.
            is_nearly_square = p < NEARLY_SQUARE * n and p <= LARGEST_GRAM
            if is_nearly_square or ByRows.suits(task.problem, task.penalty):
                return NEVER
        return task.row_gram_work + _interior_cost(packed_gram_work(n, n), n, n)

    def build(self, task: Task, rival_work: float) -> Solver:
        return RowSpace(*task.arguments, task.penalty, InteriorPoint)
