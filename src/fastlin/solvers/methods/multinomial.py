"""The methods for the multinomial loss."""

from fastlin.data.design import packed_gram_work
from fastlin.objective.certificate import may_be_unbounded
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.costs import CHEAP_WORK, LARGEST_GRAM, NEVER, cholesky_work
from fastlin.solvers.dual.descent import coupling
from fastlin.solvers.dual.multinomial import MultinomialDualCD
from fastlin.solvers.first_order.quasi_newton import QuasiNewton
from fastlin.solvers.methods.base import Method, Ranking
from fastlin.solvers.methods.dual import WEAK_COUPLING
from fastlin.solvers.methods.smooth import in_row_space
from fastlin.solvers.methods.task import Kind, Task
from fastlin.solvers.newton.loop import NewtonLoop
from fastlin.solvers.newton.multinomial_factored import ExactMultinomialModel
from fastlin.solvers.newton.multinomial_matrix_free import FIRST_PRODUCTS, KroneckerNewton

NEWTON_STEPS = 10  # of a fit, each with a new Hessian
LEAST_BUDGET = 100  # products with the Hessian; fewer would not give conjugate gradients a chance
UNBOUNDED_PATIENCE = 12  # iterations with free columns, where the fit may be heading for infinity
SPANNING_ROWS = 2000  # of wide X; their Gram matrix costs a few dozen products at most


def _hessian_work(problem: Problem, n_coefficients: int) -> float:
    return packed_gram_work(problem.design.n_rows, n_coefficients) + cholesky_work(n_coefficients)


def _product_work(task: Task) -> float:
    """The classes share one reading of X, and each adds a quarter of a pass."""
    return task.design.pass_work * (1 + task.problem.width / 4)


def _iterative_cost(task: Task, n_products: float) -> float:
    return max(n_products * _product_work(task), CHEAP_WORK)


class Exact(Method):
    title, name = "Newton with the exact Hessian", "newton"

    def applies(self, kind: Kind) -> bool:
        """Under an L1 penalty, it forms the Hessian of the coefficients in use alone."""
        return kind.is_multinomial and (kind.is_factorable or not kind.has_smooth_penalty)

    def cost(self, task: Task) -> float:
        return NEWTON_STEPS * _hessian_work(task.problem, task.n_columns * task.problem.width)

    def build(self, task: Task, rival_work: float) -> Solver:
        problem, tol, seed = task.arguments
        return NewtonLoop(ExactMultinomialModel(problem), tol, seed)


class Kronecker(Method):
    title, name = "Newton with conjugate gradients", "newton"

    def applies(self, kind: Kind) -> bool:
        return kind.is_multinomial and kind.has_smooth_penalty

    def cost(self, task: Task) -> float:
        return _iterative_cost(task, FIRST_PRODUCTS)

    def build(self, task: Task, rival_work: float) -> Solver:
        problem, tol, seed = task.arguments
        assert isinstance(problem, MultinomialProblem)
        budget = max(rival_work / _product_work(task), LEAST_BUDGET)
        return KroneckerNewton(problem, tol, seed, budget)

    def patience(self, task: Task) -> int | None:
        return UNBOUNDED_PATIENCE if may_be_unbounded(task.problem, task.penalty) else None


class LimitedMemory(Method):
    title, name = "proximal L-BFGS", "quasi_newton"

    def applies(self, kind: Kind) -> bool:
        return kind.is_multinomial and (kind.is_named or not kind.has_smooth_penalty)

    def cost(self, task: Task) -> float:
        return _iterative_cost(task, FIRST_PRODUCTS)

    def build(self, task: Task, rival_work: float) -> Solver:
        if rival_work == NEVER:
            return QuasiNewton(*task.arguments)
        return QuasiNewton(*task.arguments, gives_up=_is_worth_factoring)


def _is_worth_factoring(problem: Problem, n_in_use: int, n_steps: int) -> bool:
    """Whether two Hessians of the coefficients in use cost no more than the steps so far."""
    step = 2 * problem.design.pass_work + CHEAP_WORK / NEWTON_STEPS
    return n_in_use <= LARGEST_GRAM and 2 * _hessian_work(problem, n_in_use) <= n_steps * step


class InRowSpace(Method):
    """Wide X shrinks to half of its size or less, and so does each product."""

    title, name = "Newton in the span of the rows", "newton"
    _within = Ranking((Kronecker(),), (Exact(),))

    def applies(self, kind: Kind) -> bool:
        return kind.is_multinomial and kind.is_dense and kind.is_ridge and not kind.has_weights

    def cost(self, task: Task) -> float:
        is_worthwhile = task.is_wide and task.n_rows <= SPANNING_ROWS
        return _iterative_cost(task, FIRST_PRODUCTS / 2) if is_worthwhile else NEVER

    def build(self, task: Task, rival_work: float) -> Solver:
        return in_row_space(task, self._within)


class Dual(Method):
    """On many weakly coupled sparse columns, it needs about half the work of Newton's method."""

    title = "dual coordinate descent"
    name = "newton"  # which finishes after it, while "dual_cd" takes only losses of one score

    def applies(self, kind: Kind) -> bool:
        is_plain_ridge = kind.is_ridge and not kind.has_weights
        return kind.is_multinomial and kind.is_sparse and is_plain_ridge and not kind.is_factorable

    def cost(self, task: Task) -> float:
        is_quick = coupling(task.problem, task.penalty) <= WEAK_COUPLING
        return _iterative_cost(task, FIRST_PRODUCTS / 2) if is_quick else NEVER

    def build(self, task: Task, rival_work: float) -> Solver:
        return MultinomialDualCD(*task.arguments)
