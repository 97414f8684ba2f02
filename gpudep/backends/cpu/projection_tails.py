"""Tail probabilities of the statistics of projections.py, by tempering with swaps of two rows."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cpu.tempering import (
    accept_proposals,
    advance_tempering,
    allocate_particles,
    get_estimate,
    seed_particles,
    start_tempering,
)
from gpudep.backends.types import (
    FEATURE_PADDING,
    MIN_BASIS_SQUARES,
    PARTICLE_COUNT,
    QuadraticForms,
    RowSwaps,
)
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.random_stream import draw_below
from gpudep.runtime.simd import fma, load, splat, store
from gpudep.runtime.threads import map_parallel

_WIDTH = FEATURE_PADDING


class _Form(NamedTuple):
    features: np.ndarray  # (rows, width)
    weights: np.ndarray  # (2, width)
    neighbour_offsets: np.ndarray
    neighbours: np.ndarray


def temper_quadratic_forms(forms: QuadraticForms, swaps: RowSwaps) -> np.ndarray:
    n = swaps.basis.shape[1]

    def estimate_form(index: int) -> tuple[float, float]:
        start, stop = forms.offsets[index : index + 2]
        form = _Form(
            forms.features[n * start : n * stop].reshape(n, -1),
            forms.weights[2 * start : 2 * stop].reshape(2, -1),
            forms.neighbour_offsets[index],
            forms.neighbours,
        )
        return _temper_form(form, swaps, *forms.targets[index], forms.keys[index])

    return np.array(map_parallel(estimate_form, range(len(forms.keys))))


@inline
def _get_degree(form: _Form, row: int) -> int:
    return form.neighbour_offsets[row + 1] - form.neighbour_offsets[row]


@inline
def _sum_neighbours(form: _Form, column: np.ndarray, row: int, excluded: int) -> float:
    total = 0.0
    for slot in range(form.neighbour_offsets[row], form.neighbour_offsets[row + 1]):
        neighbour = form.neighbours[np.uint64(slot)]
        total += column[neighbour] if neighbour != excluded else 0.0
    return total


@inline
def _swap_graph_term(form: _Form, basis: np.ndarray, a: int, b: int) -> float:
    """Return the change of the graph's term if rows `a` and `b` of `basis` are swapped."""
    excess = (_get_degree(form, a) - _get_degree(form, b)) / (basis.shape[1] - 2)
    change = 0.0
    for index in range(len(basis)):
        column = basis[index]
        x, y = np.float64(column[a]), np.float64(column[b])
        gradient = _sum_neighbours(form, column, a, b) - _sum_neighbours(form, column, b, a)
        change += (y - x) * (gradient + excess * (x + y))
    return change


@inline
def _evaluate_swap(
    form: _Form,
    basis: np.ndarray,
    coordinates: np.ndarray,
    a: int,
    b: int,
    graph_term: float,
    proposed: np.ndarray,
    lanes: np.ndarray,
) -> float:
    """Return the statistic after the swap, and write its coordinates to `proposed`."""
    rank, width = coordinates.shape
    numerators = losses = splat(np.float32(0), _WIDTH)
    for column in range(rank):
        step = basis[column, b] - basis[column, a]
        for offset in range(0, width, _WIDTH):
            slope = load(form.features, a * width + offset, _WIDTH)
            slope -= load(form.features, b * width + offset, _WIDTH)
            moved = fma(slope, step, load(coordinates, column * width + offset, _WIDTH))
            store(proposed, column * width + offset, moved)
            numerators = fma(moved * moved, load(form.weights, offset, _WIDTH), numerators)
            losses = fma(moved * moved, load(form.weights, width + offset, _WIDTH), losses)
    store(lanes, 0, numerators)
    store(lanes, _WIDTH, losses)
    numerator, squares = graph_term, float(rank)
    for lane in range(_WIDTH):
        numerator += lanes[lane]
        squares -= lanes[_WIDTH + lane]
    return numerator * rank / squares if squares > MIN_BASIS_SQUARES else 0.0


