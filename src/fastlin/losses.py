"""Losses, as functions of a target y and a score z.

Those for two classes take the labels -1 and +1, and read 0 and 1 as -1 and +1.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import scipy  # which loads scipy.special on first use

from fastlin._core import kernels
from fastlin.arrays import Floats, Intercept
from fastlin.checks import check_number
from fastlin.loss_base import TYPICAL_ROWS, Custom, Loss

__all__ = [
    "Absolute", "CLogLog", "Cauchit", "Custom", "EpsilonInsensitive", "Gosset", "Hinge", "Huber",
    "Link", "LogLog", "Logistic", "Loss", "ModifiedHuber", "Multinomial", "NoisyOr", "Probit",
    "Quantile", "Squared", "SquaredEpsilonInsensitive", "SquaredHinge", "TruncatedSquared",
]  # fmt: skip


@dataclass(frozen=True)
class Squared(Loss):
    """(y - z)² / 2."""

    is_quadratic = is_of_residual = True

    def kernel(self) -> kernels.Loss:
        return kernels.Squared()

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        return float(targets.dot(weights))


class _Robust(Loss):
    is_of_residual = True

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        rows = slice(None, None, 1 + len(targets) // TYPICAL_ROWS)
        order = targets[rows].argsort()
        totals = weights[rows][order].cumsum()
        level = getattr(self, "quantile", 0.5)
        return float(targets[rows][order[totals.searchsorted(level * totals[-1])]])


@dataclass(frozen=True)
class Absolute(_Robust):
    """|y - z|."""

    is_smooth = False

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 1.0, 0.0, 0.0, False)


@dataclass(frozen=True)
class Quantile(_Robust):
    """quantile (y - z) where y is above z, and (1 - quantile) (z - y) where it is below."""

    quantile: float = 0.5
    is_smooth = False

    def __post_init__(self) -> None:
        check_number("quantile", self.quantile, high=1.0, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-self.quantile, 1 - self.quantile, 0.0, 0.0, False)


@dataclass(frozen=True)
class Huber(_Robust):
    """(y - z)² / 2 up to |y - z| = delta, and a straight line beyond."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        check_number("delta", self.delta, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-self.delta, self.delta, 0.0, 1.0, False)


@dataclass(frozen=True)
class _Insensitive(_Robust):
    epsilon: float = 0.1

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon)


class EpsilonInsensitive(_Insensitive):
    """max(|y - z| - epsilon, 0)."""

    is_smooth, default_tol = False, 1e-4

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 1.0, self.epsilon, 0.0, False)


class SquaredEpsilonInsensitive(_Insensitive):
    """max(|y - z| - epsilon, 0)²."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-math.inf, math.inf, self.epsilon, 0.5, False)


@dataclass(frozen=True)
class TruncatedSquared(_Robust):
    """min((y - z)², C). It is not convex."""

    C: float = 1.0
    is_convex = is_smooth = False

    def __post_init__(self) -> None:
        check_number("C", self.C, is_open=True)

    def kernel(self) -> kernels.Loss:
        return kernels.TruncatedSquared(self.C)


class _Binary(Loss):
    def targets(self, y: Floats) -> Floats:
        if (np.abs(y) == 1).all():
            return y
        if ((y == 0) | (y == 1)).all():
            return 2 * y - 1
        raise ValueError(
            f"Labels in y must be -1 and +1, or 0 and 1; found {np.unique(y)[:5].tolist()}."
        )

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        positive, negative = weights.dot(targets > 0), weights.dot(targets < 0)
        if not (positive and negative):
            raise ValueError("y has only one class with positive weight; two are needed.")
        return self.score_for(float(positive), float(negative))

    def score_for(self, positive: float, negative: float) -> float:
        """The best constant score for classes with these shares of the weight."""
        return positive - negative


@dataclass(frozen=True)
class Hinge(_Binary):
    """max(1 - y z, 0)."""

    is_smooth, default_tol = False, 1e-4

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-1.0, 0.0, 0.0, 0.0, True)


@dataclass(frozen=True)
class SquaredHinge(_Binary):
    """max(1 - y z, 0)²."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-math.inf, 0.0, 0.0, 0.5, True)


@dataclass(frozen=True)
class ModifiedHuber(_Binary):
    """max(1 - y z, 0)² down to y z = -1, and -4 y z beyond."""

    def kernel(self) -> kernels.Loss:
        return kernels.Piecewise(-4.0, 0.0, 0.0, 0.5, True)


class Link(_Binary):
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


@dataclass(frozen=True)
class Multinomial(Loss):
    """log Σ exp(zₖ) - z_y, with a score per class. The labels are 0, 1, 2 and so on."""

    is_of_margin = True

    def kernel(self) -> kernels.Loss:
        return kernels.Loss()

    def targets(self, y: Floats) -> Floats:
        if y.min() < 0 or y.max() >= len(y) or (y % 1).any():
            raise ValueError("Labels in y must be 0, 1, 2 and so on, for the multinomial loss.")
        return y

    def best_constant(self, targets: Floats, weights: Floats) -> Intercept:
        shares = np.bincount(targets.astype(np.intp), weights, 2)
        if not shares.all():
            raise ValueError(f"Class {shares.argmin()} has no row with positive weight.")
        return np.log(shares) - np.log(shares).mean()
