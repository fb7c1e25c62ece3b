"""Penalties on the coefficients. The intercept is never penalised."""

from dataclasses import dataclass, field
from typing import ClassVar

from numpy.typing import ArrayLike

from fastlin.checks import check_number, check_weights

__all__ = ["L1", "L2", "ElasticNet", "Penalty"]


@dataclass(frozen=True, eq=False)
class Penalty:
    """alpha Σ weights_j (l1_ratio |w_j| + (1 - l1_ratio) w_j² / 2).

    `weights` has one entry per feature, and defaults to ones. A weight of 0 leaves its feature free.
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
