"""A price for each feature."""

from fastlin.penalties.base import Penalty


class L0(Penalty):
    """alpha times the number of non-zero coefficients. It is not convex, and takes no weights."""

    l1_ratio = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            raise ValueError("L0 takes no weights.")
