"""Which method suits a problem, from its loss, its penalty and its shape."""

import functools
import math
from collections.abc import Callable

from fastlin._core import kernels
from fastlin.data.dense import DenseDesign
from fastlin.data.design import packed_gram_work
from fastlin.data.sparse import SparseDesign
from fastlin.objective.certificate import may_be_unbounded
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Fallback, Solver
from fastlin.solvers.conjugate_gradients import CALL_WORK
from fastlin.solvers.coordinate.by_gram import GramCD
from fastlin.solvers.coordinate.descent import CoordinateDescent
from fastlin.solvers.dual.descent import DualCD, coupling
from fastlin.solvers.dual.multinomial import MultinomialDualCD
from fastlin.solvers.first_order.quasi_newton import QuasiNewton
from fastlin.solvers.kinked.few_columns import ColumnGeneration
from fastlin.solvers.kinked.few_rows import RowGeneration, is_tall_enough
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.kinked.systems import ByRows
from fastlin.solvers.newton.factored import Newton
from fastlin.solvers.newton.least_squares import LeastSquares
from fastlin.solvers.newton.matrix_free import NewtonCG
from fastlin.solvers.newton.multinomial_factored import ExactNewton
from fastlin.solvers.newton.multinomial_matrix_free import KroneckerNewton
from fastlin.solvers.newton.row_space import RowSpace, outstanding_columns
from fastlin.solvers.search.concentration import Concentration
from fastlin.solvers.traits import (
    LARGEST_GRAM,
    UNSAMPLED_ROWS,
    WEAK_COUPLING,
    WIDE,
    dual_patience,
    has_few_columns,
    is_piecewise,
    repays_working_sets,
)

GRAM_PASSES = 120  # what an L2 problem may spend on a Gram matrix, against conjugate gradients
EXACT_GRAM_PASSES = 3000  # the same with no penalty, where only a factor can give a certificate
CHEAP_WORK = 50_000_000  # ten milliseconds
GATHERED_SHARE = 0.15  # of the columns of tall dense X; for more, its whole Gram matrix is better
SWEPT_SHARE = 0.5  # the same where each step would need a new one
QUASI_NEWTON_ROWS = 50_000  # with fewer, sweeps of columns stay in cache, and are faster
NEWTON_PATIENCE, CHEAP_PATIENCE = 12, 30  # iterations, before the interior point method takes over
SPANNING_ROWS = 2000  # of wide X with classes; their Gram matrix costs twenty products at most


