"""Solvers whose iterations are passes over Dask input."""
