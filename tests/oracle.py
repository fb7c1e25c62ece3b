"""Answers that owe nothing to fastlin: objectives in NumPy, and optima from cvxpy."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import entr, expit

from fastlin import losses

# A new loss is one row here: its value in NumPy, and in cvxpy.
LOSSES = {
    losses.Squared(): (lambda y, z: (y - z) ** 2 / 2, lambda y, z: cp.square(y - z) / 2),
    losses.Logistic(): (
        lambda y, z: np.logaddexp(0, -y * z),
        lambda y, z: cp.logistic(-cp.multiply(y, z)),
    ),
}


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
    total = shares @ LOSSES[loss][1](y, scores)
    if l1.any():
        total += l1 / scale @ cp.abs(scaled)
    if l2.any():
        total += l2 / scale**2 @ cp.square(scaled) / 2
    lower, upper = (np.broadcast_to(side, p) for side in bounds or (-np.inf, np.inf))
    constraints = [
        sign * scaled[finite] <= sign * (limit * scale)[finite]
        for sign, limit in ((-1, lower), (1, upper))
        if (finite := np.isfinite(limit)).any()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cp.Problem(cp.Minimize(total), constraints).solve(
            cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
        )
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


def smooth_optimum(X, y, loss):
    """The unpenalised minimum by SciPy's BFGS, for data too tall for cvxpy."""
    design, value = np.column_stack([X / X.std(axis=0), np.ones(len(X))]), LOSSES[loss][0]

    def total_and_gradient(coef):
        scores = design @ coef
        slopes = (value(y, scores + 1e-5) - value(y, scores - 1e-5)) / 2e-5
        return value(y, scores).sum(), slopes @ design

    return minimize(total_and_gradient, np.zeros(design.shape[1]), jac=True).fun / len(y)
