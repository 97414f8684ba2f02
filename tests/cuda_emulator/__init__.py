"""A CPU emulator that runs the CUDA backend unchanged. docs/gpu.md lists what it verifies."""

import importlib
import importlib.util
import os
import sys
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpudep.backends.cuda import transfers
from tests.cuda_emulator import arrays, fake_cupy, fake_pylibcugraph, kernels

_CACHING_MODULES = tuple(
    f"gpudep.backends.{name}" for name in ["selection", "verification", "cuda"]
)


@cache
def import_real_cupy():
    """Return the real CuPy, which imports without a driver, or None."""
    if kernels.SANITIZER or not importlib.util.find_spec("cupy"):
        return None
    return importlib.import_module("cupy")


@cache
def is_gpu_available():
    return import_real_cupy() is not None and import_real_cupy().is_available()


@contextmanager
def emulate_device():
    """Replace CuPy and cuGraph with fakes, and yield the emulated device."""
    fakes = {
        "cupy": fake_cupy,
        "cupyx": SimpleNamespace(empty_pinned=np.empty),
        "pylibcugraph": fake_pylibcugraph,
    }
    fresh = arrays.Device(used=arrays.device.used, real_cupy=import_real_cupy())
    vars(arrays.device).update(vars(fresh))
    originals = {name: sys.modules[name] for name in fakes if name in sys.modules}
    sys.modules.update(fakes)
    clear_device_caches()
    try:
        with mock.patch.dict(os.environ, CUPY_CACHE_DIR=str(kernels.CACHE_DIRECTORY)):
            yield arrays.device
    finally:
        for name in fakes:
            sys.modules.pop(name, None)
        sys.modules.update(originals)
        clear_device_caches()


def clear_device_caches():
    """Clear the package's cached backends, device properties and compiled kernels."""
    transfers._resident.clear()
    for name, module in list(sys.modules.items()):
        if name.startswith(_CACHING_MODULES):
            for value in vars(module).values():
                if hasattr(value, "cache_clear") and value.__module__ == name:
                    value.cache_clear()
