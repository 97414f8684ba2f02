"""Tempering of between-group sums of squares.

Each row of the data is a point. One more point for each group, the negative of its expected sum,
never leaves it. A particle keeps each group's sum of the points' features, which are either their
coordinates or their inner products with all points. The latter make a proposal's cost constant.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cpu.swaps import (
    Swaps,
    allocate_swaps,
    apply_swap,
    copy_ancestors,
    count_proposals,
    draw_null_orders,
    propose_swaps,
)
from gpudep.backends.cpu.tempering import (
    Particles,
    accept_proposals,
    advance_tempering,
    allocate_particles,
    get_estimate,
    start_tempering,
)
from gpudep.backends.host.swap_tails import SUM_WIDTH, uses_gram_matrix
from gpudep.backends.types import PARTICLE_COUNT, Measurements, Sets, SwapChain
from gpudep.runtime.jit import array_helper, helper, inline, kernel
from gpudep.runtime.simd import allocate_aligned, count_trailing_zeros, fma, load, splat, store
from gpudep.runtime.threads import map_ranges

_GRAM_TILE = 32  # columns of the Gram matrix that accumulate in registers


class _Points(NamedTuple):
    features: np.ndarray  # (rows + groups, stride)
    sums: np.ndarray  # (particles, groups * stride)
    width: int  # the leading features that a sweep needs, as a multiple of SUM_WIDTH
    is_gram: bool
    inverse_sizes: np.ndarray
    scratch: np.ndarray  # (particles * SUM_WIDTH)


def estimate_mean_tails(
    measurements: Measurements, sets: Sets, thresholds: np.ndarray, chain: SwapChain, key: int
) -> np.ndarray:
    estimates = np.empty((len(thresholds), chain.run_count, 2))
    inverse_sizes = 1.0 / np.bincount(chain.group_at)
    inputs = measurements, sets, inverse_sizes, thresholds, chain, np.uint64(key)
    nanoseconds = count_proposals(chain) * (12 + len(sets.members) / len(thresholds) / 3)
    map_ranges(partial(_fill_estimates, *inputs, estimates), len(thresholds), nanoseconds)
    return estimates


@kernel
def _fill_estimates(
    measurements: Measurements,
    sets: Sets,
    inverse_sizes: np.ndarray,
    thresholds: np.ndarray,
    chain: SwapChain,
    key: np.uint64,
    estimates: np.ndarray,
    start: int,
    stop: int,
) -> None:
    particles, swaps = allocate_particles(), allocate_swaps(len(chain.group_at))
    for test in range(start, stop):
        members = sets.members[sets.offsets[test] : sets.offsets[test + 1]]
        points = _build_points(measurements, members, inverse_sizes)
        for run in range(chain.run_count):
            draw_null_orders(chain, key, run, particles, swaps)
            for particle in range(PARTICLE_COUNT):
                particles.statistics[particle] = _sum_groups(chain, points, swaps, particle)
            start_tempering(particles, thresholds[test], 0.0, True, chain.min_pvalue)
            first_step = 0
            while advance_tempering(particles):
                copy_ancestors(particles, swaps.orders)
                copy_ancestors(particles, points.sums)
                _run_sweep(chain, points, first_step, particles, swaps)
                first_step += chain.step_count
            estimates[test, run, 0], estimates[test, run, 1] = get_estimate(particles)


@array_helper
def _allocate_matrix(row_count: int, column_count: int) -> np.ndarray:
    return allocate_aligned(row_count * column_count, np.float64).reshape(row_count, column_count)


@array_helper
def _build_points(
    measurements: Measurements, members: np.ndarray, inverse_sizes: np.ndarray
) -> _Points:
    row_count = measurements.values.shape[1]
    point_count = row_count + len(inverse_sizes)
    coordinates = _allocate_matrix(len(members), point_count + -point_count % _GRAM_TILE)
    for axis, variable in enumerate(members):
        scale = np.sqrt(measurements.weight[variable])
        for row in range(row_count):
            coordinates[axis, row] = measurements.values[variable, row] * scale
        for group in range(len(inverse_sizes)):
            coordinates[axis, row_count + group] = -measurements.centre[variable, group] * scale
    is_gram = uses_gram_matrix(len(members), row_count)
    width = row_count if is_gram else len(members)
    width += -width % SUM_WIDTH
    features = _allocate_matrix(point_count, coordinates.shape[1] if is_gram else width)
    if is_gram:
        _fill_gram_matrix(coordinates, features)
    else:
        for point in range(point_count):
            for axis in range(len(members)):
                features[point, axis] = coordinates[axis, point]
    sums = _allocate_matrix(PARTICLE_COUNT, len(inverse_sizes) * features.shape[1])
    scratch = np.empty(PARTICLE_COUNT * SUM_WIDTH)
    return _Points(features, sums, width, is_gram, inverse_sizes, scratch)


@helper
def _fill_gram_matrix(coordinates: np.ndarray, products: np.ndarray) -> None:
    stride = coordinates.shape[1]
    for column in range(0, stride, _GRAM_TILE):
        for point in range(len(products)):
            total = splat(0.0, _GRAM_TILE)
            for axis in range(len(coordinates)):
                others = load(coordinates, axis * stride + column, _GRAM_TILE)
                total = fma(others, coordinates[axis, point], total)
            store(products, point * stride + column, total)


@helper
def _sum_groups(chain: SwapChain, points: _Points, swaps: Swaps, particle: int) -> float:
    """Set the sums of `particle`, and return its statistic."""
    features, order, sums = points.features, swaps.orders[particle], points.sums[particle]
    stride = features.shape[1]
    for group in range(len(points.inverse_sizes)):
        for column in range(stride):
            sums[group * stride + column] = features[len(order) + group, column]
    for position, row in enumerate(order):
        offset = chain.group_at[position] * stride
        for column in range(0, stride, SUM_WIDTH):
            total = _load(sums, offset + column) + _load(features, row * stride + column)
            store(sums, offset + column, total)
    statistic = 0.0
    for group, inverse_size in enumerate(points.inverse_sizes):
        if points.is_gram:
            statistic += sums[group * stride + len(order) + group] * inverse_size
        else:
            for total in sums[group * stride : (group + 1) * stride]:
                statistic += total * total * inverse_size
    if points.is_gram:
        for position, row in enumerate(order):
            group = chain.group_at[position]
            statistic += sums[group * stride + row] * points.inverse_sizes[group]
    return statistic


@inline
def _load(array: np.ndarray, index: int) -> Any:
    return load(array, index, SUM_WIDTH)


@helper
def _run_sweep(
    chain: SwapChain, points: _Points, first_step: int, particles: Particles, swaps: Swaps
) -> None:
    features, sums = points.features, points.sums
    for step in range(first_step, first_step + chain.step_count):
        group = propose_swaps(chain, step, particles, swaps)
        if points.is_gram:
            _evaluate_by_gram_matrix(points, group, particles, swaps)
        else:
            _evaluate_by_coordinates(points, group, particles, swaps)
        accepted = accept_proposals(particles)
        while accepted:
            particle = np.uint32(count_trailing_zeros(accepted))
            accepted &= accepted - 1
            apply_swap(swaps, particle)
            first, second, first_sum, second_sum = _locate_swap(points, group, swaps, particle)
            for vector in range(points.width // SUM_WIDTH):
                column = vector * SUM_WIDTH
                change = _load(features, second + column) - _load(features, first + column)
                store(sums, first_sum + column, _load(sums, first_sum + column) + change)
                store(sums, second_sum + column, _load(sums, second_sum + column) - change)


@inline
def _locate_swap(
    points: _Points, group: np.uint64, swaps: Swaps, particle: int
) -> tuple[int, int, int, int]:
    """Return the flat offsets of the two rows' features and of their groups' sums."""
    stride = points.features.shape[1]
    sums = particle * points.sums.shape[1]
    return (
        swaps.first_row[particle] * stride,
        swaps.second_row[particle] * stride,
        sums + np.int64(group) * stride,
        sums + swaps.second_group[particle] * stride,
    )


@inline
def _evaluate_by_gram_matrix(
    points: _Points, group: np.uint64, particles: Particles, swaps: Swaps
) -> None:
    products, stride = points.features, np.uint64(points.features.shape[1])
    for particle in range(PARTICLE_COUNT):
        a, b = swaps.first_row[particle], swaps.second_row[particle]
        other_group, sums = swaps.second_group[particle], points.sums[particle]
        distance = products[a, a] + products[b, b] - 2 * products[a, b]
        first = sums[group * stride + b] - sums[group * stride + a]
        second = sums[other_group * stride + a] - sums[other_group * stride + b]
        delta = (distance + 2 * first) * points.inverse_sizes[group]
        delta += (distance + 2 * second) * points.inverse_sizes[other_group]
        particles.proposed[particle] = particles.statistics[particle] + delta


@inline
def _evaluate_by_coordinates(
    points: _Points, group: np.uint64, particles: Particles, swaps: Swaps
) -> None:
    features, sums, scratch = points.features, points.sums, points.scratch
    first_weight = points.inverse_sizes[group]
    for particle in range(PARTICLE_COUNT):
        first, second, first_sum, second_sum = _locate_swap(points, group, swaps, particle)
        second_weight = points.inverse_sizes[swaps.second_group[particle]]
        half_deltas = splat(0.0, SUM_WIDTH)
        for vector in range(points.width // SUM_WIDTH):
            column = vector * SUM_WIDTH
            change = _load(features, second + column) - _load(features, first + column)
            slope = change * (0.5 * (first_weight + second_weight))
            slope = fma(_load(sums, first_sum + column), first_weight, slope)
            slope = fma(_load(sums, second_sum + column), -second_weight, slope)
            half_deltas = fma(change, slope, half_deltas)
        store(scratch, particle * SUM_WIDTH, half_deltas)
    for particle in range(PARTICLE_COUNT):
        half_delta = 0.0
        for lane in range(SUM_WIDTH):
            half_delta += scratch[particle * SUM_WIDTH + lane]
        particles.proposed[particle] = particles.statistics[particle] + 2 * half_delta
