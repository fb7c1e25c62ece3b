"""Converting between the caller's coefficients and the flat vector that solvers see.

That vector leaves out empty columns, has the classes of a column side by side, and ends with the
intercept if that has to be bounded like a coefficient.
"""

import numpy as np
from numpy.typing import ArrayLike

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, Intercept
from fastlin.data import checks
from fastlin.data.dataset import Dataset
from fastlin.objective.problem import Problem
from fastlin.penalties import Penalty


class Layout:
    def __init__(
        self,
        data: Dataset,
        problem: Problem,
        penalty: Penalty,
        bounds: tuple[Floats, Floats] | tuple[None, None],
    ) -> None:
        self._problem, self._kept, self._names = problem, data.kept_columns, data.column_names
        self.n_columns, weights = data.shape[1], penalty.weights
        if weights is not None:
            weights = checks.check_vector("The penalty's weights", weights, data.shape[1], "column")
        self._penalty, self._arrays = penalty, (weights, bounds[0], bounds[1])
        self._has_classes = isinstance(problem.null_intercept, np.ndarray)
        self.shape = (
            (*np.shape(problem.null_intercept), self.n_columns)
            if self._has_classes
            else (self.n_columns,)
        )
        self._has_leak = problem.design.n_columns > data.design.n_columns

    def penalty(self, alpha: float) -> kernels.Penalty:
        penalty = self._penalty.kernel(self.n_columns, alpha, self._arrays)
        if self._kept is not None:
            penalty = penalty.take(self._kept)
        if self._has_leak:
            return penalty.with_free(1, 0.0)
        return penalty.repeated(self.shape[0]) if self._has_classes else penalty

    def read(
        self, coef: ArrayLike, intercept: Intercept | None, penalty: kernels.Penalty
    ) -> tuple[Floats, Intercept]:
        """A caller's start, made feasible, in the solvers' terms."""
        problem, table = self._problem, checks.real_array("start", coef)
        if self._has_classes and table.shape != self.shape:
            raise ValueError(f"start must have shape {self.shape}; its shape is {table.shape}.")
        rows = table if self._has_classes else [table]
        table = np.array(
            [checks.check_vector("start", row, self.n_columns, "column") for row in rows]
        )
        flat = (table if self._kept is None else table[:, self._kept]).T.ravel()
        if intercept is not None:
            intercept = checks.check_vector(
                "The intercept of start", np.ravel(intercept), len(table), "output"
            )
            intercept = intercept if self._has_classes else float(intercept[0])
        if self._has_leak:
            flat = np.append(flat, problem.null_point.coef[-1] if intercept is None else intercept)
        flat = penalty.project(np.where(problem.scales > 0, flat, 0.0))
        if intercept is None or not problem.fit_intercept:
            return flat, problem.intercept_for(flat)
        return flat, intercept - problem.intercept_shift(flat)

    def write(
        self, flat: Floats, intercept: Intercept, penalty: kernels.Penalty
    ) -> tuple[Floats, Intercept, float]:
        """The caller's coefficients and intercept, and the penalty on the columns left out."""
        coef, extra = flat.copy(), 0.0
        if self._has_classes:  # where a constant across the classes is undecided, make it zero
            coef = coef.reshape(-1, self.shape[0])
            if self._arrays[1] is None:
                is_free = penalty.is_free()[:: self.shape[0]]
                coef[is_free] -= coef[is_free].mean(axis=1, keepdims=True)
            intercept = intercept + self._problem.intercept_shift(coef.ravel())
            coef, intercept = coef.T, intercept - intercept.mean()
        elif self._has_leak:
            coef, intercept = coef[:-1], float(coef[-1])
        else:
            intercept = self._problem.caller_intercept(coef, float(intercept))
        if self._kept is not None:
            everywhere = self._penalty.kernel(self.n_columns, penalty.strength, self._arrays)
            rest = everywhere.at_rest()
            on_kept = everywhere.take(self._kept).value(rest[self._kept])
            extra = (everywhere.value(rest) - on_kept) * np.size(intercept)
            coef, known = np.tile(rest, (*self.shape[:-1], 1)) if self._has_classes else rest, coef
            coef[..., self._kept] = known
        return coef, intercept, extra

    def names(self, columns: Indices) -> list[object]:
        numbers = (columns if self._kept is None else self._kept[columns]).tolist()
        return numbers if self._names is None else [self._names[j] for j in numbers]
