"""Compilation of CUDA source with g++, and execution of its kernels on the CPU."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gpudep.backends.cuda.launch import parse_signatures

SOURCE_DIRECTORY = Path(__file__).parent
CACHE_DIRECTORY = SOURCE_DIRECTORY.parents[1] / ".cuda_emulator_cache"
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-O1", "-ffp-contract=off", "-fno-strict-aliasing"]
SANITIZER_FLAGS = {
    "": [],
    "address": ["-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-g1", "-fsanitize=thread"],
}
# Set by `run_sanitized`, which also loads the sanitizer's library into the process.
SANITIZER = os.environ.get("CUDA_EMULATOR_SANITIZER", "")


class KernelError(RuntimeError):
    """A kernel has behaviour that CUDA leaves undefined."""


def run_kernel(code, name, blocks, threads, addresses, shared, seed):
    """Run a kernel, given the address of each argument. A nonzero `seed` shuffles the threads."""
    function = getattr(_load_module(code), f"call_{name}")
    arguments = (ctypes.c_void_p * len(addresses))(*addresses)
    error = _load_scheduler().run_grid(function, arguments, blocks, threads, shared, seed)
    if error:
        raise KernelError(f"{name}: {error.decode()}")


@cache
def _load_scheduler():
    path = _build_library(
        (SOURCE_DIRECTORY / "scheduler.cpp").read_text(), ["-O2", "-fcf-protection=none"]
    )
    library = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)  # Holds the GIL: one launch at a time.
    library.run_grid.restype = ctypes.c_char_p
    return library


@cache
def _load_module(code):
    _load_scheduler()
    flags = ["-include", "cuda.h", "-fno-gnu-unique", "-Wl,-Bsymbolic", *SANITIZER_FLAGS[SANITIZER]]
    return ctypes.CDLL(_build_library(_as_cpp(code), flags))


def _as_cpp(code):
    callers = [
        f'extern "C" void call_{name}(void** values) {{ {name}('
        + ", ".join(f"Argument{{values[{index}]}}" for index in range(len(parameters)))
        + "); }"
        for name, parameters in parse_signatures(code).items()
    ]
    code = re.sub(r"extern __shared__ (\w+) (\w+)\[\];", r"\1* \2 = (\1*)dynamic_shared;", code)
    code = re.sub(
        r"__shared__ ([^;\[]*?(\w+)(\[[^;]*\])?);",
        r"static \1; poison_once_per_block(&\2, sizeof \2);",
        code,
    )
    return "\n".join([code, *callers])


def _build_library(text, flags):
    content = repr((text, (SOURCE_DIRECTORY / "cuda.h").read_text(), FLAGS, flags))
    library = CACHE_DIRECTORY / f"{hashlib.sha256(content.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        source = library.with_suffix(".cpp")  # Kept, since faults are reported by its lines.
        environment = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        # Other processes may build the same library, so files are renamed when complete.
        with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as directory:
            partial = Path(directory, "partial")
            partial.write_text(text)
            partial.replace(source)
            command = ["g++", *FLAGS, *flags, f"-I{SOURCE_DIRECTORY}", source, "-o", partial]
            subprocess.run(command, check=True, env=environment)
            partial.replace(library)
    return str(library)
