"""The base of every penalty, and its form for penalties written in Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.checks import check_number, check_weights
from fastlin.penalties.proximal import Proximal

type Arrays = tuple[Floats | None, Floats | None, Floats | None]
"""The weights, the lower bounds and the upper bounds, each with an entry per coefficient."""


@dataclass(frozen=True, eq=False)
class Penalty:
    """alpha Σ weights_j r(w_j), where a subclass says what r is.

    `weights` has one entry per feature, and defaults to ones. A 0 leaves its feature free.
    """

    alpha: float = 1.0
    weights: ArrayLike | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha)
        if self.weights is not None:
            object.__setattr__(self, "weights", check_weights("weights", self.weights).copy())

    def kernel(self, size: int, alpha: float, arrays: Arrays) -> kernels.Penalty:
        """The penalty as the solvers see it, at this alpha in place of its own."""
        raise ValueError("penalty must be of a subclass of Penalty, such as L1 or Separable.")


class Separable(Penalty, ABC):
    """The base of a penalty written in Python: alpha Σ weights_j r(w_j), with r never negative.

    Proximal gradient on working sets solves it, for any smooth loss. Its gap is an estimate, unless
    r is convex and has a method ``conjugate(s)``, which gives max_w (s_j w - r(w)) for each j.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlin import penalties, solve
    >>> class Cubic(penalties.Separable):
    ...     def value(self, coef):
    ...         return np.abs(coef) ** 3 / 3
    ...     def prox(self, coef, steps):
    ...         return 2 * coef / (1 + np.sqrt(1 + 4 * steps * np.abs(coef)))
    >>> solve([[-1], [1]], [-6, 6], penalty=Cubic(1.0)).coef.round(4)
    array([2.])
    """

    conjugate: ClassVar[Callable[[Separable, Floats], ArrayLike] | None] = None

    def kernel(self, size: int, alpha: float, arrays: Arrays) -> kernels.Penalty:
        return Proximal(self, size, alpha, *arrays)

    @abstractmethod
    def value(self, coef: Floats) -> ArrayLike:
        """r(w_j) for each coefficient. Without weights, their sum will do."""

    @abstractmethod
    def prox(self, coef: Floats, steps: Floats) -> ArrayLike:
        """For each j, the w that minimises (w - coef_j)² / 2 + steps_j r(w)."""
