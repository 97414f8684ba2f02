"""The tempering driver, on a chain of coin flips whose tail is known."""

import numba
import numpy as np
import pytest
from scipy.stats import binom

from gpudep.backends.cpu.tempering import (
    accept_proposals,
    advance_tempering,
    allocate_particles,
    get_estimate,
    seed_particles,
    start_tempering,
)
from gpudep.runtime.exponential import exp
from gpudep.runtime.random_stream import draw_below, draw_uniform

COIN_COUNT = 100
HEADS_PROBABILITY = 0.3


@numba.njit
def estimate_binomial_tail(threshold, origin, root_count, key):
    particles = allocate_particles()
    seed_particles(particles, key)
    streams, heads = particles.streams, particles.statistics
    for index in range(len(heads)):
        heads[index] = 0
        for _ in range(COIN_COUNT):
            streams[index], uniform = draw_uniform(streams[index])
            heads[index] += uniform < HEADS_PROBABILITY
    start_tempering(particles, threshold, origin, root_count, 1e-12)
    odds = HEADS_PROBABILITY / (1 - HEADS_PROBABILITY)
    while advance_tempering(particles):
        for _ in range(COIN_COUNT):
            for index in range(len(heads)):
                streams[index], coin = draw_below(streams[index], COIN_COUNT)
                is_heads = coin < heads[index]
                particles.proposed[index] = heads[index] + (-1 if is_heads else 1)
                particles.null_odds[index] = 1 / odds if is_heads else odds
            accept_proposals(particles)
    return get_estimate(particles)


@pytest.mark.parametrize(("origin", "root_count"), [(0.0, 0), (0.0, 1), (np.nan, 2)])
@pytest.mark.parametrize("threshold", [25.0, 45.0, 62.0])
def test_estimates_and_errors_match_the_binomial_tail(threshold, origin, root_count):
    expected = binom.sf(threshold - 1, COIN_COUNT, HEADS_PROBABILITY)
    runs = [estimate_binomial_tail(threshold, origin, root_count, key) for key in range(40)]
    ratios, errors = np.transpose(runs) / expected
    assert ratios.mean() == pytest.approx(1, abs=0.2)
    assert 0.5 < ratios.std() / errors.mean() < 1.6


@pytest.mark.parametrize("threshold", [75.0, 101.0])
def test_tail_below_min_pvalue_is_a_bound(threshold):
    np.testing.assert_equal(estimate_binomial_tail(threshold, 0.0, 0, 0), (1e-12, np.nan))


def test_exp_is_within_three_ulp():
    values = np.random.default_rng(0).uniform(-1, 1, 3000) * np.repeat([1, 30, 700], 1000)
    compute_exp = numba.njit(lambda value: exp(value))
    np.testing.assert_array_max_ulp([compute_exp(value) for value in values], np.exp(values), 3)
    assert compute_exp(0.0) == 1.0
    assert 0 < compute_exp(-np.inf) < 1e-300
