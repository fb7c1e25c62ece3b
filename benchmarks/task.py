"""The problem that every entrant of a race is given, and its objective in plain NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr, logsumexp
from sklearn.metrics.pairwise import rbf_kernel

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
        if len(model) == 3:  # the entrant chose alpha itself
            alpha = model[2].get("alpha") or 1 / (model[2]["C"] * len(self.y))
            # With alpha and its inverse as objectives, only the same choice reaches the target.
            return np.append(replace(self, alpha=alpha).objective(model[:2]), [alpha, 1 / alpha])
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


@dataclass
class KernelTask:
    """An RBF model at C = 1 or alpha = 1, with scikit-learn's default gamma for SVMs."""

    X: Any
    y: np.ndarray

    @cached_property
    def gamma(self):
        return 1 / (self.X.shape[1] * self.X.var())

    def _expansion(self, rows, coef):
        """f on all rows, and its squared norm."""
        blocks = np.array_split(self.X, 1 + len(self.X) // 500)
        scores = np.concatenate([rbf_kernel(b, self.X[rows], self.gamma) @ coef for b in blocks])
        return scores, (coef * scores[rows]).sum(axis=0)

    def objective(self, model):
        if hasattr(model, "X_fit_"):
            scores, norm = self._expansion(slice(None), model.dual_coef_)
            return np.array([np.sum((self.y - scores) ** 2) + norm])
        if not hasattr(model, "classes_"):
            scores, norm = self._expansion(model.support_, model.dual_coef_[0])
            return (
                LOSSES["epsilon_insensitive"](self.y, scores + model.intercept_).sum()
                + norm[None] / 2
            )
        first, second = np.triu_indices(len(model.classes_), 1)
        codes = model.classes_.searchsorted(self.y)[:, None]
        signs = ((codes == first) * 1.0 - (codes == second)) * (-1 if len(first) == 1 else 1)
        own = codes[model.support_]
        coef = model.dual_coef_[second - 1].T * (own == first) + model.dual_coef_[first].T * (
            own == second
        )
        scores, norms = self._expansion(model.support_, coef)
        losses = LOSSES["hinge"](signs, scores + model.intercept_) * (signs != 0)
        return np.array([losses.sum() + norms.sum() / 2])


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
