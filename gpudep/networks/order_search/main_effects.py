"""The evidence for a family whose parents do not interact: a multinomial logistic regression.

The child's probabilities are proportional to its marginal frequencies times one factor for each
parent's level. That takes a sum of the parents' levels in parameters where a full table takes
their product, so it finds the weak parents that a full table cannot afford.

A parent's factors have a gamma prior of mean 1, whose shape is fitted too. Iterative scaling
finds the mode, and Laplace's method, with a diagonal Hessian, the evidence.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpudep.networks.order_search.counting import FamilyTable, PackedColumns
from gpudep.networks.order_search.lane_math import compute_log, sum_lanes
from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    convert,
    load,
    make_aligned_zeros,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
)

_MAX_FACTORS = 2**15
_MIN_ROWS_PER_LEVEL = 3  # With fewer for a parent, Laplace's method overstates the evidence.
_MAX_UNCORRECTED_LEVELS = 10
_MAX_SWEEPS = 12
_TOLERANCE = 1.0  # A sweep that gains fewer nats is the last.
_REMAINING_FACTOR = 4  # All later sweeps together gain at most about this many times the latest.
_WARMUP_SWEEPS = 2  # The first steps are too large for momentum.
_MAX_MOMENTUM = 4.0
_PRIOR_SHAPE = 0.15
_MIN_SHAPE = 0.05
_SHAPE_WEIGHT = 2.0  # The prior shape counts as this many parameters when a shape is fitted.


class MainEffects(NamedTuple):
    """Scratch buffers. The first five hold a row of the child's levels for each parent's level."""

    factors: np.ndarray
    momenta: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    variances: np.ndarray
    frequencies: np.ndarray  # Of the child's levels.
    products: np.ndarray  # Of one configuration's factors.
    normalisers: np.ndarray  # [configuration]
    rows: np.ndarray  # [configuration and parent]: where its row starts.
    starts: np.ndarray  # Of each parent's rows.
    shapes: np.ndarray  # Of each parent's prior.


def allocate_main_effects(columns: PackedColumns, max_parents: int) -> MainEffects:
    max_levels = int(columns.levels.max())
    vectors = (
        min(_MAX_FACTORS, max_parents * max_levels * (max_levels + SIMD_WIDTH)) // SIMD_WIDTH + 1
    )
    return MainEffects._make(
        [
            *make_aligned_zeros((7, vectors * SIMD_WIDTH), np.float64),
            np.empty(columns.codes.shape[1] + SIMD_WIDTH),
            np.empty(columns.codes.shape[1] * max_parents, np.uint16),
            np.empty(max_parents + 1, np.int64),
            np.empty(max_parents),
        ]
    )


@helper
def score_main_effects(
    scratch: MainEffects,
    table: FamilyTable,
    levels: np.ndarray,
    child: int,
    parents: np.ndarray,
    baseline: float,
) -> float:
    """Return the log Bayes factor against no parents. Stop early if it cannot exceed `baseline`."""
    span = -(-levels[child] // SIMD_WIDTH) * SIMD_WIDTH
    starts = scratch.starts
    count = len(parents)
    starts[0] = 0
    row_count = len(scratch.normalisers) - SIMD_WIDTH
    for slot, parent in enumerate(parents):
        if levels[parent] * _MIN_ROWS_PER_LEVEL > row_count:
            return -math.inf
        starts[slot + 1] = starts[slot] + levels[parent] * span
        scratch.shapes[slot] = _PRIOR_SHAPE
    if starts[count] > _MAX_FACTORS:
        return -math.inf
    _initialize_fit(scratch, table, count, span)

    best = previous = evidence = -math.inf
    for sweep in range(_MAX_SWEEPS + 1):
        for slot in range(count):
            if span == SIMD_WIDTH:  # The usual case, compiled without the loops over levels.
                _compute_moments(scratch, table, count, slot, np.int64(SIMD_WIDTH))
            else:
                _compute_moments(scratch, table, count, slot, span)
            if slot == 0:  # That also gave the normalisers that complete the sweep before.
                evidence -= sum_log_normalisers(scratch.normalisers, table.totals)
                best = max(best, evidence)
                delta = evidence - previous
                if (
                    sweep == _MAX_SWEEPS
                    or delta < _TOLERANCE
                    or evidence + _REMAINING_FACTOR * delta < baseline
                ):
                    return best
                previous, evidence = evidence, 0.0
            _rescale_factors(scratch, slot, sweep >= _WARMUP_SWEEPS)
            evidence += _compute_parent_evidence(scratch, slot, span, levels[child])
    return best


@inline
def _initialize_fit(scratch: MainEffects, table: FamilyTable, parents: int, span: int) -> None:
    for index in range(0, scratch.starts[parents], SIMD_WIDTH):
        store(scratch.factors, index, splat(1.0, SIMD_WIDTH))
        store(scratch.momenta, index, splat(1.0, SIMD_WIDTH))
        store(scratch.observed, index, splat(0.0, SIMD_WIDTH))
    for index in range(0, span, SIMD_WIDTH):
        store(scratch.frequencies, index, splat(0.0, SIMD_WIDTH))
    for configuration in range(len(table.totals)):
        for slot in range(parents):
            row = scratch.starts[slot] + table.parent_levels[configuration, slot] * span
            scratch.rows[configuration * parents + slot] = row
    n = 0.0
    for cell in table.cells:
        n += cell.count
        scratch.frequencies[cell.level] += cell.count
        for slot in range(parents):
            row = scratch.rows[np.uint64(cell.configuration * parents + slot)]
            scratch.observed[row + cell.level] += cell.count
    for index in range(0, span, SIMD_WIDTH):
        store(scratch.frequencies, index, load(scratch.frequencies, index, SIMD_WIDTH) / n)


@inline
def _compute_moments(
    scratch: MainEffects, table: FamilyTable, parents: int, slot: int, span: int
) -> None:
    """Compute the means and variances of one parent's joint counts with the child."""
    for index in range(scratch.starts[slot], scratch.starts[slot + 1], SIMD_WIDTH):
        store(scratch.expected, index, splat(0.0, SIMD_WIDTH))
        store(scratch.variances, index, splat(0.0, SIMD_WIDTH))
    for configuration in range(len(table.totals)):
        first = configuration * parents
        sums = splat(0.0, SIMD_WIDTH)
        row_offset = scratch.rows[np.uint64(first + slot)]
        for index in range(0, span, SIMD_WIDTH):
            product = load(scratch.frequencies, index, SIMD_WIDTH)
            other = first
            while other < first + parents:
                product *= load(scratch.factors, scratch.rows[np.uint64(other)] + index, SIMD_WIDTH)
                other += 1
            store(scratch.products, index, product)
            sums += product
        normaliser = sum_lanes(sums)
        for index in range(0, span, SIMD_WIDTH):
            probabilities = load(scratch.products, index, SIMD_WIDTH) * (1 / normaliser)
            counts = probabilities * table.totals[configuration]
            _add_vector(scratch.expected, row_offset + index, counts)
            _add_vector(scratch.variances, row_offset + index, counts - counts * probabilities)
        scratch.normalisers[configuration] = normaliser


