"""A study on Dask workers. Dask schedules the tasks, and repeats those of a worker that dies."""

import logging
import math
import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from threading import Lock
from time import monotonic
from typing import Any, Self

import numpy as np
from distributed import Client, Future, WorkerPlugin, as_completed, get_worker
from distributed.protocol import pickle

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend, use_device
from gpudep.errors import InputError
from gpudep.resampling.batch import Batch, BlockCounts
from gpudep.resampling.chunks import Chunk, split_evenly
from gpudep.resampling.counting import BlockCounter, LocalCounter, concatenate_blocks
from gpudep.resampling.study import Study
from gpudep.settings import get_memory_setting, options

TASKS_PER_THREAD = 4  # Enough to balance workers and tests of unequal speed.

# Tasks return their counts after about this long, so that a dead worker loses little.
_TIME_SLICE_SECONDS = 10.0
_ROUND_SECONDS = 5.0
_MIN_BACKLOG = 1000  # An adaptive cluster scales by the number of pending tasks.


def check_client(client: Any) -> None:
    if not isinstance(client, Client) or client.asynchronous:
        raise InputError(f"client must be a synchronous distributed.Client, not {client!r}.")


class DaskExecutor:
    """A client's workers, each of which holds the study while this context is open."""

    def __init__(self, client: Any, study: Study, forced_backend: str | None) -> None:
        check_client(client)
        self._client = client
        self._plugin = _StudyWorkerPlugin(study, forced_backend, get_memory_setting())
        self._name = f"gpudep-{secrets.token_hex(16)}"
        self.used_backends: set[str] = set()

    def __enter__(self) -> Self:
        if not self._client.nthreads():
            logging.getLogger("gpudep").info("Waiting for the first Dask worker.")
            # An adaptive cluster starts a worker only when a task is pending.
            self._client.submit(int, pure=False).result()
        self._plugin.ranks = _rank_workers(self._client.run(_describe_visible_devices))
        # Unlike scattered data, a plugin outlives every worker, and reaches those that join later.
        self._client.register_plugin(self._plugin, self._name)
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError, ValueError):  # A worker that has died needs no clean-up.
            self._client.unregister_worker_plugin(self._name)

    def count_threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def process_chunks(self, chunks: Iterator[Chunk], record: Callable[[Chunk], None]) -> None:
        """Finish `chunks` on the workers, and `record` each whenever it returns."""
        submit = partial(self._submit_tasks, _StudyWorkerPlugin.run_time_slice)
        backlog = max(_MIN_BACKLOG, TASKS_PER_THREAD * self.count_threads())
        running = as_completed(submit(list(islice(chunks, backlog))), self._client.loop)
        try:
            for future in running:
                record(chunk := self._get_result(future))
                running.update(submit(chunk.list_unfinished() or list(islice(chunks, 1))))
        finally:
            self._client.cancel(list(running.futures))

    def bind_counter(self, chunk: Chunk) -> Callable[[Batch, Backend], BlockCounter]:
        """For a chunk that stays with the caller, while all workers share its draws."""
        return lambda batch, backend: _DistributedCounter(self, chunk.tests, batch)

    def count_ranges(self, chunk: slice, tests: np.ndarray, ranges: list[range]) -> BlockCounts:
        method = partial(_StudyWorkerPlugin.count_range, chunk=chunk, tests=tests)
        futures = self._submit_tasks(method, ranges)
        try:
            return concatenate_blocks([self._get_result(future) for future in futures])
        finally:
            self._client.cancel(futures)

    def _submit_tasks(self, method: Callable[..., Any], items: list[Any]) -> list[Future]:
        # Wrapped, because Dask would search a bare argument for tasks of its own.
        tasks = [partial(_call_plugin, self._name, method, item) for item in items]
        return [self._client.submit(t, key=f"gpudep-{secrets.token_hex(16)}") for t in tasks]

    def _get_result(self, future: Future) -> Any:
        result, backend = future.result()
        self.used_backends.add(backend)
        return result