@helper
def _draw_particle(
    form: _Form, swaps: RowSwaps, stream: np.uint64, basis: np.ndarray, coordinates: np.ndarray
) -> tuple[np.uint64, float]:
    """Permute within strata and add to the zeroed `coordinates`. Also return the graph's term."""
    rank, n = basis.shape
    for position in range(n):
        start = swaps.starts[position]
        stream, index = draw_below(stream, position - start + 1)
        a, b = swaps.order[position], swaps.order[start + np.int64(index)]
        for column in range(rank):
            basis[column, a] = basis[column, b]
            basis[column, b] = swaps.basis[column, a]
    graph_term = 0.0
    for column in range(rank):
        for row in range(n):
            entry = basis[column, row]
            for feature in range(coordinates.shape[1]):
                coordinates[column, feature] += entry * form.features[row, feature]
            pull = _sum_neighbours(form, basis[column], row, row) / 2
            graph_term += entry * (pull + _get_degree(form, row) / (n - 2) * entry)
    return stream, graph_term


@kernel
def _temper_form(
    form: _Form, swaps: RowSwaps, threshold: float, origin: float, key: np.uint64
) -> tuple[float, float]:
    rank, n = swaps.basis.shape
    has_graph = form.neighbour_offsets[n] > form.neighbour_offsets[0]
    bases = np.zeros((PARTICLE_COUNT, rank, n), np.float32)
    coordinates = np.zeros((PARTICLE_COUNT, rank, form.weights.shape[1]), np.float32)
    proposed = np.zeros(coordinates.shape, np.float32)
    graph_terms = np.zeros((2, PARTICLE_COUNT))  # current and proposed
    pairs = np.zeros((PARTICLE_COUNT, 2), np.int64)
    lanes = np.zeros(2 * _WIDTH, np.float32)
    particles = allocate_particles()
    streams = particles.streams
    seed_particles(particles, key)
    for p in range(PARTICLE_COUNT):
        streams[p], graph_terms[0, p] = _draw_particle(
            form, swaps, streams[p], bases[p], coordinates[p]
        )
        particles.statistics[p] = _evaluate_swap(
            form, bases[p], coordinates[p], 0, 0, graph_terms[0, p], proposed[p], lanes
        )
    root_count = 2 if has_graph else 1
    start_tempering(particles, threshold, origin, root_count, swaps.min_pvalue)
    while advance_tempering(particles):
        for p, ancestor in enumerate(particles.ancestors):
            if ancestor != p:
                _copy_rows(bases[ancestor], bases[p])
                _copy_rows(coordinates[ancestor], coordinates[p])
                graph_terms[0, p] = graph_terms[0, ancestor]
        for _ in range(swaps.step_count):
            for p in range(PARTICLE_COUNT):
                stream, position = draw_below(streams[p], n)
                streams[p], index = draw_below(stream, swaps.sizes[position])
                a = pairs[p, 0] = np.int64(swaps.order[position])
                b = pairs[p, 1] = np.int64(swaps.order[swaps.starts[position] + np.int64(index)])
                if has_graph:
                    graph_terms[1, p] = graph_terms[0, p] + _swap_graph_term(form, bases[p], a, b)
                particles.proposed[p] = _evaluate_swap(
                    form, bases[p], coordinates[p], a, b, graph_terms[1, p], proposed[p], lanes
                )
            accepted = accept_proposals(particles)
            for p in range(PARTICLE_COUNT):
                if accepted >> p & 1:
                    _apply_swap(bases[p], pairs[p, 0], pairs[p, 1], proposed[p], coordinates[p])
                    graph_terms[0, p] = graph_terms[1, p]
    return get_estimate(particles)


@helper
def _copy_rows(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@inline
def _apply_swap(
    basis: np.ndarray, a: int, b: int, proposed: np.ndarray, coordinates: np.ndarray
) -> None:
    for column in range(len(basis)):
        basis[column, a], basis[column, b] = basis[column, b], basis[column, a]
    for offset in range(0, coordinates.size, _WIDTH):
        store(coordinates, offset, load(proposed, offset, _WIDTH))
