"""Resources that a computation may use. None of them changes a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpudep.errors import InputError, check_count

_overrides: ContextVar[dict[str, int]] = ContextVar("gpudep_options")


@contextmanager
def options(
    *, threads: int | None = None, memory: int | None = None, progress: bool | None = None
) -> Iterator[None]:
    """Set resources for the calls inside a ``with`` block, in the current thread.

    Parameters
    ----------
    threads
        CPU threads. Default: ``GPUDEP_THREADS``, ``NUMBA_NUM_THREADS`` or ``OMP_NUM_THREADS``,
        else every core that the process may use.
    memory
        Working memory in bytes, beyond input and output. Default: ``GPUDEP_MEMORY``, else 1 GiB
        on the host, and the free memory on a GPU.
    progress
        Whether long runs show a bar on standard error. Default: if that is a terminal.
    """
    overrides = dict(_overrides.get({}))
    for name, value in [("threads", threads), ("memory", memory)]:
        if value is not None:
            overrides[name] = check_count(name, value)
    if progress is not None:
        overrides["progress"] = progress
    token = _overrides.set(overrides)
    try:
        yield
    finally:
        _overrides.reset(token)


def get_thread_count() -> int:
    setting = _get_setting("threads", "GPUDEP_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")
    if setting:
        return setting
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_memory_setting() -> int | None:
    return _get_setting("memory", "GPUDEP_MEMORY")


def get_memory_budget() -> int:
    return get_memory_setting() or 2**30


def get_progress_setting() -> bool | None:
    setting = _overrides.get({}).get("progress")
    return None if setting is None else bool(setting)


def _get_setting(name: str, *variables: str) -> int | None:
    if name in _overrides.get({}):
        return _overrides.get()[name]
    for variable in variables:
        text = os.environ.get(variable, "")
        if text.isdecimal():
            return int(text)
        if text and variable.startswith("GPUDEP_"):
            raise InputError(f"{variable} must be an integer, not {text!r}.")
    return None
