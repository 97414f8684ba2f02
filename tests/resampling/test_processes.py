"""The engine among threads, processes and signals."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep.resampling.checkpoint import store
from gpudep.resampling.tails.splitting import MarkovKernel
from tests.resampling.uniform_study import assert_same, make_mixed_study

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def run_screen(seed):
    data = np.random.default_rng(seed).integers(3, size=(100, 20))
    with gpudep.options(threads=3):
        return gpudep.screen_features(data, 0, method="permutation", n_resamples=4999, rng=seed)


def assert_screens_agree(pool):
    expected = [run_screen(seed) for seed in range(6)]  # This starts the threads that a fork loses.
    with pool:
        for actual, alone in zip(
            pool.map(run_screen, range(6), timeout=120), expected, strict=True
        ):
            pd.testing.assert_frame_equal(actual, alone, check_exact=True)


def test_calls_from_several_threads():
    assert_screens_agree(ThreadPoolExecutor(6))


@pytest.mark.parametrize("start", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_calls_from_child_processes(start):
    assert_screens_agree(ProcessPoolExecutor(1, multiprocessing.get_context(start)))


@needs_fork
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_the_draws(threads):
    expected = run_screen(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    interrupt = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    with gpudep.options(threads=threads), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        interrupt.start()
        gpudep.table_test([[9, 4], [5, 8]], method="permutation", n_resamples=10**10)
    pd.testing.assert_frame_equal(run_screen(0), expected)


def test_ctrl_c_ends_the_splitting_on_all_threads(monkeypatch):
    moves, move = [], MarkovKernel.move_in_parallel

    def move_until_interrupted(*arguments):
        moves.append(1)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)
        return move(*arguments)

    tables = [1 + 5 * np.eye(8, dtype=int)] * 8
    expected = gpudep.table_test(tables[0], n_resamples=99, rng=0)
    assert expected.method == "splitting"
    with monkeypatch.context() as patched, gpudep.options(threads=3):
        patched.setattr(MarkovKernel, "move_in_parallel", move_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            gpudep.table_test(tables, n_resamples=99, rng=0)
    assert len(moves) < 40  # To finish would take hundreds.
    assert gpudep.table_test(tables[0], n_resamples=99, rng=0) == expected


@needs_fork
def test_a_run_killed_at_random_moments_ends_with_the_uninterrupted_result(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_MIN_SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(store, "_SAVE_INTERVAL_FACTOR", 0)
    toy, path = make_mixed_study(with_maxima=True), tmp_path / "run.npz"
    for delay in np.random.default_rng(0).uniform(0, 0.03, 20):
        slow, before = toy.copy_with(block=3), path.exists() and path.read_bytes()
        run = multiprocessing.get_context("fork").Process(
            target=slow.run, args=[100_000], kwargs={"checkpoint": path}
        )
        run.start()
        while run.is_alive() and before == (path.exists() and path.read_bytes()):
            time.sleep(0.002)
        time.sleep(delay)
        run.kill()
        run.join()
        assert run.exitcode == -signal.SIGKILL
    resumed = toy.copy_with()
    assert_same(resumed.run(100_000, checkpoint=path), toy.run(100_000))
    assert resumed.work_done["draws"] < toy.work_done["draws"]
    assert list(tmp_path.iterdir()) == [path]
