"""The decorators that compile functions with Numba."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from gpudep.runtime.numba_internals import NO_REFERENCE_COUNTS, REFERENCE_COUNTS, event

_SETTINGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_SETTINGS = {**_SETTINGS, "no_cpython_wrapper": True}


def kernel(function: Callable[..., Any], **settings: bool) -> Any:
    """Compile a function that Python calls, on first use, and cache it on disk if possible."""
    # Numba's cache watches only the function's own file, so the name covers its imports.
    function.__qualname__ += f"_{_hash_sources(function.__module__)}"
    options = {**REFERENCE_COUNTS, **_SETTINGS, **settings}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache directory is writable.
        return numba.njit(**options)(function)


def borrowing_kernel(function: Callable[..., Any], has_pointer: bool = False) -> Any:
    """Compile a kernel that allocates no array. With `has_pointer` it can be an argument."""
    return kernel(function, **NO_REFERENCE_COUNTS, no_cfunc_wrapper=not has_pointer)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, and that allocates no array."""
    return numba.njit(**NO_REFERENCE_COUNTS, **_HELPER_SETTINGS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into the body of each caller."""
    return numba.njit(**NO_REFERENCE_COUNTS, forceinline=True, **_HELPER_SETTINGS)(function)


def array_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper that allocates or returns an array."""
    return numba.njit(**REFERENCE_COUNTS, **_HELPER_SETTINGS)(function)


@cache
def _hash_sources(module_name: str) -> str:
    module = sys.modules[module_name]
    origins = {
        getattr(value, "__module__", None) or getattr(value, "__name__", "")
        for value in vars(module).values()
    }
    imported = sorted(name for name in origins - {module_name} if name.startswith("gpudep."))
    source = Path(module.__file__ or "").read_bytes()
    return hashlib.sha256(source + "".join(map(_hash_sources, imported)).encode()).hexdigest()[:8]


class _CompilationNotice(event.Listener):
    shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown and started.data["dispatcher"].__module__.startswith("gpudep."):
            self.shown = True
            logging.getLogger("gpudep").warning(
                "gpudep is compiling for this processor; later runs use the cached code."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
