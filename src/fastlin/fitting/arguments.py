"""The arguments of an entry point of the engine, with X in any of its forms."""

from contextlib import AbstractContextManager
from typing import Any

from fastlin import threads
from fastlin.arrays import MatrixLike
from fastlin.data import checks
from fastlin.data.conversion import as_array
from fastlin.data.dataset import Dataset
from fastlin.data.gram import Gram
from fastlin.fitting.driver import Driver
from fastlin.fitting.gram_driver import GramDriver
from fastlin.fitting.posing import checked_loss
from fastlin.losses import Loss, Squared
from fastlin.solvers.routing import check_chunked


class Call:
    source: Any = None
    """The chunks of Dask input."""
    _gram: Gram | None = None

    def __init__(
        self, X: MatrixLike, y: Any, loss: Loss | None, penalty: Any, options: dict[str, Any]
    ) -> None:
        checks.check_row_order({"X": X, "y": y} | options)
        if isinstance(X, Gram):
            has_rows = options.get("sample_weight") is not None or options.get("offset") is not None
            if loss not in (None, Squared()) or options.get("fit_intercept", True) or has_rows:
                raise ValueError(
                    "A Gram matrix needs the squared loss and fit_intercept=False, and takes no "
                    "sample_weight or offset."
                )
            self._gram, X = X, X.data
        elif checks.is_dask(X):
            X, y, options = self._read_chunks(X, y, checked_loss(loss), penalty, options)
        self._X = X if isinstance(X, Dataset) else as_array(X)
        self._y, self._objective, self._options = y, (loss, penalty), options

    def _read_chunks(
        self, X: Any, y: Any, loss: Loss, penalty: object, options: dict[str, Any]
    ) -> tuple[Dataset, Any, dict[str, Any]]:
        """Rows in memory that stand for Dask input, with their y and their options."""
        from fastlin.data.dask import compression, sample, source  # only now, as Dask is optional

        self.source = source.Source(X, y, options.get("sample_weight"), options.get("offset"))
        if loss.is_quadratic and self.source.n_columns <= compression.MOST_COLUMNS:
            X, y, weights, _ = compression.compress(self.source)
            return Dataset(X), y, options | {"sample_weight": weights, "offset": None}
        check_chunked(options.get("solver", "auto"), loss, penalty)
        data = sample.Sample.of(self.source, loss.is_of_labels)
        of_sample = {"sample_weight": data.weights, "offset": data.overview.offset}
        return data, data.y, options | of_sample

    def team(self, n_threads: int | None) -> AbstractContextManager[None]:
        return threads.team(checks.check_threads("n_threads", n_threads), self._X.size)

    def driver(self, y: Any = None) -> Driver:
        """Call this within `team`, as its threads check the entries of sparse X."""
        if not isinstance(self._X, Dataset):
            self._X = Dataset.deferred(self._X)
        y = self._y if y is None else y
        if self._gram is not None:
            return GramDriver(self._gram, y, *self._objective, **self._options)
        return Driver(self._X, y, *self._objective, **self._options)
