"""The evidence for a full table of probabilities, under a Dirichlet prior fitted to the table."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpudep.networks.order_search.counting import FamilyTable
from gpudep.networks.order_search.lane_math import reduce_max
from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import SIMD_WIDTH, load, make_aligned_zeros, reinterpret, splat

# Pseudo-counts lie on a grid of half-octaves, so that log-gamma is a look-up. Each lane of a
# vector tries them at another scale, _STRIDE steps above the lane before.
_STRIDE = 3
_RUN = 29
_STEP_OF_ONE = 48
_GRID = 2.0 ** ((np.arange(_STRIDE * _RUN) - _STEP_OF_ONE) / 2)
_SMALLEST_MEAN = 2.0**-12  # The mean pseudo-count of the first lane.
_MARGIN_STEP = _STEP_OF_ONE - 19  # The pseudo-counts of a margin reach up to 2.
_TABULATED = 4096  # Larger counts are few.


class Dirichlet(NamedTuple):
    log_rising: np.ndarray  # log Γ(a + count) / Γ(a), at [count, step % _STRIDE, step // _STRIDE]
    level_counts: np.ndarray  # Scratch: the number of configurations that hold each level.
    steps: np.ndarray  # Scratch: each level's grid step.
    spill: np.ndarray  # Scratch for one vector.


def allocate_dirichlet(max_levels: int) -> Dirichlet:
    level_counts, steps = np.empty((2, max_levels), np.int64)
    return Dirichlet(_tabulate_log_rising(), level_counts, steps, np.empty(SIMD_WIDTH))


@cache
def _tabulate_log_rising() -> np.ndarray:
    grid = _GRID.reshape(_RUN, _STRIDE).T
    table = make_aligned_zeros((_TABULATED, *grid.shape), np.float64)
    np.cumsum(np.log(np.add.outer(np.arange(_TABULATED - 1), grid)), axis=0, out=table[1:])
    return table


@helper
def compute_margin_evidence(scratch: Dirichlet, counts: np.ndarray) -> float:
    """Return the log marginal likelihood of one row of counts, under the best symmetric prior."""
    evidence = splat(0.0, SIMD_WIDTH)
    total = np.int64(0)
    for count in counts:
        evidence += _load_log_rising(scratch, count, np.uint64(_MARGIN_STEP))
        total += count
    mass = len(counts) * _GRID[_MARGIN_STEP]
    return reduce_max(evidence - _interpolate_log_rising(scratch, total, _to_exact_step(mass)))


@helper
def compute_table_evidence(scratch: Dirichlet, table: FamilyTable, levels: int) -> float:
    """Return the log marginal likelihood of a table, at the best scale of the prior.

    A level's pseudo-count follows the number of configurations that hold it, as in Kneser-Ney
    smoothing. Those numbers are data too, so they are penalised like a margin.
    """
    level_counts = scratch.level_counts[:levels]
    steps = scratch.steps
    cells = len(table.cells)
    for level in range(levels):
        level_counts[level] = 0
    for cell in table.cells:
        level_counts[cell.level] += 1
    mass, fit = 0.0, 0
    for level in range(levels):
        steps[level] = _to_nearest_step(_SMALLEST_MEAN * levels * level_counts[level] / cells)
        mass += _GRID[steps[level]]
        fit += level_counts[level] * steps[level]
    mass_step = _to_exact_step(mass)
    penalty = (fit - cells * mass_step) * math.log(2) / 2 - compute_margin_evidence(
        scratch, level_counts
    )

    evidence = splat(0.0, SIMD_WIDTH)
    for cell in table.cells:
        evidence += _load_log_rising(scratch, np.int64(cell.count), np.uint64(steps[cell.level]))
    for total in table.totals:
        evidence -= _interpolate_log_rising(scratch, np.int64(total), mass_step)
    return reduce_max(evidence) - penalty


@inline
def _to_exact_step(prior: float) -> float:
    return 2 * math.log2(prior) + _STEP_OF_ONE


@inline
def _to_nearest_step(prior: float) -> int:
    """Round `_to_exact_step`, using the binary exponent of √2 times the square of `prior`."""
    exponent = (reinterpret(prior * prior * math.sqrt(2), np.int64) >> 52) - 1023
    return max(exponent + _STEP_OF_ONE, 0)


@inline
def _interpolate_log_rising(scratch: Dirichlet, count: int, step: float) -> Any:
    """Interpolate between grid steps, by the parabola through the three nearest."""
    first = np.int64(step - 0.5)
    offset = step - first - 1
    below = _load_log_rising(scratch, count, np.uint64(first)) * (offset * (offset - 1) / 2)
    above = _load_log_rising(scratch, count, np.uint64(first + 2)) * (offset * (offset + 1) / 2)
    return (
        below
        + above
        + _load_log_rising(scratch, count, np.uint64(first + 1)) * (1 - offset * offset)
    )


@inline
def _load_log_rising(scratch: Dirichlet, count: int, step: np.uint64) -> Any:
    if count < _TABULATED:
        run, within = step % np.uint64(_STRIDE), step // np.uint64(_STRIDE)
        start = (np.int64(count) * _STRIDE + np.int64(run)) * _RUN + np.int64(within)
        return load(scratch.log_rising, start, SIMD_WIDTH)
    _compute_log_rising(scratch.spill, count, np.int64(step))
    return load(scratch.spill, 0, SIMD_WIDTH)


@helper
def _compute_log_rising(spill: np.ndarray, count: int, step: int) -> None:
    for lane in range(SIMD_WIDTH):
        prior = _GRID[step + lane * _STRIDE]
        spill[lane] = math.lgamma(prior + count) - math.lgamma(prior)
