"""The loop around every solver: when to stop it, and what to do if its answer cannot be trusted.

A fast solver runs until its gap meets the target, and that gap is then checked against rounding. If
some columns are too close for it, a fast solver tries again after a change of variables. The last
resort, also for a fit that ends without a certificate, is the precise solver.
"""

import collections
import itertools
import math
from collections.abc import Generator, Iterator

from fastlin import diagnosis, threads
from fastlin._core import kernels
from fastlin.arrays import Floats
from fastlin.precise.solver import Precise, work_per_step
from fastlin.problem import ROUNDING_FLOOR
from fastlin.rounding import Suspects
from fastlin.solvers.base import Chooser, Iterate, Solver
from fastlin.solvers.rotation import Rotation

PATIENCE = 12  # iterations that lower neither the gap nor the objective, before giving up
EARLY_CHECK = 24  # iterations; most fits have ended by then, and ill-conditioned ones only crawl
MOST_ROTATED_ITERATIONS = 1000
SIGN_CHANGES = 2  # of a rotation under an L1 penalty; the first is nearly always enough
USEFUL_GAP = 0.1  # relative; a rotated fit that is further off has broken the bounds
FINEST_CHECK = 1e-9  # the fits within a small one aim below this only because that is cheap
PRECISE_SHARE = 0.01  # of the tolerance; near the optimum, two more digits cost one step
RESCUE_WORK = 4e11  # multiply-adds of a precise step where no fast solver can help: half a minute
PROOF_WORK = 2e9  # the same where a fast solver only lacks a proof: a fifth of a second

type Steps = Iterator[tuple[Iterate, bool]]
"""Each iterate, and whether it is the answer."""


