"""Many features tested against the same permutations of a target."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cpu.bitsliced_counter import LIST_PADDING, allocate_digits, count_bitsliced
from gpudep.backends.cpu.count_tables import mask_level
from gpudep.backends.cpu.pair_statistics import mask_range
from gpudep.backends.cpu.permutations import CpuPermutations
from gpudep.backends.host.discrepancy import (
    compute_cell_term,
    compute_stratum_value,
    get_pool_identity,
    pool_values,
)
from gpudep.backends.host.max_t_scores import compute_score, find_cutoff
from gpudep.backends.types import DRAWS_PER_SLICE, Codes, Formula, Kind
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.simd import (
    UNROLLED_WIDTH,
    allocate_aligned,
    convert,
    count_trailing_zeros,
    load,
    pack_mask,
    popcount,
    splat,
    store,
)
from gpudep.runtime.threads import map_ranges

_SLICE = DRAWS_PER_SLICE
_FEATURES_PER_REFRESH = 64  # of the lower bound on the maxima; a stale one only costs time
# For each byte, the indices of its set bits, and then those of the others.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, stable=True).astype(np.uint32)


class _RowLists(NamedTuple):
    """One stratum of one feature. The missing rows are listed as one more level."""

    rows: np.ndarray  # the padded rows of each level except the modal one, concatenated
    offsets: np.ndarray  # where each level's rows start
    level_totals: np.ndarray
    group_totals: np.ndarray  # of the complete rows


def screen_permutations(
    features: Codes,
    permutations: CpuPermutations,
    formula: Formula,
    weight: np.ndarray,
    shift: np.ndarray,
    threshold: np.ndarray,
    coefficients: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    design, n_draws = permutations.design, len(permutations.order)
    group_of_row = np.empty(features.n, np.int64)
    cells = np.arange(len(design.bounds) - 1)
    group_of_row[design.order] = np.repeat(cells % design.n_groups, np.diff(design.bounds))
    exceedances = np.zeros(len(threshold), np.int64)

    def screen_range(start: int, stop: int) -> np.ndarray:
        chunk = slice(start, stop)
        codes = Codes(features.values[chunk], features.levels[chunk], features.n)
        parameters = (a[chunk] for a in (weight, shift, threshold, coefficients, exceedances))
        return _screen_features(codes, permutations, group_of_row, formula, *parameters)

    per_draw = features.n * design.n_groups / 1500 + features.levels.mean() * len(cells) / 4
    maxima = map_ranges(screen_range, len(threshold), per_draw * max(n_draws, _SLICE))
    return exceedances, np.max(maxima, axis=0)


@inline
def _list_rows(codes: np.ndarray, level: int, begin: int, end: int, rows: np.ndarray) -> None:
    index = np.uint64(0)
    for word in range(begin >> 6, (end + 63) >> 6):
        bits = mask_level(codes, word, level) & mask_range(word, begin, end)
        # Writing past the last row costs less than a branch for each.
        count = popcount(bits)
        if count > 8:
            for first in range(64 * word, 64 * word + 64, 8):
                byte, bits = bits & np.uint64(255), bits >> np.uint64(8)
                store(rows, index, load(_SET_BITS, byte * np.uint64(8), 8) + first)
                index += popcount(byte)
        elif count:
            for i in range(8):
                rows[index + np.uint64(i)] = 64 * word + count_trailing_zeros(bits)
                bits &= bits - np.uint64(1)
            index += count


@helper
def _make_lists(
    codes: np.ndarray, levels: int, bounds: np.ndarray, group_of_row: np.ndarray, lists: _RowLists
) -> int:
    """Fill `lists` for the stratum whose groups start at `bounds`. Return its modal level."""
    begin, end = bounds[0], bounds[-1]
    mode, totals = 0, lists.level_totals
    totals[levels] = end - begin
    for level in range(levels):
        count = np.uint64(0)
        for word in range(begin >> 6, (end + 63) >> 6):
            count += popcount(mask_level(codes, word, level) & mask_range(word, begin, end))
        totals[level] = count
        totals[levels] -= totals[level]
        if totals[level] > totals[mode]:
            mode = level
    for level in range(levels + 1):
        size = 0 if level == mode else totals[level]
        rows = lists.rows[lists.offsets[level] :]
        padded = (size + LIST_PADDING - 1) // LIST_PADDING * LIST_PADDING
        if size:
            _list_rows(codes, level if level < levels else -1, begin, end, rows)
        for i in range(size, padded):
            rows[i] = len(group_of_row)
        lists.offsets[level + 1] = lists.offsets[level] + padded
    for group in range(len(bounds) - 1):
        lists.group_totals[group] = bounds[group + 1] - bounds[group]
    for i in range(totals[levels]):
        lists.group_totals[group_of_row[lists.rows[lists.offsets[levels] + i]]] -= 1
    return mode


@helper
def _count_cells(
    planes: np.ndarray,
    bounds: np.ndarray,
    lists: _RowLists,
    levels: int,
    mode: int,
    digits: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill `cells` (levels + 1, groups, draws). The margins determine one level and one group."""
    last = len(bounds) - 2
    for group in range(last + 1):
        for draw in range(_SLICE):
            cells[mode, group, draw] = bounds[group + 1] - bounds[group]
    for level in range(levels + 1):
        if level == mode or not lists.level_totals[level]:
            continue
        rows, rest = lists.rows[lists.offsets[level] : lists.offsets[level + 1]], cells[level, last]
        for draw in range(_SLICE):
            rest[draw] = lists.level_totals[level]
        for group in range(last):
            count_bitsliced(planes[group], None, rows, None, digits, cells[level, group])
            _subtract_counts(rest, cells[level, group])
        for group in range(last + 1):
            _subtract_counts(cells[mode, group], cells[level, group])


