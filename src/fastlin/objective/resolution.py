"""The smallest gaps and objectives that rounding lets a fit tell from zero."""

from typing import NamedTuple

ROUNDING_FLOOR = 1e-14  # of the null model's loss; sums of that size round away a smaller gain
EXACT_FIT = 1e-12  # of the spread of y; residuals below this count as zero
FLOOR_SHARE = 1e-7  # of the objective; no gap above this passes for rounding, however large y is
LEAST_GAP = 0.01  # of the loss of an exact fit; the residuals' rounding leaves a gap about as large


class Resolution(NamedTuple):
    floor: float
    """A gap that meets even `tol=0`, unless the objective is nearly as small."""
    zero: float
    """The largest objective that counts as an exact fit."""
    least_gap: float
    """What the rounding of the residuals leaves of a gap, however small the objective is."""

    @classmethod
    def of(cls, floor: float, zero: float) -> Resolution:
        return cls(floor, zero, LEAST_GAP * zero)

    @classmethod
    def of_smooth_loss(cls, null_loss: float, mean_square: float) -> Resolution:
        """`mean_square` is that of the targets. Near zero, a smooth loss squares its residual."""
        floor = ROUNDING_FLOOR * null_loss
        return cls.of(floor, min(EXACT_FIT**2 * mean_square, floor))

    @classmethod
    def of_kinked_loss(cls, null_loss: float) -> Resolution:
        return cls.of(EXACT_FIT * null_loss, EXACT_FIT * null_loss)

    def times(self, factor: float) -> Resolution:
        return Resolution(*(factor * value for value in self))

    def for_spread(self, share: float) -> Resolution:
        """For a y that is not centred, whose spread alone would have this share of its loss."""
        return Resolution(self.floor, max(share * self.zero, self.least_gap), self.least_gap)

    def under_a_penalty(self) -> Resolution:
        """No fit is then exact: the penalty still has to choose among those that fit every row."""
        return Resolution(self.floor, 0.0, self.least_gap)

    def target(self, tol: float, objective: float) -> float:
        """The gap at which a model with this objective has converged.

        If y is huge and the model explains nearly all of it, the floor can exceed all that is left
        to explain. So the floor sinks with the objective.
        """
        share = FLOOR_SHARE * objective
        if share >= self.floor:
            return goal if (goal := tol * objective) > self.floor else self.floor
        least = self.zero if objective <= self.zero else self.least_gap
        return max(tol * objective, share, least)

    def relative(self, gap: float, objective: float) -> float:
        """The gap as it is reported: a share of the objective, or 0 for an exact fit."""
        size = objective if objective > gap else gap
        return gap / size if size > self.zero else 0.0