def automatic(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design = problem.design
    if isinstance(problem, MultinomialProblem):
        return _multinomial(problem, penalty, tol, seed)
    if not (problem.loss.is_smooth or problem.loss.is_convex):
        return Concentration(problem, tol, seed, automatic)
    interior = functools.partial(by_interior_point, problem, penalty, tol, seed)
    if not problem.loss.is_smooth:
        return _after_dual(problem, penalty, tol, seed, interior)
    if penalty.is_smooth:
        newton = functools.partial(by_newton, problem, penalty, tol, seed, _newton_or_interior)
        solver = _after_dual(problem, penalty, tol, seed, newton)
    else:
        solver = _for_sparse_model(problem, penalty, tol, seed)
    kernel = problem.kernel
    if (
        not isinstance(kernel, kernels.Piecewise)
        or min(design.n_rows, design.n_columns) > LARGEST_GRAM
    ):
        return solver
    # Huber's loss on residuals far larger than its delta is as good as kinked.
    may_crawl = kernel.lower > -math.inf and not penalty.is_smooth
    return Fallback(solver, interior, CHEAP_PATIENCE if may_crawl else None)


def _after_dual(
    problem: Problem, penalty: kernels.Penalty, tol: float, seed: int, make: Callable[[], Solver]
) -> Solver:
    patience = dual_patience(problem, penalty)
    return make() if patience is None else Fallback(DualCD(problem, tol, seed, patience), make)


def _for_sparse_model(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design = problem.design
    is_dense, is_narrow = isinstance(design, DenseDesign), has_few_columns(problem)
    if is_narrow and not repays_working_sets(problem):
        return _on_gram(problem, tol, seed)
    if is_narrow or (is_dense and design.n_columns <= min(design.n_rows, LARGEST_GRAM)):
        share = SWEPT_SHARE if repays_working_sets(problem) else GATHERED_SHARE
        working_sets = CoordinateDescent(problem, tol, seed, most_columns=share * design.n_columns)
        return Fallback(working_sets, lambda: _on_gram(problem, tol, seed))
    if not is_dense and design.n_rows >= QUASI_NEWTON_ROWS:
        by_rows = QuasiNewton(problem, tol, seed, gives_up=lambda *_: True)
        return Fallback(by_rows, lambda: CoordinateDescent(problem, tol, seed, wants_gram=True))
    if is_piecewise(problem) and ByRows.suits(problem, penalty):
        # Once more columns are in use than there are rows, the interior point method is faster.
        return CoordinateDescent(problem, tol, seed, largest_gram=2 * design.n_rows)
    return CoordinateDescent(problem, tol, seed)


def _newton_or_interior(problem: Problem, tol: float, seed: int) -> Solver:
    """Where few rows lie on a loss's curved piece, each Newton step settles only a few of them."""
    newton = Newton(problem, tol, seed)
    if not is_piecewise(problem):
        return newton
    is_sampled = problem.design.n_rows >= UNSAMPLED_ROWS * problem.design.n_columns
    patience = CHEAP_PATIENCE if is_sampled else NEWTON_PATIENCE
    return Fallback(newton, lambda: InteriorPoint(problem, tol, seed), patience)


def by_interior_point(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design, whole = problem.design, InteriorPoint(problem, tol, seed)
    if is_tall_enough(problem) and design.n_columns <= LARGEST_GRAM and not problem.loss.is_smooth:
        return Fallback(RowGeneration(problem, tol, seed), lambda: whole)
    if has_few_columns(problem):
        return whole
    if not penalty.is_smooth:
        return ColumnGeneration(problem, tol, seed)
    if isinstance(design, SparseDesign) and ByRows.suits(problem, penalty):
        return whole
    # In the span of the rows, sparse X becomes dense.
    fill = 1 if isinstance(design, DenseDesign) else 1.5
    is_narrower = design.n_columns >= fill * design.n_rows
    if design.n_rows <= LARGEST_GRAM and (is_narrower or design.n_columns > LARGEST_GRAM):
        return Fallback(RowSpace(problem, tol, seed, penalty, InteriorPoint), lambda: whole)
    return whole


def _multinomial(
    problem: MultinomialProblem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    exact, size = ExactNewton(problem, tol, seed), penalty.size
    exact_work = packed_gram_work(problem.design.n_rows, size) + size**3 / 30
    if exact_work <= CHEAP_WORK / 10:
        return exact
    if not penalty.is_smooth:
        return Fallback(
            QuasiNewton(problem, tol, seed, gives_up=_is_worth_factoring), lambda: exact
        )
    design = problem.design
    is_wide = isinstance(design, DenseDesign) and design.n_columns >= WIDE * design.n_rows
    if is_wide and design.n_rows <= SPANNING_ROWS and penalty.has_ridge and penalty.weights is None:
        spanned = RowSpace(problem, tol, seed, penalty, functools.partial(_ridge, penalty.strength))
        return Fallback(spanned, lambda: KroneckerNewton(problem, tol, seed))
    if size > LARGEST_GRAM:
        is_sparse_ridge = (
            penalty.has_ridge
            and penalty.weights is None
            and isinstance(problem.design, SparseDesign)
        )
        if is_sparse_ridge and coupling(problem, penalty) <= WEAK_COUPLING:
            return Fallback(
                MultinomialDualCD(problem, tol, seed), lambda: KroneckerNewton(problem, tol, seed)
            )
        return KroneckerNewton(problem, tol, seed)
    products = 10 * exact_work / (problem.design.pass_work * (1 + problem.width / 4))
    return Fallback(
        KroneckerNewton(problem, tol, seed, max(products, 100)),
        lambda: exact,
        12 if may_be_unbounded(problem, penalty) else None,
    )


def _ridge(l2: float, problem: Problem, tol: float, seed: int) -> Solver:
    return automatic(problem, kernels.ElasticNet(len(problem.null_point.coef), 0.0, l2), tol, seed)


def _is_worth_factoring(problem: Problem, n_in_use: int, n_passes: int) -> bool:
    """Whether a few exact Hessians cost no more than the passes so far."""
    work = packed_gram_work(problem.design.n_rows, n_in_use) + n_in_use**3 / 30
    return n_in_use <= LARGEST_GRAM and 2 * work <= n_passes * (
        2 * problem.design.pass_work + CHEAP_WORK / 10
    )


def _on_gram(problem: Problem, tol: float, seed: int) -> Solver:
    if not problem.loss.is_quadratic:
        return Newton(problem, tol, seed)
    return Fallback(GramCD(problem, tol, seed), lambda: Newton(problem, tol, seed))


def by_coordinates(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if problem.loss.is_quadratic and has_few_columns(problem):
        return Fallback(GramCD(problem, tol, seed), lambda: CoordinateDescent(problem, tol, seed))
    return CoordinateDescent(problem, tol, seed)


def by_newton(
    problem: Problem,
    penalty: kernels.Penalty,
    tol: float,
    seed: int,
    newton: Callable[[Problem, float, int], Solver] = Newton,
) -> Solver:
    if isinstance(problem, MultinomialProblem):
        return (
            _multinomial(problem, penalty, tol, seed)
            if penalty.is_smooth
            else ExactNewton(problem, tol, seed)
        )
    if not penalty.is_smooth:
        return Newton(problem, tol, seed)
    exact = LeastSquares if problem.loss.is_quadratic else newton
    if has_few_columns(problem):
        return exact(problem, tol, seed)
    design = problem.design
    tall = design if design.n_columns <= design.n_rows else design.T
    n_factors = 1 if problem.loss.is_quadratic else 6
    work = (
        tall.gram_work() * (n_factors if tall is design else 1) + n_factors * tall.n_columns**3 / 10
    )
    passes = GRAM_PASSES if penalty.has_ridge else EXACT_GRAM_PASSES
    can_factor = tall.n_columns <= LARGEST_GRAM
    if tall is not design and len(outstanding_columns(problem, penalty)) > LARGEST_GRAM:
        can_factor = False

    def factored() -> Solver:
        if tall is design:
            return exact(problem, tol, seed)
        reduced = RowSpace(problem, tol, seed, penalty, exact)
        return Fallback(reduced, lambda: NewtonCG(problem, tol, seed))

    if not can_factor:
        return NewtonCG(problem, tol, seed)
    if work <= passes * design.pass_work + CHEAP_WORK / n_factors:
        return factored()
    # Conjugate gradients may spend what the factor would cost, before it takes over.
    most_passes = work / (design.pass_work + CALL_WORK)
    return Fallback(NewtonCG(problem, tol, seed, most_passes), factored)
