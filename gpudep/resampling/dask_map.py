"""One function of many small arguments, on Dask workers."""

import secrets
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from distributed import as_completed
from distributed.protocol import pickle

from gpudep import limits
from gpudep.resampling.dask_executor import check_client
from gpudep.settings import get_memory_budget, options


def map_on_workers[Result](
    client: Any,
    function: Callable[[int], Result],
    arguments: Sequence[int],
    report_completion: Callable[[], None],
) -> list[Result]:
    """Return `function` of each argument, in order. Each worker receives `function` once."""
    check_client(client)
    pickled = pickle.dumps(function)
    limits.SHIPPED_BYTES.check(len(pickled))
    name = f"gpudep-{secrets.token_hex(16)}"
    # Unlike scattered data, the result of a task survives the loss of its workers.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(bytes, pickled, key=f"{name}-function")
    futures = client.map(
        _call_pickled, arguments, pickled=shared, memory=get_memory_budget(), key=name, pure=False
    )
    try:
        for future in as_completed(futures, client.loop):
            future.result()  # Raises the first error without waiting for the other tasks.
            report_completion()
        return client.gather(futures)
    finally:
        client.cancel([shared, *futures])


def _call_pickled(argument: int, pickled: bytes, memory: int) -> Any:
    with options(memory=memory):
        return pickle.loads(pickled)(argument)
