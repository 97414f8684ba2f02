"""A Markov chain over tables with fixed margins, for multilevel splitting.

A step swaps the labels of some observations between two cells of a stratum. It swaps one in
sparse tables, and about a standard deviation's worth in dense ones, under Metropolis's rule.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.host.discrepancy import compute_cell_term, compute_stratum_value
from gpudep.backends.selection import CPU
from gpudep.backends.types import Formula, Margins
from gpudep.resampling.tails.splitting import MarkovKernel, estimate_by_splitting
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.jit import borrowing_kernel, inline
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table, log
from gpudep.runtime.random_stream import derive_stream, draw_below, draw_uniform

# Tuned with bench/small_pvalues.py: longer chains no longer lower the error, which is about 20%.
SPLITTING_PARTICLE_COUNT = 1000
_STEPS_PER_CELL = 4
_MIN_STEPS = 50
_MIN_PROPOSAL_RATE = 0.02
# Beyond these limits splitting would take minutes, so a test keeps its permutation p-value.
_MAX_STEPS, _MAX_CELLS = 20_000, 25_000


class TableLayout(NamedTuple):
    """One test's strata, each a dense table, one after another."""

    margins: Margins
    first_cell: np.ndarray
    schedule: np.ndarray  # each stratum, repeated once for each step that it needs to mix
    factorials: np.ndarray


