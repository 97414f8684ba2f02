"""Run Python with the emulator's kernels built for ASan (with UBSan) or TSan."""

import os
import subprocess
import sys
from pathlib import Path

_LIBRARIES = {"address": ["libasan.so", "libstdc++.so"], "thread": ["libtsan.so"]}


def run_sanitized(sanitizer, *arguments):
    """Return the exit status and the output of ``python *arguments``."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in _LIBRARIES[sanitizer]
    ]
    settings = {
        "CUDA_EMULATOR_SANITIZER": sanitizer,
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
        "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
        "GPUDEP_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return process.returncode, process.stdout
