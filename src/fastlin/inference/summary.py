"""Standard errors and tests for an unpenalised fit, from the observed information."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
import scipy.linalg

from fastlin.arrays import EPSILON, AnyArray, Floats
from fastlin.data.hessian import Hessian
from fastlin.objective.problem import Point, Problem

MOST_COLUMNS = 5000  # features; the covariance needs several dense matrices, of 200 MB each by then
OTHER_DATA = 1e-4  # share of the loss that a Newton step may gain; the fitted data leave far less
# In the scores; near the cube root of EPSILON, as suits a central difference.
DIFFERENCE_STEP = 1e-5


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A table of coefficients, with the intercept first. Print it.

    Attributes
    ----------
    names : list of str
    coef, std_error, statistic, p_value : arrays
        The statistic is t for least squares, and z for classes. The tests are two-sided.
    conf_int : array of shape (n_coefficients, 2)
    collinear : list of str
        The coefficients that the data cannot tell apart. Their errors and tests are NaN.
    log_likelihood, aic, bic : float
        The criteria count the independent coefficients, and not the variance of least squares.
    """

    names: list[str]
    coef: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_int: Floats
    confidence: float
    collinear: list[str]
    log_likelihood: float
    aic: float
    bic: float

    def __repr__(self) -> str:
        width, tail = max(map(len, self.names)), 50 * (1 - self.confidence)
        heads = "coef", "std error", "statistic", "p-value", f"{tail:g}%", f"{100 - tail:g}%"
        table = np.column_stack(
            [self.coef, self.std_error, self.statistic, self.p_value, self.conf_int]
        )
        lines = [" " * width + "".join(f"{head:>12}" for head in heads)]
        for name, row in zip(self.names, table, strict=True):
            lines.append(f"{name:<{width}}" + "".join(f"{value:12.4g}" for value in row))
        lines.append(
            f"log-likelihood {self.log_likelihood:.6g}, AIC {self.aic:.6g}, BIC {self.bic:.6g}"
        )
        if self.collinear:
            lines.append(f"Collinear, so not identified: {', '.join(self.collinear)}")
        return "\n".join(lines)


def summarise(
    problem: Problem,
    coef: Floats,
    intercept: float,
    names: list[str],
    total_weight: float,
    *,
    are_repeats: bool,
    sandwich: bool,
    confidence: float,
) -> Summary:
    """The table for this fit. `problem` has the weights divided by `total_weight`.

    With `are_repeats`, a row counts as often as its weight. Otherwise each row of positive weight
    is one observation.
    """
    if len(coef) > MOST_COLUMNS:
        raise ValueError(f"summary takes at most {MOST_COLUMNS} features; X has {len(coef)}.")
    problem.data.columns()  # which checks X
    point = problem.evaluate(coef, intercept - problem.intercept_shift(coef))
    root, is_identified, means = _inverse_root(problem, point)
    rank, is_normal = root.shape[1], problem.loss.is_quadratic
    # The residuals of an exact fit, as of a constant y, are no smaller than the rounding of y.
    rounding = EPSILON**2 * float(problem.weights @ problem.unshifted_targets**2)
    _refuse_other_data(problem, point, root, means, rounding)
    n = total_weight if are_repeats else int(np.count_nonzero(problem.weights))
    if is_normal and n <= rank:
        raise ValueError(f"summary needs more rows than the {rank} coefficients; it has {n:g}.")

    # The covariance of the intercept and the coefficients is rows @ middle @ rows.T.
    centre = means if problem.data.shift is None else means + problem.data.shift
    rows = np.vstack([root[-1] - centre @ root[:-1], root[:-1]])
    if sandwich:  # each row's own squared slope replaces the model's variance
        repeats = np.maximum(problem.weights * total_weight, 1e-300) if are_repeats else 1.0
        middle = _gram_in_basis(problem, point.slopes**2 / repeats, root, means)
    else:
        middle = np.eye(rank) * (2 * point.loss / (n - rank) if is_normal else 1 / total_weight)
    variances = np.maximum(((rows @ middle) * rows).sum(axis=1), rounding * (rows**2).sum(1) / n)

    shown = slice(0 if problem.fit_intercept else 1, None)
    values, names = np.append(intercept, coef)[shown], ["intercept", *names][shown]
    errors = np.where(is_identified, np.sqrt(variances), np.nan)[shown]
    freedom = n - rank if is_normal else math.inf
    with np.errstate(divide="ignore", invalid="ignore"):  # a y of zeros has errors of 0
        statistic = values / errors
        log_likelihood = (
            _normal_log_likelihood(problem.weights, point.loss, n, are_repeats)
            if is_normal
            else -total_weight * point.loss
        )
    reach = scipy.special.stdtrit(freedom, (1 + confidence) / 2) * errors
    return Summary(
        names, values, errors, statistic, 2 * scipy.special.stdtr(freedom, -np.abs(statistic)),
        np.column_stack([values - reach, values + reach]), confidence,
        [name for name, error in zip(names, errors, strict=True) if np.isnan(error)],
        log_likelihood, 2 * (rank - log_likelihood), rank * math.log(n) - 2 * log_likelihood,
    )  # fmt: skip


