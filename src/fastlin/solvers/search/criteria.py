"""The criteria that compare subsets of the columns. A lower score is better."""

import math

import numpy as np
import scipy

from fastlin.objective.problem import Problem
from fastlin.solvers.search.subsets import Chosen, Subset, Subsets

ROUNDING = 1e-11  # of the null model's loss; a smaller change in the loss may be rounding error
REAL_CHANGE = 1e-4  # of a squared loss; `Subsets` keeps five digits of one, however large y is


def least_change(problem: Problem, loss: float) -> float:
    """The smallest change in this loss that is surely more than rounding error."""
    usual = ROUNDING * problem.null_point.loss
    if not problem.loss.is_quadratic:
        return usual
    return min(usual, REAL_CHANGE * loss) + problem.resolution.zero


class Criterion:
    """The loss plus `cost` for each feature, unless a subclass has another score."""

    def __init__(self, cost: float) -> None:
        self.cost = cost

    def score(self, subset: Subset | Chosen) -> float:
        return subset.loss + self.cost * len(subset.columns)

    def prefers(self, larger: Subset, smaller: Subset) -> bool:
        """Whether the one extra column of `larger` is worth having."""
        return self.score(larger) < self.score(smaller)

    def report(self, larger: Subset, smaller: Subset) -> float:
        """The number to show for the entry of that extra column."""
        return self.score(larger)


class Information(Criterion):
    """Minus twice the log-likelihood, up to a constant, plus a cost for each feature.

    The extended BIC (Chen and Chen, 2008) also pays for the search, so it holds where features far
    outnumber rows. `n` is the total weight of the rows.
    """

    def __init__(self, name: str, subsets: Subsets, n: float) -> None:
        bic = math.log(max(n, math.e))
        super().__init__(
            {"aic": 2, "bic": bic, "ebic": bic + 2 * math.log(subsets.n_candidates or 1)}[name]
        )
        self._problem, self._n, self._is_extended = subsets.problem, n, name == "ebic"

    def score(self, subset: Subset | Chosen) -> float:
        loss, size = 2 * subset.loss, float(len(subset.columns))
        if self._problem.loss.is_quadratic:
            loss = math.log(max(loss, 1e-300))
            # As in the corrected AIC: noise fits ever better as the degrees of freedom run out.
            if self._is_extended:
                size *= self._n / max(self._n - size - 1, 1e-9)
        return self._n * loss + self.cost * size


class Significance(Criterion):
    """The F test, or for classes the score test, with Bonferroni's correction."""

    def __init__(self, level: float, subsets: Subsets, n: float) -> None:
        super().__init__(0.0)
        self._level, self._subsets, self._n = level, subsets, n

    def prefers(self, larger: Subset, smaller: Subset) -> bool:
        return (
            self.report(larger, smaller) * (self._subsets.n_candidates - len(smaller.columns))
            < self._level
        )

    def report(self, larger: Subset, smaller: Subset) -> float:
        problem, (column,) = self._subsets.problem, set(larger.columns) - set(smaller.columns)
        gain = float(smaller.gains()[column])
        if not problem.loss.is_quadratic:
            return float(scipy.special.chdtrc(1, 2 * self._n * gain))
        freedom = self._n - len(larger.columns) - problem.fit_intercept
        if freedom <= 0 or gain <= least_change(problem, smaller.loss):
            return 1.0
        return float(
            scipy.special.fdtrc(1, freedom, gain / np.maximum(larger.loss, 1e-300) * freedom)
        )


class Floating(Criterion):
    """Drops a column only for a subset that beats every earlier one of its size.

    It is the rule of floating search (Pudil, Novovičová and Kittler, 1994), and needs no price.
    """

    def __init__(self, subsets: Subsets) -> None:
        super().__init__(0.0)
        self._problem = subsets.problem
        self._records: dict[int, float] = {}

    def sets_record(self, subset: Subset) -> bool:
        """Whether its loss is the lowest so far for its size. If so, it is the one to beat."""
        if is_best := self._beats_record(subset):
            self._records[len(subset.columns)] = subset.loss
        return is_best

    def prefers(self, larger: Subset, smaller: Subset) -> bool:
        return not self._beats_record(smaller)

    def _beats_record(self, subset: Subset) -> bool:
        record = self._records.get(len(subset.columns), math.inf)
        return subset.loss < record - least_change(self._problem, subset.loss)