@inline
def _rescale_factors(scratch: MainEffects, slot: int, use_momentum: bool) -> None:
    """Apply one iterative scaling step to a parent's factors, with momentum 3/4."""
    shape = scratch.shapes[slot]
    for index in range(scratch.starts[slot], scratch.starts[slot + 1], SIMD_WIDTH):
        factors = load(scratch.factors, index, SIMD_WIDTH)
        steps = (load(scratch.observed, index, SIMD_WIDTH) + shape) * load(
            scratch.momenta, index, SIMD_WIDTH
        )
        steps /= load(scratch.expected, index, SIMD_WIDTH) + factors * shape
        store(scratch.factors, index, factors * steps)
        if use_momentum:
            roots = sqrt(minimum(maximum(steps, 1 / _MAX_MOMENTUM), _MAX_MOMENTUM))
            store(scratch.momenta, index, roots * sqrt(roots))


@inline
def _compute_parent_evidence(scratch: MainEffects, slot: int, span: int, levels: int) -> float:
    """Return one parent's terms of the evidence, and refit the shape of its prior to them."""
    shape = scratch.shapes[slot]
    first = scratch.starts[slot]
    last = scratch.starts[slot + 1]
    # A row and a column of the factors are redundant, which a diagonal Hessian does not see.
    free_in_row = 1 - 1 / levels
    free = free_in_row * (1 - span / (last - first))
    # The free factors of a row carry its whole trace. Otherwise each level of the parent adds
    # spurious evidence, and a parent with hundreds of rare levels gets false edges.
    # For a parent with few levels the correction costs more true edges than it avoids false ones.
    scale = 1 / (shape * (free_in_row if last - first > _MAX_UNCORRECTED_LEVELS * span else 1.0))
    fit = distance = volume = determined = splat(0.0, SIMD_WIDTH)
    for index in range(first, last, SIMD_WIDTH):
        factors = load(scratch.factors, index, SIMD_WIDTH)
        logs = compute_log(factors)
        precision = load(scratch.variances, index, SIMD_WIDTH) * scale + 1.0
        fit += load(scratch.observed, index, SIMD_WIDTH) * logs
        distance += factors - 1.0 - logs
        volume += compute_log(precision)
        determined += 1.0 - 1.0 / precision
    divergence = sum_lanes(distance)
    parameters = free * sum_lanes(determined)
    fitted = (parameters + _SHAPE_WEIGHT) / (2 * divergence + _SHAPE_WEIGHT / _PRIOR_SHAPE)
    scratch.shapes[slot] = max(fitted, _MIN_SHAPE)
    return sum_lanes(fit - volume * (free / 2)) - shape * divergence


@inline
def sum_log_normalisers(normalisers: np.ndarray, totals: np.ndarray) -> float:
    store(normalisers, len(totals), splat(1.0, SIMD_WIDTH))  # Cancels the lanes past the end.
    sums = splat(0.0, SIMD_WIDTH)
    for index in range(0, len(totals), SIMD_WIDTH):
        counts = convert(load(totals, index, SIMD_WIDTH), np.float64)
        sums += counts * compute_log(load(normalisers, index, SIMD_WIDTH))
    return sum_lanes(sums)


@inline
def _add_vector(array: np.ndarray, index: int, lanes: Any) -> None:
    store(array, index, load(array, index, SIMD_WIDTH) + lanes)
