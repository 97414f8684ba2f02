"""The default learner on tables that are not samples of a categorical benchmark network.

    python bench/network_tables.py transforms
    python bench/network_tables.py zero-inflated
    python bench/network_tables.py mixed --rscript PATH
    GPUDEP_DATA=DIRECTORY python bench/network_tables.py held-out --rscript PATH

"transforms" compares with BOSS of causal-learn. "mixed" and "held-out" compare with the tabu search
of the R package bnlearn. DIRECTORY/categorical holds gss_cat.csv.gz (R package forcats),
soybean.arff and agaricus-lepiota.data (UCI). A peer that is not installed is skipped.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from network_accuracy import FIRST_SEED, convert_causal_learn_graph
from network_simulations import simulate_linear, simulate_mixed, simulate_zero_inflated
from scipy import stats

import gpudep

LINEAR_MODELS = [
    ("gaussian", "raw"),
    ("exponential", "raw"),
    ("uniform", "raw"),
    ("student", "raw"),
    ("gaussian", "exp"),
    ("gaussian", "tanh"),
    ("exponential", "half-exp"),
]
MIXED_MODELS = ["additive", "skewed", "ordinal", "conditional-gaussian"]
TEST_FRACTION = 0.2

# Reads train.csv and test.csv, in which categories are text. Writes arcs.csv and scores.csv.
BNLEARN_SCRIPT = """
suppressMessages(library(bnlearn))
train <- read.csv("train.csv", check.names = FALSE)
rows <- rbind(train, read.csv("test.csv", check.names = FALSE))
rows[] <- lapply(rows, function(x) if (is.character(x)) factor(x) else as.numeric(x))
test <- rows[-seq_len(nrow(train)), ]
train <- rows[seq_len(nrow(train)), ]
graph <- tabu(train)
write.csv(arcs(graph), "arcs.csv", row.names = FALSE)
model <- if (all(sapply(rows, is.factor))) bn.fit(graph, train, method = "bayes") else
  bn.fit(graph, train, replace.unidentifiable = TRUE)
cat(nparams(model), logLik(model, test), file = "scores.csv", sep = ",")
"""


def run_boss(data):
    from causallearn.search.PermutationBased.BOSS import boss

    random.seed(0)
    return convert_causal_learn_graph(boss(data.to_numpy(), verbose=False).graph, data.columns)


def run_bnlearn(rscript, train, test):
    """Return the arcs, the number of parameters, and the log-likelihood of `test`."""
    with tempfile.TemporaryDirectory() as directory:
        for name, table in [("train", train), ("test", test)]:
            labels = table.select_dtypes("category").apply(lambda x: "v" + x.cat.codes.astype(str))
            table.assign(**labels).to_csv(Path(directory, f"{name}.csv"), index=False)
        Path(directory, "learn.R").write_text(BNLEARN_SCRIPT)
        subprocess.run([rscript, "learn.R"], cwd=directory, check=True)
        arcs = pd.read_csv(Path(directory, "arcs.csv")).itertuples(index=False, name=None)
        return list(arcs), *np.genfromtxt(Path(directory, "scores.csv"), delimiter=",")


def print_errors(labels, learners, cases):
    for tool, learn in learners.items():
        comparisons = [gpudep.compare_networks(learn(data), true) for data, true in cases]
        errors = np.mean([(item.missed, item.added, item.shd) for item in comparisons], axis=0)
        print(*labels, tool, *errors.round(1), sep=",", flush=True)


def compare_transforms(arguments):
    learners = {
        "gpudep": gpudep.learn_network,
        "normal-scores": lambda data: gpudep.learn_network(data, measure="normal-scores"),
    }
    if find_spec("causallearn"):
        learners["boss"] = run_boss
        learners["boss on normal scores"] = lambda data: run_boss(
            (data.rank() / (len(data) + 1)).apply(stats.norm.ppf)
        )
    print("noise,margin,rows,tool,missed,added,shd")
    for model, rows in product(LINEAR_MODELS, arguments.rows or [1000, 5000, 20_000]):
        cases = [simulate_linear(*model, rows, seed) for seed in list_seeds(arguments)]
        print_errors([*model, rows], select_learners(learners, arguments), cases)


def count_false_edges(arguments):
    print("values,rows,zero_fraction,runs,runs_with_an_edge")
    for values, rows, zero_fraction in product(
        ["positive", "signed", "counts"], arguments.rows or [500], [0.8, 0.95, 0.99]
    ):
        seeds = list_seeds(arguments)
        tables = (simulate_zero_inflated(values, rows, 40, zero_fraction, seed) for seed in seeds)
        count = sum(not gpudep.learn_network(table).edges.empty for table in tables)
        print(values, rows, zero_fraction, len(seeds), count, sep=",", flush=True)


def compare_mixed(arguments):
    learners = {"gpudep": gpudep.learn_network}
    if arguments.rscript:
        learners["bnlearn"] = lambda data: run_bnlearn(arguments.rscript, data, data.head(2))[0]
    print("model,rows,tool,missed,added,shd")
    for model, rows in product(MIXED_MODELS, arguments.rows or [1000, 5000]):
        cases = [simulate_mixed(model, rows, seed) for seed in list_seeds(arguments)]
        print_errors([model, rows], select_learners(learners, arguments), cases)


def read_real_tables():
    """Yield complete tables, since bnlearn's tabu search is not comparable on others."""
    directory = Path(os.environ["GPUDEP_DATA"], "categorical")
    survey = gpudep.read_table(directory / "gss_cat.csv.gz")
    tables = {
        "gss_cat": survey.dropna(),
        "gss_cat without tvhours": survey.drop(columns="tvhours").dropna(),
        "soybean": gpudep.read_table(directory / "soybean.arff").dropna(),
        "mushroom": pd.read_csv(directory / "agaricus-lepiota.data"),  # "?" is a level.
    }
    for name, table in tables.items():
        varying = table.loc[:, table.nunique() > 1]
        labels = varying.select_dtypes(exclude="number").astype(str).astype("category")
        yield name, varying.assign(**labels)


def compare_held_out(arguments):
    """Give bnlearn integers as categories, so that both report probabilities, not densities."""
    print("table,tool,parameters,log_likelihood_per_row")
    for name, table in read_real_tables():
        results = {}
        for seed in list_seeds(arguments):
            is_test = np.random.default_rng(seed).random(len(table)) < TEST_FRACTION
            model = gpudep.learn_network(table[~is_test]).fit(table[~is_test])
            scores = {"gpudep": (model.n_parameters, model.log_likelihood(table[is_test]))}
            if arguments.rscript:
                factors = table.astype("category")
                result = run_bnlearn(arguments.rscript, factors[~is_test], factors[is_test])
                scores["bnlearn"] = result[1:]
            for tool, (parameter_count, total) in scores.items():
                results.setdefault(tool, []).append((parameter_count, total / is_test.sum()))
        for tool, rows in results.items():
            print(name, tool, *np.mean(rows, axis=0).round(3), sep=",", flush=True)


def list_seeds(arguments):
    return range(FIRST_SEED, FIRST_SEED + arguments.samples)


def select_learners(learners, arguments):
    return {tool: learn for tool, learn in learners.items() if tool in (arguments.tools or [tool])}


STUDIES = {
    "transforms": compare_transforms,
    "zero-inflated": count_false_edges,
    "mixed": compare_mixed,
    "held-out": compare_held_out,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--rows", nargs="+", type=int)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--tools", nargs="+")
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    arguments = parser.parse_args()
    STUDIES[arguments.study](arguments)


if __name__ == "__main__":
    main()
