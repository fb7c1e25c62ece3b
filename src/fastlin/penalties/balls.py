"""Limits on the size of the coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from fastlin.data.checks import check_number
from fastlin.penalties.base import Penalty
from fastlin.penalties.elastic_net import L1, L2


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
