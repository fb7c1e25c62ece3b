"""Minus the log-likelihoods of two classes, one for each link from a score to a probability."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import scipy  # which loads scipy.special on first use

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.checks import check_number
from fastlin.losses.base import Binary


class Link(Binary):
    """Minus the logarithm of the probability that z gives to y."""

    is_of_margin: ClassVar[bool] = True

    @abstractmethod
    def log_odds(self, z: Floats) -> Floats:
        """log P(+1) - log P(-1)."""


@dataclass(frozen=True)
class Logistic(Link):
    """log(1 + exp(-y z))."""

    def kernel(self) -> kernels.Loss:
        return kernels.Logistic()

    def score_for(self, positive: float, negative: float) -> float:
        return math.log(positive) - math.log(negative)

    def log_odds(self, z: Floats) -> Floats:
        return z


@dataclass(frozen=True)
class Probit(Link):
    """P(+1) is the normal distribution function of z."""

    def kernel(self) -> kernels.Loss:
        return kernels.Probit()

    def score_for(self, positive: float, negative: float) -> float:
        return math.copysign(scipy.special.ndtri(min(positive, negative)), positive - negative)

    def log_odds(self, z: Floats) -> Floats:
        return np.asarray(scipy.special.log_ndtr(z) - scipy.special.log_ndtr(-z))


@dataclass(frozen=True)
class CLogLog(Link):
    """P(+1) = 1 - exp(-exp z), the extreme-value loss. It suits a majority +1 class."""

    side: ClassVar[float] = 1.0

    def kernel(self) -> kernels.Loss:
        return kernels.ExtremeValue(self.side)

    def score_for(self, positive: float, negative: float) -> float:
        odds = (positive / negative) ** self.side
        return self.side * math.log(math.log1p(odds))

    def log_odds(self, z: Floats) -> Floats:
        rates = np.exp(np.clip(self.side * z, -700, 700))
        return np.asarray(
            self.side * (rates + np.log(-np.expm1(-rates)) + np.minimum(self.side * z + 700, 0))
        )


class LogLog(CLogLog):
    """P(+1) = exp(-exp(-z)), the mirror image of `CLogLog`. It suits a majority -1 class."""

    side = -1.0


@dataclass(frozen=True)
class Gosset(Link):
    """P(+1) is Student's t distribution function of z. It is not convex."""

    df: float
    is_convex = False

    def __post_init__(self) -> None:
        check_number("df", self.df, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.CallbackLoss(self._derivatives)

    def _log_density(self, z: Floats) -> Floats:
        peak = -scipy.special.betaln(self.df / 2, 0.5) - math.log(self.df) / 2
        return np.asarray(peak - (self.df + 1) * np.log(np.hypot(1, z / math.sqrt(self.df))))

    def _log_chance(self, z: Floats) -> Floats:
        tails = scipy.special.stdtr(self.df, -np.abs(z))
        logs = np.where(z > 0, np.log1p(-tails), np.log(np.maximum(tails, 1e-300)))
        if (is_lost := (z < 0) & (tails < 1e-290)).any():  # the tail's asymptotic series
            far, df = -z[is_lost], self.df
            ratio = df / far / far
            series = 1 - ratio / (df + 2) * (1 - 3 * ratio / (df + 4) * (1 - 5 * ratio / (df + 6)))
            logs[is_lost] = self._log_density(far) + np.log((1 / far + far / df) * series)
        return logs

    def _derivatives(self, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
        margins = y * z
        logs = self._log_chance(margins)
        hazards = np.exp(self._log_density(margins) - logs)
        curvatures = hazards * (hazards + (self.df + 1) * margins / (self.df + margins**2))
        # Where the loss is concave, a little curvature keeps Newton's steps going downhill.
        return -logs, -y * hazards, np.maximum(curvatures, hazards**2 / 100)

    def score_for(self, positive: float, negative: float) -> float:
        return math.copysign(
            scipy.special.stdtrit(self.df, min(positive, negative)), positive - negative
        )

    def log_odds(self, z: Floats) -> Floats:
        return self._log_chance(z) - self._log_chance(-z)


@dataclass(frozen=True)
class Cauchit(Gosset):
    """`Gosset` with one degree of freedom: P(+1) = 1/2 + arctan(z) / π."""

    df: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class NoisyOr(Link):
    """P(+1) = 1 - exp(-z). X must not be negative, and neither are w and b."""

    is_of_margin, is_of_rate = False, True

    def kernel(self) -> kernels.Loss:
        return kernels.NoisyOr()

    def score_for(self, positive: float, negative: float) -> float:
        return math.log1p(positive / negative)

    def log_odds(self, z: Floats) -> Floats:
        return z + np.log(-np.expm1(-np.maximum(z, 1e-300)))
