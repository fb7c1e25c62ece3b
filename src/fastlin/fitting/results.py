"""What `solve` and `solve_path` return."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastlin.arrays import AnyArray, Floats, Intercept
from fastlin.objective.certificate import GapKind


class ConvergenceWarning(UserWarning):
    """A fit missed its tolerance, or has no optimum to reach."""


class Fit(NamedTuple):
    """A fitted model, and how close it is to the optimum.

    Attributes
    ----------
    coef : array of shape (n_columns,), or (n_classes, n_columns) for the multinomial loss
    intercept : float, or array of shape (n_classes,)
    objective : float
    gap : float
        `objective` exceeds the optimum by at most `gap * objective`, up to rounding. It is 0
        if an unpenalised model fits every row to 12 digits, so that an optimum of 0 can converge.
    gap_kind : {"duality", "decrement", "gradient"}
        Only a duality gap is a bound. The others are estimates, from the Newton decrement or from
        the gradient, for fits that have no usable dual point.
    converged : bool
    n_iter : int
        Outer iterations.
    solver : str
        The solver that finished the fit.
    n_passes : int
        The passes over Dask input, and 0 for other input.
    """

    coef: Floats
    intercept: Intercept
    objective: float
    gap: float
    gap_kind: GapKind
    converged: bool
    n_iter: int
    solver: str
    n_passes: int = 0


class Path:
    """The fits for a sequence of alphas. `path[k]` is the `Fit` at `path.alphas[k]`.

    Attributes
    ----------
    coefs : array of shape (n_alphas, n_columns)
    alphas, intercepts, objectives, gaps, converged, n_iter : arrays of shape (n_alphas,)
    n_passes : int
        As in `Fit`, for the whole path.
    """

    n_passes = 0

    def __init__(self, alphas: Floats, coefs: Floats, fits: Sequence[Fit]) -> None:
        self.alphas, self.coefs, self._fits = alphas, coefs, fits
        self.intercepts: Floats = np.array([fit.intercept for fit in fits])
        self.objectives: Floats = np.array([fit.objective for fit in fits])
        self.gaps: Floats = np.array([fit.gap for fit in fits])
        self.converged: AnyArray = np.array([fit.converged for fit in fits])
        self.n_iter: AnyArray = np.array([fit.n_iter for fit in fits])

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, index: int) -> Fit:
        return self._fits[index]

    def __iter__(self) -> Iterator[Fit]:
        return iter(self._fits)
