"""Tempering of group labels on CUDA is bit-identical to its CPU form."""

import numpy as np
import pytest

from gpudep.backends.host.swap_tails import make_swap_chain
from gpudep.backends.selection import CPU
from gpudep.backends.types import Sets
from gpudep.edge_count.batch import GraphBatch, GraphTest
from gpudep.edge_count.graph import GraphConfig
from gpudep.edge_count.grouping import Grouping

ROW_COUNT = 70
SETS = Sets(np.array([0, 9, 35]), np.arange(35))  # by coordinates, and by the Gram matrix


@pytest.mark.parametrize(
    ("statistic", "component"),
    [("omnibus", 0), ("omnibus", 1), ("omnibus", 2), ("abs", 0), ("between", 0), ("sum", 0)],
)
def test_tempering_of_labels(gpu, statistic, component):
    rows = np.arange(ROW_COUNT)
    strata = np.minimum(rows // 33, 2)
    grouping = Grouping.from_codes(np.where(strata < 2, rows % 5 % 3, 0), strata)
    config = GraphConfig.from_options(ROW_COUNT, 2, "euclidean", "prim", 0)
    values = np.random.default_rng(0).uniform(-1, 1, (35, ROW_COUNT))
    batch = GraphBatch(values, SETS, GraphTest(grouping, config, statistic, 0), CPU)
    null = batch.sample_statistics(CPU, np.arange(2), range(50))[component]
    thresholds = null.max(axis=1) * [1, 20 if component == 0 else 1]
    chain = make_swap_chain(grouping.design, 1e-4)._replace(step_count=10, run_count=2)

    def estimate_tails(backend):
        if component == 2:
            return backend.estimate_mean_tails(*batch.means[0][:2], thresholds, chain, 3)
        spec = batch.specs[component]
        return backend.estimate_edge_tails(batch.edges, spec, thresholds, chain, 3)

    expected = estimate_tails(CPU)
    assert np.isfinite(expected[0]).all()
    assert np.isnan(expected[1, :, 1]).all() == (component == 0)
    np.testing.assert_array_equal(estimate_tails(gpu), expected)
