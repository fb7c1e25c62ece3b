"""Moving in the targets that are so far out that their loss would swamp the tolerance.

A relative gap means little if one absurd y makes up nearly all of the objective. Where the loss is
a straight line, moving that y closer lowers the objective by a constant and keeps the optimum,
unless the row's score gets as far out.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.objective.iterate import Iterate
from fastlin.objective.problem import Problem

FAR = 1e3  # times the typical distance from the median; it costs the objective three digits at most
SAMPLED_ROWS = 1000  # enough for a rough median
REACHED = 0.5  # of a clipped target; a score that gets this far may have been held back by it


class Clipping(NamedTuple):
    problem: Problem
    targets: Floats
    """As they were."""
    loss: float
    """What clipping took off the objective."""

    def is_reached(self, found: Iterate) -> bool:
        problem = self.problem
        rows = (self.targets != problem.targets) & (problem.weights > 0)
        scores = problem.evaluate(found.coef, found.intercept).scores
        return bool((scores[rows] / problem.targets[rows] > REACHED).any())

    def undo(self) -> None:
        self.problem.set_targets(self.targets)


def clip(problem: Problem) -> Clipping | None:
    """Clip the problem's far targets, if it has any and its loss has straight tails."""
    kernel, targets = problem.kernel, problem.targets
    if not isinstance(kernel, kernels.Piecewise) or kernel.is_of_margin or kernel.upper == math.inf:
        return None
    middle = 0.0 if problem.fit_intercept else float(np.median(targets))
    sizes = np.abs(targets - middle)
    sample = sizes[:: 1 + len(sizes) // SAMPLED_ROWS]
    typical = float(np.median(sample[sample > 0])) if sample.any() else math.inf
    limit = FAR * max(typical, kernel.epsilon, kernel.smoothing * kernel.upper) + 2 * abs(middle)
    if sizes.max() <= limit:
        return None
    problem.set_targets(np.clip(targets, -limit, limit))
    excess = targets - problem.targets
    loss = problem.weights @ np.maximum(-kernel.lower * excess, -kernel.upper * excess)
    return Clipping(problem, targets, float(loss))
