"""Leaving out outlying rows, as `solvers.outlying_rows` does, where no row can keep a state.

Each pass finds a chunk's outlying rows afresh, and replays the rounds so far on them.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data import outliers
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.source import Chunk, Source
from fastlin.objective.dask_sums import AllChunks, Recipe, losses_along
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import point_at
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Solver
from fastlin.solvers.dask.newton import DaskNewton
from fastlin.solvers.outlying_rows import (
    MOST_ITERATIONS,
    MOST_ROUNDS,
    Roster,
    may_leave_out_outlying_rows,
)
from fastlin.solvers.safeguard import Safeguard

HALVINGS, SEARCH_PASSES = 60, 3  # lengths in each pass of a line search, and its passes


def choose_dask_solver(
    problem: Problem, tol: float, seed: int, source: Source, overview: Overview, recipe: Recipe
) -> Solver:
    design, weights = problem.design, problem.weights
    if may_leave_out_outlying_rows(problem):
        scales = problem.data.described_as(overview.means, overview.variances).scales
        precisions = outliers.typical_precisions(design, scales)
        far = outliers.outlying_rows(design, precisions, weights)
        if precisions.any() and outliers.are_exceptions(far, weights):
            kept = _KeptRows(source, _Rounds(recipe, precisions, problem.floor))
            return _WithoutOutlyingRows(problem, tol, seed, kept)
    return DaskNewton(problem, tol, seed, source, overview, recipe)


class _Rounds(NamedTuple):
    recipe: Recipe
    precisions: Floats
    floor: float
    history: tuple[tuple[Floats, bool], ...] = ()
    """Each round's model, and whether any row returned after it."""

    def _replay(self, chunk: Chunk) -> tuple[Roster, Problem, float]:
        problem, share = self.recipe.problem(chunk)
        far = outliers.outlying_rows(problem.design, self.precisions, chunk.weights)
        roster = Roster(problem, far, self.floor / share if share else np.inf)
        for model, had_returns in self.history if len(far) else ():
            point = point_at(problem, model)
            returns, leaves = roster.review(point, point.slopes)
            roster.move(returns if had_returns else leaves)
        return roster, problem, share

    def on_kept_rows[T](self, share: Callable[[Chunk], T | None], chunk: Chunk) -> T | None:
        weights = chunk.weights.copy()
        weights[self._replay(chunk)[0].aside] = 0
        return share(chunk._replace(weights=weights)) if weights.any() else None

    def review(self, model: Floats, chunk: Chunk) -> Floats:
        """How many rows should return and may leave, and the loss on all rows."""
        roster, problem, share = self._replay(chunk)
        point = point_at(problem, model)
        returns, leaves = roster.review(point, point.slopes)
        return np.array([returns.sum(), leaves.sum(), share * point.loss])


class _KeptRows(NamedTuple):
    source: Source
    rounds: _Rounds

    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T:
        return self.source.sum(functools.partial(self.rounds.on_kept_rows, share), merge)


class _SearchingNewton(DaskNewton):
    """An outlying row is a wall that the Hessian cannot see, so a failed step goes up to it."""

    def _shortened(self, penalty: kernels.Penalty, model: Floats, step: Floats) -> Floats:
        lengths: Floats = np.logspace(0, 1 - HALVINGS, HALVINGS, base=2)
        for _ in range(SEARCH_PASSES):
            along = functools.partial(losses_along, self._recipe, model, step, lengths)
            values = self._source.sum(along, np.add)
            values += [penalty.value(model + length * step) for length in lengths]
            place = int(values.argmin())
            best, ends = lengths[place], lengths[max(place - 1, 0) : place + 2]
            lengths = np.linspace(ends[0], ends[-1], HALVINGS)
        return np.asarray(model + best * step)


class _WithoutOutlyingRows(Solver):
    def __init__(self, problem: Problem, tol: float, seed: int, kept: _KeptRows) -> None:
        super().__init__(problem, tol, seed)
        self._kept, self.rows = kept, AllChunks(kept.source, kept.rounds.recipe)

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Each round's gap has been verified on its own rows."""
        return found

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        (source, rounds), gap = self._kept, np.inf
        seen: set[float] = set()
        for _ in range(MOST_ROUNDS):
            kept = _KeptRows(source, rounds)
            overview = overview_of(kept, has_classes=True, share=0.0)
            solver = _SearchingNewton(
                self.problem, self.tol / 2, self.seed, kept, overview, rounds.recipe
            )
            guarded = Safeguard(solver, None)
            found = guarded.run(penalty, start, MOST_ITERATIONS)
            self.name, model = guarded.name, np.append(found.coef, found.intercept)
            n_returns, n_leaves, loss = source.sum(functools.partial(rounds.review, model), np.add)
            objective = float(loss) + penalty.value(found.coef)
            is_repeat = objective in seen
            seen.add(objective)
            if not (n_returns or (n_leaves and not is_repeat)):
                gap = max(found.gap + objective - found.objective, 0.0)
                break
            rounds = rounds._replace(history=(*rounds.history, (model, n_returns > 0)))
        yield found._replace(objective=objective, gap=min(gap, objective))
