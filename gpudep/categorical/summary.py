"""One pass from occupied cells to each stratum's margins and discrepancy."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.host.discrepancy import (
    compute_cell_term,
    compute_variance_term,
    compute_weight_and_shift,
    is_informative,
)
from gpudep.backends.host.margins import choose_sampler, has_closed_forms
from gpudep.backends.types import Formula, Kind, Margins, Pooling
from gpudep.categorical.cells import Cells
from gpudep.runtime.jit import borrowing_kernel, helper, inline
from gpudep.runtime.random_stream import derive_stream

_LEVEL_BITS = 31


class TableSummary(NamedTuple):
    margins: Margins
    n: np.ndarray  # per test
    stratum: np.ndarray  # per stratum of `margins`: its number in the table
    discrepancy: np.ndarray
    row_level: np.ndarray  # parallel to `margins.rows`
    column_level: np.ndarray


def summarize_cells(cells: Cells, formula: Formula, key: np.uint64) -> TableSummary:
    """Return the margins and discrepancies. A test's key depends on its margins alone."""
    tests, capacity = len(cells.heights), len(cells.index)
    strata = capacity // 2 + 1  # A stratum in which both vary has at least two cells.
    first_row, first_column = np.zeros((2, strata + 1), np.int64)
    rows, columns, *levels = np.empty((4, capacity), np.int64)
    size, sampler, stratum = np.empty((3, strata), np.int64)
    weight, shift, discrepancy = np.empty((3, strata))
    per_test = np.empty(tests, np.uint64), np.zeros(tests + 1, np.int64)
    totals = first_row, rows, first_column, columns
    margins = Margins(*per_test, *totals, size, sampler, weight, shift)
    n = np.zeros(tests, np.int64)
    scratch = [np.zeros(sizes.max(initial=0), np.int64) for sizes in (cells.heights, cells.widths)]
    out = TableSummary(margins, n, stratum, discrepancy, *levels)
    _fill_summary(cells, formula, key, out, np.empty((capacity, 2), np.uint32), *scratch)

    strata = margins.first_stratum[-1]
    rows, columns = margins.first_row[strata], margins.first_column[strata]
    lengths = [tests, tests + 1, strata + 1, rows, strata + 1, columns, *[strata] * 4]
    margins = Margins(*(array[:length] for array, length in zip(margins, lengths, strict=True)))
    kept = stratum[:strata], discrepancy[:strata], levels[0][:rows], levels[1][:columns]
    return TableSummary(margins, n, *kept)


@helper
def _sort_descending(values: np.ndarray) -> None:
    """Shell sort: margins are nearly always short, and it compiles in no time."""
    stride = len(values)
    while stride > 1:
        stride = (stride + 1) // 3
        for i in range(stride, len(values)):
            value, j = values[i], i
            while j >= stride and values[j - stride] < value:
                values[j] = values[j - stride]
                j -= stride
            values[j] = value


@inline
def _count_discordant(totals: np.ndarray, levels: np.ndarray, n: int) -> int:
    discordant = 0
    for level in levels:
        discordant += totals[level] * (n - totals[level])
    return discordant


@helper
def _collect_margin(totals: np.ndarray, levels: np.ndarray, margin: np.ndarray) -> None:
    """Move the totals of `levels` into `margin`, largest first, and sort `levels` to match."""
    for i, level in enumerate(levels):
        margin[i] = totals[level] << _LEVEL_BITS | level
        totals[level] = 0
    _sort_descending(margin)
    for i in range(len(margin)):
        levels[i] = margin[i] & ((1 << _LEVEL_BITS) - 1)
        margin[i] >>= _LEVEL_BITS


@helper
def _compute_variance(kind: int, margin: np.ndarray, discordant: int, n: int) -> float:
    variance = 0.0
    for total in margin:
        variance += compute_variance_term(kind, float(total), float(discordant), float(n))
    return variance


