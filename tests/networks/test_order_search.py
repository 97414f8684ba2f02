import math
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

from gpudep import InputError, compare_networks, read_network
from gpudep.networks.order_search import (
    find_copies,
    interruptible,
    learn_categorical_dag,
    learn_gaussian_dag,
)
from gpudep.networks.order_search.categorical_score import build_categorical_score
from gpudep.networks.order_search.gaussian_score import build_gaussian_score
from gpudep.networks.order_search.score import compute_log_bayes_factor
from gpudep.networks.order_search.search import compute_edge_penalty

# A collider at 2, then a chain: the data decides every direction.
EDGES = {(0, 2), (1, 2), (2, 3), (3, 4)}


def build_matrix(edges, size):
    marked = np.zeros((size, size), bool)
    for edge in edges:
        marked[edge] = True
    return marked


def list_edges(dag):
    return set(map(tuple, np.argwhere(dag).tolist()))


def build_knowledge(size, forbidden=(), required=(), seed=0):
    return {
        "allowed": ~build_matrix(forbidden, size),
        "required": build_matrix(required, size),
        "seed": seed,
    }


def learn_dag(columns, **options):
    codes = np.array([pd.factorize(np.asarray(column))[0] for column in columns], np.int32)
    return learn_categorical_dag(
        codes, codes.max(axis=1) + 1, **build_knowledge(len(codes), **options)
    )


def simulate_collider_and_chain(n=2000, seed=0):
    rng = np.random.default_rng(seed)

    def add_noise(values):
        return np.where(rng.random(n) < 0.15, rng.integers(3, size=n), values)

    columns = list(rng.integers(2, size=(2, n)))
    columns.append(add_noise(columns[0] + columns[1]))
    for _ in range(2):
        columns.append(add_noise(columns[-1]))
    return np.array(columns, float)


def simulate_linear_model(size, edges, n, seed):
    rng = np.random.default_rng(seed)
    weights = build_matrix(edges, size) * rng.uniform(0.4, 0.9, (size, size))
    return rng.normal(size=(n, size)) @ np.linalg.inv(np.eye(size) - weights)


def compute_dirichlet_multinomial(rows, prior):
    cells = gammaln(rows + prior) - gammaln(prior)
    return cells.sum() - (gammaln(rows.sum(axis=-1) + prior.sum()) - gammaln(prior.sum())).sum()


def compute_reference_table_score(child, parents):
    def score_margin(counts):
        priors = 2 * 2 ** (-1.5 * np.arange(8))
        return max(compute_dirichlet_multinomial(counts, np.full(len(counts), a)) for a in priors)

    table = pd.crosstab(
        np.unique(parents, axis=1, return_inverse=True)[1].ravel(), child
    ).to_numpy()
    holders = (table > 0).sum(axis=0)
    prior = 2 ** (np.round(2 * np.log2(len(holders) * holders / holders.sum())) / 2)
    best = max(
        compute_dirichlet_multinomial(table, prior * 2 ** (1.5 * lane - 12)) for lane in range(8)
    )
    charge = holders @ np.log(prior / prior.sum()) - score_margin(holders)
    return best - charge - score_margin(table.sum(axis=0))


