"""Launching kernels whose threads each need a scratch buffer; see kernels/scratch.cuh."""

from typing import Any

import numpy as np

from gpudep.backends.cuda.device import empty, get_device, get_working_bytes
from gpudep.backends.cuda.launch import THREADS, WARP, ceil_div, launch_kernel


def launch_with_scratch(
    name: str, items: int, words: int, *arguments: Any, **constants: Any
) -> None:
    """Run a kernel that loops over `items` and ends with the parameters `buffer, thread_words`."""
    max_threads = get_device().shared_bytes // (4 * max(1, words))
    multiprocessors = get_device().multiprocessors
    # Even one warp in shared memory should beat many that scatter accesses over global memory.
    in_shared = max_threads >= WARP
    threads = THREADS if max_threads >= 4 * THREADS and items >= THREADS * multiprocessors else WARP
    blocks = min(ceil_div(items, threads), 1024 * multiprocessors)
    buffer, shared = None, 4 * words * threads
    if not in_shared:
        blocks = min(blocks, 32 * multiprocessors, max(1, get_working_bytes() // shared))
        buffer, shared = empty(int(blocks * threads * words), np.uint32), 0
    constants["IN_SHARED"] = in_shared
    launch_kernel(name, blocks, threads, *arguments, buffer, words, shared=shared, **constants)