class Safeguard:
    """One solver on one problem, for any number of penalties in turn."""

    def __init__(self, fast: Solver, choose: Chooser | None, tol: float | None = None) -> None:
        """`choose` gives the solver after a change of variables.

        `fast` may aim at less than `tol`. A fit that is part of another one gives no `tol`.
        """
        self.fast, self._choose = fast, choose
        self._tol = max(fast.tol, FINEST_CHECK) if tol is None else tol
        self.suspects: Suspects | None = None
        """Set once the fast solver has met columns that it cannot tell apart."""
        self._rotated: tuple[Rotation, Safeguard, Iterate | None] | None = None
        self._is_new = True
        self._source: Solver | Safeguard = fast

    @property
    def name(self) -> str:
        """That of the solver which gave the last iterate."""
        return self._source.name

    def run(self, penalty: kernels.Penalty, start: Iterate | None, most_iterations: int) -> Iterate:
        """The first iterate that meets the tolerance, or the last one allowed."""
        collections.deque(itertools.islice(self.iterate(penalty, start), most_iterations), 0)
        return self.result(penalty)

    def result(self, penalty: kernels.Penalty) -> Iterate:
        """The last iterate, with a gap that allows for rounding."""
        if not self._is_verified:
            self._last = self.fast.verified(penalty, self._last, self._tol)
            self._is_verified, self.suspects = True, self._last.suspects
        return self._last

    def iterate(
        self, penalty: kernels.Penalty, start: Iterate | None, has_gap: bool = False
    ) -> Steps:
        """A `start` that `has_gap` under this penalty counts as the first iterate."""
        self.previous: Iterate | None = None
        # Columns that were too close for one penalty of a path are so for the weaker ones too.
        if self.suspects is None or start is None or not self._is_cheap(penalty, start):
            iterates = self.fast.iterate(penalty, start)
            if start and has_gap:
                iterates = itertools.chain([start], iterates)
            self.suspects = None
            if (yield from self._by_fast(penalty, iterates)) or not self._can_improve(penalty):
                return
            start = self._last
        if (found := self._by_rotation(penalty)) and found.gap < USEFUL_GAP * found.objective:
            # Only the precise solver sets such columns exactly to zero, or on their bounds.
            is_exact = penalty.is_smooth or not self._is_cheap(penalty, found, PROOF_WORK)
            start, is_answer = self._adopt(found), is_exact and self._is_within(found, self._tol)
            yield start, is_answer
            if is_answer:
                return
        if self._is_cheap(penalty, start):
            yield from self._by_precise(penalty, start)

    def _by_fast(
        self, penalty: kernels.Penalty, iterates: Iterator[Iterate]
    ) -> Generator[tuple[Iterate, bool], None, bool]:
        """Returns whether it has found the answer."""
        fast, least_gap, least_objective, n_idle = self.fast, math.inf, math.inf, 0
        has_kinks = not (fast.problem.loss.is_smooth and penalty.is_smooth)
        if has_kinks and self._is_new and self._can_rotate and not fast.problem.is_small:
            # With kinks an iteration is a long inner solve, which close columns make endless.
            self._is_new = False
            null = Iterate.at(fast.starting_point(penalty, None), penalty, math.inf)
            self._last, self._is_verified = null, False
            if self._is_hopeless(penalty):
                yield self._last, False
                return False
        for count, found in enumerate(iterates, 1):
            threads.checkpoint()
            self.previous = self._last._replace(point=None) if count > 1 else None
            self._last, self._is_verified, self._source = found, False, fast
            if found.gap <= fast.target(found.objective):
                is_met = self._is_within(self.result(penalty), self._tol)
                if is_met or self.suspects:
                    yield self._last, (is_answer := is_met and not self._can_improve(penalty))
                    return is_answer
            elif count == EARLY_CHECK and self._is_hopeless(penalty):
                yield self._last, False
                return False
            yield self._last, False
            gains = found.objective < (1 - ROUNDING_FLOOR) * least_objective
            n_idle = 0 if gains or found.gap < 0.99 * least_gap else n_idle + 1
            if n_idle == PATIENCE:
                if not fast.escalate():
                    break
                n_idle = 0
            least_gap = min(least_gap, found.gap)
            least_objective = min(least_objective, found.objective)
        return False

    def _by_rotation(self, penalty: kernels.Penalty) -> Iterate | None:
        found = self._rotated_fit(penalty, None)
        for _ in range(SIGN_CHANGES if penalty.l1 else 0):
            if not found or self._is_within(found, self._tol):
                break
            if self._is_cheap(penalty, found, PROOF_WORK):
                break
            self._rotated = None
            found = self._rotated_fit(penalty, found.coef)
        return found

    def _rotated_fit(self, penalty: kernels.Penalty, guess: Floats | None) -> Iterate | None:
        if self._rotated is None:
            if not (self.suspects and self._choose and self._can_rotate):
                return None
            fast = self.fast
            if (rotation := Rotation.of(fast.problem, penalty, self.suspects(), guess)) is None:
                self._choose = None
                return None
            own = rotation.penalty(penalty)
            solver = self._choose(rotation.problem, own, fast.tol / 2, fast.seed)
            self._rotated = rotation, Safeguard(solver, None), None
        rotation, inner, last = self._rotated
        last = inner.run(rotation.penalty(penalty), last, MOST_ROTATED_ITERATIONS)
        self._rotated, self._source = (rotation, inner, last), inner
        return rotation.undone(penalty, last)

    def _by_precise(self, penalty: kernels.Penalty, start: Iterate) -> Steps:
        aim, fast = PRECISE_SHARE * self._tol, self.fast
        self._source = precise = Precise(fast.problem, aim, fast.seed, fast.rows)
        for found in precise.iterate(penalty, start):
            yield self._adopt(found), (is_answer := self._is_within(found, aim))
            if is_answer:
                return

    def _adopt(self, found: Iterate) -> Iterate:
        """Take an iterate whose gap needs no check."""
        blamed = None if self._is_within(found, self._tol) else self.suspects
        self._last, self._is_verified = found._replace(suspects=blamed), True
        return self._last

    def _is_within(self, found: Iterate, tol: float) -> bool:
        return found.gap <= max(tol * found.objective, self.fast.problem.floor)

    @property
    def _can_rotate(self) -> bool:
        fast = self.fast
        return fast.has_plain_objective and fast.rows is None and not fast.problem.loss.is_of_rate

    def _is_hopeless(self, penalty: kernels.Penalty) -> bool:
        """Whether the fast solver should give way, as it cannot tell some columns apart."""
        suspects = self.result(penalty).suspects
        return suspects is not None and len(suspects()) > 0 and self._can_improve(penalty)

    def _can_improve(self, penalty: kernels.Penalty) -> bool:
        """Whether the fast solver's last iterate lacks something that the others could give."""
        problem, last = self.fast.problem, self.result(penalty)
        if self.suspects is None:
            is_proven = last.kind == "duality" or not problem.loss.is_convex
            if is_proven and self._is_within(last, self._tol):
                return False
        can_rotate = self.suspects and self._choose and self._can_rotate
        return bool(can_rotate or self._is_cheap(penalty, last)) and not len(
            diagnosis.columns_without_optimum(problem, penalty, last, self.previous)
        )

    def _is_cheap(self, penalty: kernels.Penalty, start: Iterate, most_work: float = 0) -> bool:
        """Whether the precise solver can go on from here."""
        most_work = most_work or (RESCUE_WORK if self.suspects else PROOF_WORK)
        return (
            self.fast.has_plain_objective
            and self.fast.problem.design.is_stored
            and work_per_step(self.fast.problem, penalty, start.coef) <= most_work
        )
