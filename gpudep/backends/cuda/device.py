"""The CUDA device: its properties, its memory and a self-test."""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.cuda.launch import WARP, ceil_div, launch_kernel
from gpudep.errors import BackendError, Hint
from gpudep.settings import get_memory_setting

DeviceArray = Any  # cupy.ndarray, which cannot be named without importing CuPy

_STATIC_SHARED = 1024  # bytes reserved for a kernel's static shared arrays


class DeviceProperties(NamedTuple):
    device_id: int
    name: str
    major_version: int  # of the compute capability
    multiprocessors: int
    shared_bytes: int  # the maximum dynamic shared memory of a block


def get_device() -> DeviceProperties:
    """Return the properties of the current device."""
    import cupy

    return _query_device(cupy.cuda.runtime.getDevice())


@cache
def _query_device(index: int) -> DeviceProperties:
    import cupy

    properties = cupy.cuda.runtime.getDeviceProperties(index)
    return DeviceProperties(
        index,
        properties["name"].decode(),
        properties["major"],
        properties["multiProcessorCount"],
        properties["sharedMemPerBlockOptin"] - _STATIC_SHARED,
    )


def get_device_budget() -> int:
    """Return the device memory for one of two concurrent chunks. A caller's budget caps it."""
    import cupy

    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    if limit := pool.get_limit():
        free = min(free, limit - pool.used_bytes())
    return min(get_memory_setting() or free // 2, free)


def get_working_bytes() -> int:
    """Return the memory limit of one step of an operation, excluding its input and output."""
    return get_device_budget() // 2


def split_chunks(count: int, item_bytes: float, max_size: int = 2**31) -> list[slice]:
    """Split `range(count)` evenly into chunks that fit the working memory or hold one item."""
    n_chunks = ceil_div(count, int(np.clip(get_working_bytes() // max(1, item_bytes), 1, max_size)))
    return [slice(count * i // n_chunks, count * (i + 1) // n_chunks) for i in range(n_chunks)]


def find_device() -> DeviceProperties:
    """Return the current device if it runs a test kernel, or raise a `BackendError`."""
    try:
        import cupy  # noqa: F401
    except ImportError as error:
        raise BackendError(
            f"CuPy cannot be imported ({_get_first_line(error)}). Install it with "
            "pip install 'gpudep[cuda13]', or 'gpudep[cuda12]' if nvidia-smi shows CUDA 12."
        ) from error
    try:
        return _probe_device(get_device(), os.getpid())
    except BackendError:
        raise
    except Exception as error:  # The driver, the runtime and the compiler share no base class.
        raise BackendError(
            f"No GPU is usable ({_get_first_line(error)}). {_get_hint(error)}"
        ) from error


@cache
def _probe_device(device: DeviceProperties, process_id: int) -> DeviceProperties:
    """Only success is cached, and for one process: a CUDA context does not survive a fork."""
    total = empty(1, np.int32)
    launch_kernel("probe.sum_lanes", 1, WARP, total)
    if int(total[0]) != sum(range(WARP)):
        hint = Hint("Use {backend}.", backend="cpu")
        raise BackendError("The GPU returned a wrong test result.", hint=hint)
    return device


def _get_first_line(error: Exception) -> str:
    return (str(error).strip(" \n=").splitlines() or [type(error).__name__])[0]


def _get_hint(error: Exception) -> str:
    if "InsufficientDriver" in str(error):
        return "Install an NVIDIA driver at least as new as CuPy's CUDA; nvidia-smi shows it."
    if "NoDevice" in str(error):
        return "Check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it."
    if isinstance(error, MemoryError) or "MemoryAllocation" in str(error):
        return "Free some of its memory, or choose another GPU with CUDA_VISIBLE_DEVICES."
    return "Install the extra, gpudep[cuda12] or gpudep[cuda13], that matches nvidia-smi's CUDA."


def empty(shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
    import cupy

    return cupy.empty(shape, dtype)


def full(shape: int | tuple[int, ...], value: Any, dtype: Any) -> DeviceArray:
    import cupy

    return cupy.full(shape, value, dtype)


def zeros(shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
    import cupy

    return cupy.zeros(shape, dtype)


def compute_offsets(sizes: np.ndarray) -> np.ndarray:
    """Return the start of each of several concatenated runs, and the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
