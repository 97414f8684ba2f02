"""The plot of a network, optionally compared with the true one."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from gpudep.errors import InputError, format_examples
from gpudep.networks.evaluation import _build_marks, _read_graph, _to_cpdag, compare_networks
from gpudep.plot import style

# Larger graphs are not legible on one page.
_MAX_NODES = 100
_MAX_EDGES = 250
_MAX_NEIGHBORS = 10  # Otherwise the leaves of one hub would fill the subgraph.
_MARGIN_INCHES = 0.1
_ARROWHEAD_INCHES = 0.085
_BOX_STYLE = "round,pad=0,rounding_size=0.06"
_STYLES: dict[str, dict[str, Any]] = {
    "learned": {"color": "#4A5560", "linewidth": 1.0},
    "found": {"color": style.BLUE, "linewidth": 1.3},
    "reversed": {"color": style.PURPLE, "linewidth": 1.8, "linestyle": (0, (1, 0.8))},
    "added": {"color": style.VERMILION, "linewidth": 2.4},
    "missed": {"color": style.GREY, "linewidth": 1.0, "linestyle": (0, (3, 2))},
}


class _Edge(NamedTuple):
    source: Hashable
    target: Hashable
    directed: bool
    status: str


def network(
    learned: Any,
    true: Any = None,
    *,
    moral: bool | None = None,
    nodes: Sequence[Hashable] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a network in layers. An undirected edge has no arrowhead.

    Parameters
    ----------
    learned, true
        Any graphs that `compare_networks` takes. With `true`, edges are marked as found,
        found but reversed, added or missed.
    moral
        As for `compare_networks`.
    nodes
        The variables to show. By default all, or of a large network the subgraph around the
        variable of highest degree.
    ax
        Axes to draw in. The text shrinks to fit them.
    """
    from gpudep.plot.layout import compute_layout

    names, edges, title = _classify_edges(learned, true, moral)
    shown = _select_subgraph(names, edges) if nodes is None else list(dict.fromkeys(nodes))
    if unknown := [name for name in shown if name not in names]:
        raise InputError(f"nodes has {format_examples(unknown)}, which the network does not.")
    if not shown:
        raise InputError("There are no variables to draw: nodes or the network is empty.")
    if len(shown) < len(names):
        title += f"; {len(shown):,} variables are shown"
    index = {name: i for i, name in enumerate(shown)}
    drawn = {(index[e[0]], index[e[1]]): e for e in edges if e[0] in index and e[1] in index}
    texts = style.format_labels(shown, 16, wrap=True)
    sizes = np.array([_measure_box(text) for text in texts])
    arcs = [pair for pair, edge in drawn.items() if edge.directed]
    layout = compute_layout(sizes, arcs, [pair for pair in drawn if pair not in arcs])

    extent = np.maximum(layout.extent + 2 * _MARGIN_INCHES, [5, 0])
    text_height = 0.4 if true is None else 0.8
    figure, axes = style.prepare_axes(ax, extent[0] + 0.1, extent[1] + text_height)
    scale = 1.0 if ax is None else min(1.5, *np.divide(axes.bbox.size, figure.dpi * extent))
    for pair, edge in drawn.items():
        _draw_edge(axes, layout.routes[pair], layout.axis, edge, scale)
    for node, center in layout.centers.items():
        _draw_node(axes, center, sizes[node], texts[node], scale)
    low, high = layout.extent / 2 + np.outer([-0.5, 0.5], extent)
    axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    axes.set_axis_off()
    style.label_axes(axes, title)
    if true is not None:
        counts = Counter(edge.status for edge in edges)
        statuses = ["found", "reversed", "added", "missed"]
        handles = [Line2D([], [], label=f"{counts[s]:,} {s}", **_STYLES[s]) for s in statuses]
        style.add_legend(axes, handles, 0)
    return figure


def _classify_edges(
    learned: Any, true: Any, moral: bool | None
) -> tuple[set[Hashable], list[_Edge], str]:
    names, edges = _index_edges(learned, "learned" if true is None else "found")
    if true is None:
        return names, [*edges.values()], f"{len(names):,} variables, {len(edges):,} edges"
    errors = compare_networks(learned, true, moral=moral)
    true_names, true_edges = _index_edges(true, "missed")
    reversible = _find_reversible_edges(learned) & _find_reversible_edges(true)
    for pair, edge in edges.items():
        if edge.directed and true_edges.get(pair, ())[:3] == (edge.target, edge.source, True):
            is_error = not moral and pair not in reversible  # As in the Hamming distance.
            status = "reversed" if is_error else "found"
            edges[pair] = edge._replace(directed=is_error, status=status)
    for pair in map(frozenset, errors.added_edges):
        edges[pair] = edges[pair]._replace(status="added")
    for a, b in errors.missed_edges:  # A moral graph has edges that the true one lacks.
        edges[frozenset((a, b))] = true_edges.get(frozenset((a, b)), _Edge(a, b, False, "missed"))
    title = f"Learned against true: structural Hamming distance {errors.shd:,}"
    return names | true_names, [*edges.values()], title


