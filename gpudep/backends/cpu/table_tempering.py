"""Tail probabilities of dense tables, by tempering.

A step picks a stratum, two rows and two columns, and moves up to three standard deviations' worth
of observations around their four cells. kernels/table_tempering.cu is the CUDA form.
"""

from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cpu.tempering import (
    Particles,
    accept_proposals,
    advance_tempering,
    allocate_particles,
    get_estimate,
    seed_particles,
    start_tempering,
)
from gpudep.backends.host.discrepancy import compute_cell_term, compute_stratum_value
from gpudep.backends.types import PARTICLE_COUNT, Formula, Margins
from gpudep.runtime.exponential import exp
from gpudep.runtime.hypergeometric import draw_hypergeometric
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.logarithm import get_log_factorial, get_log_factorial_table
from gpudep.runtime.random_stream import draw_below
from gpudep.runtime.simd import load, store
from gpudep.runtime.threads import map_parallel

_STEPS_PER_FREE_CELL = 4
_MAX_SWAP_DEVIATIONS = 3.0


class _Chain(NamedTuple):
    """The particles of one test, and their proposals. The first axis of a matrix is particles."""

    first_stratum: int
    first_cell: np.ndarray  # of each of the test's strata
    cells: np.ndarray
    discrepancies: np.ndarray
    swaps: np.ndarray  # four cells, the count that the first two lose to the others, the stratum
    proposed_discrepancies: np.ndarray


def estimate_tempered_tails(
    margins: Margins, formula: Formula, thresholds: np.ndarray, min_pvalue: float
) -> np.ndarray:
    heights, widths = np.diff(margins.first_row), np.diff(margins.first_column)

    def estimate_test(test: int) -> tuple[float, float]:
        strata = slice(*margins.first_stratum[test : test + 2])
        first_cell = np.concatenate([[0], np.cumsum(heights[strata] * widths[strata])])
        stratum_count = len(first_cell) - 1
        chain = _Chain(
            strata.start,
            first_cell,
            np.empty((PARTICLE_COUNT, first_cell[-1]), np.int32),
            np.empty((PARTICLE_COUNT, stratum_count)),
            np.empty((PARTICLE_COUNT, 6), np.int64),
            np.empty(PARTICLE_COUNT),
        )
        max_df = ((heights[strata] - 1) * (widths[strata] - 1)).max()
        step_count = _STEPS_PER_FREE_CELL * max_df * stratum_count
        test_parameters = margins.key[test], thresholds[test], min_pvalue, step_count
        return _run_chain(margins, formula, get_log_factorial_table(), chain, *test_parameters)

    return np.array(map_parallel(estimate_test, range(len(thresholds))))


@kernel
def _run_chain(
    margins: Margins,
    formula: Formula,
    factorials: np.ndarray,
    chain: _Chain,
    key: np.uint64,
    threshold: float,
    min_pvalue: float,
    step_count: int,
) -> tuple[float, float]:
    particles = allocate_particles()
    seed_particles(particles, key)
    for index in range(PARTICLE_COUNT):
        _sample_null(margins, formula, factorials, chain, particles, index)
    start_tempering(particles, threshold, 0.0, not formula.root, min_pvalue)
    while advance_tempering(particles):
        _copy_ancestors(chain, particles.ancestors)
        for _ in range(step_count):
            _propose_swaps(margins, formula, factorials, chain, particles)
            _apply_swaps(chain, accept_proposals(particles))
    return get_estimate(particles)


@inline
def _compute_value(margins: Margins, formula: Formula, stratum: int, discrepancy: float) -> float:
    discrepancy = max(discrepancy, 0.0) if formula.root else discrepancy
    weight, shift = margins.weight[stratum], margins.shift[stratum]
    return compute_stratum_value(formula, discrepancy, weight, shift)


@helper
def _sample_null(
    margins: Margins,
    formula: Formula,
    factorials: np.ndarray,
    chain: _Chain,
    particles: Particles,
    index: int,
) -> None:
    """Row 0 holds the column totals that remain, and so ends as the remainder."""
    state, cells = particles.streams[index], chain.cells[index]
    statistic = 0.0
    for k in range(len(chain.first_cell) - 1):
        stratum, corner = chain.first_stratum + k, chain.first_cell[k]
        first_row, first_column = margins.first_row[stratum], margins.first_column[stratum]
        width = margins.first_column[stratum + 1] - first_column
        for c in range(width):
            cells[corner + c] = margins.columns[first_column + c]
        n = remaining = margins.size[stratum]
        discrepancy = 0.0
        for r in range(margins.first_row[stratum + 1] - first_row - 1, -1, -1):
            needed = total = margins.rows[first_row + r]
            available = remaining
            for c in range(width):
                good: Any = np.int64(cells[corner + c])
                state, count = draw_hypergeometric(state, good, available, needed, factorials)
                cells[corner + c] -= count
                cells[corner + r * width + c] = count
                needed -= count
                available -= good
                product = float(total * margins.columns[first_column + c])
                discrepancy += compute_cell_term(formula.kind, float(count), product, float(n))
            remaining -= total
        chain.discrepancies[index, k] = discrepancy
        statistic += _compute_value(margins, formula, stratum, discrepancy)
    particles.streams[index], particles.statistics[index] = state, statistic


