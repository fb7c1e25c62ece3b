"""The dataset of an iterative fit on Dask: a sample in memory, which knows where the rest is."""

from fastlin.arrays import AnyArray, Floats, Indices
from fastlin.data.conversion import as_design
from fastlin.data.dask.first_pass import Overview, overview_of
from fastlin.data.dask.source import Source
from fastlin.data.dataset import Dataset

# Each chunk offers this many times its even share of the sample. That favours the rows of small
# chunks, which is harmless, as the sample's optimum is only a start.
OVERSAMPLING = 1.5


class Sample(Dataset):
    """Some rows of `source`, with their `y` and `weights`. `overview` describes all the rows.

    The sample has every class, with the class's whole weight, so that estimators read their
    penalties and class weights from it as usual.
    """

    is_sample = True
    source: Source
    overview: Overview
    y: AnyArray
    weights: Floats

    @classmethod
    def of(cls, source: Source, has_classes: bool) -> Sample:
        """It takes a pass."""
        if source.y_shape:
            raise ValueError(
                "On Dask, y must be one-dimensional, but for least squares on few columns."
            )
        overview = overview_of(source, has_classes, min(OVERSAMPLING / source.n_chunks, 1))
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
