"""Crossing minimisation: the order of the nodes within each layer, by sifting."""

from itertools import pairwise

import networkx as nx
import numpy as np

_WORK_BUDGET = 3000  # restarts times nodes
_MAX_RESTARTS = 16
_SWEEP_COUNT = 6

Orders = list[np.ndarray]


def order_layers(graph: nx.DiGraph, ranks: dict[int, int]) -> list[list[int]]:
    """Return the best of several restarts. `graph` is connected, and each edge spans one rank."""
    layers = [[n for n in graph if ranks[n] == rank] for rank in range(max(ranks.values()) + 1)]
    adjacencies = [
        np.array([[graph.has_edge(a, b) for b in lower] for a in upper], float)
        for upper, lower in pairwise(layers)
    ]
    undirected = graph.to_undirected()
    restart_count = np.clip(_WORK_BUDGET // len(graph), 1, _MAX_RESTARTS)
    candidates = []
    for root in list(graph)[:: len(graph) // restart_count + 1]:
        preorder = {node: i for i, node in enumerate(nx.dfs_preorder_nodes(undirected, root))}
        orders = [np.argsort([preorder[node] for node in layer]) for layer in layers]
        candidates.append(_sweep_layers(orders, adjacencies))
    best = min(candidates, key=lambda orders: _count_crossings(orders, adjacencies))
    return [[layer[i] for i in order] for layer, order in zip(layers, best, strict=True)]


def _sweep_layers(orders: Orders, adjacencies: list[np.ndarray]) -> Orders:
    """Sweep down and up. The first sweeps are one-sided, so that entire branches can swap."""
    candidates = [orders.copy()]
    for sweep in range(_SWEEP_COUNT):
        step = -1 if sweep % 2 else 1
        weights = [1, 1] if sweep >= _SWEEP_COUNT - 2 else [1, 0.01][::step]
        for rank in range(len(orders))[::step]:
            adjacent = [adjacencies[rank - 1].T[:, orders[rank - 1]]] if rank else []
            if rank < len(adjacencies):
                adjacent.append(adjacencies[rank][:, orders[rank + 1]])
            if adjacent:
                pairs = zip(weights, map(_count_pair_crossings, adjacent), strict=False)
                costs = np.sum([weight * counts for weight, counts in pairs], axis=0)
                orders[rank] = _sift_nodes(orders[rank], costs)
        candidates.append(orders.copy())
    return min(candidates, key=lambda orders: _count_crossings(orders, adjacencies))


def _count_pair_crossings(adjacency: np.ndarray) -> np.ndarray:
    """Return at [u, v] the crossings of their edges to an ordered layer if u precedes v."""
    return adjacency @ (adjacency.cumsum(axis=1) - adjacency).T


def _sift_nodes(order: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Move each node in turn to the index of least cost."""
    swap_deltas = costs.T - costs
    nodes = order.tolist()
    for node in order.tolist():
        index = nodes.index(node)
        del nodes[index]
        totals = np.append(0, swap_deltas[node, nodes].cumsum())
        nodes.insert(int(totals.argmin()) if totals.min() < totals[index] else index, node)
    return np.array(nodes)


def _count_crossings(orders: Orders, adjacencies: list[np.ndarray]) -> float:
    return sum(
        np.triu(_count_pair_crossings(adjacency[np.ix_(upper, lower)]), 1).sum()
        for adjacency, (upper, lower) in zip(adjacencies, pairwise(orders), strict=True)
    )
