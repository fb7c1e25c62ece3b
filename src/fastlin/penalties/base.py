"""The base of every penalty, and its form for penalties written in Python."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from fastlin.arrays import Floats
from fastlin.data.checks import check_number, check_weights


@dataclass(frozen=True, eq=False)
class Penalty:
    """alpha Σ weights_j (l1_ratio |w_j| + (1 - l1_ratio) w_j² / 2).

    `weights` has one entry per feature, and defaults to ones. A 0 leaves its feature free.
    """

    alpha: float = 1.0
    weights: ArrayLike | None = field(default=None, kw_only=True)
    l1_ratio: ClassVar[float]

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha)
        if self.weights is not None:
            object.__setattr__(self, "weights", check_weights("weights", self.weights).copy())


class Separable(Penalty, ABC):
    """The base of a penalty written in Python: alpha Σ r(w_j), with r never negative.

    Proximal gradient solves it, for smooth losses of one score. Its gap is an estimate.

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

    l1_ratio = 1.0

    @abstractmethod
    def value(self, coef: Floats) -> ArrayLike:
        """r(w_j) for each coefficient, or their sum."""

    @abstractmethod
    def prox(self, coef: Floats, steps: Floats) -> ArrayLike:
        """For each j, the w that minimises (w - coef_j)² / 2 + steps_j r(w)."""
