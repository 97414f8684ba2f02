"""Random tables with fixed margins, each stratum by the sampler that is fastest for it."""

import numpy as np

from gpudep.backends.cpu.row_sampler import (
    DRAWS,
    Workspace,
    add_sampled_tables,
    make_workspace,
    sample_discrepancies,
)
from gpudep.backends.cpu.shuffle_sampler import add_sparse_tables, sample_sparse_discrepancies
from gpudep.backends.host.discrepancy import compute_stratum_value, get_pool_identity, pool_values
from gpudep.backends.host.margins import (
    estimate_draw_nanoseconds,
    find_max_sizes,
    get_stratum_margins,
    tabulate_increments,
)
from gpudep.backends.host.projections import sum_squared_projections
from gpudep.backends.types import Formula, Margins, Projections, Sampler
from gpudep.runtime.jit import kernel
from gpudep.runtime.logarithm import get_log_factorial_table
from gpudep.runtime.random_stream import derive_stream
from gpudep.runtime.threads import map_ranges

_BLOCK_DRAWS = 2048  # of one test, so that its statistics stay in the cache
_POOLED_BLOCK_DRAWS = 256
_FIRST_TEST = np.zeros(1, np.int64)


def sample_null_statistics(
    margins: Margins, formula: Formula, tests: np.ndarray, draws: range
) -> np.ndarray:
    parts = _map_draws(margins, formula, np.empty(0), tests, draws)
    return np.concatenate([values for _, values in parts]).reshape(len(tests), len(draws))


def count_null_exceedances(
    margins: Margins, formula: Formula, thresholds: np.ndarray, tests: np.ndarray, draws: range
) -> np.ndarray:
    return _add_counts(_map_draws(margins, formula, thresholds, tests, draws), len(tests))


def count_pooled_exceedances(
    margins: Margins,
    projections: Projections,
    thresholds: np.ndarray,
    tests: np.ndarray,
    draws: range,
) -> np.ndarray:
    width = find_max_sizes(margins, tests)[0]

    def count_range(start: int, stop: int) -> tuple[int, np.ndarray]:
        workspace = make_workspace(width, get_log_factorial_table())
        block = tests, draws.start, len(draws), start, stop
        counts = _count_pooled(workspace, margins, projections, thresholds, *block)
        return start // len(draws), counts

    nanoseconds = estimate_draw_nanoseconds(margins, tests).mean()
    nanoseconds += len(projections.axes) / len(margins.key)
    parts = map_ranges(count_range, len(tests) * len(draws), nanoseconds, DRAWS)
    return _add_counts(parts, len(tests))


def _add_counts(parts: list[tuple[int, np.ndarray]], test_count: int) -> np.ndarray:
    total = np.zeros(test_count, np.int64)
    for first, counts in parts:
        total[first : first + len(counts)] += counts.astype(np.int64)
    return total


def _map_draws(
    margins: Margins, formula: Formula, thresholds: np.ndarray, tests: np.ndarray, draws: range
) -> list[tuple[int, np.ndarray]]:
    """Split (tests, draws), flattened. Return each part's first row and `_process_draws` output."""
    increments = tabulate_increments(margins, formula.kind)
    width = find_max_sizes(margins, tests)[0]

    def process_range(start: int, stop: int) -> tuple[int, np.ndarray]:
        workspace = make_workspace(width, get_log_factorial_table())
        first_row = start // len(draws)
        row_count = (stop - 1) // len(draws) + 1 - first_row
        out = np.zeros(row_count if len(thresholds) else stop - start)
        block = tests, draws.start, len(draws), start, stop
        _process_draws(workspace, margins, formula, increments, thresholds, *block, out)
        return first_row, out

    nanoseconds = float(estimate_draw_nanoseconds(margins, tests).mean())
    return map_ranges(process_range, len(tests) * len(draws), nanoseconds, DRAWS)


