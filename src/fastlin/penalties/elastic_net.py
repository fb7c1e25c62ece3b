"""The lasso, the ridge and their mixtures."""

from dataclasses import dataclass

from fastlin.data.checks import check_number
from fastlin.penalties.base import Penalty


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
