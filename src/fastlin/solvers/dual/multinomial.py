"""Dual coordinate ascent for multinomial logistic regression with an L2 penalty.

The method is that of `solvers.dual.descent`. A row's dual variables are its probabilities of the
classes, less 1 for its label, and one step updates them all. It stops on the duality gap, and gives
up as soon as an iteration is slow or fails to halve that gap.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastlin import threads
from fastlin._core import kernels
from fastlin.objective.certificate import duality_gap
from fastlin.objective.iterate import Iterate
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.solvers.base import Solver
from fastlin.solvers.dual.descent import INTERCEPT_SHARE, MOST_SWEEPS_PER_GAP, is_too_slow
from fastlin.solvers.shuffling import shuffled


class MultinomialDualCD(Solver):
    """It needs the same L2 penalty on every column."""

    name = "dual_cd"
    problem: MultinomialProblem

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, design = self.problem, self.problem.design
        random = np.random.default_rng(self.seed)
        norms = problem.data.row_norms / penalty.strength
        intercept_norm = (
            INTERCEPT_SHARE * max(float(problem.weights @ norms), 1) * problem.fit_intercept
        )
        is_own = np.equal.outer(problem.targets, np.arange(problem.width))
        probs, coef = is_own.astype(np.float64), np.zeros(penalty.size)
        intercept = problem.null_intercept.copy()
        fixed = design.by_rows(), problem.targets, problem.weights, problem.offset, norms
        n_pieces = 1 + int(problem.width * design.pass_work / threads.LONGEST_BLOCK_WORK)
        # First guesses. Each measured gap then corrects the ratio that predicts the next one.
        objective, gap_per_gain = problem.null_point.loss / 2, 0.5
        last_gap = math.inf
        while True:
            gains: list[float] = []
            for _ in range(MOST_SWEEPS_PER_GAP):
                intercept -= intercept_norm * (problem.weights @ (probs - is_own))
                gain = 0.0
                for order in np.array_split(shuffled(random, design.n_rows), n_pieces):
                    threads.checkpoint()
                    model = probs, coef, intercept, 1 / penalty.strength, intercept_norm
                    gain += kernels.softmax_dual_sweep(*fixed, order, *model)
                if is_promising := gap_per_gain * gain <= self.target(objective):
                    break
                gains.append(gain)
                if is_too_slow(gains, self.target(objective), MOST_SWEEPS_PER_GAP):
                    break
            point = problem.evaluate(coef.copy(), intercept.copy())
            dual = problem.balanced_slopes(
                point, (problem.weights[:, None] * (probs - is_own)).ravel()
            )
            found = Iterate.at(
                point, penalty, duality_gap(problem, penalty, point, dual, problem.combine(dual))[0]
            )
            yield found
            if not (is_promising and gain > 0) or found.gap > last_gap / 2:
                return
            last_gap = found.gap
            objective, gap_per_gain = found.objective, min(found.gap / gain, 30 * gap_per_gain)
