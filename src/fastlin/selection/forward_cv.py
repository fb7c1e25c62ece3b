"""Forward selection that stops at the size with the least cross-validated loss.

Features that were chosen on all rows have seen every test fold, and so look good there even if
they are noise. Each fold therefore runs the whole search on its training rows, and its test rows
only judge the result at each size. The folds decide how many features to take, and a search on
all rows decides which.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fastlin import threads
from fastlin.arrays import Floats, Indices
from fastlin.selection.forward import Step, walk
from fastlin.solvers.search.criteria import Floating, least_change
from fastlin.solvers.search.subsets import Chosen, Subset, Subsets

PATIENCE = 5  # sizes to try past the best, as a fold may take noise before a true feature


class Search:
    """A forward search that can be paused. `best[k]` is its best subset of k columns so far."""

    def __init__(self, subsets: Subsets, backward: bool) -> None:
        self.problem, self._rule, self._backward = subsets.problem, Floating(subsets), backward
        self._walk = walk(subsets, self._rule, subsets.largest, backward)
        self.best: dict[int, tuple[Chosen, list[Step]]] = {}

    def reach(self, size: int) -> None:
        """Go on until a subset has this size, or no column can be added."""
        size += self._backward  # only the next entry shows that no backward step is left
        while size not in self.best and (found := next(self._walk, None)):
            if self._rule.sets_record(found[0]):
                self._record(*found)

    def _record(self, subset: Subset, steps: list[Step]) -> None:
        self.best[len(subset.columns)] = Chosen(subset.columns, subset.loss, None), steps


class FoldSearch(Search):
    """A search under a training fold's weights, which scores each subset on the test rows."""

    def __init__(
        self, subsets: Subsets, backward: bool, test: Indices, weights: Floats, n_train: float
    ) -> None:
        """`weights` are those of the `test` rows. `n_train` counts the training rows."""
        super().__init__(subsets, backward)
        self._test, self._shares = test, weights / weights.sum()
        # Where features separate the training rows, the log-odds are infinite, and one wrong test
        # row would outweigh all others. But n rows are no evidence for odds beyond n to 1.
        self._largest_log_odds = math.log(n_train)
        self._losses: dict[int, float] = {}

    def test_loss(self, size: int) -> float:
        return self._losses[min(size, len(self._losses) - 1)]

    def _record(self, subset: Subset, steps: list[Step]) -> None:
        super()._record(subset, steps)
        targets, spares = self.problem.targets[self._test], np.empty((2, len(self._test)))
        if subset.loss <= least_change(self.problem, subset.loss):
            # After a perfect fit the rows cannot rank the other columns, so none may enter.
            self._walk = itertools.takewhile(lambda found: not found[1][-1].is_entry, self._walk)
        self._losses[len(subset.columns)] = self.problem.kernel.evaluate(
            targets, self._test_scores(subset), self._shares, *spares
        )

    def _test_scores(self, subset: Subset) -> Floats:
        problem, columns = self.problem, np.array(subset.columns, np.intp)
        if subset.point is not None:
            middle = problem.null_intercept
            scores = subset.point.scores[self._test]
            reach = math.inf if problem.loss.is_quadratic else self._largest_log_odds
            return np.asarray(scores.clip(middle - reach, middle + reach))
        if not len(columns):
            return np.zeros(len(self._test))  # the problem's targets are centred
        coef, rows = subset.coef(), problem.design.take_columns(columns).take_rows(self._test)
        return np.asarray(rows.multiply(coef) - problem.data.means[columns] @ coef)


def _test_losses(folds: Sequence[FoldSearch], size: int) -> Floats:
    """The mean over the folds, for each size up to this one."""
    threads.map_tasks(lambda k: folds[k].reach(size), len(folds))
    return np.array([[fold.test_loss(k) for fold in folds] for k in range(size + 1)]).mean(axis=1)


def cross_validated_forward(
    subsets: Subsets, folds: Sequence[FoldSearch], size: int | None, backward: bool
) -> tuple[Chosen, list[Step]]:
    """The subset of the best size, or of `size`. A step's score is the test loss at its size."""
    if size is None:
        size, horizon = 0, -1
        while horizon < (further := min(size + PATIENCE, subsets.largest)):
            horizon, losses = further, _test_losses(folds, further)
            least = float(losses.min())
            size = int(np.argmax(losses <= least + least_change(subsets.problem, least)))
    else:
        horizon, losses = size, _test_losses(folds, size)
    # Backward steps from larger subsets can improve a smaller one, as they did in the folds.
    whole = Search(subsets, backward)
    whole.reach(horizon if backward else size)
    chosen, steps = whole.best[min(size, len(whole.best) - 1)]
    sizes = np.cumsum([1 if step.is_entry else -1 for step in steps], dtype=int)
    return chosen, [
        step._replace(score=float(losses[k])) for step, k in zip(steps, sizes, strict=True)
    ]
