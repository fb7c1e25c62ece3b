"""The interface of a loss, and its forms for two classes and for losses written in Python."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import scipy  # which loads scipy.special on first use
from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.arrays import Floats

TYPICAL_ROWS = 2000  # enough to find a starting value


class Loss(ABC):
    """What the solvers know of a loss. Its values and derivatives are in its kernel.

    No loss may be negative, as gaps are relative to the objective. The flags say what solvers may
    assume, and a smooth convex loss of one score needs none of them.
    """

    is_quadratic: ClassVar[bool] = False
    """Its curvature is always 1, so one Hessian serves every iteration."""
    is_of_residual: ClassVar[bool] = False
    """It depends on y - z alone, so offsets and the mean can be moved into y."""
    is_of_labels: ClassVar[bool] = False
    """Its y names a class, and the sign of its slope never changes for a given y."""
    is_of_margin: ClassVar[bool] = False
    """It falls for ever as y z grows, so separable classes leave it with no minimum."""
    is_of_rate: ClassVar[bool] = False
    """Its score is a sum of terms that must not be negative, so X cannot be centred."""
    is_smooth: ClassVar[bool] = True
    is_convex: ClassVar[bool] = True
    default_tol: ClassVar[float] = 1e-6

    @abstractmethod
    def kernel(self) -> kernels.Loss: ...

    def targets(self, y: Floats) -> Floats:
        """`y` as the kernel reads it. Raises if the loss is not defined on it."""
        return y

    def best_constant(self, targets: Floats, weights: Floats) -> float:
        """A score at or near the one that minimises the loss, under weights that sum to 1."""
        rows = slice(None, None, 1 + len(targets) // TYPICAL_ROWS)
        y, shares, kernel = targets[rows].copy(), weights[rows].copy(), self.kernel()
        spares = np.empty((2, len(y)))
        with np.errstate(all="ignore"):
            found = scipy.optimize.minimize_scalar(
                lambda z: kernel.evaluate(y, np.full(len(y), z), shares, *spares)
            )
        return float(found.x) if found.success else 0.0


class Binary(Loss):
    """The base of a loss of two classes."""

    is_of_labels = True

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


class Custom(Loss):
    """The base of a smooth loss written in Python. Override `derivatives`.

    The loss must never be negative, as gaps are relative to it: subtract its minimum over z, as a
    deviance does. Set ``is_convex = False`` if it is not convex.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import xlogy
    >>> from fastlin import losses, solve
    >>> class Poisson(losses.Custom):
    ...     def derivatives(self, y, z):
    ...         mean = np.exp(z)
    ...         return mean - y * z - (y - xlogy(y, y)), mean - y, mean
    >>> np.exp(solve([[0], [0], [1], [1]], [1, 3, 5, 7], Poisson()).coef).round(6)
    array([3.])
    """

    @abstractmethod
    def derivatives(self, y: Floats, z: Floats) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """Each row's loss, and its first and second derivatives in z. Threads call it at once."""

    def _checked(self, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then shortened
            values, slopes, curvatures = (
                np.broadcast_to(part, y.shape) for part in self.derivatives(y, z)
            )
            if (values < -1e-9 * (1 + np.abs(curvatures) * (1 + z * z))).any():
                raise ValueError(
                    f"{type(self).__name__} gave the negative value {np.nanmin(values):g}; "
                    "subtract its minimum over z."
                )
            is_finite = np.isfinite(values + slopes + curvatures)
            floor = 1e-10 * np.abs(slopes) + 1e-100 if self.is_convex else np.abs(curvatures)
            return (
                np.where(is_finite, np.maximum(values, 0), 1e200),
                np.where(is_finite, slopes, 0),
                np.where(is_finite, np.maximum(curvatures, floor), 1),
            )

    def kernel(self) -> kernels.Loss:
        return kernels.CallbackLoss(self._checked)

    def targets(self, y: Floats) -> Floats:
        if (is_undefined := self._checked(y, np.zeros(len(y)))[0] == 1e200).any():
            raise ValueError(
                f"{type(self).__name__} is not finite at a score of 0, for "
                f"y={y[is_undefined.argmax()]:g}."
            )
        return y
