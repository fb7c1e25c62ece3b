"""Scores of subsets. Lower is better."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from fastlin.centring import Centred
from fastlin.problem import Problem
from fastlin.selection.folds import Fold
from fastlin.selection.subsets import Chosen, Subset, Subsets, refit


class Criterion:
    """The loss plus `cost` for each feature, unless a subclass has another score."""

    def __init__(self, cost: float) -> None:
        self.cost = cost

    def score(self, subset: Subset | Chosen) -> float:
        return subset.loss + self.cost * len(subset.columns)

    def prefers(self, larger: Subset, smaller: Subset) -> bool:
        """Whether the one more column of `larger` is worth having."""
        return self.score(larger) < self.score(smaller)

    def report(self, larger: Subset, smaller: Subset) -> float:
        """The number to show for that column's entry."""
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
        if self._problem.loss.is_quadratic:  # a smaller loss is rounding in the Gram matrix
            loss = math.log(max(loss, 1e-11 * self._problem.null_point.loss, 1e-300))
            if self._is_extended:  # as in the corrected AIC: noise fits better as freedom runs out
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
        if freedom <= 0 or gain <= 1e-11 * problem.null_point.loss:
            return 1.0
        return float(
            scipy.special.fdtrc(1, freedom, gain / np.maximum(larger.loss, 1e-300) * freedom)
        )


class CrossValidated(Criterion):
    """The mean over folds of the loss on the held-out rows."""

    def __init__(self, subsets: Subsets, folds: Sequence[Fold]) -> None:
        super().__init__(0.0)
        self._subsets, self._folds = subsets, folds
        self._errors: dict[frozenset[int], float] = {}

    def score(self, subset: Subset | Chosen) -> float:
        return self.error(subset.columns)

    def prefers(self, larger: Subset, smaller: Subset) -> bool:
        return self.score(larger) < self.score(smaller) - 1e3 * self._subsets.problem.floor

    def error(self, columns: tuple[int, ...]) -> float:
        if frozenset(columns) not in self._errors:
            part, _ = self._subsets.problem.on_columns(np.array(columns or [0], np.intp))
            errors = [self._on_fold(part, len(columns), fold) for fold in self._folds]
            self._errors[frozenset(columns)] = float(np.mean(errors))
        return self._errors[frozenset(columns)]

    def _on_fold(self, part: Problem, size: int, fold: Fold) -> float:
        weights = fold.weights(len(part.weights), part.weights)
        data = Centred(part.design, weights / weights.sum(), part.fit_intercept, is_shifted=True)
        if np.ptp(part.targets[weights > 0]) == 0:  # one class, which no feature can tell apart
            return 0.0
        training = Problem(data, part.loss, part.targets, None)
        point = refit(training, range(size), self._subsets.choose)
        rows = (
            part.targets[fold.test],
            point.scores[fold.test] + training.target_shift,
            part.weights[fold.test],
        )
        return part.kernel.evaluate(*rows, *np.empty((2, len(fold.test)))) / float(rows[2].sum())
