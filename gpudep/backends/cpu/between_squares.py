"""Between-group sums of squares. Sets share the terms of the variables that they have in common."""

from functools import partial

import numpy as np

from gpudep.backends.cpu.group_sums import (
    WIDTH,
    GroupRows,
    list_group_rows,
    sum_all_rows,
    sum_groups,
)
from gpudep.backends.cpu.permutations import CpuPermutations, apply_thresholds
from gpudep.backends.types import Measurements, Sets
from gpudep.runtime.jit import borrowing_kernel, kernel
from gpudep.runtime.simd import allocate_aligned, convert, load, splat, store
from gpudep.runtime.threads import map_ranges

_DRAW_TILE = 8  # draws whose terms are transposed together: one cache line for each variable


def compute_between_squares(
    measurements: Measurements,
    sets: Sets,
    permutations: CpuPermutations,
    thresholds: np.ndarray | None = None,
) -> np.ndarray:
    used = np.zeros(len(measurements.weight), bool)
    used[sets.members] = True
    variables, renumbered = np.flatnonzero(used), (np.cumsum(used) - 1)[sets.members]
    lists = list_group_rows(permutations)
    n_draws, entry_count = lists.offsets.shape
    # An odd number of tiles, since rows 4 kB apart would evict each other.
    terms = np.empty((len(variables), (-(-n_draws // _DRAW_TILE) | 1) * _DRAW_TILE))

    def fill_terms(start: int, stop: int) -> None:
        _fill_terms(measurements, variables[start:stop], lists, terms[start:])

    map_ranges(fill_terms, len(variables), n_draws * (entry_count + 50) / 30, step=WIDTH)
    values = np.zeros((len(sets.offsets) - 1, n_draws))
    sum_terms = partial(_sum_terms, terms, sets.offsets, renumbered, values)
    map_ranges(sum_terms, len(values), n_draws * len(renumbered) / len(values) / 4)
    return apply_thresholds(values, thresholds)


@kernel
def _fill_terms(
    measurements: Measurements, variables: np.ndarray, lists: GroupRows, terms: np.ndarray
) -> None:
    groups, n = len(lists.inverse_sizes), measurements.values.shape[1]
    draw_count = len(lists.offsets)
    rows = allocate_aligned((n + 1) * WIDTH, np.int32)
    centre = allocate_aligned(groups * WIDTH, np.float64)
    sums = allocate_aligned(groups * WIDTH, np.int32)
    results = allocate_aligned(_DRAW_TILE * WIDTH, np.float64)
    weights = allocate_aligned(WIDTH, np.float64)
    for first in range(0, len(variables), WIDTH):
        block = variables[first : first + WIDTH]
        for lane, variable in enumerate(block):
            weights[lane] = measurements.weight[variable]
            for row in range(n):
                rows[np.uint64(row * WIDTH + lane)] = measurements.values[variable, row]
            for g in range(groups):
                centre[g * WIDTH + lane] = measurements.centre[variable, g]
        grand_total = sum_all_rows(rows)

        for first_draw in range(0, draw_count, _DRAW_TILE):
            for index in range(min(_DRAW_TILE, draw_count - first_draw)):
                sum_groups(rows, grand_total, lists, first_draw + index, sums)
                squares = splat(0.0, WIDTH)
                for g in range(groups):
                    residual = convert(load(sums, g * WIDTH, WIDTH), np.float64)
                    residual -= load(centre, g * WIDTH, WIDTH)
                    squares += residual * residual * lists.inverse_sizes[g]
                store(results, index * WIDTH, squares * load(weights, 0, WIDTH))
            for lane in range(len(block)):
                for index in range(_DRAW_TILE):
                    terms[np.uint64(first + lane), np.uint64(first_draw + index)] = results[
                        np.uint64(index * WIDTH + lane)
                    ]


@borrowing_kernel
def _sum_terms(
    terms: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for s in range(start, stop):
        total, rows = values[s], members[offsets[s] : offsets[s + 1]]
        for first in range(0, len(rows) - 3, 4):  # Four streams at once hide the memory's latency.
            a, b = terms[rows[first]], terms[rows[first + 1]]
            c, d = terms[rows[first + 2]], terms[rows[first + 3]]
            for draw in range(len(total)):
                total[draw] = total[draw] + a[draw] + b[draw] + c[draw] + d[draw]
        for row in rows[len(rows) & ~3 :]:
            for draw in range(len(total)):
                total[draw] += terms[row, draw]
