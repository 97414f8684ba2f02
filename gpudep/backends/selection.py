"""Backend selection."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from gpudep.backends.cpu.backend import CpuBackend
from gpudep.backends.protocol import Backend
from gpudep.backends.verification import verify_once
from gpudep.choices import BACKENDS
from gpudep.errors import BackendError, check_choice
from gpudep.runtime.device_arrays import is_on_device
from gpudep.settings import get_thread_count

CPU = CpuBackend()

# The CPU time past which "auto" selects the GPU. Importing CuPy takes a few seconds.
_COLD_GPU_MIN_SECONDS = 3.0
_WARM_GPU_MIN_SECONDS = 0.02


class Choice(NamedTuple):
    backend: Backend
    reason: str
    is_forced: bool = False  # named by the caller, which binds Dask workers too


def validate_backend(name: str | None) -> None:
    """Check the `backend` argument of a call that is too small to send to a GPU."""
    select_backend(name, 0)


def select_backend(name: str | None, nanoseconds: float, *inputs: object) -> Choice:
    """Select the backend for a job that would take one CPU thread about `nanoseconds`."""
    if name is None:
        name = os.environ.get("GPUDEP_BACKEND") or "auto"
    check_choice("backend", name, BACKENDS)
    if name != "auto":
        return Choice(CPU if name == "cpu" else get_cuda_backend(), "requested", is_forced=True)
    if any(map(is_on_device, inputs)):
        return Choice(get_cuda_backend(), "the input is on the GPU")
    cupy = sys.modules.get("cupy")
    if cupy is None and not _is_cupy_installed():
        return Choice(CPU, "CuPy is not installed")
    min_seconds = _WARM_GPU_MIN_SECONDS if cupy else _COLD_GPU_MIN_SECONDS
    if nanoseconds / get_thread_count() < 1e9 * min_seconds:
        return Choice(CPU, "the job is too small to gain from a GPU")
    try:
        backend: Any = get_cuda_backend()
        verify_once(backend, CPU)
        return Choice(backend, "the job is large enough to gain from the GPU")
    except BackendError as error:
        return Choice(CPU, str(error))


def use_device(rank: int) -> AbstractContextManager[object]:
    """Return a context in which GPU `rank`, modulo the number of GPUs, is the current one."""
    if not rank or not ("cupy" in sys.modules or _is_cupy_installed()):
        return nullcontext()
    try:
        import cupy

        return cupy.cuda.Device(rank % cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):  # `select_backend` reports why there is no GPU.
        return nullcontext()


def is_cugraph_installed() -> bool:
    from gpudep.backends.cuda import cugraph

    return cugraph.find_import_error() is None


def get_cuda_backend() -> Backend:
    """Return the backend of the current device, or raise a `BackendError` with the cause."""
    from gpudep.backends.cuda import get_backend

    return get_backend()


@cache
def _is_cupy_installed() -> bool:
    return find_spec("cupy") is not None
