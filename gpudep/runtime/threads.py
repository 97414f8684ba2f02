"""A thread pool for kernels, which release the GIL.

Numba's own pool is not used: it is unsafe after a fork or under concurrent callers, and it
does not return to Python often enough for Ctrl-C.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from threading import Event
from typing import Any

from gpudep.settings import get_thread_count

# The work of one subrange is long enough to repay dispatch, and short enough for Ctrl-C.
_MIN_SUBRANGE_NANOSECONDS = 2e5
_MAX_SUBRANGE_NANOSECONDS = 1e8

_cancelled: ContextVar[Event | None] = ContextVar("gpudep_cancelled", default=None)


@cache
def _get_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, "gpudep")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)


def check_cancelled() -> None:
    """Raise `CancelledError` if another thread of the same call failed or was interrupted."""
    cancelled = _cancelled.get()
    if cancelled is not None and cancelled.is_set():
        raise CancelledError


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_threads: int = 2**31
) -> list[Result]:
    """Return `function` of each item, in order. The caller works too, so calls may nest."""
    check_cancelled()
    threads = min(get_thread_count(), len(items), max_threads) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    cancelled = _cancelled.get() or Event()
    errors: list[BaseException] = []

    def process_items() -> None:
        _cancelled.set(cancelled)
        try:
            for index in pending:
                check_cancelled()
                results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)
            cancelled.set()

    pool = _get_pool(get_thread_count() - 1)
    futures = [pool.submit(copy_context().run, process_items) for _ in range(threads - 1)]
    try:
        copy_context().run(process_items)
        for started in [future for future in futures if not future.cancel()]:
            started.result()
    except BaseException:
        cancelled.set()
        raise
    if errors:
        raise min(errors, key=lambda error: isinstance(error, CancelledError))
    return results


def split_range(size: int, nanoseconds: float, step: int = 1) -> list[tuple[int, int]]:
    """Split `size` items of `nanoseconds` each into subranges that start at multiples of `step`."""
    total = size * nanoseconds
    if total < 2 * _MIN_SUBRANGE_NANOSECONDS:
        return [(0, size)]
    threads = get_thread_count()
    subrange_count = max(
        total / _MAX_SUBRANGE_NANOSECONDS,
        min(8 * threads, total / _MIN_SUBRANGE_NANOSECONDS) if threads > 1 else 1,
    )
    steps = -(-size // step)
    count = min(steps, int(subrange_count))
    return list(
        pairwise([min(size, steps * subrange // count * step) for subrange in range(count + 1)])
    )


def map_ranges[Result](
    function: Callable[[int, int], Result], size: int, nanoseconds: float, step: int = 1
) -> list[Result]:
    """`function(start, stop)` over subranges of `range(size)`; see `split_range`."""
    return map_parallel(lambda subrange: function(*subrange), split_range(size, nanoseconds, step))
