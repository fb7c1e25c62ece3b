"""Accelerated proximal gradient (Beck and Teboulle, 2009), for any smooth loss and any penalty.

It works on centred columns of unit spread. The step length grows slowly and backtracks, and the
momentum restarts when it points uphill (O'Donoghue and Candès, 2015). Scores are linear in the
model, so one pass at the extrapolated point also gives the loss at the iterate.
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

STEPS_PER_GAP = 100  # at most; measuring the gap takes a pass, so small steps have to predict it
RELAXATION = 0.85  # of the curvature bound, after each step that it held for


class ProxGrad(Solver):
    name = "prox_grad"

    def _prox(
        self, penalty: kernels.Penalty, position: Floats, gradient: Floats, metric: Floats
    ) -> Floats:
        return penalty.prox(position, gradient, metric)

    def _certified(self, penalty: kernels.Penalty, point: Point) -> Iterate:
        target = self.target(point.loss + penalty.value(point.coef))
        return Iterate.at(point, penalty, *certify(self.problem, penalty, point, target, None)[:2])

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, basis = self.problem, CentredBasis(self.problem)
        point = ahead = self.starting_point(penalty, start)
        extended, diagonal = penalty.with_free(basis.n_outputs), basis.diagonal(point)
        position = ahead_position = basis.position(point)
        gradient, bound, age, gap_per_move = basis.gradient(ahead), 2.0, 1.0, 1.0
        objective = point.loss + penalty.value(point.coef)
        while True:
            for _ in range(STEPS_PER_GAP):
                new = self._prox(extended, ahead_position, gradient, bound * diagonal)
                step = new - ahead_position
                move = bound * float((step * diagonal) @ step) / 2
                is_uphill = (step * diagonal) @ (new - position) < 0
                next_age = 1.0 if is_uphill else (1 + math.sqrt(1 + 4 * age * age)) / 2
                momentum = 0.0 if is_uphill else (age - 1) / next_age
                next_position = new + momentum * (new - position)
                beyond = problem.evaluate_with_gradient(*basis.model(next_position))
                scores = (beyond.scores + momentum * point.scores) / (1 + momentum)
                reached = problem.point(*basis.model(new), scores) if momentum else beyond
                ceiling = ahead.loss * (1 + OBJECTIVE_NOISE) + float(gradient @ step) + move
                if not reached.loss <= ceiling:
                    bound *= 2.5
                    continue
                point, position, age = reached, new, next_age
                ahead, ahead_position, gradient = beyond, next_position, basis.gradient(beyond)
                if move > OBJECTIVE_NOISE * objective:  # else the test above could not have failed
                    bound *= RELAXATION
                if (
                    gap_per_move * math.sqrt(move)
                    <= self.target(objective) / math.sqrt(objective + 1e-300) * 30
                ):
                    break
            found = self._certified(penalty, point)
            yield found
            objective = found.objective
            gap_per_move = 30 * min(found.gap, objective) / math.sqrt(objective * move + 1e-300)
            if np.isinf(gap_per_move):
                gap_per_move = 1.0