def sample_null_tables(
    margins: Margins, row_offsets: np.ndarray, column_offsets: np.ndarray, size: int, draws: range
) -> np.ndarray:
    tables = np.zeros((len(draws), size), np.int32)
    width = find_max_sizes(margins, _FIRST_TEST)[0]

    def fill_range(start: int, stop: int) -> None:
        workspace, first = make_workspace(width, get_log_factorial_table()), draws.start + start
        _fill_tables(workspace, margins, 0, row_offsets, column_offsets, first, tables[start:stop])

    nanoseconds = float(estimate_draw_nanoseconds(margins, _FIRST_TEST)[0])
    map_ranges(fill_range, len(draws), nanoseconds, DRAWS)
    return tables


@kernel
def _process_draws(
    workspace: Workspace,
    margins: Margins,
    formula: Formula,
    increments: np.ndarray,
    thresholds: np.ndarray,
    tests: np.ndarray,
    first_draw: int,
    draw_count: int,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Draw the flat positions `start:stop` of (tests, draws).

    `out` gets each test's exceedance count or, if `thresholds` is empty, each statistic.
    """
    kind = formula.kind
    statistics = np.empty(_BLOCK_DRAWS)
    discrepancies = np.empty(_BLOCK_DRAWS)
    position = start
    while position < stop:
        row, offset = divmod(position, draw_count)
        size = min(_BLOCK_DRAWS, draw_count - offset, stop - position)
        test = tests[row]
        draw = first_draw + offset
        pooled, drawn = statistics[:size], discrepancies[:size]
        for i in range(len(pooled)):
            pooled[i] = get_pool_identity(formula)
        for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
            key = derive_stream(margins.key[test], stratum - margins.first_stratum[test])
            rows, columns = get_stratum_margins(margins, stratum)
            sampler, n = margins.sampler[stratum], margins.size[stratum]
            if sampler == Sampler.SHUFFLE:
                sample_sparse_discrepancies(kind, key, draw, rows, columns, n, increments, drawn)
            else:
                sample_discrepancies(workspace, sampler, kind, key, draw, rows, columns, n, drawn)
            weight, shift = margins.weight[stratum], margins.shift[stratum]
            for i in range(len(pooled)):
                value = compute_stratum_value(formula, drawn[i], weight, shift)
                pooled[i] = pool_values(formula, pooled[i], value)
        if len(thresholds):
            count = 0
            for i in range(size):
                count += pooled[i] >= thresholds[row]
            out[row - start // draw_count] += count
        else:
            for i in range(size):
                out[position - start + i] = pooled[i]
        position += size


@kernel
def _count_pooled(
    workspace: Workspace,
    margins: Margins,
    projections: Projections,
    thresholds: np.ndarray,
    tests: np.ndarray,
    first_draw: int,
    draw_count: int,
    start: int,
    stop: int,
) -> np.ndarray:
    """Count the exceedances of each test in the flat positions `start:stop` of (tests, draws)."""
    first_row = start // draw_count
    counts = np.zeros((stop - 1) // draw_count + 1 - first_row, np.int64)
    offsets = projections.row_offsets, projections.column_offsets
    position = start
    while position < stop:
        row, offset = divmod(position, draw_count)
        size = min(_POOLED_BLOCK_DRAWS, draw_count - offset, stop - position)
        test = tests[row]
        cell_count = projections.first_cell[test + 1] - projections.first_cell[test]
        tables = np.zeros((size, cell_count), np.int32)
        _fill_tables(workspace, margins, test, *offsets, first_draw + offset, tables)
        for i in range(size):
            statistic = sum_squared_projections(projections, test, tables[i])
            counts[row - first_row] += statistic >= thresholds[row]
        position += size
    return counts


@kernel
def _fill_tables(
    workspace: Workspace,
    margins: Margins,
    test: int,
    row_offsets: np.ndarray,
    column_offsets: np.ndarray,
    first_draw: int,
    tables: np.ndarray,
) -> None:
    for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
        key = derive_stream(margins.key[test], stratum - margins.first_stratum[test])
        n = margins.size[stratum]
        rows, columns = get_stratum_margins(margins, stratum)
        stratum_rows = row_offsets[margins.first_row[stratum] :]
        stratum_columns = column_offsets[margins.first_column[stratum] :]
        arguments = key, first_draw, rows, columns, n, stratum_rows, stratum_columns, tables
        if margins.sampler[stratum] == Sampler.SHUFFLE:
            add_sparse_tables(*arguments)
        else:
            add_sampled_tables(workspace, margins.sampler[stratum], *arguments)
