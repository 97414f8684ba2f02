"""Tempering: a tail probability by sequential Monte Carlo, for any Markov chain.

Particles follow the null distribution tilted by exp(beta * score). The score rises with the
statistic and is 0 in the tail, so the tilt's null mean, the normaliser, is an upper bound on the
tail probability. Beta rises in small steps until a quarter of the particles are in the tail. The
estimate is the normaliser times that fraction. kernels/tempering.cuh is the CUDA form.

A chain runs one test as follows::

    seed_particles(particles, key)
    # Draw each particle from the null distribution, and set `particles.statistics`.
    start_tempering(particles, threshold, origin, root_count, min_pvalue)
    while advance_tempering(particles):
        # Overwrite each particle with the one at its index in `particles.ancestors`.
        for _ in range(step_count):
            # Propose a move for each particle, and set `particles.proposed`.
            accepted = accept_proposals(particles)
            # Apply the moves of the particles whose bits are set.
    pvalue, error = get_estimate(particles)
"""

from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.types import PARTICLE_COUNT
from gpudep.runtime.exponential import exp
from gpudep.runtime.jit import array_helper, helper, inline
from gpudep.runtime.random_stream import derive_stream, draw_uniform
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    load,
    maximum,
    minimum,
    pack_mask,
    select,
    sqrt,
    store,
)

_STEP_DEVIATIONS = 0.15  # Beta's increment times the standard deviation of the scores.
_MAX_LOG_STEP = 1.5  # of the normaliser. It limits the increment where the scores hardly vary.
_SMOOTHING = 0.25  # the weight of the latest sweep in the moving averages
_MIN_EFFECTIVE_FRACTION = 0.7  # Below this effective sample size the particles are resampled.
_FINAL_TAIL_FRACTION = 0.25
_FINAL_SWEEPS = 8
_MAX_SWEEPS = 400
_BOUND_MARGIN = 4.0  # A bound is at least this multiple of the normaliser's estimate.
_AUTOCORRELATION_TIME = 2.0  # in sweeps; it scales the standard error

_STATE = np.dtype(
    [
        ("threshold", float),
        ("origin", float),
        ("threshold_score", float),  # before the shift that makes it 0
        ("min_pvalue", float),
        ("beta", float),
        ("normaliser", float),
        ("relative_variance", float),  # of the normaliser, if sweeps were independent
        ("score_variance", float),  # a moving average, as is the next
        ("tail_fraction", float),
        ("final_fraction", float),  # the mean over the final sweeps
        ("sweep_count", np.int64),
        ("final_sweep_count", np.int64),
        ("root_count", np.int64),
    ],
    align=True,
)


class Particles(NamedTuple):
    """Every array but `state` has PARTICLE_COUNT elements."""

    state: np.ndarray  # one record
    streams: np.ndarray  # random states, which the chain's proposals advance too
    statistics: np.ndarray
    proposed: np.ndarray
    null_odds: np.ndarray  # of each proposal against its particle; 1 unless the chain sets them
    ancestors: np.ndarray  # A particle that is an ancestor is its own, so copies work in place.
    scores: np.ndarray
    weights: np.ndarray  # They sum to 1.


@array_helper
def allocate_particles() -> Particles:
    return Particles(
        np.empty(1, _STATE),
        np.empty(PARTICLE_COUNT, np.uint64),
        np.empty(PARTICLE_COUNT),
        np.empty(PARTICLE_COUNT),
        np.empty(PARTICLE_COUNT),
        np.empty(PARTICLE_COUNT, np.int64),
        np.empty(PARTICLE_COUNT),
        np.empty(PARTICLE_COUNT),
    )


@helper
def seed_particles(particles: Particles, key: np.uint64) -> None:
    for index in range(PARTICLE_COUNT):
        particles.streams[index] = derive_stream(key, index)
        particles.null_odds[index] = 1.0
        particles.weights[index] = 1.0 / PARTICLE_COUNT


@helper
def start_tempering(
    particles: Particles, threshold: float, origin: float, root_count: int, min_pvalue: float
) -> None:
    """Score by the statistic's excess over `origin`, after 0, 1 or 2 square roots.

    A heavier tail needs more roots, or the tilted distribution splits into two modes. An
    `origin` of NaN selects three standard deviations below the particles' mean.
    """
    state = particles.state[0]
    if np.isnan(origin):
        mean, variance = _compute_moments(particles.weights, particles.statistics)
        deviation = sqrt(variance)
        origin = minimum(mean - 3 * deviation, threshold - deviation)
    state.threshold = threshold
    state.origin = origin
    state.root_count = root_count
    state.threshold_score = _take_roots(state, threshold)
    state.min_pvalue = min_pvalue
    state.normaliser = 1.0
    state.beta = state.relative_variance = state.final_fraction = 0.0
    state.score_variance = state.tail_fraction = 0.0
    state.sweep_count = state.final_sweep_count = 0
    for index in range(PARTICLE_COUNT):
        particles.scores[index] = _compute_score(state, particles.statistics[index])


@inline
def _take_roots(state: Any, statistic: Any) -> Any:
    if state.root_count == 0:
        return statistic
    root = sqrt(maximum(statistic - state.origin, 0.0))
    return root if state.root_count == 1 else sqrt(root)


