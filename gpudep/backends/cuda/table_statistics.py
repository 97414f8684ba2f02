"""The statistics of dense tables."""

from math import prod

import numpy as np

from gpudep import limits
from gpudep.backends.cuda.device import DeviceArray, empty, get_device, split_chunks
from gpudep.backends.cuda.launch import THREADS, WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.transfers import upload
from gpudep.backends.types import Formula
from gpudep.runtime.device_arrays import Array


def compute_table_statistics(tables: Array, formula: Formula) -> DeviceArray:
    values = empty(len(tables), np.float64)
    needs_no_copy = not isinstance(tables, np.ndarray) and tables.flags.c_contiguous
    copied = 0 if needs_no_copy else prod(tables.shape[1:]) * tables.itemsize
    totals = 0 if _get_block_size(*tables.shape[2:]) else 4 * sum(tables.shape[2:])
    for chunk in split_chunks(len(tables), copied + totals):
        _fill_statistics(upload(tables[chunk]), formula, values[chunk])
    return values


def pack_formula(formula: Formula) -> int:
    """A formula as the kernels take it."""
    return int(formula.normalise | formula.root << 1 | formula.pooling << 2 | formula.kind << 8)


def _get_pitch(height: int, width: int) -> int:
    return (height * width + height + width) | 1


def _get_block_size(height: int, width: int) -> int:
    """Return the size of a block whose tables fit in shared memory, or 0."""
    max_threads = get_device().shared_bytes // (4 * _get_pitch(height, width))
    return min(THREADS, max_threads // WARP * WARP) if height * width else 0


def _fill_statistics(tables: DeviceArray, formula: Formula, values: DeviceArray) -> None:
    count, _, height, width = tables.shape
    first, last = (tables, *tables.shape), (pack_formula(formula), limits.ROWS.maximum, values)
    if threads := _get_block_size(height, width):
        pitch = _get_pitch(height, width)
        kernel = "table_statistics.evaluate_small"
        options = {"shared": 4 * pitch * threads, "Count": tables.dtype}
        launch_kernel(kernel, ceil_div(count, threads), threads, *first, pitch, *last, **options)
    else:
        totals = empty((count, height + width), np.uint32)
        kernel = "table_statistics.evaluate_large"
        launch_threads(kernel, count, *first, totals, *last, Count=tables.dtype)
