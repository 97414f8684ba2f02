"""Exact tail probabilities, by enumerating the tables with the observed margins."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.discrepancy import compute_cell_term
from gpudep.backends.types import Formula, Margins
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.hypergeometric import compute_log_weight
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table
from gpudep.runtime.threads import check_cancelled

# Branches less likely than exp(-depth) are skipped and their mass bounded. The first depth serves
# p-values down to about 1e-12, and below the second no float exists.
_DEPTHS = (55.0, 745.0)
_NO_KIND = -1


class Distribution(NamedTuple):
    values: np.ndarray
    probabilities: np.ndarray
    skipped: float = 0.0  # a bound on the probability that is not listed


def compute_exact_tail(
    margins: Margins, formula: Formula, threshold: float, limit: int
) -> Tail | None:
    """Return P(sum over one test's strata ≥ `threshold`), or None beyond `limit` tables."""

    def compute_pvalue(strata: list[Distribution]) -> float | None:
        for stratum, weight, shift in zip(strata, margins.weight, margins.shift, strict=True):
            if formula.root:
                np.sqrt(stratum.values, out=stratum.values)
            stratum.values[:] = stratum.values * weight + shift
        return _compute_sum_tail(strata, threshold, limit)

    return enumerate_with_pruning(
        lambda depth: list_strata(margins, formula.kind, depth, limit), compute_pvalue
    )


def enumerate_with_pruning(
    enumerate_strata: Callable[[float], list[Distribution] | None],
    compute_pvalue: Callable[[list[Distribution]], float | None],
) -> Tail | None:
    """Enumerate at increasing depths, until the pruned probability is negligible."""
    result = None
    for depth in _DEPTHS:
        strata = enumerate_strata(depth)
        if strata is None or (pvalue := compute_pvalue(strata)) is None:
            break
        skipped = sum(stratum.skipped for stratum in strata)
        if skipped <= 1e-10 * pvalue or depth == _DEPTHS[-1]:
            return Tail(pvalue, "exact")
        if skipped <= max(1e-12, 0.01 * pvalue):
            result = Tail(pvalue + skipped, "exact", is_bound=skipped > 0.01 * pvalue)
    return result


def list_strata(
    margins: Margins,
    kind: int,
    depth: float,
    limit: int,
    get_radixes: Callable[[slice, slice], np.ndarray] | None = None,
) -> list[Distribution] | None:
    """Enumerate each stratum's discrepancy or, with `get_radixes`, its Σ count * radix."""
    row_ends, column_ends = margins.first_row.tolist(), margins.first_column.tolist()
    shapes = [
        (slice(*row_ends[s : s + 2]), slice(*column_ends[s : s + 2]))
        for s in range(len(margins.size))
    ]
    sizes = [_estimate_tables(margins.rows[r], margins.columns[c], depth) for r, c in shapes]
    # A sum is found by meeting in the middle, and merging equal values gains a little more.
    if sum(sizes) > limit or (min(sizes) > 1000 and np.log(sizes).sum() > 2.5 * np.log(limit)):
        return None
    strata = []
    for row_range, column_range in shapes:
        check_cancelled()
        rows, columns = margins.rows[row_range], margins.columns[column_range]
        shape = len(rows), len(columns)
        radix = get_radixes(row_range, column_range) if get_radixes else np.zeros(shape)
        if len(columns) > len(rows):  # Each table costs a pass along its last row.
            rows, columns, radix = columns, rows, radix.T
        # The largest totals come last, where cells are forced.
        reversed_shape = (np.ascontiguousarray(np.flip(part)) for part in (rows, columns, radix))
        values, probabilities = np.empty(limit), np.empty(limit)
        count, skipped = _list_tables(
            _NO_KIND if get_radixes else kind,
            *reversed_shape,
            depth,
            get_log_factorial_table(),
            values,
            probabilities,
        )
        if count < 0:
            return None
        limit -= count
        values, probabilities = values[:count], probabilities[:count]
        if len(shapes) > 1:  # Release the unused capacity.
            values, probabilities = values.copy(), probabilities.copy()
        strata.append(Distribution(values, probabilities, skipped * np.exp(-depth)))
    return strata


@kernel
def _estimate_tables(rows: np.ndarray, columns: np.ndarray, depth: float) -> float:
    """Return the smaller of Good's count of all tables and the volume of the likely ones."""
    height, width, n = len(rows), len(columns), float(rows.sum())
    log_total = math.lgamma(n + 1) + math.lgamma(height * width) - math.lgamma(n + height * width)
    for totals, parts in ((rows, width), (columns, height)):
        for total in totals:
            log_total += math.lgamma(total + parts) - math.lgamma(total + 1.0) - math.lgamma(parts)
    log_likely = 0.0
    for r in rows[1:]:
        for c in columns[1:]:
            radius = math.sqrt(2 * depth * r * c * (n - r) * (n - c) / n**3) + depth / 8
            log_likely += math.log(min(r + 1.0, c + 1.0, 1.7 * radius))
        if log_likely > 100:
            break
    return math.exp(min(log_total, log_likely, 100.0))


@inline
def _compute_term(kind: int, count: int, row: int, column: int, n: int, radix: float) -> float:
    if kind == _NO_KIND:
        return count * radix
    return compute_cell_term(kind, float(count), float(row * column), float(n))


@kernel
def _list_tables(
    kind: int,
    rows: np.ndarray,
    columns: np.ndarray,
    radix: np.ndarray,
    depth: float,
    factorials: np.ndarray,
    values: np.ndarray,
    probabilities: np.ndarray,
) -> tuple[int, int]:
    """Depth first over the free cells, each from its likeliest count up and then down.

    Return the number of tables, or -1 if `values` is too short, and of pruned branches.
    """
    last_row, last = len(rows) - 1, len(columns) - 1
    free, n = last_row * last, rows.sum()
    left = np.empty((last_row + 1, last + 1), np.int64)  # in each column, before each row
    for c in range(last + 1):
        left[0, c] = columns[c]
    # Per free cell: its row's unassigned and available observations, its count and its mode.
    unassigned, available = np.empty(free + 1, np.int64), np.empty(free + 1, np.int64)
    counts, modes = np.empty(free, np.int64), np.empty(free, np.int64)
    value, log_p, log_scale = np.zeros(free + 1), np.zeros(free + 1), np.empty(free)
    unassigned[0], available[0] = rows[0], n
    cell = r = c = table_count = skipped = 0
    entering = True
    for _ in range(20 * len(values) + 1000):
        good, sample, total = left[r, c], unassigned[cell], available[cell]
        bad = total - good
        if entering:
            entering = False
            counts[cell] = modes[cell] = (sample + 1) * (good + 1) // (total + 2)
            log_scale[cell] = log_p[cell] - get_log_factorial(factorials, total)
            for size in (good, bad, sample, total - sample):
                log_scale[cell] += get_log_factorial(factorials, size)
        count, low, high = counts[cell], max(0, sample - bad), min(sample, good)
        rising, next_log_p = count >= modes[cell], -np.inf
        if low <= count <= high:
            next_log_p = log_scale[cell] + compute_log_weight(factorials, count, good, bad, sample)
        if next_log_p < -depth:
            skipped += high - count + 1 if rising else count - low + 1
            if rising:
                counts[cell] = modes[cell] - 1
            elif cell == 0:
                return table_count, skipped
            else:
                cell -= 1
                r, c = (r, c - 1) if c else (r - 1, last - 1)
            continue

        counts[cell] += 1 if rising else -1
        left[r + 1, c] = good - count
        running = value[cell] + _compute_term(kind, count, rows[r], columns[c], n, radix[r, c])
        if c == last - 1:
            rest = sample - count
            left[r + 1, last] = left[r, last] - rest
            running += _compute_term(kind, rest, rows[r], columns[last], n, radix[r, last])
        if cell == free - 1:
            if table_count == len(values):
                break
            for j in range(last + 1):
                running += _compute_term(kind, left[-1, j], rows[-1], columns[j], n, radix[-1, j])
            values[table_count], probabilities[table_count] = running, np.exp(next_log_p)
            table_count += 1
            continue
        cell, entering = cell + 1, True
        value[cell], log_p[cell] = running, next_log_p
        if c == last - 1:
            unassigned[cell], available[cell] = rows[r + 1], available[cell - last] - rows[r]
            r, c = r + 1, 0
        else:
            unassigned[cell], available[cell] = sample - count, bad
            c += 1
    return -1, skipped


def _compute_sum_tail(strata: Sequence[Distribution], threshold: float, limit: int) -> float | None:
    if len(strata) == 1:
        values, probabilities, _ = strata[0]
        return float(np.sum(probabilities * (values >= threshold)))
    strata = sorted(strata, key=lambda stratum: -len(stratum.values))
    halves = [convolve_distributions(strata[start::2], limit // 2) for start in (0, 1)]
    if halves[0] is None or halves[1] is None:
        return None
    survival = np.append(np.cumsum(halves[1].probabilities[::-1])[::-1], 0.0)
    first_exceeding = np.searchsorted(halves[1].values, threshold - halves[0].values)
    return float(np.sum(halves[0].probabilities * survival[first_exceeding]))


def convolve_distributions(
    parts: Sequence[Distribution], limit: int, tolerance: float = 1e-14
) -> Distribution | None:
    """Return the sorted distribution of a sum, or None if it needs over `limit` additions.

    Values within the relative `tolerance` differ by rounding alone, and merge into the larger.
    """
    total = _merge_ties(parts[0].values, parts[0].probabilities, tolerance)
    for part in parts[1:]:
        part = _merge_ties(part.values, part.probabilities, tolerance)
        limit -= len(total.values) * len(part.values)
        if limit < 0:
            return None
        values = np.add.outer(part.values, total.values).ravel()
        probabilities = np.outer(part.probabilities, total.probabilities).ravel()
        total = _merge_ties(values, probabilities, tolerance)
    return total


def _merge_ties(values: np.ndarray, probabilities: np.ndarray, tolerance: float) -> Distribution:
    order = np.argsort(values, kind="stable")
    values = values[order]
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > tolerance * np.abs(values))
    largest = values[np.append(starts[1:], len(values)) - 1]
    return Distribution(largest, np.add.reduceat(probabilities[order], starts))
