from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from gpudep.errors import InputError
from gpudep.networks.evidence.interface import NONE
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.orientation import build_cpdag
from gpudep.networks.searches import revision, subsets
from gpudep.networks.searches.borgelt import run_borgelt
from gpudep.networks.searches.cheng_bell_liu import run_cheng_bell_liu
from gpudep.networks.searches.chow_liu import find_maximum_forest
from gpudep.networks.searches.grow_shrink import find_markov_blankets, run_grow_shrink
from gpudep.networks.searches.pc import run_pc
from gpudep.networks.searches.sgs import run_sgs
from gpudep.networks.searches.skeleton import Skeleton
from tests.networks.oracle import Oracle, build_dag, generate_dags, to_pairs

EXACT = [run_sgs, run_pc, run_grow_shrink]
DIRECTED = [*EXACT, run_cheng_bell_liu]
ALL = [*DIRECTED, run_borgelt]


@pytest.fixture(scope="module")
def oracles():
    return [Oracle(dag) for dag in generate_dags(100, 8)]


def run_search(search, oracle, **known):
    return search(oracle, Knowledge.from_names(range(oracle.size), **known))


@pytest.mark.parametrize("search", EXACT)
def test_the_true_cpdag_is_recovered(search, oracles):
    for oracle in oracles:
        true = build_cpdag(8, list(oracle.dag.edges))
        assert run_search(search, oracle).graph.list_edges() == true.list_edges()


def test_cheng_bell_liu_loses_no_edge_and_is_right_when_it_adds_none(oracles):
    exact = 0
    for oracle in oracles:
        edges = run_search(run_cheng_bell_liu, oracle).graph.list_edges()
        assert to_pairs(edges) >= to_pairs(oracle.dag.edges)
        if len(edges) == len(oracle.dag.edges):
            exact += 1
            assert edges == build_cpdag(8, list(oracle.dag.edges)).list_edges()
    assert exact >= 90


def test_borgelt_finds_the_moral_graph(oracles):
    for oracle in oracles:
        edges = run_search(run_borgelt, oracle).graph.list_edges()
        assert to_pairs(edges) == to_pairs(nx.moral_graph(oracle.dag).edges)
        assert not any(directed for _, _, directed in edges)


@pytest.mark.parametrize("stratifies", [False, True])
def test_markov_blankets_are_the_moral_neighbours(oracles, stratifies, monkeypatch):
    monkeypatch.setattr(Oracle, "stratifies", stratifies)
    for oracle in oracles:
        blankets = find_markov_blankets(Skeleton(oracle, Knowledge.create_empty(8)))
        assert (blankets == nx.to_numpy_array(nx.moral_graph(oracle.dag), range(8))).all()
        true = build_cpdag(8, list(oracle.dag.edges))
        assert run_search(run_grow_shrink, oracle).graph.list_edges() == true.list_edges()


@pytest.mark.parametrize("search", ALL)
def test_every_pair_has_a_test_that_agrees_with_the_graph(search, oracles):
    for oracle in oracles[:30]:
        graph, tests, _ = run_search(search, oracle)
        assert sorted(tests[:, :2].tolist()) == [list(pair) for pair in combinations(range(8), 2)]
        for a, b, *given in tests.tolist():
            apart = nx.is_d_separator(oracle.dag, a, b, set(given) - {NONE})
            assert apart == (b not in graph.adjacent[a])


@pytest.mark.parametrize("search", ALL)
@pytest.mark.parametrize("max_order", [0, 1])
def test_a_limit_on_order_holds_and_loses_no_edge(search, max_order):
    for dag in generate_dags(10, 7, density=0.4):
        oracle = Oracle(dag, max_order)
        assert to_pairs(run_search(search, oracle).graph.list_edges()) >= to_pairs(dag.edges)
        assert max(len(given) for _, _, given in oracle.queries) == max_order


@pytest.mark.parametrize("search", ALL)
def test_no_test_is_computed_twice(search):
    oracle = Oracle(next(generate_dags(1, 9, density=0.4)))
    run_search(search, oracle)
    assert len(set(oracle.queries)) == len(oracle.queries)


@pytest.mark.parametrize("search", DIRECTED)
def test_a_forbidden_pair_is_not_an_empty_separating_set(search):
    ban = [(0, 2), (2, 0)]
    chain = run_search(search, Oracle(build_dag(3, [(0, 1), (1, 2)])), forbidden=ban)
    assert chain.graph.list_edges() == [(0, 1, False), (1, 2, False)]
    collider = run_search(search, Oracle(build_dag(3, [(0, 1), (2, 1)])), forbidden=ban)
    assert collider.graph.list_edges() == [(0, 1, True), (2, 1, True)]


@pytest.mark.parametrize("search", DIRECTED)
def test_no_arc_rests_on_a_banned_pair_that_stays_dependent(search):
    triangle = Oracle(build_dag(3, [(0, 1), (2, 1), (0, 2)]))
    result = run_search(search, triangle, required=[(0, 1)], forbidden=[(0, 2), (2, 0)])
    assert result.graph.list_edges() == [(0, 1, True), (1, 2, False)]