def split_tables(
    margins: Margins,
    statistic: Any,
    threshold: float,
    move_kernel: Any = None,
    scratch_size: int = 0,
    particle_count: int = SPLITTING_PARTICLE_COUNT,
) -> Tail | None:
    """`statistic` is a `Formula` to sum over strata, unless another kernel is given.

    Each step of such a kernel passes over its `scratch_size` floats.
    """
    heights, widths = np.diff(margins.first_row), np.diff(margins.first_column)
    first_cell = np.concatenate([[0], np.cumsum(heights * widths)])
    moves = _STEPS_PER_CELL * (heights - 1) * (widths - 1)
    # Picking an observation scans its row or column.
    step_cost = 1 + scratch_size / 100 + (heights + widths).max() // 150
    budget_ratio = _MAX_STEPS / step_cost / np.minimum(margins.size, moves).sum()
    if budget_ratio < 1 or first_cell[-1] > _MAX_CELLS:
        return None
    min_rate = max(_MIN_PROPOSAL_RATE, 1 / budget_ratio)
    proposal_rate = np.maximum(_estimate_proposal_rate(margins), min_rate)
    steps = np.minimum(margins.size, moves / proposal_rate).astype(np.int64)
    schedule = np.repeat(np.arange(len(steps)), steps * -(-_MIN_STEPS // steps.sum()))
    layout = TableLayout(margins, first_cell, schedule, get_log_factorial_table())

    def move_particles(states: np.ndarray, level: float, key: np.uint64, first: int) -> np.ndarray:
        values = np.empty(len(states))
        scratch = np.empty(scratch_size or len(steps))
        move = move_kernel or _move_particles
        move(layout, statistic, level, key, first, states, values, scratch)
        return values

    chain = MarkovKernel(partial(_sample_tables, layout), move_particles, 80 * len(schedule))
    return estimate_by_splitting(chain, threshold, margins.key[0], particle_count=particle_count)


def _sample_tables(layout: TableLayout, key: np.uint64, draws: range) -> np.ndarray:
    margins, first_cell = layout.margins, layout.first_cell
    heights, widths = np.diff(margins.first_row), np.diff(margins.first_column)
    rows = np.arange(len(margins.rows)) - np.repeat(margins.first_row[:-1], heights)
    columns = np.arange(len(margins.columns)) - np.repeat(margins.first_column[:-1], widths)
    row_offsets = np.repeat(first_cell[:-1], heights) + rows * np.repeat(widths, heights)
    margins = margins._replace(key=np.array([key]))
    return CPU.sample_null_tables(margins, row_offsets, columns, first_cell[-1], draws)


def _estimate_proposal_rate(margins: Margins) -> np.ndarray:
    """Estimate the fraction of each stratum's proposals that select two different labels."""
    rows = np.add.reduceat(margins.rows**2.0, margins.first_row[:-1])
    columns = np.add.reduceat(margins.columns**2.0, margins.first_column[:-1])
    return 1 - (rows + columns) / (2 * margins.size**2.0)


@inline
def get_table_shape(layout: TableLayout, stratum: int) -> tuple[int, int]:
    rows, columns = layout.margins.first_row, layout.margins.first_column
    return rows[stratum + 1] - rows[stratum], columns[stratum + 1] - columns[stratum]


@inline
def _get_row_total(layout: TableLayout, stratum: int, r: int) -> int:
    return layout.margins.rows[layout.margins.first_row[stratum] + r]


@inline
def _get_column_total(layout: TableLayout, stratum: int, c: int) -> int:
    return layout.margins.columns[layout.margins.first_column[stratum] + c]


@inline
def _draw_cell(
    state: np.uint64, cells: np.ndarray, first: int, stride: int, total: int
) -> tuple[np.uint64, int]:
    """Draw an observation of a row or column, and return the index of its cell."""
    state, rank = draw_below(state, total)
    left, index = np.int64(rank) - cells[first], 0
    while left >= 0:
        index += 1
        left -= cells[np.uint64(first + index * stride)]
    return state, index


@inline
def propose_swap(state: np.uint64, layout: TableLayout, cells: np.ndarray) -> Any:
    """Draw a step that preserves the null, as (stratum, rows r and s, columns c and d, size).

    `size` observations leave the cells (r, c) and (s, d) for (r, d) and (s, c). It may be 0.
    """
    state, step = draw_below(state, 2 * len(layout.schedule))
    stratum, by_columns = layout.schedule[step >> np.uint64(1)], step & np.uint64(1)
    corner, (height, width) = layout.first_cell[stratum], get_table_shape(layout, stratum)
    # Two rows, or two columns, are picked evenly so that rare levels move as often as common ones.
    state, one = draw_below(state, width if by_columns else height)
    state, two = draw_below(state, (width if by_columns else height) - 1)
    i, j = np.int64(one), np.int64(two) + (two >= one)
    if by_columns:
        c, d = i, j
        totals = _get_column_total(layout, stratum, c), _get_column_total(layout, stratum, d)
        state, r = _draw_cell(state, cells, corner + c, width, totals[0])
        state, s = _draw_cell(state, cells, corner + d, width, totals[1])
    else:
        r, s = i, j
        totals = _get_row_total(layout, stratum, r), _get_row_total(layout, stratum, s)
        state, c = _draw_cell(state, cells, corner + r * width, 1, totals[0])
        state, d = _draw_cell(state, cells, corner + s * width, 1, totals[1])
    size = 0
    if r != s and c != d:
        upper, lower = corner + r * width, corner + s * width
        counts = cells[upper + c], cells[lower + d], cells[upper + d], cells[lower + c]
        state, size = _draw_swap_size(state, counts, layout.factorials)
    return state, (stratum, r, s, c, d, size)


@inline
def _draw_swap_size(state: np.uint64, counts: Any, factorials: np.ndarray) -> tuple[np.uint64, Any]:
    """Draw the count that moves from the first two cells to the last two; 0 if rejected."""
    # A step preserves the margins of the four cells, so the proposal is symmetric.
    top, bottom = float(counts[0] + counts[2]), float(counts[1] + counts[3])
    left, right = float(counts[0] + counts[3]), float(counts[1] + counts[2])
    variance = top * bottom * left * right / (top + bottom) ** 3
    if variance < 1:
        return state, 1
    state, drawn = draw_below(state, 1 + int(np.sqrt(variance)))
    size = np.int64(drawn) + 1
    if size > min(counts[0], counts[1]):
        return state, 0
    log_odds = 0.0
    for count in counts[:2]:
        log_odds += get_log_factorial(factorials, count - 1) - get_log_factorial(
            factorials, count - size
        )
    for count in counts[2:]:
        log_odds += get_log_factorial(factorials, count) - get_log_factorial(
            factorials, count + size - 1
        )
    state, uniform = draw_uniform(state)
    return state, size if log(uniform) < log_odds else 0


@inline
def list_changes(swap: Any) -> Any:
    """Return the (row, column, change in count) of a swap's four cells."""
    _, r, s, c, d, size = swap
    return (r, c, -size), (s, d, -size), (r, d, size), (s, c, size)


@inline
def _get_index(layout: TableLayout, stratum: int, r: int, c: int) -> int:
    return layout.first_cell[stratum] + r * get_table_shape(layout, stratum)[1] + c


@inline
def apply_swap(layout: TableLayout, swap: Any, cells: np.ndarray) -> None:
    for r, c, change in list_changes(swap):
        cells[_get_index(layout, swap[0], r, c)] += change


@inline
def _compute_term(
    layout: TableLayout, kind: int, stratum: int, r: int, c: int, count: int
) -> float:
    product = _get_row_total(layout, stratum, r) * _get_column_total(layout, stratum, c)
    n = float(layout.margins.size[stratum])
    return compute_cell_term(kind, float(count), float(product), n)


@inline
def _compute_value(margins: Margins, formula: Formula, stratum: int, discrepancy: float) -> float:
    discrepancy = max(discrepancy, 0.0) if formula.root else discrepancy
    weight, shift = margins.weight[stratum], margins.shift[stratum]
    return compute_stratum_value(formula, discrepancy, weight, shift)


@inline
def _compute_statistic(
    layout: TableLayout, formula: Formula, cells: np.ndarray, discrepancies: np.ndarray
) -> float:
    """The statistic. `discrepancies` gets the strata's discrepancies."""
    value, index = 0.0, 0
    for stratum in range(len(discrepancies)):
        discrepancy, (height, width) = 0.0, get_table_shape(layout, stratum)
        for r in range(height):
            for c in range(width):
                discrepancy += _compute_term(layout, formula.kind, stratum, r, c, cells[index])
                index += 1
        discrepancies[stratum] = discrepancy
        value += _compute_value(layout.margins, formula, stratum, discrepancy)
    return value


@borrowing_kernel
def _move_particles(
    layout: TableLayout,
    formula: Formula,
    level: float,
    key: np.uint64,
    first: int,
    states: np.ndarray,
    values: np.ndarray,
    discrepancies: np.ndarray,
) -> None:
    for particle in range(len(states)):
        state, cells = derive_stream(key, first + particle), states[particle]
        value = _compute_statistic(layout, formula, cells, discrepancies)
        for _ in range(len(layout.schedule)):
            state, swap = propose_swap(state, layout, cells)
            if not swap[5]:
                continue
            stratum, discrepancy = swap[0], discrepancies[swap[0]]
            for r, c, change in list_changes(swap):
                count = cells[_get_index(layout, stratum, r, c)]
                discrepancy += _compute_term(layout, formula.kind, stratum, r, c, count + change)
                discrepancy -= _compute_term(layout, formula.kind, stratum, r, c, count)
            delta = _compute_value(layout.margins, formula, stratum, discrepancy)
            delta -= _compute_value(layout.margins, formula, stratum, discrepancies[stratum])
            if value + delta > level:
                apply_swap(layout, swap, cells)
                value, discrepancies[stratum] = value + delta, discrepancy
        values[particle] = _compute_statistic(layout, formula, cells, discrepancies)
