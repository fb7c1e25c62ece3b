"""Finding out why a problem has no usable optimum."""

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.data.centring import NO_COLUMNS
from fastlin.data.checks import LARGEST_MAGNITUDE
from fastlin.objective.certificate import may_be_unbounded
from fastlin.objective.iterate import Iterate
from fastlin.objective.layout import Layout
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Problem
from fastlin.objective.separation import columns_of_escape, notable, separating_columns

SMALLEST = 1 / LARGEST_MAGNITUDE  # of a column or a target, so that sums of squares keep its digits
# Each loss of the margin is larger than this for a row on the wrong side of the boundary.
LEAST_LOSS_OF_ERROR = 0.1


def refuse_underflow(problem: Problem, penalty: kernels.Penalty, layout: Layout) -> None:
    """Tiny values vanish from sums of squares. That is harmless only for a penalised column."""
    if problem.null_point.loss < SMALLEST and problem.loss.is_of_residual:
        size = np.abs(problem.targets[problem.weights > 0]).max()
        if 0 < size < SMALLEST:
            raise ValueError(f"y is too small to square safely (below {SMALLEST:g}); rescale it.")
    if len(tiny := problem.data.underflowing_columns()):
        strengths = penalty.weighted(penalty.strength)[:: np.size(problem.null_intercept)]
        if len(columns := tiny[strengths[tiny] < SMALLEST]):
            raise ValueError(
                f"Column {layout.names(columns)[0]!r} of X is too small to square "
                f"safely (it varies by less than {SMALLEST:g}); rescale it."
            )


def separable_loss(problem: Problem, penalty: kernels.Penalty) -> float:
    """An unpenalised loss below this puts every row on its own side, which proves separation."""
    is_plain = not penalty.strength and penalty.lower is None and problem.offset is None
    if not (problem.loss.is_of_margin and is_plain):
        return -1.0
    return LEAST_LOSS_OF_ERROR * problem.lightest_weight()


def columns_without_optimum(
    problem: Problem, penalty: kernels.Penalty, found: Iterate, previous: Iterate | None
) -> Indices:
    """The free columns along which the loss falls for ever, the most important first."""
    if problem.loss.is_of_rate:
        is_free = penalty.is_free() & (penalty.upper == np.inf)
        is_seen_negative = problem.combine(problem.weights * (problem.targets < 0)) > 0
        return np.flatnonzero(is_free & ~is_seen_negative & (found.coef > 0))
    if found.objective < separable_loss(problem, penalty):
        sizes = np.abs(found.coef).reshape(problem.design.n_columns, -1).max(axis=1)
        return notable(sizes * problem.data.scales)
    if not may_be_unbounded(problem, penalty):
        return NO_COLUMNS
    if not isinstance(problem, MultinomialProblem):
        point = found.point or problem.evaluate(found.coef, found.intercept)
        return separating_columns(problem, penalty, point)
    if previous is None:
        return NO_COLUMNS
    step = found.coef - previous.coef, found.intercept - previous.intercept
    return columns_of_escape(problem, penalty, *step)
