"""Counting the occupied cells of a family's table."""

from typing import Any, NamedTuple

import numpy as np

from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    load,
    make_aligned_zeros,
    pack_mask,
    popcount,
    reduce_sum,
    splat,
    store,
)

_MAX_PLANES = 24  # Of one variable.
_MAX_PLANE_CELLS = 1000  # Larger tables take fewer steps row by row.

CELL = np.dtype([("configuration", np.uint32), ("level", np.uint32), ("count", np.uint32)])


class PackedColumns(NamedTuple):
    """Complete data, as codes and as bit planes."""

    codes: np.ndarray  # [variable, row]
    levels: np.ndarray
    planes: np.ndarray  # A bit for each row. Plane 0 has them all; then one for each level.
    first_plane: np.ndarray  # Of each variable; 0 if it has none.


class FamilyTable(NamedTuple):
    """A family's counts. A configuration is a combination of the parents' levels."""

    cells: np.ndarray
    totals: np.ndarray  # [configuration]
    parent_levels: np.ndarray  # [configuration, parent]


class CountBuffers(NamedTuple):
    """Scratch buffers for counting."""

    masks: np.ndarray  # Planes of the rows that agree with the first few parents' levels.
    cursor: np.ndarray  # The level that each parent takes next.
    row_bins: np.ndarray  # Of each row in `bins`.
    first_rows: np.ndarray  # Of each occupied bin.
    bins: np.ndarray  # Zero between uses.


