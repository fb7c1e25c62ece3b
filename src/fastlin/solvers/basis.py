"""A change of variables that separates the intercept from the coefficients.

Where columns have means far from zero, moving a coefficient also moves the mean score, which the
intercept then has to undo. So solvers work on w and the score of the mean row, in place of w and b.
In those variables the Hessian has no terms between the two, and is closer to diagonal.
A `position` is such a vector, and a `model` is w and b again.
"""

import numpy as np

from fastlin.arrays import Floats, Intercept
from fastlin.objective.problem import Point, Problem


class CentredBasis:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._means = problem, problem.data.means
        self._shape = np.shape(problem.null_intercept)
        self.n_outputs = int(np.size(problem.null_intercept))

    def diagonal(self, point: Point) -> Floats:
        """The Hessian's, if every row had the mean curvature."""
        variances = np.append(self._problem.data.scales**2, self._problem.fit_intercept)
        return np.asarray(self._problem.total_curvature(point) * variances.repeat(self.n_outputs))

    def spiked_diagonal(self, point: Point) -> tuple[Floats, Floats]:
        """A closer model, diagonal + spikes' spikes: with no intercept, the means form spikes."""
        diagonal, sums = self.diagonal(point), self._problem.data.columns().sums
        if self._problem.fit_intercept:
            return diagonal, np.empty((0, len(diagonal)))
        root = np.sqrt(self._problem.total_curvature(point)) * np.append(sums, 0)
        spikes = np.kron(root, np.eye(self.n_outputs)).astype(np.float64, copy=False)
        return np.maximum(diagonal - (root**2).repeat(self.n_outputs), 1e-3 * diagonal), spikes

    def _mean_score(self, coef: Floats) -> Intercept:
        return self._means @ coef.reshape(-1, *self._shape)

    def position(self, point: Point) -> Floats:
        return np.append(point.coef, point.intercept + self._mean_score(point.coef))

    def model(self, position: Floats) -> tuple[Floats, Intercept]:
        coef, centre = position[: -self.n_outputs], position[-self.n_outputs :]
        return coef, centre.reshape(self._shape) - self._mean_score(coef)

    def gradient(self, point: Point) -> Floats:
        return self.centre(self._problem.gradient(point), self._problem.slope_sum(point))

    def centre(self, gradient: Floats, slope_sum: Intercept) -> Floats:
        """A gradient in w and b, in these coordinates."""
        return np.append(gradient - np.outer(self._means, slope_sum).ravel(), slope_sum)
