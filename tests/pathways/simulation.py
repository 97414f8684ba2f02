"""Simulated studies whose gene sets are disjoint, so that one screen is many independent tests."""

import warnings

import numpy as np
import pandas as pd

import gpudep

SET_SIZE = 20


def screen_disjoint_sets(expression, groups, gene_count, **options):
    """Return the p-values in the order of the sets. Set i has genes G(20 i) to G(20 i + 19)."""
    names = np.array([f"G{gene}" for gene in range(gene_count)])
    gene_sets = dict(enumerate(names.reshape(-1, SET_SIZE)))
    options = {"method": "permutation", "n_resamples": 999, "rng": 0} | options
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No permutation reached")
        table = gpudep.screen_pathways(expression, groups, gene_sets, **options)
    return table["pvalue"].sort_index()


def to_frame(values):
    return pd.DataFrame(values).add_prefix("G").add_prefix("s", axis=0)


def simulate_counts(rng, depths, gene_count, fold_changes=1.0, mean=60.0):
    """Negative binomial counts with dispersion 0.05."""
    means = np.outer(depths, mean * rng.lognormal(0, 1.2, gene_count)) * fold_changes
    return to_frame(rng.poisson(means * rng.gamma(20, 1 / 20, means.shape)))


def simulate_correlated(rng, row_count, gene_count, correlation):
    """Each set is one module of equally correlated genes."""
    factors = rng.normal(size=(row_count, gene_count // SET_SIZE)).repeat(SET_SIZE, axis=1)
    noise = rng.normal(size=factors.shape)
    return to_frame(np.sqrt(correlation) * factors + np.sqrt(1 - correlation) * noise)
