"""Null statistics of many pairs of numeric variables.

Under permutation, sorted x is matched with y in a random order, and the inner product of their
centred distances is linear in sorted x. So a draw's coefficients take O(n log n) time for each y,
and each x that is paired with that y takes one dot product.
"""

from functools import partial

import numpy as np

from gpudep.backends.cpu.permutations import apply_thresholds
from gpudep.backends.host.sorted_distances import clear_tree, insert_value
from gpudep.backends.types import DistancePairs, SortedColumns
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.random_stream import derive_stream, draw_below
from gpudep.runtime.simd import allocate_aligned, fma, load, maximum, splat, sqrt, store
from gpudep.runtime.threads import map_ranges

_WIDTH = 32  # draws per SIMD vector, so that the multiply-adds of a dot product are independent


def compute_distance_statistics(
    columns: SortedColumns,
    pairs: DistancePairs,
    draws: range,
    thresholds: np.ndarray | None = None,
) -> np.ndarray:
    block_count = -(-len(draws) // _WIDTH)
    values = np.empty((len(pairs.fixed), block_count * _WIDTH))
    group_bounds = np.flatnonzero(np.diff(pairs.permuted, prepend=-1, append=-1))
    group_count = len(group_bounds) - 1
    fill_blocks = partial(_fill_blocks, columns, pairs, group_bounds, draws.start, values)
    nanoseconds = _WIDTH * columns.values.shape[1] * (10 + 0.1 * len(values) / group_count)
    map_ranges(fill_blocks, group_count * block_count, nanoseconds)
    return apply_thresholds(values[:, : len(draws)], thresholds)


@kernel
def _fill_blocks(
    columns: SortedColumns,
    pairs: DistancePairs,
    group_bounds: np.ndarray,
    first_draw: int,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """A block is `_WIDTH` draws of one group of pairs, which share their permuted variable."""
    row_count = columns.values.shape[1]
    coefficients = allocate_aligned(row_count * _WIDTH, np.float64)
    capacity = row_count * 8 // 7 + 128
    tree = allocate_aligned(capacity, np.int32), allocate_aligned(capacity, np.int64)
    ranks = np.empty(row_count, np.uint32)
    block_count = values.shape[1] // _WIDTH
    for block in range(start, stop):
        group = block // block_count
        first = block % block_count * _WIDTH
        y = pairs.permuted[group_bounds[group]]
        bounds = columns.bounds[y]
        for lane in range(_WIDTH):
            state = derive_stream(pairs.keys[y], first_draw + first + lane)
            _fill_coefficients(columns, y, state, ranks, tree, coefficients[lane:])
        for test in range(group_bounds[group], group_bounds[group + 1]):
            x = columns.floats[pairs.fixed[test]]
            pooled = splat(0.0, _WIDTH)
            for stratum in range(len(bounds) - 1):
                product = splat(0.0, _WIDTH)
                for i in range(np.uint64(bounds[stratum]), np.uint64(bounds[stratum + 1])):
                    product = fma(load(coefficients, np.int64(i) * _WIDTH, _WIDTH), x[i], product)
                if pairs.root:
                    product = sqrt(maximum(product, 0.0))
                pooled += product * pairs.weight[test, stratum]
            store(values[test], first, pooled)


@inline
def _fill_coefficients(
    columns: SortedColumns,
    y: int,
    state: np.uint64,
    ranks: np.ndarray,
    tree: tuple[np.ndarray, np.ndarray],
    coefficients: np.ndarray,
) -> None:
    """Coefficient k is twice the centred distances from y at k to earlier rows, less later ones."""
    counts, totals = tree
    values = columns.values[y]
    sums = columns.sums[y]
    offsets = columns.offsets[y]
    for stratum in range(columns.bounds.shape[1] - 1):
        start = columns.bounds[y, stratum]
        size = columns.bounds[y, stratum + 1] - start
        clear_tree(counts, totals, size)
        offset_balance = 0.0
        for k in range(size):
            ranks[k] = k
            offset_balance -= offsets[np.uint64(start + k)]
        prefix_sum = 0
        for k in range(size):
            state, step = draw_below(state, size - k)
            chosen = np.uint64(k) + step
            rank = np.int64(ranks[chosen])
            ranks[chosen] = ranks[k]
            index = np.uint64(start + rank)
            value = values[index]
            count, below = insert_value(counts, totals, size, rank, value)
            distance_sum = float(value) * (2 * count - k) + float(prefix_sum - 2 * below)
            prefix_sum += value
            offset_balance += 2 * offsets[index]
            centring = offsets[index] * (2 * k - size) + offset_balance
            coefficient = 2 * (2 * distance_sum - sums[index] - centring)
            coefficients[np.uint64((start + k) * _WIDTH)] = coefficient
