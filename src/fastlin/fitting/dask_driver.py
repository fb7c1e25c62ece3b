"""The driver for Dask input. It reads its options against the sample, and solves on the chunks."""

from typing import Any

import numpy as np

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.conversion import as_design
from fastlin.data.dask import compression
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.source import Source
from fastlin.data.dataset import Dataset
from fastlin.fitting.driver import DEFAULT_MAX_ITER, Driver
from fastlin.losses import Custom, Loss, Squared
from fastlin.objective.dask_sums import Recipe
from fastlin.objective.iterate import Iterate
from fastlin.penalties import L0, Ball, Separable
from fastlin.solvers.base import Solver
from fastlin.solvers.dask.newton import DaskNewton
from fastlin.solvers.dask.outlying_rows import choose_dask_solver


class Sample(Dataset):
    """Rows that stand in for `source`, with their `y` and `weights`.

    They have every class, with the class's whole weight, so that estimators read their penalties
    and class weights from them as usual.
    """

    keeps_empty_columns = True
    source: Source
    overview: Overview
    y: AnyArray
    weights: Floats

    @classmethod
    def of(cls, source: Source, has_classes: bool) -> Sample:
        if source.y_shape:
            raise ValueError(
                "On Dask, y must be one-dimensional, but for least squares on few columns."
            )
        share = min(1.5 / source.n_chunks, 1)  # a sample that favours small chunks is start enough
        overview = overview_of(source, has_classes, share)
        weights = np.full(len(overview.y), overview.weight / len(overview.y))
        if has_classes:
            classes, codes, counts = np.unique(overview.y, return_inverse=True, return_counts=True)
            weights = (np.array([overview.totals[label] for label in classes.tolist()]) / counts)[
                codes
            ]
        sample = cls.around(as_design(overview.X), source.names)
        sample.source, sample.overview, sample.y, sample.weights = (
            source,
            overview,
            overview.y,
            weights,
        )
        return sample

    def on_rows(self, rows: Indices) -> Sample:
        """The rows must be whole classes."""
        part = self.around(self.design.take_rows(rows), self.column_names)
        part.source, part.overview, part.y, part.weights = (
            self.source,
            self.overview,
            self.y[rows],
            self.weights[rows],
        )
        return part

    @property
    def driver(self) -> Any:
        return DaskDriver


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
        options | {"sample_weight": sample.weights, "offset": sample.overview.offset},
        source,
    )


class DaskDriver(Driver):
    def __init__(
        self, data: Sample, y: Any, loss: Loss | None = None, *more: Any, **options: Any
    ) -> None:
        super().__init__(data, y, loss, *more, **options)
        problem, self._sample = self.problem, data
        refuse_uncovered(problem.loss)
        if problem.clipped_loss:
            problem.unclip()
        labels, rows = None, np.zeros(1, np.intp)
        if None not in data.overview.totals:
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
        source, overview = self._sample.source, self._sample.overview
        return choose_dask_solver(
            self.problem, self._tol, self._seed, source, overview, self.recipe
        )

    def gradient_at_optimum(self, penalty: kernels.Penalty, tol: float, is_known: bool) -> Floats:
        source, overview = self._sample.source, self._sample.overview
        solver = DaskNewton(self.problem, tol, self._seed, source, overview, self.recipe)
        found = solver.run(penalty, None, DEFAULT_MAX_ITER)
        return self.recipe.split(solver.measure(np.append(found.coef, found.intercept)).gradient)[0]

    def _separable_loss(self, penalty: kernels.Penalty) -> float:
        factors = self.recipe.factors
        return min(
            super()._separable_loss(penalty),
            0.1 * self._sample.overview.lightest * float(factors[factors > 0].min()),
        )

    def _separation(
        self, penalty: kernels.Penalty, found: Iterate, previous: Iterate | None
    ) -> str:
        """The sample may be separable when the data are not, and a certificate says that."""
        is_certified = found.kind == "duality" and found.gap <= self._tol * found.objective
        return "" if is_certified else super()._separation(penalty, found, previous)
