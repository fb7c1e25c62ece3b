"""Finding the free columns that separate the classes, which leaves a fit with no optimum."""

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.hessian import Hessian
from fastlin.objective.certificate import MOST_PROJECTED
from fastlin.objective.multinomial import MultinomialProblem
from fastlin.objective.problem import Point, Problem

SATURATED_SLOPE = 1e-5  # a solver that chases separated rows leaves them far below this
NOTABLE_SHARE = 1e-3  # of the largest part of the separating direction, for unit columns


def separating_columns(problem: Problem, penalty: kernels.Penalty, point: Point) -> Indices:
    """The columns of a direction that improves some rows for ever and harms none, largest first.

    The candidate is the part of the fitted model that the unsaturated rows do not determine.
    """
    scales, counted = problem.data.scales, problem.weights > 0
    saturated = counted & (np.abs(point.slopes) < SATURATED_SLOPE * problem.weights)
    saturated &= problem.targets * point.scores > 0
    is_free = penalty.is_free() & (scales > 0)
    if penalty.lower is not None and penalty.upper is not None:
        is_free &= np.isinf(np.where(point.coef > 0, penalty.upper, penalty.lower))
    free = np.flatnonzero(is_free & (point.coef != 0))
    if not (saturated.any() and len(free)):
        return free[:0]

    design = problem.design if len(free) == len(scales) else problem.design.take_columns(free)
    direction, intercept = point.coef[free], point.intercept
    unsaturated = counted & ~saturated
    if unsaturated.any() and len(free) <= MOST_PROJECTED:
        hessian = Hessian(design, unsaturated / unsaturated.sum(), problem.fit_intercept)
        direction = _null_part(hessian, direction, scales[free])
        intercept = -float(hessian.means @ direction)
    margins = problem.targets * (design.multiply(direction) + intercept)
    if not _harms_none(problem, margins, 1.0, 1e-8):
        return free[:0]
    return free[notable(np.abs(direction) * scales[free])]


def columns_of_escape(
    problem: MultinomialProblem, penalty: kernels.Penalty, coef: Floats, intercept: Floats
) -> Indices:
    """The same for many classes, where the candidate is the fit's last step."""
    step = problem.table(np.where(penalty.is_free(), coef, 0.0))
    scores = problem.design.multiply_many(step) + intercept
    labels = problem.targets.astype(np.intp)
    margins = np.take_along_axis(scores, labels[:, None], 1) - scores
    if not _harms_none(problem, margins, 0.1, 1e-3):
        return np.empty(0, np.intp)
    return notable(np.ptp(step, axis=1) * problem.data.scales)


def _harms_none(problem: Problem, margins: Floats, least_gain: float, slack: float) -> bool:
    """The `slack` is relative to the largest gain, on a row of ordinary size."""
    counted, far = problem.weights > 0, problem.data.outlying_rows()
    gain = np.delete(margins, far, axis=0)[np.delete(counted, far)].max()
    return bool(gain > least_gain and margins[counted].min() > -slack * gain)


def notable(shares: Floats) -> Indices:
    order = np.argsort(-shares, kind="stable")
    return np.asarray(order[shares[order] > NOTABLE_SHARE * shares.max()])


def _null_part(hessian: Hessian, coef: Floats, scales: Floats) -> Floats:
    values, vectors = np.linalg.eigh(hessian.matrix / np.outer(scales, scales))
    null_space = vectors[:, values <= 1e-12 * max(values[-1], 1e-12)]
    part: Floats = null_space @ (null_space.T @ (coef * scales)) / scales
    return part
