"""Accelerated proximal gradient (FISTA), for a smooth loss plus any penalty with a proximal map.

Each step is a gradient step from an extrapolated point, and then the proximal map (Beck and
Teboulle, 2009). It works on centred columns of unit spread. The step length grows slowly and
backtracks, and the momentum restarts when it points uphill (O'Donoghue and Candès, 2015). Scores
are linear in the model, so one pass at the extrapolated point also gives the loss at the iterate.

It stops on the certificate's gap. Measuring that takes a pass, so it is done only when the steps
have become short enough to predict success, or after `STEPS_PER_GAP` steps.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.certificate import certify
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Point
from fastlin.solvers.base import Solver
from fastlin.solvers.basis import CentredBasis
from fastlin.solvers.line_search import OBJECTIVE_NOISE

STEPS_PER_GAP = 100  # at most, so that the gap adds little cost but progress is still reported
# The first gap is measured when sqrt(move * objective) is this many times the target. Later
# predictions use the ratio that was measured, in which this factor cancels.
FIRST_OPTIMISM = 30
RELAXATION = 0.85  # factor on the curvature bound after a good step, so that steps can grow again
BACKTRACKING = 2.5  # factor on that bound after a failed step, which undoes about six relaxations


class ProxGrad(Solver):
    name = "prox_grad"

    def _prox(
        self, penalty: kernels.Penalty, position: Floats, gradient: Floats, metric: Floats
    ) -> Floats:
        return penalty.prox(position, gradient, metric)

    def _certified(self, penalty: kernels.Penalty, point: Point) -> Iterate:
        target = self.target(point.loss + penalty.value(point.coef))
        return Iterate.at(point, penalty, *certify(self.problem, penalty, point, target, None)[:2])

    def _bends_little(self, start: Point, end: Point, allowed: float) -> bool:
        """The same test as on the losses, by the slopes, which keep their digits for longer.

        A convex loss ends above its tangent by no more than its slope has changed along the step.
        """
        if not (self.problem.loss.is_convex and end.loss <= 2 * start.loss):  # it may overflow
            return False
        return bool((end.slopes - start.slopes) @ (end.scores - start.scores) <= allowed)

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, basis = self.problem, CentredBasis(self.problem)
        point = ahead = self.starting_point(penalty, start)
        extended, diagonal = penalty.with_free(basis.n_outputs), basis.diagonal(point)
        position = ahead_position = basis.position(point)
        # `bound` times `diagonal` is taken to bound the Hessian, and t is FISTA's sequence.
        gradient, bound, t, gap_per_move = basis.gradient(ahead), 2.0, 1.0, 1.0
        objective = point.loss + penalty.value(point.coef)
        while True:
            for _ in range(STEPS_PER_GAP):
                new = self._prox(extended, ahead_position, gradient, bound * diagonal)
                step = new - ahead_position
                move = bound * float((step * diagonal) @ step) / 2
                is_uphill = (step * diagonal) @ (new - position) < 0
                next_t = 1.0 if is_uphill else (1 + math.sqrt(1 + 4 * t * t)) / 2
                momentum = 0.0 if is_uphill else (t - 1) / next_t
                next_position = new + momentum * (new - position)
                beyond = problem.evaluate_with_gradient(*basis.model(next_position))
                scores = (beyond.scores + momentum * point.scores) / (1 + momentum)
                reached = problem.point(*basis.model(new), scores) if momentum else beyond
                ceiling = ahead.loss * (1 + OBJECTIVE_NOISE) + float(gradient @ step) + move
                if not (reached.loss <= ceiling or self._bends_little(ahead, reached, move)):
                    bound *= BACKTRACKING
                    continue
                point, position, t = reached, new, next_t
                ahead, ahead_position, gradient = beyond, next_position, basis.gradient(beyond)
                # A move within rounding passes the test above by itself, and says nothing of the
                # bound.
                if move > OBJECTIVE_NOISE * objective:
                    bound *= RELAXATION
                # The gap falls about as the root of the move, at the ratio last measured.
                goal = self.target(objective) / math.sqrt(objective + 1e-300) * FIRST_OPTIMISM
                if gap_per_move * math.sqrt(move) <= goal:
                    break
            found = self._certified(penalty, point)
            yield found
            objective = found.objective
            gap = min(found.gap, objective)
            gap_per_move = FIRST_OPTIMISM * gap / math.sqrt(objective * move + 1e-300)
            if np.isinf(gap_per_move):
                gap_per_move = 1.0
