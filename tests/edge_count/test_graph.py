import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import gpudep
from gpudep.backends import types
from gpudep.backends.cpu import edge_scan, spanning_forests, sparse_forests
from gpudep.edge_count.graph import GraphConfig
from tests.reference_implementations import graphs as reference


@pytest.fixture(params=["prim", "sparse", "filtered", "wide"])
def cpu_engine(request, monkeypatch):
    if request.param != "prim":
        monkeypatch.setattr(spanning_forests, "MAX_PRIM_POINTS", 0)
    if request.param in ("filtered", "wide"):
        monkeypatch.setattr(edge_scan, "MIN_FILTERED_POINTS", 0)
    if request.param == "wide":
        monkeypatch.setattr(types, "MAX_NARROW_POINTS", 0)
    return request.param


def make_points(layout, n):
    rng = np.random.default_rng(n)
    noise = rng.normal(size=(n, 30))
    centres = rng.normal(size=(7, 30))[rng.integers(7, size=n)]
    return {
        "normal": noise,
        "line": noise[:, :1],
        "clusters": noise + 10 * centres,
        "below_float32_precision": centres + 1e-6 * noise,
        "float32_underflow": np.vstack([noise[2:] * 1e-22, np.ones(30), -np.ones(30)]),
        "tied": rng.integers(3, size=(n, 5)),
        "duplicates": centres,
        "identical": np.ones((n, 2)),
    }[layout]


@pytest.mark.parametrize(
    "layout",
    [
        "normal",
        "line",
        "clusters",
        "below_float32_precision",
        "float32_underflow",
        "tied",
        "duplicates",
        "identical",
    ],
)
def test_edges_equal_brute_force(cpu_engine, layout):
    points = make_points(layout, 270)
    order = GraphConfig.from_options(len(points), 3, "euclidean", "auto", 0).order
    expected = reference.build_tied_kmst(points, 3, order, cpu_engine == "wide")
    assert gpudep.kmst(points, 3).tolist() == expected
    with gpudep.options(memory=10_000):  # Short lists take more scans.
        assert gpudep.kmst(points, 3).tolist() == expected


def test_edges_with_equal_keys_are_ordered_by_pair():
    keys = np.ones(4, np.uint64)
    pairs = np.array([1 << 32 | 2, 2, 1, 2])
    forest_indices = sparse_forests._run_kruskal(keys, pairs, 1, 3)
    assert pairs[forest_indices == 0].tolist() == [1, 2]


def test_vertices_beyond_16_bits():
    positions = np.random.default_rng(5).permutation(66_000)
    edges = gpudep.kmst(positions, 1)
    assert len(edges) == len(positions) - 1
    assert (np.ptp(positions[edges], axis=1) == 1).all()


@pytest.mark.parametrize("options", [{"statistic": "omnibus"}, {"select": 0.5, "n_resamples": 50}])
def test_edge_width_changes_no_result_without_ties(backend, monkeypatch, options):
    rng = np.random.default_rng(6)
    groups = np.arange(40) % 2
    expression = pd.DataFrame(rng.normal(size=(40, 4))).add_prefix("g")
    arguments = expression, groups, {"all": list(expression)}
    options = {"rng": 0, "min_size": 1, **options}
    expected = gpudep.screen_pathways(*arguments, backend="cpu", **options)
    monkeypatch.setattr(types, "MAX_NARROW_POINTS", 0)
    actual = gpudep.screen_pathways(*arguments, backend=backend, **options)
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("case", ["groups_2", "groups_3", "groups_4"])
@pytest.mark.parametrize("k", [1, 3, 5])
def test_edges_equal_the_reference(reference, backend, case, k):
    table, expected = reference(case)
    edges = gpudep.kmst(table.drop(columns="group"), k, backend=backend)
    assert edges.tolist() == expected[f"mst_k{k}"]


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "correlation"])
def test_each_metric_matches_reference_graph(cpu_engine, metric):
    points = np.random.default_rng(1).normal(size=(70, 5))
    expected = reference.build_kmst(points, 4, metric)
    assert gpudep.kmst(points, 4, metric=metric).tolist() == expected
    distances = squareform(pdist(points, metric))
    assert gpudep.kmst(distances, 4, metric="precomputed").tolist() == expected


def test_exhausted_hub_results_in_forests(cpu_engine):
    spokes = np.diag(1 + np.arange(12) ** 1.5 / 1000)
    points = np.vstack([np.zeros(12), spokes])
    edges = gpudep.kmst(points, 3)
    assert edges.tolist() == reference.build_kmst(points, 3)
    assert len(edges) < 3 * 12


@pytest.mark.parametrize("seed", range(6))
def test_both_cpu_algorithms_agree_on_ties_and_far_clusters(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    n, k = rng.integers(2, 400), int(rng.integers(1, 9))
    points = rng.integers(0, 3, (n, 3)) + (seed % 2) * rng.normal(0, 0.01, (n, 3))
    dense = gpudep.kmst(points, k, rng=seed)
    monkeypatch.setattr(spanning_forests, "MAX_PRIM_POINTS", 0)
    np.testing.assert_array_equal(gpudep.kmst(points, k, rng=seed), dense)


@pytest.mark.parametrize("mst", ["prim", "auto"])
def test_gpu_engines_agree_with_the_cpu_on_ties(cuda, mst):
    points = np.random.default_rng(2).integers(0, 3, (45, 4))
    on_gpu = gpudep.kmst(points, 3, mst=mst, backend=cuda)
    np.testing.assert_array_equal(on_gpu, gpudep.kmst(points, 3, backend="cpu"))


@pytest.mark.parametrize("factor", [1e-10, 1e-200, 1e200])
def test_duplicates_and_any_scale_give_full_trees(backend, factor):
    points = np.repeat(np.random.default_rng(3).normal(size=(15, 3)), 2, axis=0)
    edges = gpudep.kmst(points * factor, 1, backend=backend)
    assert nx.is_tree(nx.Graph(edges.tolist()))
    assert len(edges) == 29
    assert {(i, i + 1) for i in range(0, 30, 2)} <= set(map(tuple, edges.tolist()))


def test_more_trees_than_edges_give_the_complete_graph():
    assert len(gpudep.kmst(np.arange(5.0) ** 2, 50)) == 10


def test_memory_is_linear_in_the_samples():
    points = np.random.default_rng(4).normal(size=(6000, 3))
    gpudep.kmst(points[:1500], 2)
    tracemalloc.start()
    edges = gpudep.kmst(points, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(edges) == 2 * 5999
    assert peak < 1000 * len(points)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([[1.0], [np.nan], [2.0]], {}, "missing values"),
        ([[1.0], [np.inf], [2.0]], {}, "infinite values"),
        (pd.DataFrame({"a": [1, "high", 2]}), {}, "'high' in row 1 of column 'a'"),
        ([[1.0]], {}, "at least two samples"),
        (np.zeros((0, 3)), {}, "one row for each sample"),
        (np.eye(3), {"k": 0}, "k must be"),
        (np.eye(3), {"metric": "taxi"}, "metric must be one of"),
        (np.tri(3), {"metric": "precomputed"}, "symmetric"),
        (np.tri(3, k=-1), {"metric": "cosine"}, "row 0 of points, which has zero norm"),
        (np.eye(3), {"mst": "cugraph", "backend": "cpu"}, "runs on a GPU"),
        (np.zeros((10**6 + 1, 1)), {}, "limit of 1,000,000"),
    ],
)
def test_invalid_input_raises(points, options, message):
    with pytest.raises(gpudep.InputError, match=message):
        gpudep.kmst(points, **options)
