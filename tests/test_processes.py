"""Interrupts, threads, forks and instruction sets."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from models import ALL, data_for, each, fitted_scores
from numpy.testing import assert_array_equal
from problems import problem

import fastlin
from fastlin import losses, penalties, threads
from fastlin._core import INSTRUCTION_SET, instruction_sets

X, y = problem(losses.Logistic(), 40_000, 40)


def fit(**options):
    return fastlin.solve(X, y, losses.Logistic(), penalties.L1(1e-3), **options).coef


def count_helpers(**options):
    counts = []
    fit(callback=lambda _: counts.append(threading.active_count()), **options)
    return max(counts) - threading.active_count()


def test_interrupt_stops_the_fit_and_its_threads():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    before = threading.active_count(), threadpoolctl.threadpool_info()
    with pytest.raises(KeyboardInterrupt):
        fit(callback=lambda _: signal.raise_signal(signal.SIGINT), n_threads=2)
    assert (threading.active_count(), threadpoolctl.threadpool_info()) == before


def test_concurrent_fits_give_the_same_bits():
    with ThreadPoolExecutor(3) as pool:
        for coef in list(pool.map(lambda _: fit(), range(3))):
            assert_array_equal(coef, fit())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_child_of_a_fork_fits_too():
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit).get(60), expected)


def test_no_more_threads_than_allowed():
    assert count_helpers(n_threads=1) == 0
    assert count_helpers(n_threads=2) == 1
    with threadpoolctl.threadpool_limits(1):
        assert count_helpers() == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity masks")
def test_affinity_mask_is_honoured():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert count_helpers() == 0
    finally:
        os.sched_setaffinity(0, cores)


def test_engine_does_not_import_scikit_learn():
    code = "import sys, fastlin; fastlin.solve([[0], [1]], [0, 1])\n"
    code += "assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", [name for name in instruction_sets() if name != INSTRUCTION_SET])
def test_other_instruction_sets(name):
    files = [
        Path(__file__).with_name(f"test_{part}.py") for part in ("optimum", "instruction_sets")
    ]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-k",
        "default_fit or instruction_sets",
        *files,
    ]
    run = subprocess.run(command, env=os.environ | {"FASTLIN_KERNELS": name}, capture_output=True)
    assert run.returncode == 0, run.stdout.decode()[-3000:]


def test_dataset_gives_the_fit_of_its_matrix():
    data = fastlin.Dataset(X)
    for weights in None, np.arange(len(y)) % 3, None:
        options = {"penalty": penalties.L1(0.01), "sample_weight": weights}
        shared, alone = fastlin.solve(data, y, **options), fastlin.solve(X, y, **options)
        np.testing.assert_allclose(shared.coef, alone.coef, atol=1e-10)


@each(ALL)
def test_every_estimator_keeps_to_its_threads_and_its_bits(model, monkeypatch):
    X, y = data_for(model, 2000, 20)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda _: fitted_scores(model, X, y), range(2)))
    monkeypatch.setattr(threading.Thread, "start", None)
    alone = fitted_scores(model.set_params(n_jobs=1), X, y)
    assert_array_equal(together, [alone, alone])


@each(ALL)
def test_every_estimator_passes_an_interrupt_on(model, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "checkpoint", interrupt)
    before = threading.active_count(), threadpoolctl.threadpool_info()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data_for(model, 2000, 20))
    assert (threading.active_count(), threadpoolctl.threadpool_info()) == before


def test_blocks_are_not_kept_alive_behind_a_busy_helper():
    started, finished, references = threading.Event(), threading.Event(), []

    def task(k):
        if k:
            started.set()
            return finished.wait(10)
        started.wait(10)
        for _ in range(20):
            references.extend(map(weakref.ref, threads.map_tasks(np.ones, 2)))
        n_alive = sum(reference() is not None for reference in references)
        finished.set()
        return n_alive

    with threads.team(2, 10**6):
        assert threads.map_tasks(task, 2) == [0, True]
