"""Adaptive multilevel splitting: tail probabilities far below one over the number of draws.

At each level the particles below the median statistic are replaced by copies of the others, and
all are moved by a Markov kernel that stays above the level. The surviving fractions multiply to
the tail probability.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.seeds import derive_key
from gpudep.runtime.threads import check_cancelled, map_ranges

MIN_TAIL_PVALUE = 1e-12  # Further out, a chain can lose a mode of the statistic undetected.
_PARTICLE_COUNT = 500
_PILOT_PARTICLE_COUNT = 50
_MAX_LEVELS = 500
_MAX_ROUNDS = 16
_PILOT_STREAM = "scouts"
_MAIN_STREAM = "particles"


class MarkovKernel(NamedTuple):
    """A Markov chain on arrangements that preserves the null distribution."""

    # (key, draws) -> independent arrangements from the null distribution, one in each row
    sample_null: Callable[[np.uint64, range], np.ndarray]
    # (states, level, key, first_particle) -> statistics. It moves the rows of `states` in place,
    # and rejects steps to `level` or below.
    move_particles: Callable[[np.ndarray, float, np.uint64, int], np.ndarray]
    nanoseconds: float  # to move one particle

    def move_in_parallel(self, states: np.ndarray, level: float, key: np.uint64) -> np.ndarray:
        def move_range(start: int, stop: int) -> np.ndarray:
            return self.move_particles(states[start:stop], level, key, start)

        return np.concatenate(map_ranges(move_range, len(states), self.nanoseconds))


def estimate_by_splitting(
    chain: MarkovKernel,
    threshold: float,
    key: np.uint64,
    min_pvalue: float = MIN_TAIL_PVALUE,
    particle_count: int = _PARTICLE_COUNT,
) -> Tail:
    """Return the probability of a statistic of `threshold` or more, or a bound on it."""
    # A pilot run detects p-values below `min_pvalue * 1e-4`, and so skips most full runs.
    pilot_key = derive_key(key, _PILOT_STREAM)
    pilot = _run_splitting(chain, threshold, pilot_key, _PILOT_PARTICLE_COUNT, min_pvalue * 1e-4)
    if pilot.is_bound and pilot.pvalue <= min_pvalue * 1e-4:
        return Tail(min_pvalue, "splitting", np.nan, is_bound=True)
    key = derive_key(key, _MAIN_STREAM)
    return _run_splitting(chain, threshold, key, particle_count, min_pvalue)


def _run_splitting(
    chain: MarkovKernel, threshold: float, key: np.uint64, count: int, min_pvalue: float
) -> Tail:
    states = chain.sample_null(key, range(count))
    level = -np.inf
    last_level = np.nextafter(threshold, -np.inf)
    probability = 1.0
    variance = 0.0
    for step in range(_MAX_LEVELS):
        values = chain.move_in_parallel(states, level, derive_key(key, step))
        # Statistics closer than this are one value, however the running sums have rounded.
        tolerance = 1e-9 * (abs(threshold) + np.abs(values).max())
        next_level = min(last_level, np.sort(values)[count // 2 - 1] + tolerance)
        survivors = states[values > next_level]
        rounds = 1
        # Ties can leave few particles above the median, so further rounds collect more.
        while len(survivors) < count // 4 and rounds < _MAX_ROUNDS:
            check_cancelled()
            values = chain.move_in_parallel(states, level, derive_key(key, step, rounds))
            survivors = np.concatenate([survivors, states[values > next_level]])
            rounds += 1
        if not len(survivors):  # Only a small fraction of the remaining mass can be higher.
            probability *= 25 / count
            break
        probability *= len(survivors) / (rounds * count)
        variance += 1 / len(survivors) - 1 / (rounds * count)
        if next_level == last_level:
            return Tail(probability, "splitting", probability * np.sqrt(variance))
        if probability < min_pvalue / 4:
            break
        check_cancelled()
        states = survivors[(np.arange(count) + step) % len(survivors)]
        level = next_level
    return Tail(max(min_pvalue, probability), "splitting", np.nan, is_bound=True)
