"""Public calls return identical results on the GPU and the CPU."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpudep


@pytest.fixture(scope="module")
def data():
    """Dependent columns of 2 to 40 levels, some with missing values."""
    rng = np.random.default_rng(0)
    shared = rng.integers(2, size=(300, 1))
    levels = np.array([2, 3, 3, 5, 2, 40, 3, 4])
    values = np.where(rng.random((300, 8)) < 0.2, shared, rng.integers(levels, size=(300, 8)))
    return np.where(rng.random((300, 8)) < [0, 0, 0.1, 0, 0, 0, 0.5, 0], np.nan, values)


def assert_same(actual, expected):
    if isinstance(expected, pd.DataFrame):
        assert (actual.attrs["backend"], expected.attrs["backend"]) == ("cuda", "cpu")
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
        return
    assert (actual.backend, expected.backend) == ("cuda", "cpu")
    for field in dataclasses.fields(expected):
        if not field.name.startswith(("backend", "_")):
            np.testing.assert_equal(getattr(actual, field.name), getattr(expected, field.name))


def get_columns(data, *indices):
    return [data[:, index] for index in indices]


DRAWS = {"n_resamples": 700, "rng": 1}
CALLS = {
    "marginal": lambda d, **o: gpudep.independence_test(*get_columns(d, 2, 5), **DRAWS, **o),
    "conditional": lambda d, **o: gpudep.independence_test(
        *get_columns(d, 1, 2), given=d[:, 0], measure="mi", combine="max_z", **DRAWS, **o
    ),
    "cmh": lambda d, **o: gpudep.cmh_test(*get_columns(d, 1, 3), given=d[:, 0], **DRAWS, **o),
    "features": lambda d, **o: gpudep.screen_features(d, 0, **DRAWS, **o),
    "matched fwer": lambda d, **o: gpudep.screen_features(
        d, 1, given=np.arange(len(d)) // 3, fwer=True, **DRAWS, **o
    ),
    "matched": lambda d, **o: gpudep.screen_features(
        d, 1, given=np.arange(len(d)) // 3, **DRAWS, **o
    ),
    "fwer": lambda d, **o: gpudep.screen_features(d, 1, given=d[:, 4], fwer=True, **DRAWS, **o),
    "pairwise": lambda d, **o: gpudep.pairwise(d, given=d[:, 4], measure="u_dcor_sqr", **o),
    "pairs": lambda d, **o: gpudep.screen_pairs(d, measure="chi2", **DRAWS, **o),
}


@pytest.mark.parametrize("name", CALLS)
def test_host_and_device_input_match_cpu(cuda, data, name):
    import cupy

    expected = CALLS[name](data, backend="cpu")
    assert_same(CALLS[name](data, backend=cuda), expected)
    assert_same(CALLS[name](cupy.asarray(data), backend=cuda), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "correlation"])
def test_graph_tests_take_points_on_the_device(cuda, metric):
    import cupy

    rng = np.random.default_rng(4)
    points, groups = rng.normal(size=(40, 4)).round(1), rng.integers(3, size=40)
    edges = gpudep.kmst(cupy.asarray(points), 3, metric=metric)
    assert_array_equal(edges.get(), gpudep.kmst(points, 3, metric=metric, backend="cpu"))
    options = {"metric": metric, "statistic": "omnibus", "given": np.arange(40) % 2, **DRAWS}
    assert_same(
        gpudep.edge_count_test(cupy.asarray(points), groups, **options),
        gpudep.edge_count_test(points, groups, backend="cpu", **options),
    )


@pytest.mark.parametrize(
    "options", [{}, {"statistic": "within", "mst": "prim"}, {"select": 0.5, "n_resamples": 30}]
)
def test_pathway_screen_matches_cpu(cuda, options):
    rng = np.random.default_rng(5)
    expression = pd.DataFrame(rng.integers(3, size=(36, 30)) / 2).add_prefix("gene")
    gene_sets = {f"set{size}": rng.choice(expression.columns, size, False) for size in (2, 7, 20)}
    arguments, options = (expression, np.repeat([*"abc"], 12), gene_sets), DRAWS | options
    assert_same(
        gpudep.screen_pathways(*arguments, backend=cuda, **options),
        gpudep.screen_pathways(*arguments, backend="cpu", **options),
    )


def test_device_tables_are_not_downloaded(emulated_device):
    import cupy

    tables = np.random.default_rng(1).poisson(3, (4, 50, 3, 4)).astype(np.int32)
    gpudep.table_dependence(cupy.asarray(tables))
    emulated_device.downloaded = 0
    values = gpudep.table_dependence(cupy.asarray(tables))
    assert emulated_device.downloaded <= 8
    assert_array_equal(values.get(), gpudep.table_dependence(tables, backend="cpu"), strict=True)


@pytest.mark.parametrize("fwer", [False, True])
def test_device_features_are_not_downloaded(emulated_device, fwer):
    import cupy

    rng = np.random.default_rng(2)
    features, target = cupy.asarray(rng.integers(3, size=(2000, 30))), rng.integers(2, size=2000)
    gpudep.screen_features(features[:, :1], target, fwer=fwer, n_resamples=50, rng=0)
    emulated_device.downloaded = 0  # The first screen also checks the tensor cores.
    result = gpudep.screen_features(features, target, fwer=fwer, n_resamples=50, rng=0)
    assert result.attrs["backend"] == "cuda"
    assert emulated_device.downloaded < features.size / 10


@pytest.mark.parametrize("fwer", [False, True])
@pytest.mark.parametrize("limit", ["budget", "free memory"])
def test_low_memory_does_not_change_result(emulated_device, limit, fwer):
    rng = np.random.default_rng(3)
    features, target = rng.integers(3, size=(200, 150)), rng.integers(2, size=200)
    options = {"fwer": fwer, "method": "permutation", "n_resamples": 5000, "rng": 0}
    expected = gpudep.screen_features(features, target, backend="cpu", **options)
    # A table of factorials takes 2 MiB for any job. Without chunking, the job would take 6 MB more.
    fixed, budget = emulated_device.used + 2**21 * (not fwer), 2 * 10**6
    if limit == "free memory":
        emulated_device.memory = fixed + budget
    with gpudep.options(memory=budget if limit == "budget" else None):
        assert_same(gpudep.screen_features(features, target, backend="cuda", **options), expected)
    assert emulated_device.peak <= fixed + budget
