"""Running compiled code in time slices, because only Python can handle Ctrl-C."""

from collections.abc import Callable
from time import perf_counter

from gpudep.runtime.threads import check_cancelled

_SLICE_SECONDS = 0.05
_MAX_GROWTH = 8


def run_interruptibly(run_steps: Callable[[int], bool]) -> None:
    """Call `run_steps(step_count)` until it returns True. Slicing must not change the result."""
    step_count = 64
    started = perf_counter()
    while not run_steps(step_count):
        check_cancelled()
        ended = perf_counter()
        growth = _SLICE_SECONDS / max(ended - started, _SLICE_SECONDS / _MAX_GROWTH)
        step_count = max(1, int(step_count * growth))
        started = ended
