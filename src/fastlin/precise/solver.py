"""The outer loop of the precise solver: a working set, which grows until the gap is proven."""

import math
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.precise import interior_point, newton
from fastlin.precise import rows as sums
from fastlin.precise.certificate import certify
from fastlin.precise.newton import Candidate
from fastlin.precise.rows import InMemory, Rows
from fastlin.problem import Problem
from fastlin.solvers.base import Iterate, Solver

FEWEST_NEWCOMERS = 100  # a factor of so many columns costs no more than the passes around it
LARGEST_FACTOR = 3000  # coefficients; the active-set method keeps a few matrices of 72 MB
PATIENCE = 12  # candidates in a row that do not halve the gap


def work_per_step(problem: Problem, penalty: kernels.Penalty, coef: Floats) -> float:
    """The multiply-adds of a QR factor, on the coefficients that a fit from `coef` starts with."""
    size = len(_smooth_places(penalty, coef)) + min(FEWEST_NEWCOMERS, len(coef))
    size = min(size, len(coef)) + problem.width
    return (
        (len(problem.weights) * problem.width + size) * size**2
        if size <= LARGEST_FACTOR
        else math.inf
    )


def _smooth_places(penalty: kernels.Penalty, coef: Floats) -> Indices:
    low, high = penalty.subgradients(coef)
    return np.flatnonzero(low == high)


class Precise(Solver):
    name = "precise"

    def __init__(self, problem: Problem, tol: float, seed: int, rows: Rows | None = None) -> None:
        """Given `rows`, it solves on those, in the coordinates of `problem`."""
        super().__init__(problem, tol, seed)
        self._is_in_memory = rows is None
        self._rows = InMemory(problem) if rows is None else rows

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        problem, extended = self.problem, penalty.with_free(self.problem.width)
        null = Iterate.at(self.starting_point(penalty, None), penalty, math.inf)
        # A solver that rounding has misled may end anywhere, even at NaN.
        first = start if start is not None and start.objective <= null.objective else null
        model = np.append(first.coef, first.intercept)
        is_live = np.append(problem.scales > 0, np.full(problem.width, problem.fit_intercept))
        chosen = np.flatnonzero(is_live)
        if len(chosen) > 2 * FEWEST_NEWCOMERS:
            chosen = np.intersect1d(chosen, _smooth_places(extended, model))
        chosen = chosen if len(chosen) else np.zeros(1, np.intp)

        best, least, floor, n_idle = model, math.inf, 0.0, 0  # the optimum is from floor to least
        candidates, point = self._candidates(extended, model, chosen), None
        while n_idle < PATIENCE and (candidate := next(candidates, None)) is not None:
            objective, gap, newcomers = certify(
                self._rows, problem, extended, candidate.model, candidate.dual, chosen
            )
            last_gap = least - floor
            if objective <= least:
                best, least = candidate.model, objective
                # Whoever goes on from here should not round the scores again.
                point = sums.point_at(problem, best) if self._is_in_memory else None
            if not problem.loss.is_convex:
                gap = max(candidate.decrease, 0.0)
            room = min(max(len(chosen), FEWEST_NEWCOMERS), LARGEST_FACTOR - len(chosen))
            if not len(newcomers):
                floor = max(floor, objective - gap)
            elif room > 0:
                # Columns that were nearly in use stay, so the set only grows and cannot cycle.
                chosen, n_idle = np.union1d(chosen, newcomers[:room]), -1
                candidates = self._candidates(extended, best, chosen)
            n_idle = 0 if least - floor < last_gap / 2 else n_idle + 1
            yield Iterate(
                *sums.split(problem, best),
                least,
                max(least - floor, 0.0),
                "duality" if problem.loss.is_convex else "decrement",
                point,
            )

    def _candidates(
        self, penalty: kernels.Penalty, model: Floats, chosen: Indices
    ) -> Iterator[Candidate]:
        if isinstance(self.problem.kernel, kernels.Piecewise) and self._is_in_memory:
            return interior_point.candidates(self.problem, penalty, model, chosen, self.target)
        return newton.candidates(self._rows, penalty, model, chosen, self.target)
