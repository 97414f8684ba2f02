"""Errors of the default learner and of its peers, on the same samples of known networks.

    GPUDEP_DATA=DIRECTORY python bench/network_accuracy.py --networks hepar2 andes --rows 3000

DIRECTORY/networks holds the BIF files of the bnlearn repository, as NAME.bif.gz. A network called
copula-P-D is instead a random Gaussian-copula DAG with P nodes of D neighbours on average.
A peer that is not installed is skipped.
"""

import argparse
import os
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import networkx
import numpy as np
import pandas as pd

import gpudep

TUNED = ["child", "alarm", "insurance", "mildew", "barley"]
HELD_OUT = ["hepar2", "hailfinder", "win95pts", "andes"]
FIRST_SEED = 1001  # The learner was tuned on seeds below 20.
PC_DEPTH = 3


def run_causal_learn_pc(data):
    from causallearn.search.ConstraintBased.PC import pc

    codes = np.column_stack([pd.factorize(column)[0] for _, column in data.items()])
    marks = pc(codes, 0.05, "chisq", max_k=PC_DEPTH, show_progress=False).G.graph
    return convert_causal_learn_graph(marks, data.columns)


def convert_causal_learn_graph(marks, names):
    # -1 is a tail and 1 a head. An edge with two of a kind counts as undirected.
    endpoints = np.argwhere((marks != 0) & (marks <= marks.T))
    return _to_edge_table((names[a], names[b], marks[a, b] != marks[b, a]) for a, b in endpoints)


def run_pyagrum(data, method):
    from pyagrum import BNLearner

    learner = BNLearner(data.apply(lambda column: "v" + column.cat.codes.astype(str)))
    learner.setNumberOfThreads(1)
    getattr(learner, method)()
    arcs = learner.learnDAG().arcs()
    return _to_edge_table((learner.nameFromId(a), learner.nameFromId(b), True) for a, b in arcs)


def _to_edge_table(rows):
    return pd.DataFrame(rows, columns=["source", "target", "directed"])


# Each learner with the package that it needs.
CATEGORICAL = {
    "gpudep": ("gpudep", gpudep.learn_network),
    "pc": ("causallearn", run_causal_learn_pc),
    "miic": ("pyagrum", partial(run_pyagrum, method="useMIIC")),
    "hill-climbing": ("pyagrum", partial(run_pyagrum, method="useGreedyHillClimbing")),
}
CONTINUOUS = {
    "gpudep": ("gpudep", gpudep.learn_network),
    "rank-pc": ("gpudep", partial(gpudep.learn_network, algorithm="rank-pc", alpha=0.01)),
}


def sample_repository_network(name, rows, seed):
    true = gpudep.read_network(Path(os.environ["GPUDEP_DATA"], "networks", f"{name}.bif.gz"))
    return true.sample(rows, rng=seed), true


def simulate_copula_network(name, rows, seed):
    """Log-normal margins over a linear DAG whose weights have sizes from 0.1 to 1."""
    size, neighbours = map(int, name.split("-")[1:])
    rng = np.random.default_rng(seed)
    dag = np.triu(rng.random((size, size)) < neighbours / (size - 1), 1)
    weights = dag * rng.uniform(0.1, 1, dag.shape) * rng.choice([-1, 1], dag.shape)
    latent = rng.normal(size=(rows, size)) @ np.linalg.inv(np.eye(size) - weights)
    names = [f"x{number}" for number in rng.permutation(size)]
    true = networkx.relabel_nodes(networkx.DiGraph(dag), dict(enumerate(names)))
    return pd.DataFrame(np.exp(latent / latent.std(axis=0)), columns=names), true


def compute_mean_errors(name, rows, samples, tools):
    """Edges missed and added, and the SHD between CPDAGs, of each learner."""
    is_copula = name.startswith("copula-")
    case, learners = (
        (simulate_copula_network, CONTINUOUS)
        if is_copula
        else (sample_repository_network, CATEGORICAL)
    )
    cases = [case(name, rows, FIRST_SEED + number) for number in range(samples)]
    for tool, (package, learn) in learners.items():
        if tool in tools and find_spec(package):
            comparisons = [gpudep.compare_networks(learn(data), true) for data, true in cases]
            yield (
                tool,
                np.mean([(item.missed, item.added, item.shd) for item in comparisons], axis=0),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", default=TUNED + HELD_OUT)
    parser.add_argument("--rows", nargs="+", type=int, default=[3000])
    parser.add_argument("--samples", type=int, default=3)
    tools = list(CATEGORICAL | CONTINUOUS)
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
    arguments = parser.parse_args()
    print("rows,network,tool,missed,added,shd")
    for rows in arguments.rows:
        for name in arguments.networks:
            for tool, errors in compute_mean_errors(name, rows, arguments.samples, arguments.tools):
                print(rows, name, tool, *errors.round(2), sep=",", flush=True)


if __name__ == "__main__":
    main()
