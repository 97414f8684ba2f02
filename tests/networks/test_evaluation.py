import math

import networkx as nx
import pandas as pd
import pytest

from gpudep import InputError, compare_networks

TRUE = [("a", "c"), ("b", "c"), ("c", "d"), ("d", "e")]


def test_counts_and_rates():
    scores = compare_networks([("a", "c"), ("b", "c"), ("c", "d"), ("a", "e"), ("b", "e")], TRUE)
    assert (scores.missed, scores.added, scores.shd) == (1, 2, 3)
    assert (scores.tpr, scores.fpr, scores.tdr) == (3 / 4, 2 / 6, 3 / 5)
    assert scores.missed_edges == [("d", "e")]
    assert scores.added_edges == [("a", "e"), ("b", "e")]


def test_equivalent_dags_do_not_differ():
    chain = [("a", "b"), ("b", "c")]
    assert compare_networks([("c", "b"), ("b", "a")], chain).shd == 0
    assert compare_networks([("a", "b"), ("c", "b")], chain).shd == 2


def test_an_arc_left_undirected_is_one_error():
    edges = pd.DataFrame(TRUE, columns=["source", "target"])
    scores = compare_networks(edges.assign(directed=[True, True, True, False]), TRUE)
    assert (scores.missed, scores.added, scores.shd) == (0, 0, 1)


@pytest.mark.parametrize(
    "form",
    [
        nx.DiGraph(TRUE),
        pd.DataFrame(TRUE, columns=["Cause", "Effect"]),
        pd.DataFrame(TRUE, columns=["source", "target"])[["target", "source"]],
    ],
)
def test_forms_of_a_graph(form):
    assert compare_networks(form, TRUE).shd == compare_networks(TRUE, form).shd == 0


def test_edges_both_ways_are_undirected():
    assert compare_networks(nx.DiGraph(nx.Graph(TRUE)), nx.Graph(TRUE)).shd == 0
    assert compare_networks(nx.Graph(TRUE), TRUE).shd == 4


def test_a_cyclic_truth_is_taken_as_it_is():
    ring = [("a", "b"), ("b", "c"), ("c", "a")]
    assert compare_networks(ring, ring).shd == 0
    assert compare_networks([(b, a) for a, b in ring], ring).shd == 3


def test_scoring_against_the_moral_graph():
    assert compare_networks(TRUE, TRUE, moral=True).missed_edges == [("a", "b")]
    assert compare_networks([*TRUE, ("b", "a")], TRUE, moral=True).shd == 0


def test_isolated_nodes_count_as_non_edges():
    true = nx.DiGraph(TRUE)
    true.add_node("f")
    assert compare_networks([*TRUE, ("a", "f")], true).fpr == 1 / 11


def test_an_empty_graph_has_no_discovery_rate():
    scores = compare_networks([], TRUE)
    assert (scores.missed, scores.tpr, scores.fpr) == (4, 0, 0)
    assert math.isnan(scores.tdr)


@pytest.mark.parametrize(
    ("learned", "true", "message"),
    [
        ([("a", "x")], nx.DiGraph(TRUE), "'x'"),
        (nx.DiGraph([("a", "c")]), TRUE, "'b'"),
        ([("A", "C")], TRUE, "same names"),
        ([("a", "a")], TRUE, "itself"),
        ("alarm.bif", TRUE, "read_network"),
    ],
)
def test_graphs_that_cannot_be_compared(learned, true, message):
    with pytest.raises(InputError, match=message):
        compare_networks(learned, true)
