"""Data on Dask, where a pass is a sum over its chunks of rows."""
