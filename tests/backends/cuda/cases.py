"""Helpers for the comparisons of CUDA with CPU operations."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpudep.backends.types import Metric, Sets
from gpudep.runtime.device_arrays import to_host
from gpudep.runtime.permutations import Design


def assert_same(actual, expected):
    assert_array_equal(to_host(actual), expected, strict=True)


def compute_offsets(sizes):
    return np.cumsum([0, *sizes])


def make_random_design(rng, sizes, n_groups):
    """Return strata of `sizes`, with random groups."""
    strata = np.repeat(np.arange(len(sizes)), sizes)
    cells = strata * n_groups + rng.integers(n_groups, size=len(strata))
    bounds = compute_offsets(np.bincount(cells, minlength=len(sizes) * n_groups))
    return Design(np.argsort(cells, kind="stable").astype(np.int32), bounds, n_groups)


def make_forest_job(n, k, metric=Metric.SQUARED_EUCLIDEAN):
    """Return continuous, tied, constant and tiny coordinates, and a hub that exhausts its edges."""
    rng = np.random.default_rng(n)
    order = rng.permutation(n)
    hub = np.eye(n)
    hub[0] = 0
    tied = rng.integers(-1, 2, (3, n))
    values = np.vstack([rng.uniform(-1, 1, (35, n)), tied, np.zeros(n), 1e-33 * rng.random(n), hub])
    if metric == Metric.PRECOMPUTED:
        distances = cdist(tied.T, tied.T) / 4
        return distances, Sets(compute_offsets([n]), order), order, k, int(metric)
    members = [rng.permutation(35), [35, 36, 37], [38], [39], 40 + np.arange(n)]
    return (
        values,
        Sets(compute_offsets(map(len, members)), np.concatenate(members)),
        order,
        k,
        int(metric),
    )


def sort_edges(edges):
    return np.array([graph[:, np.lexsort(graph)] for graph in edges])
