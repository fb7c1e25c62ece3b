"""What ten times the rows, or an intercept, costs fastlin: python -m benchmarks.growth."""

import dataclasses
import timeit
import tracemalloc

from benchmarks.data import Setup
from benchmarks.jobs import JOBS
from benchmarks.report import duration

LONG_JOBS = [job for job in JOBS if job.name.endswith((", tall", ", text"))]


def seconds(job, task, repeat=3):
    return min(timeit.repeat(lambda: job.entrants[0].run(task, None, 2), number=1, repeat=repeat))


def seconds_and_memory(job, scale):
    """The memory is the peak of NumPy's arrays, beyond the data."""
    task = job.task(*job.data(Setup(scale=scale)))
    tracemalloc.start()
    first = seconds(job, task, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return first if first > 10 else min(first, seconds(job, task, 3 if scale == 1 else 1)), peak


def intercept_cost(job):
    task = job.task(*job.data(Setup()))
    if task.intercept or "Path" in job.name:
        return ""
    return f"{seconds(job, dataclasses.replace(task, intercept=True)) / seconds(job, task):.2f}×"


if __name__ == "__main__":
    print("| Job | Time at 10× the rows | Its growth | Growth of memory | An intercept |")
    print("|---|" + "--:|" * 4)
    for job in LONG_JOBS:
        (time, memory), (long, large) = (seconds_and_memory(job, scale) for scale in (1, 10))
        cells = duration(long), f"{long / time:.1f}×", f"{large / memory:.1f}×", intercept_cost(job)
        print(f"| {job.name} | {' | '.join(cells)} |", flush=True)
