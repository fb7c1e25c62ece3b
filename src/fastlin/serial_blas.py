"""Holding BLAS to one thread while fits run, as its idle workers would spin on our cores.

Most builds have one limit for the whole process, which the first fit lowers and the last restores.
MKL, and OpenBLAS on OpenMP, have a limit for each thread, which only that thread can restore.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

type Limits = list[tuple[Any, int]]
"""threadpoolctl's controllers, each with a number of threads."""


@functools.cache
def _libraries() -> list[Any]:
    """The loaded BLAS libraries, except the serial builds, whose count of 1 is no user's limit."""
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    serial = "disabled", "sequential"
    return [library for library in found if getattr(library, "threading_layer", "") not in serial]


def _is_per_thread(library: Any) -> bool:
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


def _limits(per_thread: bool) -> Limits:
    chosen = (library for library in _libraries() if _is_per_thread(library) == per_thread)
    return [(library, library.num_threads or 1) for library in chosen]


def _allow(library: Any, n_threads: int) -> None:
    # For OpenBLAS, threadpoolctl obeys only the first thread that sets a limit. But the last fit to
    # end may run in any thread, so that ownership is cleared before and after.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(n_threads)
    release(force=True)


def _lower(usual: Limits) -> None:
    for library, n_threads in usual:
        if n_threads > 1:
            _allow(library, 1)


def _restore(usual: Limits) -> None:
    """Restore the limits that are still 1. Any other was set since by other code, and stays."""
    for library, n_threads in usual:
        if n_threads > 1 and library.num_threads == 1:
            _allow(library, n_threads)


class _ProcessHold:
    """The limits that the whole process shares, and the threads whose fits hold them at 1."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.usual: Limits = []

    def join(self) -> Limits:
        with self.lock:
            is_first = not self.holders
            self.holders.add(threading.get_ident())
            if is_first:
                self.usual = _limits(per_thread=False)
                _lower(self.usual)
            return self.usual

    def leave(self) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            self._end_if_unheld()

    def forget_parent(self) -> None:
        """In a forked child, drop the holds of threads that did not come along."""
        self.lock = threading.Lock()
        self.holders &= {threading.get_ident()}
        self._end_if_unheld()

    def _end_if_unheld(self) -> None:
        if not self.holders:
            _restore(self.usual)
            self.usual = []


_process = _ProcessHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.forget_parent)


@contextmanager
def hold() -> Iterator[int | None]:
    """Hold BLAS to one thread. Yields its earlier limit, as set by joblib or OMP_NUM_THREADS."""
    own = _limits(per_thread=True)
    try:
        _lower(own)
        yield min((n_threads for _, n_threads in own + _process.join()), default=None)
    finally:
        _process.leave()
        _restore(own)


def hold_for_life() -> None:
    """Hold BLAS to one thread in a worker. The worker's own limits end with it."""
    _lower(_limits(per_thread=True))
