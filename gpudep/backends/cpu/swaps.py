"""The permutations of tempering's particles, and the swaps that a `SwapChain` proposes."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cpu.tempering import Particles, seed_particles
from gpudep.backends.types import PARTICLE_COUNT, SwapChain
from gpudep.runtime.jit import array_helper, helper, inline
from gpudep.runtime.random_stream import derive_stream, draw_below, draw_word

_TYPICAL_SWEEP_COUNT = 50


class Swaps(NamedTuple):
    """Each particle's permutation, and its proposal to swap the rows at two positions."""

    orders: np.ndarray  # uint32 (particles, positions)
    first_position: np.ndarray  # uint32 per particle, as are the rest
    second_position: np.ndarray
    first_row: np.ndarray
    second_row: np.ndarray
    second_group: np.ndarray


def count_proposals(chain: SwapChain) -> int:
    """Return the typical number of proposals for one test."""
    return chain.run_count * _TYPICAL_SWEEP_COUNT * chain.step_count * PARTICLE_COUNT


@array_helper
def allocate_swaps(row_count: int) -> Swaps:
    fields = np.empty((5, PARTICLE_COUNT), np.uint32)
    orders = np.empty((PARTICLE_COUNT, row_count), np.uint32)
    return Swaps(orders, fields[0], fields[1], fields[2], fields[3], fields[4])


@helper
def draw_null_orders(
    chain: SwapChain, key: np.uint64, run: int, particles: Particles, swaps: Swaps
) -> None:
    """Seed the particles of `run`, and shuffle each one's rows within strata."""
    seed_particles(particles, derive_stream(key, run))
    design = chain.design
    for particle in range(PARTICLE_COUNT):
        state, order = particles.streams[particle], swaps.orders[particle]
        for cell in range(0, len(design.bounds) - 1, design.n_groups):
            start = design.bounds[cell]
            for position in range(start, design.bounds[cell + design.n_groups]):
                state, rank = draw_below(state, position - start + 1)
                other = start + np.int64(rank)
                order[position] = order[other]
                order[other] = design.order[position]
        particles.streams[particle] = state


@inline
def propose_swaps(chain: SwapChain, step: int, particles: Particles, swaps: Swaps) -> np.uint64:
    """Fill in each particle's proposal. Return the group of all the first rows."""
    turn = np.uint32(step % (len(chain.group_offsets) - 1))
    start = np.uint64(chain.group_offsets[turn])
    member_count = np.uint64(chain.group_offsets[turn + 1]) - start
    half = np.uint64(32)
    for particle in range(PARTICLE_COUNT):
        particles.streams[particle], word = draw_word(particles.streams[particle])
        entry = chain.swappable[start + ((word >> half) * member_count >> half)]
        first = entry[0]
        second = entry[3] + ((word & np.uint64(0xFFFFFFFF)) * entry[4] >> half)
        second += entry[2] * np.uint64(second >= entry[1])
        swaps.first_position[particle] = first
        swaps.second_position[particle] = second
        swaps.first_row[particle] = swaps.orders[particle, first]
        swaps.second_row[particle] = swaps.orders[particle, second]
        swaps.second_group[particle] = chain.group_at[second]
    return np.uint64(chain.group_at[chain.swappable[start, 0]])


@inline
def apply_swap(swaps: Swaps, particle: np.uint64) -> None:
    swaps.orders[particle, swaps.first_position[particle]] = swaps.second_row[particle]
    swaps.orders[particle, swaps.second_position[particle]] = swaps.first_row[particle]


@helper
def copy_ancestors(particles: Particles, states: np.ndarray) -> None:
    """Overwrite each row of `states`, which is (particles, elements), with its ancestor's."""
    for particle, ancestor in enumerate(particles.ancestors):
        if ancestor != particle:
            for index in range(states.shape[1]):
                states[particle, index] = states[ancestor, index]
