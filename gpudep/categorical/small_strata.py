"""Matched sets and other strata too small for a measure of dependence within each.

A measure has no sign. In a matched pair it is the same whichever member is exposed, and in a set
with one case it only tells how rare that case's level is. The Cochran-Mantel-Haenszel statistic
adds up signed deviations over the strata, so the default tests use it for such designs.
"""

from collections.abc import Sequence

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.categorical.cells import Cells, select_table
from gpudep.categorical.cmh import Cmh
from gpudep.categorical.cmh_screen import CMH_NOTE, TOO_MANY_LEVELS, CmhTests
from gpudep.categorical.measures import Measure
from gpudep.categorical.tables import Tables, make_test_tables
from gpudep.inputs.labels import Labels
from gpudep.resampling.batch import Batch, Cost, TailRecorder
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import add_note
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.threads import map_parallel

CMH_REVISION = "small strata use the CMH statistic"

_MAX_SMALL_SIZE = 3
_MAX_MATCHED_SIZE = 21  # one case and 20 controls
_MAX_ASSUMED_MATCHED_SIZE = 5  # where no variable is known to be the target


def can_use_cmh(measure: Measure) -> bool:
    """Only the default measures are replaced."""
    return measure.name in ("dcor", "dcov") and measure.combine == "mean"


def is_mostly_small(sizes: np.ndarray, majorities: np.ndarray) -> np.ndarray:
    """Return whether small strata hold most rows of those in which a variable varies.

    The last axis is the strata. `majorities` counts the rows of each one's most frequent level.
    """
    varies = majorities < sizes
    is_matched = (majorities == sizes - 1) & (sizes <= _MAX_MATCHED_SIZE)
    is_small = varies & ((sizes <= _MAX_SMALL_SIZE) | is_matched)
    is_majority = 2 * (sizes * is_small).sum(axis=-1) > (sizes * varies).sum(axis=-1)
    return is_majority & (is_small.sum(axis=-1) > 1)


def has_small_strata(strata: Labels, variable: Labels | None = None) -> bool:
    """`is_mostly_small` for rows. Without `variable`, the sizes of the strata decide."""
    if strata.levels < 2:
        return False
    is_used = strata.codes >= 0
    codes = strata.codes[is_used].astype(np.int64)
    sizes = np.bincount(codes, minlength=strata.levels)
    majorities = np.minimum(sizes, 1)
    if variable is None:
        majorities = np.where(
            (sizes > 1) & (sizes <= _MAX_ASSUMED_MATCHED_SIZE), sizes - 1, majorities
        )
    elif sizes.min(where=sizes > 1, initial=2**31) <= _MAX_MATCHED_SIZE:
        cells = codes * variable.levels + variable.codes[is_used]
        cells, counts = np.unique(cells, return_counts=True)
        np.maximum.at(majorities, cells // variable.levels, counts)
    return bool(is_mostly_small(sizes, majorities))


def count_isolated_rows(strata: Labels) -> int:
    """Count the rows that are alone in their stratum, which no permutation moves."""
    return int(np.count_nonzero(np.bincount(strata.codes[strata.codes >= 0]) == 1))


def make_cmh_batch(cells: Cells, seed: int) -> Batch:
    """Return the CMH test of one table, which replaces a default measure."""
    if cells.heights[0] * cells.widths[0] > limits.POOLED_CELLS.maximum:
        tables = Tables(cells, Measure.from_name("chi2"), seed)
        tables.threshold[:] = tables.statistic[:] = np.nan
        tables.columns["note"][:] = TOO_MANY_LEVELS
        return tables
    batch = Cmh(cells, seed)
    add_note(batch.columns["note"], ~np.isnan(batch.threshold[0]), CMH_NOTE)
    return batch


class SeparateTests(Batch):
    """A batch of single tests. Those marked in `uses_cmh` take CMH, and the others `measure`."""

    draws_step = Tables.draws_step

    def __init__(self, cells: Cells, uses_cmh: np.ndarray, measure: Measure, seed: int) -> None:
        tables = (select_table(cells, test) for test in range(len(uses_cmh)))
        self.batches = [
            make_cmh_batch(table, seed) if is_cmh else make_test_tables(table, measure, seed)
            for table, is_cmh in zip(tables, uses_cmh, strict=True)
        ]
        self.threshold = np.hstack([batch.threshold for batch in self.batches])
        self.columns = {
            name: np.concatenate([batch.columns[name] for batch in self.batches])
            for name in ["statistic", "n", "note"]
        }
        self._first = np.zeros(1, np.int64)
        self._costs = np.array(
            [
                batch.estimate_cost(self._first) if is_testable else Cost(0, 0)
                for batch, is_testable in zip(self.batches, self._is_testable, strict=True)
            ]
        )

    @property
    def _is_testable(self) -> np.ndarray:
        return ~np.isnan(self.threshold[0])

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        nanoseconds, byte_counts, _ = self._costs[tests].T
        return Cost(nanoseconds.sum(), byte_counts.max() + 17 * len(tests))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        rows = [
            self.batches[test].sample_statistics(backend, self._first, draws)[0] for test in tests
        ]
        return [backend.xp.concatenate(rows)]

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        return np.hstack([batch.compute_asymptotic_pvalues() for batch in self.batches])

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        return self.batches[test].enumerate_tail(0, component, max_arrangements)

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        def estimate_key(index: int) -> None:
            key = keys[index : index + 1]
            self.batches[key[0, 1]].estimate_tails(
                backend, np.zeros_like(key), lambda _, tails: record(key, tails)
            )

        map_parallel(estimate_key, range(len(keys)))


def make_screen_batch(cells: Cells, measure: Measure, seed: int, uses_cmh: bool) -> Batch:
    if uses_cmh:
        return CmhTests(cells, seed)
    tables = make_test_tables(cells, measure, seed)
    tables.is_screen = True
    return tables
