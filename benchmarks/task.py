"""The problem that every entrant of a race is given, and its objective in plain NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logsumexp

EPSILON = 0.1
LOSSES = {
    "squared": lambda y, z: (y - z) ** 2 / 2,
    "logistic": lambda y, z: np.logaddexp(0, -y * z),
    "probit": lambda y, z: -log_ndtr(y * z),
    "hinge": lambda y, z: np.maximum(1 - y * z, 0),
    "squared_hinge": lambda y, z: np.maximum(1 - y * z, 0) ** 2,
    "absolute": lambda y, z: np.abs(y - z),
    "epsilon_insensitive": lambda y, z: np.maximum(np.abs(y - z) - EPSILON, 0),
}


@dataclass
class Task:
    """mean(loss) + alpha (|w| if l1 else w² / 2). For a path, `alpha` is an array."""

    X: Any
    y: np.ndarray
    loss: str
    alpha: Any = 0.0
    l1: bool = False
    intercept: bool = True

    @property
    def C(self):
        return 1 / (self.alpha * len(self.y))

    def objective(self, model):
        """`model` is (coef, intercept). For a path, coef has a column per alpha."""
        coef, intercept = np.asarray(model[0], float), np.ravel(model[1])
        coef = coef.reshape(self.X.shape[1], -1)
        scores, sizes = self.X @ coef + intercept, np.abs(coef) if self.l1 else coef**2 / 2
        if self.loss == "trimmed":
            h = (len(self.y) + len(coef) + 2) // 2
            return np.sort((self.y[:, None] - scores) ** 2, axis=0)[:h].mean(axis=0)
        if self.loss not in ("multinomial", "ovr_squared_hinge"):
            return LOSSES[self.loss](self.y[:, None], scores).mean(axis=0) + self.alpha * sizes.sum(
                axis=0
            )
        is_own = np.equal.outer(self.y, np.unique(self.y))
        if self.loss == "multinomial":
            values = logsumexp(scores, axis=1) - scores[is_own]
        else:
            values = LOSSES["squared_hinge"](2 * is_own - 1, scores).sum(axis=1)
        return values.mean(keepdims=True) + self.alpha * sizes.sum()


def l2(loss, C=1.0, intercept=True):
    return lambda X, y: Task(X, y, loss, 1 / (C * len(y)), intercept=intercept)


def fixed(loss, alpha=0.0):
    return lambda X, y: Task(X, y, loss, alpha)


def l1(loss, share, intercept=True):
    """At this share, or these shares, of the largest useful alpha."""

    def make(X, y):
        targets = np.equal.outer(np.unique(y), y) if loss == "multinomial" else y
        slopes = targets - intercept * targets.mean(axis=-1, keepdims=True)
        slopes /= 2 if loss == "logistic" else 1
        return Task(X, y, loss, share * np.abs(slopes @ X).max() / len(y), True, intercept)

    return make
