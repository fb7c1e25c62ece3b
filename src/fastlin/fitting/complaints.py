"""Telling the caller why a finished fit is not the optimum."""

import itertools

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Indices
from fastlin.data.centring import NO_COLUMNS
from fastlin.fitting.results import Fit
from fastlin.objective import diagnosis
from fastlin.objective.certificate import may_be_unbounded
from fastlin.objective.iterate import Iterate
from fastlin.objective.layout import Layout
from fastlin.objective.problem import Problem
from fastlin.solvers.base import DEFAULT_MAX_ITER
from fastlin.solvers.precise.solver import Precise
from fastlin.solvers.routing import choose_solver
from fastlin.solvers.safeguard import Safeguard

MOST_NAMED_COLUMNS = 20  # in one message, so that it stays readable


def of_separation(
    solver: Safeguard, penalty: kernels.Penalty, found: Iterate, tol: float, layout: Layout
) -> str:
    """For a loss of labels. It is empty unless some columns separate the classes."""
    problem, is_bound = solver.fast.problem, found.kind == "duality"
    # A sample may be separable when all the rows are not, which their duality gap then proves.
    if problem.rows is not None and is_bound and found.gap <= tol * found.objective:
        return ""
    columns = diagnosis.columns_without_optimum(problem, penalty, found, solver.previous)
    # A fast solver's duality gap proves that an optimum exists.
    is_proven = is_bound and solver.name != Precise.name
    is_proven &= found.objective > max(found.gap, problem.floor)
    if not (len(columns) or is_proven or problem.offset is None):
        columns = _separating_columns_without_offset(problem, penalty)
    if not len(columns):
        return ""
    return (
        f"The classes show complete or quasi-complete separation by columns "
        f"{_listed(layout, columns)}, so no finite optimum exists and their coefficients are "
        "arbitrary. Add a penalty, or remove those columns."
    )


def of_missed_tolerance(fit: Fit, found: Iterate, tol: float, max_iter: int, layout: Layout) -> str:
    cause = "max_iter was reached" if fit.n_iter == max_iter else "progress stalled"
    complaint = (
        f"The fit did not converge: {cause} after {fit.n_iter} iterations, with a relative "
        f"gap of {fit.gap:.2e} against tol={tol:g}."
    )
    if found.suspects is not None and len(found.suspects):
        complaint += (
            f" Columns {_listed(layout, found.suspects)} are combinations of one another in nearly "
            "all their digits. Replace them with their differences, or remove some."
        )
    return complaint


def _separating_columns_without_offset(problem: Problem, penalty: kernels.Penalty) -> Indices:
    """Offsets do not change which columns separate the classes, but they hide that from a fit."""
    if not may_be_unbounded(problem, penalty):
        return NO_COLUMNS
    plain = type(problem)(problem.data, problem.loss, problem.targets, None)
    solver = Safeguard(choose_solver("auto", plain, penalty, plain.loss.default_tol, 0), None)
    separable_loss = diagnosis.separable_loss(plain, penalty)
    for found, _ in itertools.islice(solver.iterate(penalty, None), DEFAULT_MAX_ITER):
        if found.objective < separable_loss:
            break
    return diagnosis.columns_without_optimum(plain, penalty, found, solver.previous)


def _listed(layout: Layout, columns: Indices) -> str:
    named = layout.names(np.sort(columns[:MOST_NAMED_COLUMNS]))
    more = f" and {len(columns) - len(named)} more" if len(columns) > len(named) else ""
    return f"{named}{more}"
