"""Tempering of edge-count statistics.

A particle keeps a bit mask of each group's rows, and the statistic's outputs: the weighted sums of
centred counts whose powers it adds up.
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
from gpudep.backends.host.edge_terms import apply_power
from gpudep.backends.host.swap_tails import index_terms
from gpudep.backends.types import PARTICLE_COUNT, EdgeStatisticSpec, Power, SwapChain
from gpudep.runtime.jit import array_helper, helper, inline, kernel
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    count_trailing_zeros,
    load,
    popcount,
    select,
    splat,
    store,
    unpack_mask,
)
from gpudep.runtime.threads import map_ranges

_ONE = np.uint64(1)


class _Graph(NamedTuple):
    """The nonzero words of the adjacency matrix. Row r has the entries `starts[r]:stops[r]`."""

    starts: np.ndarray
    stops: np.ndarray
    word_indices: np.ndarray
    words: np.ndarray
    degrees: np.ndarray


class _Statistic(NamedTuple):
    terms: np.ndarray  # See `index_terms` for these three.
    counts_degrees: bool
    joins_groups: bool
    centre: np.ndarray
    weights: np.ndarray  # (terms + 1, outputs), with zeros for the term -1
    power: int


class _State(NamedTuple):
    masks: np.ndarray  # (particles, groups * word_count)
    word_count: np.uint64
    outputs: np.ndarray  # (outputs, particles)
    proposed_outputs: np.ndarray
    first_changes: np.ndarray  # per particle: of the first group's own count
    second_changes: np.ndarray


def estimate_edge_tails(
    edges: np.ndarray, spec: EdgeStatisticSpec, thresholds: np.ndarray, chain: SwapChain, key: int
) -> np.ndarray:
    estimates = np.empty((len(edges), chain.run_count, 2))
    weights = np.pad(spec.weights.mT, ((0, 0), (0, 1), (0, 0))).copy()
    terms = index_terms(spec, chain.design.n_groups)

    def fill_range(start: int, stop: int) -> None:
        for test in range(start, stop):
            statistic = _Statistic(*terms, spec.centre[test], weights[test], spec.power)
            fill_runs(edges[test], statistic, thresholds[test], estimates[test])

    fill_runs = partial(_fill_runs, chain, np.uint64(key))
    map_ranges(fill_range, len(edges), count_proposals(chain) * (20 + weights[0].size / 4))
    return estimates


@kernel
def _fill_runs(
    chain: SwapChain,
    key: np.uint64,
    edges: np.ndarray,
    statistic: _Statistic,
    threshold: float,
    estimates: np.ndarray,
) -> None:
    row_count = len(chain.group_at)
    particles, swaps = allocate_particles(), allocate_swaps(row_count)
    graph = _build_graph(edges, row_count)
    word_count = (row_count + 63) // 64
    masks = np.empty((PARTICLE_COUNT, len(statistic.terms) * word_count), np.uint64)
    outputs = np.empty((statistic.weights.shape[1], PARTICLE_COUNT))
    proposed_outputs = np.empty((len(outputs), PARTICLE_COUNT))
    changes = np.empty(PARTICLE_COUNT), np.empty(PARTICLE_COUNT)
    state = _State(masks, np.uint64(word_count), outputs, proposed_outputs, changes[0], changes[1])
    counts = np.empty(len(statistic.weights), np.int64)
    origin = np.nan if statistic.power == Power.SIGNED else 0.0
    root_count = 1 if statistic.counts_degrees else 2  # Dense subgraphs make the tail heavy.
    for run in range(chain.run_count):
        draw_null_orders(chain, key, run, particles, swaps)
        for particle in range(PARTICLE_COUNT):
            _count_terms(chain, graph, statistic, state, swaps.orders[particle], particle, counts)
            particles.statistics[particle] = _set_outputs(statistic, counts, outputs, particle)
        start_tempering(particles, threshold, origin, root_count, chain.min_pvalue)
        first_step = 0
        while advance_tempering(particles):
            copy_ancestors(particles, swaps.orders)
            copy_ancestors(particles, state.masks)
            for output in range(len(outputs)):
                for particle, ancestor in enumerate(particles.ancestors):
                    outputs[output, particle] = outputs[output, ancestor]
            _run_sweep(chain, graph, statistic, state, first_step, particles, swaps)
            first_step += chain.step_count
        estimates[run, 0], estimates[run, 1] = get_estimate(particles)


@array_helper
def _build_graph(edges: np.ndarray, row_count: int) -> _Graph:
    degrees = np.zeros(row_count + 1, np.int64)  # The last row is that of the padding.
    for side in range(2):
        for row in edges[side]:
            degrees[row] += 1
    starts, stops = np.empty(row_count, np.uint64), np.empty(row_count, np.uint64)
    entry_count = 0
    for row in range(row_count):
        starts[row] = stops[row] = entry_count
        entry_count += min(degrees[row], (row_count + 63) // 64)
    word_indices, words = np.empty(entry_count, np.uint64), np.zeros(entry_count, np.uint64)
    for side in range(2):
        for edge in range(edges.shape[1]):
            row, neighbour = edges[side, edge], np.uint64(edges[1 - side, edge])
            if row == row_count:
                continue
            entry = starts[row]
            while entry < stops[row] and word_indices[entry] != neighbour >> 6:
                entry += _ONE
            stops[row] = max(stops[row], entry + _ONE)
            word_indices[entry] = neighbour >> 6
            words[entry] |= _ONE << (neighbour & 63)
    return _Graph(starts, stops, word_indices, words, degrees)


@inline
def _toggle_row(state: _State, particle: int, group: int, row: int) -> None:
    index = np.uint64(group) * state.word_count + np.uint64(row >> 6)
    state.masks[particle, index] ^= _ONE << np.uint64(row & 63)


@inline
def _count_neighbours(graph: _Graph, state: _State, particle: int, row: int, group: int) -> int:
    count: Any = 0
    offset = np.uint64(group) * state.word_count
    for entry in range(graph.starts[row], graph.stops[row]):
        mask = state.masks[particle, offset + graph.word_indices[entry]]
        count += np.int64(popcount(graph.words[entry] & mask))
    return count


@helper
def _count_terms(
    chain: SwapChain,
    graph: _Graph,
    statistic: _Statistic,
    state: _State,
    order: np.ndarray,
    particle: int,
    counts: np.ndarray,
) -> None:
    """Add the rows to the masks one at a time, and count their edges to the earlier ones."""
    for term in range(len(counts)):
        counts[term] = 0
    for index in range(state.masks.shape[1]):
        state.masks[particle, index] = 0
    for position, row in enumerate(order):
        group = chain.group_at[position]
        for other_group, term in enumerate(statistic.terms[group]):
            if term >= 0 and statistic.counts_degrees:
                counts[term] += graph.degrees[row]
            elif term >= 0:
                counts[term] += _count_neighbours(graph, state, particle, row, other_group)
        _toggle_row(state, particle, group, row)


@helper
def _set_outputs(
    statistic: _Statistic, counts: np.ndarray, outputs: np.ndarray, particle: int
) -> float:
    """Return the statistic."""
    value = 0.0
    for output in range(len(outputs)):
        total = 0.0
        for term, centre in enumerate(statistic.centre):
            total += (counts[term] - centre) * statistic.weights[term, output]
        outputs[output, particle] = total
        value += apply_power(statistic.power, total)
    return value


@helper
def _run_sweep(
    chain: SwapChain,
    graph: _Graph,
    statistic: _Statistic,
    state: _State,
    first_step: int,
    particles: Particles,
    swaps: Swaps,
) -> None:
    for step in range(first_step, first_step + chain.step_count):
        group = propose_swaps(chain, step, particles, swaps)
        _count_changes(graph, statistic.counts_degrees, state, group, swaps)
        if statistic.joins_groups:
            _add_changes_between(graph, statistic, state, group, swaps)
        _add_changes_within(statistic, state, group, swaps, particles.proposed)
        accepted = accept_proposals(particles)
        for output in range(len(state.outputs)):
            for first in range(0, PARTICLE_COUNT, SIMD_WIDTH):
                index = output * PARTICLE_COUNT + first
                old = load(state.outputs, index, SIMD_WIDTH)
                new = load(state.proposed_outputs, index, SIMD_WIDTH)
                is_accepted = unpack_mask(np.uint8(accepted >> first))
                store(state.outputs, index, select(is_accepted, new, old))
        while accepted:
            particle = np.uint32(count_trailing_zeros(accepted))
            accepted &= accepted - 1
            apply_swap(swaps, particle)
            _toggle_row(state, particle, group, swaps.first_row[particle])
            _toggle_row(state, particle, group, swaps.second_row[particle])
            _toggle_row(state, particle, swaps.second_group[particle], swaps.first_row[particle])
            _toggle_row(state, particle, swaps.second_group[particle], swaps.second_row[particle])


@inline
def _count_changes(
    graph: _Graph, counts_degrees: bool, state: _State, group: np.uint64, swaps: Swaps
) -> None:
    for particle in range(PARTICLE_COUNT):
        a, b = swaps.first_row[particle], swaps.second_row[particle]
        other_group = swaps.second_group[particle]
        if counts_degrees:
            a_first = a_second = graph.degrees[a]
            b_first = b_second = graph.degrees[b]
        else:
            a_first, a_second = _count_without(graph, state, particle, a, group, other_group, b)
            b_second, b_first = _count_without(graph, state, particle, b, other_group, group, a)
        state.first_changes[particle] = b_first - a_first
        state.second_changes[particle] = a_second - b_second


@inline
def _add_changes_within(
    statistic: _Statistic, state: _State, group: np.uint64, swaps: Swaps, values: np.ndarray
) -> None:
    """Complete the proposed outputs, and set `values` to their statistics."""
    terms, weights = statistic.terms, statistic.weights
    outputs = state.proposed_outputs if statistic.joins_groups else state.outputs
    store(values, 0, splat(0.0, PARTICLE_COUNT))
    for output in range(len(outputs)):
        first_weight = weights[terms[group, group], output]
        for particle in range(PARTICLE_COUNT):
            other_group = swaps.second_group[particle]
            change = state.first_changes[particle] * first_weight
            change += (
                state.second_changes[particle] * weights[terms[other_group, other_group], output]
            )
            total = state.proposed_outputs[output, particle] = outputs[output, particle] + change
            values[particle] += apply_power(statistic.power, total)


@inline
def _count_without(
    graph: _Graph, state: _State, particle: int, row: int, group: int, other_group: int, other: int
) -> tuple[np.int64, np.int64]:
    """Count the neighbours of `row` in `group`, and those in `other_group` except `other`."""
    masks = state.masks[particle]
    offset = np.uint64(group) * state.word_count
    other_offset = np.uint64(other_group) * state.word_count
    count = other_count = np.uint64(0)
    entry = graph.starts[row]
    while entry < graph.stops[row]:
        index, word = graph.word_indices[entry], graph.words[entry]
        excluded = np.uint64(index == np.uint64(other >> 6)) << np.uint64(other & 63)
        count += popcount(word & masks[offset + index])
        other_count += popcount(word & (masks[other_offset + index] ^ excluded))
        entry += _ONE
    return np.int64(count), np.int64(other_count)


@helper
def _add_changes_between(
    graph: _Graph, statistic: _Statistic, state: _State, group: np.uint64, swaps: Swaps
) -> None:
    """Set the proposed outputs to the current ones plus the changes of edges between groups."""
    terms, weights, proposed = statistic.terms, statistic.weights, state.proposed_outputs
    for particle in range(PARTICLE_COUNT):
        other_group = swaps.second_group[particle]
        change_within = state.first_changes[particle] + state.second_changes[particle]
        for output in range(len(proposed)):
            change = change_within * weights[terms[group, other_group], output]
            proposed[output, particle] = state.outputs[output, particle] - change
        for third in range(len(terms)):
            if third == np.int64(group) or third == other_group:
                continue
            count = _count_neighbours(graph, state, particle, swaps.second_row[particle], third)
            count -= _count_neighbours(graph, state, particle, swaps.first_row[particle], third)
            gaining, losing = terms[group, third], terms[other_group, third]
            for output in range(len(proposed)):
                change = count * (weights[gaining, output] - weights[losing, output])
                proposed[output, particle] += change
