"""The linear system of an interior point step, in whichever form is smaller.

Given the rows' weights W, a dual value `aim` for each row, and a right side `right`, it asks for
the step s for which

    A' (aim + W A s) + ridge s = right.

`ByColumns` has an unknown for each coefficient, and `ByRows` one for each row of X.
"""

import itertools
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.data.factor import cholesky
from fastlin.objective.problem import Problem
from fastlin.solvers.conjugate_gradients import conjugate_gradients, inverse
from fastlin.solvers.kinked.program import Program

LARGEST_FACTOR = 5000  # unknowns, or 200 MB; larger systems are solved by conjugate gradients
MOST_STEPS = 2000  # of conjugate gradients with no factor; late systems are badly conditioned
REFINEMENTS = 6  # steps that repair a factor's rounding errors, each at the cost of two passes
SOLVED = 1e-18  # the squared residual of conjugate gradients over its first, so nine digits
LEAST_DAMPING = 1e-14  # added to the relative diagonal; just above rounding, to keep it definite
IMMOVABLE = 1e300  # the diagonal entry for an unknown that has none, whose step is then zero
ROW_ACCURACY = 1e-7  # the error at which `ByRows` stops refining, relative to the change in scores
FEWEST_COLUMNS_PER_ROW = 1.2  # with fewer, the smaller factor of `ByRows` does not repay refinement


class System(Protocol):
    def solve(self, aim: Floats, right: Floats, drift: Floats | float) -> tuple[Floats, Floats]:
        """s and A s. `drift` is what rounding in earlier steps has left out of the residuals."""


class ByColumns:
    """The normal equations in s. With `refines`, conjugate gradients repair their rounding."""

    def __init__(self, program: Program, weights: Floats, refines: bool = False) -> None:
        self._program, self._weights, self._n_steps = program, weights, REFINEMENTS * refines
        self._diagonal = program.ridge + program.drag
        if (array := program.array) is not None:
            self._precondition = _factored(lambda: (array.T * weights) @ array, self._diagonal)
            return
        diagonal = self._diagonal + program.per_column(weights)
        if program.design.n_columns <= LARGEST_FACTOR:
            self._precondition = _factored(lambda: program.gram(weights), diagonal)
            return
        on_rows = program.per_row(weights)
        diagonal += np.append(program.design.combine(on_rows, squared=True), on_rows.sum())
        scales, self._n_steps = inverse(diagonal) * program.is_live, MOST_STEPS
        self._precondition = lambda right: scales * right

    def _multiply(self, vector: Floats) -> Floats:
        program = self._program
        return np.asarray(
            program.adjoint(self._weights * program.apply(vector)) + self._diagonal * vector
        )

    def solve(self, aim: Floats, right: Floats, drift: Floats | float) -> tuple[Floats, Floats]:
        right = right - self._program.adjoint(aim)
        if not self._n_steps:
            return (step := self._precondition(right)), self._program.apply(step)
        steps = conjugate_gradients(self._multiply, self._precondition, right)
        for progress in itertools.islice(steps, self._n_steps):
            if progress.shrinkage < SOLVED:
                break
        return progress.solution, self._program.apply(progress.solution)


class ByRows:
    """Equations in the new dual values of the rows of X, from which s follows.

    The change in each score is computed from its dual value, and not as X s, since the large
    weights would magnify the error in X s.
    """

    def __init__(self, program: Program, weights: Floats) -> None:
        self._program, design = program, program.design
        self._inverse_weights = 1 / np.maximum(program.per_row(weights), 1e-300)
        diagonal = program.ridge + program.per_column(weights)
        self._inverse_diagonal = (inverse(diagonal) * program.is_live)[:-1]
        self._inverse = _factored(
            lambda: design.T.gram(self._inverse_diagonal), self._inverse_weights
        )
        self._per_intercept = self._inverse(np.ones(design.n_rows))

    @staticmethod
    def suits(problem: Problem, penalty: kernels.Penalty) -> bool:
        """Whether the rows are fewer than the columns, and every column is penalised."""
        design = problem.design
        return (
            penalty.holds_all
            and design.is_stored
            and design.n_rows <= min(design.n_columns / FEWEST_COLUMNS_PER_ROW, LARGEST_FACTOR)
        )

    def solve(self, aim: Floats, right: Floats, drift: Floats | float) -> tuple[Floats, Floats]:
        program, design = self._program, self._program.design
        left, aimed = right - program.per_column(aim), program.per_row(aim)
        step, dual = np.append(self._inverse_diagonal * left[:-1], 0.0), np.zeros(design.n_rows)
        for count in range(REFINEMENTS):  # the step is a small difference of large terms
            scores = self._inverse_weights * (dual - aimed)
            error = design.multiply(step[:-1]) + step[-1] + drift - scores
            if count and np.abs(error).max() <= ROW_ACCURACY * np.abs(scores).max():
                break
            change = self._inverse(error)
            shortfall = left[-1] - dual.sum() - change.sum()
            intercept = shortfall / self._per_intercept.sum() * program.is_live[-1]
            change += intercept * self._per_intercept
            step += np.append(-self._inverse_diagonal * design.combine(change), intercept)
            dual += change
        return step, program.stacked(self._inverse_weights * (dual - aimed), step)


def _factored(make_matrix: Callable[[], Floats], added: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by the inverse of the matrix plus a diagonal, damped if need be."""
    damping = LEAST_DAMPING
    while True:
        matrix = make_matrix()
        diagonal = matrix.diagonal() + added
        diagonal[diagonal <= 1e-300] = IMMOVABLE
        matrix.ravel()[:: len(matrix) + 1] = diagonal * (1 + damping)
        if cholesky(matrix) is not None or damping > 1:
            return lambda right: lapack.dpotrs(matrix.T, right)[0]
        damping *= 100
