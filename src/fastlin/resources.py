"""The cores and the memory that this process may use, which in a container are not the host's."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The fewest that PYTHON_CPU_COUNT, the affinity mask and a container's quota allow."""
    return _within_quota(os.process_cpu_count() or 1)


@functools.cache
def _within_quota(n_cores: int) -> int:
    """The cores that a container's quota allows, as joblib finds them.

    joblib reads files, which takes as long as a small fit, so its answer is cached. The answer also
    depends on the affinity mask, so the cache has an entry for each count of cores.
    """
    import joblib  # slow to import, and small fits never get here

    return min(n_cores, int(joblib.cpu_count()))


class _MemoryFiles(NamedTuple):
    """Where one version of Linux's control groups keeps its accounts."""

    folder: str
    limit: str
    usage: str
    cache: tuple[str, str]
    """The entries of memory.stat for cached files. They count as used, but give way on demand."""


_FILES_OF_CONTROLLER = {  # version 2 of control groups has no controller's name; version 1 has
    "": _MemoryFiles("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _MemoryFiles(
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_memory() -> int:
    """The bytes that this process can still allocate.

    psutil knows only the host's free memory, but a process that passes its container's limit is
    killed.
    """
    import psutil  # only kernel models need it

    return min([psutil.virtual_memory().available, *_room_under_limits()])


def _room_under_limits() -> Iterator[int]:
    """The bytes left under the limit of our control group, and of each group above it.

    A container may see only one of these groups, which it has mounted as the root.
    """
    try:
        memberships = [line.split(":", 2) for line in OWN_GROUPS.read_text().splitlines()]
    except OSError:
        return
    for _, controller, name in memberships:
        if files := _FILES_OF_CONTROLLER.get(controller):
            own = Path(name.lstrip("/"))
            for group in own, *own.parents:
                with suppress(OSError, ValueError):  # the group is hidden, or its limit is "max"
                    yield _room(GROUPS / files.folder / group, files)


def _room(folder: Path, files: _MemoryFiles) -> int:
    room = int((folder / files.limit).read_text()) - int((folder / files.usage).read_text())
    with suppress(OSError):  # some sandboxes have no such file
        entries = map(str.split, (folder / "memory.stat").read_text().splitlines())
        room += sum(int(size) for name, size in entries if name in files.cache)
    return max(room, 0)
