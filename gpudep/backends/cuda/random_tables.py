"""Random tables with fixed margins, each stratum by the sampler that `Margins.sampler` selects."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, zeros
from gpudep.backends.cuda.margins import upload_margins
from gpudep.backends.cuda.scratch import launch_with_scratch
from gpudep.backends.cuda.table_statistics import pack_formula
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.host.margins import find_max_sizes, tabulate_increments
from gpudep.backends.types import Formula, Kind, Margins, Projections


def sample_null_statistics(
    margins: Margins, formula: Formula, tests: np.ndarray, draws: range
) -> DeviceArray:
    values = empty((len(tests), len(draws)), np.float64)
    _launch_statistics(margins, formula, tests, draws, values, None, None)
    return values


def count_null_exceedances(
    margins: Margins, formula: Formula, thresholds: np.ndarray, tests: np.ndarray, draws: range
) -> np.ndarray:
    counts = zeros(len(tests), np.uint64)
    _launch_statistics(margins, formula, tests, draws, None, upload(thresholds), counts)
    return download(counts).view(np.int64)


def count_pooled_exceedances(
    margins: Margins,
    projections: Projections,
    thresholds: np.ndarray,
    tests: np.ndarray,
    draws: range,
) -> np.ndarray:
    label, words = _plan_scratch(margins, tests)
    max_cells = (projections.first_cell[tests + 1] - projections.first_cell[tests]).max()
    counts = zeros(len(tests), np.uint64)
    launch_with_scratch(
        "random_tables.count_pooled",
        len(tests) * len(draws),
        words + int(max_cells),
        *upload_margins(margins, Kind.SQUARES),
        *map(get_resident, projections),
        *(upload(tests, np.int64), len(tests), draws.start, len(draws), upload(thresholds), counts),
        Label=label,
    )
    return download(counts).view(np.int64)


def _launch_statistics(
    margins: Margins, formula: Formula, tests: np.ndarray, draws: range, *outputs: DeviceArray
) -> None:
    device_margins = upload_margins(margins, formula.kind)
    label, words = _plan_scratch(margins, tests)
    increments = inverse_columns = None
    if formula.kind in (Kind.PEARSON, Kind.ENTROPY):
        increments = upload(tabulate_increments(margins, formula.kind))
        inverse_columns = 1.0 / device_margins.columns
    launch_with_scratch(
        "random_tables.sample_statistics",
        len(tests) * len(draws),
        words,
        *(*device_margins, increments, inverse_columns, pack_formula(formula)),
        *(upload(tests, np.int64), len(tests), draws.start, len(draws), *outputs),
        Label=label,
    )


def sample_null_tables(
    margins: Margins, row_offsets: np.ndarray, column_offsets: np.ndarray, size: int, draws: range
) -> DeviceArray:
    label, words = _plan_scratch(margins, np.zeros(1, np.int64))
    tables = zeros((len(draws), int(size)), np.int32)
    launch_with_scratch(
        "random_tables.sample_tables",
        len(draws),
        words,
        *upload_margins(margins, Kind.SQUARES),
        *(upload(row_offsets, np.int64), upload(column_offsets, np.int64), size),
        *(draws.start, len(draws), tables),
        Label=label,
    )
    return tables


def _plan_scratch(margins: Margins, tests: np.ndarray) -> tuple[np.dtype, int]:
    """Return the type of a shuffled label, and the words of scratch that a thread needs."""
    row_width, shuffle_width, shuffle_size = find_max_sizes(margins, tests)
    label = np.dtype(np.uint8 if shuffle_width <= 256 else np.int32)
    return label, max(2 * row_width, shuffle_width + (shuffle_size * label.itemsize + 3) // 4)
