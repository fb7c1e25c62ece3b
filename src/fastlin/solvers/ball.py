"""Minimising the loss within a ball:

    minimise loss(w, b) subject to penalty(w) <= limit

for the L1 or L2 penalty of strength 1. `ProjectedGradient` is proximal gradient with a projection
onto the ball as its proximal step. `MultiplierSearch` solves the penalised problem instead, and
searches for the strength (the Lagrange multiplier) whose solution lies on the ball's surface.

Both stop on a gap from Lagrangian duality: for any multiplier, the penalised optimum minus
multiplier * limit is a lower bound on the constrained one.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.certificate import GapKind, certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import precise_point
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Chooser, Solver
from fastlin.solvers.first_order.proximal_gradient import ProxGrad
from fastlin.solvers.safeguard import Safeguard

MOST_INNER_ITERATIONS = 200  # per penalised fit; a guard, as an unfinished fit still gives a bound
INNER_TOL_DIVISOR = 20  # of tol, so that the penalised fits' gaps use up little of the final gap
WIDENING = 8.0  # factor on the multiplier, until the ball's surface lies between two solutions
MOST_PROJECTION_STEPS = 200  # Newton steps on the multiplier; only a guard against rounding


def project(
    unit: kernels.Penalty, limit: float, coef: Floats, gradient: Floats, metric: Floats
) -> tuple[Floats, float]:
    """The proximal step that ends in the ball, and its multiplier.

    Newton's method rises to the multiplier from below: in finitely many steps for L1 (Michelot,
    1986), and for L2 on the reciprocal of the norm, which is concave (Moré and Sorensen, 1983).
    """
    weights, multiplier = unit.weighted(1.0), 0.0
    for _ in range(MOST_PROJECTION_STEPS):
        new = unit.scaled(multiplier).prox(coef, gradient, metric)
        size = unit.value(new)
        if size <= limit * (1 + 1e-14):
            break
        used = np.flatnonzero(new * metric)
        if unit.has_kinks:
            multiplier += (size - limit) / float(np.sum(weights[used] ** 2 / metric[used]))
        else:
            normal, curvatures = (weights * new)[used], (metric + multiplier * weights)[used]
            multiplier += (
                2 * size * (math.sqrt(size / limit) - 1) / float(normal @ (normal / curvatures))
            )
    return new, multiplier


def _in_ball(
    point: Point, lower_bound: float, kind: GapKind, suspects: Indices | None = None
) -> Iterate:
    """The iterate for a feasible point, whose objective is its loss alone."""
    gap = min(max(point.loss - lower_bound, 0.0), point.loss)
    return Iterate(point.coef, point.intercept, point.loss, gap, kind, point, suspects=suspects)


class ProjectedGradient(ProxGrad):
    has_plain_objective = False

    def __init__(self, problem: Problem, tol: float, seed: int, limit: float) -> None:
        super().__init__(problem, tol, seed)
        self._limit, self._multiplier = limit, 0.0

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Check the Lagrangian for rounding errors, since the gap is the Lagrangian's."""
        return super().verified(penalty.scaled(self._multiplier), found, tol)

    def _prox(
        self, penalty: kernels.Penalty, position: Floats, gradient: Floats, metric: Floats
    ) -> Floats:
        new, self._multiplier = project(penalty, self._limit, position, gradient, metric)
        return new

    def _certified(self, penalty: kernels.Penalty, point: Point) -> Iterate:
        lagrangian = penalty.scaled(self._multiplier)
        gap, kind, _ = certify(self.problem, lagrangian, point, self.target(point.loss), None)
        slack = self._multiplier * self._limit - lagrangian.value(point.coef)
        return _in_ball(point, point.loss - gap - slack, kind)


class MultiplierSearch(Solver):
    """Brackets the multiplier, and then narrows the bracket by false position on its logarithm.

    Each iterate is the mixture of the latest solutions inside and outside the ball that is sure to
    be feasible.
    """

    has_plain_objective = False

    def __init__(
        self, problem: Problem, tol: float, seed: int, limit: float, choose: Chooser
    ) -> None:
        super().__init__(problem, tol, seed)
        self._limit, self._choose, self.name = limit, choose, "auto"

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """The lower bound comes from verified fits, but a mixture of two has its own rounding."""
        point = precise_point(self.problem, found.coef, found.intercept)
        return _in_ball(point, found.objective - found.gap, found.kind, found.suspects)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, limit = self.problem, self._limit
        multiplier = (problem.null_point.loss or 1.0) / limit / WIDENING
        solver = self._choose(
            problem, penalty.scaled(multiplier), self.tol / INNER_TOL_DIVISOR, self.seed
        )
        guarded = Safeguard(solver, self._choose)
        # The latest solution inside the ball (True) and outside it: the logarithm of its
        # multiplier, its penalty minus the limit, and its point.
        sides: dict[bool, tuple[float, float, Point]] = {}
        lower_bound, found, last_side, n_repeats = 0.0, start, None, 0
        kind: GapKind = "duality"
        while True:
            found = guarded.run(penalty.scaled(multiplier), found, MOST_INNER_ITERATIONS)
            self.name, point = guarded.name, solver.starting_point(penalty, found)
            if (bound := found.objective - found.gap - multiplier * limit) > lower_bound:
                lower_bound, kind = bound, found.kind
            size = penalty.value(found.coef)
            sides[size <= limit] = math.log(multiplier), size - limit, point
            n_repeats = n_repeats + 1 if last_side == (size <= limit) else 0
            last_side = size <= limit
            if len(sides) == 1:
                multiplier *= (1 / WIDENING if last_side else WIDENING) ** (1 + n_repeats // 2)
                if last_side:
                    yield _in_ball(point, lower_bound, kind, found.suspects)
                continue
            (inner_log, under, inner), (outer_log, over, outer) = sides[True], sides[False]
            share = under / (under - over)  # by convexity, this mixture is in the ball
            parts = [
                (getattr(inner, name), getattr(outer, name))
                for name in ("coef", "intercept", "scores")
            ]
            mixture = problem.point(*(a + share * (b - a) for a, b in parts))
            yield _in_ball(mixture, lower_bound, kind, found.suspects)
            # False position can stall by landing on the same side again and again. So move the
            # trial towards the other side, by a factor of 3 in the odds for each repeat.
            if n_repeats:
                odds = share / (1 - share) * (3.0 if last_side else 1 / 3) ** n_repeats
                share = (
                    min(max(odds / (1 + odds), share, 0.0), 0.5)
                    if last_side
                    else max(odds / (1 + odds), min(share, 0.5))
                )
            # Stay off the ends of the bracket, so that it always narrows.
            multiplier = math.exp(
                inner_log + min(max(share, 1e-3), 1 - 1e-3) * (outer_log - inner_log)
            )
