"""The traits of a problem that decide among the methods."""

import math

from fastlin._core import kernels
from fastlin.data.dense import DenseDesign
from fastlin.data.design import packed_gram_work
from fastlin.data.sparse import SparseDesign
from fastlin.objective.problem import Problem
from fastlin.solvers.dual.descent import coupling
from fastlin.solvers.kinked.few_rows import is_tall_enough

FEW_COLUMNS = 300  # their Gram matrix costs a dozen passes at most, which no iteration beats
TINY_WIDTH = 64  # up to here, a Gram matrix of the columns is best however few the rows
LARGEST_GRAM = 5000  # rows or columns; 200 MB, and a second to factor
UNSAMPLED_ROWS, COPIED_ENTRIES = 100, 10_000_000  # for each column, and in all
WIDE = 2  # columns for each row
SEPARABLE = 2  # rows for each column; up to here, a plane can split any labels
WEAK_COUPLING = 8.0  # up to here, the dual needs about twenty sweeps at most
FAINT_COUPLING = 1.0  # up to here, it beats the interior point method on few columns too
WIDE_PATIENCE, SEPARABLE_PATIENCE = 4, 12  # iterations of the dual
DUAL_PASSES, INTERIOR_ITERATIONS = 100, 15  # the cost of one of those, and of its rival


def has_few_columns(problem: Problem) -> bool:
    design = problem.design
    if (problem.loss.is_quadratic and problem.data.hessian is not None) or not design.is_stored:
        return True
    return design.n_columns <= max(TINY_WIDTH, min(FEW_COLUMNS, design.n_rows))


def repays_working_sets(problem: Problem) -> bool:
    """Whether each Newton step would form a Gram matrix of all of X, and X is cheap to copy."""
    design = problem.design
    if problem.loss.is_quadratic or problem.is_small or not design.is_stored:
        return False
    is_unsampled = design.n_rows < UNSAMPLED_ROWS * design.n_columns
    return is_unsampled and design.n_columns > TINY_WIDTH and design.n_stored <= COPIED_ENTRIES


def is_piecewise(problem: Problem) -> bool:
    return isinstance(problem.kernel, kernels.Piecewise)


def is_hinged(problem: Problem) -> bool:
    return isinstance(problem.kernel, kernels.Piecewise) and problem.kernel.is_of_margin


def is_ridge(penalty: kernels.Penalty) -> bool:
    is_on_all = penalty.weights is None or bool(penalty.weights.all())
    return penalty.is_smooth and penalty.has_ridge and is_on_all


def dual_patience(problem: Problem, penalty: kernels.Penalty) -> float | None:
    """How many slow iterations the dual may take, or None if it should not start."""
    design, loss = problem.design, problem.loss
    if not (design.is_stored and loss.is_convex and is_ridge(penalty)):
        return None
    if problem.is_small and (loss.is_smooth or not _is_wide_and_sparse(problem)):
        return None
    if isinstance(problem.kernel, kernels.CallbackLoss):
        return None
    suits_gram = has_few_columns(problem) or (
        isinstance(design, DenseDesign)
        and (loss.is_quadratic or design.n_columns <= design.n_rows / 10)
    )
    if loss.is_smooth:
        return None if suits_gram else _smooth_patience(problem, penalty)
    patience = _interior_cost(problem)
    if suits_gram:
        is_quick = not is_tall_enough(problem) and coupling(problem, penalty) <= FAINT_COUPLING
    else:
        is_cheap = patience >= 1 or isinstance(design, SparseDesign)
        is_quick = is_cheap or coupling(problem, penalty) <= WEAK_COUPLING
    return patience if is_quick else None


def _smooth_patience(problem: Problem, penalty: kernels.Penalty) -> float | None:
    design = problem.design
    is_separable = is_hinged(problem) and design.n_rows <= SEPARABLE * design.n_columns
    if is_separable and isinstance(design, DenseDesign) and _interior_cost(problem) >= 1:
        return SEPARABLE_PATIENCE  # classes that barely separate slow Newton's method, not the dual
    # Wide rows are often nearly orthogonal, and then hardly couple however weak the penalty.
    if _is_wide_and_sparse(problem):
        return WIDE_PATIENCE
    is_wide_link = design.n_columns >= WIDE * design.n_rows and problem.loss.is_of_margin
    return 0.0 if is_wide_link or coupling(problem, penalty) <= WEAK_COUPLING else None


def _is_wide_and_sparse(problem: Problem) -> bool:
    design = problem.design
    return isinstance(design, SparseDesign) and design.n_columns >= WIDE * design.n_rows


def _interior_cost(problem: Problem) -> float:
    """That of the interior point method's factors, in iterations of the dual."""
    side = min(problem.design.n_rows, problem.design.n_columns)
    work = side**3 / 30 if side <= LARGEST_GRAM else math.inf
    if isinstance(problem.design, DenseDesign):
        work += packed_gram_work(side, side)
    return INTERIOR_ITERATIONS * work / (DUAL_PASSES * problem.design.pass_work)
