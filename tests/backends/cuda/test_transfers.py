"""Copies between host and device, and how many of them a job makes."""

import gc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpudep
from gpudep.backends.cuda import device as cuda_device
from gpudep.backends.cuda import transfers
from gpudep.backends.cuda.launch import launch_kernel
from gpudep.backends.selection import get_cuda_backend, use_device
from tests import cuda_emulator

COUNTERS = ["launches", "synchronizations", "uploaded", "downloaded"]


@contextmanager
def count_traffic(device):
    before = {name: getattr(device, name) for name in COUNTERS}
    traffic = SimpleNamespace()
    yield traffic
    vars(traffic).update({name: getattr(device, name) - before[name] for name in COUNTERS})


@pytest.mark.parametrize("shape", [(1000,), (101, 7), (3, 900)])
def test_staged_copies_round_trip(cuda, monkeypatch, shape):
    monkeypatch.setattr(transfers, "STAGING_BYTES", 512)
    array = np.random.default_rng(0).integers(100, size=shape)
    for layout in (array, array.T, array[::-2]):
        on_device = transfers.upload(layout, np.int32)
        assert_array_equal(on_device.get(), layout.astype(np.int32), strict=True)
        assert_array_equal(transfers.download(on_device), layout.astype(np.int32), strict=True)


def test_a_resident_array_is_uploaded_once_and_freed_with_its_source(emulated_device):
    array = np.arange(1000)
    used = emulated_device.used
    with count_traffic(emulated_device) as traffic:
        assert transfers.get_resident(array) is transfers.get_resident(array)
    assert traffic.uploaded == array.nbytes
    del array
    gc.collect()
    assert emulated_device.used <= used


def test_the_device_budget_follows_free_memory_unless_one_is_set(emulated_device, monkeypatch):
    monkeypatch.delenv("GPUDEP_MEMORY", raising=False)
    emulated_device.memory = 80 * 2**30
    assert cuda_device.get_device_budget() > 39 * 2**30
    with gpudep.options(memory=2**20):
        assert cuda_device.get_device_budget() == 2**20


def test_each_rank_gets_the_backend_of_its_device(emulated_device):
    emulated_device.device_count = 2
    backends = []
    for rank in range(3):
        with use_device(rank):
            backends.append(get_cuda_backend())
    assert backends[0] is backends[2] is not backends[1]


def test_an_array_of_another_device_is_copied_or_rejected(emulated_device):
    emulated_device.device_count = 2
    total = cuda_device.zeros(1, np.int32)
    with use_device(1):
        with pytest.raises(TypeError, match="is on device 0, not 1"):
            launch_kernel("probe.sum_lanes", 1, 32, total)
        launch_kernel("probe.sum_lanes", 1, 32, transfers.upload(total))


def test_a_driver_out_of_memory_is_a_memory_error_and_is_not_permanent(
    emulated_device, monkeypatch
):
    def fail_launch(*arguments):
        raise cuda_emulator.fake_cupy.CUDADriverError(2)

    with monkeypatch.context() as patched:
        patched.setattr(cuda_emulator.kernels, "run_kernel", fail_launch)
        with pytest.raises(gpudep.BackendError, match="Free some"):
            get_cuda_backend()
    assert get_cuda_backend().name == "cuda"


def test_concurrent_chunks_give_the_cpus_screen(cuda):
    data = np.random.default_rng(0).integers(3, size=(200, 41), dtype=np.int8)
    options = {"fwer": True, "n_resamples": 60, "rng": 0}
    with gpudep.options(threads=2, memory=40_000):
        actual = gpudep.screen_features(data, 0, **options, backend="cuda")
    expected = gpudep.screen_features(data, 0, **options, backend="cpu")
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


ROW_COUNT = 1024
FIXED = {"method": "permutation", "n_resamples": 96, "rng": 0, "backend": "cuda"}


def screen_genotypes(rng, test_count, **options):
    data = rng.integers(3, size=(ROW_COUNT, test_count), dtype=np.int8)
    gpudep.screen_features(data, np.arange(ROW_COUNT) % 2, **FIXED, **options)
    return data.nbytes


def screen_with_max_t(rng, test_count):
    return screen_genotypes(rng, test_count, fwer=True)


def screen_gene_sets(rng, test_count):
    expression = rng.normal(size=(64, 8 * test_count))
    gene_sets = dict(enumerate(np.arange(8 * test_count).reshape(-1, 8)))
    gpudep.screen_pathways(expression, np.arange(64) % 2, gene_sets, k=2, mst="prim", **FIXED)
    # The graphs take the values as float64, and the competitive test their residuals as float32.
    # The means take them, and each set's sum, in 32-bit fixed point.
    return (8 + 4 + 4) * expression.size + 4 * len(expression) * test_count


@pytest.mark.parametrize("run_job", [screen_genotypes, screen_with_max_t, screen_gene_sets])
def test_traffic_grows_only_with_the_input_and_the_result(emulated_device, run_job):
    def measure_traffic(test_count):
        with count_traffic(emulated_device) as traffic:
            traffic.input_bytes = run_job(np.random.default_rng(0), test_count)
        return traffic

    measure_traffic(2)  # The first job also checks the device.
    small, large = measure_traffic(4), measure_traffic(24)
    assert (large.launches, large.synchronizations) == (small.launches, small.synchronizations)
    assert large.launches <= 30
    extra_input = large.input_bytes - small.input_bytes
    assert extra_input <= large.uploaded - small.uploaded <= extra_input + 20 * 1000
    assert large.downloaded - small.downloaded <= 20 * 120
