"""Newton's method in its three forms, for a smooth loss of one score and a smooth penalty."""

from fastlin.solvers.base import Solver
from fastlin.solvers.costs import CHEAP_WORK, LARGEST_GRAM, NEVER, PYTHON_STEP, factor_work
from fastlin.solvers.methods.base import Method, Ranking
from fastlin.solvers.methods.piecewise import CRAWLING, Interior
from fastlin.solvers.methods.task import Kind, Task
from fastlin.solvers.newton.factored import Newton
from fastlin.solvers.newton.least_squares import LeastSquares
from fastlin.solvers.newton.loop import NewtonLoop
from fastlin.solvers.newton.matrix_free import MatrixFreeModel
from fastlin.solvers.newton.row_space import RowSpace, outstanding_columns

NEWTON_STEPS = 6  # of a fit, each with a new Hessian; least squares needs only one
RIDGE_PRODUCTS = 120  # with the Hessian, that conjugate gradients need for a fit with a ridge
PLAIN_PRODUCTS = 3000  # with the Hessian, under no penalty, where only a factor gives a certificate
UNSAMPLED_CRAWLING = 12  # Newton steps on all rows; by then, the interior point method is cheaper


def newton_steps(task: Task) -> int:
    return 1 if task.kind.is_quadratic else NEWTON_STEPS


def in_row_space(task: Task, within: Ranking) -> Solver:
    """`within` chooses the solver for the reduced problem."""
    return RowSpace(
        *task.arguments, task.penalty, lambda *reduced: within.solver(task.in_row_space(*reduced))
    )


class _Newton(Method):
    name = "newton"

    def applies(self, kind: Kind) -> bool:
        return kind.is_smooth and kind.has_smooth_penalty and not kind.is_multinomial


class MatrixFree(_Newton):
    """It may spend what its rival would cost, so a wrong choice at most doubles the work."""

    title = "Newton with conjugate gradients"

    def cost(self, task: Task) -> float:
        if task.suits_gram:
            return NEVER
        n_products = RIDGE_PRODUCTS if task.kind.has_ridge else PLAIN_PRODUCTS
        # The second term makes a cheap factor win, most of all where one factor finishes the fit.
        return n_products * task.design.pass_work + CHEAP_WORK / newton_steps(task)

    def build(self, task: Task, rival_work: float) -> Solver:
        problem, tol, seed = task.arguments
        most_passes = rival_work / (task.design.pass_work + PYTHON_STEP)
        return NewtonLoop(MatrixFreeModel(problem, most_passes), tol, seed)


class Factored(_Newton):
    title = "Newton with a factored Hessian"

    def cost(self, task: Task) -> float:
        if task.has_gram:
            return PYTHON_STEP
        if not (task.suits_gram or task.n_columns <= min(task.n_rows, LARGEST_GRAM)):
            return NEVER
        return newton_steps(task) * (task.design.gram_work() + factor_work(task.n_columns))

    def build(self, task: Task, rival_work: float) -> Solver:
        return (LeastSquares if task.kind.is_quadratic else Newton)(*task.arguments)

    def patience(self, task: Task) -> int | None:
        """Where few rows lie on a loss's curved piece, each step settles only a few of them."""
        return CRAWLING if task.is_sampled else UNSAMPLED_CRAWLING


class InRowSpace(_Newton):
    title = "Newton in the span of the rows"
    _within = Ranking((Factored(),), (Interior(),))

    def cost(self, task: Task) -> float:
        if not task.has_row_space:
            return NEVER
        # Free and huge columns join the basis as they are, and there may be too many to factor.
        may_be_too_many = task.n_columns > LARGEST_GRAM
        if may_be_too_many and len(outstanding_columns(task.problem, task.penalty)) > LARGEST_GRAM:
            return NEVER
        return task.row_gram_work + newton_steps(task) * factor_work(task.n_rows)

    def build(self, task: Task, rival_work: float) -> Solver:
        return in_row_space(task, self._within)

    def finisher(self, task: Task) -> Method | None:
        """Forming X X' loses digits, which steps on X itself win back."""
        return MatrixFree()
