"""Dual coordinate descent: the fastest method where the rows hardly interact, else the slowest."""

import math

from fastlin._core import kernels
from fastlin.data.design import packed_gram_work
from fastlin.solvers.base import Solver
from fastlin.solvers.costs import FEW_PASSES, LARGEST_GRAM, NEVER, cholesky_work
from fastlin.solvers.dual.descent import DualCD, coupling
from fastlin.solvers.kinked.few_rows import is_tall_enough
from fastlin.solvers.methods.base import Method
from fastlin.solvers.methods.piecewise import INTERIOR_STEPS
from fastlin.solvers.methods.task import Kind, Task, is_hinged

USUAL_PASSES = 33  # over X, for a fit whose rows interact, but not so much that the dual crawls
ITERATION_PASSES = 133  # over X, for an iteration of 25 sweeps, each in random order
WEAK_COUPLING = 8.0  # see `coupling`; up to here, the dual needs about twenty sweeps at most
FAINT_COUPLING = 1.0  # up to here, a few sweeps do, which beats even a factor of few columns
TALL = 10  # rows for each column of dense X; from here, many rows pull in each direction
SEPARABLE = 2  # rows for each column; up to here, a plane can split any labels
WIDE_PATIENCE = 4  # slow iterations on wide sparse X, whose rows may overlap after all
SEPARABLE_PATIENCE = 12  # slow iterations on classes that barely separate


class Dual(Method):
    title, name = "dual coordinate descent", "dual_cd"

    def applies(self, kind: Kind) -> bool:
        return kind.is_ridge and kind.is_convex and not kind.is_multinomial

    def cost(self, task: Task) -> float:
        return _expected_passes(task) * task.design.pass_work

    def build(self, task: Task, rival_work: float) -> Solver:
        if task.kind.is_named:
            return DualCD(*task.arguments)
        if not task.kind.is_smooth:
            return DualCD(*task.arguments, _affordable_iterations(task))
        if _barely_separates(task):
            return DualCD(*task.arguments, SEPARABLE_PATIENCE)
        return DualCD(*task.arguments, WIDE_PATIENCE if task.is_wide and task.kind.is_sparse else 0)


def _expected_passes(task: Task) -> float:
    problem, kind = task.problem, task.kind
    # Wide rows are often nearly orthogonal, and then hardly couple however weak the penalty.
    is_orthogonal = task.is_wide and (kind.is_sparse or problem.loss.is_of_margin)
    # Small problems go on to the last digits, which a second-order method reaches much sooner.
    if problem.is_small and (kind.is_smooth or not is_orthogonal):
        return NEVER
    # A sweep needs stored rows, and would call a loss in Python once for each of them.
    if not task.design.is_stored or isinstance(problem.kernel, kernels.CallbackLoss):
        return NEVER
    # Where a few threaded Gram matrices or a sample of the rows would do, sweeps cannot keep up.
    if task.suits_gram or (
        kind.is_dense and (kind.is_quadratic or task.n_rows >= TALL * task.n_columns)
    ):
        if kind.is_smooth or is_tall_enough(problem):
            return NEVER
        return FEW_PASSES if coupling(problem, task.penalty) <= FAINT_COUPLING else NEVER
    if is_orthogonal:
        return FEW_PASSES
    # Rows that reach a flat or straight piece of the loss leave the sweeps, so even under strong
    # coupling the dual is worth a try, if the alternative is dear.
    if kind.is_smooth:
        is_worth_trying = _barely_separates(task)
    else:
        is_worth_trying = kind.is_sparse or _affordable_iterations(task) >= 1
    if is_worth_trying:
        return FEW_PASSES if task.is_wide else USUAL_PASSES
    strength = coupling(problem, task.penalty)
    if strength > WEAK_COUPLING:
        return NEVER
    return FEW_PASSES if task.is_wide or strength <= FAINT_COUPLING else USUAL_PASSES


def _barely_separates(task: Task) -> bool:
    """Such classes slow Newton's method on a hinge, but not the dual."""
    is_separable = is_hinged(task.problem) and task.n_rows <= SEPARABLE * task.n_columns
    return is_separable and task.kind.is_dense and _affordable_iterations(task) >= 1


def _affordable_iterations(task: Task) -> float:
    """Those of the dual that cost as much as the interior point method's square matrices."""
    side = min(task.n_rows, task.n_columns)
    work = cholesky_work(side) if side <= LARGEST_GRAM else math.inf
    if task.kind.is_dense:
        work += packed_gram_work(side, side)
    return INTERIOR_STEPS * work / (ITERATION_PASSES * task.design.pass_work)
