"""The resampling batch of a custom statistic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.custom.arrangements import Arrangements
from gpudep.custom.evaluation import Evaluator
from gpudep.custom.pilot import MaxTScale
from gpudep.custom.samples import list_arrays
from gpudep.errors import InputError, format_examples
from gpudep.resampling.batch import Batch, BlockCounts, Cost
from gpudep.results.outcome import Columns
from gpudep.runtime.device_arrays import Array, to_host


def estimate_draw_nanoseconds(evaluator: Evaluator) -> float:
    """Assume about one matrix product of the labels and the data, and a few passes over it."""
    arrays = list_arrays(evaluator.data)
    return sum(0.2 * array.size + 10 * array.size / len(array) + 5 * len(array) for array in arrays)


def find_gpu_error(evaluator: Evaluator, arrangements: Arrangements, gpu: Backend) -> str | None:
    """Return why the statistic does not run on `gpu`, as when it calls SciPy, or None."""
    try:
        evaluator.compute_statistics(gpu, gpu.xp.array(arrangements.labels[None]))
    except Exception as error:  # An error that is unrelated to CuPy recurs on the CPU.
        return f"the statistic failed on the GPU: {type(error).__name__}: {error}"
    return None


@dataclass
class CustomBatch(Batch):
    evaluator: Evaluator
    arrangements: Arrangements
    key: int | None  # None enumerates: draw i is the arrangement of rank i + 1.
    names: pd.Index
    threshold: np.ndarray
    columns: Columns
    scale: MaxTScale | None
    draw_bytes: float
    is_columnwise: bool
    allows_cpu_fallback: bool
    uses_cpu_fallback: bool = False

    draws_step = 64  # A statistic usually has a fixed cost for each call, such as centring.

    def prepare_batch(self, tests: slice, backend: Backend) -> "CustomBatch":
        """A Dask worker may have a GPU on which the caller could not try the statistic."""
        if backend.name == "cpu" or not self.allows_cpu_fallback:
            return self
        error = find_gpu_error(self.evaluator, self.arrangements, backend)
        return replace(self, uses_cpu_fallback=error is not None)

    def _should_select_columns(self, tests: np.ndarray) -> bool:
        return self.is_columnwise and 2 * len(tests) <= len(self.names)

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        fraction = len(tests) / len(self.names) if self._should_select_columns(tests) else 1.0
        row_bytes = 32 * len(self.arrangements.labels)
        size = fraction * self.draw_bytes + row_bytes
        nanoseconds = fraction * estimate_draw_nanoseconds(self.evaluator) + row_bytes / 6
        host_bytes = row_bytes if self.key is None else 8
        return Cost(nanoseconds, size, size if self.uses_cpu_fallback else host_bytes)

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        if self.key is None:
            ranks = range(draws.start + 1, draws.stop + 1)
            labels = self.arrangements.enumerate_range(backend, ranks)
        else:
            labels = self.arrangements.draw_random(backend, self.key, draws)
        if self._should_select_columns(tests):
            return [self.evaluator.compute_statistics(backend, labels, tests)]
        values = self.evaluator.compute_statistics(backend, labels)
        return [values if len(tests) == len(values) else values[backend.xp.asarray(tests)]]

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        backend = CPU if self.uses_cpu_fallback else backend
        xp = backend.xp
        (values,) = self.sample_statistics(backend, tests, draws)
        if (has_nan := to_host(xp.isnan(values).any(axis=1))).any():
            raise InputError(
                f"statistic returned NaN for permuted labels in {has_nan.sum():,} of "
                f"{len(self.names):,} tests ({format_examples(self.names[tests[has_nan]])}), "
                "whose observed statistics are not NaN.",
                hint="Return -xp.inf where such a draw is least extreme, or xp.inf where it is "
                "most extreme.",
            )
        counts = to_host((values >= xp.asarray(self.threshold[0, tests, None])).sum(axis=1))
        if self.scale is None:
            return BlockCounts(counts[None])
        maxima = self.scale.compute_scores(values, tests).max(axis=0)
        return BlockCounts(counts[None], to_host(maxima))

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        raise NotImplementedError("A custom statistic has no asymptotic distribution.")
