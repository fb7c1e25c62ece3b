"""The lasso, the ridge and their mixtures."""

from dataclasses import dataclass

from fastlin._core import kernels
from fastlin.data.checks import check_number
from fastlin.penalties.base import Arrays, Penalty


class _Mixture(Penalty):
    l1_ratio: float

    def kernel(self, size: int, alpha: float, arrays: Arrays) -> kernels.Penalty:
        ratio = float(self.l1_ratio)
        return kernels.ElasticNet(size, alpha * ratio, alpha * (1 - ratio), *arrays)


class L1(_Mixture):
    """alpha Σ weights_j |w_j|, the lasso."""

    l1_ratio = 1.0


class L2(_Mixture):
    """alpha Σ weights_j w_j² / 2, the ridge."""

    l1_ratio = 0.0


@dataclass(frozen=True, eq=False)
class ElasticNet(_Mixture):
    """alpha Σ weights_j (l1_ratio |w_j| + (1 - l1_ratio) w_j² / 2)."""

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("l1_ratio", self.l1_ratio, high=1.0)