def _refuse_other_data(
    problem: Problem, point: Point, root: Floats, means: Floats, rounding: float
) -> None:
    """Raise if a Newton step would gain more than rounding, as on the fitted data it cannot."""
    slope = problem.slope_sum(point)
    step = np.append(problem.gradient(point) - slope * means, slope) @ root
    if step @ step > OTHER_DATA * point.loss + 1e4 * problem.floor + 100 * rounding:
        raise ValueError("summary needs the X, y and sample_weight that the model was fitted on.")


def _normal_log_likelihood(shares: Floats, loss: float, n: float, are_repeats: bool) -> float:
    """At the variance that maximises it. Weights that are precisions also scale the densities."""
    common = -n * (np.log(4 * math.pi * loss) + 1) / 2
    return float(common if are_repeats else common + np.log(n * shares[shares > 0]).sum() / 2)


def _gram_in_basis(problem: Problem, weights: Floats, root: Floats, means: Floats) -> Floats:
    """The weighted Gram matrix of [X, 1], in the coordinates that `_inverse_root` gives."""
    uncentred = np.vstack([root[:-1], root[-1] - means @ root[:-1]])
    return np.asarray(uncentred.T @ problem.design.gram(weights, (None,)) @ uncentred)


def _inverse_root(problem: Problem, point: Point) -> tuple[Floats, AnyArray, Floats]:
    """A root of the inverse Hessian, which coefficients are identified, and the columns' means.

    The root R has R R' equal to the inverse Hessian in w and then the score at the means. The flags
    have the intercept first. A coefficient is identified if no null vector of X moves it.
    """
    curvatures, p = point.curvatures, problem.design.n_columns
    if not problem.loss.is_convex:  # its kernel reports no negative curvatures
        ahead, behind = (
            problem.point(point.coef, 0.0, point.scores + h).slopes
            for h in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
        )
        curvatures = (ahead - behind) / (2 * DIFFERENCE_STEP)
    hessian = Hessian(problem.design, np.maximum(curvatures, 0), problem.fit_intercept)
    factor = hessian.factor(np.zeros(p))
    root = np.zeros((p + 1, factor.rank + problem.fit_intercept))
    inverse = scipy.linalg.solve_triangular(factor.triangle, np.eye(factor.rank))
    root[factor.kept, : factor.rank] = inverse * factor.inverse_scales[factor.kept, None]
    root[-1, factor.rank :] = hessian.total**-0.5
    # A Gram matrix takes no negative weights, so those rows' part is subtracted afterwards.
    if curvatures.min() < 0:
        lost = _gram_in_basis(problem, np.maximum(-curvatures, 0), root, hessian.means)
        root = root @ np.linalg.inv(np.linalg.cholesky(np.eye(len(lost)) - lost)).T
    null, is_live = factor.null_space(), factor.inverse_scales > 0
    centre = hessian.means if problem.data.shift is None else hessian.means + problem.data.shift
    moves_intercept = (
        np.abs(centre @ null) > 1e-8 * (np.abs(centre) @ np.abs(null))
    ).any() or centre[~is_live].any()
    return root, np.append(not moves_intercept, is_live & ~null.any(axis=1)), hessian.means
