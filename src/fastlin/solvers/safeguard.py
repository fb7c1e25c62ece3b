"""The loop around every solver: when to stop it, and when its answer cannot be trusted.

A fast solver runs until its gap meets the target, and that gap is then checked against rounding. If
the check fails, or the solver ends without a certificate, a `Rescue` goes on from there.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterator

from fastlin import threads
from fastlin._core import kernels
from fastlin.objective import diagnosis
from fastlin.objective.iterate import Iterate
from fastlin.objective.resolution import ROUNDING_FLOOR
from fastlin.solvers.base import DEFAULT_MAX_ITER, Chooser, Solver
from fastlin.solvers.rescue import Fitter, Rescue, Steps
from fastlin.solvers.rotation import Rotation

PATIENCE = 12  # iterations that lower neither the gap nor the objective, before giving up
# Iterations before a look for close columns. Most fits have ended by then, and so pay nothing.
EARLY_CHECK = 24
# Iterations on chunks before a rescue is tried, as they have no sturdier method to hand over to.
MOST_CHUNKED_ITERATIONS = 50
# The finest relative gap that an inner fit is checked for. The inner fits of a small problem aim
# lower, but only because that is cheap, and missing that aim should not start a rescue.
FINEST_CHECK = 1e-9
GAP_PROGRESS = 0.99  # of the least gap so far; a gap that stays above this counts as no lower


class Safeguard:
    """One solver on one problem, for any number of penalties in turn."""

    previous: Iterate | None = None
    """The fast solver's iterate before its last one."""
    _rescue: Rescue | None = None
    _last: Iterate
    _is_verified = _has_run = False

    def __init__(self, fast: Solver, choose: Chooser | None, tol: float | None = None) -> None:
        """`choose` gives the solver after a change of variables.

        `fast` may aim at less than `tol`. A fit that is part of another one gives no `tol`.
        """
        self.fast, self._choose = fast, choose
        self._tol = max(fast.tol, FINEST_CHECK) if tol is None else tol

    @property
    def name(self) -> str:
        """That of the solver which gave the last iterate."""
        return (self._rescue or self.fast).name

    def run(self, penalty: kernels.Penalty, start: Iterate | None, most_iterations: int) -> Iterate:
        """The first iterate that meets the tolerance, or the last one allowed."""
        collections.deque(itertools.islice(self.iterate(penalty, start), most_iterations), 0)
        return self.result(penalty)

    def result(self, penalty: kernels.Penalty) -> Iterate:
        """The last iterate, with a gap that allows for rounding."""
        if not self._is_verified:
            self._last, self._is_verified = self.fast.verified(penalty, self._last, self._tol), True
        return self._last

    def iterate(
        self, penalty: kernels.Penalty, start: Iterate | None, has_gap: bool = False
    ) -> Steps:
        """A `start` that `has_gap` under this penalty counts as the first iterate."""
        rescue, self.previous, problem = self._rescue, None, self.fast.problem
        if problem.resolution.zero and penalty.strength and self.fast.can_hand_over(penalty):
            problem.resolution = problem.resolution.under_a_penalty()
        # Columns that were too close for one penalty of a path are so for the weaker ones too.
        if not (rescue and start and rescue.has_close_columns and rescue.applies(penalty, start)):
            self._rescue = None
            if not self._is_hopeless_from_the_start(penalty):
                iterates = self.fast.iterate(penalty, start)
                if start and has_gap:
                    iterates = itertools.chain([start], iterates)
                yield from self._follow(penalty, iterates)
            rescue, start = self._rescue, self._last
        if rescue and start:
            for found, is_answer in rescue.iterate(penalty, start):
                is_met = found.is_within(self._tol, problem)
                suspects = None if is_met else rescue.suspects
                self._last, self._is_verified = found._replace(suspects=suspects), True
                yield self._last, is_answer

    def _follow(self, penalty: kernels.Penalty, iterates: Iterator[Iterate]) -> Steps:
        """The fast solver's iterates. It sets `_rescue` at the end, if one is called for."""
        fast, problem = self.fast, self.fast.problem
        least_gap, least_objective, n_idle = math.inf, math.inf, 0
        for count, found in enumerate(iterates, 1):
            threads.checkpoint()
            if count > 1:
                self.previous = self._last._replace(point=None)
            self._last, self._is_verified = found, False
            if found.is_within(fast.tol, problem):
                checked = self.result(penalty)
                is_met = checked.is_within(self._tol, problem)
                if is_met or checked.suspects is not None:
                    is_proven = is_met and checked.kind == "duality" and not checked.blames_columns
                    if is_proven or not self._calls_for_rescue(penalty):
                        yield checked, is_met
                    return
            elif self._gives_way(penalty, count):
                return
            yield self._last, False
            gains = found.objective < (1 - ROUNDING_FLOOR) * least_objective
            n_idle = 0 if gains or found.gap < GAP_PROGRESS * least_gap else n_idle + 1
            if n_idle == PATIENCE:
                if not fast.escalate():
                    break
                n_idle = 0
            least_gap = min(least_gap, found.gap)
            least_objective = min(least_objective, found.objective)
        self._calls_for_rescue(penalty)

    def _gives_way(self, penalty: kernels.Penalty, count: int) -> bool:
        """Whether a rescue takes over from a solver that is still making progress."""
        if count == EARLY_CHECK:
            return self._is_hopeless(penalty)
        is_on_dask = self.fast.problem.rows is not None
        return count == MOST_CHUNKED_ITERATIONS and is_on_dask and self._calls_for_rescue(penalty)

    def _is_hopeless_from_the_start(self, penalty: kernels.Penalty) -> bool:
        """With kinks, an iteration is a long inner solve, which close columns make endless."""
        fast, problem = self.fast, self.fast.problem
        if problem.is_small or self._has_run or (problem.loss.is_smooth and penalty.is_smooth):
            return False
        if problem.rows is not None or problem.loss.is_of_rate or not fast.can_hand_over(penalty):
            return False
        self._last = Iterate.at(fast.starting_point(penalty, None), penalty, math.inf)
        self._is_verified, self._has_run = False, True
        return self._is_hopeless(penalty)

    def _is_hopeless(self, penalty: kernels.Penalty) -> bool:
        return self.result(penalty).blames_columns and self._calls_for_rescue(penalty)

    def _calls_for_rescue(self, penalty: kernels.Penalty) -> bool:
        """Whether a rescue could give what the last iterate lacks. If so, it becomes `_rescue`."""
        fast, problem, last = self.fast, self.fast.problem, self.result(penalty)
        is_proven = last.kind == "duality" or not problem.loss.is_convex
        if not last.blames_columns and is_proven and last.is_within(self._tol, problem):
            return False
        if not (fast.can_hand_over(penalty) and problem.design.is_stored):
            return False
        if len(diagnosis.columns_without_optimum(problem, penalty, last, self.previous)):
            return False
        make_fitter = self._choose and functools.partial(_fitter, self._choose, fast)
        rescue = Rescue(fast, self._tol, last.suspects, make_fitter)
        self._rescue = rescue if rescue.applies(penalty, last) else None
        return self._rescue is not None


def _fitter(choose: Chooser, fast: Solver, rotation: Rotation, first: kernels.Penalty) -> Fitter:
    """Fits on the rotated problem, each from the one before. `first` is the first penalty."""
    guarded = Safeguard(choose(rotation.problem, first, fast.tol / 2, fast.seed), None)
    last: Iterate | None = None

    def fit(penalty: kernels.Penalty) -> tuple[Iterate, str]:
        nonlocal last
        last = guarded.run(penalty, last, DEFAULT_MAX_ITER)
        return last, guarded.name

    return fit