@inline
def _subtract_counts(counts: np.ndarray, subtrahend: np.ndarray) -> None:
    for draw in range(0, _SLICE, 16):
        store(counts, draw, load(counts, draw, 16) - load(subtrahend, draw, 16))


@helper
def _skip_missing(
    codes: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    group_totals: np.ndarray,
    missing: int,
    cells: np.ndarray,
) -> None:
    """Move each group boundary until it follows the observed number of complete rows."""
    for draw in range(len(order)):
        deficit = 0
        for group in range(len(bounds) - 2):
            assigned = bounds[group + 1] - bounds[group] - cells[missing, group, draw]
            deficit += group_totals[group] - assigned
            step = 1 if deficit > 0 else -1
            position, remaining = bounds[group + 1] - (deficit < 0), abs(deficit)
            while remaining:
                level = codes[order[draw, np.uint64(position)]]
                position += step
                if level >= 0:
                    cells[np.uint64(level), group, draw] += step
                    cells[np.uint64(level), group + 1, draw] -= step
                    remaining -= 1


@helper
def _pool_stratum(
    formula: Formula,
    cells: np.ndarray,
    lists: _RowLists,
    levels: int,
    n: float,
    affine: tuple[float, float],
    values: np.ndarray,
    squares: np.ndarray,
) -> None:
    # Two groups' residuals are opposite, so their squares are bit-identical.
    symmetric = formula.kind == Kind.SQUARES and cells.shape[1] == 2
    for draw in range(0, _SLICE, UNROLLED_WIDTH):
        discrepancy = splat(0.0, UNROLLED_WIDTH)
        for level in range(levels):
            for group in range(cells.shape[1] - symmetric):
                product = float(lists.level_totals[level] * lists.group_totals[group])
                if product:
                    index = (level * cells.shape[1] + group) * _SLICE + draw
                    count = convert(load(cells, index, UNROLLED_WIDTH), np.float64)
                    term = compute_cell_term(formula.kind, count, product, n)
                    discrepancy += term
                    if symmetric:
                        discrepancy += term
        value = compute_stratum_value(formula, discrepancy, *affine)
        store(values, draw, pool_values(formula, load(values, draw, UNROLLED_WIDTH), value))
        if len(squares):
            pooled = load(squares, draw, UNROLLED_WIDTH)
            store(squares, draw, pool_values(formula, pooled, value * value))


