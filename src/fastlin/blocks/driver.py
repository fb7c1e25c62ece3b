"""The driver for Dask input. It reads its options against the sample, and solves on the blocks."""

from typing import Any

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.blocks import compression
from fastlin.blocks.far_rows import choose_block_solver
from fastlin.blocks.passes import Recipe
from fastlin.blocks.solver import BlockNewton
from fastlin.blocks.source import Source
from fastlin.blocks.survey import Sample
from fastlin.dataset import Dataset
from fastlin.driver import DEFAULT_MAX_ITER, Driver
from fastlin.iterate import Iterate
from fastlin.losses import Custom, Loss, Squared
from fastlin.penalties import L0, Ball, Separable
from fastlin.solvers.base import Solver


def refuse_uncovered(loss: Loss, penalty: object = None, solver: str = "auto") -> None:
    if (
        not loss.is_smooth
        or loss.is_of_rate
        or isinstance(penalty, Ball | L0 | Separable)
        or solver != "auto"
    ):
        raise ValueError(
            "Dask input needs a smooth loss other than the noisy OR, with no penalty, L1, L2 or "
            "the elastic net, and solver='auto'. Call .compute() first if the data fit in memory."
        )


def stand_in(
    X: Any, y: Any, loss: Loss | None, penalty: object, options: dict[str, Any]
) -> tuple[Dataset, Any, dict[str, Any], Source]:
    """Data in memory, and the options, on which a driver solves the problem on Dask."""
    loss = Squared() if loss is None else loss
    if not isinstance(loss, Loss):
        raise ValueError(f"loss must be an instance from fastlin.losses; got {loss!r}.")
    source = Source(X, y, options.get("sample_weight"), options.get("offset"))
    if loss.is_quadratic and source.n_columns <= compression.MOST_COLUMNS:
        X, y, weights, _ = compression.compress(source)
        return Dataset(X), y, options | {"sample_weight": weights, "offset": None}, source
    refuse_uncovered(loss, penalty, options.get("solver", "auto"))
    sample = Sample.of(source, not (loss.is_of_residual or isinstance(loss, Custom)))
    return (
        sample,
        sample.y,
        options | {"sample_weight": sample.weights, "offset": sample.survey.offset},
        source,
    )


class BlockDriver(Driver):
    def __init__(
        self, data: Sample, y: Any, loss: Loss | None = None, *more: Any, **options: Any
    ) -> None:
        super().__init__(data, y, loss, *more, **options)
        problem, self._sample = self.problem, data
        refuse_uncovered(problem.loss)
        if problem.clipped_loss:
            problem.unclip()
        labels, rows = None, np.zeros(1, np.intp)
        if None not in data.survey.totals:
            labels, rows = np.unique(data.y, return_index=True)
        self.recipe = Recipe(
            problem.loss,
            problem.width if problem.width > 1 else 0,
            problem.data.shift,
            problem.target_shift,
            labels,
            problem.targets[rows],
            (problem.weights / data.weights)[rows],
        )

    def _choose_solver(self, penalty: kernels.Penalty) -> Solver:
        return choose_block_solver(self.problem, self._tol, self._seed, self._sample, self.recipe)

    def gradient_at_optimum(self, penalty: kernels.Penalty, tol: float, is_known: bool) -> Floats:
        source, survey = self._sample.source, self._sample.survey
        solver = BlockNewton(self.problem, tol, self._seed, source, survey, self.recipe)
        found = solver.run(penalty, None, DEFAULT_MAX_ITER)
        return self.recipe.split(solver.measure(np.append(found.coef, found.intercept)).gradient)[0]

    def _separable_loss(self, penalty: kernels.Penalty) -> float:
        factors = self.recipe.factors
        return min(
            super()._separable_loss(penalty),
            0.1 * self._sample.survey.lightest * float(factors[factors > 0].min()),
        )

    def _separation(
        self, penalty: kernels.Penalty, found: Iterate, previous: Iterate | None
    ) -> str:
        """The sample may be separable when the data are not, and a certificate says that."""
        is_certified = found.kind == "duality" and found.gap <= self._tol * found.objective
        return "" if is_certified else super()._separation(penalty, found, previous)
