"""Answers that owe nothing to fastlin: objectives in NumPy, and optima from cvxpy."""

import warnings
from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import entr, expit, log_ndtr

from fastlin import losses


def _both(formula):
    """A formula in terms of `pos`, `abs` and `square`, in NumPy and in cvxpy."""
    numpy = SimpleNamespace(
        pos=lambda v: np.maximum(v, 0), abs=np.abs, square=np.square, multiply=np.multiply
    )
    numpy.huber = lambda v, m: np.where(np.abs(v) < m, v**2, 2 * m * np.abs(v) - m**2)
    return partial(formula, numpy), partial(formula, cp)


# A new loss is one row here: its value in NumPy, and in cvxpy if that can express it.
LOSSES = {
    losses.Squared(): _both(lambda f, y, z: f.square(y - z) / 2),
    losses.Absolute(): _both(lambda f, y, z: f.abs(y - z)),
    losses.Quantile(0.2): _both(lambda f, y, z: 0.2 * f.pos(y - z) + 0.8 * f.pos(z - y)),
    losses.Huber(0.7): _both(lambda f, y, z: f.huber(y - z, 0.7) / 2),
    losses.EpsilonInsensitive(0.3): _both(lambda f, y, z: f.pos(f.abs(y - z) - 0.3)),
    losses.SquaredEpsilonInsensitive(0.3): _both(
        lambda f, y, z: f.square(f.pos(f.abs(y - z) - 0.3))
    ),
    losses.Hinge(): _both(lambda f, y, z: f.pos(1 - f.multiply(y, z))),
    losses.SquaredHinge(): _both(lambda f, y, z: f.square(f.pos(1 - f.multiply(y, z)))),
    losses.ModifiedHuber(): _both(lambda f, y, z: f.huber(f.pos(1 - f.multiply(y, z)), 2)),
    losses.Logistic(): (
        lambda y, z: np.logaddexp(0, -y * z),
        lambda y, z: cp.logistic(-cp.multiply(y, z)),
    ),
    losses.Probit(): (lambda y, z: -log_ndtr(np.float64(y * z)), None),
    losses.CLogLog(): (lambda y, z: _extreme_value(y, z), None),
    losses.LogLog(): (lambda y, z: _extreme_value(-y, -z), None),
}


def _extreme_value(y, z):
    rate = np.exp(np.minimum(z, 600))
    small = np.where(z < -30, -z, -np.log(-np.expm1(-np.clip(rate, 1e-20, 1))))
    return np.where(y < 0, rate, np.where(z > 0, -np.log1p(-np.exp(-np.maximum(rate, 1))), small))


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def strengths(penalty, n_columns):
    if penalty is None:
        return np.zeros(n_columns), np.zeros(n_columns)
    weights = penalty.alpha * (np.ones(n_columns) if penalty.weights is None else penalty.weights)
    return weights * penalty.l1_ratio, weights * (1 - penalty.l1_ratio)


def objective(X, y, loss, penalty, coef, intercept, sample_weight=None, offset=None, **_):
    X = X if sp.issparse(X) else dense(X).astype(np.longdouble)
    scores = X @ coef + intercept + (0 if offset is None else offset)
    l1, l2 = strengths(penalty, len(coef))
    mean_loss = np.average(LOSSES[loss][0](y, scores), weights=sample_weight)
    return float(mean_loss + l1 @ np.abs(coef) + l2 @ coef**2 / 2)


def minimum(expression, constraints=(), **options):
    problem = cp.Problem(cp.Minimize(expression), list(constraints))
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, **options)
    return problem.solution.opt_val


