"""The methods for a smooth loss of one score with an L1 penalty or bounds."""

from fastlin.solvers.base import Solver
from fastlin.solvers.coordinate.by_gram import GramCD
from fastlin.solvers.coordinate.descent import CoordinateDescent
from fastlin.solvers.costs import (
    CACHED_ROWS,
    LARGEST_GRAM,
    NEVER,
    PYTHON_STEP,
    UNCACHED_SLOWDOWN,
    gram_passes,
)
from fastlin.solvers.first_order.quasi_newton import QuasiNewton
from fastlin.solvers.kinked.systems import ByRows
from fastlin.solvers.methods.base import Method
from fastlin.solvers.methods.smooth import NEWTON_STEPS
from fastlin.solvers.methods.task import Kind, Task
from fastlin.solvers.newton.factored import Newton

LASSO_PASSES = 16  # over X, to find the working sets of least squares and to solve on them
SCREENING_PASSES = 26  # over X, for the other losses, whose curvatures change with each step
SAMPLE_SHARE = 0.2  # of the rows, from which Newton's method forms the Hessians of tall X
GATHERED_SHARE = 0.15  # of the columns; for a larger working set, the whole Gram matrix is better
SWEPT_SHARE = 0.5  # of the columns, where each Newton step would need a new Gram matrix of all rows
COPIED_ENTRIES = 10_000_000  # of X; past this, a working set of SWEPT_SHARE is too large a copy


def _screening_cost(task: Task) -> float:
    """That of a method that finds the columns in use, and works on a copy of them."""
    if task.suits_gram and (task.problem.is_small or not task.design.is_stored):
        return NEVER
    n_passes = LASSO_PASSES if task.kind.is_quadratic else SCREENING_PASSES
    return n_passes * task.design.pass_work + PYTHON_STEP


def _misses_cache(task: Task) -> bool:
    return task.kind.is_sparse and task.n_rows >= CACHED_ROWS


def _has_room_for_gram(task: Task) -> bool:
    """Past a few columns, sweeping a Gram matrix pays only if it is smaller than X."""
    is_tall = task.n_columns <= min(task.n_rows, LARGEST_GRAM)
    return task.suits_gram or (is_tall and task.kind.is_dense and not task.kind.is_named)


def _gram_cost(task: Task, n_passes: float) -> float:
    if task.has_gram:
        return 0.0
    return n_passes * task.design.pass_work if _has_room_for_gram(task) else NEVER


class _ForSparseModels(Method):
    def applies(self, kind: Kind) -> bool:
        """These methods can take a smooth penalty too, but that leaves no zeros to skip."""
        is_wanted = kind.is_named or not kind.has_smooth_penalty
        return is_wanted and kind.is_smooth and not kind.is_multinomial


class LimitedMemory(_ForSparseModels):
    """It takes twice the passes of coordinate descent, but by rows, and so stays in the cache."""

    title, name = "proximal L-BFGS", "quasi_newton"

    def cost(self, task: Task) -> float:
        return NEVER if task.suits_gram else 2 * _screening_cost(task)

    def build(self, task: Task, rival_work: float) -> Solver:
        return QuasiNewton(*task.arguments, gives_up=lambda *_: rival_work < NEVER)


class WorkingSets(_ForSparseModels):
    title, name = "coordinate descent on a working set", "cd"

    def cost(self, task: Task) -> float:
        return _screening_cost(task) * (UNCACHED_SLOWDOWN if _misses_cache(task) else 1)

    def build(self, task: Task, rival_work: float) -> Solver:
        if rival_work < NEVER and _has_room_for_gram(task):
            has_many_grams = not (task.kind.is_quadratic or task.is_sampled)
            may_copy = has_many_grams and task.design.n_stored <= COPIED_ENTRIES
            share = SWEPT_SHARE if may_copy else GATHERED_SHARE
            return CoordinateDescent(*task.arguments, most_columns=share * task.n_columns)
        if _misses_cache(task) and not task.kind.is_named:
            # L-BFGS has given up, so the columns are correlated, and sweeps of them would crawl.
            return CoordinateDescent(*task.arguments, wants_gram=True)
        if rival_work < NEVER and ByRows.suits(task.problem, task.penalty):
            # With far more columns in use than rows, the interior point method is faster.
            return CoordinateDescent(*task.arguments, largest_gram=2 * task.n_rows)
        return CoordinateDescent(*task.arguments)


class OnGram(_ForSparseModels):
    title, name = "coordinate descent on the Gram matrix", "cd"

    def applies(self, kind: Kind) -> bool:
        return kind.is_quadratic and super().applies(kind)

    def cost(self, task: Task) -> float:
        return _gram_cost(task, gram_passes(task.n_columns))

    def build(self, task: Task, rival_work: float) -> Solver:
        return GramCD(*task.arguments)

    def finisher(self, task: Task) -> Method | None:
        """If the Gram matrix has lost too many digits, "cd" has no Newton steps to turn to."""
        return WorkingSets() if task.kind.is_named else None


class ProximalNewton(_ForSparseModels):
    title, name = "proximal Newton", "newton"

    def applies(self, kind: Kind) -> bool:
        return not kind.has_smooth_penalty and super().applies(kind)

    def cost(self, task: Task) -> float:
        gram = gram_passes(task.n_columns)
        if task.kind.is_quadratic:
            return _gram_cost(task, gram) + PYTHON_STEP
        step = 1 + SAMPLE_SHARE * gram if task.is_sampled else gram
        return _gram_cost(task, NEWTON_STEPS * step) + PYTHON_STEP

    def build(self, task: Task, rival_work: float) -> Solver:
        return Newton(*task.arguments)
