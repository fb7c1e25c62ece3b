"""Answers that owe nothing to fastlin: objectives in NumPy, and optima from cvxpy and SciPy."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from catalogue import ALL_LOSSES, NUMPY, penalty_row
from problems import regression, two_classes
from scipy.optimize import Bounds, minimize
from scipy.special import entr, expit, softmax
from threadpoolctl import ThreadpoolController

from fastlin import losses, penalties

# The convex losses that `problems.problem` draws data for, each as a function of y and the scores:
# in NumPy, and in cvxpy if that can express it.
LOSSES = {
    loss: (partial(row.formula, NUMPY), partial(row.formula, cp) if row.is_conic else None)
    for loss, row in ALL_LOSSES.items()
    if row.is_convex and row.draw in (regression, two_classes)
}
ELASTIC_NETS = penalties.L1, penalties.L2, penalties.ElasticNet
_POOLS = ThreadpoolController()


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def _feature_weights(penalty, n_columns):
    return np.ones(n_columns) if getattr(penalty, "weights", None) is None else penalty.weights


def strengths(penalty, n_columns):
    """The factors of each |w| and each w² / 2 in an elastic net."""
    if penalty is None:
        return np.zeros(n_columns), np.zeros(n_columns)
    weights = penalty.alpha * _feature_weights(penalty, n_columns)
    return weights * penalty.l1_ratio, weights * (1 - penalty.l1_ratio)


def penalty_value(penalty, coef, scale=1.0, f=NUMPY):
    """The penalty at coef / scale. For a ball, it is a value that must not exceed 1."""
    weights = _feature_weights(penalty, coef.shape[-1])
    return penalty_row(penalty).formula(f, penalty, weights / scale, weights / scale**2, coef)


def objective(X, y, loss, penalty, coef, intercept, sample_weight=None, offset=None, **_):
    X = X if sp.issparse(X) else dense(X).astype(np.longdouble)
    scores = X @ coef.T + intercept + (0 if offset is None else offset)
    mean_loss = np.average(ALL_LOSSES[loss].formula(NUMPY, y, scores), weights=sample_weight)
    return float(mean_loss + (0 if penalty_row(penalty).is_ball else penalty_value(penalty, coef)))


def minimum(expression, constraints=(), **options):
    problem = cp.Problem(cp.Minimize(expression), list(constraints))
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, **options)
    return problem.solution.opt_val


def optimum(X, y, loss, penalty, **options):
    """The objective at a feasible model, which is at or just above the true optimum.

    The options are those of `fastlin.solve`. A loss that is not convex also needs `start`, the
    fit from which to go downhill.
    """
    task = _Standardised(dense(X), y, loss, penalty, **options)
    if task.row.is_conic:
        return task.objective_at(*task.by_cvxpy(partial(task.row.formula, cp, y)))
    if penalty is None or type(penalty) in ELASTIC_NETS:
        return task.objective_at(*task.by_quasi_newton())
    return task.objective_at(*task.by_quadratic_models())


def smooth_optimum(X, y, loss, penalty=None, **options):
    """The same for a smooth loss and an elastic net, on data too large for cvxpy."""
    task = _Standardised(X, y, loss, penalty, **options)
    return task.objective_at(*task.by_quasi_newton())


class _Standardised:
    """A problem on columns of unit size, which the general solvers need to reach every digit."""

    def __init__(
        self, X, y, loss, penalty, sample_weight=None, offset=None, fit_intercept=True,
        bounds=None, start=None,
    ):  # fmt: skip
        n, p = X.shape
        self.y, self.row, self.penalty = y, ALL_LOSSES[loss], penalty
        self.objective = partial(
            objective, X, y, loss, penalty, sample_weight=sample_weight, offset=offset
        )
        self.shares = (
            np.ones(n) / n if sample_weight is None else sample_weight / sum(sample_weight)
        )
        self.offset, self.has_intercept = 0 if offset is None else offset, float(fit_intercept)
        self.shape = (y.max() + 1, p) if self.row.has_class_scores else (p,)
        self.lower, self.upper = (np.broadcast_to(side, p) for side in bounds or (-np.inf, np.inf))
        if self.row.is_nonnegative:
            self.lower = np.maximum(self.lower, 0)
        if sp.issparse(X):
            self.centre, self.scale, self.design = np.zeros(p), np.ones(p), X
        else:
            self.centre = X.mean(axis=0) * (fit_intercept and not self.row.is_nonnegative)
            self.scale = np.sqrt(((X - self.centre) ** 2).mean(axis=0))
            self.scale[self.scale < 1e-14 * np.abs(self.centre) + 1e-300] = 1
            self.design = (X - self.centre) / self.scale
        self.start = np.zeros(self.shape), np.zeros(self.shape[:-1])
        if start is not None:
            self.start = start.coef * self.scale, start.intercept + start.coef @ self.centre

    def scores(self, coef, intercept):
        return self.design @ coef.T + intercept * self.has_intercept + self.offset

    def objective_at(self, coef, intercept):
        """The objective in the user's units, once the model is moved back within its limits."""
        coef = np.clip(coef / self.scale, self.lower, self.upper)
        if penalty_row(self.penalty).is_ball:
            coef = coef / max(penalty_value(self.penalty, coef), 1)
        intercept = np.maximum(intercept, 0) if self.row.is_nonnegative else intercept
        shift = coef @ self.centre.astype(np.longdouble)
        return self.objective(coef, intercept * self.has_intercept - shift)

    def by_cvxpy(self, row_losses):
        coef, intercept = cp.Variable(self.shape), cp.Variable(self.shape[:-1])
        total = self.shares @ row_losses(self.scores(coef, intercept))
        size = penalty_value(self.penalty, coef, self.scale, cp)
        constraints = [
            sign * coef[..., finite] <= sign * (limit * self.scale)[finite]
            for sign, limit in ((-1, self.lower), (1, self.upper))
            if len(finite := np.flatnonzero(np.isfinite(limit)))
        ]
        if self.row.is_nonnegative:
            constraints.append(intercept >= 0)
        if penalty_row(self.penalty).is_ball:
            constraints.append(size <= 1)
        else:
            total += size
        try:
            minimum(total, constraints, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
        except cp.SolverError:  # it cannot always go that far
            minimum(total, constraints, tol_gap_abs=1e-7, tol_gap_rel=1e-7, tol_feas=1e-7)
        return coef.value, intercept.value

    def values(self, scores):
        return self.row.formula(NUMPY, self.y, scores)

    def slopes(self, scores):
        if self.row.has_class_scores:
            return softmax(scores, axis=1) - np.eye(self.shape[0])[self.y]
        return (self.values(scores + 1e-5) - self.values(scores - 1e-5)) / 2e-5

    def by_quadratic_models(self):
        """Proximal Newton steps, in which cvxpy sees the penalty and a parabola for each row."""
        model = self.start
        for _ in range(30):
            z = self.scores(*model)
            slopes = self.slopes(z)
            curvatures = np.maximum((self.slopes(z + 1e-3) - self.slopes(z - 1e-3)) / 2e-3, 1e-6)
            new = self.by_cvxpy(partial(_parabolas, z, slopes, curvatures))
            gain = self.objective_at(*model) - self.objective_at(*new)
            model = new if gain > 0 else model
            if gain < 1e-10:
                break
        return model

    def by_quasi_newton(self):
        """SciPy's L-BFGS-B on the positive and the negative part of each coefficient."""
        l1, l2 = strengths(self.penalty, self.shape[-1])
        l1, l2, size = l1 / self.scale, l2 / self.scale**2, np.prod(self.shape)

        def unpack(parts):
            plus, minus = parts[: 2 * size].reshape(2, *self.shape)
            return plus - minus, parts[2 * size :].reshape(self.shape[:-1]), plus + minus

        def pack(for_plus, for_minus, for_intercept):
            return np.append(
                [np.broadcast_to(part, self.shape) for part in (for_plus, for_minus)],
                np.broadcast_to(for_intercept, self.shape[:-1]),
            )

        def total_and_gradient(parts):
            coef, intercept, sizes = unpack(parts)
            scores = self.scores(coef, intercept)
            pulls = self.slopes(scores).T * self.shares
            gradient = pulls @ self.design + l2 * coef
            total = self.shares @ self.values(scores) + np.sum(l1 * sizes + l2 * coef**2 / 2)
            return total, pack(l1 + gradient, l1 - gradient, pulls.sum(-1) * self.has_intercept)

        lower, upper, pos = self.lower * self.scale, self.upper * self.scale, NUMPY.pos
        limits = Bounds(
            pack(pos(lower), pos(-upper), -np.inf), pack(pos(upper), pos(-lower), np.inf)
        )
        start = pack(pos(self.start[0]), pos(-self.start[0]), self.start[1])
        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 3000}
        # NumPy and SciPy each have a pool of BLAS threads, and the idle pool spins.
        with _POOLS.limit(limits=1):
            found = minimize(total_and_gradient, start, jac=True, bounds=limits, options=options)
        return unpack(found.x)[:2]


