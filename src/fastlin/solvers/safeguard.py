"""The loop around every solver: when to stop it, and what to do if its answer cannot be trusted.

A fast solver runs until its gap meets the target, and that gap is then checked against rounding. If
the check fails, or the solver ends without a certificate, the precise solver goes on from there.
"""

import collections
import itertools
import math
from collections.abc import Iterator

from fastlin import diagnosis, threads
from fastlin._core import kernels
from fastlin.precise.solver import Precise, work_per_step
from fastlin.problem import ROUNDING_FLOOR
from fastlin.rounding import Suspects
from fastlin.solvers.base import Iterate, Solver

PATIENCE = 12  # iterations that lower neither the gap nor the objective, before giving up
EARLY_CHECK = 24  # iterations; most fits have ended by then, and ill-conditioned ones only crawl
FINEST_CHECK = 1e-9  # the fits within a small one aim below this only because that is cheap
PRECISE_SHARE = 0.01  # of the tolerance; near the optimum, two more digits cost one step
RESCUE_WORK = 4e11  # multiply-adds of a precise step where no fast solver can help: half a minute
PROOF_WORK = 2e9  # the same where a fast solver only lacks a proof: a fifth of a second


class Safeguard:
    """One solver on one problem, for any number of penalties in turn."""

    def __init__(self, fast: Solver, tol: float | None = None) -> None:
        """`fast` may aim at less than `tol`. A fit that is part of another gives none."""
        self.fast = self.current = fast
        self.tol = max(fast.tol, FINEST_CHECK) if tol is None else tol
        self.suspects: Suspects | None = None
        """Finds the columns that the fast solver could not tell apart, if there were any."""

    def run(self, penalty: kernels.Penalty, start: Iterate | None, most_iterations: int) -> Iterate:
        """The first iterate that meets the tolerance, or the last one allowed."""
        collections.deque(itertools.islice(self.iterate(penalty, start), most_iterations), 0)
        return self.result(penalty)

    def result(self, penalty: kernels.Penalty) -> Iterate:
        """The last iterate, with a gap that allows for rounding."""
        if not self._is_verified:
            self._verify(penalty)
        return self._last

    def iterate(
        self, penalty: kernels.Penalty, start: Iterate | None, has_gap: bool = False
    ) -> Iterator[tuple[Iterate, bool]]:
        """Each iterate, and whether it is the answer. A `start` that `has_gap` is the first."""
        self.previous: Iterate | None = None
        # Columns that were too close for one penalty of a path are so for the weaker ones too.
        if self.suspects is None or start is None or not self._can_afford(penalty, start):
            self.current, self.suspects = self.fast, None
            iterates = self.fast.iterate(penalty, start)
            if start and has_gap:
                iterates = itertools.chain([start], iterates)
            for is_answer in self._follow_fast(penalty, iterates):
                yield self._last, is_answer
                if is_answer:
                    return
            if not self._needs_precision(penalty):
                return
            start = self._last
        yield from self._follow_precise(penalty, start)

    def _follow_fast(self, penalty: kernels.Penalty, iterates: Iterator[Iterate]) -> Iterator[bool]:
        fast, least_gap, least_objective, n_idle = self.fast, math.inf, math.inf, 0
        for count, found in enumerate(iterates, 1):
            threads.checkpoint()
            self.previous = self._last._replace(point=None) if count > 1 else None
            self._last, self._is_verified = found, False
            claims_target = found.gap <= fast.target(found.objective)
            if claims_target or count == EARLY_CHECK:
                self._verify(penalty)
                if claims_target and self._is_within(self._last, self.tol):
                    yield not self._needs_precision(penalty)
                    return
                if self.suspects is not None and (claims_target or self._needs_precision(penalty)):
                    yield False
                    return
            yield False
            gains = found.objective < (1 - ROUNDING_FLOOR) * least_objective
            n_idle = 0 if gains or found.gap < 0.99 * least_gap else n_idle + 1
            if n_idle == PATIENCE:
                if not fast.escalate():
                    return
                n_idle = 0
            least_gap = min(least_gap, found.gap)
            least_objective = min(least_objective, found.objective)

    def _follow_precise(
        self, penalty: kernels.Penalty, start: Iterate
    ) -> Iterator[tuple[Iterate, bool]]:
        fast = self.fast
        self.current = Precise(fast.problem, PRECISE_SHARE * self.tol, fast.seed, fast.rows)
        for found in self.current.iterate(penalty, start):
            blamed = None if self._is_within(found, self.tol) else self.suspects
            self._last, self._is_verified = found._replace(suspects=blamed), True
            yield found, (is_answer := self._is_within(found, self.current.tol))
            if is_answer:
                return

    def _verify(self, penalty: kernels.Penalty) -> None:
        self._last, self._is_verified = self.fast.verified(penalty, self._last, self.tol), True
        self.suspects = self._last.suspects

    def _is_within(self, found: Iterate, tol: float) -> bool:
        return found.gap <= max(tol * found.objective, self.fast.problem.floor)

    def _needs_precision(self, penalty: kernels.Penalty) -> bool:
        problem, last = self.fast.problem, self.result(penalty)
        if self.suspects is None:
            is_proven = last.kind == "duality" or not problem.loss.is_convex
            if is_proven and self._is_within(last, self.tol):
                return False
        return self._can_afford(penalty, last) and not len(
            diagnosis.columns_without_optimum(problem, penalty, last, self.previous)
        )

    def _can_afford(self, penalty: kernels.Penalty, start: Iterate) -> bool:
        if not self.fast.has_plain_objective:
            return False
        work = work_per_step(self.fast.problem, penalty, start.coef)
        return work <= (PROOF_WORK if self.suspects is None else RESCUE_WORK)
