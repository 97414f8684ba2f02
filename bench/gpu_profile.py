"""Splitting a job's time by backend operation, and into kernels, transfers and host work."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

from gpudep.backends import verification
from gpudep.backends.cuda import launch, transfers
from gpudep.backends.selection import CPU
from gpudep.runtime import device_arrays


class Stopwatch:
    """Seconds by name. A timed call inside another counts toward the outer one."""

    def __init__(self, synchronize=lambda: None):
        self.seconds = Counter()
        self._synchronize = synchronize
        self._is_running = False

    def wrap_function(self, function, get_name):
        def run_timed(*arguments, **options):
            if self._is_running:
                return function(*arguments, **options)
            self._is_running = True
            start = time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self._synchronize()
                self.seconds[get_name(*arguments)] += time.perf_counter() - start
                self._is_running = False

        return run_timed


def _copy_to_host(backend, array):
    """Look the function up at each call, so that `time_device_work` sees it."""
    return array if backend is CPU else transfers.download(array)


@contextmanager
def time_operations(backend, synchronize=lambda: None):
    """Yield the seconds of each operation of `backend`. Chunks then run one at a time."""
    stopwatch = Stopwatch(synchronize)
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(backend, "map_chunks", CPU.map_chunks))
        stack.enter_context(mock.patch.object(backend, "to_host", partial(_copy_to_host, backend)))
        for name in verification.CASES:
            timed = stopwatch.wrap_function(getattr(backend, name), lambda *_, name=name: name)
            stack.enter_context(mock.patch.object(backend, name, timed))
        yield stopwatch.seconds


@contextmanager
def time_device_work(synchronize):
    """Yield the seconds of each kernel, and of "transfers"."""
    stopwatch = Stopwatch(synchronize)
    timed = {
        launch.launch_kernel: stopwatch.wrap_function(launch.launch_kernel, lambda name, *_: name)
    }
    for function in (transfers.upload, transfers.download, device_arrays.to_host):
        timed[function] = stopwatch.wrap_function(function, lambda *_: "transfers")
    modules = [module for name, module in sys.modules.items() if name.startswith("gpudep.")]
    with ExitStack() as stack:
        for module in modules:
            for original, wrapper in timed.items():
                if vars(module).get(original.__name__) is original:
                    stack.enter_context(mock.patch.object(module, original.__name__, wrapper))
        yield stopwatch.seconds
