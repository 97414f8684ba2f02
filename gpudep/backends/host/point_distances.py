"""Distances between points, one row at a time: read from a table if present, else recomputed.

Both paths are bit-identical, so the memory budget changes no result.
"""

from typing import Any

import numpy as np

from gpudep.backends.host.sorted_distances import add_compensated, compute_row_offset
from gpudep.backends.types import PointDistances
from gpudep.runtime.jit import array_helper, helper, inline, kernel
from gpudep.runtime.simd import SIMD_WIDTH, allocate_aligned, load, splat, store
from gpudep.runtime.threads import map_ranges


def centre_points(
    coordinates: np.ndarray, bounds: np.ndarray, unbiased: bool, tabulate: bool
) -> tuple[PointDistances, np.ndarray]:
    """Also return each stratum's sums of distances, of their squares, and of centred squares."""
    sizes, n = np.diff(bounds), coordinates.shape[1]
    strata = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    row_starts = np.cumsum(sizes[strata]) - sizes[strata]
    table = np.empty(sizes @ sizes if tabulate else 0)
    points = PointDistances(bounds, strata, coordinates, np.zeros(n), unbiased, row_starts, table)
    rows, moments = np.empty((3, n)), np.empty((3, len(sizes)))
    nanoseconds = estimate_row_nanoseconds(points._replace(table=table[:0]))
    map_ranges(lambda *subrange: _compute_row_sums(points, False, *subrange, rows), n, nanoseconds)
    _set_offsets(points, rows[0])
    map_ranges(lambda *subrange: _compute_row_sums(points, True, *subrange, rows), n, nanoseconds)
    sum_strata(rows, bounds, moments)
    return points, moments


def estimate_row_nanoseconds(points: PointDistances) -> float:
    sizes = np.diff(points.bounds)
    per_entry = 0.3 if len(points.table) else 0.7 + len(points.coordinates) / 8
    return float(20 + per_entry * (sizes @ sizes) / sizes.sum())


@helper
def _compute_distances(points: PointDistances, i: int, out: np.ndarray) -> None:
    """Compute the distances from row i to the first `len(out)` rows of its stratum."""
    start = points.bounds[points.strata[i]]
    for j in range(len(out)):
        out[j] = 0.0
    for axis in range(len(points.coordinates)):
        value, others = points.coordinates[axis, i], points.coordinates[axis][start:]
        for j in range(len(out)):
            out[j] += (others[j] - value) * (others[j] - value)
    for j in range(len(out)):
        out[j] = np.sqrt(out[j])


@helper
def _centre_row(points: PointDistances, i: int, distances: np.ndarray) -> None:
    start = points.bounds[points.strata[i]]
    value, others = points.offsets[i], points.offsets[start:]
    for j in range(len(distances)):
        distances[j] -= value + others[j]
    if points.unbiased:
        distances[i - start] = 0.0


@array_helper
def _get_centred_row(
    points: PointDistances, i: int, length: int, scratch: np.ndarray
) -> np.ndarray:
    if len(points.table):
        return points.table[points.row_starts[i] : points.row_starts[i] + length]
    row = scratch[:length]
    _compute_distances(points, i, row)
    _centre_row(points, i, row)
    return row


@inline
def sum_lanes(lanes: Any, scratch: np.ndarray) -> float:
    store(scratch, 0, lanes)
    total = 0.0
    for lane in range(SIMD_WIDTH):
        total += scratch[lane]
    return total


@inline
def _compute_dot(left: np.ndarray, right: np.ndarray, length: int, scratch: np.ndarray) -> float:
    """Add in the order of the CUDA kernel: SIMD_WIDTH partial sums, then the remainder."""
    lanes, simd_length = splat(0.0, SIMD_WIDTH), length - length % SIMD_WIDTH
    for j in range(0, simd_length, SIMD_WIDTH):
        lanes += load(left, j, SIMD_WIDTH) * load(right, j, SIMD_WIDTH)
    total = sum_lanes(lanes, scratch)
    for j in range(simd_length, length):
        total += left[j] * right[j]
    return total


@kernel
def _compute_row_sums(
    points: PointDistances, centred: bool, start: int, stop: int, rows: np.ndarray
) -> None:
    """The first pass fills `rows[:2]` and tabulates. The second centres and fills `rows[2]`."""
    n = len(points.strata)
    row_buffer, ones, scratch = np.empty(n), np.ones(n), np.empty(SIMD_WIDTH)
    for i in range(start, stop):
        size = points.bounds[points.strata[i] + 1] - points.bounds[points.strata[i]]
        row = (points.table[points.row_starts[i] :] if len(points.table) else row_buffer)[:size]
        if not (centred and len(points.table)):
            _compute_distances(points, i, row)
        if centred:
            _centre_row(points, i, row)
        else:
            rows[0, i] = _compute_dot(row, ones, size, scratch)
        rows[1 + centred, i] = _compute_dot(row, row, size, scratch)


@kernel
def _set_offsets(points: PointDistances, sums: np.ndarray) -> None:
    for stratum in range(len(points.bounds) - 1):
        start, stop = points.bounds[stratum], points.bounds[stratum + 1]
        total = _sum_compensated(sums[start:stop])
        for i in range(start, stop):
            points.offsets[i] = compute_row_offset(sums[i], total, stop - start, points.unbiased)


@kernel
def compute_row_products(
    fixed: PointDistances,
    permuted: PointDistances,
    order: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute each row's term of the product: its diagonal, plus twice the entries before it."""
    n = order.shape[1]
    scratch, gathered = np.empty(SIMD_WIDTH), allocate_aligned(n, np.float64)
    fixed_buffer, permuted_buffer = np.empty(n), np.empty(n)
    for i in range(start, stop):
        first, last = fixed.bounds[fixed.strata[i]], fixed.bounds[fixed.strata[i] + 1]
        diagonal = i - first
        left = _get_centred_row(fixed, i, diagonal + 1, fixed_buffer)
        for draw in range(len(order)):
            permutation = order[draw][first:]
            row = np.int64(permutation[diagonal])
            right = _get_centred_row(permuted, row, last - first, permuted_buffer)
            for j in range(diagonal + 1):
                gathered[j] = right[np.uint32(permutation[j] - first)]
            rows[draw, i] = 2 * _compute_dot(left, gathered, diagonal, scratch)
            rows[draw, i] += left[diagonal] * gathered[diagonal]


@inline
def _sum_compensated(terms: np.ndarray) -> float:
    total, error = 0.0, 0.0
    for term in terms:
        total, error = add_compensated(total, error, term)
    return total + error


@kernel
def sum_strata(rows: np.ndarray, bounds: np.ndarray, totals: np.ndarray) -> None:
    for index in range(len(rows)):
        for stratum in range(len(bounds) - 1):
            start, stop = bounds[stratum], bounds[stratum + 1]
            totals[index, stratum] = _sum_compensated(rows[index][start:stop])
