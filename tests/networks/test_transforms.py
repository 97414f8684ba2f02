"""The choice of transforms, and the correction for heavy tails."""

import numpy as np
import pandas as pd
import pytest

from gpudep import compare_networks, learn_network
from gpudep.networks.correlation import MEASURES, compute_scores
from gpudep.networks.evidence.gaussian import GaussianEvidence
from gpudep.networks.evidence.interface import Criterion

ARCS = [(0, 2), (1, 2), (2, 3), (1, 4), (3, 5), (4, 5), (5, 6), (2, 7), (6, 7)]


def simulate_linear(n, noise, seed=0):
    rng = np.random.default_rng(seed)
    values = getattr(rng, noise)(size=(n, 8))
    values -= values.mean(axis=0)
    for parent, child in ARCS:
        values[:, child] += rng.choice([-0.8, 0.8]) * values[:, parent]
    return values / values.std(axis=0)


def simulate_zero_inflated(shape, is_signed, rng):
    values = rng.normal(size=shape)
    return (values if is_signed else np.exp(values)) * (rng.random(shape) < 0.05)


@pytest.mark.parametrize("n", [2000, 20_000])
def test_skewed_noise_adds_no_edge(n):
    network = learn_network(simulate_linear(n, "exponential"))
    assert compare_networks(network, ARCS).shd == 0
    assert set(network.encodings.values()) == {"identity"}


@pytest.mark.parametrize("measure", ["normal-scores", "pearson"])
def test_transforms_are_selected_per_column(measure):
    values = simulate_linear(10_000, "exponential", seed=1)
    values[:, ::2] = np.exp(values[:, ::2])
    network = learn_network(values)
    assert compare_networks(network, ARCS).shd == 0
    assert list(network.encodings.values()) == ["log", "identity"] * 4
    assert compare_networks(learn_network(values, measure=measure), ARCS).added > 0


@pytest.mark.parametrize("margin", [np.tanh, lambda values: np.exp(4 * values)])
def test_a_gaussian_copula_is_recovered(margin):
    network = learn_network(margin(simulate_linear(5000, "normal")))
    assert compare_networks(network, ARCS).shd == 0


def test_missing_values_add_no_edge():
    values = pd.DataFrame(simulate_linear(4000, "exponential"))
    network = learn_network(values.mask(np.random.default_rng(1).random(values.shape) < 0.2))
    assert network.algorithm == "order-search"
    assert compare_networks(network, ARCS).shd == 0


@pytest.mark.parametrize("is_signed", [False, True])
def test_independent_zero_inflated_columns_rarely_get_an_edge(is_signed):
    samples = simulate_zero_inflated((20, 500, 40), is_signed, np.random.default_rng(0))
    assert sum(not learn_network(sample).edges.empty for sample in samples) <= 1


def test_dependent_zero_inflated_columns_are_joined():
    rng = np.random.default_rng(0)
    values = simulate_zero_inflated((500, 10), False, rng)
    values[:, 1] += values[:, 0] * (rng.random(500) < 0.6)
    assert learn_network(values).edges[["source", "target"]].to_numpy().tolist() == [[0, 1]]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("is_signed", [False, True])
def test_zero_inflated_null_calibration(measure, is_signed):
    values = simulate_zero_inflated((300, 500), is_signed, np.random.default_rng(1))
    evidence = GaussianEvidence(compute_scores(values, measure), measure, Criterion(0.05))
    pvalues = evidence.compute_outcomes(np.transpose(np.triu_indices(300, 1))).pvalue
    for level in (0.05, 1e-3):
        assert level / 100 < np.mean(pvalues <= level) < 1.5 * level
    assert pvalues.min() > 1e-6
