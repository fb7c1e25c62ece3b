"""The one place that chooses among the solvers."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from fastlin._core import kernels
from fastlin.certificate import may_be_unbounded
from fastlin.designs import DenseDesign, SparseDesign
from fastlin.designs.base import packed_gram_work
from fastlin.layout import Layout
from fastlin.multinomial.dual_cd import BlockDualCD
from fastlin.multinomial.newton import ExactNewton
from fastlin.multinomial.newton_cg import KroneckerNewton
from fastlin.multinomial.problem import MultinomialProblem
from fastlin.penalties import Separable
from fastlin.problem import Problem
from fastlin.solvers.ball import MultiplierSearch, ProjectedGradient
from fastlin.solvers.base import Relay, Solver
from fastlin.solvers.best_subset import BestSubset
from fastlin.solvers.cd import CoordinateDescent
from fastlin.solvers.concentration import Concentration
from fastlin.solvers.custom_penalty import CustomProxGrad
from fastlin.solvers.dual_cd import DualCD, coupling
from fastlin.solvers.far_rows import WithoutFarRows
from fastlin.solvers.gram_cd import GramCD
from fastlin.solvers.kinked.few_columns import ColumnGeneration
from fastlin.solvers.kinked.few_rows import NearKink, is_tall_enough
from fastlin.solvers.kinked.interior_point import InteriorPoint
from fastlin.solvers.least_squares import LeastSquares
from fastlin.solvers.newton import Newton
from fastlin.solvers.newton_cg import NewtonCG
from fastlin.solvers.nonconvex import FromLogit
from fastlin.solvers.prox_grad import ProxGrad
from fastlin.solvers.quasi_newton import QuasiNewton
from fastlin.solvers.row_space import RowSpace, outstanding_columns
from fastlin.solvers.sgd import SGD

FEW_COLUMNS = 300  # their Gram matrix costs a dozen passes at most, which no iteration beats
TINY_WIDTH = 64  # up to here, a Gram matrix of the columns is best however few the rows
LARGEST_GRAM = 5000  # rows or columns; 200 MB, and a second to factor
GRAM_PASSES = 120  # what an L2 problem may spend on a Gram matrix, against conjugate gradients
EXACT_GRAM_PASSES = 3000  # the same with no penalty, where only a factor can give a certificate
CHEAP_WORK = 50_000_000  # ten milliseconds
QUASI_NEWTON_ROWS = 50_000  # with fewer, sweeps of columns stay in cache, and are faster
NEWTON_PATIENCE = 30  # iterations
INTERIOR_ITERATIONS = 15
SPANNING_ROWS = 2000  # of wide X with classes; their Gram matrix costs twenty products at most
WIDE = 2  # columns for each row
WIDE_PATIENCE = 4  # iterations of the dual
WEAK_COUPLING = 8.0  # up to here, the dual needs about twenty sweeps at most


def choose_solver(
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    """The solver of this name, for penalties of the same form as `penalty`."""
    make, kernel = _NAMED[_checked(name, problem, penalty)].make, problem.kernel
    is_of_classes = problem.loss.is_of_margin or (
        isinstance(kernel, kernels.Piecewise) and kernel.is_of_margin
    )
    if is_of_classes and problem.loss.is_convex and name != "sgd" and len(problem.data.far_rows()):
        return WithoutFarRows(problem, tol, seed, lambda rest, own, aim: make(rest, own, aim, seed))
    solver = make(problem, penalty, tol, seed)
    if problem.loss.is_convex or not problem.loss.is_of_margin or name == "sgd":
        return solver
    return FromLogit(solver, lambda logit, aim: automatic(logit, penalty, aim, seed))


def choose_ball_solver(
    name: str, problem: Problem, unit: kernels.Penalty, limit: float, tol: float, seed: int
) -> Solver:
    """The solver of this name for the loss alone, subject to unit(w) <= limit."""
    if _checked(name, problem, unit) == "prox_grad":
        return ProjectedGradient(problem, tol, seed, limit)
    if name == "sgd":
        raise ValueError("Solver 'sgd' cannot keep to a ball; use 'auto' or 'prox_grad'.")
    return MultiplierSearch(
        problem,
        tol,
        seed,
        limit,
        lambda penalty, aim: choose_solver(name, problem, penalty, aim, seed),
    )


def choose_subset_solver(
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    """The solver for the L0 penalty."""
    _require(
        "the L0 penalty",
        (_SMOOTH, _CONVEX, _ONE_SCORE, _UNBOUNDED),
        ["auto"],
        name,
        problem,
        penalty,
    )
    return BestSubset(problem, tol, seed, automatic)


def choose_custom_solver(
    name: str,
    problem: Problem,
    penalty: kernels.Penalty,
    tol: float,
    seed: int,
    custom: Separable,
    layout: Layout,
) -> Solver:
    needs = _SMOOTH, _ONE_SCORE, _DEFINED_EVERYWHERE, _UNBOUNDED, _UNWEIGHTED
    _require("a penalty in Python", needs, ["auto", "prox_grad"], name, problem, penalty)
    return CustomProxGrad(problem, tol, seed, custom, layout)


def _require(
    subject: str,
    needs: "tuple[_Need, ...]",
    able: list[str],
    name: str,
    problem: Problem,
    penalty: kernels.Penalty,
) -> None:
    if unmet := [need.text for need in needs if not need.is_met(problem, penalty)]:
        raise ValueError(f"A fit with {subject} {unmet[0]}.")
    if name not in able:
        raise ValueError(f"Solver {name!r} cannot take {subject}; use one of {able}.")


def _checked(name: str, problem: Problem, penalty: kernels.Penalty) -> str:
    if not isinstance(name, str) or name not in _NAMED:
        raise ValueError(f"Unknown solver {name!r}; choose one of {list(_NAMED)}.")
    if name != "auto" and (reason := _objection(name, problem, penalty)):
        able = [other for other in _NAMED if not _objection(other, problem, penalty)]
        raise ValueError(f"Solver {name!r} {reason}; use one of {able}.")
    return name


def _objection(name: str, problem: Problem, penalty: kernels.Penalty) -> str:
    return next((need.text for need in _NAMED[name].needs if not need.is_met(problem, penalty)), "")


def automatic(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design, kernel = problem.design, problem.kernel
    if isinstance(problem, MultinomialProblem):
        return _multinomial(problem, penalty, tol, seed)
    if not (problem.loss.is_smooth or problem.loss.is_convex):
        return Concentration(problem, tol, seed, automatic)
    if not problem.loss.is_smooth:
        return _kinked(problem, penalty, tol, seed)
    solver = _smooth(problem, penalty, tol, seed)
    if (
        isinstance(kernel, kernels.Piecewise)
        and _BOUNDED_SLOPE.is_met(problem, penalty)
        and min(design.n_rows, design.n_columns) <= LARGEST_GRAM
    ):
        # Huber's loss on residuals far larger than its delta is as good as kinked.
        return Relay(solver, lambda: _interior_point(problem, penalty, tol, seed), NEWTON_PATIENCE)
    return solver


def _smooth(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design = problem.design
    if penalty.is_smooth:
        # Wide sparse rows are nearly orthogonal, so they hardly couple however weak the penalty.
        is_wide = design.n_columns >= WIDE * design.n_rows and isinstance(design, SparseDesign)
        if _suits_dual(problem, penalty) and (
            is_wide or coupling(problem, penalty) <= WEAK_COUPLING
        ):
            dual = DualCD(problem, tol, seed, patience=WIDE_PATIENCE * is_wide)
            return Relay(dual, lambda: _newton(problem, penalty, tol, seed))
        return _newton(problem, penalty, tol, seed)
    if _has_few_columns(problem):
        return _on_gram(problem, tol, seed)
    if isinstance(design, DenseDesign):
        if design.n_columns <= min(design.n_rows, LARGEST_GRAM):
            working_sets = CoordinateDescent(problem, tol, seed, gives_up=True)
            return Relay(working_sets, lambda: _on_gram(problem, tol, seed))
    elif design.n_rows >= QUASI_NEWTON_ROWS:
        by_rows = QuasiNewton(problem, tol, seed, gives_up=lambda *_: True)
        return Relay(by_rows, lambda: CoordinateDescent(problem, tol, seed, wants_gram=True))
    return CoordinateDescent(problem, tol, seed)


def _kinked(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design = problem.design
    if _suits_dual(problem, penalty):
        side = min(design.n_rows, design.n_columns)
        rival_work = INTERIOR_ITERATIONS * side**3 / 30 if side <= LARGEST_GRAM else math.inf
        dual = DualCD(problem, tol, seed, patience=rival_work / (100 * design.pass_work))
        return Relay(dual, lambda: _interior_point(problem, penalty, tol, seed))
    return _interior_point(problem, penalty, tol, seed)


def _interior_point(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design, whole = problem.design, InteriorPoint(problem, tol, seed)
    if is_tall_enough(problem) and design.n_columns <= LARGEST_GRAM and not problem.loss.is_smooth:
        return Relay(NearKink(problem, tol, seed), lambda: whole)
    if _has_few_columns(problem):
        return whole
    if not penalty.is_smooth:
        return ColumnGeneration(problem, tol, seed)
    # In the span of the rows, sparse X becomes dense.
    is_narrower = design.n_columns >= design.n_rows * (
        1 if isinstance(design, DenseDesign) else 1.5
    )
    if design.n_rows <= LARGEST_GRAM and (is_narrower or design.n_columns > LARGEST_GRAM):
        return Relay(RowSpace(problem, tol, seed, penalty, InteriorPoint), lambda: whole)
    return whole


def _multinomial(
    problem: MultinomialProblem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    exact, size = ExactNewton(problem, tol, seed), penalty.size
    exact_work = packed_gram_work(problem.design.n_rows, size) + size**3 / 30
    if exact_work <= CHEAP_WORK / 10:
        return exact
    if not penalty.is_smooth:
        return Relay(QuasiNewton(problem, tol, seed, gives_up=_is_worth_factoring), lambda: exact)
    design = problem.design
    is_wide = isinstance(design, DenseDesign) and design.n_columns >= WIDE * design.n_rows
    if is_wide and design.n_rows <= SPANNING_ROWS and penalty.l2 and penalty.weights is None:
        spanned = RowSpace(problem, tol, seed, penalty, functools.partial(_ridge, penalty.l2))
        return Relay(spanned, lambda: KroneckerNewton(problem, tol, seed))
    if size > LARGEST_GRAM:
        is_sparse_ridge = (
            penalty.l2 and penalty.weights is None and isinstance(problem.design, SparseDesign)
        )
        if is_sparse_ridge and coupling(problem, penalty) <= WEAK_COUPLING:
            return Relay(
                BlockDualCD(problem, tol, seed), lambda: KroneckerNewton(problem, tol, seed)
            )
        return KroneckerNewton(problem, tol, seed)
    products = 10 * exact_work / (problem.design.pass_work * (1 + problem.width / 4))
    return Relay(
        KroneckerNewton(problem, tol, seed, max(products, 100)),
        lambda: exact,
        12 if may_be_unbounded(problem, penalty) else None,
    )


def _ridge(l2: float, problem: Problem, tol: float, seed: int) -> Solver:
    return automatic(problem, kernels.Penalty(len(problem.null_point.coef), 0.0, l2), tol, seed)


def _is_worth_factoring(problem: Problem, n_in_use: int, n_passes: int) -> bool:
    """Whether a few exact Hessians cost no more than the passes so far."""
    work = packed_gram_work(problem.design.n_rows, n_in_use) + n_in_use**3 / 30
    return n_in_use <= LARGEST_GRAM and 2 * work <= n_passes * (
        2 * problem.design.pass_work + CHEAP_WORK / 10
    )


def _has_few_columns(problem: Problem) -> bool:
    design = problem.design
    if (problem.loss.is_quadratic and problem.data.hessian is not None) or not design.is_stored:
        return True
    return design.n_columns <= max(TINY_WIDTH, min(FEW_COLUMNS, design.n_rows))


def _on_gram(problem: Problem, tol: float, seed: int) -> Solver:
    if not problem.loss.is_quadratic:
        return Newton(problem, tol, seed)
    return Relay(GramCD(problem, tol, seed), lambda: Newton(problem, tol, seed))


def _suits_dual(problem: Problem, penalty: kernels.Penalty) -> bool:
    design = problem.design
    is_stored_well = not isinstance(design, DenseDesign) or (
        not problem.loss.is_quadratic and design.n_columns > design.n_rows / 10
    )
    return (
        is_stored_well
        and not (problem.is_small or _has_few_columns(problem))
        and not _objection("dual_cd", problem, penalty)
        and not isinstance(problem.kernel, kernels.CallbackLoss)
    )


def _cd(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if problem.loss.is_quadratic and _has_few_columns(problem):
        return Relay(GramCD(problem, tol, seed), lambda: CoordinateDescent(problem, tol, seed))
    return CoordinateDescent(problem, tol, seed)


def _newton(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if isinstance(problem, MultinomialProblem):
        return (
            _multinomial(problem, penalty, tol, seed)
            if penalty.is_smooth
            else ExactNewton(problem, tol, seed)
        )
    if not penalty.is_smooth:
        return Newton(problem, tol, seed)
    exact = LeastSquares if problem.loss.is_quadratic else Newton
    if _has_few_columns(problem):
        return exact(problem, tol, seed)
    design = problem.design
    tall = design if design.n_columns <= design.n_rows else design.T
    n_factors = 1 if problem.loss.is_quadratic else 6
    work = (
        tall.gram_work() * (n_factors if tall is design else 1) + n_factors * tall.n_columns**3 / 10
    )
    passes = GRAM_PASSES if penalty.l2 else EXACT_GRAM_PASSES
    can_factor = tall.n_columns <= LARGEST_GRAM
    if tall is not design and len(outstanding_columns(problem, penalty)) > LARGEST_GRAM:
        can_factor = False

    def factored() -> Solver:
        if tall is design:
            return exact(problem, tol, seed)
        reduced = RowSpace(problem, tol, seed, penalty, exact)
        return Relay(reduced, lambda: NewtonCG(problem, tol, seed))

    if not can_factor:
        return NewtonCG(problem, tol, seed)
    if work <= passes * design.pass_work + CHEAP_WORK / n_factors:
        return factored()
    # Conjugate gradients may spend what the factor would cost, before it takes over.
    return Relay(NewtonCG(problem, tol, seed, most_passes=work / design.pass_work), factored)


class _Need(NamedTuple):
    text: str
    is_met: Callable[[Problem, kernels.Penalty], object]


class _Named(NamedTuple):
    make: Callable[[Problem, kernels.Penalty, float, int], Solver]
    needs: tuple[_Need, ...] = ()


def _just(kind: Callable[[Problem, float, int], Solver]) -> Callable[..., Solver]:
    return lambda problem, penalty, tol, seed: kind(problem, tol, seed)


_SMOOTH = _Need("needs a smooth loss", lambda problem, _: problem.loss.is_smooth)
_CONVEX = _Need("needs a convex loss", lambda problem, _: problem.loss.is_convex)
_ONE_SCORE = _Need(
    "needs a loss of one score", lambda problem, _: not isinstance(problem, MultinomialProblem)
)
_UNBOUNDED = _Need("takes no bounds", lambda _, penalty: penalty.lower is None)
_UNWEIGHTED = _Need("takes no weights of features", lambda _, penalty: penalty.weights is None)
_DEFINED_EVERYWHERE = _Need(
    "needs a loss that is finite for every score", lambda problem, _: not problem.loss.is_of_rate
)
_BOUNDED_SLOPE = _Need(
    "needs a piecewise loss of bounded slope",
    lambda problem, _: (
        isinstance(problem.kernel, kernels.Piecewise) and problem.kernel.lower > -math.inf
    ),
)
_FACTORABLE = _Need(
    f"takes an L1 penalty or bounds on at most {LARGEST_GRAM} coefficients",
    lambda _, penalty: penalty.is_smooth or penalty.size <= LARGEST_GRAM,
)
_RIDGE = _Need(
    "needs a positive L2 penalty on every column, with no L1 penalty and no bounds",
    lambda _, penalty: (
        penalty.is_smooth and penalty.l2 and (penalty.weights is None or penalty.weights.all())
    ),
)
_NAMED = {
    "auto": _Named(automatic),
    "cd": _Named(_cd, (_SMOOTH, _ONE_SCORE)),
    "newton": _Named(_newton, (_SMOOTH, _FACTORABLE)),
    "dual_cd": _Named(_just(DualCD), (_RIDGE, _CONVEX, _ONE_SCORE)),
    "interior_point": _Named(_interior_point, (_BOUNDED_SLOPE,)),
    "quasi_newton": _Named(_just(QuasiNewton), (_SMOOTH,)),
    "prox_grad": _Named(_just(ProxGrad), (_SMOOTH, _DEFINED_EVERYWHERE)),
    "sgd": _Named(_just(SGD), (_ONE_SCORE, _UNBOUNDED, _CONVEX)),
}
