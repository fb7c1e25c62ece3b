"""Splitting work into blocks, and running the blocks on one fit's threads.

Blocks depend on the size of the work alone and are summed in order, so the number of threads never
changes a bit of the result. Each fit has its own pool, because a global one hangs after a fork.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from fastlin.arrays import Floats

# Work is counted in dense entries read, at about 0.2 ns each.
THREADED_WORK = 1_000_000  # less than this takes no longer than waking a thread
BLOCK_WORK = 3_000_000  # enough to hide the cost of handing out a block
LONGEST_BLOCK_WORK = 300_000_000  # Ctrl-C is noticed between blocks
BLAS_THREADED_ENTRIES = 4096  # BLAS starts no threads of its own on a smaller X


class _Team(NamedTuple):
    pool: ThreadPoolExecutor
    size: int
    idle: threading.Semaphore
    """Counts the free helpers. Work queued behind busy ones would keep its arrays alive."""
    abandoned: threading.Event
    """Set when the fit has failed or been interrupted, so that its helpers stop too."""


_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_NO_TEAM = nullcontext()


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, as its idle workers would spin on our cores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_holders = 0
        self.usual_threads: list[int] = []

    @staticmethod
    @functools.cache
    def libraries() -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> int | None:
        """Return how many threads BLAS was allowed, which reflects joblib and OMP_NUM_THREADS."""
        with self.lock:
            if self.n_holders == 0:
                self.usual_threads = [library.num_threads for library in self.libraries()]
                self.allow([1] * len(self.usual_threads))
            self.n_holders += 1
            return min(self.usual_threads, default=None)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.n_holders -= 1
            if self.n_holders == 0:
                self.allow(self.usual_threads)

    def allow(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries(), counts, strict=True):
            # threadpoolctl 3.8 obeys only the first thread that asks, but any may end a hold.
            release = getattr(library, "clear_controlling_thread", lambda force: None)
            release(force=True)
            library.set_num_threads(count)
            release(force=True)

    def forget_parent(self) -> None:
        """In a forked child, drop the holds of threads that did not come along."""
        self.lock = threading.Lock()
        if self.n_holders and _team.get() is None:
            self.n_holders = 0
            self.allow(self.usual_threads)


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.forget_parent)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _new_team(n_threads: int | None) -> Iterator[None]:
    with _serial_blas as allowed:
        if n_threads is None:
            n_threads = min(_usable_cores(), allowed or _usable_cores())
        elif n_threads < 0:
            n_threads = max(_usable_cores() + 1 + n_threads, 1)
        with ThreadPoolExecutor(max(n_threads - 1, 1), "fastlin") as pool:
            members = _Team(pool, n_threads, threading.Semaphore(n_threads - 1), threading.Event())
            token = _team.set(members)
            try:
                yield
            finally:
                members.abandoned.set()
                _team.reset(token)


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


def count_blocks(work: float, most: float = 64) -> int:
    """A power of two, so that blocks share out evenly. It passes `most` only for Ctrl-C's sake."""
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
    """`function(k)` for each k below `count`. Idle threads take on the blocks of busy tasks."""
    current = _team.get()
    if current is None or count == 1:
        return [function(task) for task in range(count)]
    waiting = list(range(count))[::-1]
    results: dict[int, T] = {}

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
            current.idle.release()

    def recruit() -> None:
        for _ in range(min(len(waiting), current.size - 1)):
            if current.idle.acquire(blocking=False):
                helpers.append(current.pool.submit(copy_context().run, assist))

    work(recruit)
    for helper in helpers:
        if helper.cancel():
            current.idle.release()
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
