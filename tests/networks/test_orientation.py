import networkx as nx
import numpy as np
import pytest

from gpudep.networks.orientation import PartialDag, build_cpdag
from tests.networks.oracle import (
    build_dag,
    enumerate_cpdag,
    find_colliders,
    generate_dags,
    to_pairs,
)

SMALL_DAGS = [dag for dag in generate_dags(60, 5, density=0.6) if len(dag.edges) <= 8]


def extend_graph(graph):
    parents = graph.extend_to_dag()
    return build_dag(len(parents), [(a, b) for b, sources in enumerate(parents) for a in sources])


def test_equivalence_class_matches_enumeration():
    for dag in SMALL_DAGS:
        assert build_cpdag(5, list(dag.edges)).list_edges() == enumerate_cpdag(dag)


def test_equivalence_class_with_known_arcs_matches_enumeration():
    rng = np.random.default_rng(1)
    for dag in SMALL_DAGS:
        allowed = np.ones((5, 5), bool)
        for a, b in dag.edges:
            allowed[b, a] = rng.random() > 0.3
        graph = build_cpdag(5, list(dag.edges), allowed)
        assert graph.list_edges() == enumerate_cpdag(dag, allowed)


@pytest.mark.parametrize(
    ("arcs", "lines"),
    [
        ([(2, 0)], []),
        ([(0, 2), (2, 1)], []),
        ([(2, 1), (3, 1)], [(0, 2), (0, 3)]),
        ([(2, 3), (3, 1)], [(0, 2), (0, 3)]),
    ],
)
def test_each_of_meeks_rules(arcs, lines):
    graph = PartialDag(4, [(0, 1), *arcs, *lines])
    for source, target in arcs:
        graph.orient_edges([source], target)
    graph.apply_meek_rules()
    assert (0, 1, True) in graph.list_edges()


def test_an_edge_compelled_both_ways_stays_undirected():
    graph = PartialDag(4, [(0, 1), (1, 2), (2, 3)])
    graph.orient_edges([0], 1)
    graph.orient_edges([3], 2)
    graph.apply_meek_rules()
    assert (1, 2, False) in graph.list_edges()


def test_a_collider_that_would_close_a_cycle_is_rejected_entirely():
    graph = PartialDag(4, [(0, 1), (1, 2), (2, 0), (3, 0)])
    graph.orient_edges([0], 1)
    graph.orient_edges([1], 2)
    assert not graph.orient_edges([2, 3], 0)
    assert graph.parents[0] == set()


def test_extension_is_a_member_of_the_class():
    for dag in generate_dags(200, 9):
        member = extend_graph(build_cpdag(9, list(dag.edges)))
        assert nx.is_directed_acyclic_graph(member)
        assert to_pairs(member.edges) == to_pairs(dag.edges)
        assert find_colliders(member) == find_colliders(dag)


def test_a_graph_with_no_consistent_extension_still_becomes_a_dag():
    ring = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0)]
    member = extend_graph(PartialDag(5, ring))
    assert nx.is_directed_acyclic_graph(member)
    assert to_pairs(member.edges) == to_pairs(ring)
    assert len(find_colliders(member)) == 1
