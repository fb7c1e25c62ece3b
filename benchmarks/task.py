"""The problem that every entrant of a race is given, and its objective in plain NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

LOSSES = {
    "squared": lambda y, z: (y - z) ** 2 / 2,
    "logistic": lambda y, z: np.logaddexp(0, -y * z),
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
        values = LOSSES[self.loss](self.y[:, None], self.X @ coef + intercept)
        sizes = np.abs(coef) if self.l1 else coef**2 / 2
        return values.mean(axis=0) + self.alpha * sizes.sum(axis=0)


def l2(loss, C=1.0, intercept=True):
    return lambda X, y: Task(X, y, loss, 1 / (C * len(y)), intercept=intercept)


def l1(loss, share, intercept=True):
    """At this share, or these shares, of the largest useful alpha."""

    def make(X, y):
        slopes = (y - intercept * y.mean()) / (2 if loss == "logistic" else 1)
        return Task(X, y, loss, share * np.abs(slopes @ X).max() / len(y), True, intercept)

    return make
