"""Penalties on the coefficients. The intercept is never penalised."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from fastlin.arrays import Floats
from fastlin.checks import check_number, check_weights

__all__ = ["L0", "L1", "L2", "Ball", "ElasticNet", "L1Ball", "L2Ball", "Penalty", "Separable"]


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


class L1(Penalty):
    """alpha Σ weights_j |w_j|, the lasso."""

    l1_ratio = 1.0


class L0(Penalty):
    """alpha times the number of non-zero coefficients. It is not convex, and takes no weights."""

    l1_ratio = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            raise ValueError("L0 takes no weights.")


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


class L2(Penalty):
    """alpha Σ weights_j w_j² / 2, the ridge."""

    l1_ratio = 0.0


@dataclass(frozen=True, eq=False)
class ElasticNet(Penalty):
    """alpha Σ weights_j (l1_ratio |w_j| + (1 - l1_ratio) w_j² / 2)."""

    l1_ratio: float = 0.5  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("l1_ratio", self.l1_ratio, high=1.0)


@dataclass(frozen=True, eq=False)
class Ball(ABC):
    """A limit on the size of the coefficients, in place of a penalty. `weights` are as there."""

    radius: float = 1.0
    weights: ArrayLike | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_number("radius", self.radius, is_open=True)
        object.__setattr__(self, "weights", self.as_limit()[0].weights)

    @abstractmethod
    def as_limit(self) -> tuple[Penalty, float]:
        """A penalty, and the value that it must not exceed."""


class L1Ball(Ball):
    """Σ weights_j |w_j| ≤ radius."""

    def as_limit(self) -> tuple[Penalty, float]:
        return L1(weights=self.weights), self.radius


class L2Ball(Ball):
    """Σ weights_j w_j² ≤ radius²."""

    def as_limit(self) -> tuple[Penalty, float]:
        return L2(weights=self.weights), self.radius**2 / 2
