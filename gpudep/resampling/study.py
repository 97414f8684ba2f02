"""A study: tests in chunks, and the processing of one chunk, here or on a Dask worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.resampling.batch import NO_EARLY_EXIT, Batch
from gpudep.resampling.chunks import Chunk
from gpudep.resampling.counting import BlockCounter, Counts, LocalCounter, count_draws
from gpudep.resampling.pvalues import (
    Tails,
    find_tails,
    list_tail_keys,
    make_report,
    select_unresolved_keys,
)
from gpudep.resampling.stopping import Plan
from gpudep.results.outcome import Columns


@dataclass(frozen=True)
class Study:
    chunks: Sequence[slice]  # consecutive from 0, and each small enough for the memory budget
    # Makes the batch of any slice, since chunks are split for many workers or a small device.
    prepare_batch: Callable[[slice, Backend], Batch]
    plan: Plan
    # Applied to each finished chunk, so that a study need not keep all of its tests.
    filter_report: Callable[[Columns], Columns] | None = None
    is_divisible: bool = True

    @classmethod
    def from_batch(cls, batch: Batch, plan: Plan) -> "Study":
        chunks = [slice(0, batch.threshold.shape[1])]
        return cls(chunks, partial(_get_batch, batch), plan, is_divisible=False)

    def make_batch(self, tests: slice, backend: Backend) -> Batch:
        batch = self.prepare_batch(tests, backend)
        if self.plan.first_check is not None and self.plan.n_resamples:
            batch.allow_fast_draws()
        return batch

    def process_chunk(
        self,
        chunk: Chunk,
        backend: Backend,
        on_step: Callable[[Chunk], None],
        make_counter: Callable[[Batch, Backend], BlockCounter] = LocalCounter,
    ) -> None:
        """Finish `chunk`, or mark it as too large. Its state is consistent at each `on_step`."""
        report_step = partial(on_step, chunk)
        try:
            batch = self.make_batch(chunk.tests, backend)
            counts = chunk.counts = chunk.counts or Counts.create_empty(*batch.threshold.shape)
            if (tails := batch.known_tails) is None:
                counter = make_counter(batch, backend)
                keys = self._draw_and_estimate(
                    batch, backend, counter, counts, chunk.tails, report_step
                )
                # A checkpoint with a smaller `n_resamples` may hold tails that are not required.
                tails = {
                    key: chunk.tails[key] for key in map(tuple, keys.tolist()) if key in chunk.tails
                }
            report = make_report(batch, self.plan, counts, tails)
        except MemoryError:
            if len(chunk) <= 1 or not self.is_divisible:
                raise
            chunk.is_too_large = True
        else:
            chunk.report = self.filter_report(report) if self.filter_report else report

    def _draw_and_estimate(
        self,
        batch: Batch,
        backend: Backend,
        counter: BlockCounter,
        counts: Counts,
        tails: Tails,
        on_step: Callable[[], None],
    ) -> np.ndarray:
        """Update `counts` and `tails`, and return the keys whose p-values require a tail.

        A component that exits early and then gets no tail resumes drawing without the early exit.
        So each test stops at the same check, wherever the run was interrupted.
        """
        plan = self.plan
        exit_draws = np.empty(batch.threshold.shape, np.int64)
        exit_draws[:] = batch.choose_exit_draws() if plan.method == "auto" else NO_EARLY_EXIT
        was_attempted = np.zeros(batch.threshold.shape, bool)
        while True:
            count_draws(batch, plan, counter, counts, exit_draws, on_step)
            keys = list_tail_keys(batch, plan, counts, exit_draws)
            new_keys = keys[~was_attempted[*keys.T]]
            was_attempted[*new_keys.T] = True
            find_tails(batch, backend, plan, new_keys, tails, on_step)
            unresolved = select_unresolved_keys(plan, new_keys, tails)
            if not exit_draws[*unresolved.T].any():
                return keys
            exit_draws[*unresolved.T] = NO_EARLY_EXIT


def _get_batch(batch: Batch, tests: slice, backend: Backend) -> Batch:
    return batch
