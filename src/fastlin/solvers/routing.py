"""Choosing a solver: the list of methods, and the names by which a caller can narrow it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from fastlin._core import kernels
from fastlin.losses import Loss
from fastlin.objective.problem import Problem
from fastlin.penalties import L0, Ball, Separable
from fastlin.penalties.l0 import FeatureCount
from fastlin.solvers.ball import MultiplierSearch, ProjectedGradient
from fastlin.solvers.base import Solver
from fastlin.solvers.costs import LARGEST_GRAM, NEVER
from fastlin.solvers.first_order.custom_penalty import custom_solver
from fastlin.solvers.first_order.proximal_gradient import ProxGrad
from fastlin.solvers.methods import chunked, dual, multinomial, piecewise, smooth, sparse_models
from fastlin.solvers.methods.base import Method, Ranking
from fastlin.solvers.methods.task import Kind, Task
from fastlin.solvers.nonconvex import FromLogit
from fastlin.solvers.outlying_rows import WithoutOutlyingRows, may_leave_out_outlying_rows
from fastlin.solvers.search.best_subset import BestSubset
from fastlin.solvers.search.concentration import Concentration
from fastlin.solvers.stochastic.solver import SGD


class _OnRequest(Method):
    """A method that another always beats, so that it runs only when the caller names it."""

    def __init__(self, title: str, solver: type[Solver]) -> None:
        self.title, self.name, self._solver = title, solver.name, solver

    def applies(self, kind: Kind) -> bool:
        return kind.is_named

    def cost(self, task: Task) -> float:
        return NEVER

    def build(self, task: Task, rival_work: float) -> Solver:
        return self._solver(*task.arguments)


def choose_freely(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    """`choose_solver`, where the caller has named none."""
    return choose_solver("auto", problem, penalty, tol, seed)


METHODS = Ranking(
    # These are quick on easy problems, and soon notice a hard one.
    (
        dual.Dual(),
        multinomial.Dual(),
        multinomial.InRowSpace(),
        sparse_models.LimitedMemory(),
        multinomial.LimitedMemory(),
        _OnRequest("proximal gradient", ProxGrad),
        _OnRequest("stochastic gradient descent", SGD),
    ),
    # These form no Hessian of all columns, so they slow down where the columns are correlated.
    (sparse_models.WorkingSets(), smooth.MatrixFree(), multinomial.Kronecker()),
    # This one never looks at X again, so it cannot mend rounding errors.
    (sparse_models.OnGram(),),
    # These take Newton steps with a whole Hessian, which only the joints of a loss slow down.
    (smooth.Factored(), smooth.InRowSpace(), sparse_models.ProximalNewton(), multinomial.Exact()),
    # These solve a smaller problem, whose optimum may not carry over.
    (piecewise.InteriorOnFewRows(), piecewise.InteriorInRowSpace()),
    (piecewise.Interior(), piecewise.InteriorOnFewColumns()),
    (chunked.SummedNewton(choose_freely),),
)


def automatic(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    """The cheapest method, for a fit within another one, which has dealt with outlying rows."""
    return _solver("auto", problem, penalty, tol, seed)


def _solver(name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    if not (problem.loss.is_smooth or problem.loss.is_convex):  # only a search can take such a loss
        return Concentration(problem, tol, seed, automatic)
    return METHODS.solver(Task(name, problem, penalty, tol, seed))


def choose_solver(
    name: str, problem: Problem, penalty: kernels.Penalty, tol: float, seed: int
) -> Solver:
    """The solver of this name, for penalties of the same form as `penalty`."""
    if problem.rows is not None:
        return _for_chunks(problem, penalty, tol, seed)
    if not penalty.is_elastic_net and name in list(_NEEDS):
        return _for_other_penalty(Task(name, problem, penalty, tol, seed))
    _check_name(name, problem, penalty)
    if may_leave_out_outlying_rows(problem) and name != "sgd" and len(problem.data.outlying_rows()):
        return WithoutOutlyingRows(problem, tol, seed, functools.partial(_solver, name))
    solver = _solver(name, problem, penalty, tol, seed)
    if problem.loss.is_convex or not problem.loss.is_of_margin:
        return solver
    return FromLogit(solver, lambda logit, aim: automatic(logit, penalty, aim, seed))


def choose_ball_solver(
    name: str, problem: Problem, unit: kernels.Penalty, limit: float, tol: float, seed: int
) -> Solver:
    """The solver of this name for the loss alone, subject to unit(w) <= limit."""
    _check_name(name, problem, unit)
    if name == "prox_grad":
        return ProjectedGradient(problem, tol, seed, limit)
    if name == "sgd":
        raise ValueError("Solver 'sgd' cannot keep to a ball; use 'auto' or 'prox_grad'.")
    return MultiplierSearch(problem, tol, seed, limit, functools.partial(choose_solver, name))


def check_chunked(name: str, loss: Loss, penalty: object) -> None:
    """Raise unless a method can take this on chunks. It needs no data, and so no pass."""
    kind = Kind(
        name,
        is_smooth=loss.is_smooth,
        is_of_rate=loss.is_of_rate,
        is_elastic_net=not isinstance(penalty, Ball | L0 | Separable),
    )
    if reason := _objection((_SUMMABLE,), kind):
        raise ValueError(f"Dask input {reason}. Call .compute() first if the data fit in memory.")


def _for_chunks(problem: Problem, penalty: kernels.Penalty, tol: float, seed: int) -> Solver:
    from fastlin.solvers.dask import outlying_rows  # only now, as Dask is optional

    if (precisions := outlying_rows.precisions_if_outlying(problem)) is None:
        return automatic(problem, penalty, tol, seed)
    return outlying_rows.ChunksWithoutOutlyingRows(problem, tol, seed, choose_freely, precisions)


def _for_other_penalty(task: Task) -> Solver:
    """The list of methods is for the elastic net, whose terms the compiled solvers can read."""
    problem, tol, seed = task.arguments
    if isinstance(task.penalty, FeatureCount):
        _require("the L0 penalty", (_SMOOTH, _CONVEX, _ONE_SCORE, _UNBOUNDED), ["auto"], task)
        return BestSubset(problem, tol, seed, automatic)
    _require("a penalty in Python", (_SMOOTH, _DEFINED_EVERYWHERE), ["auto", "prox_grad"], task)
    return custom_solver(problem, task.penalty, tol, seed)


def _require(subject: str, needs: tuple[_Need, ...], able: list[str], task: Task) -> None:
    if reason := _objection(needs, task.kind):
        raise ValueError(f"A fit with {subject} {reason}.")
    if task.kind.name not in able:
        raise ValueError(f"Solver {task.kind.name!r} cannot take {subject}; use one of {able}.")


def _check_name(name: str, problem: Problem, penalty: kernels.Penalty) -> None:
    if not isinstance(name, str) or name not in _NEEDS:
        raise ValueError(f"Unknown solver {name!r}; choose one of {list(_NEEDS)}.")
    if name == "auto":
        return
    kind = Task(name, problem, penalty, 0.0, 0).kind
    if reason := _objection(_NEEDS[name], kind):
        able = [other for other, needs in _NEEDS.items() if not _objection(needs, kind)]
        raise ValueError(f"Solver {name!r} {reason}; use one of {able}.")


def _objection(needs: tuple[_Need, ...], kind: Kind) -> str:
    return next((need.text for need in needs if not need.is_met(kind)), "")


class _Need(NamedTuple):
    text: str
    is_met: Callable[[Kind], bool]


_SMOOTH = _Need("needs a smooth loss", lambda kind: kind.is_smooth)
_CONVEX = _Need("needs a convex loss", lambda kind: kind.is_convex)
_PIECEWISE = _Need("needs a piecewise loss", lambda kind: kind.is_piecewise)
_ONE_SCORE = _Need("needs a loss of one score", lambda kind: not kind.is_multinomial)
_UNBOUNDED = _Need("takes no bounds", lambda kind: not kind.has_bounds)
_DEFINED_EVERYWHERE = _Need(
    "needs a loss that is finite for every score", lambda kind: not kind.is_of_rate
)
_FACTORABLE = _Need(
    f"takes an L1 penalty or bounds on at most {LARGEST_GRAM} coefficients",
    lambda kind: kind.has_smooth_penalty or kind.is_factorable,
)
_RIDGE = _Need(
    "needs a positive L2 penalty on every column, with no L1 penalty and no bounds",
    lambda kind: kind.is_ridge,
)
_SUMMABLE = _Need(
    "needs a smooth loss other than the noisy OR, with no penalty, L1, L2 or the elastic net, and "
    "solver='auto'",
    lambda kind: chunked.is_summable(kind) and not kind.is_named,
)
_NEEDS: dict[str, tuple[_Need, ...]] = {
    "auto": (),
    "cd": (_SMOOTH, _ONE_SCORE),
    "newton": (_SMOOTH, _FACTORABLE),
    "dual_cd": (_RIDGE, _CONVEX, _ONE_SCORE),
    "interior_point": (_PIECEWISE,),
    "quasi_newton": (_SMOOTH,),
    "prox_grad": (_SMOOTH, _DEFINED_EVERYWHERE),
    "sgd": (_ONE_SCORE, _UNBOUNDED, _CONVEX),
}
"""What each name asks of a problem. Some method of that name takes any problem that meets this."""
