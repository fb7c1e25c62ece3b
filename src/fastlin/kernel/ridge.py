"""Kernel ridge regression. For sample weights S it minimises, over a and the intercept b,

    (y - K a - b)' S (y - K a - b) + alpha a' K a

by solving (S K + alpha I) a = S (y - b). Conjugate gradients with a Nyström preconditioner
(Frangella, Tropp and Udell, 2023) usually take a tenth of the time of a Cholesky factor. They stop
at a relative residual of `RESIDUAL`. Once they have cost as much as a factor, they give way to one.
The gap is measured afterwards, from the residual of the equations.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlin.arrays import Floats
from fastlin.data.dense import DenseDesign
from fastlin.kernel.nystrom import whitening
from fastlin.kernel.points import Points
from fastlin.kernel.triangle import Triangle, refuse_too_large
from fastlin.solvers.conjugate_gradients import conjugate_gradients

ITERATIVE_ROWS = 2500  # with fewer rows, a factor is worth too few products for iterations to win
# Rows for each one in the preconditioner's basis, so that applying the preconditioner costs far
# less than a product with K.
ROWS_PER_LANDMARK = 16
MOST_LANDMARKS = 1500  # rows in that basis, whose eigenvectors cost the cube of their number
ROWS_PER_PRODUCT = 100  # a factor costs about as much as n / this many products with K
FEWEST_STEPS = 12  # per target; a smaller budget of iterations is not worth a preconditioner
RESIDUAL = 1e-9  # relative; the gap goes as its square, but users compare the predictions
TRIANGLE_MEMORY = 0.65  # n by n matrices: half of K, and room for the preconditioner
PSEUDOINVERSE_MEMORY = 4  # n by n matrices: all of K, its eigenvectors and temporary copies


class Solution(NamedTuple):
    coef: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    """For each target, relative to its objective."""


def solve(
    points: Points, Y: Floats, weights: Floats, alpha: float, fit_intercept: bool
) -> Solution:
    """The weights are positive, and Y has a column per target."""
    refuse_too_large(points.size, TRIANGLE_MEMORY)
    roots, shifts = np.sqrt(weights), np.average(Y, 0, weights) * fit_intercept
    right = roots[:, None] * np.column_stack([Y - shifts, np.ones((len(Y), int(fit_intercept)))])
    matrix = Triangle(points, roots, alpha)
    unreachable: Floats | float = 0.0
    found = _iterate(matrix, points, roots, alpha, right)
    if found is None and alpha and matrix.factor():
        found = matrix.solve_upper(matrix.solve_lower(right))
    del matrix
    if found is None:  # the matrix is singular or indefinite
        refuse_too_large(points.size, PSEUDOINVERSE_MEMORY)
        whole = points.matrix(points) * roots * roots[:, None] + alpha * np.eye(len(roots))
        found = scipy.linalg.pinvh(whole) @ right
    # Without a ridge, the part of y outside the range of K stays in every fit, and is no gap.
    if not alpha:
        unreachable = (right - whole @ found)[:, : Y.shape[1]] / roots[:, None]
    coef, intercepts = roots[:, None] * found, np.zeros(Y.shape[1])
    if fit_intercept:  # the coefficients must sum to zero
        intercepts = coef[:, :-1].sum(axis=0) / (coef[:, -1].sum() or np.inf)
        coef = coef[:, :-1] - coef[:, -1:] * intercepts
    scores = points.multiply(points, coef)
    errors = Y - shifts - intercepts - scores
    objectives = weights @ errors**2 + alpha * (coef * scores).sum(axis=0)
    gaps = weights @ (errors - unreachable - alpha * coef / weights[:, None]) ** 2
    # An exact fit has an objective of 0, so its gap is measured against y's variance instead.
    sizes = np.maximum(np.abs(objectives), 1e-8 * weights @ (Y - shifts) ** 2 + 1e-300)
    return Solution(coef, shifts + intercepts, objectives, gaps / sizes)


def _iterate(
    matrix: Triangle, points: Points, roots: Floats, alpha: float, right: Floats
) -> Floats | None:
    """The solutions by conjugate gradients, or None if a factor would be quicker."""
    most_steps = points.size // ROWS_PER_PRODUCT // right.shape[1]
    if points.size < ITERATIVE_ROWS or most_steps < FEWEST_STEPS or not alpha:
        return None
    count = min(points.size // ROWS_PER_LANDMARK, MOST_LANDMARKS)
    basis = points.take(np.random.default_rng(0).choice(points.size, count, replace=False))
    features = points.multiply(basis, whitening(basis))
    features *= roots[:, None]
    design = DenseDesign(features)
    values, vectors = np.linalg.eigh(design.gram(np.ones(points.size)))
    # The directions that the basis misses have eigenvalues near the smallest that it finds. So the
    # preconditioner scales all the directions that it does find down to that one.
    values = np.maximum(values, 1e-14 * values[-1] + 1e-300)
    core = (vectors * ((1 - (values[0] + alpha) / (values + alpha)) / values)) @ vectors.T

    def precondition(vector: Floats) -> Floats:
        return vector - design.multiply(core @ design.combine(vector))

    solutions = []
    for column in np.ascontiguousarray(right.T):
        goal = RESIDUAL**2 * float(column @ column)
        steps = itertools.islice(
            conjugate_gradients(matrix.multiply, precondition, column), most_steps
        )
        if (
            found := next((step for step in steps if step.residual @ step.residual <= goal), None)
        ) is None:
            return None
        solutions.append(found.solution)
    return np.column_stack(solutions)
