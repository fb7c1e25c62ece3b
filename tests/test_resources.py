"""The limits of a process: cores, memory, and the threads that it leaves to BLAS."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl

import fastlin
from fastlin import resources, serial_blas, threads

X = np.random.default_rng(0).standard_normal((2000, 5))
MB = 10**6


def team_size(n_threads):
    with threads.team(n_threads, 10**6):
        return threads.team_size()


def test_python_cpu_count_is_honoured():
    code = "from fastlin import threads\nfor n in None, -1, 3:\n"
    code += "    with threads.team(n, 10**6): print(threads.team_size())"
    environment = os.environ | {"PYTHON_CPU_COUNT": "1"}
    sizes = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert sizes.split() == ["1", "1", "3"]


def test_a_quota_of_cores_is_honoured(monkeypatch, request):
    request.addfinalizer(resources._within_quota.cache_clear)
    resources._within_quota.cache_clear()
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    with threadpoolctl.threadpool_limits(8):
        assert [team_size(n) for n in (None, -1, -2, 5)] == [3, 3, 2, 5]


def test_a_blas_without_threads_is_no_limit():
    code = "import {}; from fastlin import threads\n"
    code += "with threads.team(None, 10**6): print(threads.team_size())"
    alone, beside = (  # SCS, which comes with cvxpy, brings such a BLAS
        subprocess.check_output([sys.executable, "-c", code.format(name)])
        for name in ("numpy", "scs")
    )
    assert beside == alone


def test_small_fits_import_neither_joblib_nor_psutil():
    code = "import sys, numpy, fastlin; X = numpy.random.default_rng(0).random((1000, 10))\n"
    code += "fastlin.solve(X, X[:, 0]); assert not {'joblib', 'psutil'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, content in {"own": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(resources, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "GROUPS", tmp_path)
    return write


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 20 * MB, "memory.current": 5 * MB}),
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/step/memory.current": MB,
                "job/memory.max": 100 * MB,
                "job/memory.current": 95 * MB,
                "job/memory.stat": f"anon 1\nactive_file {4 * MB}\ninactive_file {6 * MB}",
            },
        ),
        (
            "5:cpu,cpuacct:/\n4:memory:/docker/hidden\n0::/",
            {
                "memory/memory.limit_in_bytes": 100 * MB,
                "memory/memory.usage_in_bytes": 90 * MB,
                "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {5 * MB}",
            },
        ),
    ],
)
def test_a_limit_on_memory_refuses_an_exact_fit(control_groups, membership, files):
    control_groups(membership, files)
    assert resources.free_memory() == 15 * MB
    for model in fastlin.KernelRidge(kernel="rbf"), fastlin.KernelLogisticRegression():
        with pytest.raises(ValueError, match="n_components"):
            model.fit(X, X[:, 0] > 0)


def test_without_a_limit_the_memory_is_the_hosts(control_groups):
    assert resources.free_memory() > 100 * MB
    control_groups("0::/", {"memory.max": "max", "memory.current": MB})
    assert resources.free_memory() > 100 * MB


class PerThreadBlas(threading.local):
    internal_api, num_threads = "mkl", 4

    def set_num_threads(self, n_threads):
        self.num_threads = n_threads


def blas_threads():
    return {library.num_threads for library in serial_blas._libraries()}


@pytest.fixture
def _four_blas_threads():
    fastlin.solve(X, X[:, 0])  # loads the libraries
    if not blas_threads():
        pytest.skip("needs a BLAS that threadpoolctl can limit")
    with threadpoolctl.threadpool_limits(4):
        yield


@contextlib.contextmanager
def fit_in_another_thread():
    """The fit is under way inside the block. Gives a list, for its thread's limits afterwards."""
    started, resumed, after = threading.Event(), threading.Event(), []

    def pause(_):
        started.set()
        resumed.wait(60)

    def fit():
        fastlin.solve(X, X[:, 0] + X[:, 1] ** 3 > 0.5, fastlin.losses.Hinge(), callback=pause)
        after.append(blas_threads())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(fit)
        try:
            assert started.wait(60)
            yield after
        finally:
            resumed.set()
            running.result()


@pytest.mark.usefixtures("_four_blas_threads")
@pytest.mark.parametrize("is_per_thread", [False, True])
def test_blas_gets_its_threads_back_when_the_first_fit_ends_first(is_per_thread, monkeypatch):
    if is_per_thread:
        libraries = [PerThreadBlas()]
        monkeypatch.setattr(serial_blas, "_libraries", lambda: libraries)
    with contextlib.ExitStack() as second:
        with fit_in_another_thread() as after:
            second.enter_context(threads.team(2, 10**6))
        assert blas_threads() == {1}
    assert blas_threads() == {4}
    if is_per_thread:
        assert after == [{4}]


def test_helpers_hold_a_limit_of_their_own(monkeypatch):
    libraries, both = [PerThreadBlas()], threading.Barrier(2, timeout=60)
    monkeypatch.setattr(serial_blas, "_libraries", lambda: libraries)
    with threads.team(2, 10**6):
        seen = threads.map_tasks(lambda _: (both.wait(), blas_threads())[1], 2)
    assert seen == [{1}, {1}]


@pytest.mark.usefixtures("_four_blas_threads")
@pytest.mark.parametrize("limit", [1, 2])
def test_a_fit_does_not_bring_back_a_limit_that_has_ended(limit):
    with contextlib.ExitStack() as stack, threadpoolctl.threadpool_limits(limit):
        stack.enter_context(fit_in_another_thread())
    assert blas_threads() == {4}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("_four_blas_threads")
def test_a_child_forked_during_a_fit_has_its_blas_threads():
    with fit_in_another_thread(), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(blas_threads).get(60) == {4}


def test_a_small_x_with_many_coefficients_holds_blas_too():
    def record(_):
        pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        seen.extend(pool["num_threads"] for pool in pools)

    X, seen = np.random.default_rng(0).standard_normal((30, 90)), []
    loss, penalty = fastlin.losses.Multinomial(), fastlin.penalties.L2(0.05)
    with threadpoolctl.threadpool_limits(2):
        fastlin.solve(X, np.arange(30) % 3, loss, penalty, callback=record)
    assert set(seen) == {1}
