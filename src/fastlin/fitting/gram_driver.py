"""The driver for a Gram matrix, which checks that the matrix has not lost what X'y still holds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.data.gram import Gram
from fastlin.fitting.driver import Driver
from fastlin.objective.iterate import Iterate


class GramDriver(Driver):
    def __init__(self, gram: Gram, products: ArrayLike, *arguments: Any, **options: Any) -> None:
        self._gram, (targets, self._lost) = gram, gram.targets(products)
        super().__init__(gram.data, targets, *arguments, **options)

    def _with_whole_gap(self, penalty: kernels.Penalty, found: Iterate) -> Iterate:
        """The lost part of X'y pulls on the coefficients too, unless the penalty holds them."""
        if not self._lost.any():
            return found
        problem, coef = self.problem, found.coef
        if not penalty.is_elastic_net:  # nothing says how firmly it holds them
            penalty = kernels.ElasticNet(penalty.size, 0.0, 0.0)
        pulls = -problem.gradient(problem.evaluate(coef, found.intercept))
        pulls = np.clip(pulls, *penalty.subgradients(coef)) + self._lost
        plain, factor, shrunken, _ = penalty.gaps(coef, -pulls, problem.scales, 0.0, 0.0)
        # The objective lacks a constant and may be 0, so the null model's has to give the scale.
        scale = problem.null_point.loss
        gap = found.gap + min(plain, shrunken + (1 - factor) * scale, scale)
        return found._replace(gap=gap, suspects=self._gram.columns_like(self._lost != 0))
