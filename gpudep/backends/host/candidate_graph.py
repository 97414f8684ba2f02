"""A sparse subgraph that contains the k-MST of a complete graph, found in a few scans.

Let F be the k-MST of any subgraph, and the *bottleneck* of two vertices the largest key on the path
between them in F's last forest. An edge outside F whose key exceeds the bottleneck of its endpoints
is *redundant*: Kruskal's algorithm finds them connected in the last forest, hence in all k forests.
Adding an edge to the subgraph replaces at most one edge of a forest with a smaller one, and passes
the replaced edge to the next forest. So bottlenecks never increase, a redundant edge is not in the
k-MST of the complete graph, and removing it changes no forest.

Each vertex has a *bound*: all its edges with keys up to the bound were listed or are redundant. A
scan lists, for some vertices, the next few edges that are not redundant, and raises their bounds.
F then becomes the k-MST of F and these edges. The first scan lists nearest neighbours.

A vertex needs no scan if its bottleneck to a fixed root is at most its bound. An unlisted edge
between two such vertices exceeds both bounds, hence every key on their paths to the root, and is
redundant. Once no vertex needs a scan, the listed edges therefore contain the k-MST, and F is it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudep.runtime.jit import inline, kernel

NO_EDGE = ~np.uint64(0)
MIN_LIST_SIZE = 8


class Scan(NamedTuple):
    """The input of a scan. Arrays have one row per graph, and are indexed by position.

    Vertices are ordered as the leaves of the last forest's dendrogram, so that the bottleneck of
    positions p < q is the maximum of the bottlenecks of adjacent positions from p to q.
    """

    vertices: np.ndarray  # int32
    bounds: np.ndarray  # uint64
    bottlenecks: np.ndarray  # A segment tree of maxima: leaf n + p is for positions p - 1 and p.
    rows: np.ndarray  # int32: the positions to scan


class EdgeList(NamedTuple):
    keys: np.ndarray  # uint64
    pairs: np.ndarray  # int64: smaller vertex << 32 | larger. Graph i has the vertices from i n.


def run_scans(
    graph_count: int, n: int, add_edges: Callable[[Scan], tuple[np.ndarray, EdgeList]]
) -> None:
    """Call `add_edges` until it has been given the k-MST of every graph.

    It runs a scan and updates F. It returns the last key of each list, which is NO_EDGE unless the
    list is full, and the last forest in ascending order.
    """
    bounds = np.zeros((graph_count, n), np.uint64)
    forest = EdgeList(np.empty(0, np.uint64), np.empty(0, np.int64))
    graphs = np.arange(graph_count)[:, None]
    while True:
        vertices = np.empty((graph_count, n), np.int32)
        bottlenecks = np.empty((graph_count, 2 * n), np.uint64)
        _order_vertices(forest, vertices, bottlenecks)
        sorted_bounds = bounds[graphs, vertices]
        is_complete = np.maximum.accumulate(bottlenecks[:, n:], axis=1) <= sorted_bounds
        row_count = n - is_complete.sum(axis=1).min()
        if not row_count:
            return
        # Complete vertices pad the graphs to one number of rows.
        rows = np.argsort(is_complete, axis=1, kind="stable")[:, :row_count].astype(np.int32)
        last_keys, forest = add_edges(Scan(vertices, sorted_bounds, bottlenecks, rows))
        bounds[graphs, vertices[graphs, rows]] = last_keys


def choose_list_size(k: int, max_size: float) -> int:
    """Return the number of edges to list per vertex. It affects only the number of scans."""
    return int(min(3 * k + 5, max(max_size, MIN_LIST_SIZE)))


@inline
def find_root(parents: np.ndarray, vertex: int) -> int:
    while parents[vertex] != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = parents[vertex]
    return vertex


@inline
def get_bottleneck(bottlenecks: np.ndarray, first: int, last: int) -> np.uint64:
    """Return the bottleneck of the positions `first` <= `last`."""
    left = len(bottlenecks) // 2 + first + 1
    right = len(bottlenecks) // 2 + last + 1
    largest = np.uint64(0)
    while left < right and largest != NO_EDGE:
        largest = max(largest, bottlenecks[left], bottlenecks[right - 1])
        left = (left + 1) >> 1
        right >>= 1
    return largest


@kernel
def _order_vertices(forest: EdgeList, vertices: np.ndarray, bottlenecks: np.ndarray) -> None:
    """Concatenate the vertices of merged trees, the larger first. Position 0 is the root."""
    graph_count, n = vertices.shape
    parents = np.empty(vertices.size, np.int64)  # A tree's root is the head of its linked list.
    tails = np.empty(vertices.size, np.int64)
    successors = np.empty(vertices.size, np.int64)
    sizes = np.empty(vertices.size, np.int64)
    merge_keys = np.empty(vertices.size, np.uint64)
    for vertex in range(vertices.size):
        parents[vertex] = tails[vertex] = vertex
        sizes[vertex] = 1
        merge_keys[vertex] = NO_EDGE
    for edge, pair in enumerate(forest.pairs):
        a = find_root(parents, pair >> 32)
        b = find_root(parents, pair & 0xFFFFFFFF)
        if sizes[a] < sizes[b]:
            a, b = b, a
        parents[b] = a
        successors[tails[a]] = b
        tails[a] = tails[b]
        sizes[a] += sizes[b]
        merge_keys[b] = forest.keys[edge]

    for graph in range(graph_count):
        largest = first = graph * n
        for vertex in range(first, first + n):
            if sizes[vertex] > sizes[largest]:
                largest = vertex
        position = 0
        for offset in range(n):
            vertex = first + (largest + offset) % n
            for _ in range(sizes[vertex] if parents[vertex] == vertex else 0):
                vertices[graph, position] = vertex - first
                bottlenecks[graph, n + position] = merge_keys[vertex]
                vertex = successors[vertex]
                position += 1
        tree = bottlenecks[graph]
        tree[n] = tree[n + 1]  # The root is scanned whenever its nearest vertex may need it.
        for node in range(n - 1, 0, -1):
            tree[node] = max(tree[2 * node], tree[2 * node + 1])
