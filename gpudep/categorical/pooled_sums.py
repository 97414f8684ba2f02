"""Exact tails of pooled 2 × 2 and 3 × 2 tables, by convolving the strata on a grid.

The grid's axes are the pooled counts of the first two levels of the longer variable, at the first
level of the other. Its edges are dropped while their probability is negligible.
"""

import math

import numpy as np

from gpudep.backends.host.margins import get_stratum_margins
from gpudep.backends.host.projections import sum_squared_projections
from gpudep.backends.types import Projections
from gpudep.categorical.summary import TableSummary
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.jit import array_helper, helper, inline, kernel
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table

MAX_GRID_CELLS = 6  # of the pooled table
_PLANE_CUTOFF = 1e-26
_LINE_CUTOFF = 1e-290  # for a grid with one axis
_MAX_ADDITIONS = 5e9
_MAX_GRID_SIZE = 2**23


def sum_pooled_tail(
    summary: TableSummary,
    projections: Projections,
    test: int,
    shape: tuple[int, int],
    threshold: float,
) -> Tail | None:
    """Return the p-value of a test whose pooled table has `shape`, unless that takes too long."""
    cutoff = _PLANE_CUTOFF if max(shape) == 3 else _LINE_CUTOFF
    arguments = test, *shape, threshold, cutoff, get_log_factorial_table()
    pvalue, dropped = _sum_tail(summary, projections, *arguments)
    if math.isnan(pvalue):
        return None
    return Tail(min(1.0, pvalue + dropped), "exact", is_bound=dropped > 0.01 * pvalue)


@kernel
def _sum_tail(
    summary: TableSummary,
    projections: Projections,
    test: int,
    height: int,
    width: int,
    threshold: float,
    cutoff: float,
    factorials: np.ndarray,
) -> tuple[float, float]:
    """Return the tail probability on the grid, or NaN, and the probability that was dropped."""
    margins = summary.margins
    is_transposed = width > height
    skipped_levels = 3 - max(height, width)  # A 2 × 2 table gets an empty first level.
    grid = np.ones((1, 1))
    box = 0, 1, 0, 1  # the rows and columns of `grid` that are kept
    first_a = first_b = 0  # the counts at `grid[0, 0]`
    pooled = np.zeros(4, np.int64)
    dropped = additions = 0.0
    for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
        rows, columns = get_stratum_margins(margins, stratum)
        row_levels = summary.row_level[margins.first_row[stratum] :]
        column_levels = summary.column_level[margins.first_column[stratum] :]
        if is_transposed:
            rows, columns, row_levels, column_levels = columns, rows, column_levels, row_levels
        totals = np.zeros(4, np.int64)  # of the three levels, and of the other variable's first
        for r in range(len(rows)):
            totals[row_levels[r] + skipped_levels] = rows[r]
        totals[3] = columns[0] if column_levels[0] == 0 else columns[1]
        for i in range(4):
            pooled[i] += totals[i]
        extent_a, extent_b = min(totals[0], totals[3]), min(totals[1], totals[3])
        size = (box[1] - box[0] + extent_a) * (box[3] - box[2] + extent_b)
        additions += float(size) * (extent_a + 1) * (extent_b + 1)
        if size > _MAX_GRID_SIZE or additions > _MAX_ADDITIONS:
            return np.nan, 0.0
        first_a += box[0]
        first_b += box[2]
        grid = _add_stratum(grid, box, totals, factorials)
        box, trimmed = _trim_edges(grid, cutoff)
        dropped += trimmed

    pvalue = 0.0
    table = np.zeros(height * width, np.int32)
    level_stride, other_stride = (1, width) if is_transposed else (width, 1)
    for i in range(box[0], box[1]):
        for j in range(box[2], box[3]):
            a, b = first_a + i, first_b + j
            counts = a, b, pooled[3] - a - b
            for level in range(skipped_levels, 3):
                cell = (level - skipped_levels) * level_stride
                table[cell] = counts[level]
                table[cell + other_stride] = pooled[level] - counts[level]
            if sum_squared_projections(projections, test, table) >= threshold:
                pvalue += grid[i, j]
    return pvalue, dropped


@inline
def _compute_log_binomial(factorials: np.ndarray, n: int, k: int) -> float:
    denominator = get_log_factorial(factorials, k) + get_log_factorial(factorials, n - k)
    return get_log_factorial(factorials, n) - denominator


@array_helper
def _add_stratum(
    grid: np.ndarray, box: tuple[int, int, int, int], totals: np.ndarray, factorials: np.ndarray
) -> np.ndarray:
    top, bottom, left, right = box
    sample = totals[3]
    extent_a, extent_b = min(totals[0], sample), min(totals[1], sample)
    result = np.zeros((bottom - top + extent_a, right - left + extent_b))
    log_total = _compute_log_binomial(factorials, totals[0] + totals[1] + totals[2], sample)
    for a in range(extent_a + 1):
        for b in range(max(0, sample - a - totals[2]), min(extent_b, sample - a) + 1):
            log_ways = _compute_log_binomial(factorials, totals[0], a)
            log_ways += _compute_log_binomial(factorials, totals[1], b)
            log_ways += _compute_log_binomial(factorials, totals[2], sample - a - b)
            _add_shifted(grid, box, math.exp(log_ways - log_total), a, b, result)
    return result


@helper
def _add_shifted(
    grid: np.ndarray,
    box: tuple[int, int, int, int],
    probability: float,
    a: int,
    b: int,
    result: np.ndarray,
) -> None:
    top, bottom, left, right = box
    for i in range(top, bottom):
        source, target = grid[i][left:right], result[i - top + a][b:]
        for j in range(len(source)):
            target[j] += probability * source[j]


@helper
def _sum_box(grid: np.ndarray, top: int, bottom: int, left: int, right: int) -> float:
    total = 0.0
    for i in range(top, bottom):
        for j in range(left, right):
            total += grid[i, j]
    return total


@helper
def _trim_edges(grid: np.ndarray, cutoff: float) -> tuple[tuple[int, int, int, int], float]:
    """Return the box within the edges less likely than `cutoff`, and a bound on their sum."""
    top = left = 0
    bottom, right = grid.shape
    while _sum_box(grid, top, top + 1, left, right) < cutoff:
        top += 1
    while _sum_box(grid, bottom - 1, bottom, left, right) < cutoff:
        bottom -= 1
    while _sum_box(grid, top, bottom, left, left + 1) < cutoff:
        left += 1
    while _sum_box(grid, top, bottom, right - 1, right) < cutoff:
        right -= 1
    edge_count = grid.shape[0] - (bottom - top) + grid.shape[1] - (right - left)
    return (top, bottom, left, right), cutoff * edge_count
