"""Penalties on the coefficients. The intercept is never penalised."""

from fastlin.penalties.balls import Ball, L1Ball, L2Ball
from fastlin.penalties.base import Penalty, Separable
from fastlin.penalties.elastic_net import L1, L2, ElasticNet
from fastlin.penalties.l0 import L0

__all__ = ["L0", "L1", "L2", "Ball", "ElasticNet", "L1Ball", "L2Ball", "Penalty", "Separable"]
