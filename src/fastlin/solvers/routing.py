"""The solvers that a caller can name, and what each needs of a problem."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from fastlin._core import kernels
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.solvers.automatic import automatic, by_coordinates, by_interior_point, by_newton
from fastlin.solvers.ball import MultiplierSearch, ProjectedGradient
from fastlin.solvers.base import Solver
from fastlin.solvers.dual.descent import DualCD
from fastlin.solvers.first_order.custom_penalty import custom_solver
from fastlin.solvers.first_order.proximal_gradient import ProxGrad
from fastlin.solvers.first_order.quasi_newton import QuasiNewton
from fastlin.solvers.nonconvex import FromLogit
from fastlin.solvers.outlying_rows import WithoutOutlyingRows, may_leave_out_outlying_rows
from fastlin.solvers.search.best_subset import BestSubset
from fastlin.solvers.stochastic.solver import SGD
from fastlin.solvers.traits import LARGEST_GRAM, is_piecewise, is_ridge


def choose_solver(
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    """The solver of this name, for penalties of the same form as `penalty`."""
    make = _NAMED[_checked(name, problem, penalty)].make
    if may_leave_out_outlying_rows(problem) and name != "sgd" and len(problem.data.outlying_rows()):
        return WithoutOutlyingRows(problem, tol, seed, make)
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
    return MultiplierSearch(problem, tol, seed, limit, functools.partial(choose_solver, name))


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
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    needs = _SMOOTH, _DEFINED_EVERYWHERE
    _require("a penalty in Python", needs, ["auto", "prox_grad"], name, problem, penalty)
    return custom_solver(problem, penalty, tol, seed)


def _require(
    subject: str,
    needs: tuple[_Need, ...],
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
_PIECEWISE = _Need("needs a piecewise loss", lambda problem, _: is_piecewise(problem))
_FACTORABLE = _Need(
    f"takes an L1 penalty or bounds on at most {LARGEST_GRAM} coefficients",
    lambda _, penalty: penalty.is_smooth or penalty.size <= LARGEST_GRAM,
)
_RIDGE = _Need(
    "needs a positive L2 penalty on every column, with no L1 penalty and no bounds",
    lambda _, penalty: is_ridge(penalty),
)
_NAMED = {
    "auto": _Named(automatic),
    "cd": _Named(by_coordinates, (_SMOOTH, _ONE_SCORE)),
    "newton": _Named(by_newton, (_SMOOTH, _FACTORABLE)),
    "dual_cd": _Named(_just(DualCD), (_RIDGE, _CONVEX, _ONE_SCORE)),
    "interior_point": _Named(by_interior_point, (_PIECEWISE,)),
    "quasi_newton": _Named(_just(QuasiNewton), (_SMOOTH,)),
    "prox_grad": _Named(_just(ProxGrad), (_SMOOTH, _DEFINED_EVERYWHERE)),
    "sgd": _Named(_just(SGD), (_ONE_SCORE, _UNBOUNDED, _CONVEX)),
}
