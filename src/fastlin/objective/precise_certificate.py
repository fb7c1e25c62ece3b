"""A duality gap that forgives no rounding, on the caller's own rows and columns.

A dual point u has to meet an equation for each coefficient on a smooth piece of the penalty. The
given one misses them by a little, which precise sums measure. A QR factor then gives the least
correction to u that meets them all, where each row's correction is counted in units of its room:
how far its value can move and surely stay feasible. If the correction has the length t in those
units, the corrected point, shrunk by a share of 2t, is feasible. By convexity, that costs the gap
about t times the objective.

The one exception is a free column that is a combination of the others up to the rounding of their
entries. It counts as exactly dependent.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.factor import ENTRY_ROUNDING, QR_PIVOT
from fastlin.objective import precise_sums as sums
from fastlin.objective.precise_sums import Rows, Sums
from fastlin.objective.problem import Problem

SMALL_MISS = 1e-9  # of a unit column's pull; a correction leaves no larger one near the optimum
QR_ERROR = 3  # times the rounding of the entries; what a factor leaves of a dependent column
MOST_ROUNDS = 5  # of adding the equations that a correction turns out to break

type Dual = Callable[[Problem], Floats]
"""Gives a block's part of a feasible dual point."""


class Verdict(NamedTuple):
    objective: float
    gap: float
    """It holds only if there are no `newcomers`."""
    newcomers: Indices
    """The places that were not chosen, but may have to move. The most urgent come first."""


def certify(
    rows: Rows,
    problem: Problem,
    penalty: kernels.Penalty,
    model: Floats,
    dual: Dual,
    chosen: Indices,
) -> Verdict:
    """`penalty` covers the whole model, and `chosen` includes every place that is in use."""
    found = rows.sum(functools.partial(_measure, model, dual, chosen), Sums.merged)
    (loss, loss_gap, slack_gap), squares = found.totals[:3].tolist(), found.totals[3:]
    objective, pulls = loss + penalty.value(model), -found.gradient.sum(axis=0)
    norms, local = np.sqrt(squares), penalty.take(chosen)

    shift = np.zeros(problem.design.n_columns) if problem.data.shift is None else problem.data.shift
    magnitudes = norms + np.outer(np.abs(np.append(shift, 0)), norms[-problem.width :]).ravel()
    coef, magnitudes = model[chosen], magnitudes[chosen]
    # After a correction of length t, each row's dual value is a mixture of its old value, a share
    # of up to 3t of zero for each class, and a share t of an end of its slack. The gap is convex,
    # and that of zero is at most the objective. So the gap rises by at most t times this price.
    price = 3 * problem.width * objective + slack_gap

    def corrected_gap(is_soft: AnyArray) -> tuple[float, float]:
        length, new = _correct(found.root, pulls[chosen], local, coef, magnitudes, is_soft)
        plain, factor, shrunken, _ = local.gaps(coef, -new, norms[chosen], 0.0, 0.0)
        return loss_gap + length * price + min(plain, shrunken + (1 - factor) * price), length

    gap, length = corrected_gap(np.zeros(len(chosen), bool))
    # A ridge charges for the square of a miss, which may be less than it costs to correct it.
    is_soft = min(length, SMALL_MISS) * squares[chosen] < local.ridge() * objective
    if is_soft.any():
        gap, length = min((gap, length), corrected_gap(is_soft))

    # The correction moves the other pulls by at most its length times their column's norm.
    low, high = penalty.subgradients(model)
    excess = np.maximum(low - pulls, pulls - high) / np.where(norms > 0, norms, 1.0)
    excess += min(length, 1.0) * (norms > 0)
    excess[chosen] = excess[-problem.width :] = 0
    newcomers = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 0)]
    return Verdict(objective, float(gap) if gap < objective else math.inf, newcomers)


def _measure(model: Floats, dual: Dual, chosen: Indices, problem: Problem, share: float) -> Sums:
    point, values = sums.point_at(problem, model), dual(problem)
    slack = problem.dual_slack(point)
    ends = [np.where(slack, side * slack, values) for side in (-1, 1)] if slack.any() else []
    slack_gap = sum(problem.loss_gap(point, end, 1.0) for end in ends)
    room = share * (np.abs(values) + slack).reshape(-1, problem.width)
    squares = [
        np.append(problem.design.combine(own, squared=True), own.sum())
        for own in np.ascontiguousarray(room.T) ** 2
    ]
    parts = share * np.array([point.loss, problem.loss_gap(point, values, 1.0), slack_gap])
    return Sums(
        np.append(parts, np.transpose(squares)),
        sums.gradient(problem, share * values),
        sums.root(problem, lambda run: problem.dual_moves(room[run], run), chosen),
    )


def _correct(
    root: Floats,
    pulls: Floats,
    penalty: kernels.Penalty,
    coef: Floats,
    magnitudes: Floats,
    is_soft: AnyArray,
) -> tuple[float, Floats]:
    """The length of the least correction that makes the pulls optimal, and the pulls after it.

    `magnitudes` are the columns' norms before centring. Pulls that are `is_soft` may be anything.
    """
    norms = np.linalg.norm(root, axis=0)
    units = np.where(norms > 0, norms, 1.0)
    root, (low, high) = root / units, penalty.subgradients(coef)
    is_tied, wanted = (low == high) & ~is_soft, np.clip(pulls, low, high)
    sizes, is_free = magnitudes / units, penalty.is_free()
    for _ in range(MOST_ROUNDS):
        tied = np.flatnonzero(is_tied)
        q, r, order = scipy.linalg.qr(root[:, tied], pivoting=True)
        rank = int(np.count_nonzero(np.abs(r.diagonal()) > QR_PIVOT))
        basis, triangle, turned = tied[order[:rank]], r[:rank, :rank], q.T @ root
        misses = (wanted - pulls)[basis]
        misses[np.abs(misses) <= ENTRY_ROUNDING * np.abs(wanted[basis])] = 0  # that of the penalty
        correction = scipy.linalg.solve_triangular(triangle, misses / units[basis], trans="T")
        corrected = pulls + correction @ turned[:rank] * units
        corrected[basis] = wanted[basis]

        parts = np.abs(scipy.linalg.solve_triangular(triangle, turned[:rank]))
        rounding = ENTRY_ROUNDING * (sizes + sizes[basis] @ parts)
        residuals = np.linalg.norm(turned[rank:], axis=0)
        is_dependent = residuals <= np.minimum(QR_ERROR * rounding, QR_PIVOT)
        forgiven = np.where(is_dependent & is_free, rounding, 0.0)
        optimal = np.clip(corrected, low, high)
        corrected = np.clip(optimal, corrected - forgiven * units, corrected + forgiven * units)
        is_broken = (corrected != optimal) & ~(is_tied | is_soft)
        if not is_broken.any():
            break
        is_tied |= is_broken
        wanted[is_broken] = optimal[is_broken]
    return float(np.linalg.norm(correction)), corrected