@pytest.mark.parametrize(
    ("n", "levels"),
    [(700, [2, 3, 3]), (40_000, [2, 2, 2]), (3000, [30, 12, 9]), (900, [50] * 13 + [3])],
    ids=["bit planes", "large counts", "row by row", "a product past 2**63"],
)
def test_the_score_of_a_pure_interaction_is_that_of_its_table(n, levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(np.array(levels)[:, None], size=(len(levels), n))
    if len(levels) > 3:
        codes = codes[:, rng.integers(200, size=n)]
    codes[-1] = np.where(rng.random(n) < 0.05, codes[-1], codes[:-1].sum(axis=0) % levels[-1])
    child = len(levels) - 1
    score = build_categorical_score(codes, np.array(levels), child)
    expected = compute_reference_table_score(codes[-1], codes[:-1])
    assert compute_log_bayes_factor(score, child, range(child)) == pytest.approx(expected, rel=1e-3)


def test_main_effects_find_parents_that_a_table_cannot_afford():
    rng = np.random.default_rng(0)
    parents = rng.integers(6, size=(4, 1500))
    logits = sum(rng.normal(scale=0.6, size=(6, 5))[parent] for parent in parents)
    child = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    assert compute_reference_table_score(child, parents) < compute_reference_table_score(
        child, parents[:2]
    ) + compute_edge_penalty(5)
    assert list_edges(learn_dag([*parents, child]).dag) == {(parent, 4) for parent in range(4)}

    # The evidence is the likelihood ratio less a few nats for each of 80 parameters.
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    ratio = np.log(chances[np.arange(1500), child] / (np.bincount(child) / 1500)[child]).sum()
    score = build_categorical_score(np.vstack([parents, child]), np.array([6, 6, 6, 6, 5]), 4)
    assert ratio - 2.5 * 80 < compute_log_bayes_factor(score, 4, range(4)) < ratio - 0.5 * 80


@pytest.mark.parametrize("seed", range(3))
def test_a_collider_and_a_chain_are_recovered(seed):
    assert list_edges(learn_dag(simulate_collider_and_chain(seed=seed), seed=seed).dag) == EDGES


@pytest.mark.parametrize(
    ("size", "n", "levels"), [(10, 100, 2), (40, 3000, 3), (20, 200, 20), (20, 1000, 40)]
)
def test_independent_columns_get_hardly_any_edge(size, n, levels):
    samples = np.random.default_rng(0).integers(levels, size=(5, size, n))
    assert sum(learn_dag(sample).dag.sum() for sample in samples) <= 2


def test_missing_values_do_not_join_the_ends_of_a_chain():
    columns = simulate_collider_and_chain(6000)
    columns[np.random.default_rng(1).random(columns.shape) < 0.25] = np.nan
    assert list_edges(learn_dag(columns).dag) == EDGES


def test_columns_that_are_missing_together_are_not_joined():
    columns = np.random.default_rng(0).integers(3, size=(4, 2000)).astype(float)
    columns[:3, :800] = np.nan
    assert not learn_dag(columns).dag.any()


def test_constant_empty_and_copied_columns_take_no_edges():
    columns = simulate_collider_and_chain()
    extra = [7 - columns[2], np.ones(2000), np.full(2000, np.nan), np.ones(2000)]
    assert list_edges(learn_dag([*columns, *extra]).dag) == EDGES
    assert find_copies(np.array([pd.factorize(c)[0] for c in [*columns, *extra]])) == {5: 2}


@pytest.mark.parametrize("columns", [[[0, 1, 0]], [[0], [1]], [[np.nan] * 2] * 2])
def test_hardly_any_data(columns):
    assert not learn_dag(columns).dag.any()


@pytest.mark.parametrize("seed", range(10))
def test_knowledge_is_honoured_and_the_graph_is_acyclic(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(5).tolist()
    required = {edge for edge in combinations(order, 2) if rng.random() < 0.2}
    forbidden = {edge for edge in permutations(order, 2) if rng.random() < 0.3} - required
    dag = learn_dag(
        simulate_collider_and_chain(), required=required, forbidden=forbidden, seed=seed
    ).dag
    assert required <= list_edges(dag)
    assert not forbidden & list_edges(dag)
    assert not np.linalg.matrix_power(dag, 5).any()


def test_impossible_knowledge_is_rejected():
    with pytest.raises(InputError, match="cycle"):
        learn_dag(simulate_collider_and_chain(), required=[(0, 1), (1, 2), (2, 0)])
    with pytest.raises(InputError, match="limit"):
        learn_dag(np.eye(30), required=[(parent, 0) for parent in range(1, 30)])


def test_pauses_change_nothing(monkeypatch):
    columns = np.vstack([simulate_collider_and_chain(150, seed) for seed in range(3)])
    full = learn_dag(columns)
    monkeypatch.setattr(interruptible, "_SLICE_SECONDS", 1e-9)
    assert np.array_equal(learn_dag(columns).evidence, full.evidence)


def compute_reference_gaussian_score(data, child, parents):
    n, family = len(data), [*parents, child]
    noisy = (np.corrcoef(data.T) + np.eye(data.shape[1]) / n)[np.ix_(family, family)]
    fit = (n - 2) / 2 * math.log(np.linalg.inv(noisy)[-1, -1] * noisy[-1, -1])
    return fit - len(parents) * (math.log(n) / 2 + compute_edge_penalty(data.shape[1]))


@pytest.mark.parametrize("seed", range(5))
def test_the_gaussian_search_finds_the_optimum_and_each_edges_evidence(seed):
    rng = np.random.default_rng(seed)
    data = simulate_linear_model(
        6, [e for e in combinations(range(6), 2) if rng.random() < 0.5], 300, seed
    )
    subsets = [frozenset(s) for count in range(6) for s in combinations(range(6), count)]
    scores = [
        {s: compute_reference_gaussian_score(data, v, s) for s in subsets if v not in s}
        for v in range(6)
    ]
    best = {frozenset(): 0.0}  # The best network on each subset ends with one of its nodes.
    for nodes in [*subsets[1:], frozenset(range(6))]:
        best[nodes] = max(
            best[nodes - {v}] + score for v in nodes for s, score in scores[v].items() if s <= nodes
        )

    dag, evidence = learn_gaussian_dag(np.corrcoef(data.T), 300, **build_knowledge(6))
    parents = [frozenset(np.flatnonzero(column).tolist()) for column in dag.T]
    assert sum(scores[v][parents[v]] for v in range(6)) == pytest.approx(max(best.values()))
    lost = [
        [scores[v][parents[v]] - scores[v][parents[v] - {u}] for v in range(6)] for u in range(6)
    ]
    assert evidence == pytest.approx(np.array(lost), abs=1e-6)


def test_a_singular_matrix_leaves_the_other_edges_alone():
    data = simulate_linear_model(8, EDGES, 2000, 0)
    data[:, 7] = data[:, 5] + data[:, 6]
    dag, evidence = learn_gaussian_dag(np.corrcoef(data.T), 2000, **build_knowledge(8))
    assert list_edges(dag) == EDGES | {(5, 7), (6, 7)}
    assert np.isfinite(evidence).all()


def test_an_indefinite_matrix_returns_finite_scores():
    correlation = np.array([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])
    score = build_gaussian_score(correlation, 100, 2)
    assert compute_log_bayes_factor(score, 2, [0, 1]) < compute_log_bayes_factor(score, 2, [0])
    assert np.isfinite(learn_gaussian_dag(correlation, 100, **build_knowledge(3)).evidence).all()


def test_the_five_networks_stay_within_fifty_errors(data_dir):
    errors = 0
    for name in ["child", "alarm", "insurance", "mildew", "barley"]:
        true = read_network(data_dir / "networks" / f"{name}.bif.gz")
        dag = learn_dag(column for _, column in true.sample(3000, rng=100).items()).dag
        actual = compare_networks(
            [(true.nodes[a], true.nodes[b]) for a, b in list_edges(dag)], true
        )
        errors += actual.missed + actual.added
    assert errors <= 50