def _find_reversible_edges(graph: Any) -> set[frozenset]:
    """Return the edges that are undirected in the equivalence class of `graph`."""
    nodes, rows = _read_graph(graph)
    names = sorted(nodes, key=str)
    marks = _to_cpdag(_build_marks(rows, names), len(names))
    return {frozenset((names[a], names[b])) for (a, b), heads in marks.items() if len(heads) == 2}


def _index_edges(graph: Any, status: str) -> tuple[set[Hashable], dict[frozenset, _Edge]]:
    names, rows = _read_graph(graph)
    arcs = {(a, b) for a, b, _ in rows}
    return names, {
        frozenset((a, b)): _Edge(a, b, bool(directed) and (b, a) not in arcs, status)
        for a, b, directed in rows
    }


def _select_subgraph(names: set[Hashable], edges: list[_Edge]) -> list[Hashable]:
    """Select nodes breadth first from the hubs, up to `_MAX_NODES` and `_MAX_EDGES`."""
    import networkx as nx

    graph = nx.Graph()
    graph.add_nodes_from(sorted(names, key=str))
    graph.add_edges_from(edge[:2] for edge in edges)
    selected: dict[Hashable, None] = {}
    edge_count = 0
    for hub in sorted(graph, key=graph.degree, reverse=True):
        if hub in selected:
            continue
        neighborhood = nx.bfs_tree(graph, hub, sort_neighbors=lambda n: islice(n, _MAX_NEIGHBORS))
        for node in (node for node in neighborhood if node not in selected):
            edge_count += sum(other in selected for other in graph[node])
            if len(selected) == _MAX_NODES or edge_count > _MAX_EDGES:
                return list(selected)
            selected[node] = None
    return list(selected)


def _measure_box(text: str) -> tuple[float, float]:
    font = FontProperties(size=style.FONT_SIZE)
    lines = text.replace(r"\$", "$").split("\n")
    points = max(text_to_path.get_text_width_height_descent(t, font, False)[0] for t in lines)
    return max(0.3, points / 72 + 0.16), 0.11 + 0.14 * len(lines)


def _draw_node(ax: Axes, center: np.ndarray, size: np.ndarray, text: str, scale: float) -> None:
    x, y = center
    width, height = size
    box = FancyBboxPatch((x - width / 2, y - height / 2), width, height, _BOX_STYLE)
    ax.add_patch(box).set(facecolor="#F1F5F9", edgecolor=style.GREY, linewidth=0.7 * scale)
    font_size = style.FONT_SIZE * scale
    ax.text(x, y, text, ha="center", va="center_baseline", size=font_size, color=style.TEXT_COLOR)


def _draw_edge(ax: Axes, route: np.ndarray, axis: int, edge: _Edge, scale: float) -> None:
    """Draw straight segments within the layers, and cubic Bézier curves between them."""
    line = _STYLES[edge.status] | {"linewidth": _STYLES[edge.status]["linewidth"] * scale}
    forward = np.eye(2)[axis] * np.sign(route[-1, axis] - route[0, axis])
    route = route.copy()
    if edge.directed:
        tip = route[-1].copy()
        route[-2:] -= _ARROWHEAD_INCHES * forward
        normal = 0.42 * _ARROWHEAD_INCHES * forward[::-1]
        arrowhead = [tip, route[-1] + normal, route[-1] - normal]
        ax.add_patch(Polygon(arrowhead, color=line["color"], linewidth=0.5))
    vertices = [route[0]]
    codes = [Path.MOVETO]
    for _, curve_start, curve_end, port in route.reshape(-1, 4, 2):
        tangent = 0.4 * abs(curve_end - curve_start)[axis] * forward
        vertices += [curve_start, curve_start + tangent, curve_end - tangent, curve_end, port]
        codes += [Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    ax.add_patch(PathPatch(Path(vertices, codes), fill=False, label=f"_{edge.status}", **line))
