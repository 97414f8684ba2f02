"""Launching kernels that count rows into tables; see kernels/histogram.cuh."""

from typing import Any

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, get_device, zeros
from gpudep.backends.cuda.launch import THREADS, ceil_div, launch_kernel

_MAX_SHARED_CELLS = 4096


def count_rows(
    name: str, sizes: np.ndarray, rows: int, *arguments: Any, **constants: Any
) -> DeviceArray:
    """Count tables of `sizes` with a kernel whose last parameters are those of histogram.cuh."""
    # With few tables, each is split by rows to occupy the device.
    max_segments = 1 + rows // (16 * THREADS)
    segments = min(ceil_div(16 * get_device().multiprocessors, len(sizes)), max_segments)
    shared_cells = min(sizes.max(), _MAX_SHARED_CELLS, get_device().shared_bytes // 4)
    counts = zeros(int(sizes.sum()), np.int32)
    arguments += segments, shared_cells, counts
    blocks = len(sizes) * segments
    launch_kernel(name, blocks, THREADS, *arguments, shared=4 * shared_cells, **constants)
    return counts
