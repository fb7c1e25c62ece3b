"""Telling the caller why a problem has no usable optimum."""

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

SMALLEST = 1 / LARGEST_MAGNITUDE
MOST_NAMED_COLUMNS = 20


def refuse_underflow(problem: Problem, penalty: kernels.Penalty, layout: Layout) -> None:
    """Tiny columns and targets vanish from sums of squares, which is right only by a penalty."""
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
    return 0.1 * float(problem.weights[problem.weights > 0].min())


def columns_without_optimum(
    problem: Problem, penalty: kernels.Penalty, found: Iterate, previous: Iterate | None
) -> Indices:
    """The free columns along which the loss falls for ever, the most important first."""
    if problem.loss.is_of_rate:
        is_free = (penalty.is_free()) & (penalty.upper == np.inf)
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


def separation(layout: Layout, columns: Indices) -> str:
    if not len(columns):
        return ""
    return (
        f"The classes show complete or quasi-complete separation by columns "
        f"{_listed(layout, columns)}, so no finite optimum exists and their coefficients are "
        "arbitrary. Add a penalty, or remove those columns."
    )


def near_dependence(layout: Layout, columns: Indices) -> str:
    if not len(columns):
        return ""
    return (
        f" Columns {_listed(layout, columns)} are combinations of one another in nearly all their "
        "digits. Replace them with their differences, or remove some."
    )


def _listed(layout: Layout, columns: Indices) -> str:
    named = layout.names(np.sort(columns[:MOST_NAMED_COLUMNS]))
    more = f" and {len(columns) - len(named)} more" if len(columns) > len(named) else ""
    return f"{named}{more}"
