"""Exceedances, added up over blocks of (tests, range of draws)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.resampling.batch import Batch, BlockCounts
from gpudep.resampling.stopping import Plan
from gpudep.settings import get_memory_budget

_BLOCK_NANOSECONDS = 5e8


@dataclass
class Counts:
    """The counts of a batch so far. Test t has used the draws below `draws[t]`."""

    draws: np.ndarray
    exceedances: np.ndarray
    maxima: np.ndarray | None = None

    @classmethod
    def create_empty(cls, component_count: int, test_count: int) -> "Counts":
        exceedances = np.zeros((component_count, test_count), np.int64)
        return cls(np.zeros(test_count, np.int64), exceedances)

    def add_block(self, tests: np.ndarray, draws: range, block: BlockCounts, plan: Plan) -> None:
        self.draws[tests] = draws.stop
        self.exceedances[:, tests] += block.exceedances
        if block.maxima is not None:
            if self.maxima is None:
                limits.SHARED_RESAMPLES.check(plan.n_resamples)
                self.maxima = np.full((plan.n_resamples, *block.maxima.shape[1:]), -np.inf)
            self.maxima[draws.start : draws.stop] = block.maxima


class BlockCounter(Protocol):
    def count_block(self, tests: np.ndarray, requested_draws: range) -> tuple[range, BlockCounts]:
        """Process a prefix of `requested_draws`. Return that prefix and its counts."""


class LocalCounter:
    """Counts blocks that fit the memory of this process and its device, in under a second."""

    def __init__(self, batch: Batch, backend: Backend) -> None:
        self._batch = batch
        self._backend = backend
        self._max_draws = limits.RESAMPLES.maximum

    def count_block(self, tests: np.ndarray, requested_draws: range) -> tuple[range, BlockCounts]:
        while True:
            draws = requested_draws[: min(self._max_draws, self._choose_block_size(tests))]
            try:
                return draws, self._batch.count_exceedances(self._backend, tests, draws)
            except MemoryError:  # A GPU may have less free memory than the budget allows.
                if len(draws) == 1:
                    raise
                self._max_draws = len(draws) // 2

    def _choose_block_size(self, tests: np.ndarray) -> int:
        cost = self._batch.estimate_cost(tests)
        step = self._batch.draws_step
        efficient = min(
            max(self._backend.block_bytes / cost.bytes, 4 * step),  # so that threads have work
            _BLOCK_NANOSECONDS * self._backend.speedup / cost.nanoseconds,
        )
        capacity = int(
            min(self._backend.memory_budget / cost.bytes, get_memory_budget() / cost.host_bytes) / 2
        )
        return max(1, min(max(1, int(efficient) // step) * step, capacity))


def count_draws(
    batch: Batch,
    plan: Plan,
    counter: BlockCounter,
    counts: Counts,
    exit_draws: np.ndarray,
    on_block: Callable[[], None],
) -> None:
    """Draw until `plan` has finished every test, continuing from `counts`."""
    active = np.flatnonzero(~np.isnan(batch.threshold).all(axis=0))

    def select_unfinished(tests: np.ndarray) -> np.ndarray:
        exceedances = counts.exceedances[:, tests]
        return tests[~plan.is_finished(counts.draws[tests], exceedances, exit_draws[:, tests])]

    while len(active := select_unfinished(active)):
        drawn = counts.draws[active]
        start = int(drawn.min())
        # After a restart some tests are ahead. The others catch up, and then share their blocks.
        stop = int(drawn.min(where=drawn > start, initial=plan.find_next_check(start)))
        tests = active[drawn == start]
        counts.add_block(tests, *counter.count_block(tests, range(start, stop)), plan)
        on_block()


def concatenate_blocks(blocks: list[BlockCounts]) -> BlockCounts:
    """Join the counts of the same tests over consecutive ranges of draws."""
    maxima = [block.maxima for block in blocks if block.maxima is not None]
    exceedances = np.sum([block.exceedances for block in blocks], axis=0)
    return BlockCounts(exceedances, np.concatenate(maxima) if maxima else None)
