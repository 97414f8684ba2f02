"""The accumulated counts and reports of a study's chunks, in whatever order they finish."""

from collections.abc import Sequence

import numpy as np

from gpudep.resampling.chunks import Chunk
from gpudep.resampling.counting import Counts
from gpudep.results.outcome import Columns


class StudyState:
    def __init__(self, test_count: int, keeps_counts: bool) -> None:
        """Only a checkpoint needs the counts. Without them, memory is flat in the tests."""
        self.all_tests = Chunk(slice(0, test_count))
        self.reports: dict[tuple[int, int], Columns] = {}  # by finished range of tests
        self.maxima: np.ndarray | None = None
        self._keeps_counts = keeps_counts

    def record_chunk(self, chunk: Chunk) -> None:
        """Recording a chunk again, at the same or a later stage, is harmless."""
        if (counts := chunk.counts) is None:
            return
        if chunk.report is not None:
            self.reports[chunk.tests.start, chunk.tests.stop] = chunk.report
        if counts.maxima is not None:
            self.maxima = np.maximum(-np.inf if self.maxima is None else self.maxima, counts.maxima)
        if self._keeps_counts:
            total = self.all_tests
            total.counts = total.counts or Counts.create_empty(len(counts.exceedances), len(total))
            total.counts.draws[chunk.tests] = counts.draws
            total.counts.exceedances[:, chunk.tests] = counts.exceedances
            for (component, test), tail in chunk.tails.copy().items():  # Threads may be adding.
                total.tails[component, chunk.tests.start + test] = tail

    def list_unfinished(self, chunks: Sequence[slice]) -> Sequence[slice]:
        if not self.reports:
            return chunks
        pending = np.ones(len(self.all_tests), bool)
        for start, stop in self.reports:
            pending[start:stop] = False
        edges = [
            tests.start + np.flatnonzero(np.diff(pending[tests], prepend=False, append=False))
            for tests in chunks
        ]
        return [slice(*pair) for pair in np.concatenate(edges).reshape(-1, 2).tolist()]

    def collect_columns(self) -> Columns:
        """Return the columns of the finished tests, in order."""
        reports = [self.reports[tests] for tests in sorted(self.reports)]
        names = reports[0] if reports else []
        return {name: np.concatenate([report[name] for report in reports]) for name in names}
