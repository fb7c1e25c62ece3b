"""Fits from files under a memory cap, and against dask-ml: python -m benchmarks.out_of_core FOLDER.

It writes 4.5 GB of Parquet and 4.5 GB of .npy to FOLDER, and deletes them at the end. Each fit runs
in a process of its own, whose private memory Linux holds to the cap.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import fastlin
from benchmarks.dask_peer import timer
from benchmarks.data import correlated

CAP = 1_100_000_000
FILE_ROWS, N_COLUMNS, N_FILES = 25_000, 150, 150
FITS = [  # a class, and how many files it reads, or 0 for the memory map
    *((kind, N_FILES // share) for kind in ("LassoCV", "LogisticRegression") for share in (10, 1)),
    ("Lasso", 0),
    ("LogisticRegression", 0),
]


def part(seed, n_columns=N_COLUMNS):
    rng = np.random.default_rng(seed)
    X = correlated(rng, FILE_ROWS, n_columns)
    return X, 1.0 * (X @ np.cos(np.arange(n_columns)) / 4 + rng.logistic(size=FILE_ROWS) > 0)


def write(folder):
    shape = N_FILES * FILE_ROWS, N_COLUMNS
    mapped, labels = np.lib.format.open_memmap(folder / "X.npy", "w+", float, shape), []
    for k in range(N_FILES):
        X, y = part(k)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_parquet(folder / f"{k}.parquet", compression=None, use_dictionary=False)
        mapped[k * FILE_ROWS : (k + 1) * FILE_ROWS] = X
        labels.append(y)
    np.save(folder / "y.npy", np.concatenate(labels))


def capped_fit(folder, kind, n_files):
    """Seconds, passes and peak memory. With no count of files, it reads the memory map."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    if n_files:
        frame = dd.read_parquet([folder / f"{k}.parquet" for k in range(n_files)])
        X, y = frame.drop(columns="y"), frame.y
    else:
        X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    start = time.perf_counter()
    model = getattr(fastlin, kind)(**{"alpha": 0.001} if kind == "Lasso" else {}).fit(X, y)
    assert model.converged_
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1e3
    return (
        time.perf_counter() - start,
        getattr(model, "n_passes_", ""),
        f"{peak:.0f} MB" if n_files else "",
    )


def under_the_cap(folder):
    # The cap counts address space that is only reserved, of which these allocators take gigabytes.
    os.environ.update(ARROW_DEFAULT_MEMORY_POOL="system", MALLOC_ARENA_MAX="1")
    print("| Model | Input | Size | Time | Passes | Peak memory |\n|---|---|--:|--:|--:|--:|")
    for kind, n_files in FITS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, n_passes, peak = pool.submit(capped_fit, folder, kind, n_files).result()
        size = 8e-9 * (n_files or N_FILES) * FILE_ROWS * N_COLUMNS
        source = "Parquet" if n_files else "`numpy.memmap`"
        print(
            f"| `{kind}` | {source} | {size:.2f} GB | {seconds:.1f} s | {n_passes} | {peak} |",
            flush=True,
        )


def against_dask_ml(folder, peers_python):
    """On blocks that are held in memory, which spares the peer's many passes the reading."""
    X, y = map(np.concatenate, zip(*(part(k, 50) for k in range(40)), strict=True))
    run, file = timer(X, y), folder.absolute() / "race.npz"
    seconds, best = min(run(fastlin.LogisticRegression()) for _ in range(3))
    print(f"fastlin: {seconds:.2f} s", flush=True)
    np.savez(file, X=X, y=y, seconds=seconds, best=best)
    subprocess.run([peers_python, "-m", "benchmarks.dask_peer", file], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--peers", default=sys.executable, metavar="PYTHON", help="a Python that has dask-ml"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        write(Path(scratch))
        under_the_cap(Path(scratch))
        against_dask_ml(Path(scratch), options.peers)
