"""Edge-count statistics that add up the squares of the groups' weighted sums of degrees.

Summing each row's degree takes a fraction of the time of counting the edges' endpoints.
"""

from functools import partial

import numpy as np

from gpudep.backends.cpu.group_sums import (
    WIDTH,
    GroupRows,
    list_group_rows,
    sum_all_rows,
    sum_groups,
)
from gpudep.backends.cpu.permutations import CpuPermutations
from gpudep.backends.types import EdgeStatisticSpec, Power
from gpudep.runtime.jit import kernel
from gpudep.runtime.simd import allocate_aligned, convert, load, splat, store
from gpudep.runtime.threads import map_ranges

_MIN_GRAPHS = WIDTH // 4  # With fewer, most lanes are idle.


def is_degree_spread(spec: EdgeStatisticSpec, group_count: int) -> bool:
    """Return whether `compute_degree_spreads` applies to `spec`, and is the faster way."""
    return (
        len(spec.weights) >= _MIN_GRAPHS
        and spec.power == Power.SQUARED
        and spec.group_pairs.tolist() == [[group, -1] for group in range(group_count)]
        and spec.weights.shape[1] == group_count
        and not spec.weights[:, ~np.eye(group_count, dtype=bool)].any()
    )


def compute_degree_spreads(
    edges: np.ndarray, spec: EdgeStatisticSpec, permutations: CpuPermutations
) -> np.ndarray:
    lists = list_group_rows(permutations)
    draw_count, row_count = permutations.order.shape
    values = np.empty((len(edges), draw_count | 8))  # Rows 4 kB apart would evict each other.
    inputs = edges, row_count, spec.centre, spec.weights, lists
    nanoseconds = edges[0].size + lists.offsets.size / 20
    map_ranges(partial(_fill_spreads, *inputs, values), len(edges), nanoseconds, step=WIDTH)
    return values[:, :draw_count]


@kernel
def _fill_spreads(
    edges: np.ndarray,
    row_count: int,
    all_centres: np.ndarray,
    all_weights: np.ndarray,
    lists: GroupRows,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    group_count = len(lists.inverse_sizes)
    sums = allocate_aligned(group_count * WIDTH, np.int32)
    centre = allocate_aligned(group_count * WIDTH, np.float64)
    weights = allocate_aligned(group_count * WIDTH, np.float64)
    results = allocate_aligned(WIDTH, np.float64)
    for first in range(start, stop, WIDTH):
        degrees = allocate_aligned((row_count + 1) * WIDTH, np.int32)
        lane_count = min(WIDTH, stop - first)
        for lane in range(lane_count):
            for side in range(2):
                for row in edges[first + lane, side]:
                    degrees[np.uint64(row * WIDTH + lane)] += row < row_count
            for g in range(group_count):
                centre[g * WIDTH + lane] = all_centres[first + lane, g]
                weights[g * WIDTH + lane] = all_weights[first + lane, g, g]
        grand_total = sum_all_rows(degrees)
        for draw in range(len(lists.offsets)):
            sum_groups(degrees, grand_total, lists, draw, sums)
            value = splat(0.0, WIDTH)
            for g in range(group_count):
                term = convert(load(sums, g * WIDTH, WIDTH), np.float64)
                term = (term - load(centre, g * WIDTH, WIDTH)) * load(weights, g * WIDTH, WIDTH)
                value += term * term
            store(results, 0, value)
            for lane in range(lane_count):
                values[np.uint64(first + lane), np.uint64(draw)] = results[lane]
