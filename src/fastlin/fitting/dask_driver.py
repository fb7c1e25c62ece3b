"""The driver for Dask input. It reads its options against the sample, and solves on the chunks."""

from typing import Any

from fastlin._core import kernels
from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.conversion import as_design
from fastlin.data.dask import compression
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.source import Source
from fastlin.data.dataset import Dataset
from fastlin.fitting.driver import DEFAULT_MAX_ITER, Driver
from fastlin.losses import Loss, Squared
from fastlin.objective.dask_sums import AllChunks, Recipe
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
        sample = cls.around(as_design(overview.X), source.names)
        sample.source, sample.overview = source, overview
        sample.y, sample.weights = overview.y, overview.sample_weights()
        return sample

    def on_rows(self, rows: Indices) -> Sample:
        """The rows must be whole classes."""
        part = self.around(self.design.take_rows(rows), self.column_names)
        part.source, part.overview = self.source, self.overview
        part.y, part.weights = self.y[rows], self.weights[rows]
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
    sample = Sample.of(source, loss.is_of_labels)
    of_sample = {"sample_weight": sample.weights, "offset": sample.overview.offset}
    return sample, sample.y, options | of_sample, source


class DaskDriver(Driver):
    """Its `problem` is that of the sample, and its solvers read all the rows."""

    def __init__(self, data: Sample, *arguments: Any, **options: Any) -> None:
        super().__init__(data, *arguments, **options)
        refuse_uncovered(self.problem.loss)
        self._unclip()  # the chunks keep their targets as they are
        recipe = Recipe.of(self.problem, data.y, data.weights, data.overview.has_classes)
        self._rows, self._overview = AllChunks(data.source, recipe), data.overview

    def _choose_solver(self, penalty: kernels.Penalty) -> Solver:
        return choose_dask_solver(self.problem, self._tol, self._seed, self._rows, self._overview)

    def gradient_at_optimum(self, penalty: kernels.Penalty, tol: float, is_known: bool) -> Floats:
        solver = DaskNewton(self.problem, tol, self._seed, self._rows, self._overview)
        found = solver.run(penalty, None, DEFAULT_MAX_ITER)
        return solver.summed_point(found).sums.gradient[: penalty.size]

    def _separable_loss(self, penalty: kernels.Penalty) -> float:
        """The lightest row sets it, and the sample need not have that row."""
        factors = self._rows.recipe.factors
        lightest = self._overview.lightest * float(factors[factors > 0].min())
        return min(super()._separable_loss(penalty), 0.1 * lightest)

    def _separation(
        self, penalty: kernels.Penalty, found: Iterate, previous: Iterate | None
    ) -> str:
        """The sample may be separable when the data are not, which a duality gap then proves."""
        is_certified = found.kind == "duality" and found.gap <= self._tol * found.objective
        return "" if is_certified else super()._separation(penalty, found, previous)