@inline
def _draw_two_levels(state: np.uint64, count: int) -> tuple[np.uint64, int, int]:
    state, first = draw_below(state, count)
    state, second = draw_below(state, count - 1)
    return state, np.int64(first), np.int64(second) + (second >= first)  # type: ignore[return-value]


@helper
def _propose_swaps(
    margins: Margins, formula: Formula, factorials: np.ndarray, chain: _Chain, particles: Particles
) -> None:
    for index in range(PARTICLE_COUNT):
        state, drawn = draw_below(particles.streams[index], len(chain.first_cell) - 1)
        k = np.int64(drawn)
        stratum = chain.first_stratum + k
        first_row, first_column = margins.first_row[stratum], margins.first_column[stratum]
        width = margins.first_column[stratum + 1] - first_column
        state, r, s = _draw_two_levels(state, margins.first_row[stratum + 1] - first_row)
        state, c, d = _draw_two_levels(state, width)
        corners = (r, c), (s, d), (r, d), (s, c)
        for i in range(4):
            chain.swaps[index, i] = chain.first_cell[k] + corners[i][0] * width + corners[i][1]
        cells, swap = chain.cells[index], chain.swaps[index]
        # A swap preserves the margins of its four cells, so the proposal is symmetric.
        top, bottom = float(cells[swap[0]] + cells[swap[2]]), float(cells[swap[1]] + cells[swap[3]])
        left, right = float(cells[swap[0]] + cells[swap[3]]), float(cells[swap[1]] + cells[swap[2]])
        total = max(top + bottom, 1.0)
        deviation = np.sqrt(top * bottom * left * right / (total * total * total))
        state, drawn = draw_below(state, 1 + int(_MAX_SWAP_DEVIATIONS * deviation))
        size = np.int64(drawn) + 1
        size *= size <= min(cells[swap[0]], cells[swap[1]])  # An impossible swap moves nothing.

        discrepancy = old_discrepancy = chain.discrepancies[index, k]
        n = float(margins.size[stratum])
        log_odds = 0.0
        for i in range(4):
            old = np.int64(cells[swap[i]])
            new = old - size if i < 2 else old + size
            row, column = corners[i]
            product = float(margins.rows[first_row + row] * margins.columns[first_column + column])
            term = compute_cell_term(formula.kind, float(new), product, n)
            discrepancy += term - compute_cell_term(formula.kind, float(old), product, n)
            log_odds += get_log_factorial(factorials, old) - get_log_factorial(factorials, new)
        delta = _compute_value(margins, formula, stratum, discrepancy)
        delta -= _compute_value(margins, formula, stratum, old_discrepancy)
        swap[4], swap[5] = size, k
        chain.proposed_discrepancies[index] = discrepancy
        particles.proposed[index] = particles.statistics[index] + delta
        particles.null_odds[index] = log_odds
        particles.streams[index] = state
    store(particles.null_odds, 0, exp(load(particles.null_odds, 0, PARTICLE_COUNT)))


@helper
def _apply_swaps(chain: _Chain, accepted: int) -> None:
    for index in range(PARTICLE_COUNT):
        if accepted >> index & 1:
            swap = chain.swaps[index]
            for i in range(4):
                chain.cells[index, swap[i]] += -swap[4] if i < 2 else swap[4]
            chain.discrepancies[index, swap[5]] = chain.proposed_discrepancies[index]


@helper
def _copy_ancestors(chain: _Chain, ancestors: np.ndarray) -> None:
    for index in range(PARTICLE_COUNT):
        ancestor = ancestors[index]
        for cell in range(chain.cells.shape[1]):
            chain.cells[index, cell] = chain.cells[ancestor, cell]
        for stratum in range(chain.discrepancies.shape[1]):
            chain.discrepancies[index, stratum] = chain.discrepancies[ancestor, stratum]
