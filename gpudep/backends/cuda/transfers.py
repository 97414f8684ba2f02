"""Copies between the host and the device."""

import weakref
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, get_device
from gpudep.runtime.device_arrays import Array, is_on_device
from gpudep.runtime.threads import map_ranges

# Larger arrays pass through two pinned buffers of this size: while the copy engine reads one, all
# threads fill the other. One thread cannot saturate the bus.
STAGING_BYTES = 2**24
_COPY_NANOSECONDS_PER_BYTE = 0.2

_resident: dict[Hashable, Any] = {}
_resident_lock = RLock()


def upload(array: Any, dtype: Any = None) -> DeviceArray:
    """Return a contiguous device array, without a copy if `array` is one already."""
    import cupy

    if not isinstance(array, np.ndarray) or array.nbytes <= STAGING_BYTES:
        return cupy.asarray(array, dtype=dtype, order="C")
    target = empty(array.shape, dtype or array.dtype)
    stream = cupy.cuda.get_current_stream()
    for rows, buffer in _iter_staging_buffers(target):
        _copy_in_parallel(buffer, array[rows])
        stream.synchronize()  # The previous transfer, which reads the other buffer, has ended.
        target[rows].set(buffer, stream)
    stream.synchronize()
    return target


def download(array: DeviceArray) -> np.ndarray:
    import cupy

    if array.nbytes <= STAGING_BYTES or not array.flags.c_contiguous:
        return cupy.asnumpy(array)
    target = np.empty(array.shape, array.dtype)
    stream = cupy.cuda.get_current_stream()
    previous: tuple[np.ndarray, ...] = ()
    for rows, buffer in _iter_staging_buffers(array):
        array[rows].get(stream, out=buffer, blocking=False)
        if previous:
            _copy_in_parallel(*previous)
        stream.synchronize()
        previous = target[rows], buffer
    _copy_in_parallel(*previous)
    return target


def _iter_staging_buffers(array: DeviceArray) -> list[tuple[slice, np.ndarray]]:
    """Return blocks of the rows of `array`, with two pinned buffers in alternation."""
    import cupyx

    step = max(1, STAGING_BYTES * len(array) // array.nbytes)
    buffers = cupyx.empty_pinned((2, step, *array.shape[1:]), array.dtype)
    return [
        (slice(start, start + step), buffers[index % 2, : len(array) - start])
        for index, start in enumerate(range(0, len(array), step))
    ]


def _copy_in_parallel(target: np.ndarray, source: np.ndarray) -> None:
    def copy_rows(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    map_ranges(copy_rows, len(target), _COPY_NANOSECONDS_PER_BYTE * target.nbytes / len(target))


def upload_rows(array: Array, rows: np.ndarray) -> tuple[DeviceArray, np.ndarray]:
    """Return a device array that includes `rows` of `array`, and the index of each in it."""
    if is_on_device(array):
        return upload(array), rows
    used, indices = np.unique(rows, return_inverse=True)
    if used[-1] - used[0] < 1.5 * len(used):  # Copying a few extra rows costs less than gathering.
        return upload(array[used[0] : used[-1] + 1]), rows - used[0]
    return upload(array[used]), indices


def get_resident(array: Array, convert: Callable[[Array], Any] | None = None) -> Any:
    """Return a copy of `array`, or `convert(array)`, that stays on the device while it lives.

    `array` must not change afterwards, and the result must not refer to it.
    """
    import cupy

    if convert is None and is_on_device(array):
        return upload(array)
    key = id(array), convert, get_device().device_id
    with _resident_lock:
        if key not in _resident:
            converted = (convert or upload)(array)
            cupy.cuda.get_current_stream().synchronize()  # Other streams may read it.
            _resident[key] = converted
            weakref.finalize(array, _resident.pop, key, None)
        return _resident[key]
