"""Section 4 of the Copula Grow-Shrink paper: three searches on data from a Gaussian copula.

The paper states neither the number of nodes nor the margins. These are 10 nodes and F(1, 1).
"""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import f, norm

import gpudep
from bench.studies.common import create_panels, plot_ranges, run_study
from gpudep.plot.style import label_axes

NODES, SPARSITY, SIZES = 10, 0.3, [50, 1000]
SCORES = ["TPR", "FPR", "TDR"]
GAUSSIAN = {"algorithm": "grow-shrink", "measure": "pearson"}


def draw_weights(rng):
    """A DAG's edge weights, from row to column. Its order is hidden from the searches."""
    edges = np.triu(rng.random((NODES, NODES)) < SPARSITY, 1)
    order = rng.permutation(NODES)
    return (edges * rng.uniform(0.1, 1, edges.shape))[np.ix_(order, order)]


def simulate_data(weights, n, rng):
    """The latent normal data, and the same with F(1, 1) margins."""
    mixing = np.linalg.inv(np.eye(NODES) - weights)
    latent = rng.normal(size=(n, NODES)) @ mixing / np.linalg.norm(mixing, axis=0)
    return latent, f.ppf(norm.cdf(latent), 1, 1)


def run_searches(latent, observed):
    return {
        "GS": gpudep.learn_network(observed, **GAUSSIAN),
        "CGS": gpudep.learn_network(observed, algorithm="copula-grow-shrink"),
        "RPC": gpudep.learn_network(observed, algorithm="rank-pc"),
        "GS, latent": gpudep.learn_network(latent, **GAUSSIAN),
    }


def compute_rates(replicates, rng):
    for dag in range(replicates):
        weights = draw_weights(rng)
        true = nx.DiGraph(weights)
        for n in SIZES:
            for search, network in run_searches(*simulate_data(weights, n, rng)).items():
                comparison = gpudep.compare_networks(network, true)
                rates = dict(
                    zip(SCORES, [comparison.tpr, comparison.fpr, comparison.tdr], strict=True)
                )
                yield {"n": n, "search": search, "dag": dag} | rates


def summarise_rates(table):
    """Each score's mean and quartiles, and the standard error of its difference from CGS."""
    long = table.melt(["n", "search", "dag"], var_name="score")
    for (n, score), group in long.groupby(["n", "score"], sort=False):
        wide = group.pivot(index="dag", columns="search", values="value")
        for search in group["search"].unique():
            summary = wide[search].describe().drop(["count", "min", "max"])
            error = (wide[search] - wide["CGS"]).sem()
            yield {"n": n, "score": score, "search": search, **summary, "paired error": error}


def run_simulation(quick):
    table = pd.DataFrame(compute_rates(10 if quick else 200, np.random.default_rng(4)))
    return {"rates": pd.DataFrame(summarise_rates(table))}


def draw_figure(rates):
    figure, axes = create_panels(len(SIZES), len(SCORES), width=3.2)
    for (n, score), group in rates.groupby(["n", "score"]):
        ax = axes[SIZES.index(n), SCORES.index(score)]
        plot_ranges(ax, group["search"], group["25%"], group["mean"], group["75%"])
        label_axes(ax, f"n = {n:,}: mean and quartiles", y=score)
    return figure


if __name__ == "__main__":
    run_study("copula", __doc__, run_simulation, draw_figure)
