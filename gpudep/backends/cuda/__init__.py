"""The CUDA backend: CuPy arrays and the kernels in kernels/. CuPy is imported on first use."""

from functools import cache

from gpudep.backends.cuda.backend import CudaBackend
from gpudep.backends.cuda.device import DeviceProperties, find_device


def get_backend() -> CudaBackend:
    """Return the backend of the current device."""
    return _create_backend(find_device())


@cache
def _create_backend(device: DeviceProperties) -> CudaBackend:
    return CudaBackend(device)
