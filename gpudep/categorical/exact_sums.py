"""Exact tail probabilities of 2 × 2 and 3 × 2 tables, without listing the tables.

Given the smallest row, one cell is free, and the discrepancy is convex in it. So the tail is two
ranges of a hypergeometric distribution, whose ends move little from one row to the next.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.discrepancy import compute_cell_term, compute_stratum_value
from gpudep.backends.host.margins import get_stratum_margins
from gpudep.backends.types import Formula, Margins
from gpudep.runtime.hypergeometric import compute_log_weight
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table
from gpudep.runtime.threads import map_ranges

_TOLERANCE = 1e-14  # A sum ends at a term this much smaller than itself.
_NANOSECONDS_PER_ROOT_ROW = 2e3  # times the square root of the number of observations


class _Table(NamedTuple):
    """Each row's free cell is its count in the column `narrow`."""

    formula: Formula
    weight: float
    shift: float
    threshold: float
    rows: tuple[int, int, int]  # descending; the last is 0 in a 2 × 2 table
    wide: int
    narrow: int


def sum_exact_tails(margins: Margins, formula: Formula, thresholds: np.ndarray) -> np.ndarray:
    """Return P(value ≥ threshold) for tests of one stratum with at most two free cells."""
    pvalues = np.empty(len(thresholds))

    def fill_range(start: int, stop: int) -> None:
        _fill_tails(margins, formula, thresholds, get_log_factorial_table(), start, stop, pvalues)

    map_ranges(fill_range, len(pvalues), _NANOSECONDS_PER_ROOT_ROW * np.sqrt(margins.size).mean())
    return pvalues


@kernel
def _fill_tails(
    margins: Margins,
    formula: Formula,
    thresholds: np.ndarray,
    factorials: np.ndarray,
    start: int,
    stop: int,
    pvalues: np.ndarray,
) -> None:
    for test in range(start, stop):
        rows, columns = get_stratum_margins(margins, test)
        if len(columns) > len(rows):
            rows, columns = columns, rows
        line = margins.weight[test], margins.shift[test], thresholds[test]
        totals = rows[0], rows[1], rows[2] if len(rows) > 2 else 0
        table = _Table(formula, *line, totals, columns[0], columns[1])
        pvalues[test] = min(1.0, _sum_tail(table, factorials))


@inline
def _compute_row_terms(table: _Table, total: int, count: int) -> float:
    kind, n = table.formula.kind, float(table.wide + table.narrow)
    first = compute_cell_term(kind, float(count), float(total * table.narrow), n)
    return first + compute_cell_term(kind, float(total - count), float(total * table.wide), n)


@helper
def _compute_value(table: _Table, outer_terms: float, good: int, count: int) -> float:
    """Return the value if the middle row has `count` of the `good` that the last row leaves."""
    discrepancy = outer_terms + _compute_row_terms(table, table.rows[1], count)
    discrepancy += _compute_row_terms(table, table.rows[0], good - count)
    return compute_stratum_value(table.formula, discrepancy, table.weight, table.shift)


@helper
def _compute_log_probability(
    factorials: np.ndarray, count: int, good: int, total: int, sample: int
) -> float:
    log_scale = -get_log_factorial(factorials, total)
    for size in (good, total - good, sample, total - sample):
        log_scale += get_log_factorial(factorials, size)
    return log_scale + compute_log_weight(factorials, count, good, total - good, sample)


@helper
def _sum_range(
    factorials: np.ndarray, first: int, last: int, good: int, total: int, sample: int, scale: float
) -> float:
    """Return exp(`scale`) times the hypergeometric probability of `first` to `last`, inclusive."""
    if first > last:
        return 0.0
    peak = min(max((sample + 1) * (good + 1) // (total + 2), first), last)
    rest = total - good - sample
    relative_sum = term = 1.0
    for k in range(peak, last):
        term *= (good - k) * (sample - k) / ((k + 1) * (rest + k + 1))
        relative_sum += term
        if term < _TOLERANCE:
            break
    term = 1.0
    for k in range(peak, first, -1):
        term *= k * (rest + k) / ((good - k + 1) * (sample - k + 1))
        relative_sum += term
        if term < _TOLERANCE:
            break
    log_peak = _compute_log_probability(factorials, peak, good, total, sample)
    return relative_sum * math.exp(scale + log_peak)


@helper
def _find_boundary(
    table: _Table, outer_terms: float, good: int, center: int, end: int, step: int, guess: int
) -> int:
    """Return the first count in the tail from `center` towards `end`, or the one past `end`."""
    count = center + step * min(max(step * (guess - center), 1), step * (end - center) + 1)
    while _compute_value(table, outer_terms, good, count - step) >= table.threshold:
        count -= step
    while count != end + step and _compute_value(table, outer_terms, good, count) < table.threshold:
        count += step
    return count


@helper
def _sum_tail(table: _Table, factorials: np.ndarray) -> float:
    n, sample, outer_total = table.wide + table.narrow, table.rows[1], table.rows[2]
    total = n - outer_total
    mode = (outer_total + 1) * (table.narrow + 1) // (n + 2)
    pvalue = 0.0
    center = lower = upper = sample * table.narrow // n
    for first_distance, step in ((0, 1), (1, -1)):
        outer = mode + step * first_distance
        while max(0, outer_total - table.wide) <= outer <= min(outer_total, table.narrow):
            scale = _compute_log_probability(factorials, outer, table.narrow, n, outer_total)
            if math.exp(scale) <= _TOLERANCE * pvalue:
                break
            good = table.narrow - outer
            low, high = max(0, sample - (total - good)), min(sample, good)
            terms = _compute_row_terms(table, outer_total, outer)
            center = min(max(center, low), high)
            minimum = _compute_value(table, terms, good, center)
            for direction in (1, -1):
                while low <= center + direction <= high:
                    value = _compute_value(table, terms, good, center + direction)
                    if value >= minimum:
                        break
                    center += direction
                    minimum = value
            if minimum >= table.threshold:
                pvalue += math.exp(scale)
            else:
                upper = _find_boundary(table, terms, good, center, high, 1, upper)
                lower = _find_boundary(table, terms, good, center, low, -1, lower)
                pvalue += _sum_range(factorials, upper, high, good, total, sample, scale)
                pvalue += _sum_range(factorials, low, lower, good, total, sample, scale)
            outer += step
    return pvalue
