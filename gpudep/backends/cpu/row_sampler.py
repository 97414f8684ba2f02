"""Random tables sampled row by row, with one draw in each SIMD lane.

A row samples from the remaining column totals, either one cell or one observation at a time. Row 0,
the largest, comes last and gets the remainder.
"""

from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cpu.inversion import (
    LANE_COUNT,
    InversionScratch,
    invert_hypergeometric,
    invert_shared_hypergeometric,
    make_inversion_scratch,
)
from gpudep.backends.host.discrepancy import compute_cell_term
from gpudep.backends.host.margins import MAX_RANK
from gpudep.backends.types import Sampler
from gpudep.runtime.hypergeometric import draw_hypergeometric
from gpudep.runtime.jit import helper, inline
from gpudep.runtime.random_stream import derive_stream, draw_two_below
from gpudep.runtime.simd import convert, load, pack_mask, select, splat, store

DRAWS = 32


class Workspace(NamedTuple):
    """Scratch buffers. The last axis is the draws."""

    states: np.ndarray
    remaining: np.ndarray  # of each column's total
    row: np.ndarray  # the cells of the row that was sampled last
    cumulative: np.ndarray  # the cumulative sums of `remaining`
    sums: np.ndarray
    inversion: InversionScratch
    factorials: np.ndarray


def make_workspace(width: int, factorials: np.ndarray) -> Workspace:
    remaining, row = np.empty((2, width, DRAWS), np.int32)
    cumulative = np.empty((width, DRAWS), np.int16)
    states, sums = np.empty(DRAWS, np.uint64), np.empty(DRAWS)
    return Workspace(states, remaining, row, cumulative, sums, make_inversion_scratch(), factorials)


@inline
def _reset_workspace(
    workspace: Workspace, key: np.uint64, first_draw: int, columns: np.ndarray
) -> None:
    for draw in range(DRAWS):
        workspace.states[draw] = derive_stream(key, first_draw + draw)
    for c in range(len(columns)):
        store(workspace.remaining, c * DRAWS, splat(np.int32(columns[c]), DRAWS))


@helper
def _sample_row_by_cells(workspace: Workspace, width: int, total: int, n: int) -> None:
    remaining, row = workspace.remaining, workspace.row
    for draw in range(DRAWS):
        state, needed, available = workspace.states[draw], total, n
        for c in range(width):
            good: Any = np.int64(remaining[c, draw])
            state, count = draw_hypergeometric(state, good, available, needed, workspace.factorials)
            row[c, draw], remaining[c, draw] = count, good - count
            needed -= count
            available -= good
        workspace.states[draw] = state


@helper
def _sample_row_by_inversion(workspace: Workspace, width: int, total: int, n: int) -> None:
    max_distance = 16 + 2 * int(np.sqrt(n))  # over eight standard deviations
    scratch, factorials = workspace.inversion, workspace.factorials
    for first in range(0, DRAWS, LANE_COUNT):
        states = load(workspace.states, first, LANE_COUNT)
        needed = splat(np.int32(total), LANE_COUNT)
        available = splat(np.int32(n), LANE_COUNT)
        for c in range(width):
            good = load(workspace.remaining, c * DRAWS + first, LANE_COUNT)
            count = needed
            first_good: Any = np.int64(workspace.remaining[0, first])
            if c == 0 and pack_mask(good == first_good) == 2**LANE_COUNT - 1:
                states, count = invert_shared_hypergeometric(
                    states, first_good, n, total, max_distance, scratch, factorials
                )
            elif c < width - 1:
                states, count = invert_hypergeometric(
                    states, good, available, needed, max_distance, scratch, factorials
                )
            store(workspace.row, c * DRAWS + first, count)
            store(workspace.remaining, c * DRAWS + first, good - count)
            needed -= count
            available -= good
        store(workspace.states, first, states)


@inline
def _sample_row_by_ranks(workspace: Workspace, width: int, total: int, n: int) -> None:
    """Removing the observation of a random rank decrements each larger cumulative sum."""
    end = splat(np.int16(0), DRAWS)
    for offset in range(0, width * DRAWS, DRAWS):
        end += convert(load(workspace.remaining, offset, DRAWS), np.int16)
        store(workspace.cumulative, offset, end)

    states = load(workspace.states, 0, DRAWS)
    for sampled in range(0, total, 2):
        states, first, second = draw_two_below(states, n - sampled)
        rank, next_rank = convert(first, np.int16), convert(second, np.int16)
        if sampled + 1 == total:
            next_rank = splat(np.int16(MAX_RANK), DRAWS)
        for offset in range(0, width * DRAWS, DRAWS):
            end = load(workspace.cumulative, offset, DRAWS)
            end = select(rank < end, end - 1, end)
            store(workspace.cumulative, offset, select(next_rank < end, end - 1, end))
    store(workspace.states, 0, states)

    start = splat(np.int16(0), DRAWS)
    for offset in range(0, width * DRAWS, DRAWS):
        end = load(workspace.cumulative, offset, DRAWS)
        remaining = convert(end - start, np.int32)
        store(workspace.row, offset, load(workspace.remaining, offset, DRAWS) - remaining)
        store(workspace.remaining, offset, remaining)
        start = end


@inline
def _sample_table_row(workspace: Workspace, sampler: int, width: int, total: int, n: int) -> None:
    """Sample `total` of the `n` remaining observations into `workspace.row`."""
    if total == n:
        for offset in range(0, width * DRAWS, DRAWS):
            store(workspace.row, offset, load(workspace.remaining, offset, DRAWS))
    elif sampler == Sampler.RANKS:
        _sample_row_by_ranks(workspace, width, total, n)
    elif sampler == Sampler.INVERSION:
        _sample_row_by_inversion(workspace, width, total, n)
    else:
        _sample_row_by_cells(workspace, width, total, n)


@helper
def sample_discrepancies(
    workspace: Workspace,
    sampler: int,
    kind: int,
    key: np.uint64,
    first_draw: int,
    rows: np.ndarray,
    columns: np.ndarray,
    n: int,
    out: np.ndarray,
) -> None:
    for first in range(0, len(out), DRAWS):
        _reset_workspace(workspace, key, first_draw + first, columns)
        sums, remaining = splat(0.0, DRAWS), n
        for r in range(len(rows) - 1, -1, -1):
            _sample_table_row(workspace, sampler, len(columns), rows[r], remaining)
            remaining -= rows[r]
            for c in range(len(columns)):
                counts = convert(load(workspace.row, c * DRAWS, DRAWS), np.float64)
                sums += compute_cell_term(kind, counts, float(rows[r] * columns[c]), float(n))
        store(workspace.sums, 0, sums)
        for draw in range(min(DRAWS, len(out) - first)):
            out[first + draw] = workspace.sums[draw]


@helper
def add_sampled_tables(
    workspace: Workspace,
    sampler: int,
    key: np.uint64,
    first_draw: int,
    rows: np.ndarray,
    columns: np.ndarray,
    n: int,
    row_offsets: np.ndarray,
    column_offsets: np.ndarray,
    tables: np.ndarray,
) -> None:
    for first in range(0, len(tables), DRAWS):
        _reset_workspace(workspace, key, first_draw + first, columns)
        remaining = n
        for r in range(len(rows) - 1, -1, -1):
            _sample_table_row(workspace, sampler, len(columns), rows[r], remaining)
            remaining -= rows[r]
            for draw in range(min(DRAWS, len(tables) - first)):
                for c in range(len(columns)):
                    cell = row_offsets[r] + column_offsets[c]
                    tables[first + draw, cell] += workspace.row[c, draw]
