"""Classification beside a few rows with huge entries, on Dask.

The method and its `Roster` are those of `solvers.outlying_rows`: fit without the outlying rows, let
those that the fit wrongs return, and stop when no row has to move. But a chunk keeps no state from
one pass to the next. So each pass finds the chunk's outlying rows afresh, and replays the rounds so
far on them.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data import outliers
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.source import Chunk, Summable
from fastlin.objective.dask_sums import AllChunks, Recipe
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


def choose_dask_solver(
    sample: Problem, tol: float, seed: int, rows: AllChunks, overview: Overview
) -> Solver:
    design, weights = sample.design, sample.weights
    if may_leave_out_outlying_rows(sample):
        # The sample may have no outlying row, but the scales of all the rows still betray them.
        scales = sample.data.described_as(overview.means, overview.variances).scales
        precisions = outliers.typical_precisions(design, scales)
        outlying = outliers.outlying_rows(design, precisions, weights)
        if precisions.any() and outliers.are_exceptions(outlying, weights):
            return _WithoutOutlyingRows(sample, tol, seed, rows, precisions)
    return DaskNewton(sample, tol, seed, rows, overview)


class _Rounds(NamedTuple):
    """All that a worker needs to tell which of a chunk's rows are aside."""

    recipe: Recipe
    precisions: Floats
    floor: float
    history: tuple[tuple[Floats, bool], ...] = ()
    """Each round's model, and whether a row of any chunk returned after that round."""

    def _replay(self, chunk: Chunk) -> tuple[Roster, Problem, float]:
        problem, share = self.recipe.problem(chunk)
        outlying = outliers.outlying_rows(problem.design, self.precisions, chunk.weights)
        roster = Roster(problem, outlying, self.floor / share if share else np.inf)
        for model, had_returns in self.history if len(outlying) else ():
            point = point_at(problem, model)
            returns, leaves = roster.review(point, point.slopes)
            roster.move(returns if had_returns else leaves)
        return roster, problem, share

    def on_kept_rows[T](self, share: Callable[[Chunk], T | None], chunk: Chunk) -> T | None:
        weights = chunk.weights.copy()
        weights[self._replay(chunk)[0].aside] = 0
        return share(chunk._replace(weights=weights)) if weights.any() else None

    def review(self, model: Floats, chunk: Chunk) -> Floats:
        """How many rows should return, how many may leave, and the loss on all rows."""
        roster, problem, share = self._replay(chunk)
        point = point_at(problem, model)
        returns, leaves = roster.review(point, point.slopes)
        return np.array([returns.sum(), leaves.sum(), share * point.loss])


class _KeptRows(NamedTuple):
    """The chunks, with no weight on the rows that are aside."""

    source: Summable
    rounds: _Rounds

    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T:
        return self.source.sum(functools.partial(self.rounds.on_kept_rows, share), merge)


class _WithoutOutlyingRows(Solver):
    rows: AllChunks

    def __init__(
        self, sample: Problem, tol: float, seed: int, rows: AllChunks, precisions: Floats
    ) -> None:
        super().__init__(sample, tol, seed)
        self.rows, self._precisions = rows, precisions

    def verified(self, penalty: kernels.Penalty, found: Iterate, tol: float) -> Iterate:
        """Each round's gap has been verified on its own rows."""
        return found

    def iterate(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Iterate]:
        (source, recipe), gap = self.rows, np.inf
        rounds = _Rounds(recipe, self._precisions, self.problem.floor)
        seen: set[float] = set()
        for _ in range(MOST_ROUNDS):
            found = self._fit(_KeptRows(source, rounds), penalty, start)
            model = np.append(found.coef, found.intercept)
            n_returns, n_leaves, loss = source.sum(functools.partial(rounds.review, model), np.add)
            objective = float(loss) + penalty.value(found.coef)
            # An objective that comes up again means that rows are leaving only to return.
            if not n_returns and (not n_leaves or objective in seen):
                gap = max(found.gap + objective - found.objective, 0.0)
                break
            seen.add(objective)
            rounds = rounds._replace(history=(*rounds.history, (model, n_returns > 0)))
        yield found._replace(objective=objective, gap=min(gap, objective))

    def _fit(self, kept: _KeptRows, penalty: kernels.Penalty, start: Iterate | None) -> Iterate:
        rows, overview = self.rows._replace(source=kept), overview_of(kept, True, share=0.0)
        fast = DaskNewton(self.problem, self.tol / 2, self.seed, rows, overview, meets_walls=True)
        solver = Safeguard(fast, None)
        found = solver.run(penalty, start, MOST_ITERATIONS)
        self.name = solver.name
        return found
