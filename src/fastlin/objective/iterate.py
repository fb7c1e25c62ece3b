"""What a solver yields: a model, and how far it may be from the optimum."""

from typing import NamedTuple

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices, Intercept
from fastlin.objective.certificate import GapKind
from fastlin.objective.problem import Point, Problem


class Iterate(NamedTuple):
    coef: Floats
    intercept: Intercept
    objective: float
    gap: float
    """Absolute."""
    kind: GapKind = "duality"
    point: Point | None = None
    """Saves whoever starts from here a pass over X."""
    exact_intercept: float | None = None
    """In the caller's coordinates, where converting `intercept` would round away its digits."""
    suspects: Indices | None = None
    """If rounding has voided the solver's own gap, the columns that are to blame, if any."""

    @classmethod
    def at(
        cls, point: Point, penalty: kernels.Penalty, gap: float, kind: GapKind = "duality"
    ) -> Iterate:
        objective = point.loss + penalty.value(point.coef)
        # No objective is negative, so it bounds its own gap.
        gap, kind = (max(gap, 0.0), kind) if gap < objective else (objective, "duality")
        return cls(point.coef, point.intercept, objective, gap, kind, point)

    @property
    def blames_columns(self) -> bool:
        return self.suspects is not None and len(self.suspects) > 0

    def is_within(self, tol: float, problem: Problem) -> bool:
        """Whether the gap is at most `tol` of the objective, or too small to tell from zero."""
        gap, objective = self.gap, self.objective  # the first test only saves time
        return gap <= tol * objective or gap <= problem.resolution.target(tol, objective)
