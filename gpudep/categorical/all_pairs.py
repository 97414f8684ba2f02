"""The tables and statistics of all pairs of encoded columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.types import Codes
from gpudep.categorical.cells import Cells, count_cells, estimate_table_bytes
from gpudep.categorical.columns import select_rows, select_variables
from gpudep.categorical.measures import Measure
from gpudep.categorical.tables import Tables
from gpudep.inputs.labels import Labels, sort_rows_by_stratum
from gpudep.resampling.chunks import plan_chunks
from gpudep.settings import get_memory_budget

_MAX_BIT_PLANE_LEVELS = 32


@dataclass(frozen=True)
class AllPairs:
    """Pairs of narrow columns are counted on bit planes, and all others table by table."""

    codes: Codes
    strata: Labels
    measure: Measure

    @property
    def nanoseconds(self) -> float:
        return float(self.codes.levels.sum()) ** 2 * (self.codes.n / 8000 + self.strata.levels)

    @property
    def narrow(self) -> np.ndarray:
        """The columns for bit planes, sorted by level count: neighbors are counted together."""
        levels = self.codes.levels
        max_levels = _MAX_BIT_PLANE_LEVELS if self.measure.combine != "max_z" else -1
        return np.argsort(levels, kind="stable")[: np.count_nonzero(levels <= max_levels)]

    def plan_chunks(self, count: int) -> list[slice]:
        cells = float(self.codes.levels.mean() * self.codes.levels.max()) * self.strata.levels
        return plan_chunks(count, estimate_table_bytes(cells, self.codes.n))

    def count_cells(self, backend: Backend, pairs: np.ndarray) -> Cells:
        return count_cells(backend, self.codes, self.codes, pairs, self.strata)

    def compute_row_blocks(self, backend: Backend, height: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the statistics of narrow columns `start:start + height` by `start:`."""
        narrow, codes = self.narrow, self.codes
        if not np.array_equal(narrow, np.arange(len(codes.levels))):
            codes = select_variables(codes, narrow)
        rows = sort_rows_by_stratum(self.strata)
        codes = select_rows(codes, rows)
        bounds = np.flatnonzero(np.diff(self.strata.codes[rows], prepend=-1, append=-1))
        for start in range(0, len(narrow), height):
            stop = min(len(narrow), start + height)
            block = backend.compute_pair_statistics(
                codes, bounds, self.measure.formula, start, stop
            )
            yield start, backend.to_host(block)

    def compute_wide_statistics(self, backend: Backend) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the pairs with a column that is not narrow, and their statistics."""
        is_pending = np.ones(len(self.codes.levels), bool)
        for wide in np.delete(np.arange(len(is_pending)), self.narrow):
            pairs = np.column_stack(np.broadcast_arrays(np.flatnonzero(is_pending), wide))
            is_pending[wide] = False
            for chunk in self.plan_chunks(len(pairs)):
                cells = self.count_cells(backend, pairs[chunk])
                yield pairs[chunk], Tables(cells, self.measure).statistic

    def select_pairs(self, backend: Backend, min_statistic: float) -> np.ndarray:
        """Return the pairs (i, j), i < j, whose statistic is at least `min_statistic`."""
        min_statistic -= 1e-12 * abs(min_statistic)  # Rounding must not drop a tie.
        narrow, matches = self.narrow, [np.empty((0, 2), np.int64)]
        height = max(1, min(get_memory_budget() // 4, 2**26) // (9 * len(self.codes.levels)))
        for start, block in self.compute_row_blocks(backend, height) if len(narrow) else []:
            matches.append(narrow[start + np.argwhere(np.triu(block >= min_statistic, 1))])
            limits.KEPT_PAIRS.check(sum(map(len, matches)))
        for pairs, statistic in self.compute_wide_statistics(backend):
            matches.append(pairs[(statistic >= min_statistic) & (pairs[:, 0] != pairs[:, 1])])
        selected = np.sort(np.concatenate(matches), axis=1)
        return selected[np.lexsort(selected.T)]
