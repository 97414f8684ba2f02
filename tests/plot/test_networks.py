from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import PathPatch, Polygon

from gpudep import InputError, plot
from gpudep.plot.crossings import order_layers
from gpudep.plot.layout import compute_layout


def get_endpoints(figure, status):
    """Return the names nearest to the endpoints of each edge with this `status`."""
    (ax,) = figure.axes
    curves = [p for p in ax.patches if type(p) is PathPatch and p.get_label() == f"_{status}"]

    def get_nearest_name(point):
        return min(ax.texts, key=lambda t: np.hypot(*(t.get_position() - point))).get_text()

    return sorted(
        "".join(map(get_nearest_name, curve.get_path().vertices[[0, -1]])) for curve in curves
    )


def test_edges_are_marked_by_status():
    learned = pd.DataFrame(
        {"source": [*"aba"], "target": [*"bcd"], "directed": [True, False, True]}
    )
    figure = plot.network(learned, [("a", "b"), ("b", "c"), ("d", "c")])
    marked = {status: get_endpoints(figure, status) for status in ["found", "added", "missed"]}
    assert marked == {"found": ["ab", "bc"], "added": ["ad"], "missed": ["dc"]}
    assert sum(type(patch) is Polygon for patch in figure.axes[0].patches) == 3


def test_a_reversed_arrow_is_marked():
    figure = plot.network([("a", "b"), ("c", "b")], [("a", "b"), ("b", "c")])
    assert (get_endpoints(figure, "found"), get_endpoints(figure, "reversed")) == (["ab"], ["cb"])


def test_an_arrow_reversible_in_both_graphs_is_not_an_error():
    figure = plot.network([("b", "a"), ("b", "c")], [("a", "b"), ("b", "c")])
    assert figure.axes[0].get_title("left").endswith("distance 0")
    assert (len(get_endpoints(figure, "found")), get_endpoints(figure, "reversed")) == (2, [])


def test_the_moral_graph_can_be_the_truth():
    edges = [("a", "b"), ("c", "b")]
    figure = plot.network([*edges, ("a", "c")], edges, moral=True)
    assert (len(get_endpoints(figure, "found")), get_endpoints(figure, "added")) == (3, [])


def test_a_cycle_keeps_its_arrows():
    assert get_endpoints(plot.network([("a", "b"), ("b", "c"), ("c", "a")]), "learned") == [
        "ab",
        "bc",
        "ca",
    ]


@pytest.mark.parametrize("seed", range(6))
def test_no_box_covers_a_box_or_an_edge(seed):
    edges = list(nx.gnm_random_graph(25, 8 * seed, seed).edges)
    sizes = np.random.default_rng(seed).uniform([0.3, 0.2], [0.5 + seed % 2, 0.4], (25, 2))
    layout = compute_layout(sizes, edges[::2], edges[1::2])
    centers = np.array([layout.centers[node] for node in range(25)])
    assert (centers - sizes / 2 > -1e-9).all()
    assert (centers + sizes / 2 < layout.extent + 1e-9).all()
    for a, b in combinations(range(25), 2):
        assert (abs(centers[a] - centers[b]) > (sizes[a] + sizes[b]) / 2).any()
    for edge in edges:
        route = layout.routes[edge]
        points = np.linspace(route[:-1], route[1:], 20).reshape(-1, 1, 2)
        assert not (abs(points - centers) < sizes / 2 - 1e-9).all(axis=2).any()


def test_a_bipartite_path_is_ordered_without_crossings():
    edges = [(parent, 10 + child) for child in range(9) for parent in (child, child + 1)]
    graph = nx.DiGraph(np.random.default_rng(0).permutation(edges).tolist())
    parents, children = order_layers(graph, {node: node // 10 for node in graph})
    assert parents + children in ([*range(19)], [*range(9, -1, -1), *range(18, 9, -1)])


def test_a_large_network_shows_a_subgraph_and_its_size():
    edges = [(i, i + 1) for i in range(500)] + [(250, 0), (250, 500)]
    (ax,) = plot.network(edges).axes
    assert ax.get_title("left") == "501 variables, 502 edges; 100 variables are shown"
    assert {"250", "0", "500"} <= {text.get_text() for text in ax.texts}
    assert get_endpoints(plot.network(edges, nodes=[1, 2, 4]), "learned") == ["12"]
    with pytest.raises(InputError, match="nodes has 'x'"):
        plot.network(edges, nodes=["x"])
