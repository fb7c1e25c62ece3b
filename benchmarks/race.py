"""Race fastlin against the installed peers: python -m benchmarks.race --help.

fastlin runs at its defaults. Each peer runs, in a process of its own, at the loosest tolerance that
brings its objective within the job's accuracy of the best known, with one thread or two.
"""

import argparse
import functools
import json
import math
import multiprocessing
import os
import pickle
import re
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.data import Setup
from benchmarks.entrants import SelfTimed
from benchmarks.jobs import JOBS

REPEAT_SECONDS = 1.5  # spent on repeats of the winning setting
PATIENCE = 1.3  # a peer is dropped once a run takes this many times the fastest peer's time


def timed(entrant, task, tol, n_threads):
    start = time.perf_counter()
    result = entrant.run(task, tol, n_threads)
    seconds = time.perf_counter() - start
    return result if isinstance(result, SelfTimed) else SelfTimed(result, seconds)


def compete(job_index, entrant_index, task_file, goal, limit, pipe):
    """Send (seconds, objective) for each run that reaches `goal`, and None for any other."""
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    entrant, task = JOBS[job_index].entrants[entrant_index], pickle.loads(task_file.read_bytes())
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


def best_run(job_index, entrant_index, task_file, goal, limit):
    """The fastest (seconds, objective) that reached the goal, or None."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    arguments = job_index, entrant_index, task_file, goal, limit, sender
    process = context.Process(target=compete, args=arguments)
    process.start()
    sender.close()
    best, wait = None, 60 + 2 * limit
    try:
        while receiver.poll(wait):
            best, wait = receiver.recv() or best, 5 + 2 * limit
    except EOFError:
        pass
    process.kill()
    process.join()
    return best


@functools.cache
def bandwidth():
    """Bytes a second that two threads read from memory."""
    halves = np.ones((2, 50_000_000))
    with ThreadPoolExecutor(2) as pool:
        return halves.nbytes / min(timeit.repeat(lambda: list(pool.map(np.max, halves)), number=1))


def race(job_index, setup, limit, with_peers):
    job = JOBS[job_index]
    task = job.task(*job.data(setup))
    with tempfile.TemporaryDirectory() as folder:
        task_file = Path(folder, "task")
        task_file.write_bytes(pickle.dumps(task))
        seconds, objective = best_run(job_index, 0, task_file, math.inf, 600)
        goal, best_known, peers = objective * (1 + job.accuracy), objective, {}
        goal = math.inf if job.is_search else goal
        for index, peer in enumerate(job.entrants[1:] if with_peers else [], 1):
            if peer.is_installed:
                fastest = min(filter(None, peers.values()), default=limit)
                run = best_run(job_index, index, task_file, goal, PATIENCE * fastest)
                peers[peer.name] = run and run[0]
                best_known = np.minimum(best_known, run[1]) if run else best_known
    X = task.X
    n_bytes = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    excess = float(np.max(objective / best_known - 1))
    return {
        "shape": list(task.X.shape),
        "seconds": seconds,
        "floor": n_bytes / bandwidth(),
        "excess": excess,
        "reached": excess <= job.accuracy,
        "peers": peers,
        "limit": limit,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="race the jobs that match this")
    parser.add_argument("--data", type=Path, help="a folder of real data sets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the generated rows")
    parser.add_argument("--width", type=float, default=1.0, help="and the generated columns")
    parser.add_argument("--limit", type=float, default=15.0, help="seconds for a peer's run")
    parser.add_argument("--alone", action="store_true", help="time fastlin without its peers")
    parser.add_argument("--write", type=Path, metavar="DOCS", help="update the table and chart")
    options = parser.parse_args()
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # they would slow the peers' BLAS
        os.environ.pop(name, None)

    setup, rows = Setup(options.seed, options.scale, options.data, options.width), {}
    for index, job in enumerate(JOBS):
        if re.search(options.pattern, job.name, re.IGNORECASE):
            try:
                rows[job.name] = race(index, setup, options.limit, not options.alone)
            except FileNotFoundError as error:
                print(f"{job.name}: skipped, as {error}")
            else:
                print(
                    report.table_row(job.name, rows[job.name]), rows[job.name]["peers"], flush=True
                )
    if options.write:
        record = options.write / "race.json"
        rows = (json.loads(record.read_text()) if record.exists() else {}) | rows
        rows = {job.name: rows[job.name] for job in JOBS if job.name in rows}
        record.write_text(json.dumps(rows, indent=1, ensure_ascii=False) + "\n")
        report.write(rows, options.write)
    print(report.summary(rows))


if __name__ == "__main__":
    main()
