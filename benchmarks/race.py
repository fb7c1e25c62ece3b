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
import shutil
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.data import Setup
from benchmarks.jobs import JOBS

PATIENCE = 1.3  # a peer is dropped once a run takes this many times the fastest peer's time
ROOT = Path(__file__).parents[1]
BESIDE_FASTLIN = "fastlin", "sklearn", "Rscript"  # so that scikit-learn races at its latest release


def python_for(entrant, peers_python):
    """The Python that runs this entrant, or None if it is not installed."""
    python = sys.executable if entrant.needs in BESIDE_FASTLIN else peers_python
    return python if is_installed(entrant.needs, python) else None


@functools.cache
def is_installed(needs, python):
    if needs == "Rscript":
        return bool(shutil.which(needs))
    code = f"import importlib.util; print(bool(importlib.util.find_spec({needs!r})))"
    return subprocess.check_output([python, "-c", code], text=True).strip() == "True"


def best_run(python, job_index, entrant_index, task_file, goal, limit):
    """The fastest (seconds, objective) that reached the goal, or None."""
    ours, theirs = multiprocessing.Pipe()
    command = [python, "-m", "benchmarks.contestant", str(theirs.fileno())]
    with ours, theirs, subprocess.Popen(command, cwd=ROOT, pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        best, wait = None, 60 + 2 * limit
        try:
            ours.send((job_index, entrant_index, str(task_file), goal, limit))
            while ours.poll(wait):
                best, wait = ours.recv() or best, 5 + 2 * limit
        except (EOFError, ConnectionError):
            pass
        finally:
            process.kill()
    return best


@functools.cache
def bandwidth():
    """Bytes a second that two threads read from memory."""
    halves = np.ones((2, 50_000_000))
    with ThreadPoolExecutor(2) as pool:
        return halves.nbytes / min(timeit.repeat(lambda: list(pool.map(np.max, halves)), number=1))


def race(job_index, setup, limit, peers_python):
    """Without `peers_python`, fastlin runs alone."""
    job = JOBS[job_index]
    task = job.task(*job.data(setup))
    with tempfile.TemporaryDirectory() as folder:
        task_file = Path(folder, "task")
        task_file.write_bytes(pickle.dumps(task))
        seconds, objective = best_run(sys.executable, job_index, 0, task_file, math.inf, 600)
        goal, best_known, peers = objective * (1 + job.accuracy), objective, {}
        goal = math.inf if job.is_search else goal
        for index, peer in enumerate(job.entrants[1:] if peers_python else [], 1):
            if python := python_for(peer, peers_python):
                fastest = min(filter(None, peers.values()), default=limit)
                run = best_run(python, job_index, index, task_file, goal, PATIENCE * fastest)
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
    parser.add_argument(
        "--peers",
        type=os.path.abspath,
        default=sys.executable,
        metavar="PYTHON",
        help="the Python of the peers' environment",
    )
    parser.add_argument("--alone", action="store_true", help="time fastlin without its peers")
    parser.add_argument("--write", type=Path, metavar="DOCS", help="update the table and chart")
    options = parser.parse_args()
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # they would slow the peers' BLAS
        os.environ.pop(name, None)

    peers_python = None if options.alone else options.peers
    setup, rows = Setup(options.seed, options.scale, options.data, options.width), {}
    for index, job in enumerate(JOBS):
        if re.search(options.pattern, job.name, re.IGNORECASE):
            try:
                rows[job.name] = race(index, setup, options.limit, peers_python)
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
