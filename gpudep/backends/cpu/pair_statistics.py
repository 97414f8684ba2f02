"""The statistics of all pairs of variables, counted on bit planes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpudep.backends.cpu.binary_pairs import fill_binary_pairs
from gpudep.backends.cpu.count_tables import mask_level
from gpudep.backends.cpu.table_statistics import add_stratum, finalize_pooled, initialize_pooled
from gpudep.backends.types import Codes, Formula, Kind
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import (
    UNROLLED_WIDTH,
    allocate_aligned,
    convert,
    load,
    make_aligned_zeros,
    popcount,
    splat,
    store,
)
from gpudep.runtime.threads import map_parallel, map_ranges


class _SimdPlanes(NamedTuple):
    """Variables in blocks of UNROLLED_WIDTH, one in each SIMD lane.

    A complete variable's last level has no plane: its cells follow from the margins.
    """

    bits: np.ndarray  # (planes, words, lanes)
    totals: np.ndarray  # (planes, strata, lanes)
    first_plane: np.ndarray  # per block
    n_planes: np.ndarray  # per variable
    complete: np.ndarray  # per variable, 1.0 or 0.0
    first_word: np.ndarray  # per stratum
    bounds: np.ndarray


def compute_pair_statistics(
    codes: Codes, bounds: np.ndarray, formula: Formula, start: int, stop: int
) -> np.ndarray:
    planes = _to_planes(Codes(codes.values[start:], codes.levels[start:], codes.n), bounds)
    values = np.empty((stop - start, len(codes.levels) - start))
    count = values.shape[1]
    is_binary = (planes.n_planes[:count] <= 1).all() and planes.complete[:count].all()
    if is_binary and len(bounds) == 2 and formula.kind == Kind.SQUARES:
        fill_binary_pairs(planes.bits, planes.first_plane, bounds[1] - bounds[0], formula, values)
        return values
    # Square tiles keep the planes, and both symmetric halves of the result, in the cache.
    pair_nanoseconds = planes.n_planes.mean() ** 2 * planes.bits.shape[1] / 20 + 5 * len(bounds)
    blocks = np.clip((2e7 / pair_nanoseconds) ** 0.5 // UNROLLED_WIDTH, 1, 256 // UNROLLED_WIDTH)
    size = int(blocks) * UNROLLED_WIDTH
    height, width = values.shape
    tiles = [(top, left) for top in range(0, height, size) for left in range(top, width, size)]
    map_parallel(lambda tile: _fill_tile(planes, formula, *tile, size, values), tiles)
    return values


def _to_planes(codes: Codes, bounds: np.ndarray) -> _SimdPlanes:
    count = len(codes.levels)
    complete = np.zeros(-(-count // UNROLLED_WIDTH) * UNROLLED_WIDTH)
    complete[:count] = codes.values[:, : codes.n].min(axis=1, initial=0) >= 0
    n_planes = np.zeros(len(complete), np.int64)
    n_planes[:count] = np.maximum(codes.levels - complete[:count], 0)
    first_plane = np.concatenate([[0], np.cumsum(n_planes.reshape(-1, UNROLLED_WIDTH).max(axis=1))])
    first_word = np.concatenate([[0], np.cumsum(-(-bounds[1:] // 64) - bounds[:-1] // 64)])
    bits = make_aligned_zeros((first_plane[-1], first_word[-1], UNROLLED_WIDTH), np.uint64)
    totals = make_aligned_zeros((first_plane[-1], len(bounds) - 1, UNROLLED_WIDTH), np.float64)
    planes = _SimdPlanes(bits, totals, first_plane, n_planes, complete, first_word, bounds)
    fill_range = partial(_fill_planes, codes.values, planes)
    map_ranges(fill_range, count, 3 * first_word[-1], step=UNROLLED_WIDTH)
    return planes


@inline
def mask_range(word: int, begin: int, end: int) -> np.uint64:
    """Return the mask of the 64 rows of `word` that are in `begin:end`. At least one must be."""
    ones = ~np.uint64(0)
    below, above = max(0, begin - 64 * word), max(0, 64 * word + 64 - end)
    return (ones << np.uint64(below)) & (ones >> np.uint64(above))


@kernel
def _fill_planes(codes: np.ndarray, planes: _SimdPlanes, start: int, stop: int) -> None:
    for variable in range(start, stop):
        lane = variable % UNROLLED_WIDTH
        for level in range(planes.n_planes[variable]):
            plane = planes.first_plane[variable // UNROLLED_WIDTH] + level
            for k in range(len(planes.bounds) - 1):
                begin, end = planes.bounds[k], planes.bounds[k + 1]
                count = np.uint64(0)
                for index in range(planes.first_word[k], planes.first_word[k + 1]):
                    word = begin // 64 + index - planes.first_word[k]
                    bits = mask_level(codes[variable], word, level) & mask_range(word, begin, end)
                    planes.bits[plane, index, lane] = bits
                    count += popcount(bits)
                planes.totals[plane, k, lane] = count


@inline
def _count_cells(planes: _SimdPlanes, variable: int, block: int, k: int, cells: np.ndarray) -> None:
    """Count the tables of one variable against a block of variables, in stratum k."""
    words, n_strata = planes.bits.shape[1], planes.totals.shape[1]
    row_plane, lane = planes.first_plane[variable // UNROLLED_WIDTH], variable % UNROLLED_WIDTH
    plane = planes.first_plane[block]
    last_row, last_column = planes.n_planes[variable], planes.first_plane[block + 1] - plane
    width = last_column + 1
    has_last_column = load(planes.complete, block * UNROLLED_WIDTH, UNROLLED_WIDTH)

    # The last row starts as the column totals, and each other row is subtracted from it.
    rest = splat(float(planes.bounds[k + 1] - planes.bounds[k]), UNROLLED_WIDTH)
    for c in range(last_column):
        total = load(planes.totals, ((plane + c) * n_strata + k) * UNROLLED_WIDTH, UNROLLED_WIDTH)
        store(cells, (last_row * width + c) * UNROLLED_WIDTH, total)
        rest -= total
    store(cells, (last_row * width + last_column) * UNROLLED_WIDTH, rest * has_last_column)
    for r in range(last_row):
        rest = splat(planes.totals[row_plane + r, k, lane], UNROLLED_WIDTH)
        for c in range(width):
            if c < last_column:
                overlap = splat(np.uint64(0), UNROLLED_WIDTH)
                for w in range(planes.first_word[k], planes.first_word[k + 1]):
                    offset = ((plane + c) * words + w) * UNROLLED_WIDTH
                    mask = planes.bits[np.uint64(row_plane + r), np.uint64(w), np.uint64(lane)]
                    overlap += popcount(load(planes.bits, offset, UNROLLED_WIDTH) & mask)
                count = convert(convert(overlap, np.int32), np.float64)
                rest -= count
            else:
                count = rest * has_last_column
            store(cells, (r * width + c) * UNROLLED_WIDTH, count)
            index = (last_row * width + c) * UNROLLED_WIDTH
            store(cells, index, load(cells, index, UNROLLED_WIDTH) - count)
    if not planes.complete[variable]:
        for c in range(width):
            store(cells, (last_row * width + c) * UNROLLED_WIDTH, splat(0.0, UNROLLED_WIDTH))


@kernel
def _fill_tile(
    planes: _SimdPlanes, formula: Formula, top: int, left: int, size: int, values: np.ndarray
) -> None:
    height, width = values.shape
    cells = allocate_aligned(33 * 33 * UNROLLED_WIDTH, np.float64)
    totals = allocate_aligned(66 * UNROLLED_WIDTH, np.float64)
    results = allocate_aligned(UNROLLED_WIDTH, np.float64)
    for first in range(left, min(left + size, width), UNROLLED_WIDTH):
        block = first // UNROLLED_WIDTH
        columns = planes.first_plane[block + 1] - planes.first_plane[block] + 1
        for i in range(top, min(top + size, height, first + UNROLLED_WIDTH)):
            rows = planes.n_planes[i] + 1
            pooled = initialize_pooled(formula)
            for k in range(len(planes.bounds) - 1):
                _count_cells(planes, i, block, k, cells)
                pooled = add_stratum(formula, cells, rows, columns, totals, pooled)
            store(results, 0, finalize_pooled(formula, pooled))
            for j in range(max(i, first), min(first + UNROLLED_WIDTH, width)):
                values[i, j] = results[j - first]
                if j < height:
                    values[j, i] = results[j - first]
