"""The layered layout of a graph (Sugiyama's method): arcs point one way, and nothing overlaps.

Graphviz's dot is not used: it is a 110 MB dependency, and was slower and left more crossings.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

from gpudep.plot.crossings import order_layers

Edge = tuple[int, int]

_SWEEP_COUNT = 12
_NODE_SPACING_INCHES = 0.13
_LAYER_SPACING_INCHES = 0.28
_COMPONENT_SPACING_INCHES = 0.25
_PAGE_ASPECT_RATIO = 1.3
_MIN_EDGE_SLOPE = 0.14


class Layout(NamedTuple):
    """Coordinates in inches, with y pointing down."""

    centers: dict[int, np.ndarray]
    routes: dict[Edge, np.ndarray]  # From source to target: where it leaves and enters each layer.
    extent: np.ndarray
    axis: int  # The axis along which arcs point.


def compute_layout(sizes: np.ndarray, arcs: Sequence[Edge], undirected: Sequence[Edge]) -> Layout:
    """Lay out boxes of `sizes` (width, height) downward or rightward, whichever is more compact."""
    dag = _build_dag(len(sizes), arcs, undirected)
    components = sorted(map(sorted, nx.weakly_connected_components(dag)), key=len, reverse=True)
    layered = [_LayeredGraph(dag.subgraph(component)) for component in components]
    layouts = [
        _pack_components([graph.assign_coordinates(sizes, axis) for graph in layered])
        for axis in (1, 0)
    ]
    best = min(layouts, key=lambda layout: max(layout.extent / [_PAGE_ASPECT_RATIO, 1]))
    routes = best.routes | {(b, a): route[::-1] for (a, b), route in best.routes.items()}
    return best._replace(routes=routes)


def _build_dag(node_count: int, arcs: Sequence[Edge], undirected: Sequence[Edge]) -> nx.DiGraph:
    """Orient undirected edges away from the hubs, and reverse any edge that would close a cycle."""
    skeleton = nx.Graph([*arcs, *undirected])
    depth: dict[int, int] = {}
    for hub in sorted(skeleton, key=skeleton.degree, reverse=True):
        if hub not in depth:
            depth |= nx.single_source_shortest_path_length(skeleton, hub)
    dag = nx.empty_graph(node_count, nx.DiGraph)
    for a, b in [*arcs, *(sorted(edge, key=depth.__getitem__) for edge in undirected)]:
        dag.add_edge(*((b, a) if nx.has_path(dag, b, a) else (a, b)))
    return dag


def _assign_ranks(dag: nx.DiGraph) -> dict[int, int]:
    """Minimise the total edge length. The vertices of this linear programme are integral."""
    nodes = sorted(dag)
    if len(nodes) == 1:
        return {nodes[0]: 0}
    spans = nx.incidence_matrix(dag, nodes, oriented=True).T
    ranks = linprog(spans.sum(axis=0), -spans, -np.ones(spans.shape[0])).x.round().astype(int)
    return dict(zip(nodes, (ranks - ranks.min()).tolist(), strict=True))


class _LayeredGraph:
    """A connected DAG in ordered layers. Long edges pass through dummy nodes, numbered below 0."""

    def __init__(self, dag: nx.DiGraph) -> None:
        self.ranks = _assign_ranks(dag)
        self.paths: dict[Edge, list[int]] = {}
        self.graph = nx.empty_graph(sorted(dag), nx.DiGraph)
        for a, b in sorted(dag.edges):
            skipped_ranks = range(self.ranks[a] + 1, self.ranks[b])
            dummies = {-len(self.ranks) - i: rank for i, rank in enumerate(skipped_ranks)}
            self.ranks |= dummies
            self.paths[a, b] = [a, *dummies, b]
            nx.add_path(self.graph, self.paths[a, b])
        self.layers = order_layers(self.graph, self.ranks)

    def assign_coordinates(self, sizes: np.ndarray, axis: int) -> Layout:
        """Depths are measured along `axis`, and widths and positions along a layer."""
        widths = {node: sizes[node, 1 - axis] if node >= 0 else 0.0 for node in self.graph}
        depths = {node: sizes[node, axis] if node >= 0 else 0.0 for node in self.graph}
        positions = self._position_nodes(widths)
        layer_depths = np.array([max(depths[node] for node in layer) for layer in self.layers])
        # Edges that are nearly parallel to the layers would merge.
        lateral_spans = [
            max((abs(positions[a] - positions[b]) for a, b in edges), default=0)
            for edges in map(self.graph.in_edges, self.layers)
        ]
        spacings = _LAYER_SPACING_INCHES + _MIN_EDGE_SLOPE * np.array(lateral_spans)
        layer_centers = np.cumsum(layer_depths + spacings) - layer_depths / 2 - spacings[0]

        def locate_point(node: int, axial: float = 0.0, lateral: float = 0.0) -> np.ndarray:
            point = [layer_centers[self.ranks[node]] + axial, positions[node] + lateral]
            return np.roll(point, axis)

        def locate_port(node: int, neighbor: int, sign: int) -> list[np.ndarray]:
            """Return where the edge to `neighbor` crosses the borders of the box and its layer."""
            adjacency = self.graph.succ if sign > 0 else self.graph.pred
            neighbors = sorted(adjacency[node], key=positions.__getitem__)
            fraction = (neighbors.index(neighbor) + 0.5) / len(neighbors)
            return [
                locate_point(node, sign * depth / 2, 0.8 * widths[node] * (fraction - 0.5))
                for depth in (depths[node], layer_depths[self.ranks[node]])
            ]

        routes = {
            edge: np.vstack(
                [locate_port(a, b, 1) + locate_port(b, a, -1)[::-1] for a, b in pairwise(path)]
            )
            for edge, path in self.paths.items()
        }
        total_width = max(positions[node] + widths[node] / 2 for node in positions)
        extent = np.roll([layer_centers[-1] + layer_depths[-1] / 2, total_width], axis)
        centers = {node: locate_point(node) for node in positions if node >= 0}
        return Layout(centers, routes, extent, axis)

    def _position_nodes(self, widths: dict[int, float]) -> dict[int, float]:
        """Move each layer's nodes as near to their barycentres as their order and widths allow."""
        positions = dict.fromkeys(self.graph, 0.0)
        neighbors = {node: [*nx.all_neighbors(self.graph, node)] or [node] for node in positions}
        for layer in (self.layers + self.layers[::-1]) * _SWEEP_COUNT:
            padded_widths = np.array([widths[node] + _NODE_SPACING_INCHES for node in layer])
            packed = np.cumsum(padded_widths) - padded_widths / 2
            degrees = [len(neighbors[node]) for node in layer]
            sums = [sum(positions[neighbor] for neighbor in neighbors[node]) for node in layer]
            shifts = isotonic_regression(np.divide(sums, degrees) - packed, weights=degrees).x
            positions.update(zip(layer, packed + shifts, strict=True))
        origin = min(positions[node] - widths[node] / 2 for node in positions)
        return {node: position - origin for node, position in positions.items()}


def _pack_components(components: list[Layout]) -> Layout:
    """Arrange the connected components in rows (shelf packing)."""
    extents = np.array([component.extent for component in components]) + _COMPONENT_SPACING_INCHES
    area = extents.prod(axis=1).sum()
    row_width = max(extents[:, 0].max(), np.sqrt(1.5 * _PAGE_ASPECT_RATIO * area))
    centers: dict[int, np.ndarray] = {}
    routes: dict[Edge, np.ndarray] = {}
    origin = np.zeros(2)
    total_extent = np.zeros(2)
    for component, extent in zip(components, extents, strict=True):
        if origin[0] + extent[0] > row_width:
            origin = np.array([0, total_extent[1]])
        centers |= {node: center + origin for node, center in component.centers.items()}
        routes |= {edge: route + origin for edge, route in component.routes.items()}
        total_extent = np.maximum(total_extent, origin + extent)
        origin = origin + extent * [1, 0]
    return Layout(centers, routes, total_extent - _COMPONENT_SPACING_INCHES, components[0].axis)
