"""Processing all chunks of a study, locally or on Dask, with progress and checkpoints."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import Choice
from gpudep.resampling.checkpoint.store import Checkpoint, lock_checkpoint
from gpudep.resampling.chunks import Chunk, split_evenly
from gpudep.resampling.counting import LocalCounter
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.study import Study
from gpudep.resampling.study_state import StudyState
from gpudep.results.outcome import Outcome
from gpudep.runtime.progress import show_progress
from gpudep.runtime.threads import check_cancelled


def run_study(study: Study, choice: Choice, options: RunOptions, identity: Identity) -> Outcome:
    backend, reason = choice.backend.name, choice.reason
    with lock_checkpoint(options.checkpoint), show_progress() as set_progress:
        execution = _Execution(study, options, identity, set_progress)
        if execution.pending:
            if options.client is None:
                execution.run_locally(choice.backend)
            elif (
                used := execution.run_on_cluster(options.client, choice)
            ) and not choice.is_forced:
                backend, reason = "+".join(sorted(used)), "selected by each worker"
            if execution.checkpoint:
                execution.checkpoint.save_state()
    state = execution.state
    return Outcome(state.collect_columns(), state.maxima, options.seed, backend, reason)


class _Execution:
    def __init__(
        self,
        study: Study,
        options: RunOptions,
        identity: Identity,
        set_progress: Callable[[float], None],
    ) -> None:
        self._study = study
        self._set_progress = set_progress
        self._lock = Lock()
        self._test_count = study.chunks[-1].stop
        self.state = StudyState(self._test_count, keeps_counts=options.checkpoint is not None)
        self.checkpoint = None
        if options.checkpoint is not None:
            values = identity.to_dict() | {"method": study.plan.method, "seed": options.seed}
            n_resamples = study.plan.n_resamples
            self.checkpoint = Checkpoint(options.checkpoint, values, n_resamples, self.state)
        self.pending = self.state.list_unfinished(study.chunks)
        self._finished_count = self._test_count - sum(s.stop - s.start for s in self.pending)

    def run_locally(self, backend: Backend, executor: Any = None) -> None:
        """With a Dask executor, only the draws are made on the workers."""

        def process_tests(tests: slice) -> None:
            chunks = [self.state.all_tests.copy_tests(tests)]
            while chunks:
                chunk = chunks.pop()
                make_counter = executor.bind_counter(chunk) if executor else LocalCounter
                self._study.process_chunk(chunk, backend, self._handle_step, make_counter)
                self._record_chunk(chunk)
                chunks += chunk.list_unfinished()

        backend.map_chunks(process_tests, self.pending)

    def run_on_cluster(self, client: Any, choice: Choice) -> set[str]:
        """Return the names of the backends that the workers used."""
        from gpudep.resampling.dask_executor import TASKS_PER_THREAD, DaskExecutor

        forced_backend = choice.backend.name if choice.is_forced else None
        with DaskExecutor(client, self._study, forced_backend) as executor:
            thread_count = executor.count_threads()
            remaining = self._test_count - self._finished_count
            if not self._study.is_divisible or remaining < max(2, thread_count):
                self.run_locally(choice.backend, executor)
            else:
                count = -(-TASKS_PER_THREAD * thread_count // len(self.pending))
                slices = (part for tests in self.pending for part in split_evenly(tests, count))
                chunks = map(self.state.all_tests.copy_tests, slices)
                executor.process_chunks(chunks, self._record_chunk)
        return executor.used_backends

    def _handle_step(self, chunk: Chunk) -> None:
        check_cancelled()
        drawn = self._study.plan.estimate_progress(chunk.counts.draws.max() if chunk.counts else 0)
        self._set_progress((self._finished_count + drawn * len(chunk)) / self._test_count)
        with self._lock:  # Chunks and tails run on several threads.
            if self.checkpoint and self.checkpoint.is_due:
                self.state.record_chunk(chunk)
                self.checkpoint.save_state()

    def _record_chunk(self, chunk: Chunk) -> None:
        with self._lock:
            self.state.record_chunk(chunk)
            if chunk.report is not None:
                self._finished_count += len(chunk)
                self._set_progress(self._finished_count / max(1, self._test_count))
            if self.checkpoint and self.checkpoint.is_due:
                self.checkpoint.save_state()