@helper
def _update_maxima(
    values: np.ndarray,
    is_root: bool,
    coefficients: np.ndarray,
    min_maximum: float,
    maxima: np.ndarray,
) -> None:
    """Score `values`, or their squares if `is_root`, where that may raise a draw's maximum."""
    cutoff = find_cutoff(min_maximum, coefficients)
    for first in range(0, len(maxima), UNROLLED_WIDTH):
        block = load(values, first, UNROLLED_WIDTH)
        candidates = pack_mask((block * block if is_root else block) >= cutoff)
        while candidates:
            draw = first + np.int64(count_trailing_zeros(candidates))
            value = values[draw] * values[draw] if is_root else values[draw]
            if value >= find_cutoff(maxima[draw], coefficients):
                maxima[draw] = max(maxima[draw], compute_score(value, coefficients))
            candidates &= candidates - np.uint64(1)


@kernel
def _screen_features(
    features: Codes,
    permutations: CpuPermutations,
    group_of_row: np.ndarray,
    formula: Formula,
    weight: np.ndarray,
    shift: np.ndarray,
    threshold: np.ndarray,
    coefficients: np.ndarray,
    exceedances: np.ndarray,
) -> np.ndarray:
    groups = permutations.design.n_groups
    n_draws, slices = len(permutations.order), len(permutations.planes)
    max_levels = 1
    for levels in features.levels:
        max_levels = max(max_levels, levels + 1)
    lists = _RowLists(
        np.empty(features.n + (max_levels + 1) * LIST_PADDING, np.uint32),
        np.zeros(max_levels + 1, np.int64),
        np.zeros(max_levels, np.int64),
        np.zeros(groups, np.int64),
    )
    cells = allocate_aligned(max_levels * groups * _SLICE, np.int32).reshape(-1, groups, _SLICE)
    digits = allocate_digits()
    values = allocate_aligned(slices * _SLICE, np.float64)
    maxima = np.full(slices * _SLICE, -np.inf)
    maxima[n_draws:] = np.inf  # Padding is never scored.
    # With one stratum, the pooled squares are the squares of `values`.
    pools_squares = formula.root and weight.shape[1] > 1
    squares = allocate_aligned(slices * _SLICE, np.float64)[: slices * _SLICE * pools_squares]

    min_maximum = -np.inf
    for f in range(len(threshold)):
        if f % _FEATURES_PER_REFRESH == 1:
            min_maximum = np.inf
            for score in maxima:
                min_maximum = min(min_maximum, score)
        codes, levels, tested = features.values[f], features.levels[f], False
        for draw in range(len(values)):
            values[draw] = get_pool_identity(formula)
        for draw in range(len(squares)):
            squares[draw] = 0.0
        for k in range(weight.shape[1]):
            if np.isnan(weight[f, k]):
                continue
            tested = True
            bounds = permutations.design.bounds[k * groups : (k + 1) * groups + 1]
            mode = _make_lists(codes, levels, bounds, group_of_row, lists)
            n = float(bounds[-1] - bounds[0] - lists.level_totals[levels])
            for s in range(slices):
                _count_cells(permutations.planes[s], bounds, lists, levels, mode, digits, cells)
                if lists.level_totals[levels]:
                    order = permutations.order[s * _SLICE : (s + 1) * _SLICE]
                    _skip_missing(codes, order, bounds, lists.group_totals, levels, cells)
                affine = weight[f, k], shift[f, k]
                pooled = values[s * _SLICE :], squares[s * _SLICE :]
                _pool_stratum(formula, cells, lists, levels, n, affine, *pooled)
        if tested:
            count = 0
            cutoff = threshold[f]
            for draw in range(n_draws):
                count += values[draw] >= cutoff
            if pools_squares:
                _update_maxima(squares, False, coefficients[f], min_maximum, maxima)
            else:
                _update_maxima(values, formula.root, coefficients[f], min_maximum, maxima)
            exceedances[f] = count
    return maxima[:n_draws]
