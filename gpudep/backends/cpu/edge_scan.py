"""The scan of host/candidate_graph.py: each row's shortest edges that are new and not redundant."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpudep.backends.cpu.edge_keys import (
    TILE,
    compute_four_lengths,
    decode_neighbour,
    get_max_length,
    make_keys,
    make_point_tiles,
)
from gpudep.backends.cpu.length_filter import (
    FILTER_WIDTH,
    LengthFilter,
    find_near_tiles,
    make_length_filter,
)
from gpudep.backends.host.candidate_graph import NO_EDGE, EdgeList, Scan, get_bottleneck
from gpudep.backends.types import Metric, has_wide_edges
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.simd import allocate_aligned, count_trailing_zeros, load, pack_mask, store
from gpudep.runtime.threads import map_ranges

MIN_FILTERED_POINTS = 3000  # With fewer, most tiles contain a near point.
_BLOCK_ROWS = 64
_BLOCK_BYTES = 2**15  # The coordinates of a block's columns stay in the cache for all its rows.
_MAX_BLOCK_COLUMNS = 256


class _Graph(NamedTuple):
    """Arrays are indexed by position, and `vertices` and `bounds` are padded to full tiles."""

    points: np.ndarray
    metric: int
    is_wide: bool
    vertices: np.ndarray
    bounds: np.ndarray
    bottlenecks: np.ndarray


def list_edges(
    values: np.ndarray,
    members: np.ndarray,
    order: np.ndarray,
    metric: int,
    scan: Scan,
    list_size: int,
) -> EdgeList:
    """Return (rows, `list_size`) edges in ascending order, padded with the key NO_EDGE."""
    n = len(order)
    vertices, bounds, bottlenecks, rows = (array[0] for array in scan)
    members = members[vertices] if metric == Metric.PRECOMPUTED else members
    points = _make_point_tiles(values, members, order[vertices])
    graph = _Graph(
        points,
        metric,
        has_wide_edges(n),
        np.append(vertices.astype(np.uint32), np.zeros(-n % TILE, np.uint32)),
        np.append(bounds, np.full(-n % TILE, NO_EDGE)),
        bottlenecks,
    )
    is_filtered = metric == Metric.SQUARED_EUCLIDEAN and n >= MIN_FILTERED_POINTS
    length_filter = make_length_filter(points, n if is_filtered else 0)
    shape = len(rows), list_size
    edges = EdgeList(np.full(shape, NO_EDGE), np.zeros(shape, np.int64))
    column_bytes = len(members) * (4 if is_filtered else 8)
    column_count = min(_MAX_BLOCK_COLUMNS, _BLOCK_BYTES // column_bytes)
    width = max(1, column_count // FILTER_WIDTH) * FILTER_WIDTH
    fill_range = partial(_fill_lists, graph, length_filter, rows, width, edges)
    map_ranges(fill_range, len(rows), n * (len(members) + 10) / 50, 32)
    return edges


@kernel
def _make_point_tiles(values: np.ndarray, members: np.ndarray, order: np.ndarray) -> np.ndarray:
    return make_point_tiles(values, members, order)


@kernel
def _fill_lists(
    graph: _Graph,
    length_filter: LengthFilter,
    rows: np.ndarray,
    width: int,
    edges: EdgeList,
    start: int,
    stop: int,
) -> None:
    n = len(graph.bottlenecks) // 2
    keys = allocate_aligned(4 * TILE, np.uint64)
    max_keys = np.empty(4, np.uint64)
    max_lengths = np.empty(4)
    for top in range(start, stop, _BLOCK_ROWS):
        for left in range(0, n, width):
            right = min(left + width, n)
            for first in range(top, min(top + _BLOCK_ROWS, stop), 4):
                last = min(first + 3, stop - 1)
                quad = (
                    rows[first],
                    rows[min(first + 1, last)],
                    rows[min(first + 2, last)],
                    rows[last],
                )
                for i, row in enumerate(quad):
                    limit = get_bottleneck(graph.bottlenecks, min(row, left), max(row, right - 1))
                    max_keys[i] = min(limit, edges.keys[min(first + i, last), -1])
                    max_lengths[i] = get_max_length(max_keys[i])
                tiles = find_near_tiles(length_filter, quad, max_lengths, left, right)
                while tiles:
                    tile = left // TILE + count_trailing_zeros(tiles)
                    tiles &= tiles - np.uint64(1)
                    _store_keys(graph, quad, tile, keys)
                    for i in range(last + 1 - first):
                        _insert_keys(graph, quad[i], tile, keys, i, max_keys, edges.keys, first + i)

    for index in range(start, stop):
        vertex = np.int64(graph.vertices[rows[index]])
        for slot, key in enumerate(edges.keys[index]):
            other = decode_neighbour(key, vertex, graph.is_wide)
            edges.pairs[index, slot] = min(vertex, other) << 32 | max(vertex, other)


@inline
def _store_keys(graph: _Graph, rows: tuple, tile: int, keys: np.ndarray) -> None:
    lengths = compute_four_lengths(graph.points, graph.metric, rows, tile)
    others = load(graph.vertices, tile * TILE, TILE)
    for i in range(4):
        vertex = graph.vertices[np.uint64(rows[i])]
        store(keys, i * TILE, make_keys(lengths[i], vertex, others, graph.is_wide))


@inline
def _insert_keys(
    graph: _Graph,
    row: int,
    tile: int,
    keys: np.ndarray,
    i: int,
    max_keys: np.ndarray,
    lists: np.ndarray,
    list_index: int,
) -> None:
    """Insert the keys from `row`, which is number `i` of four rows, to `tile` into its list."""
    lanes = np.uint64(pack_mask(max_keys[i] >= load(keys, i * TILE, TILE)))
    while lanes:
        lane = count_trailing_zeros(lanes)
        lanes &= lanes - np.uint64(1)
        key = keys[i * TILE + lane]
        column = tile * TILE + lane
        is_new = key > max(graph.bounds[row], graph.bounds[column])
        if is_new and key <= get_bottleneck(graph.bottlenecks, min(row, column), max(row, column)):
            max_keys[i] = min(max_keys[i], _insert_sorted(lists[list_index], key))


@helper
def _insert_sorted(ascending: np.ndarray, key: np.uint64) -> np.uint64:
    """Insert `key` unless it exceeds all keys in `ascending`, and return the last key."""
    index = len(ascending) - 1
    if key < ascending[index]:
        while index and ascending[np.uint64(index - 1)] > key:
            ascending[np.uint64(index)] = ascending[np.uint64(index - 1)]
            index -= 1
        ascending[index] = key
    return ascending[-1]
