"""Each group's sums of integer variables in a block of permutations, for WIDTH variables at once.

The variables are a flat int32 array of (rows + 1, WIDTH), whose last row is zero.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cpu.permutations import CpuPermutations
from gpudep.runtime.jit import borrowing_kernel, inline
from gpudep.runtime.simd import load, splat, store
from gpudep.runtime.threads import map_ranges

WIDTH = 16  # variables per SIMD vector: one cache line for each row
_UNROLLED_ROWS = 4


class GroupRows(NamedTuple):
    """The rows of each group in each draw. The largest group has none: its sum is the remainder."""

    offsets: np.ndarray  # uint32 (draws, entries): row * WIDTH, padded with the row after the last
    bounds: np.ndarray  # of each group's entries
    inverse_sizes: np.ndarray
    largest: int


def list_group_rows(permutations: CpuPermutations) -> GroupRows:
    _, bounds, n_groups = permutations.design
    sizes = np.diff(bounds).reshape(-1, n_groups).sum(axis=0)
    largest = int(sizes.argmax())
    lengths = np.where(np.arange(n_groups) == largest, 0, sizes + -sizes % _UNROLLED_ROWS)
    n_draws, n = permutations.order.shape
    offsets = np.full((n_draws, lengths.sum()), n * WIDTH, np.uint32)
    lists = GroupRows(offsets, np.cumsum([0, *lengths]), 1.0 / sizes, largest)
    map_ranges(partial(_fill_offsets, permutations, lists), n_draws, offsets.shape[1])
    return lists


@borrowing_kernel
def _fill_offsets(permutations: CpuPermutations, lists: GroupRows, start: int, stop: int) -> None:
    bounds, n_groups = permutations.design.bounds, permutations.design.n_groups
    for draw in range(start, stop):
        for g in range(n_groups):
            index = np.uint64(lists.bounds[g])
            for cell in range(g, len(bounds) - 1 if g != lists.largest else 0, n_groups):
                for row in permutations.order[draw, bounds[cell] : bounds[cell + 1]]:
                    lists.offsets[draw, index] = row * WIDTH
                    index += np.uint64(1)


@inline
def _sum_rows(rows: np.ndarray, offsets: np.ndarray, begin: int, end: int) -> Any:
    """Use two accumulators, so that consecutive additions are independent."""
    even = odd = splat(np.int32(0), WIDTH)
    while begin < end:
        for pair in range(0, _UNROLLED_ROWS, 2):
            even += load(rows, offsets[np.uint64(begin + pair)], WIDTH)
            odd += load(rows, offsets[np.uint64(begin + pair + 1)], WIDTH)
        begin += _UNROLLED_ROWS
    return even + odd


@inline
def sum_all_rows(rows: np.ndarray) -> Any:
    total = splat(np.int32(0), WIDTH)
    for offset in range(0, len(rows), WIDTH):
        total += load(rows, offset, WIDTH)
    return total


@inline
def sum_groups(
    rows: np.ndarray, grand_total: Any, lists: GroupRows, draw: int, sums: np.ndarray
) -> None:
    """Fill `sums`, which is a flat (groups, WIDTH)."""
    rest, offsets = grand_total, lists.offsets[np.uint64(draw)]
    for g in range(len(lists.inverse_sizes)):
        total = _sum_rows(rows, offsets, lists.bounds[g], lists.bounds[g + 1])
        store(sums, g * WIDTH, total)
        rest -= total
    store(sums, lists.largest * WIDTH, rest)