def pack_columns(codes: np.ndarray, levels: np.ndarray) -> PackedColumns:
    counts = np.where(levels <= _MAX_PLANES, levels, 0)
    first_plane = np.where(counts > 0, 1 + counts.cumsum() - counts, 0)
    rows = codes.shape[1]
    planes = make_aligned_zeros(
        (1 + counts.sum(), -(-rows // (64 * SIMD_WIDTH)) * SIMD_WIDTH), np.uint64
    )
    octets = planes.view(np.uint8)[:, : -(-rows // 8)]
    octets[0] = np.packbits(np.ones(rows, bool))
    for level in range(counts.max()):
        has_level = counts > level
        octets[first_plane[has_level] + level] = np.packbits(codes[has_level] == level, axis=1)
    return PackedColumns(np.ascontiguousarray(codes, np.uint16), levels, planes, first_plane)


def allocate_table(columns: PackedColumns, max_parents: int) -> FamilyTable:
    size = columns.codes.shape[1] + SIMD_WIDTH  # The last vector of totals may reach past the end.
    parent_levels = np.empty((size, max_parents), np.uint16)
    return FamilyTable(np.empty(size, CELL), np.empty(size, np.uint32), parent_levels)


def allocate_counter(columns: PackedColumns, max_parents: int) -> CountBuffers:
    rows = columns.codes.shape[1]
    return CountBuffers(
        masks=make_aligned_zeros((max_parents + 1, columns.planes.shape[1]), np.uint64),
        cursor=np.zeros(max_parents + 1, np.int64),
        row_bins=np.empty(rows, np.uint32),
        first_rows=np.empty(rows + 1, np.uint32),
        bins=np.zeros(max(2**16, 2 * rows * int(columns.levels.max())), np.uint32),
    )


@helper
def count_family(
    columns: PackedColumns,
    counter: CountBuffers,
    scratch: FamilyTable,
    child: int,
    parents: np.ndarray,
) -> FamilyTable:
    """Return the occupied cells and configurations, as a view of `scratch`."""
    size = float(columns.levels[child])
    has_planes = columns.first_plane[child] > 0
    for parent in parents:
        size *= columns.levels[parent]
        has_planes &= columns.first_plane[parent] > 0
    if has_planes and size <= _MAX_PLANE_CELLS:
        cells, configurations = _count_planes(columns, counter, scratch, child, parents)
    else:
        bits = _assign_bins(columns, counter, child, parents)
        cells, configurations = _count_bins(columns, counter, scratch, child, parents, bits)
    return FamilyTable(
        scratch.cells[:cells], scratch.totals[:configurations], scratch.parent_levels
    )


@helper
def _count_planes(
    columns: PackedColumns,
    counter: CountBuffers,
    table: FamilyTable,
    child: int,
    parents: np.ndarray,
) -> tuple[int, int]:
    """Traverse the tree of the parents' levels, skipping empty branches."""
    planes, masks, cursor = columns.planes, counter.masks, counter.cursor
    for word in range(0, planes.shape[1], SIMD_WIDTH):
        store(masks, word, load(planes, word, SIMD_WIDTH))
    cells = configurations = cursor[0] = 0
    depth: Any = np.int64(0)
    while depth >= 0:
        if depth == len(parents):
            rows = 0
            for level in range(columns.levels[child]):
                count = _count_overlap(masks, depth, planes, columns.first_plane[child] + level)
                cell = table.cells[cells]
                cell.configuration, cell.level, cell.count = configurations, level, count
                cells += count > 0
                rows += count
            table.totals[configurations] = rows
            for slot in range(depth):
                table.parent_levels[configurations, slot] = cursor[slot] - 1
            configurations += 1
            depth -= 1
        elif cursor[depth] == columns.levels[parents[depth]]:
            depth -= 1
        else:
            plane = columns.first_plane[parents[depth]] + cursor[depth]
            cursor[depth] += 1
            if _intersect_mask(masks, depth, planes, plane):
                depth += 1
                cursor[depth] = 0
    return cells, configurations


@inline
def _count_overlap(masks: np.ndarray, mask: int, planes: np.ndarray, plane: int) -> Any:
    words = planes.shape[1]
    counts = splat(np.uint64(0), SIMD_WIDTH)
    for word in range(0, words, SIMD_WIDTH):
        left = load(masks, mask * words + word, SIMD_WIDTH)
        counts += popcount(left & load(planes, plane * words + word, SIMD_WIDTH))
    return np.int64(reduce_sum(counts))


@inline
def _intersect_mask(masks: np.ndarray, mask: int, planes: np.ndarray, plane: int) -> bool:
    """Set the next mask to `mask` & `plane`. Return whether any row remains."""
    words = planes.shape[1]
    seen = splat(np.uint64(0), SIMD_WIDTH)
    for word in range(0, words, SIMD_WIDTH):
        both = load(masks, mask * words + word, SIMD_WIDTH) & load(
            planes, plane * words + word, SIMD_WIDTH
        )
        store(masks, (mask + 1) * words + word, both)
        seen |= both
    return pack_mask(seen > 0) != 0


@helper
def _assign_bins(
    columns: PackedColumns, counter: CountBuffers, child: int, parents: np.ndarray
) -> int:
    """Compute each row's bin index. Return the number of low bits that hold the child's level."""
    row_bins = counter.row_bins
    bits = 0
    size = 1
    while 1 << bits < columns.levels[child]:
        bits += 1
    for row in range(len(row_bins)):
        row_bins[row] = 0
    for depth in range(len(parents) + 1):
        variable = parents[depth] if depth < len(parents) else child
        width = columns.levels[variable] if depth < len(parents) else 1 << bits
        if size * width > len(counter.bins):
            size = _renumber_bins(counter)
        size *= width
        codes = columns.codes[variable]
        for row in range(len(row_bins)):
            row_bins[row] = row_bins[row] * np.uint32(width) + codes[row]
    return bits


@inline
def _renumber_bins(counter: CountBuffers) -> int:
    """Number the occupied bins from 0, so that no product of levels can overflow."""
    row_bins, bins, occupied = counter.row_bins, counter.bins, counter.first_rows
    size = 0
    for row in range(len(row_bins)):
        index = row_bins[row]
        if bins[index] == 0:
            occupied[size] = index
            size += 1
            bins[index] = size
        row_bins[row] = bins[index] - 1
    for index in occupied[:size]:
        bins[index] = 0
    return size


@helper
def _count_bins(
    columns: PackedColumns,
    counter: CountBuffers,
    table: FamilyTable,
    child: int,
    parents: np.ndarray,
    bits: int,
) -> tuple[int, int]:
    row_bins, first_rows, bins = counter.row_bins, counter.first_rows, counter.bins
    occupied = np.uint64(0)
    for row in range(len(row_bins)):
        count = bins[row_bins[row]]
        bins[row_bins[row]] = count + 1
        first_rows[occupied] = row
        occupied += np.uint64(count == 0)

    cells: Any = np.int64(occupied)
    for number, row in enumerate(first_rows[:cells]):
        cell = table.cells[number]
        cell.level, cell.count = row_bins[row] & ((1 << bits) - 1), bins[row_bins[row]]
        bins[row_bins[row]] = 0

    configurations = 0  # A bin now holds a configuration's number, from 1.
    for number, row in enumerate(first_rows[:cells]):
        index = row_bins[row] >> bits
        cell = table.cells[number]
        if bins[index] == 0:
            table.totals[configurations] = 0
            for slot, parent in enumerate(parents):
                table.parent_levels[configurations, slot] = columns.codes[parent, row]
            configurations += 1
            bins[index] = configurations
        cell.configuration = bins[index] - 1
        table.totals[cell.configuration] += cell.count
    for row in first_rows[:cells]:
        bins[row_bins[row] >> bits] = 0
    return cells, configurations
