"""Problems whose score is a sum of rates, as in the noisy OR: X, w and b are never negative."""

import numpy as np

from fastlin.arrays import Floats
from fastlin.data.centring import Centred
from fastlin.data.dataset import Dataset
from fastlin.losses import Loss
from fastlin.objective.problem import Point, Problem

LEAST_SHARE = 0.01  # of a positive row's rate, that one step may leave; each can only double it


class RateProblem(Problem):
    """It has no free intercept. Its leak, if any, is the coefficient of a last column of ones."""

    @classmethod
    def of(
        cls,
        data: Dataset,
        loss: Loss,
        targets: Floats,
        weights: Floats | None,
        offset: Floats | None,
        has_leak: bool,
    ) -> RateProblem:
        data.centred(weights, False).columns()  # which checks X
        refuse_negative(data)
        if offset is not None and offset.min() < 0:
            raise ValueError("offset must not be negative for the noisy OR.")
        design = data.design.with_ones() if has_leak else data.design
        problem = cls(Centred(design, weights, False), loss, targets, offset)
        is_unexplained = (problem.null_point.scores <= 0) & (targets * problem.weights > 0)
        if is_unexplained.any():
            raise ValueError(
                f"Row {is_unexplained.argmax()} is positive but has no cause; fit an intercept."
            )
        return problem

    def nears_a_pole(self, start: Point, end: Point) -> bool:
        is_positive = self.targets * self.weights > 0
        return bool((is_positive & (end.scores < LEAST_SHARE * start.scores)).any())

    def _constant_point(self) -> Point:
        _, scales, means = self.data.columns()
        coef, rate = np.zeros(len(means)), self.loss.best_constant(self.targets, self.weights)
        if means[-1] > (1 - 1e-9) * scales[-1]:
            coef[-1] = rate / means[-1]
        elif means.any():
            coef[means > 0] = rate / means[means > 0] / np.count_nonzero(means)
        return self.evaluate(coef, 0.0)


def refuse_negative(data: Dataset) -> None:
    if len(columns := data.design.negative_columns()):
        number = int(columns[0] if data.kept_columns is None else data.kept_columns[columns[0]])
        name = number if data.column_names is None else data.column_names[number]
        raise ValueError(
            f"Negative values in data: column {name!r} of X has one, "
            "but the noisy OR needs causes of 0 or more."
        )
