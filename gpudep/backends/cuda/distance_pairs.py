"""Null statistics of many pairs of numeric variables; cpu/distance_pairs.py has the method."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, get_working_bytes, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_threads
from gpudep.backends.cuda.permutations import StatisticOutput
from gpudep.backends.cuda.transfers import get_resident, upload
from gpudep.backends.types import DistancePairs, SortedColumns

_SCRATCH_BYTES = 24  # per row, draw and group


def compute_distance_statistics(
    columns: SortedColumns,
    pairs: DistancePairs,
    draws: range,
    thresholds: np.ndarray | None = None,
) -> DeviceArray:
    row_count = columns.values.shape[1]
    group_bounds = np.flatnonzero(np.diff(pairs.permuted, prepend=-1, append=-1))
    variables = upload(pairs.permuted[group_bounds[:-1]])
    groups = upload(np.repeat(np.arange(len(variables)), np.diff(group_bounds)))
    layout = get_resident(columns.bounds), pairs.weight.shape[1], row_count
    *inputs, floats = map(
        get_resident, [columns.values, columns.sums, columns.offsets, pairs.keys, columns.floats]
    )
    fixed = upload(pairs.fixed)
    weight = upload(pairs.weight)
    output = StatisticOutput.allocate(len(fixed), len(draws), thresholds)

    def process_groups(start: int, stop: int) -> None:
        size = (stop - start) * row_count * len(draws)
        scratch = empty(size, np.int32), zeros(size, np.int32), zeros(size, np.int64)
        coefficients = empty(size, np.float64)
        launch_threads(
            "distance_pairs.fill_coefficients",
            (stop - start) * len(draws),
            *(*layout, *inputs, variables[start:stop], stop - start),
            *(draws.start, len(draws), *scratch, coefficients),
        )
        tests = slice(int(group_bounds[start]), int(group_bounds[stop]))
        test_count = tests.stop - tests.start
        launch_threads(
            "distance_pairs.pool_products",
            test_count * ceil_div(len(draws), WARP) * WARP,
            *(*layout, floats, fixed[tests], groups[tests], start, weight[tests], pairs.root),
            *(test_count, coefficients, len(draws), *output.select_tests(tests)),
        )

    step = max(1, get_working_bytes() // (_SCRATCH_BYTES * row_count * len(draws)))
    for start in range(0, len(variables), step):
        process_groups(start, min(len(variables), start + step))
    return output.result
