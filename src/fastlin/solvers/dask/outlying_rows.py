"""Classification beside a few rows with huge entries, on Dask.

The search is that of `solvers.outlying_rows`. But a chunk keeps no state from one pass to the next.
So each pass finds the chunk's outlying rows afresh, and replays the rounds so far on a `Roster`.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data import outliers
from fastlin.data.dask.source import Chunk
from fastlin.objective.dask_sums import Recipe
from fastlin.objective.iterate import Iterate
from fastlin.objective.precise_sums import point_at
from fastlin.objective.problem import Problem
from fastlin.solvers.base import Chooser
from fastlin.solvers.dask.newton import DaskNewton
from fastlin.solvers.outlying_rows import InRounds, Roster, Round, may_leave_out_outlying_rows
from fastlin.solvers.safeguard import Safeguard


def precisions_if_outlying(sample: Problem) -> Floats | None:
    """The columns' `typical_precisions`, if the chunks seem to have rows to leave out."""
    if sample.rows is None or not may_leave_out_outlying_rows(sample):
        return None
    # The sample may have no outlying row, but the scales of all the rows still betray them.
    overview = sample.rows.overview
    scales = sample.data.described_as(overview.means, overview.variances).scales
    precisions = outliers.typical_precisions(sample.design, scales)
    outlying = outliers.outlying_rows(sample.design, precisions, sample.weights)
    has_some = precisions.any() and outliers.are_exceptions(outlying, sample.weights)
    return precisions if has_some else None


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

    def kept(self, chunk: Chunk) -> Chunk:
        """With no weight on the rows that are aside."""
        weights = chunk.weights.copy()
        weights[self._roster(chunk)[0].aside] = 0
        return chunk._replace(weights=weights)

    def review(self, model: Floats, chunk: Chunk) -> Floats:
        """How many rows should return, how many may leave, and the loss on all rows."""
        roster, problem, share = self._roster(chunk)
        point = point_at(problem, model)
        returns, leaves = roster.review(point, point.slopes)
        return np.array([returns.sum(), leaves.sum(), share * point.loss])


class ChunksWithoutOutlyingRows(InRounds):
    def __init__(
        self, sample: Problem, tol: float, seed: int, choose: Chooser, precisions: Floats
    ) -> None:
        super().__init__(sample, tol, seed)
        self._choose, self._precisions = choose, precisions

    def _rounds(self, penalty: kernels.Penalty, start: Iterate | None) -> Iterator[Round]:
        sample, rows = self.problem, self.problem.rows
        assert rows is not None
        replay = _Replay(rows.recipe, self._precisions, sample.floor)
        while True:
            rest = sample.with_rows(rows.edited(replay.kept))
            fast = DaskNewton(rest, self.tol / 2, self.seed, self._choose, meets_walls=True)
            found = self._run(Safeguard(fast, None), penalty, start)
            model = np.append(found.coef, found.intercept)
            review = functools.partial(replay.review, model)
            n_returns, n_leaves, loss = rows.source.sum(review, np.add)
            objective = float(loss) + penalty.value(found.coef)
            gap = min(max(found.gap + objective - found.objective, 0.0), objective)
            yield Round(found._replace(objective=objective, gap=gap), n_returns > 0, n_leaves > 0)
            replay = replay._replace(history=(*replay.history, (model, n_returns > 0)))
