"""Edges counted by the groups of their endpoints."""

from functools import partial

import numpy as np

from gpudep.backends.cpu.bitsliced_counter import allocate_digits, count_bitsliced
from gpudep.backends.cpu.degree_spreads import compute_degree_spreads, is_degree_spread
from gpudep.backends.cpu.permutations import CpuPermutations, apply_thresholds
from gpudep.backends.host.edge_terms import apply_power
from gpudep.backends.types import DRAWS_PER_SLICE, EdgeStatisticSpec
from gpudep.runtime.jit import kernel
from gpudep.runtime.simd import allocate_aligned, convert, load, splat, store
from gpudep.runtime.threads import map_ranges


def count_edges(
    edges: np.ndarray, groups: np.ndarray, labelling: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros((len(edges), n_groups, n_groups), np.int32)
    squares = np.zeros(len(edges), np.int64)

    def fill_range(start: int, stop: int) -> None:
        _fill_counts(edges[start:stop], groups, labelling[start:], counts[start:], squares[start:])

    map_ranges(fill_range, len(edges), 2 * edges.shape[2])
    return counts, squares


@kernel
def _fill_counts(
    edges: np.ndarray,
    groups: np.ndarray,
    labelling: np.ndarray,
    counts: np.ndarray,
    squares: np.ndarray,
) -> None:
    degrees = np.zeros(groups.shape[1], np.int64)
    for graph in range(len(edges)):
        group = groups[labelling[graph]]
        for edge in range(edges.shape[2]):
            a, b = edges[graph, 0, edge], edges[graph, 1, edge]
            if a < len(group):
                counts[graph, min(group[a], group[b]), max(group[a], group[b])] += 1
                degrees[a] += 1
                degrees[b] += 1
        for point in range(len(group)):
            squares[graph] += degrees[point] ** 2
            degrees[point] = 0


def compute_edge_statistics(
    edges: np.ndarray,
    spec: EdgeStatisticSpec,
    permutations: CpuPermutations,
    thresholds: np.ndarray | None = None,
) -> np.ndarray:
    if is_degree_spread(spec, permutations.design.n_groups):
        return apply_thresholds(compute_degree_spreads(edges, spec, permutations), thresholds)
    slices = len(permutations.planes)
    values = np.empty((len(edges), slices * DRAWS_PER_SLICE))
    nanoseconds = len(spec.group_pairs) * (edges.shape[2] + 30 * spec.weights.shape[1])
    fill_range = partial(_fill_statistics, edges, spec, permutations.planes, values)
    map_ranges(fill_range, len(edges) * slices, nanoseconds)
    return apply_thresholds(values[:, : len(permutations.order)], thresholds)


@kernel
def _fill_statistics(
    edges: np.ndarray,
    spec: EdgeStatisticSpec,
    planes: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    n_counts, digits = len(spec.group_pairs), allocate_digits()
    counts = allocate_aligned(n_counts * DRAWS_PER_SLICE, np.int32).reshape(-1, DRAWS_PER_SLICE)
    for task in range(start, stop):
        block, graph = divmod(task, len(edges))
        groups, rows, partners = planes[block], edges[graph, 0], edges[graph, 1]
        for j in range(n_counts):
            g, h = spec.group_pairs[j, 0], spec.group_pairs[j, 1]
            if h < 0:
                count_bitsliced(groups[g], None, edges[graph].reshape(-1), None, digits, counts[j])
            elif g == h:
                count_bitsliced(groups[g], None, rows, partners, digits, counts[j])
            else:
                count_bitsliced(groups[g], groups[h], rows, partners, digits, counts[j])
        for draw in range(0, DRAWS_PER_SLICE, 32):
            value = splat(0.0, 32)
            for m in range(spec.weights.shape[1]):
                term = splat(0.0, 32)
                for j in range(n_counts):
                    weight = spec.weights[graph, m, j]
                    if weight != 0.0:
                        count = convert(load(counts, j * DRAWS_PER_SLICE + draw, 32), np.float64)
                        term += (count - spec.centre[graph, j]) * weight
                value += apply_power(spec.power, term)
            store(values, graph * values.shape[1] + block * DRAWS_PER_SLICE + draw, value)
