"""What takes over from a fast solver that cannot prove its answer.

If some columns are too close for that solver, it tries again after a change of variables. The last
resort, and the only one where no columns are to blame, is the precise solver.
"""

from collections.abc import Callable, Iterator

from fastlin._core import kernels
from fastlin.arrays import Floats, Indices
from fastlin.objective.iterate import Iterate
from fastlin.solvers.base import Solver
from fastlin.solvers.precise.solver import Precise, work_per_step
from fastlin.solvers.rotation import Rotation

SIGN_CHANGES = 2  # of a rotation under an L1 penalty; the first signs are nearly always right
PRECISE_SHARE = 0.01  # of the tolerance; near the optimum, two more digits cost one step
# Multiply-adds that a precise step may take where rounding has voided a gap: about half a minute.
RESCUE_WORK = 4e11
# Multiply-adds that a precise step may take where only a proof is lacking: a fifth of a second.
PROOF_WORK = 2e9

type Steps = Iterator[tuple[Iterate, bool]]
"""Each iterate, and whether it is the answer."""

type Fitter = Callable[[kernels.Penalty], tuple[Iterate, str]]
"""Gives a verified fit under a penalty, and the name of its solver."""


class Rescue:
    def __init__(
        self,
        fast: Solver,
        tol: float,
        suspects: Indices | None,
        make_fitter: Callable[[Rotation, kernels.Penalty], Fitter] | None,
    ) -> None:
        """`suspects` are the close columns, or None if rounding is not what stopped `fast`."""
        self._fast, self._tol, self.suspects, self.name = fast, tol, suspects, Precise.name
        self._most_work = PROOF_WORK if suspects is None else RESCUE_WORK
        can_rotate = self.has_close_columns and not fast.problem.loss.is_of_rate
        self._make_fitter = make_fitter if can_rotate else None
        self._rotated: tuple[Rotation, Fitter] | None = None

    @property
    def has_close_columns(self) -> bool:
        return self.suspects is not None and len(self.suspects) > 0

    def applies(self, penalty: kernels.Penalty, start: Iterate) -> bool:
        return self._begins_rotated(penalty, start) or self._work(penalty, start) <= self._most_work

    def iterate(self, penalty: kernels.Penalty, start: Iterate) -> Steps:
        """At least one iterate, if it `applies`. Their gaps need no further check."""
        fast, problem = self._fast, self._fast.problem
        if self._begins_rotated(penalty, start):
            found = self._rotated_fit(penalty)
            # The rotated fit ignores some bounds, and may be worse than the start once they apply.
            if found.is_within(self._tol, problem) or not start.objective < found.objective:
                start = found
            work = self._work(penalty, start)
            if start is found or work > self._most_work:
                # Only the precise solver sets close columns exactly to zero, or on their bounds.
                is_exact = penalty.is_smooth or work > PROOF_WORK
                yield found, (is_answer := is_exact and found.is_within(self._tol, problem))
                if is_answer or work > self._most_work:
                    return
        precise = Precise(problem, PRECISE_SHARE * self._tol, fast.seed, problem.rows)
        self.name = precise.name
        for found in precise.iterate(penalty, start):
            yield found, (is_answer := found.is_within(precise.tol, problem))
            if is_answer:
                return

    def _work(self, penalty: kernels.Penalty, start: Iterate) -> float:
        return work_per_step(self._fast.problem, penalty, start.coef)

    def _begins_rotated(self, penalty: kernels.Penalty, start: Iterate) -> bool:
        """On chunks, the precise solver takes fewer passes, so it goes alone where it is cheap."""
        if self._fast.problem.rows is not None and self._work(penalty, start) <= PROOF_WORK:
            return False
        return self._rotate(penalty)

    def _rotate(self, penalty: kernels.Penalty, guess: Floats | None = None) -> bool:
        """Whether there is a rotation. One is made at first, and for each `guess` of its signs."""
        is_wanted = self._rotated is None or guess is not None
        if is_wanted and self._make_fitter is not None and self.suspects is not None:
            rotation = Rotation.of(self._fast.problem, penalty, self.suspects, guess)
            if rotation is None:
                self._make_fitter = None
            else:
                self._rotated = rotation, self._make_fitter(rotation, rotation.penalty(penalty))
        return self._rotated is not None

    def _rotated_fit(self, penalty: kernels.Penalty) -> Iterate:
        for changes_left in reversed(range(1 + SIGN_CHANGES * penalty.has_kinks)):
            assert self._rotated is not None
            rotation, fitter = self._rotated
            found, self.name = fitter(rotation.penalty(penalty))
            found = rotation.undone(penalty, found)
            is_met = found.is_within(self._tol, self._fast.problem)
            if is_met or not changes_left or self._work(penalty, found) <= PROOF_WORK:
                break
            self._rotate(penalty, found.coef)
        return found
