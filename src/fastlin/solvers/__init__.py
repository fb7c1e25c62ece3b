"""The solvers, and the one place that chooses among them."""

from collections.abc import Callable

from fastlin._core import kernels
from fastlin.designs import DenseDesign
from fastlin.problem import Problem
from fastlin.solvers.base import Iterate, Relay, Solver
from fastlin.solvers.cd import CoordinateDescent
from fastlin.solvers.dual_cd import DualCD, coupling
from fastlin.solvers.gram_cd import GramCD
from fastlin.solvers.least_squares import LeastSquares
from fastlin.solvers.newton import Newton
from fastlin.solvers.newton_cg import NewtonCG
from fastlin.solvers.quasi_newton import QuasiNewton
from fastlin.solvers.row_space import RowSpace, outstanding_columns

__all__ = ["Iterate", "Solver", "choose_solver"]

FEW_COLUMNS = 300  # their Gram matrix costs a dozen passes at most, which no iteration beats
TINY_WIDTH = 64  # up to here, a Gram matrix of the columns is best however few the rows
LARGEST_GRAM = 5000  # rows or columns; 200 MB, and a second to factor
GRAM_PASSES = 120  # what an L2 problem may spend on a Gram matrix, against conjugate gradients
EXACT_GRAM_PASSES = 3000  # the same with no penalty, where only a factor can give a certificate
CHEAP_WORK = 50_000_000  # ten milliseconds
QUASI_NEWTON_STORED = 1_000_000  # non-zeros; with fewer, its model costs more than its passes
WEAK_COUPLING = 8.0  # up to here, the dual needs about twenty sweeps at most


def choose_solver(
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    """The solver of this name, for penalties of the same form as `penalty`."""
    if name == "auto":
        return _automatic(problem, penalty, tol, seed)
    if not isinstance(name, str) or name not in _NAMED:
        raise ValueError(f"Unknown solver {name!r}; choose 'auto' or one of {list(_NAMED)}.")
    make, objection = _NAMED[name]
    if reason := objection(problem, penalty):
        able = [other for other, (_, objects) in _NAMED.items() if not objects(problem, penalty)]
        raise ValueError(f"Solver {name!r} {reason}; use 'auto' or one of {able}.")
    return make(problem, penalty, tol, seed)


def _automatic(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    design = problem.design
    if penalty.is_smooth:
        if _suits_dual(problem, penalty):
            dual = DualCD(problem, tol, seed, gives_up=True)
            return Relay(dual, lambda: _newton(problem, penalty, tol, seed))
        return _newton(problem, penalty, tol, seed)
    if _has_few_columns(problem):
        return _on_gram(problem, tol, seed)
    if isinstance(design, DenseDesign) and design.n_columns <= min(design.n_rows, LARGEST_GRAM):
        working_sets = CoordinateDescent(problem, tol, seed, gives_up=True)
        return Relay(working_sets, lambda: _on_gram(problem, tol, seed))
    if not isinstance(design, DenseDesign) and design.n_stored >= QUASI_NEWTON_STORED:
        by_rows = QuasiNewton(problem, tol, seed, gives_up=True)
        return Relay(by_rows, lambda: CoordinateDescent(problem, tol, seed, wants_gram=True))
    return CoordinateDescent(problem, tol, seed)


def _has_few_columns(problem: Problem) -> bool:
    design = problem.design
    if problem.loss.is_quadratic and problem.data.hessian is not None:
        return True
    return design.n_columns <= max(TINY_WIDTH, min(FEW_COLUMNS, design.n_rows))


def _on_gram(problem: Problem, tol: float, seed: int) -> Solver:
    if not problem.loss.is_quadratic:
        return Newton(problem, tol, seed)
    return Relay(GramCD(problem, tol, seed), lambda: Newton(problem, tol, seed))


def _suits_dual(problem: Problem, penalty: kernels.Penalty) -> bool:
    return (
        not isinstance(problem.design, DenseDesign)
        and not _has_few_columns(problem)
        and not _dual_cd_objection(problem, penalty)
        and coupling(problem, penalty) <= WEAK_COUPLING
    )


def _cd(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if problem.loss.is_quadratic and _has_few_columns(problem):
        return Relay(GramCD(problem, tol, seed), lambda: CoordinateDescent(problem, tol, seed))
    return CoordinateDescent(problem, tol, seed)


def _newton(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if not penalty.is_smooth:
        return Newton(problem, tol, seed)
    exact = LeastSquares if problem.loss.is_quadratic else Newton
    if _has_few_columns(problem):
        return exact(problem, tol, seed)
    design = problem.design
    tall = design if design.n_columns <= design.n_rows else design.T
    n_factors = 1 if problem.loss.is_quadratic else 6
    work = tall.gram_work() * (n_factors if tall is design else 1) + n_factors * tall.n_columns**3 / 10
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
    if work <= passes * design.pass_work + CHEAP_WORK:
        return factored()
    # Conjugate gradients may spend what the factor would cost, before it takes over.
    return Relay(NewtonCG(problem, tol, seed, most_passes=work / design.pass_work), factored)


def _dual_cd(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    return DualCD(problem, tol, seed)


def _newton_objection(problem: Problem, penalty: kernels.Penalty) -> str:
    if not penalty.is_smooth and problem.design.n_columns > LARGEST_GRAM:
        return f"takes an L1 penalty or bounds on at most {LARGEST_GRAM} columns"
    return ""


def _dual_cd_objection(problem: Problem, penalty: kernels.Penalty) -> str:
    penalises_all = penalty.l2 > 0 and (penalty.weights is None or penalty.weights.all())
    if not (penalty.is_smooth and penalises_all):
        return "needs a positive L2 penalty on every column, with no L1 penalty and no bounds"
    return ""


_NAMED: dict[
    str,
    tuple[
        Callable[[Problem, kernels.Penalty, float, int], Solver],
        Callable[[Problem, kernels.Penalty], str],
    ],
] = {
    "cd": (_cd, lambda problem, penalty: ""),
    "newton": (_newton, _newton_objection),
    "dual_cd": (_dual_cd, _dual_cd_objection),
}
