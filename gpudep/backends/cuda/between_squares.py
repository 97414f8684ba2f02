"""Between-group sums of squares. Sets share the terms of the variables that they have in common."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, split_chunks, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_threads
from gpudep.backends.cuda.permutations import CudaPermutations, StatisticOutput
from gpudep.backends.cuda.products import ROW_BYTES, TILE_HEIGHT, choose_tile_draws, launch_tiles
from gpudep.backends.cuda.transfers import get_resident, upload
from gpudep.backends.types import Measurements, Sets
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.permutations import Design

_DIGITS = 4  # as in between_squares.cu


class _Variables(NamedTuple):
    digits: DeviceArray  # uint32 (variables, _DIGITS, words)
    totals: DeviceArray
    centre: DeviceArray
    weight: DeviceArray


def compute_between_squares(
    measurements: Measurements,
    sets: Sets,
    permutations: CudaPermutations,
    thresholds: Array | None = None,
) -> DeviceArray:
    is_used = np.zeros(len(measurements.weight), bool)
    is_used[sets.members] = True
    digits, totals = get_digits(measurements)
    variables = _Variables(
        digits, totals, get_resident(measurements.centre), get_resident(measurements.weight)
    )
    if not is_used.all():
        used = upload(np.flatnonzero(is_used))
        variables = _Variables(*(array[used] for array in variables))
    members = upload(sets.offsets), upload((np.cumsum(is_used) - 1)[sets.members], np.int32)
    n_sets = len(sets.offsets) - 1

    results = []
    design = permutations.design
    draw_bytes = 8 * (len(variables.totals) + n_sets) + design.n_groups * len(design.order)
    for draws in split_chunks(len(permutations.order), draw_bytes):
        terms = _compute_terms(variables, design, permutations.order[draws])
        output = StatisticOutput.allocate(n_sets, terms.shape[1], thresholds)
        threads = n_sets * ceil_div(terms.shape[1], WARP) * WARP
        arguments = terms, terms.shape[1], *members, n_sets, *output
        launch_threads("between_squares.add_terms", threads, *arguments)
        results.append(output.result)
        del terms, arguments  # The next chunk reuses their memory.
    return _join_results(results)


def _join_results(results: list[DeviceArray]) -> DeviceArray:
    import cupy

    if len(results) == 1:
        return results[0]
    return cupy.hstack(results) if results[0].ndim == 2 else sum(results)


def get_digits(measurements: Measurements) -> tuple[DeviceArray, DeviceArray]:
    """Return the digits and the total of each variable, which stay on the device."""
    return get_resident(measurements.values, _split_digits)


def _split_digits(values: np.ndarray) -> tuple[DeviceArray, DeviceArray]:
    rows = upload(values)
    padded_rows = ceil_div(rows.shape[1], ROW_BYTES) * ROW_BYTES
    digits = empty((len(rows), _DIGITS, padded_rows), np.int8)
    arguments = rows, *rows.shape, padded_rows, digits
    launch_threads("between_squares.split_digits", digits.size // _DIGITS, *arguments)
    return digits.view(np.uint32), rows.sum(axis=1, dtype=np.int32)


def _compute_terms(variables: _Variables, design: Design, order: DeviceArray) -> DeviceArray:
    """Return each variable's weighted between-group sum of squares, as (variables, draws)."""
    n_variables, _, words = variables.digits.shape
    n_groups = design.n_groups
    cells = np.diff(design.bounds)
    groups = upload(np.repeat(np.arange(len(cells)) % n_groups, cells), np.int32)
    indicators = zeros((len(order), n_groups - 1, 4 * words), np.int8)
    arguments = order, groups, *order.shape, n_groups, 4 * words, indicators
    launch_threads("between_squares.mark_groups", order.size, *arguments)

    tile_variables = TILE_HEIGHT // _DIGITS
    tile_draws = choose_tile_draws(n_groups - 1)
    terms = empty((n_variables, len(order)), np.float64)
    launch_tiles(
        "between_squares.compute_terms",
        ceil_div(n_variables, tile_variables) * ceil_div(len(order), tile_draws),
        TILE_HEIGHT * tile_draws * (n_groups - 1),
        *(*variables, n_variables, indicators.view(np.uint32), len(order), words),
        *(upload(1.0 / cells.reshape(-1, n_groups).sum(axis=0)), n_groups),
        *(tile_variables, tile_draws, terms),
    )
    return terms
