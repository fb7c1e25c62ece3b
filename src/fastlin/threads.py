"""Splitting work into blocks, and running the blocks on one fit's threads.

Blocks depend on the size of the work alone and are summed in order, so the number of threads never
changes a bit of the result. Each fit has its own pool, because a global one hangs after a fork.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import NamedTuple

from fastlin import resources, serial_blas
from fastlin.arrays import Floats

# Work is counted in dense entries read, at about 0.2 ns each.
THREADED_WORK = 1_000_000  # less than this takes no longer than waking a thread
BLOCK_WORK = 3_000_000  # enough to hide the cost of handing out a block
LONGEST_BLOCK_WORK = 300_000_000  # about 60 ms, as Ctrl-C is noticed only between blocks
MOST_BLOCKS = 64  # per pass; enough to share out evenly, while the partial results stay few
BLAS_THREADED_ENTRIES = 4096  # entries of X; on fewer, BLAS starts no threads of its own


class _Helpers(NamedTuple):
    pool: ThreadPoolExecutor
    idle: threading.Semaphore
    """Counts the free helpers. Work queued behind busy ones would keep its arrays alive."""


class _Team:
    """The threads of one fit. It counts the cores and starts its pool only when work is shared."""

    def __init__(self, n_threads: int | None, allowed: int | None) -> None:
        self._n_threads, self._allowed = n_threads, allowed
        self._helpers: _Helpers | None = None
        self.abandoned = threading.Event()
        """Set when the fit has failed or been interrupted, so that its helpers stop too."""

    @functools.cached_property
    def size(self) -> int:
        if self._n_threads is None:
            cores = resources.usable_cores()
            return min(cores, self._allowed or cores)
        if self._n_threads < 0:
            return max(resources.usable_cores() + 1 + self._n_threads, 1)
        return self._n_threads

    def helpers(self) -> _Helpers:
        """The first call needs no lock, as the fit has only one thread until then."""
        if self._helpers is None:
            pool = ThreadPoolExecutor(max(self.size - 1, 1), "fastlin", serial_blas.hold_for_life)
            self._helpers = _Helpers(pool, threading.Semaphore(self.size - 1))
        return self._helpers

    def disband(self) -> None:
        self.abandoned.set()
        if self._helpers is not None:
            self._helpers.pool.shutdown()


_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_NO_TEAM = nullcontext()


@contextmanager
def _new_team(n_threads: int | None) -> Iterator[None]:
    with serial_blas.hold() as allowed:
        token = _team.set(members := _Team(n_threads, allowed))
        try:
            yield
        finally:
            _team.reset(token)
            members.disband()


def team(n_threads: int | None, n_entries: int) -> AbstractContextManager[None]:
    """Let the enclosed work, on an X of this size, use `n_threads` threads including the caller."""
    if n_entries < BLAS_THREADED_ENTRIES or _team.get() is not None:
        return _NO_TEAM
    return _new_team(n_threads)


def team_size() -> int:
    current = _team.get()
    return 1 if current is None else current.size


def checkpoint() -> None:
    """Where long work can be stopped: by Ctrl-C in the main thread, and by its team in a helper."""
    current = _team.get()
    if current is not None and current.abandoned.is_set():
        raise CancelledError


def count_blocks(work: float, most: float = MOST_BLOCKS) -> int:
    """How many blocks to cut this work into: a power of two, so that they share out evenly.

    There are more than `most` only if a block would otherwise delay Ctrl-C.
    """
    if work < THREADED_WORK:
        return 1
    wanted = max(2, min(work / BLOCK_WORK, most), 2 * work / LONGEST_BLOCK_WORK)
    return 1 << (int(wanted).bit_length() - 1)


def even_edges(n_items: int, n_blocks: int) -> list[int]:
    return [n_items * block // n_blocks for block in range(n_blocks + 1)]


def map_blocks[T](function: Callable[[int, int], T], edges: Sequence[int]) -> list[T]:
    """`function(start, stop)` for each pair of neighbouring edges."""
    if len(edges) == 2:
        return [function(edges[0], edges[1])]
    return map_tasks(lambda block: function(edges[block], edges[block + 1]), len(edges) - 1)


def map_tasks[T](function: Callable[[int], T], count: int) -> list[T]:
    """`function(k)` for each k below `count`, on the caller's thread and any idle helpers.

    A task may call this again. Helpers that have run out of tasks then join in the inner ones.
    """
    current = _team.get()
    if current is None or count == 1:
        return [function(task) for task in range(count)]
    waiting = list(range(count))[::-1]
    results: dict[int, T] = {}
    pool, idle = current.helpers()
    helpers: list[Future[None]] = []

    def work(before_task: Callable[[], None]) -> None:
        try:
            while True:
                checkpoint()
                try:
                    task = waiting.pop()
                except IndexError:
                    return
                before_task()
                results[task] = function(task)
        finally:
            waiting.clear()

    def assist() -> None:
        try:
            work(lambda: None)
        finally:
            idle.release()

    def recruit() -> None:
        for _ in range(min(len(waiting), current.size - 1)):
            if idle.acquire(blocking=False):
                helpers.append(pool.submit(copy_context().run, assist))

    work(recruit)
    for helper in helpers:
        if helper.cancel():
            idle.release()
        else:
            helper.result()
    return [results[task] for task in range(count)]


def sum_blocks(function: Callable[[int, int], Floats], edges: Sequence[int]) -> Floats:
    """The sum, in order, of the new arrays that `function` returns for the blocks."""
    if len(edges) == 2:
        return function(edges[0], edges[1])
    total, *others = map_blocks(function, edges)
    for other in others:
        total += other
    return total
