"""Hypergeometric draws by inversion, with one draw in each single-precision SIMD lane.

A lane subtracts the probabilities of the mode, mode + 1, mode - 1, mode + 2 and so on from a
uniform number until that is spent. Rounding shifts a cumulative probability by about 1e-6 at most.
"""

from typing import Any, NamedTuple

import numpy as np

from gpudep.runtime.exponential import exp
from gpudep.runtime.jit import helper, inline
from gpudep.runtime.random_stream import draw_word
from gpudep.runtime.simd import convert, load, pack_mask, select, splat, store

LANE_COUNT = 16
_MAX_DISTANCE = 1024  # from the mode, in a table
_NEGLIGIBLE = np.float32(1e-15)
_ONE = np.float32(1)


class InversionScratch(NamedTuple):
    parameters: np.ndarray  # each lane's good, total, sample and mode
    log_probabilities: np.ndarray
    table_key: np.ndarray  # the good, total and sample of `table`, and its largest distance
    table: np.ndarray  # the probabilities of one distribution, in the order of subtraction


def make_inversion_scratch() -> InversionScratch:
    return InversionScratch(
        np.empty(4 * LANE_COUNT, np.int32),
        np.empty(LANE_COUNT),
        np.zeros(4, np.int64),
        np.empty(2 * _MAX_DISTANCE + 1, np.float32),
    )


@inline
def _compute_log_probability(
    factorials: np.ndarray, good: Any, total: Any, sample: Any, count: Any
) -> float:
    good, total = np.uint64(good), np.uint64(total)
    sample, count = np.uint64(sample), np.uint64(count)
    bad = total - good
    return (
        (factorials[good] + factorials[bad])
        + (factorials[sample] + factorials[total - sample])
        - factorials[total]
    ) - (
        (factorials[count] + factorials[good - count])
        + (factorials[sample - count] + factorials[bad + count - sample])
    )


@inline
def _get_mode_table(good: Any, total: Any, sample: Any, mode: Any) -> Any:
    """Return the 2 × 2 table at the mode, row by row."""
    a, b = convert(mode, np.float32), convert(good - mode, np.float32)
    c, d = convert(sample - mode, np.float32), convert(total - good - sample + mode, np.float32)
    return a, b, c, d


@inline
def _compute_ratios(mode_table: Any, distance: Any) -> Any:
    """Return the factors from the probabilities at ±`distance` to those one further out."""
    a, b, c, d = mode_table
    further = distance + _ONE
    above = (b - distance) * (c - distance) / ((a + further) * (d + further))
    return above, (a - distance) * (d - distance) / ((b + further) * (c + further))


@inline
def _draw_remainder(states: Any, mode_probability: Any) -> Any:
    states, words = draw_word(states)
    uniform = convert(convert(words >> 40, np.int32) + 1, np.float32) * 2.0**-24
    return states, uniform - mode_probability


@inline
def _subtract_pair(remainder: Any, steps: Any, above: Any, below: Any) -> Any:
    steps += select(remainder > 0, np.int32(1), np.int32(0))
    remainder -= above
    steps += select(remainder > 0, np.int32(1), np.int32(0))
    return remainder - below, steps


@inline
def _get_count(mode: Any, steps: Any, remainder: Any) -> Any:
    """A lane that rounding has left with a remainder gets the mode."""
    count = select((steps & 1) == 1, mode + ((steps + 1) >> 1), mode - (steps >> 1))
    return select(remainder > 0, mode, count)


@inline
def invert_hypergeometric(
    states: Any,
    good: Any,
    total: Any,
    sample: Any,
    max_distance: int,
    scratch: InversionScratch,
    factorials: np.ndarray,
) -> Any:
    """Return the next states, and the successes in a sample, for int32 lanes of parameters.

    `total` must be in the table of `factorials`.
    """
    product = convert(sample + 1, np.float64) * convert(good + 1, np.float64)
    mode = convert(product / convert(total + 2, np.float64), np.int32)
    parameters = scratch.parameters
    store(parameters, 0, good)
    store(parameters, LANE_COUNT, total)
    store(parameters, 2 * LANE_COUNT, sample)
    store(parameters, 3 * LANE_COUNT, mode)
    for lane in range(LANE_COUNT):
        scratch.log_probabilities[lane] = _compute_log_probability(
            factorials,
            parameters[lane],
            parameters[LANE_COUNT + lane],
            parameters[2 * LANE_COUNT + lane],
            parameters[3 * LANE_COUNT + lane],
        )
    above = below = convert(exp(load(scratch.log_probabilities, 0, LANE_COUNT)), np.float32)
    states, remainder = _draw_remainder(states, above)
    mode_table = _get_mode_table(good, total, sample, mode)
    steps = splat(np.int32(0), LANE_COUNT)
    distance = splat(np.float32(0), LANE_COUNT)
    for _ in range(max_distance):
        if not pack_mask(remainder > 0):
            break
        ratios = _compute_ratios(mode_table, distance)
        above *= ratios[0]
        below *= ratios[1]
        remainder, steps = _subtract_pair(remainder, steps, above, below)
        distance += _ONE
    return states, _get_count(mode, steps, remainder)


@inline
def invert_shared_hypergeometric(
    states: Any,
    good: int,
    total: int,
    sample: int,
    max_distance: int,
    scratch: InversionScratch,
    factorials: np.ndarray,
) -> Any:
    """`invert_hypergeometric` for lanes with equal parameters, whose probabilities are cached."""
    key, table = scratch.table_key, scratch.table
    mode = int((sample + 1) * (good + 1) / (total + 2))
    if key[0] != good or key[1] != total or key[2] != sample:
        key[0], key[1], key[2] = good, total, sample
        key[3] = _fill_table(good, total, sample, mode, max_distance, factorials, table)
    states, remainder = _draw_remainder(states, table[0])
    steps = splat(np.int32(0), LANE_COUNT)
    for distance in range(key[3]):
        if not pack_mask(remainder > 0):
            break
        above, below = table[np.uint64(2 * distance + 1)], table[np.uint64(2 * distance + 2)]
        remainder, steps = _subtract_pair(remainder, steps, above, below)
    return states, _get_count(splat(np.int32(mode), LANE_COUNT), steps, remainder)


@helper
def _fill_table(
    good: int,
    total: int,
    sample: int,
    mode: int,
    max_distance: int,
    factorials: np.ndarray,
    table: np.ndarray,
) -> int:
    """Return the largest distance from the mode that `table` then holds."""
    log_probability = _compute_log_probability(factorials, good, total, sample, mode)
    table[0] = above = below = np.float32(exp(log_probability))
    mode_table = _get_mode_table(good, total, sample, mode)
    distance = 0
    while distance < min(max_distance, _MAX_DISTANCE) and above + below > _NEGLIGIBLE:
        ratios = _compute_ratios(mode_table, np.float32(distance))
        above *= ratios[0]
        below *= ratios[1]
        table[np.uint64(2 * distance + 1)], table[np.uint64(2 * distance + 2)] = above, below
        distance += 1
    return distance
