"""Sums over the strata of conditional tests, from which χ² and G tests get their p-values.

A row of `variables` lists the given variables, -1 in unused entries, and last the tested pair.
kernels/sum_strata.cu rounds in the same order as `sum_dense_strata`.
"""

from typing import Any

import numpy as np

from gpudep.backends.host.discrepancy import compute_cell_term
from gpudep.backends.types import MAX_SUMMED_LEVELS, Codes, Kind, StratumSum
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.threads import map_ranges

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@inline
def compute_pearson_factors(margin: np.ndarray, levels: int, n: float) -> tuple[float, float]:
    """Return a margin's factors in the quadratic and the linear part of the variance of χ².

    `levels` counts the positive totals. The variance is Haldane's, in the form of Dawson.
    """
    unevenness = 0.0
    for total in margin:
        if total > 0:
            unevenness += (n - levels * total) ** 2 / (n * total)
    quadratic = (levels - 1) * (n - levels) / (n - 1) - unevenness / max(n - 2, 1.0)
    return n * quadratic if quadratic > 1e-12 else 0.0, n * unevenness


@kernel
def sum_dense_strata(
    counts: np.ndarray, offsets: np.ndarray, shapes: np.ndarray, kind: int, sums: np.ndarray
) -> None:
    """Add to row t of `sums` the terms of table t, whose strata have the shape `shapes[t]`."""
    totals = np.empty((2, MAX_SUMMED_LEVELS), np.int64)
    _add_tables(counts, offsets, shapes, kind, totals, sums)


@helper
def _add_tables(
    counts: Any, offsets: Any, shapes: Any, kind: int, totals: np.ndarray, sums: np.ndarray
) -> None:
    for test in range(len(sums)):
        rows, columns = totals[0, : shapes[test, 0]], totals[1, : shapes[test, 1]]
        area = len(rows) * len(columns)
        for start in range(offsets[test], offsets[test + 1], max(area, 1)):
            _add_stratum(counts[start : start + area], rows, columns, kind, sums[test])


def sum_sparse_strata(codes: Codes, variables: np.ndarray, kind: int) -> np.ndarray:
    """Return `Backend.sum_strata` for any number of strata, by visiting those that occur."""
    sums = np.zeros((len(variables), len(StratumSum)))

    def fill_range(start: int, stop: int) -> None:
        _sum_occurring_strata(codes, variables[start:stop], kind, sums[start:stop])

    map_ranges(fill_range, len(variables), codes.n * (10 + variables.shape[1]))
    return sums


@kernel
def _sum_occurring_strata(codes: Codes, variables: np.ndarray, kind: int, sums: np.ndarray) -> None:
    n = codes.n
    slot_count = 64
    while slot_count < 2 * n:
        slot_count *= 2
    slots = np.empty(slot_count, np.int32)
    strata, keys = np.empty(n, np.int64), np.empty(n, np.int64)
    first_rows, next_rows = np.empty(n, np.int32), np.empty(n, np.int32)
    table = np.empty(MAX_SUMMED_LEVELS**2, np.int32)
    totals = np.empty((2, MAX_SUMMED_LEVELS), np.int64)
    for test in range(len(variables)):
        stratum_count = _number_strata(codes, variables[test, :-2], strata, keys, slots)
        y, x = variables[test, -2], variables[test, -1]
        y_codes, x_codes = codes.values[y], codes.values[x]
        first_rows[:stratum_count] = -1
        for row in range(n):  # Each stratum becomes a linked list of its complete rows.
            if (strata[row] | y_codes[row] | x_codes[row]) >= 0:
                next_rows[row] = first_rows[strata[row]]
                first_rows[strata[row]] = row
        rows, columns = totals[0, : codes.levels[y]], totals[1, : codes.levels[x]]
        cells, test_sums = table[: len(rows) * len(columns)], sums[test]
        for row in first_rows[:stratum_count]:
            if row < 0 or next_rows[row] < 0:
                test_sums[StratumSum.SIZE.value] += row >= 0
                continue
            for cell in range(len(cells)):
                cells[cell] = 0
            while row >= 0:
                cells[y_codes[row] * len(columns) + x_codes[row]] += 1
                row = next_rows[row]
            _add_stratum(cells, rows, columns, kind, test_sums)


@helper
def _number_strata(
    codes: Codes, given: np.ndarray, strata: np.ndarray, keys: np.ndarray, slots: np.ndarray
) -> int:
    """Write each row's stratum, negative if it is incomplete. Return the number of strata."""
    for row in range(len(strata)):
        strata[row] = 0
    size = 1
    for variable in given:
        if variable >= 0:
            values, levels = codes.values[variable], max(codes.levels[variable], 1)
            if size > 2**62 // levels:
                size = _renumber_keys(strata, keys, slots)
            size *= levels
            for row in range(len(strata)):
                is_complete = (strata[row] | values[row]) >= 0
                strata[row] = strata[row] * levels + values[row] if is_complete else -1
    return _renumber_keys(strata, keys, slots)


@helper
def _renumber_keys(strata: np.ndarray, keys: np.ndarray, slots: np.ndarray) -> int:
    """Number the non-negative values of `strata` by first appearance, with a hash table."""
    for slot in range(len(slots)):
        slots[slot] = -1
    key_count = 0
    mask = np.uint64(len(slots) - 1)
    for row in range(len(strata)):
        key = strata[row]
        if key >= 0:
            probe = (np.uint64(key) * _HASH_MULTIPLIER >> np.uint64(32)) & mask
            while slots[probe] >= 0 and keys[np.uint32(slots[probe])] != key:
                probe = (probe + np.uint64(1)) & mask
            if slots[probe] < 0:
                slots[probe], keys[key_count] = key_count, key
                key_count += 1
            strata[row] = slots[probe]
    return key_count


@inline
def _add_stratum(
    cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, kind: int, sums: np.ndarray
) -> None:
    """Add one stratum's terms to `sums`. `rows` and `columns` are scratch for its margins."""
    size = row_count = column_count = 0
    width = np.uint64(len(columns))
    for column in range(width):
        columns[column] = 0
    for row in range(np.uint64(len(rows))):
        total = 0
        for column in range(width):
            total += cells[row * width + column]
            columns[column] += cells[row * width + column]
        rows[row] = total
        size += total
        row_count += total > 0
    sums[StratumSum.SIZE.value] += size
    for total in columns:
        column_count += total > 0
    if row_count < 2 or column_count < 2:
        return
    n = float(size)
    discrepancy = 0.0
    for row in range(np.uint64(len(rows))):
        for column in range(width if rows[row] else np.uint64(0)):
            product = float(rows[row] * columns[column])
            discrepancy += compute_cell_term(kind, float(cells[row * width + column]), product, n)
    df = (row_count - 1) * (column_count - 1)
    sums[StratumSum.DISCREPANCY.value] += discrepancy
    sums[StratumSum.DF.value] += df
    if kind == Kind.PEARSON:
        row_quadratic, row_linear = compute_pearson_factors(rows, row_count, n)
        column_quadratic, column_linear = compute_pearson_factors(columns, column_count, n)
        variance = 2 * row_quadratic * column_quadratic / (n * (n - 3)) if n > 3 else 0.0
        if n > 2:
            variance += row_linear * column_linear / ((n - 1) * (n - 2) ** 2)
        sums[StratumSum.MEAN_DISCREPANCY.value] += n * df / (n - 1)
        sums[StratumSum.VARIANCE.value] += variance