def _parabolas(centres, slopes, curvatures, scores):
    moves = scores - centres
    return cp.multiply(slopes, moves) + cp.multiply(curvatures / 2, cp.square(moves))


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


def optimum_with_huge_entries(X, y, loss, alpha=0.0):
    """The optimum with an L2 penalty, where a few entries are a billion times the others.

    Standardising such columns would hide their ordinary entries from cvxpy, so they stay as they
    are. Its cones for the logistic loss fail either way, so that loss gets Newton's method.
    """
    penalty = penalties.L2(alpha)
    if loss == losses.Logistic():
        return objective(X, y, loss, penalty, *_logistic_by_newton(X, y, alpha))
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    mean_loss = cp.mean(ALL_LOSSES[loss].formula(cp, y, X @ coef + intercept))
    minimum(mean_loss + penalty_value(penalty, coef, f=cp))
    return objective(X, y, loss, penalty, coef.value, intercept.value)


def _logistic_by_newton(X, y, alpha):
    signed = np.column_stack([X, np.ones(len(y))]) * y[:, None]
    ridge = np.append(np.full(X.shape[1], alpha * len(y)), 0)

    def total(model):
        return np.logaddexp(0, -signed @ model).sum() + ridge @ model**2 / 2

    model = np.zeros(len(ridge))
    for _ in range(150):  # a step raises the margin of a huge row by only about 1
        margins = signed @ model
        hessian = signed.T * (expit(margins) * expit(-margins)) @ signed + np.diag(ridge)
        step = np.linalg.solve(hessian, expit(-margins) @ signed - ridge * model)
        while total(model + step) > total(model) * (1 + 1e-14):
            step /= 2
        model += step
    return model[:-1], model[-1]
