"""Classification beside a few rows with huge entries, on Dask.

The search is that of `solvers.outlying_rows`. But a chunk keeps no state from one pass to the next.
So each pass finds the chunk's outlying rows afresh, and replays the rounds so far on a `Roster`.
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
from fastlin.solvers.outlying_rows import InRounds, Roster, Round, may_leave_out_outlying_rows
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


class _Replay(NamedTuple):
    """All that a worker needs to tell which of a chunk's rows are aside."""

    recipe: Recipe
    precisions: Floats
    floor: float
    history: tuple[tuple[Floats, bool], ...] = ()
    """Each round's model, and whether a row of any chunk returned after that round."""

    def _roster(self, chunk: Chunk) -> tuple[Roster, Problem, float]:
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
        weights[self._roster(chunk)[0].aside] = 0
        return share(chunk._replace(weights=weights)) if weights.any() else None

    def review(self, model: Floats, chunk: Chunk) -> Floats:
        """How many rows should return, how many may leave, and the loss on all rows."""
        roster, problem, share = self._roster(chunk)
        point = point_at(problem, model)
        returns, leaves = roster.review(point, point.slopes)
        return np.array([returns.sum(), leaves.sum(), share * point.loss])


class _KeptRows(NamedTuple):
    """The chunks, with no weight on the rows that are aside."""

    source: Summable
    replay: _Replay

    def sum[T](self, share: Callable[[Chunk], T | None], merge: Callable[..., Any]) -> T:
        return self.source.sum(functools.partial(self.replay.on_kept_rows, share), merge)


class _WithoutOutlyingRows(InRounds):
    rows: AllChunks

    def __init__(
        self, sample: Problem, tol: float, seed: int, rows: AllChunks, precisions: Floats
    ) -> None:
        super().__init__(sample, tol, seed)
        self.rows, self._precisions = rows, precisions

    def _rounds(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Round]:
        sample, (source, recipe) = self.problem, self.rows
        replay = _Replay(recipe, self._precisions, sample.floor)
        while True:
            kept = _KeptRows(source, replay)
            rows, overview = AllChunks(kept, recipe), overview_of(kept, True, share=0.0)
            fast = DaskNewton(sample, self.tol / 2, self.seed, rows, overview, meets_walls=True)
            found = self._run(Safeguard(fast, None), penalty, start)
            model = np.append(found.coef, found.intercept)
            n_returns, n_leaves, loss = source.sum(functools.partial(replay.review, model), np.add)
            objective = float(loss) + penalty.value(found.coef)
            gap = min(max(found.gap + objective - found.objective, 0.0), objective)
            yield Round(found._replace(objective=objective, gap=gap), n_returns > 0, n_leaves > 0)
            replay = replay._replace(history=(*replay.history, (model, n_returns > 0)))
