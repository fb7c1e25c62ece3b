"""The rule of routing: the cheapest method that applies, and the next if that one overruns."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from fastlin.solvers.base import Fallback, Solver
from fastlin.solvers.costs import FEW_PASSES, NEVER
from fastlin.solvers.methods.task import Kind, Task

listener: ContextVar[Callable[[str, str], None] | None] = ContextVar("listener", default=None)
"""Hears each decision as a topic, which like decisions share, and a sentence for the user."""


class Method(ABC):
    """What routing knows of one solver."""

    title: str
    """Its description for the user."""
    name: str
    """The value of `solver=` that asks for this method."""
    reads_chunks = False
    """Whether it is for rows that come in chunks. The others need all of X at hand."""

    @abstractmethod
    def applies(self, kind: Kind) -> bool: ...

    @abstractmethod
    def cost(self, task: Task) -> float:
        """The expected work of a whole fit. At `NEVER`, the method runs only if no other can."""

    @abstractmethod
    def build(self, task: Task, rival_work: float) -> Solver:
        """The solver. `rival_work` is the cost of the next method, or `NEVER` if none is known."""

    def patience(self, task: Task) -> int | None:
        """The iterations after which the solver has overrun, if it does not notice that itself."""
        return None

    def deadline(self, task: Task) -> int | None:
        """The iterations that all earlier methods may take together, if this one is the last."""
        return None

    def finisher(self, task: Task) -> Method | None:
        """A method that goes on from this one, before the next cheapest gets its turn."""
        return None


class Estimate(NamedTuple):
    work: float
    stage: int
    method: Method


class Ranking:
    """Methods in stages, from the quick and fragile to the slow and sturdy.

    A fit may start in any stage. When a method overruns, the problem has proved too hard for that
    stage, so the cheapest method of a later stage takes over.
    """

    def __init__(self, *stages: tuple[Method, ...]) -> None:
        self._stages, self._applicable = stages, functools.cache(self._filter)
        self._tiny_routes: dict[Kind, list[Estimate]] = {}

    def solver(self, task: Task) -> Solver:
        """One solver that runs the cheapest method, and after it the others as they are needed."""
        if not task.is_tiny or listener.get():
            return self._cheapest(task)
        # Tiny tasks of one kind share a route, and estimating it would add a tenth to each fit.
        if (route := self._tiny_routes.get(task.kind)) is None:
            route = self._tiny_routes[task.kind] = _route(task, list(self._estimates(task)))
        return _chain(task, route)

    def _filter(self, kind: Kind) -> list[tuple[int, Method]]:
        return [
            (stage, method)
            for stage, methods in enumerate(self._stages)
            for method in methods
            if method.reads_chunks == kind.is_chunked
            if kind.name in ("auto", method.name) and method.applies(kind)
        ]

    def _estimates(self, task: Task) -> Iterator[Estimate]:
        for stage, method in self._applicable(task.kind):
            yield Estimate(method.cost(task), stage, method)

    def _cheapest(self, task: Task) -> Solver:
        estimates = self._estimates(task)
        first = next(estimates)
        if first.work > FEW_PASSES * task.design.pass_work or len(self._applicable(task.kind)) == 1:
            return _chain(task, _route(task, [first, *estimates]))

        # Some estimates take a pass over X, so the rest wait until this quick method has failed.
        def hand_over() -> Solver:
            route = _route(task, list(estimates))
            _tell_of_hand_over(route[0].method)
            return _chain(task, route)

        _tell_of_choice(task, first, None)
        return Fallback(first.method.build(task, NEVER), hand_over, first.method.patience(task))


def _route(task: Task, estimates: list[Estimate]) -> list[Estimate]:
    """The methods in the order of their turns. Of equal costs, the first in the list wins."""
    estimates.sort(key=operator.itemgetter(0))
    _tell_of_choice(task, estimates[0], estimates[1:])
    route: list[Estimate] = []
    for estimate in estimates:
        if not route or (estimate.stage > route[-1].stage and estimate.work < NEVER):
            route.append(estimate)
            if finisher := estimate.method.finisher(task):
                route.append(Estimate(finisher.cost(task), estimate.stage, finisher))
    return route


def _chain(task: Task, route: list[Estimate], rival_work: float = NEVER) -> Solver:
    """One solver that runs the methods in turn. `rival_work` is that of the method after them."""
    if len(route) == 1:
        return route[0].method.build(task, rival_work)
    cut, patience = 1, route[0].method.patience(task)
    if (deadline := route[-1].method.deadline(task)) is not None:
        cut, patience = len(route) - 1, deadline

    def hand_over() -> Solver:
        _tell_of_hand_over(route[cut].method)
        return _chain(task, route[cut:], rival_work)

    return Fallback(_chain(task, route[:cut], route[cut].work), hand_over, patience)


def _tell_of_choice(task: Task, winner: Estimate, rivals: list[Estimate] | None) -> None:
    """`rivals` is None if they have not been estimated."""
    if (tell := listener.get()) is None:
        return

    def describe(estimate: Estimate) -> str:
        if estimate.work == NEVER:
            return estimate.method.title
        passes = estimate.work / max(task.design.pass_work, 1)
        return f"{estimate.method.title} ({passes:,.1f} passes)"

    if rivals is None:
        reason = "which is too quick to be worth comparing"
    elif suited := [describe(rival) for rival in rivals if rival.work < NEVER]:
        reason = "over " + ", ".join(suited)
    else:
        reason = "the only suitable method"
    shape = f"{task.n_rows} x {task.n_columns}"
    if task.kind.is_chunked:  # the rows at hand are only a sample
        shape = f"chunks of {task.n_columns} columns"
    tell(winner.method.title, f"On {shape}, chose {describe(winner)}, {reason}.")


def _tell_of_hand_over(successor: Method) -> None:
    if tell := listener.get():
        sentence = f"Handed over to {successor.title}."
        tell(sentence, sentence)