@inline
def _compute_score(state: Any, statistic: Any) -> Any:
    return minimum(_take_roots(state, statistic) - state.threshold_score, 0.0)


@helper
def _compute_moments(weights: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    mean = variance = 0.0
    for index in range(PARTICLE_COUNT):
        mean += weights[index] * values[index]
    for index in range(PARTICLE_COUNT):
        variance += weights[index] * ((values[index] - mean) * (values[index] - mean))
    return mean, variance


@helper
def accept_proposals(particles: Particles) -> int:
    """Apply the Metropolis test to `particles.proposed`. Return one bit for each particle."""
    state = particles.state[0]
    accepted: Any = 0
    for first in range(0, PARTICLE_COUNT, SIMD_WIDTH):
        streams, uniform = draw_uniform(load(particles.streams, first, SIMD_WIDTH))
        store(particles.streams, first, streams)
        proposed = load(particles.proposed, first, SIMD_WIDTH)
        score = _compute_score(state, proposed)
        old_score = load(particles.scores, first, SIMD_WIDTH)
        odds = load(particles.null_odds, first, SIMD_WIDTH) * exp((score - old_score) * state.beta)
        is_accepted = uniform < odds
        statistic = load(particles.statistics, first, SIMD_WIDTH)
        store(particles.statistics, first, select(is_accepted, proposed, statistic))
        store(particles.scores, first, select(is_accepted, score, old_score))
        accepted |= np.int64(pack_mask(is_accepted)) << first
    return accepted


@helper
def advance_tempering(particles: Particles) -> bool:
    """Measure the last sweep, raise beta and resample. Return whether to sweep again."""
    state = particles.state[0]
    mean, variance = _compute_moments(particles.weights, particles.scores)
    fraction = 0.0
    for index in range(PARTICLE_COUNT):
        particles.ancestors[index] = index
        if particles.statistics[index] >= state.threshold:
            fraction += particles.weights[index]
    smoothing = _SMOOTHING if state.sweep_count else 1.0
    state.sweep_count += 1
    if state.tail_fraction >= _FINAL_TAIL_FRACTION:
        state.final_fraction += fraction / _FINAL_SWEEPS
        state.final_sweep_count += 1
        return state.final_sweep_count < _FINAL_SWEEPS
    state.score_variance += smoothing * (variance - state.score_variance)
    state.tail_fraction += smoothing * (fraction - state.tail_fraction)
    if state.tail_fraction >= _FINAL_TAIL_FRACTION:
        return True
    scale = maximum(sqrt(state.score_variance) / _STEP_DEVIATIONS, -mean / _MAX_LOG_STEP)
    if scale > 0:
        _raise_beta(particles, 1.0 / scale)
    return state.normaliser * _BOUND_MARGIN >= state.min_pvalue and state.sweep_count < _MAX_SWEEPS


@helper
def _raise_beta(particles: Particles, increment: float) -> None:
    state, weights = particles.state[0], particles.weights
    total = squares = 0.0
    for index in range(PARTICLE_COUNT):
        weights[index] *= exp(increment * particles.scores[index])
        total += weights[index]
    for index in range(PARTICLE_COUNT):
        weights[index] /= total
        squares += weights[index] * weights[index]
    state.beta += increment
    state.normaliser *= total
    state.relative_variance += increment * increment * state.score_variance * squares
    if squares * (_MIN_EFFECTIVE_FRACTION * PARTICLE_COUNT) > 1:
        _resample_particles(particles)


@helper
def _resample_particles(particles: Particles) -> None:
    """Resample systematically. Further copies of a particle replace those that have none."""
    particles.streams[0], offset = draw_uniform(particles.streams[0])
    copy_counts = particles.proposed  # It is unused between sweeps.
    cumulative = assigned = 0.0
    for index in range(PARTICLE_COUNT):
        cumulative += particles.weights[index]
        stop = minimum(np.floor(cumulative * PARTICLE_COUNT + offset), PARTICLE_COUNT)
        copy_counts[index] = stop - assigned
        assigned = stop
    source = 0
    for index in range(PARTICLE_COUNT):
        particles.weights[index] = 1.0 / PARTICLE_COUNT
        while source < PARTICLE_COUNT and copy_counts[source] < 2:
            source += 1
        if copy_counts[index] == 0 and source < PARTICLE_COUNT:
            copy_counts[source] -= 1
            particles.ancestors[index] = source
            particles.statistics[index] = particles.statistics[source]
            particles.scores[index] = particles.scores[source]


@helper
def get_estimate(particles: Particles) -> tuple[float, float]:
    """Return the tail probability and its standard error, or an upper bound and NaN."""
    state = particles.state[0]
    fraction = state.final_fraction
    if fraction == 0:
        return minimum(maximum(state.normaliser * _BOUND_MARGIN, state.min_pvalue), 1.0), np.nan
    pvalue = state.normaliser * fraction
    sampling_variance = maximum(1 - fraction, 0.0) / (fraction * (PARTICLE_COUNT * _FINAL_SWEEPS))
    variance = _AUTOCORRELATION_TIME * (state.relative_variance + sampling_variance)
    return pvalue, pvalue * sqrt(variance)
