"""Data in blocks of rows on Dask, where a pass is a sum over the blocks."""
