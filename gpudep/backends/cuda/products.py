"""Launching kernels that contain an integer matrix product; see kernels/tile_product.cuh."""

import logging
from functools import cache
from typing import Any

import numpy as np

from gpudep.backends.cuda.device import (
    DeviceArray,
    DeviceProperties,
    empty,
    get_device,
    get_working_bytes,
)
from gpudep.backends.cuda.launch import ceil_div, launch_kernel
from gpudep.backends.cuda.transfers import download, upload

TILE_HEIGHT = 64  # With TILE_WIDTH, it gives each warp of a block 32 by 32 products.
TILE_WIDTH = 128
ROW_BYTES = 16  # The rows of an operand are padded with zeros to a multiple of this.
_TILE_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 2


def count_tile_blocks(tile_count: int, block_bytes: int) -> int:
    """Return the size of a grid whose blocks loop over tiles, with `block_bytes` of scratch."""
    resident = _BLOCKS_PER_MULTIPROCESSOR * get_device().multiprocessors
    if block_bytes:
        return int(min(tile_count, resident, max(1, get_working_bytes() // block_bytes)))
    return int(min(tile_count, 64 * resident))


def launch_tiles(
    name: str,
    tile_count: int,
    tile_size: int,
    *arguments: Any,
    max_blocks: int = 2**31,
    **constants: Any,
) -> None:
    """Run a kernel whose last parameters are `tile_count, buffer, tile_size`."""
    in_shared = 4 * tile_size <= get_device().shared_bytes
    blocks = min(max_blocks, count_tile_blocks(tile_count, 0 if in_shared else 4 * tile_size))
    buffer = None if in_shared else empty(int(blocks * tile_size), np.int32)
    if "TENSOR_CORES" not in constants:
        constants["TENSOR_CORES"] = has_tensor_cores(get_device())
    arguments += tile_count, buffer, tile_size
    shared = 4 * tile_size if in_shared else 0
    constants["TILE_IN_SHARED"] = in_shared
    launch_kernel(name, blocks, _TILE_THREADS, *arguments, shared=shared, **constants)


def split_into_tiles(row_counts: np.ndarray, capacity: int) -> tuple[np.ndarray, int]:
    """Group consecutive variables with `row_counts` rows each into tiles of about `capacity`.

    Return the first variable of each tile, then the variable count; and the largest tile's rows.
    """
    ends = np.cumsum(np.maximum(row_counts, 1))
    step = capacity + 1 - int(np.clip(row_counts.max(), 1, capacity // 2))
    starts = np.flatnonzero(np.diff(np.append(0, ends[:-1]) // step, prepend=-1, append=-1))
    return starts, int(np.diff(np.append(0, ends)[starts]).max())


def choose_tile_draws(rows_per_draw: int) -> int:
    """Return the draws of a tile: a power of two, so that each thread keeps one draw."""
    return 1 << max(1, TILE_WIDTH // rows_per_draw).bit_length() - 1


def multiply_rows(left: DeviceArray, right: DeviceArray, **constants: Any) -> DeviceArray:
    """Return int32 `left @ right.T` of int8 rows, or the shared bits of uint32 rows."""
    products = empty((len(left), len(right)), np.int32)
    words = left.shape[1] * left.itemsize // 4
    launch_tiles(
        "products.multiply_rows",
        ceil_div(len(left), TILE_HEIGHT) * ceil_div(len(right), TILE_WIDTH),
        TILE_HEIGHT * TILE_WIDTH,
        *(left.view(np.uint32), len(left), right.view(np.uint32), len(right), words),
        *(left.dtype == np.uint32, TILE_HEIGHT, TILE_WIDTH, products),
        **constants,
    )
    return products


@cache
def has_tensor_cores(device: DeviceProperties) -> bool:
    """Return whether `device` has the instructions, and they give the plain kernel's products."""
    if device.major_version < 8:
        return False
    left, right = np.random.default_rng(0).integers(2**32, size=(2, 45, 20), dtype=np.uint32)
    for dtype in (np.uint32, np.int8):
        operands = upload(left.view(dtype)), upload(right.view(dtype))
        plain, tensor = (download(multiply_rows(*operands, TENSOR_CORES=on)) for on in (0, 1))
        if not np.array_equal(plain, tensor):
            logging.getLogger("gpudep").warning(
                f"The tensor cores of {device.name} gave a wrong product, so they are not used."
            )
            return False
    return True
