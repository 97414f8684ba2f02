"""Lower bounds of squared Euclidean lengths in float32, which rule out most tiles of points.

For centred points, |x - y|²/2 = |x|²/2 + |y|²/2 - x·y. With d variables, rounding the coordinates
and the sums to float32 changes the right side by less than (d + 4) 2⁻²⁴ (|x|² + |y|²), apart from
underflow. The norms are reduced by twice that, so an edge that the filter rejects is too long.
"""

from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cpu.edge_keys import TILE
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.simd import fma, load, make_aligned_zeros, pack_mask

FILTER_WIDTH = 2 * TILE
_UNDERFLOW_MARGIN = 2.0**-100


class LengthFilter(NamedTuple):
    """A filter with no points rejects nothing."""

    points: np.ndarray  # centred float32 (tiles, variables, FILTER_WIDTH), flattened
    half_norms: np.ndarray  # float32: reduced |x|²/2


def make_length_filter(points: np.ndarray, n: int) -> LengthFilter:
    """Convert the first `n` points of `make_point_tiles`."""
    tile_count = -(-n // FILTER_WIDTH)
    result = LengthFilter(
        make_aligned_zeros((tile_count * points.shape[1] * FILTER_WIDTH,), np.float32),
        make_aligned_zeros((tile_count * FILTER_WIDTH,), np.float32),
    )
    if n:
        _fill_filter(points, points.sum(axis=0).sum(axis=1) / n, n, result)
    return result


@kernel
def _fill_filter(points: np.ndarray, centre: np.ndarray, n: int, result: LengthFilter) -> None:
    for point in range(n):
        norm = 0.0
        for v in range(len(centre)):
            value = points[point // TILE, v, point % TILE] - centre[v]
            result.points[_get_offset(point, len(centre)) + np.uint64(v * FILTER_WIDTH)] = value
            norm += value * value
        result.half_norms[point] = norm / 2 * (1 - (len(centre) + 4) * 2.0**-22)


@helper
def find_near_tiles(
    length_filter: LengthFilter, rows: Any, max_lengths: np.ndarray, left: int, right: int
) -> np.uint64:
    """Return a bit for each tile of `left:right` that may be within `max_lengths` of four rows."""
    points, half_norms = length_filter
    all_tiles = (1 << (right - left + TILE - 1) // TILE) - 1
    if not len(points):
        return np.uint64(all_tiles)
    count = len(points) // len(half_norms)
    p = _get_offset(rows[0], count)
    q = _get_offset(rows[1], count)
    r = _get_offset(rows[2], count)
    s = _get_offset(rows[3], count)
    limit_a = _compute_limit(max_lengths[0], half_norms[rows[0]])
    limit_b = _compute_limit(max_lengths[1], half_norms[rows[1]])
    limit_c = _compute_limit(max_lengths[2], half_norms[rows[2]])
    limit_d = _compute_limit(max_lengths[3], half_norms[rows[3]])
    tiles = 0
    for column in range(left, right, FILTER_WIDTH):
        a = b = c = d = load(half_norms, column, FILTER_WIDTH) * -1.0
        for v in range(count):
            others = load(points, column * count + v * FILTER_WIDTH, FILTER_WIDTH)
            index = np.uint64(v * FILTER_WIDTH)
            a = fma(others, points[p + index], a)
            b = fma(others, points[q + index], b)
            c = fma(others, points[r + index], c)
            d = fma(others, points[s + index], d)
        is_near = (a >= limit_a) | (b >= limit_b) | (c >= limit_c) | (d >= limit_d)
        lanes = np.int64(pack_mask(is_near))
        halves = (lanes & (2**TILE - 1) != 0) + 2 * (lanes >> TILE != 0)
        tiles |= halves << (column - left) // TILE
    return np.uint64(tiles & all_tiles)


@inline
def _get_offset(point: int, variable_count: int) -> np.uint64:
    return np.uint64(point // FILTER_WIDTH * variable_count * FILTER_WIDTH + point % FILTER_WIDTH)


@inline
def _compute_limit(max_length: float, half_norm: np.float32) -> np.float32:
    """Return a value that x·y - |y|²/2 reaches if |x - y|² is at most `max_length`."""
    return np.float32(half_norm - max_length / 2 * (1 + 2.0**-20) - _UNDERFLOW_MARGIN)
