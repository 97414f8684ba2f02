"""Chunks: consecutive tests of a study that are processed together."""

from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np

from gpudep.resampling.counting import Counts
from gpudep.resampling.pvalues import Tails
from gpudep.results.outcome import Columns
from gpudep.settings import get_memory_budget


def split_evenly(tests: slice, count: int) -> list[slice]:
    """Split `tests` into `count` slices, or into fewer if some would be empty."""
    size = tests.stop - tests.start
    count = max(1, min(count, size))
    edges = [tests.start + size * index // count for index in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def plan_chunks(test_count: int, bytes_per_test: float, max_size: int = 32_768) -> list[slice]:
    """Return slices of equal size that each take at most a quarter of the memory budget."""
    size = int(np.clip(get_memory_budget() / 4 / bytes_per_test, 1, max_size))
    return split_evenly(slice(0, test_count), -(-test_count // size))


@dataclass
class Chunk:
    tests: slice
    counts: Counts | None = None
    tails: Tails = field(default_factory=dict)
    report: Columns | None = None  # once it is finished
    is_too_large: bool = False  # for the memory of its backend

    def __len__(self) -> int:
        return self.tests.stop - self.tests.start

    def copy_tests(self, tests: slice) -> "Chunk":
        """Return the state of some tests, without the maxima, which belong to the whole study."""
        if self.counts is None:
            return Chunk(tests)
        first, stop = tests.start - self.tests.start, tests.stop - self.tests.start
        exceedances = self.counts.exceedances[:, first:stop]
        keys = product(range(len(exceedances)), range(first, stop)) if self.tails else ()
        tails = {(c, t - first): self.tails[c, t] for c, t in keys if (c, t) in self.tails}
        return Chunk(tests, Counts(self.counts.draws[first:stop].copy(), exceedances.copy()), tails)

    def list_unfinished(self) -> list["Chunk"]:
        if self.report is not None:
            return []
        return list(map(self.copy_tests, split_evenly(self.tests, 2 if self.is_too_large else 1)))
