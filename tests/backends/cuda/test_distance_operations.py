"""Products of permuted distance matrices are bit-identical to the CPU backend's."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpudep import options
from gpudep.backends.selection import CPU
from gpudep.continuous.mcmc import make_markov_kernel
from gpudep.continuous.sample import NumericSample
from gpudep.continuous.statistic import build_statistic
from gpudep.continuous.variables import centre_variables
from gpudep.runtime.permutations import Design
from tests.backends.cuda.cases import assert_same, compute_offsets


@pytest.mark.parametrize(
    ("dimensions", "unbiased", "tabulated"), [(1, False, False), (3, True, False), (2, False, True)]
)
def test_distance_products(gpu, dimensions, unbiased, tabulated):
    bounds = compute_offsets([33, 4, 18])
    variables = list(np.random.default_rng(0).normal(size=(2, bounds[-1], dimensions)).round(1))
    with options(memory=2**20):
        sample = SimpleNamespace(variables=variables, bounds=bounds)
        fixed, moved = centre_variables(sample, unbiased, to_permute=tabulated)
    arguments = fixed.distances, moved.distances, Design(moved.indices, bounds, 1), 3, range(7, 50)
    assert_same(
        gpu.compute_distance_products(*arguments), CPU.compute_distance_products(*arguments)
    )


@pytest.mark.parametrize(("dimensions", "measure"), [(1, "dcor"), (2, "u_dcov_sqr")])
def test_move_pairings(gpu, dimensions, measure):
    x, y = np.random.default_rng(0).normal(size=(2, 80, dimensions)).round(1)
    sample = NumericSample.read(np.arange(80) < 71, "omit", x=x, y=y)
    statistic = build_statistic(sample, measure)
    design = Design(statistic.permuted.indices, sample.bounds, 1)
    results = []
    for backend in (gpu, CPU):
        kernel = make_markov_kernel(backend, statistic, design)
        states = kernel.sample_null(1, range(3))
        level = statistic.pool_strata(states["products"]).min()
        results.append((kernel.move_in_parallel(states, level, 2), states["order"]))
    for actual, expected in zip(*results, strict=True):
        assert_same(actual, expected)
