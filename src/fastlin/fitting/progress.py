"""Telling whoever watches a fit how far it has come, from any of its threads."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from fastlin.solvers.methods.base import listener

if TYPE_CHECKING:
    from fastlin.fitting.results import Fit


class Step(NamedTuple):
    """One iteration of one of the fits that a call makes."""

    gap: float
    tol: float
    is_last: bool
    fit: Fit | None = None


type Watcher = Callable[[Step], bool | None]
"""Returning True stops this fit, and each later one after its first iteration."""


class _Audience:
    def __init__(self, watcher: Watcher, outer: _Audience | None) -> None:
        self.watcher, self.outer, self.lock, self.wants_stop = (
            watcher,
            outer,
            threading.Lock(),
            False,
        )


_audience: ContextVar[_Audience | None] = ContextVar("audience", default=None)
_n_fits: ContextVar[list[int] | None] = ContextVar("n_fits", default=None)
_NO_BAR = nullcontext()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _audience.set(_Audience(watcher, _audience.get()))
    try:
        yield
    finally:
        _audience.reset(token)


def is_watched() -> bool:
    return _audience.get() is not None


def report(step: Step) -> bool:
    """Whether to stop."""
    audience, wants_stop = _audience.get(), False
    while audience is not None:
        with audience.lock:
            token = _audience.set(None)  # a watcher may run fits of its own
            try:
                audience.wants_stop = audience.wants_stop or bool(audience.watcher(step))
            finally:
                _audience.reset(token)
        wants_stop = wants_stop or audience.wants_stop
        audience = audience.outer
    return wants_stop


def expect(n_fits: int) -> None:
    """Say how many fits there will be. The outermost caller says so first, and is believed."""
    if (count := _n_fits.get()) is not None and not count:
        count.append(n_fits)


def bar(name: str, verbose: object) -> AbstractContextManager[None]:
    return _bar(name) if verbose else _NO_BAR


@contextmanager
def _bar(name: str) -> Iterator[None]:
    """A bar that fills with the digits of each fit's gap, below the decisions of routing."""
    from tqdm.auto import tqdm

    count: list[int] = []
    n_done, token = 0, _n_fits.set(count)
    layout = "{l_bar}{bar}| [{elapsed}{postfix}]"

    def draw(step: Step) -> None:
        nonlocal n_done
        n_done += step.is_last
        digits = math.log(min(max(step.gap, 1e-16), 1)) / math.log(min(max(step.tol, 1e-16), 0.5))
        share = (n_done + (0 if step.is_last else min(digits, 1))) / max(sum(count), 1)
        meter.set_postfix_str(f"gap={step.gap:.1e}", refresh=False)
        meter.update(max(min(share, 0.99) - meter.n, 0))

    try:
        with (
            tqdm(desc=name, total=1, bar_format=layout, miniters=0) as meter,
            watching(draw),
            _telling(lambda sentence: meter.write(f"{name}: {sentence}", file=sys.stderr)),
        ):
            yield
            meter.n = 1
    finally:
        _n_fits.reset(token)


@contextmanager
def _telling(write: Callable[[str], None]) -> Iterator[None]:
    """Write the first decision on each topic, as folds and searches repeat them many times."""
    topics: set[str] = set()
    lock = threading.Lock()

    def tell(topic: str, sentence: str) -> None:
        with lock:
            if topic not in topics:
                topics.add(topic)
                write(sentence)

    token = listener.set(tell)
    try:
        yield
    finally:
        listener.reset(token)
