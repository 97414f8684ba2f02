"""A fake `cupy`. Names not defined here resolve to NumPy functions wrapped for device arrays."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from tests.cuda_emulator import arrays, kernels
from tests.cuda_emulator.arrays import OutOfMemoryError, device, ndarray

__version__ = "14.2.0"


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return arrays.get_function(name)


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        values = np.asarray(a._values, dtype, order)
        if a.device.id != device.current_id:
            return ndarray(values.copy())
        return a if values is a._values else ndarray(values)
    values = np.array(a, dtype, order=order or "K")
    if values.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    device.uploaded += values.nbytes
    return ndarray(values)


def array(obj, dtype=None):
    return asarray(obj, dtype).copy()


def asnumpy(a, stream=None, order="C"):
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def empty(shape, dtype=float):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8).fill(0x5A)
    return ndarray(values)


def get_array_module(*args):
    import cupy

    return cupy if any(isinstance(value, ndarray) for value in args) else np


def get_default_memory_pool():
    return SimpleNamespace(
        free_all_blocks=lambda: setattr(device, "cached", 0),
        free_bytes=lambda: device.cached,
        get_limit=lambda: 0,
    )


class RawModule:
    def __init__(self, *, code, options=()):
        self.code = code

    def get_function(self, name):
        return RawKernel(self.code, name)


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name
        self.max_dynamic_shared_size_bytes = min(48 * 1024, device.shared_bytes)

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        if shared_mem > min(self.max_dynamic_shared_size_bytes, device.shared_bytes):
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: {shared_mem} bytes of shared memory")
        if not 1 <= threads <= 1024:
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: {threads} threads")
        values = [
            np.array(value._values.ctypes.data if isinstance(value, ndarray) else value)
            for value in args
        ]
        device.launches += 1
        addresses = [value.ctypes.data for value in values]
        order = device.thread_order
        kernels.run_kernel(
            self.code, self.name, max(blocks, 1), threads, addresses, shared_mem, order
        )


def _get_properties(index):
    return {
        "name": b"CPU emulator",
        "major": device.major_version,
        "multiProcessorCount": device.multiprocessors,
        "sharedMemPerBlockOptin": device.shared_bytes,
    }


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA driver error {status}")
        self.status = status


@contextmanager
def _use_device(device_id):
    previous, device.current_id = device.current_id, device_id
    try:
        yield
    finally:
        device.current_id = previous


cuda = SimpleNamespace(
    Device=_use_device,
    Stream=arrays.Stream,
    get_current_stream=arrays.Stream.get_current,
    driver=SimpleNamespace(CUDADriverError=CUDADriverError),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        deviceSynchronize=lambda: None,
        driverGetVersion=lambda: 13000,
        getDevice=lambda: device.current_id,
        getDeviceCount=lambda: device.device_count,
        getDeviceProperties=_get_properties,
        memGetInfo=lambda: (device.memory - device.used - device.cached, device.memory),
    ),
)
