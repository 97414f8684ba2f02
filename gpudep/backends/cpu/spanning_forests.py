"""k-MSTs. Small graphs keep every edge's key and use Prim's algorithm."""

import numpy as np

from gpudep.backends.cpu.edge_keys import (
    TILE,
    as_float,
    as_key,
    compute_four_keys,
    decode_endpoints,
    get_four_indices,
    make_point_tiles,
    record_edge,
)
from gpudep.backends.cpu.sparse_forests import fill_sparse_forests
from gpudep.backends.types import EDGE_PADDING, Sets, has_wide_edges
from gpudep.runtime.jit import helper, kernel
from gpudep.runtime.simd import allocate_aligned, load, reduce_min, select, splat, store
from gpudep.runtime.threads import map_ranges

MAX_PRIM_POINTS = 1400  # whose keys take 16 MB
_USED, _IN_TREE = np.inf, np.nan


def build_spanning_forests(
    values: np.ndarray, sets: Sets, order: np.ndarray, k: int, metric: int, engine: str
) -> np.ndarray:
    n, count = len(order), len(sets.offsets) - 1
    capacity = -(-k * (n - 1) // EDGE_PADDING) * EDGE_PADDING
    edges = np.full((count, 2, capacity), n, np.uint32 if has_wide_edges(n) else np.uint16)
    if n > MAX_PRIM_POINTS or has_wide_edges(n):
        for s in range(count):
            members = sets.members[sets.offsets[s] : sets.offsets[s + 1]]
            fill_sparse_forests(values, members, order, k, metric, edges[s])
        return edges

    def fill_range(start: int, stop: int) -> None:
        _fill_dense_forests(values, sets, order, k, metric, start, stop, edges)

    map_ranges(fill_range, count, n * n * (len(sets.members) / max(1, count) / 100 + k / 5))
    return edges


@helper
def _fill_keys(points: np.ndarray, metric: int, n: int, keys: np.ndarray) -> None:
    size = len(keys)
    for row_tile in range(len(points)):
        top = row_tile * TILE
        for tile in range(row_tile, len(points)):
            left = tile * TILE
            for vertex in range(top, min(top + TILE, n), 4):
                quad = compute_four_keys(points, metric, get_four_indices(vertex, n), tile)
                for i in range(4):
                    store(keys, (vertex + i) * size + left, as_float(quad[i]))
            if tile > row_tile:
                for i in range(TILE):
                    for j in range(TILE):
                        row, column = np.uint64(left + i), np.uint64(top + j)
                        keys[row, column] = keys[column, row]


@helper
def _extract_forest(
    keys: np.ndarray, order: np.ndarray, buffers: np.ndarray, edges: np.ndarray, n_edges: int
) -> int:
    """Move one minimum spanning forest from `keys` to `edges`."""
    # Double buffering, since LLVM compiles an in-place update to a slow masked store.
    size, nearest, updated = len(keys), buffers[0], buffers[1]
    for vertex in range(size):
        nearest[vertex] = _USED if vertex < len(order) else _IN_TREE
    joined = 0
    for _ in range(len(order) - 1):
        nearest[joined] = _IN_TREE
        # Comparisons with NaN are false, so vertices in the tree are never the minimum.
        minima = splat(_USED, TILE)
        for offset in range(0, size, TILE):
            lanes = load(nearest, offset, TILE)
            candidates = load(keys, joined * size + offset, TILE)
            lanes = select(candidates < lanes, candidates, lanes)
            store(updated, offset, lanes)
            minima = select(lanes < minima, lanes, minima)
        key, nearest, updated = reduce_min(minima), updated, nearest
        if key == _USED:  # Earlier forests contain every edge that leaves this tree.
            joined = 0
            while np.isnan(nearest[joined]):
                joined += 1
            continue
        a, b = decode_endpoints(as_key(key))
        joined = b if np.isnan(nearest[a]) else a
        keys[a, b] = keys[b, a] = _USED
        record_edge(edges, n_edges, order, a, b)
        n_edges += 1
    return n_edges


@kernel
def _fill_dense_forests(
    values: np.ndarray,
    sets: Sets,
    order: np.ndarray,
    k: int,
    metric: int,
    start: int,
    stop: int,
    edges: np.ndarray,
) -> None:
    size = (len(order) + TILE - 1) // TILE * TILE
    keys = allocate_aligned(size * size, np.float64).reshape(size, size)
    nearest = allocate_aligned(2 * size, np.float64).reshape(2, size)
    for s in range(start, stop):
        members = sets.members[sets.offsets[s] : sets.offsets[s + 1]]
        points = make_point_tiles(values, members, order)
        _fill_keys(points, metric, len(order), keys)
        n_edges = np.int64(0)
        for _ in range(k):
            n_edges = _extract_forest(keys, order, nearest, edges[s], n_edges)