def optimum(X, y, loss, penalty, sample_weight=None, offset=None, fit_intercept=True, bounds=None):
    """The objective at cvxpy's solution, which is at or just above the true optimum."""
    X = dense(X)
    n, p = X.shape
    centre = X.mean(axis=0) * fit_intercept
    scale = np.sqrt(((X - centre) ** 2).mean(axis=0))
    scale[scale < 1e-14 * np.abs(centre) + 1e-300] = 1
    scaled, intercept = cp.Variable(p), cp.Variable()
    scores = (X - centre) / scale @ scaled + intercept * float(fit_intercept)
    if offset is not None:
        scores = scores + offset
    shares = np.ones(n) / n if sample_weight is None else sample_weight / np.sum(sample_weight)
    l1, l2 = strengths(penalty, p)
    lower, upper = (np.broadcast_to(side, p) for side in bounds or (-np.inf, np.inf))
    if LOSSES[loss][1] is None:
        design = np.column_stack([(X - centre) / scale, np.full(n, float(fit_intercept))])
        terms = [
            np.append(a, b)
            for a, b in (
                (l1 / scale, 0),
                (l2 / scale**2, 0),
                (lower * scale, -np.inf),
                (upper * scale, np.inf),
            )
        ]
        return _by_quasi_newton(
            design,
            lambda z: LOSSES[loss][0](y, z + (0 if offset is None else offset)),
            shares,
            *terms,
        )
    total = shares @ LOSSES[loss][1](y, scores)
    if l1.any():
        total += l1 / scale @ cp.abs(scaled)
    if l2.any():
        total += l2 / scale**2 @ cp.square(scaled) / 2
    constraints = [
        sign * scaled[finite] <= sign * (limit * scale)[finite]
        for sign, limit in ((-1, lower), (1, upper))
        if (finite := np.isfinite(limit)).any()
    ]
    try:
        minimum(total, constraints, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    except cp.SolverError:  # it cannot always go that far
        minimum(total, constraints, tol_gap_abs=1e-7, tol_gap_rel=1e-7, tol_feas=1e-7)
    coef = np.clip(scaled.value / scale, lower, upper)
    best_intercept = float(intercept.value) * fit_intercept - centre.astype(np.longdouble) @ coef
    return objective(X, y, loss, penalty, coef, best_intercept, sample_weight, offset)


def lower_bound(X, y, loss, penalty, coef, intercept):
    """The dual objective at the slopes of a nearly optimal model, for squared or logistic loss."""
    scores, (l1, l2) = X @ coef + intercept, strengths(penalty, len(coef))
    if loss.is_of_residual:
        dual = scores - y - np.mean(scores - y)
    else:
        dual = -y * expit(-y * scores)
        dual[y > 0] *= -dual[y < 0].sum() / dual[y > 0].sum()
    pulls = np.abs(dual @ X) / len(y)
    if l2.any():
        conjugate = np.sum(np.maximum(pulls - l1, 0) ** 2 / l2) / 2
    else:
        dual, conjugate = dual / max(1, np.max(pulls / l1)), 0
    if loss.is_of_residual:
        return -np.mean(dual * y + dual**2 / 2) - conjugate
    return np.mean(entr(-y * dual) + entr(1 + y * dual)) - conjugate


def _by_quasi_newton(design, value, shares, l1, l2, lower, upper):
    """SciPy's L-BFGS-B on the positive and the negative part of each coefficient."""

    def total_and_gradient(parts):
        plus, minus = np.split(parts, 2)
        coef, scores = plus - minus, design @ (plus - minus)
        slopes = (value(scores + 1e-5) - value(scores - 1e-5)) / 2e-5
        gradient = (shares * slopes) @ design + l2 * coef
        total = shares @ value(scores) + l1 @ (plus + minus) + l2 @ coef**2 / 2
        return total, np.append(l1 + gradient, l1 - gradient)

    limits = np.maximum([np.append(lower, -upper), np.append(upper, -lower)], 0)
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 3000}
    return minimize(total_and_gradient, limits[0], jac=True, bounds=limits.T, options=options).fun


def smooth_optimum(X, y, loss):
    """The unpenalised minimum, for data too tall for cvxpy."""
    design, zeros = np.column_stack([X / X.std(axis=0), np.ones(len(X))]), np.zeros(X.shape[1] + 1)
    shares = np.full(len(y), 1 / len(y))
    return _by_quasi_newton(
        design, partial(LOSSES[loss][0], y), shares, zeros, zeros, zeros - np.inf, zeros + np.inf
    )
