"""Simulated tables with known graphs, for `network_tables.py`."""

from functools import partial

import networkx
import numpy as np
import pandas as pd

NOISES = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape) * 3**0.5,
    "student": lambda rng, shape: rng.standard_t(4, shape) / 2**0.5,
}
MARGINS = {
    "raw": lambda values, rng: values,
    "exp": lambda values, rng: np.exp(values),
    "half-exp": lambda values, rng: np.where(
        rng.random(values.shape[1]) < 0.5, np.exp(values), values
    ),
    "cube": lambda values, rng: values**3,
    "tanh": lambda values, rng: np.tanh(values),
}


def draw_dag(size, edge_count, rng):
    """Return the upper triangular adjacency matrix of a random DAG."""
    pairs = rng.permutation(np.transpose(np.triu_indices(size, 1)))[:edge_count]
    dag = np.zeros((size, size), bool)
    dag[tuple(pairs.T)] = True
    return dag


def name_columns(columns, dag, rng):
    """Return the table and the graph, with names whose order says nothing about the graph."""
    names = [f"x{number:02}" for number in rng.permutation(len(dag))]
    graph = networkx.relabel_nodes(networkx.DiGraph(dag), dict(enumerate(names)))
    return pd.DataFrame(
        dict(sorted(zip(names, columns, strict=True), key=lambda item: item[0]))
    ), graph


def simulate_linear(noise, margin, rows, seed, size=20, edge_count=40):
    """Return a linear model with weights of size 0.3 to 0.9, seen through monotone margins."""
    rng = np.random.default_rng(seed)
    dag = draw_dag(size, edge_count, rng)
    weights = dag * rng.uniform(0.3, 0.9, dag.shape) * rng.choice([-1, 1], dag.shape)
    values = NOISES[noise](rng, (rows, size)) @ np.linalg.inv(np.eye(size) - weights)
    return name_columns(MARGINS[margin](values / values.std(axis=0), rng).T, dag, rng)


def simulate_mixed(model, rows, seed, size=20, edge_count=30):
    """Return a table in which about half of the columns are categorical, with 2 to 4 levels.

    "additive": linear and multinomial logistic regressions on parents of any kind.
    "skewed": as "additive", with exponential noise.
    "ordinal": as "additive", but a categorical column is an ordered cut of a linear regression.
    "conditional-gaussian": bnlearn's own model. Categorical columns have only categorical parents,
    and each combination of those has its own probabilities, or its own regression and variance.
    """
    rng = np.random.default_rng(seed)
    dag = draw_dag(size, edge_count, rng)
    level_counts = rng.integers(2, 5, size) * (rng.random(size) < 0.5)  # 0 is numeric.
    if model == "conditional-gaussian":
        level_counts = level_counts[np.argsort(level_counts == 0, kind="stable")]
    noise = NOISES["exponential" if model == "skewed" else "gaussian"]
    is_stratified = model == "conditional-gaussian"
    draw_column = _draw_stratified if is_stratified else partial(_draw_additive, noise)
    columns = []
    for child, level_count in enumerate(level_counts):
        parents = [columns[parent] for parent in np.flatnonzero(dag[:, child])]
        if model == "ordinal" and level_count:
            latent = pd.Series(draw_column(parents, 0, rows, rng))
            column = pd.qcut(latent, level_count + 1, labels=list("abcde")[: level_count + 1]).array
        else:
            column = draw_column(parents, level_count, rows, rng)
        columns.append(column)
    return name_columns(columns, dag, rng)


def _draw_weights(shape, rng):
    return rng.uniform(0.3, 0.9, shape) * rng.choice([-1, 1], shape)


def _standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _to_categorical(codes, level_count):
    return pd.Categorical.from_codes(codes, list("abcd")[:level_count])


def _draw_additive(noise, parents, level_count, rows, rng):
    predictors = np.zeros((rows, max(level_count, 1)))
    for parent in parents:
        if isinstance(parent, pd.Categorical) and not parent.ordered:
            effects = rng.normal(size=(len(parent.categories), predictors.shape[1]))[parent.codes]
        else:
            numbers = parent.codes if isinstance(parent, pd.Categorical) else parent
            effects = np.outer(numbers, rng.normal(size=predictors.shape[1]))
        if level_count:
            effects -= effects.mean(axis=1, keepdims=True)
        effects -= effects.mean(axis=0)
        predictors += effects / effects.std() * _draw_weights((), rng)
    if level_count:
        return _to_categorical(
            np.argmax(predictors + rng.gumbel(size=predictors.shape), axis=1), level_count
        )
    return _standardize(predictors[:, 0] + noise(rng, rows))


def _draw_stratified(parents, level_count, rows, rng):
    strata = np.zeros(rows, int)
    numeric = []
    for parent in parents:
        if isinstance(parent, pd.Categorical):
            strata = strata * len(parent.categories) + parent.codes
        else:
            numeric.append(parent)
    count = strata.max() + 1
    if level_count:
        logits = np.log(rng.dirichlet(np.full(level_count, 1.5), count))[strata]
        return _to_categorical(
            np.argmax(logits + rng.gumbel(size=logits.shape), axis=1), level_count
        )
    values = rng.normal(size=count)[strata] + rng.uniform(0.7, 1.3, count)[strata] * rng.normal(
        size=rows
    )
    for parent in numeric:
        values += rng.choice([-1, 1]) * rng.uniform(0.3, 0.9, count)[strata] * parent
    return _standardize(values)


def simulate_zero_inflated(values, rows, size, zero_fraction, seed):
    """Return independent columns. `values` is "positive", "signed" or "counts"."""
    rng = np.random.default_rng(seed)
    shape = (rows, size)
    nonzero = {
        "positive": rng.lognormal(size=shape),
        "signed": rng.normal(size=shape),
        "counts": rng.geometric(0.2, shape),
    }[values]
    return pd.DataFrame(nonzero * (rng.random(shape) >= zero_fraction))
