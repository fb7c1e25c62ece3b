"""Losses, as functions of a target y and a score z.

Those for two classes take the labels -1 and +1, and read 0 and 1 as -1 and +1.
"""

from fastlin.losses.base import Custom, Loss
from fastlin.losses.hinges import Hinge, ModifiedHuber, SquaredHinge
from fastlin.losses.links import Cauchit, CLogLog, Gosset, Link, Logistic, LogLog, NoisyOr, Probit
from fastlin.losses.multinomial import Multinomial
from fastlin.losses.regression import (
    Absolute,
    EpsilonInsensitive,
    Huber,
    Quantile,
    Squared,
    SquaredEpsilonInsensitive,
    TruncatedSquared,
)

__all__ = [
    "Absolute", "CLogLog", "Cauchit", "Custom", "EpsilonInsensitive", "Gosset", "Hinge", "Huber",
    "Link", "LogLog", "Logistic", "Loss", "ModifiedHuber", "Multinomial", "NoisyOr", "Probit",
    "Quantile", "Squared", "SquaredEpsilonInsensitive", "SquaredHinge", "TruncatedSquared",
]  # fmt: skip