@pytest.mark.parametrize("search", [run_sgs, run_pc, run_cheng_bell_liu, run_borgelt])
def test_a_banned_pair_is_not_tested_unless_a_triple_needs_it(search):
    oracle = Oracle(build_dag(4, [(0, 1), (1, 2), (2, 3)]))
    run_search(search, oracle, forbidden=[(0, 3), (3, 0)])
    assert (0, 3) not in {test[:2] for test in oracle.queries}


@pytest.mark.parametrize("search", EXACT)
def test_true_knowledge_returns_the_class_that_keeps_to_it(search, oracles):
    rng = np.random.default_rng(2)
    for oracle in oracles[:50]:
        dag, order = oracle.dag, list(nx.topological_sort(oracle.dag))
        knowledge = Knowledge.from_names(
            range(8),
            required=[arrow for arrow in dag.edges if rng.random() < 0.2],
            forbidden=[arrow for arrow in nx.non_edges(dag) if rng.random() < 0.4],
            tiers=[order[:2], order[6:]],
        )
        true = build_cpdag(8, list(dag.edges), knowledge.allowed)
        assert search(oracle, knowledge).graph.list_edges() == true.list_edges()


@pytest.mark.parametrize("search", ALL)
def test_false_knowledge_is_honoured(search, oracles):
    for oracle in oracles[:30]:
        edges = run_search(search, oracle, required=[(5, 2)], forbidden=[(0, 1), (3, 4), (4, 3)])
        edges = edges.graph.list_edges()
        assert (5, 2, True) in edges
        assert not {edge[:2] for edge in edges} & {(0, 1), (3, 4), (4, 3)}


@pytest.mark.parametrize("search", [run_cheng_bell_liu, run_borgelt])
def test_deciding_pairs_in_batches_equals_deciding_them_one_by_one(search, monkeypatch):
    class Arbitrary(Oracle):
        def compute_outcomes(self, tests):
            rough = [hash((a, b, frozenset(given) - {NONE})) % 997 for a, b, *given in tests]
            strength = np.array(rough) / 997 + 0.2
            return strength, strength, strength, strength

    def learn_edges():
        graph, tests, _ = run_search(search, Arbitrary(build_dag(16, [])))
        return graph.list_edges(), [(a, b, set(given) - {NONE}) for a, b, *given in tests.tolist()]

    batched = learn_edges()
    monkeypatch.setattr(revision, "_MIN_BATCH_SIZE", 1)
    monkeypatch.setattr(revision, "_MAX_BATCH_SIZE", 1)
    assert len(batched[0]) > 8
    assert learn_edges() == batched


def test_every_subset_is_tried_once(monkeypatch):
    monkeypatch.setattr(subsets, "BATCH_SIZE", 16)
    oracle = Oracle(build_dag(9, combinations(range(9), 2)))
    skeleton = Skeleton(oracle, Knowledge.create_empty(9))
    oracle.queries.clear()
    subsets.separate_pairs(skeleton, np.array([[2, 5], [4, 0]]), skeleton.adjacent, 3)
    assert sorted((a, b, *sorted(given)) for a, b, given in oracle.queries) == [
        (*pair, *given)
        for pair in [(0, 4), (2, 5)]
        for given in combinations(sorted({*range(9)} - {*pair}), 3)
    ]


def test_a_hub_is_tested_with_a_bounded_number_of_sets(monkeypatch):
    monkeypatch.setattr(subsets, "_MAX_CORRELATION_SETS", 30)
    star = build_dag(10, [(0, leaf) for leaf in range(1, 10)])
    bounded, exhaustive = Oracle(star), Oracle(star, max_order=9)
    results = [run_search(run_pc, oracle) for oracle in (bounded, exhaustive)]
    assert results[0].graph.list_edges() == results[1].graph.list_edges()
    assert [result.truncated_count for result in results] == [9, 0]
    sizes = [len(given) for a, b, given in bounded.queries if (a, b) == (0, 1)]
    assert np.bincount(sizes).tolist() == [1, 8, 28, 30]
    assert sum(test[:2] == (0, 1) for test in exhaustive.queries) == 2**8


def test_an_endless_exhaustive_search_is_rejected_before_any_test():
    oracle = Oracle(build_dag(37, []))
    with pytest.raises(InputError, match="max_order"):
        run_search(run_sgs, oracle)
    assert oracle.queries == []


def test_the_forest_is_the_heaviest():
    rng = np.random.default_rng(3)
    for _ in range(20):
        weights = np.triu(rng.random((12, 12)) * (rng.random((12, 12)) < 0.2), 1)
        weights += weights.T
        expected = nx.maximum_spanning_tree(nx.from_numpy_array(weights))
        forest = find_maximum_forest(weights.copy(), weights > 0, np.zeros((12, 12), bool))
        assert to_pairs(forest.tolist()) == to_pairs(expected.edges)
