"""One entrant's runs on one job, in a process that the race starts.

The peers' Python runs this too, so it must import neither fastlin nor anything new to Python 3.12.
"""

import os
import pickle
import sys
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.entrants import SelfTimed
from benchmarks.jobs import JOBS

REPEAT_SECONDS = 1.5  # spent on repeats of the winning setting


def timed(entrant, task, tol, n_threads):
    start = time.perf_counter()
    result = entrant.run(task, tol, n_threads)
    seconds = time.perf_counter() - start
    return result if isinstance(result, SelfTimed) else SelfTimed(result, seconds)


def compete(job_index, entrant_index, task_file, goal, limit, pipe):
    """Send (seconds, objective) for each run that reaches `goal`, and None for any other."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    entrant, task = (
        JOBS[job_index].entrants[entrant_index],
        pickle.loads(Path(task_file).read_bytes()),
    )
    task.X = task.X.copy()  # into memory of NumPy's own, which gets huge pages
    timed(entrant, task, entrant.tolerances[0], entrant.threads[0])  # imports and JIT
    for tol in entrant.tolerances:
        pipe.send(None)
        model, seconds = timed(entrant, task, tol, entrant.threads[0])
        objective = task.objective(model)
        if (objective <= goal).all():
            break
        if seconds > limit:
            return
    else:
        return
    pipe.send((seconds, objective))
    for n_threads in entrant.threads if seconds < 1.5 * limit else ():
        deadline = time.perf_counter() + REPEAT_SECONDS / len(entrant.threads)
        while time.perf_counter() < deadline:
            model, repeat_seconds = timed(entrant, task, tol, n_threads)
            if repeat_seconds < seconds and ((objective := task.objective(model)) <= goal).all():
                seconds = repeat_seconds
                pipe.send((seconds, objective))
        pipe.send(None)


if __name__ == "__main__":
    pipe = Connection(int(sys.argv[1]))
    compete(*pipe.recv(), pipe)
