"""The total order on edges that makes a spanning forest unique, for every algorithm.

An edge's key is 64 bits: its length, rounded to 8 bits of exponent and 24 of fraction, above an
invertible hash of its two vertices. The hash breaks ties and identifies the edge.

Two vertices of a wide graph (see `has_wide_edges`) do not fit in 32 bits. There the hash identifies
an edge among those of one vertex, and edges with equal keys are ordered by their smaller vertex.
"""

from typing import Any

import numpy as np

from gpudep.backends.types import Metric
from gpudep.runtime.jit import array_helper, inline
from gpudep.runtime.simd import (
    NATIVE_SIMD_WIDTH,
    absolute,
    allocate_aligned,
    convert,
    fma,
    load,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
)

TILE = 2 * NATIVE_SIMD_WIDTH  # points per SIMD vector
_LANE_INDICES = np.arange(TILE, dtype=np.uint32)
_FIRST, _SECOND = 0x9E3779B1, 0x85EBCA6B
_INVERSE_FIRST, _INVERSE_SECOND = pow(_FIRST, -1, 2**32), pow(_SECOND, -1, 2**32)
_MIN_EXPONENT = 1023 + 25 - 256  # Lengths are below 2**25.
_MARGIN = 2**20  # Keeps `as_float` finite.
_SIGN = np.int64(-(2**63))


@array_helper
def make_point_tiles(values: np.ndarray, members: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return a set's coordinates as (tiles, variables, TILE)."""
    tiles = (len(order) + TILE - 1) // TILE
    points = allocate_aligned(tiles * len(members) * TILE, np.float64).reshape(tiles, -1, TILE)
    for v, member in enumerate(members):
        for vertex in range(len(order)):
            points[vertex // TILE, v, vertex % TILE] = values[member, np.uint64(order[vertex])]
    return points


@inline
def _hash_word(word: Any) -> Any:
    """Apply a bijection to the low 32 bits of a vector or a scalar."""
    word = (word * _FIRST) & 0xFFFFFFFF
    word = ((word ^ (word >> 16)) * _SECOND) & 0xFFFFFFFF
    return word ^ (word >> 16)


@inline
def _invert_hash(value: Any) -> np.int64:
    word = np.int64(value) & 0xFFFFFFFF
    word = np.int64(np.uint64(word ^ (word >> 16)) * np.uint64(_INVERSE_SECOND)) & 0xFFFFFFFF
    return np.int64(np.uint64(word ^ (word >> 16)) * np.uint64(_INVERSE_FIRST)) & 0xFFFFFFFF


@inline
def make_keys(lengths: Any, vertex: int, others: Any, is_wide: bool) -> Any:
    rounded = ((reinterpret(lengths, np.int64) + 2**27) >> 28) - (_MIN_EXPONENT << 24)
    length = convert(minimum(maximum(rounded, _MARGIN), 2**32 - 1 - _MARGIN), np.uint64)
    if is_wide:
        pair = _hash_word(others) + _hash_word(np.int64(vertex))
    else:
        pair = maximum(others, vertex) << 16 | minimum(others, vertex)
    return length << 32 | convert(_hash_word(pair), np.uint64)


@inline
def get_max_length(key: np.uint64) -> float:
    """Return an upper bound on the length of any edge whose key is at most `key`."""
    rounded = np.int64(key >> np.uint64(32)) + 1
    return reinterpret((rounded + (_MIN_EXPONENT << 24)) << 28, np.float64)


@inline
def as_float(keys: Any) -> Any:
    """Map keys to floats in the same order. Before AVX-512, only floats have a 64-bit minimum."""
    bits = reinterpret(keys, np.int64)
    return reinterpret(select(bits < 0, bits ^ _SIGN, bits ^ -1), np.float64)


@inline
def as_key(value: float) -> np.uint64:
    bits = reinterpret(value, np.int64)
    return np.uint64(~bits if bits < 0 else bits ^ _SIGN)


@inline
def decode_endpoints(key: np.uint64) -> tuple[np.int64, np.int64]:
    """Return the two vertices of the edge with this key, in a graph that is not wide."""
    pair = _invert_hash(key)
    return pair & 0xFFFF, pair >> 16


@inline
def decode_neighbour(key: np.uint64, vertex: int, is_wide: bool) -> np.int64:
    """Return the other endpoint of the edge of `vertex` with this key."""
    if is_wide:
        return _invert_hash(_invert_hash(key) - _hash_word(vertex))
    a, b = decode_endpoints(key)
    return a ^ b ^ vertex


@inline
def _add_difference(metric: int, length: Any, difference: Any) -> Any:
    if metric == Metric.MANHATTAN:
        return length + absolute(difference)
    return fma(difference, difference, length)


@inline
def compute_four_keys(points: np.ndarray, metric: int, vertices: Any, tile: int) -> Any:
    """Return the keys from four vertices to those of a tile, in a graph that is not wide."""
    a, b, c, d = compute_four_lengths(points, metric, vertices, tile)
    others = load(_LANE_INDICES, 0, TILE) + tile * TILE
    return (
        make_keys(a, vertices[0], others, False),
        make_keys(b, vertices[1], others, False),
        make_keys(c, vertices[2], others, False),
        make_keys(d, vertices[3], others, False),
    )


@inline
def compute_four_lengths(points: np.ndarray, metric: int, vertices: Any, tile: int) -> Any:
    """Return the lengths from four points to those of a tile. Four hide the latency of addition."""
    count = points.shape[1]
    p, q, r, s = vertices
    first = tile * count * TILE
    if metric == Metric.PRECOMPUTED:
        a, b = load(points, first + p * TILE, TILE), load(points, first + q * TILE, TILE)
        c, d = load(points, first + r * TILE, TILE), load(points, first + s * TILE, TILE)
    else:
        a = b = c = d = splat(0.0, TILE)
        for v in range(count):
            others = load(points, first + v * TILE, TILE)
            a = _add_difference(metric, a, others - _get_coordinate(points, p, v))
            b = _add_difference(metric, b, others - _get_coordinate(points, q, v))
            c = _add_difference(metric, c, others - _get_coordinate(points, r, v))
            d = _add_difference(metric, d, others - _get_coordinate(points, s, v))
    return a, b, c, d


@inline
def _get_coordinate(points: np.ndarray, vertex: int, variable: int) -> float:
    return points[np.uint64(vertex // TILE), variable, np.uint64(vertex % TILE)]


@inline
def get_four_indices(vertex: int, n: int) -> Any:
    """Return four consecutive indices from `vertex`, clamped below `n`."""
    return vertex, min(vertex + 1, n - 1), min(vertex + 2, n - 1), min(vertex + 3, n - 1)


@inline
def record_edge(edges: np.ndarray, index: int, order: np.ndarray, a: int, b: int) -> None:
    edges[0, index], edges[1, index] = min(order[a], order[b]), max(order[a], order[b])
