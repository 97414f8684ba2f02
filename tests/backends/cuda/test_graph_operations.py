"""Each CUDA operation on graphs is bit-identical to its CPU form."""

import numpy as np
import pytest

from gpudep.backends import types
from gpudep.backends.cuda import cugraph, spanning_forests
from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.backends.types import EdgeStatisticSpec, Measurements, Metric, Power, Sets
from gpudep.runtime.device_arrays import to_host
from tests.backends.cuda.cases import (
    assert_same,
    compute_offsets,
    make_forest_job,
    make_random_design,
    sort_edges,
)


def make_random_sets(rng, sizes, variables):
    members = [rng.choice(variables, size, replace=False) for size in sizes]
    return Sets(compute_offsets(sizes), np.concatenate(members))


@pytest.fixture(params=["narrow", "wide"])
def edge_width(request, monkeypatch):
    if request.param == "wide":
        monkeypatch.setattr(types, "MAX_NARROW_POINTS", 0)


@pytest.mark.parametrize("engine", ["prim", "boruvka", "cugraph"])
@pytest.mark.parametrize(
    ("n", "k", "metric"),
    [
        (2, 3, Metric.SQUARED_EUCLIDEAN),
        (7, 5, Metric.MANHATTAN),
        (33, 3, Metric.PRECOMPUTED),
        (65, 2, Metric.PRECOMPUTED),
        (66, 2, Metric.MANHATTAN),
        (131, 2, Metric.SQUARED_EUCLIDEAN),
    ],
)
def test_spanning_forests(gpu, monkeypatch, engine, n, k, metric):
    if engine == "cugraph" and cugraph.find_import_error():
        pytest.skip("cuGraph is not installed")
    monkeypatch.setattr(spanning_forests, "choose_engine", lambda *_: engine)
    job = make_forest_job(n, k, metric)
    actual = to_host(gpu.build_spanning_forests(*job, engine))
    assert_same(sort_edges(actual), sort_edges(CPU.build_spanning_forests(*job, engine)))


@pytest.mark.parametrize(("n", "metric"), [(9, Metric.PRECOMPUTED), (66, Metric.MANHATTAN)])
def test_wide_spanning_forests(gpu, monkeypatch, n, metric):
    monkeypatch.setattr(types, "MAX_NARROW_POINTS", 0)
    job = *make_forest_job(n, 2, metric), "prim"
    actual = to_host(gpu.build_spanning_forests(*job))
    assert actual.dtype == np.uint32
    assert_same(sort_edges(actual), sort_edges(CPU.build_spanning_forests(*job)))


def test_prim_with_several_rounds_of_loads_per_step(cuda, monkeypatch):
    monkeypatch.setattr(spanning_forests, "choose_engine", lambda *_: "prim")
    monkeypatch.setattr(spanning_forests, "_MAX_THREADS", 32)
    gpu, job = get_cuda_backend(), (*make_forest_job(131, 2), "prim")
    actual = to_host(gpu.build_spanning_forests(*job))
    assert_same(sort_edges(actual), sort_edges(CPU.build_spanning_forests(*job)))


@pytest.mark.parametrize(("n", "k", "n_groups"), [(2, 1, 2), (150, 3, 40)])
def test_count_edges(gpu, edge_width, n, k, n_groups):
    rng = np.random.default_rng(1)
    edges = CPU.build_spanning_forests(*make_forest_job(n, k), "prim")
    arguments = rng.integers(n_groups, size=(3, n), dtype="u1"), np.array([2, 0, 0, 1, 2]), n_groups
    actual, expected = gpu.count_edges(edges, *arguments), CPU.count_edges(edges, *arguments)
    assert_same(actual[0], expected[0])
    assert_same(actual[1], expected[1])


@pytest.mark.parametrize(("sizes", "k", "n_draws"), [([9], 1, 1), ([60, 1, 30], 7, 1100)])
def test_edge_statistics(gpu, edge_width, sizes, k, n_draws):
    rng = np.random.default_rng(2)
    edges = CPU.build_spanning_forests(*make_forest_job(sum(sizes), k), "prim")
    draws = make_random_design(rng, sizes, 3), 5, range(9, 9 + n_draws)
    on_cpu, on_gpu = CPU.draw_permutations(*draws), gpu.draw_permutations(*draws)
    group_pairs = np.array([(0, 0), (2, 2), (0, 2), (1, 2), (1, -1)])
    weights = rng.normal(size=(5, 3, 5)) * (rng.random((5, 3, 5)) < 0.8)
    for power in Power:
        spec = EdgeStatisticSpec(group_pairs, 50 * rng.random((5, 5)), weights, int(power))
        actual = gpu.compute_edge_statistics(gpu.xp.asarray(edges), spec, on_gpu)
        assert_same(actual, CPU.compute_edge_statistics(edges, spec, on_cpu))


@pytest.mark.parametrize(("sizes", "n_groups"), [([30], 2), ([60, 1, 30], 5), ([400], 30)])
def test_between_squares(gpu, sizes, n_groups):
    rng = np.random.default_rng(3)
    draws, n = (make_random_design(rng, sizes, n_groups), 5, range(3, 70)), sum(sizes)
    values = rng.integers(-(2**30) // n, 2**30 // n, (90, n), dtype=np.int32)
    measurements = Measurements(values, rng.normal(0, 1e6, (90, n_groups)), rng.random(90))
    for sets in [make_random_sets(rng, [1, 70, 9], 90), make_random_sets(rng, [3, 2], 90)]:
        actual = gpu.compute_between_squares(measurements, sets, gpu.draw_permutations(*draws))
        assert_same(
            actual,
            CPU.compute_between_squares(measurements, sets, CPU.draw_permutations(*draws)),
        )
