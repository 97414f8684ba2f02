"""Chapter 5: Cheng-Bell-Liu with three measures, by sample size and threshold.

Reads the networks from GPUDEP_DATA. Beyond the dissertation, it tries two lower thresholds for χ²/n
and information gain on the networks with few levels, and tests at level 0.05 instead.
"""

import math

import networkx as nx
import numpy as np
import pandas as pd

import gpudep
from bench.studies.common import add_legend, create_panels, get_data_path, plot_curves, run_study
from gpudep.plot.style import GREY

MEASURES = {"dCor": "dcor", "χ²/n": "chi2", "information gain": "mi"}
SQUARED = ["χ²/n", "information gain"]
FEW_LEVELS = ["child", "alarm", "insurance"]
REPLICATES = dict.fromkeys(FEW_LEVELS, 10) | {"barley": 5, "mildew": 5}
SIZES = [1000, 1500, 2000, 2500, 3000]
THRESHOLDS, LOWER = [0.05, 0.1, 0.15, 0.2, 0.25], [0.01, 0.02]
TEST_ROWS, MAX_PROBABILITIES = 1000, 10**7
LIKELIHOOD = "log-likelihood a row"


def compute_log_likelihood(network, train, test):
    """NaN for a graph whose tables are too large to be worth estimating."""
    families = ([node, *parents] for node, parents in network.parents().items())
    levels = {name: len(train[name].cat.categories) for name in train}
    if sum(math.prod(levels[name] for name in family) for family in families) > MAX_PROBABILITIES:
        return np.nan
    return network.fit(train).log_likelihood(test) / len(test)


def count_errors(network, true):
    comparison = gpudep.compare_networks(network, true)
    return {
        "missed": comparison.missed,
        "added": comparison.added,
        "errors": comparison.missed + comparison.added,
    }


def learn_graph(train, measure, threshold=None):
    return gpudep.learn_network(
        train, algorithm="cheng-bell-liu", measure=MEASURES[measure], threshold=threshold
    )


def evaluate_sizes(true, train, test, sizes):
    truth = true.log_likelihood(test) / len(test)
    for n in sizes:
        for measure in MEASURES:
            network = learn_graph(train[:n], measure, 0.1)
            scores = {
                LIKELIHOOD: compute_log_likelihood(network, train[:n], test),
                "true network": truth,
            }
            yield {"n": n, "measure": measure} | count_errors(network, true) | scores


def evaluate_thresholds(true, train, thresholds):
    for threshold in thresholds:
        # dCor is a square root: the lower thresholds lie in its noise, and join nearly all pairs.
        for measure in SQUARED if threshold in LOWER else MEASURES:
            network = learn_graph(train, measure, threshold)
            yield {"threshold": threshold, "measure": measure} | count_errors(network, true)


def evaluate_tests(true, train):
    for measure in ("dCor", "χ²/n"):
        yield {"measure": measure} | count_errors(learn_graph(train, measure), true)


def evaluate_directions(true, train, test):
    """What wrong arrows cost: the likelihood when the same edges follow the true order."""
    dag = nx.DiGraph(zip(true.edges["source"], true.edges["target"], strict=True))
    order = list(nx.topological_sort(dag))
    for measure in MEASURES:
        network, parents = learn_graph(train, measure, 0.1), {node: [] for node in order}
        for endpoints in zip(network.edges["source"], network.edges["target"], strict=True):
            parent, child = sorted(endpoints, key=order.index)
            parents[child].append(parent)
        models = {"learned arrows": network.fit(train), "true order": true.fit(parents, train)}
        scores = {name: model.log_likelihood(test) / len(test) for name, model in models.items()}
        yield {"measure": measure} | scores


def compute_means(rows):
    table = pd.DataFrame(rows)
    keys = [key for key in ("network", "n", "threshold", "measure") if key in table]
    grouped = table.groupby(keys, sort=False)
    return grouped.mean().where(grouped.count().eq(grouped.size(), axis=0)).reset_index()


def run_comparison(quick):
    rows = {"sizes": [], "thresholds": [], "tests": [], "arrows": []}
    for name, replicates in ({"child": 2} if quick else REPLICATES).items():
        true = gpudep.read_network(get_data_path(f"networks/{name}.bif.gz"))
        thresholds = THRESHOLDS + (LOWER if name in FEW_LEVELS else [])
        for seed in range(replicates):
            rng = np.random.default_rng(seed)
            train, test = true.sample(max(SIZES), rng=rng), true.sample(TEST_ROWS, rng=rng)
            parts = {
                "sizes": evaluate_sizes(true, train, test, SIZES[::4] if quick else SIZES),
                "thresholds": evaluate_thresholds(true, train, thresholds),
                "tests": evaluate_tests(true, train),
                "arrows": evaluate_directions(true, train, test) if name in FEW_LEVELS else [],
            }
            for title, part in parts.items():
                rows[title] += [{"network": name} | row for row in part]
    return {title: compute_means(part) for title, part in rows.items()}


def draw_figure(sizes, thresholds, tests, arrows):
    names = sizes["network"].unique()
    figure, axes = create_panels(4, len(names), height=1.9)
    for column, name in zip(axes.T, names, strict=True):
        subset = sizes[sizes["network"] == name]
        for ax, score in zip(column, ["missed", "added", LIKELIHOOD], strict=False):
            plot_curves(ax, subset, "n", score, "measure", name if score == "missed" else "")
        column[2].axhline(subset["true network"].iloc[0], color=GREY, ls="--", label="true network")
        subset = thresholds[thresholds["network"] == name]
        plot_curves(column[3], subset, "threshold", "errors", "measure", "")
        column[3].set_ylabel("missed + added")
    add_legend(axes[2, 0])
    return figure


if __name__ == "__main__":
    run_study("networks", __doc__, run_comparison, draw_figure)
