"""The choice of a spanning-forest engine, its resource use, and the cuGraph adapter."""

import sys

import numpy as np
import pytest

import gpudep
from gpudep.backends.cuda import forest_engines, spanning_forests
from gpudep.backends.cuda.complete_graphs import CompleteGraphs
from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.errors import BackendError
from gpudep.runtime.device_arrays import to_host
from tests.backends.cuda.cases import assert_same, make_forest_job, sort_edges
from tests.cuda_emulator import fake_cupy, fake_pylibcugraph


def assert_matches_cpu(engine):
    job = *make_forest_job(9, 2), engine
    actual = to_host(get_cuda_backend().build_spanning_forests(*job))
    assert_same(sort_edges(actual), sort_edges(CPU.build_spanning_forests(*job)))


@pytest.fixture
def fast_cugraph(monkeypatch):
    """Make cuGraph the engine with the lowest estimate."""
    monkeypatch.setattr(forest_engines, "CUGRAPH_CALL_SECONDS", -1.0)


@pytest.fixture
def patch_cugraph(emulated_device, monkeypatch):
    """Pass cuGraph's results, as rows of (source, target, weight), through a function."""
    solve = fake_pylibcugraph.minimum_spanning_tree

    def patch_cugraph(change):
        def solve_patched(handle, graph, check):
            *columns, offsets = solve(handle, graph, check)
            rows = change(np.column_stack([column.get() for column in columns]), graph)
            return *map(fake_cupy.asarray, rows.T, ["i4", "i4", "f8"]), offsets

        monkeypatch.setattr(fake_pylibcugraph, "minimum_spanning_tree", solve_patched)

    return patch_cugraph


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows, graph: rows[rows[:, 2] > 1], "does not span"),
        (lambda rows, graph: rows + np.array([0, 0, 1]), "not given"),
        (
            lambda rows, graph: np.column_stack([graph.sources, graph.targets, graph.weights]),
            "cycle",
        ),
    ],
)
def test_invalid_cugraph_result_raises(patch_cugraph, change, message):
    patch_cugraph(change)
    with pytest.raises(BackendError, match=message):
        get_cuda_backend().build_spanning_forests(*make_forest_job(9, 2), "cugraph")


def test_cugraph_gets_all_graphs_as_one_forest(patch_cugraph):
    sizes = []
    patch_cugraph(lambda rows, graph: sizes.append(graph.size) or rows)
    get_cuda_backend().build_spanning_forests(*make_forest_job(9, 1), "cugraph")
    assert set(sizes) == {5 * 9}


def test_cugraph_gets_a_sparse_graph(patch_cugraph):
    edge_counts = []
    patch_cugraph(lambda rows, graph: edge_counts.append(len(graph.sources) // 2) or rows)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3)) + 50 * rng.integers(3, size=(200, 1))
    edges = gpudep.kmst(points, 1, mst="cugraph")
    np.testing.assert_array_equal(edges, gpudep.kmst(points, 1, backend="cpu"))
    assert max(edge_counts) <= 9 * len(points)


def test_failed_cugraph_allocation_raises_memory_error(emulated_device, monkeypatch):
    monkeypatch.setattr(fake_pylibcugraph, "BYTES_PER_DIRECTED_EDGE", emulated_device.memory)
    with pytest.raises(MemoryError, match="bad_alloc"):
        assert_matches_cpu("cugraph")


def test_other_cugraph_error_is_not_a_memory_error(patch_cugraph):
    def raise_error(rows, graph):
        raise RuntimeError("CUGRAPH_INVALID_INPUT")

    patch_cugraph(raise_error)
    with pytest.raises(RuntimeError, match="INVALID_INPUT"):
        assert_matches_cpu("cugraph")


def test_cugraph_under_a_non_blocking_stream(emulated_device):
    with fake_cupy.cuda.Stream(non_blocking=True):
        assert_matches_cpu("cugraph")


def test_cugraph_can_use_memory_that_cupy_has_cached(emulated_device, monkeypatch):
    monkeypatch.setattr(fake_pylibcugraph, "BYTES_PER_DIRECTED_EDGE", 2**16)
    emulated_device.cached = emulated_device.memory - 2**20
    assert_matches_cpu("cugraph")


@pytest.mark.parametrize("error", ["ModuleNotFoundError", "ImportError", "OSError"])
def test_broken_cugraph_install(emulated_device, fast_cugraph, monkeypatch, tmp_path, error):
    (tmp_path / "pylibcugraph.py").write_text(f"raise {error}('libcugraph.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    del sys.modules["pylibcugraph"]
    assert_matches_cpu("auto")
    with pytest.raises(BackendError, match=r"libcugraph.so is missing.*gpudep\[cugraph13\]"):
        assert_matches_cpu("cugraph")


@pytest.mark.parametrize(
    ("graph_count", "n", "expected"),
    [(1, 100, "prim"), (5000, 130, "prim"), (1, 10_000, "boruvka"), (1, 10**6, "boruvka")],
)
def test_engine_follows_the_shape_of_the_job(emulated_device, graph_count, n, expected):
    emulated_device.multiprocessors = 132
    emulated_device.shared_bytes = 227 * 1024
    emulated_device.memory = 80 * 2**30
    assert forest_engines.choose_engine("auto", graph_count, n, 5) == expected


def test_only_auto_selects_cugraph_for_its_speed(emulated_device, fast_cugraph):
    assert forest_engines.choose_engine("auto", 1, 10**5, 5) == "cugraph"
    assert forest_engines.choose_engine("prim", 1, 10**5, 5) == "boruvka"


def test_large_graph_takes_few_scans_and_stays_within_the_budget(emulated_device, monkeypatch):
    row_counts = []
    list_edges = CompleteGraphs.list_edges

    def record_scan(graphs, scan, list_size):
        row_counts.append(scan.rows.size)
        return list_edges(graphs, scan, list_size)

    monkeypatch.setattr(CompleteGraphs, "list_edges", record_scan)
    monkeypatch.setattr(spanning_forests, "choose_engine", lambda *_: "boruvka")
    rng = np.random.default_rng(1)
    points = rng.normal(size=(400, 6)) + 30 * rng.normal(size=(8, 6)).repeat(50, axis=0)
    budget = 2**20
    with gpudep.options(memory=budget):
        edges = gpudep.kmst(points, 5, backend="cuda")
    np.testing.assert_array_equal(edges, gpudep.kmst(points, 5, backend="cpu"))
    assert sum(row_counts) < 4 * len(points)
    assert len(row_counts) <= 6
    assert emulated_device.peak < budget
