"""Kernel ridge regression: (S K + alpha I) a = S (y - b), for sample weights S.

Conjugate gradients with a Nyström preconditioner (Frangella, Tropp and Udell, 2023) usually take a
tenth of the time of a factor. Where they do not, the matrix is factored in place.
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

ITERATIVE_ROWS = 2500
ROWS_PER_LANDMARK, MOST_LANDMARKS = 16, 1500
ROWS_PER_PRODUCT = 100  # a factor costs about as much as n / this many products
RESIDUAL = 1e-9  # relative; the gap is its square, but users compare predictions


class Solution(NamedTuple):
    coef: Floats
    intercepts: Floats
    objectives: Floats
    gaps: Floats
    """Relative."""


def solve(
    points: Points, Y: Floats, weights: Floats, alpha: float, fit_intercept: bool
) -> Solution:
    """The weights are positive, and Y has a column per target."""
    refuse_too_large(points.size, 0.65)
    roots, shifts = np.sqrt(weights), np.average(Y, 0, weights) * fit_intercept
    right = roots[:, None] * np.column_stack([Y - shifts, np.ones((len(Y), int(fit_intercept)))])
    matrix = Triangle(points, roots, alpha)
    unreachable: Floats | float = 0.0
    found = _iterate(matrix, points, roots, alpha, right)
    if found is None and alpha and matrix.factor():
        found = matrix.solve_upper(matrix.solve_lower(right))
    del matrix
    if found is None:  # it is singular or indefinite
        refuse_too_large(points.size, 4)
        whole = points.matrix(points) * roots * roots[:, None] + alpha * np.eye(len(roots))
        found = scipy.linalg.pinvh(whole) @ right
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
    sizes = np.maximum(np.abs(objectives), 1e-8 * weights @ (Y - shifts) ** 2 + 1e-300)
    return Solution(coef, shifts + intercepts, objectives, gaps / sizes)


def _iterate(
    matrix: Triangle, points: Points, roots: Floats, alpha: float, right: Floats
) -> Floats | None:
    most_steps = points.size // ROWS_PER_PRODUCT // right.shape[1]
    if points.size < ITERATIVE_ROWS or most_steps < 12 or not alpha:
        return None
    count = min(points.size // ROWS_PER_LANDMARK, MOST_LANDMARKS)
    basis = points.take(np.random.default_rng(0).choice(points.size, count, replace=False))
    features = points.multiply(basis, whitening(basis))
    features *= roots[:, None]
    design = DenseDesign(features)
    values, vectors = np.linalg.eigh(design.gram(np.ones(points.size)))
    # What the basis misses has about its smallest eigenvalue, so the rest are lowered to that.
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
