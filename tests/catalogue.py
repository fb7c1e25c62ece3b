"""What each loss and penalty means, and what each solver needs, written from the documentation.

Nothing here asks fastlin about itself. A new loss, penalty or solver is one row in its table, and
test_optimum.py then combines it with all the others, on every kind of data.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from problems import causes, counts, many_classes, regression, two_classes
from scipy.special import log_ndtr, logsumexp, xlogy

from fastlin import losses, penalties

# NumPy under cvxpy's names. A formula takes either one as `f`, and so is written once.
NUMPY = SimpleNamespace(
    abs=np.abs,
    exp=np.exp,
    huber=lambda v, m: np.where(np.abs(v) < m, v**2, 2 * m * np.abs(v) - m**2),
    log_sum_exp=logsumexp,
    logistic=partial(np.logaddexp, 0),
    multiply=np.multiply,
    pos=partial(np.maximum, 0),
    square=np.square,
    sum=np.sum,
)


@dataclass(frozen=True)
class PoissonInPython(losses.Custom):
    """Half the deviance, as a user would write it."""

    def derivatives(self, y, z):
        return np.exp(z) - y * z - y + xlogy(y, y), np.exp(z) - y, np.exp(z)


class L1InPython(penalties.Separable):
    def value(self, coef):
        return np.abs(coef)

    def prox(self, coef, steps):
        return coef - np.clip(coef, -steps, steps)


class LossRow(NamedTuple):
    draw: Callable  # (n_rows, n_columns, seed) -> X, y
    formula: Callable  # (f, y, scores) -> the loss of each row
    is_smooth: bool = True
    is_piecewise: bool = False  # it is linear or quadratic on each side of its joints
    is_convex: bool = True
    is_conic: bool = True  # cvxpy can express it
    is_nonnegative: bool = False  # X, the coefficients, the intercept and the offset are all >= 0
    has_class_scores: bool = False  # a row has a score for each class


def _extreme_value(y, z):
    rate = np.exp(np.minimum(z, 600))
    small = np.where(z < -30, -z, -np.log(-np.expm1(-np.clip(rate, 1e-20, 1))))
    return np.where(y < 0, rate, np.where(z > 0, -np.log1p(-np.exp(-np.maximum(rate, 1))), small))


def _multinomial(f, y, z):
    return f.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y]


def _noisy_or(f, y, z):
    # A negative row costs its score, which may be 0. Adding 1 keeps its unused logarithm finite.
    log = cp.log if f is cp else np.log
    return f.multiply(1 - y, z) - f.multiply(y, log(1 - f.exp(-(z + 1 - y))))


def _shortfall(f, y, z):
    return f.pos(1 - f.multiply(y, z))


_kinked = partial(LossRow, is_smooth=False, is_piecewise=True)
_piecewise = partial(LossRow, is_piecewise=True)
_link = partial(LossRow, two_classes, is_conic=False)

ALL_LOSSES = {
    losses.Squared(): LossRow(regression, lambda f, y, z: f.square(y - z) / 2),
    losses.Absolute(): _kinked(regression, lambda f, y, z: f.abs(y - z)),
    losses.Quantile(0.2): _kinked(
        regression, lambda f, y, z: 0.2 * f.pos(y - z) + 0.8 * f.pos(z - y)
    ),
    losses.Huber(0.7): _piecewise(regression, lambda f, y, z: f.huber(y - z, 0.7) / 2),
    losses.EpsilonInsensitive(0.3): _kinked(regression, lambda f, y, z: f.pos(f.abs(y - z) - 0.3)),
    losses.SquaredEpsilonInsensitive(0.3): _piecewise(
        regression, lambda f, y, z: f.square(f.pos(f.abs(y - z) - 0.3))
    ),
    losses.Hinge(): _kinked(two_classes, _shortfall),
    losses.SquaredHinge(): _piecewise(two_classes, lambda f, y, z: f.square(_shortfall(f, y, z))),
    losses.ModifiedHuber(): _piecewise(
        two_classes, lambda f, y, z: f.huber(_shortfall(f, y, z), 2)
    ),
    losses.Logistic(): LossRow(two_classes, lambda f, y, z: f.logistic(-f.multiply(y, z))),
    losses.Probit(): _link(lambda f, y, z: -log_ndtr(np.float64(y * z))),
    losses.CLogLog(): _link(lambda f, y, z: _extreme_value(y, z)),
    losses.LogLog(): _link(lambda f, y, z: _extreme_value(-y, -z)),
    losses.Cauchit(): _link(
        lambda f, y, z: -np.log(np.arctan2(1, -y * z) / np.pi), is_convex=False
    ),
    losses.Multinomial(): LossRow(many_classes, _multinomial, has_class_scores=True),
    losses.NoisyOr(): LossRow(causes, _noisy_or, is_nonnegative=True),
    PoissonInPython(): LossRow(
        counts, lambda f, y, z: f.exp(z) - f.multiply(y, z) - y + xlogy(y, y)
    ),
}

# What a solver or a penalty may need of a problem, in the words with which fastlin refuses.
SMOOTH = "needs a smooth loss"
CONVEX = "needs a convex loss"
PIECEWISE = "needs a piecewise loss"
ONE_SCORE = "needs a loss of one score"
ANY_SCORE = "needs a loss that is finite for every score"
NO_BOUNDS = "takes no bounds"
NO_BALL = "cannot keep to a ball"
RIDGE = "needs a positive L2 penalty on every column, with no L1 penalty and no bounds"

SOLVER_NEEDS = {
    "auto": [],
    "cd": [SMOOTH, ONE_SCORE],
    "newton": [SMOOTH],
    "dual_cd": [RIDGE, CONVEX, ONE_SCORE],
    "interior_point": [PIECEWISE],
    "quasi_newton": [SMOOTH],
    "prox_grad": [SMOOTH, ANY_SCORE],
    "sgd": [CONVEX, ONE_SCORE, NO_BOUNDS, NO_BALL],
}


class PenaltyRow(NamedTuple):
    make: Callable  # a partial of the penalty's class, which still takes `weights`
    # (f, penalty, l1_factors, l2_factors, coef) -> the penalty's value, or for a ball a value
    # that must not exceed 1. The factors are those of each |coef| and each coef².
    formula: Callable
    is_ridge: bool = False
    is_ball: bool = False
    needs: tuple = ()
    solvers: tuple = tuple(SOLVER_NEEDS)


def _l1(f, penalty, l1_factors, l2_factors, coef):
    return penalty.alpha * f.sum(f.abs(coef) @ l1_factors)


def _l2(f, penalty, l1_factors, l2_factors, coef):
    return penalty.alpha * f.sum(f.square(coef) @ l2_factors) / 2


def _elastic_net(f, penalty, *more):
    parts = (penalty.l1_ratio, _l1), (1 - penalty.l1_ratio, _l2)
    return sum(share * part(f, penalty, *more) for share, part in parts if share)


def _l1_ball(f, ball, l1_factors, l2_factors, coef):
    return f.sum(f.abs(coef) @ l1_factors) / ball.radius


def _l2_ball(f, ball, l1_factors, l2_factors, coef):
    return f.sum(f.square(coef) @ l2_factors) / ball.radius**2


ALL_PENALTIES = {
    "none": PenaltyRow(lambda weights=None: None, lambda *_: 0),
    "l1": PenaltyRow(partial(penalties.L1, 0.02), _l1),
    "l2": PenaltyRow(partial(penalties.L2, 0.05), _l2, is_ridge=True),
    "elastic_net": PenaltyRow(partial(penalties.ElasticNet, 0.04, 0.6), _elastic_net),
    "l1_ball": PenaltyRow(partial(penalties.L1Ball, 0.8), _l1_ball, is_ball=True),
    "l2_ball": PenaltyRow(partial(penalties.L2Ball, 0.3), _l2_ball, is_ridge=True, is_ball=True),
    "python": PenaltyRow(
        partial(L1InPython, 0.03),
        _l1,
        needs=(SMOOTH, ANY_SCORE),
        solvers=("auto", "prox_grad"),
    ),
}
_ROW_OF_CLASS = {type(row.make()): row for row in ALL_PENALTIES.values()}


def penalty_row(penalty):
    return _ROW_OF_CLASS[type(penalty)]


def refusals(loss, penalty, solver="auto", bounds=None):
    """A pattern for each reason to refuse this problem. With no reason, the fit must succeed."""
    of_loss, of_penalty = ALL_LOSSES[loss], penalty_row(penalty)
    weights = getattr(penalty, "weights", None)
    is_unbounded = bounds is None and not of_loss.is_nonnegative
    is_ridge = of_penalty.is_ridge or (
        type(penalty) is penalties.ElasticNet and not penalty.l1_ratio
    )
    is_met = {
        SMOOTH: of_loss.is_smooth,
        CONVEX: of_loss.is_convex,
        PIECEWISE: of_loss.is_piecewise,
        ONE_SCORE: not of_loss.has_class_scores,
        ANY_SCORE: not of_loss.is_nonnegative,
        NO_BOUNDS: is_unbounded,
        NO_BALL: not of_penalty.is_ball,
        RIDGE: is_ridge and is_unbounded and (weights is None or min(weights) > 0),
    }
    reasons = [f"Solver '{solver}' {need}" for need in SOLVER_NEEDS[solver] if not is_met[need]]
    reasons += [f"penalty.* {need}" for need in of_penalty.needs if not is_met[need]]
    if solver not in of_penalty.solvers:
        able = re.escape(str(list(of_penalty.solvers)))
        reasons.append(f"Solver '{solver}' cannot take .*; use one of {able}")
    if of_penalty.is_ball and not (of_loss.is_convex and bounds is None):
        reasons.append("A ball needs a convex loss, and cannot be combined with bounds")
    return reasons
