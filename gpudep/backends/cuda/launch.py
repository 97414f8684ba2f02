"""Compiling the files in kernels/, and launching their kernels with checked arguments.

CuPy passes whatever it is given, so a wrong type, stride or count would silently corrupt a result.
"""

import operator
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends import types

KERNELS = Path(__file__).parent / "kernels"
# A fused multiply-add rounds once, where the CPU kernels round twice.
OPTIONS = ("--std=c++17", "--fmad=false")
WARP = 32
THREADS = 128  # in a block, by default

C_TYPES = {
    "bool": np.dtype(bool),
    "float": np.dtype("f4"),
    "double": np.dtype("f8"),
    **{f"{sign}{8 * size}": np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)},
}
_C_NAMES = {dtype: name for name, dtype in C_TYPES.items()}

_DEFAULT_SHARED_BYTES = 47 * 1024  # allowed without a request, beside static arrays
_CUDA_ERROR_OUT_OF_MEMORY = 2
_shared_limit_lock = Lock()

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_ENUM = re.compile(r"^enum (\w+);$", re.MULTILINE)
_KERNEL = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\(([^)]*)\)")

Constants = tuple[tuple[str, str], ...]


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_array: bool


def launch_kernel(
    name: str, blocks: int, threads: int, *arguments: Any, shared: int = 0, **constants: Any
) -> None:
    """Run the kernel "file.function" with `shared` bytes of dynamic shared memory per block.

    `constants` are integers or dtypes, defined as macros; each combination is compiled once. A
    file lists the values to test in lines such as ``// constant Code: u8 u16``.
    """
    import cupy

    device_id = cupy.cuda.runtime.getDevice()
    macros = tuple((key, _format_constant(value)) for key, value in constants.items())
    with _translate_memory_errors():
        kernel, parameters = _compile_kernel(name, macros, device_id)
    if len(arguments) != len(parameters):
        raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}.")
    checked = tuple(map(partial(_validate_argument, name, device_id), parameters, arguments))
    if not 0 <= blocks < 2**31:
        raise ValueError(f"{name} cannot run in {blocks} blocks.")
    if blocks == 0:  # CuPy would launch one.
        return
    with _translate_memory_errors():
        if shared > _DEFAULT_SHARED_BYTES:
            with _shared_limit_lock:  # The limit only grows, so a launch outside the lock is safe.
                if shared > kernel.max_dynamic_shared_size_bytes:
                    kernel.max_dynamic_shared_size_bytes = int(shared)
        kernel((int(blocks),), (int(threads),), checked, shared_mem=int(shared))


@contextmanager
def _translate_memory_errors() -> Iterator[None]:
    """The driver has its own error for a module or a launch that does not fit."""
    import cupy

    try:
        yield
    except cupy.cuda.driver.CUDADriverError as error:
        if error.status == _CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(str(error)) from error
        raise


def launch_threads(name: str, n_threads: int, *arguments: Any, **constants: Any) -> None:
    """Run a kernel with at least `n_threads` threads."""
    launch_kernel(name, ceil_div(n_threads, THREADS), THREADS, *arguments, **constants)


def ceil_div(size: int, step: int) -> int:
    return int(-(-size // step))


def load_source(path: Path, constants: Constants = ()) -> str:
    """Return the text of `path` with its headers inlined, since CuPy's cache hashes only that."""
    seen = set()

    def expand_includes(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = file.read_text("utf-8")
        return _INCLUDE.sub(lambda line: expand_includes(KERNELS / line[1]), text)

    macros = "".join(f"#define {key} {text}\n" for key, text in constants)
    return macros + _ENUM.sub(_define_enum, expand_includes(path))


def _define_enum(declaration: re.Match[str]) -> str:
    """Complete a declaration such as ``enum Kind;`` from the Python enum of that name."""
    members = (f"{member.name} = {member.value}" for member in getattr(types, declaration[1]))
    return f"enum {declaration[1]} {{ {', '.join(members)} }};"


def parse_signatures(code: str) -> dict[str, list[Parameter]]:
    """Return the parameters of each kernel in `code`."""
    macros = dict(re.findall(r"^#define (\w+) (\w+)$", code, re.MULTILINE))

    def parse_parameter(declaration: str) -> Parameter:
        kind, name = re.findall(r"\b(?!const\b|__restrict__\b)\w+", declaration)
        return Parameter(name, C_TYPES[macros.get(kind, kind)], "*" in declaration)

    kernels = _KERNEL.findall(re.sub(r"//.*", "", code))
    return {name: list(map(parse_parameter, text.split(","))) for name, text in kernels}


def _format_constant(value: Any) -> str:
    return _C_NAMES[np.dtype(value)] if isinstance(value, type | np.dtype) else str(int(value))


@cache
def _compile_kernel(name: str, constants: Constants, device_id: int) -> tuple[Any, list[Parameter]]:
    import cupy

    file, function = name.split(".")
    code = load_source(KERNELS / f"{file}.cu", constants)
    module = cupy.RawModule(code=code, options=OPTIONS)
    return module.get_function(function), parse_signatures(code)[function]


def _validate_argument(kernel: str, device_id: int, parameter: Parameter, value: Any) -> Any:
    import cupy

    name, dtype, is_array = parameter
    if not is_array:
        # NumPy raises for a Python integer out of range, but would wrap a NumPy integer.
        return dtype.type(operator.index(value) if dtype.kind in "iu" else value)
    if value is None:  # A null pointer.
        return np.uint64(0)
    if not isinstance(value, cupy.ndarray):
        raise TypeError(f"{kernel}: {name} must be on the device, not a {type(value).__name__}.")
    if value.device.id != device_id:
        raise TypeError(f"{kernel}: {name} is on device {value.device.id}, not {device_id}.")
    if value.dtype != dtype:
        raise TypeError(f"{kernel}: {name} must hold {dtype}, not {value.dtype}.")
    if not value.flags.c_contiguous:
        raise TypeError(f"{kernel}: {name} must be contiguous.")
    return value
