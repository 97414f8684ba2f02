"""k-MSTs of many points in linear memory: Kruskal's algorithm on a sparse candidate graph."""

import numpy as np

from gpudep.backends.cpu.edge_keys import record_edge
from gpudep.backends.cpu.edge_scan import list_edges
from gpudep.backends.host.candidate_graph import (
    NO_EDGE,
    EdgeList,
    Scan,
    choose_list_size,
    find_root,
    run_scans,
)
from gpudep.runtime.jit import inline, kernel
from gpudep.settings import get_memory_budget

_BYTES_PER_EDGE = 32  # a key, a pair, a sorted index and one temporary copy


def fill_sparse_forests(
    values: np.ndarray,
    members: np.ndarray,
    order: np.ndarray,
    k: int,
    metric: int,
    edges: np.ndarray,
) -> None:
    n = len(order)
    list_size = choose_list_size(k, get_memory_budget() / 2 / _BYTES_PER_EDGE / n)
    selected = EdgeList(np.empty(0, np.uint64), np.empty(0, np.int64))

    def add_edges(scan: Scan) -> tuple[np.ndarray, EdgeList]:
        nonlocal selected
        keys, pairs = list_edges(values, members, order, metric, scan, list_size)
        last_keys = keys[:, -1].copy()
        keys = np.append(keys, selected.keys)
        pairs = np.append(pairs, selected.pairs)
        ranking = np.argsort(keys)
        keys = keys[ranking]
        pairs = pairs[ranking]
        del ranking
        forest_indices = _run_kruskal(keys, pairs, k, n)
        is_selected = forest_indices < k
        selected = EdgeList(keys[is_selected], pairs[is_selected])
        is_last = forest_indices == k - 1
        return last_keys, EdgeList(keys[is_last], pairs[is_last])

    run_scans(1, n, add_edges)
    _record_edges(selected.pairs, order, edges)


@kernel
def _run_kruskal(keys: np.ndarray, pairs: np.ndarray, k: int, n: int) -> np.ndarray:
    """Return the index of each edge's forest, or k. `keys` is ascending; edges may be repeated."""
    parents = np.empty((k, n), np.int32)
    for forest in range(k):
        for vertex in range(n):
            parents[forest, vertex] = vertex
    _sort_equal_keys(keys, pairs)
    forest_indices = np.empty(len(keys), np.int32)
    for edge, pair in enumerate(pairs):
        forest_indices[edge] = k
        if keys[edge] == NO_EDGE or (edge and pair == pairs[edge - 1]):
            continue
        a, b = pair >> 32, pair & 0xFFFFFFFF
        # Vertices that one forest connects are connected in all earlier ones: bisect the forests.
        low = 0
        high = k
        while low < high:
            middle = k - 1 if high == k else (low + high) // 2
            if find_root(parents[middle], a) == find_root(parents[middle], b):
                low = middle + 1
            else:
                high = middle
        if low < k:
            parents[low, find_root(parents[low], b)] = find_root(parents[low], a)
            forest_indices[edge] = low
    return forest_indices


@inline
def _sort_equal_keys(keys: np.ndarray, pairs: np.ndarray) -> None:
    for edge in range(1, len(keys)):
        index = edge
        while index and keys[index - 1] == keys[edge] != NO_EDGE:
            if pairs[index - 1] <= pairs[index]:
                break
            pairs[index - 1], pairs[index] = pairs[index], pairs[index - 1]
            index -= 1


@kernel
def _record_edges(pairs: np.ndarray, order: np.ndarray, edges: np.ndarray) -> None:
    for index, pair in enumerate(pairs):
        record_edge(edges, index, order, pair >> 32, pair & 0xFFFFFFFF)