class _DistributedCounter:
    """Each block is one round of tasks, sized by the throughput of the round before."""

    def __init__(self, executor: DaskExecutor, chunk: slice, batch: Batch) -> None:
        self._executor = executor
        self._chunk = chunk
        self._batch = batch
        self._throughput = 1e8  # estimated nanoseconds of work for each second

    def count_block(self, tests: np.ndarray, requested_draws: range) -> tuple[range, BlockCounts]:
        cost = self._batch.estimate_cost(tests).nanoseconds
        step = self._batch.draws_step
        size = min(len(requested_draws), _ROUND_SECONDS * self._throughput / cost)
        step_count = math.ceil(size / step)
        draws = requested_draws[: step_count * step]
        task_count = TASKS_PER_THREAD * self._executor.count_threads()
        steps = split_evenly(slice(0, step_count), task_count)
        started = monotonic()
        ranges = [draws[subrange.start * step : subrange.stop * step] for subrange in steps]
        counts = self._executor.count_ranges(self._chunk, tests, ranges)
        self._throughput = len(draws) * cost / max(monotonic() - started, 1e-3)
        return draws, counts


class _TimeSliceExpired(Exception):
    pass


class _StudyWorkerPlugin(WorkerPlugin):
    def __init__(self, study: Study, forced_backend: str | None, memory: int | None) -> None:
        self._pickled = pickle.dumps(study)
        self._forced_backend = forced_backend
        self.memory = memory
        self.ranks: dict[str, int] = {}  # by worker name
        limits.SHIPPED_BYTES.check(len(self._pickled))

    def setup(self, worker: Any) -> None:
        self.rank = 0 if self._forced_backend == "cpu" else self.ranks.get(str(worker.name), 0)
        self._study: Study = pickle.loads(vars(self).pop("_pickled"))
        self._shared: tuple[slice, LocalCounter] | None = None
        self._lock = Lock()
        self._cancelled = False

    def teardown(self, worker: object) -> None:
        self._cancelled = True  # Dask cannot stop a task that has started.

    @property
    def backend(self) -> Backend:
        """A study that is large enough for a cluster is large enough for a GPU."""
        return select_backend(self._forced_backend, math.inf).backend

    def run_time_slice(self, chunk: Chunk) -> Chunk:
        started = monotonic()
        deadline = None

        def check_deadline(chunk: Chunk) -> None:
            nonlocal deadline
            # The next time slice prepares the chunk again, which should cost a tenth at most.
            deadline = deadline or started + max(_TIME_SLICE_SECONDS, 10 * (monotonic() - started))
            if self._cancelled or monotonic() > deadline:
                raise _TimeSliceExpired

        with suppress(_TimeSliceExpired):
            self._study.process_chunk(chunk, self.backend, check_deadline)
        return chunk

    def count_range(self, draws: range, chunk: slice, tests: np.ndarray) -> BlockCounts:
        with self._lock:
            if self._shared is None or self._shared[0] != chunk:
                batch = self._study.make_batch(chunk, self.backend)
                self._shared = chunk, LocalCounter(batch, self.backend)
            counter = self._shared[1]
        blocks = []
        while draws:
            drawn, block = counter.count_block(tests, draws)
            blocks.append(block)
            draws = draws[len(drawn) :]
        return concatenate_blocks(blocks)


def _describe_visible_devices(dask_worker: Any) -> tuple[str, str, str]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES", ""), str(dask_worker.name)


def _rank_workers(descriptions: dict[str, tuple[str, str, str]]) -> dict[str, int]:
    """Number the workers that see the same GPUs. One with a list of its own gets rank 0."""
    counts: Counter[tuple[str, str]] = Counter()
    ranks = {}
    for host, devices, name in sorted(descriptions.values()):
        ranks[name] = counts[host, devices]
        counts[host, devices] += 1
    return ranks


def _call_plugin(name: str, method: Callable[..., Any], item: Any) -> tuple[Any, str]:
    plugin: Any = get_worker().plugins[name]
    with options(memory=plugin.memory), use_device(plugin.rank):
        return method(plugin, item), plugin.backend.name