@inline
def _sum_cell_terms(
    kind: int,
    coordinates: np.ndarray,
    counts: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
    column_levels: np.ndarray,
    n: int,
) -> float:
    """Sum the cell terms. In closed form, a row's empty cells add up to one scaled term."""
    squares = n * n - _count_discordant(column_totals, column_levels, n)
    discrepancy = 0.0
    i = 0
    while i < len(counts):
        row = coordinates[i, 0]
        total = float(row_totals[row])
        empty = n if kind == Kind.PEARSON else squares
        while i < len(counts) and coordinates[i, 0] == row:
            column = column_totals[coordinates[i, 1]]
            discrepancy += compute_cell_term(kind, float(counts[i]), total * column, float(n))
            empty -= column if kind == Kind.PEARSON else column * column
            if not has_closed_forms(kind):
                discrepancy -= compute_cell_term(kind, 0.0, total * column, float(n))
            i += 1
        if has_closed_forms(kind):
            discrepancy += compute_cell_term(kind, 0.0, total, float(n)) * empty
        else:
            for level in column_levels:
                discrepancy += compute_cell_term(kind, 0.0, total * column_totals[level], float(n))
    return discrepancy


@borrowing_kernel
def _fill_summary(
    cells: Cells,
    formula: Formula,
    key: np.uint64,
    out: TableSummary,
    coordinates: np.ndarray,
    row_totals: np.ndarray,
    column_totals: np.ndarray,
) -> None:
    margins, kind = out.margins, formula.kind
    cell = s = 0
    for test in range(len(cells.heights)):
        width, digest = cells.widths[test], key
        area = cells.heights[test] * width
        while cell < len(cells.index) and cells.index[cell] < cells.offsets[test + 1]:
            stratum = (cells.index[cell] - cells.offsets[test]) // area
            corner, first, n = cells.offsets[test] + stratum * area, cell, 0
            row_end, column_end = margins.first_row[s], margins.first_column[s]
            while cell < len(cells.index) and cells.index[cell] < corner + area:
                r, c = divmod(cells.index[cell] - corner, width)
                coordinates[cell, 0], coordinates[cell, 1] = r, c
                if not row_totals[r]:
                    out.row_level[row_end] = r
                    row_end += 1
                if not column_totals[c]:
                    out.column_level[column_end] = c
                    column_end += 1
                row_totals[r] += cells.count[cell]
                column_totals[c] += cells.count[cell]
                n += cells.count[cell]
                cell += 1
            out.n[test] += n

            row_range = slice(margins.first_row[s], row_end)
            column_range = slice(margins.first_column[s], column_end)
            rows, columns = margins.rows[row_range], margins.columns[column_range]
            row_levels, column_levels = out.row_level[row_range], out.column_level[column_range]
            a = _count_discordant(row_totals, row_levels, n)
            b = _count_discordant(column_totals, column_levels, n)
            counts = cells.count[first:cell]
            out.discrepancy[s] = _sum_cell_terms(
                kind, coordinates[first:cell], counts, row_totals, column_totals, column_levels, n
            )
            _collect_margin(row_totals, row_levels, rows)
            _collect_margin(column_totals, column_levels, columns)
            if not is_informative(kind, a, b, n):
                continue
            variances = _compute_variance(kind, rows, a, n) * _compute_variance(kind, columns, b, n)
            line = compute_weight_and_shift(formula, float(n), float(a), float(b), variances)
            margins.weight[s], margins.shift[s] = line
            margins.sampler[s] = choose_sampler(kind, rows, len(columns), n)
            margins.size[s], out.stratum[s] = n, stratum
            for total in rows:
                digest = derive_stream(digest, total)
            for total in columns:
                digest = derive_stream(digest, total)
            s += 1
            margins.first_row[s], margins.first_column[s] = row_end, column_end
        margins.key[test], margins.first_stratum[test + 1] = digest, s
        if formula.pooling == Pooling.MEAN:
            for k in range(margins.first_stratum[test], s):
                margins.weight[k] *= margins.size[k] / out.n[test]
                margins.shift[k] *= margins.size[k] / out.n[test]
