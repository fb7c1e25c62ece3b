"""The outer loop of the precise solver: a working set, which grows until the gap is proven."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.data.factor import QR_PIVOT
from fastlin.objective import precise_sums as sums
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_certificate import Dual, certify
from fastlin.objective.precise_sums import InMemory, Rows
from fastlin.objective.problem import Point, Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.precise import interior_point, newton
from fastlin.solvers.precise.newton import Candidate

FEWEST_NEWCOMERS = 100  # a factor of so many columns costs no more than the passes around it
LARGEST_FACTOR = 3000  # coefficients; the active-set method keeps a few matrices of 72 MB
COARSE = 1e-3  # of the largest term of a score; the rounding of larger ones is what counts
SMALL_GAP = 1e-3  # relative; rounding the coefficients explains no larger one
QUICK_STEPS = 5  # of Newton's method; the interior point method costs as much as fifty
POLISHING_CANDIDATES = 4  # two iterations of the interior point method, which gives two each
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
        first = self._trusted(penalty, start)
        model = np.append(first.coef, first.intercept)
        is_live = np.append(problem.scales > 0, np.full(problem.width, problem.fit_intercept))
        chosen = np.flatnonzero(is_live)
        if len(chosen) > 2 * FEWEST_NEWCOMERS:
            chosen = np.intersect1d(chosen, _smooth_places(extended, model))
        chosen = chosen if len(chosen) else np.zeros(1, np.intp)

        best, least = model, self._objective(extended, model)
        floor, n_idle = 0.0, 0  # the optimum is from `floor` to `least`
        dual: Dual | None = None  # the one that proves `floor`
        candidates = self._candidates(extended, model, chosen)
        while n_idle < PATIENCE and (candidate := next(candidates, None)) is not None:
            objective, gap, newcomers = certify(
                self._rows, problem, extended, candidate.model, candidate.dual, chosen
            )
            last_gap = least - floor
            if objective <= least:
                best, least = candidate.model, objective
            if not problem.loss.is_convex:
                gap = max(candidate.decrease, 0.0)
            room = min(max(len(chosen), FEWEST_NEWCOMERS), LARGEST_FACTOR - len(chosen))
            if not len(newcomers):
                if objective - gap > floor:
                    floor, dual = objective - gap, candidate.dual
            elif room > 0:
                # Columns that were nearly in use stay, so the set only grows and cannot cycle.
                chosen, n_idle = np.union1d(chosen, newcomers[:room]), -1
                candidates = self._candidates(extended, best, chosen)
            n_idle = 0 if least - floor < last_gap / 2 else n_idle + 1
            if n_idle == PATIENCE // 2 and least - floor < SMALL_GAP * least:
                best, least = self._polished(extended, best, least, chosen)
            yield Iterate(
                *sums.split(problem, best),
                least,
                max(least - floor, 0.0),
                "duality" if problem.loss.is_convex else "decrement",
                self._point(best, dual) if self._is_in_memory else None,
            )

    def _point(self, model: Floats, dual: Dual | None) -> Point:
        """With precise scores, which whoever goes on from here should not round again."""
        point = sums.point_at(self.problem, model)
        if dual is not None and not self.problem.loss.is_smooth:
            point.slopes = dual(self.problem)  # at a kink, only the dual point knows the slope
        return point

    def _trusted(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterate:
        """The start, or the null model. A solver that rounding has misled may end anywhere."""
        null = Iterate.at(self.starting_point(penalty, None), penalty, math.inf)
        if start is None or not start.objective <= null.objective:
            return null
        size = np.abs(self.problem.targets).max() + np.abs(null.coef) @ self.problem.scales
        return start if np.abs(start.coef) @ self.problem.scales * QR_PIVOT <= size else null

    def _objective(self, penalty: kernels.Penalty, model: Floats) -> float:
        loss: float = self._rows.sum(functools.partial(sums.loss, model), operator.add)
        return loss + penalty.value(model)

    def _polished(
        self, penalty: kernels.Penalty, model: Floats, objective: float, chosen: Indices
    ) -> tuple[Floats, float]:
        """Let the other coefficients make up for the rounding of those that cancel.

        At a kink, that rounding can cost more than the tolerance.
        """
        terms = np.abs(model) * np.append(self.problem.scales, np.zeros(self.problem.width))
        fine = chosen[terms[chosen] < COARSE * terms.max()]
        if not len(fine):
            return model, objective
        candidates = self._candidates(penalty, model, fine)
        for candidate in itertools.islice(candidates, POLISHING_CANDIDATES):
            if (own := self._objective(penalty, candidate.model)) < objective:
                model, objective = candidate.model, own
        return model, objective

    def _candidates(
        self, penalty: kernels.Penalty, model: Floats, chosen: Indices
    ) -> Iterator[Candidate]:
        problem, rows = self.problem, self._rows
        if isinstance(problem.kernel, kernels.Piecewise) and self._is_in_memory:
            if problem.loss.is_smooth:
                # If the start has nearly every row on its piece of the loss, a few steps finish.
                steps = newton.steps(rows, penalty, model, chosen, self.target)
                yield from filter(None, itertools.islice(steps, QUICK_STEPS))
            found = interior_point.candidates(problem, penalty, model, chosen, self.target)
            if not problem.loss.is_smooth:
                yield from found
                return
            # Once each row is on its piece of the loss, Newton's method is exact.
            for candidate in itertools.islice(found, 2):
                yield candidate
                model = candidate.model
        yield from filter(None, newton.steps(rows, penalty, model, chosen, self.target))
