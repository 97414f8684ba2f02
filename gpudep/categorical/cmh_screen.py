"""The Cochran-Mantel-Haenszel tests of a screen, as one batch."""

from collections.abc import Sequence

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.types import Projections
from gpudep.categorical.cells import Cells, select_table
from gpudep.categorical.cmh import Cmh
from gpudep.categorical.measures import Measure
from gpudep.categorical.pooled import subtract_tolerance
from gpudep.categorical.pooled_moments import compute_pooled_moments, compute_whitening_axes
from gpudep.categorical.pooled_sums import MAX_GRID_CELLS, sum_pooled_tail
from gpudep.categorical.tables import Tables
from gpudep.resampling.batch import NO_EARLY_EXIT, Batch, BlockCounts, Cost
from gpudep.resampling.tails.asymptotic import compute_chi2_tail
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import CONSTANT_STATISTIC, NOT_TESTABLE, add_note
from gpudep.runtime.device_arrays import Array

CMH_NOTE = "CMH statistic, as the strata are small"
TOO_MANY_LEVELS = f"{NOT_TESTABLE}: too many levels for strata this small"

_MAX_COVARIANCE_SIZE = 2**20  # elements, of the tests that are decomposed together
_GRID_EXIT_DRAWS = 512


class CmhTests(Batch):
    draws_step = Tables.draws_step

    def __init__(self, cells: Cells, seed: int) -> None:
        self.cells = cells
        self.seed = seed
        self.strata = strata = Tables(cells, Measure.from_name("chi2"), seed)
        self.cell_counts = cells.heights * cells.widths
        is_too_large = self.cell_counts > limits.POOLED_CELLS.maximum
        varies = ~np.isnan(strata.threshold[0]) & ~is_too_large
        statistic = np.where(is_too_large, np.nan, 0.0)
        df = np.where(is_too_large, strata.columns["df"], 0)
        self._fit_projections(np.flatnonzero(varies), statistic, df)

        note = strata.columns["note"]
        note[is_too_large] = TOO_MANY_LEVELS
        # If no two strata share a direction, the statistic is a sum of their χ² values.
        is_constant = varies & (df == strata.columns["df"])
        is_constant &= strata.sum_by_test(~strata.find_constant_strata()) == 0
        is_testable = varies & ~is_constant
        add_note(note, is_constant, CONSTANT_STATISTIC)
        add_note(note, is_testable, CMH_NOTE)
        threshold = subtract_tolerance(statistic, statistic, 1.0)
        self.threshold = np.where(is_testable, threshold, np.nan)[None]
        self.columns = {"statistic": statistic, "n": strata.summary.n, "note": note, "df": df}

    def _fit_projections(self, tests: np.ndarray, statistic: np.ndarray, df: np.ndarray) -> None:
        """Set `projections` and `constant_counts`, and fill `statistic` and `df` at `tests`."""
        cells, summary = self.cells, self.strata.summary
        sizes = np.zeros(len(df), np.int64)
        sizes[tests] = self.cell_counts[tests]
        first_cell = np.concatenate([[0], np.cumsum(sizes)])
        center = np.empty(first_cell[-1])
        self.constant_counts = np.empty(first_cell[-1])  # of the strata that no permutation changes
        axes = [np.empty(0)] * len(df)
        for group in self._group_by_shape(tests):
            moments = compute_pooled_moments(cells, summary, group)
            group_axes, is_free = compute_whitening_axes(moments.covariance)
            residuals = (moments.observed - moments.expected)[:, None, :]
            projections = np.multiply(group_axes, residuals, order="C").sum(axis=2)
            statistic[group] = (is_free * projections**2).sum(axis=1)
            df[group] = is_free.sum(axis=1)
            indices = first_cell[group, None] + np.arange(sizes[group[0]])
            center[indices] = moments.expected
            self.constant_counts[indices] = moments.full_table - moments.observed
            for test, test_axes, mask in zip(group, group_axes, is_free, strict=True):
                axes[test] = test_axes[mask].ravel()
        widths = cells.widths[self.strata.test_of_stratum]
        row_offsets = summary.row_level * np.repeat(widths, np.diff(summary.margins.first_row))
        first_axis = np.concatenate([[0], np.cumsum(sizes * df)])
        self.projections = Projections(
            row_offsets, summary.column_level, first_cell, center, first_axis, np.concatenate(axes)
        )

    def _group_by_shape(self, tests: np.ndarray) -> list[np.ndarray]:
        shapes = self.cells.heights[tests] << 32 | self.cells.widths[tests]
        groups = []
        for shape in np.unique(shapes):
            group = tests[shapes == shape]
            size = max(1, _MAX_COVARIANCE_SIZE // self.cell_counts[group[0]] ** 2)
            groups += np.split(group, range(size, len(group), size))
        return groups

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        products = self.cell_counts[tests] @ self.columns["df"][tests]
        return Cost(self.strata.nanoseconds[tests].sum() + products, 9 * len(tests))

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        counts = backend.count_pooled_exceedances(
            self.strata.margins, self.projections, self.threshold[0, tests], tests, draws
        )
        return BlockCounts(counts[None])

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        rows = [
            self._make_single_test(t).sample_statistics(backend, tests, draws)[0] for t in tests
        ]
        return [backend.xp.concatenate(rows)]

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        return compute_chi2_tail(self.columns["statistic"], self.columns["df"])[None]

    def choose_exit_draws(self) -> np.ndarray:
        return np.where(self.cell_counts <= MAX_GRID_CELLS, _GRID_EXIT_DRAWS, NO_EARLY_EXIT)

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        tail = None
        if self.cell_counts[test] <= MAX_GRID_CELLS:
            shape = self.cells.heights[test], self.cells.widths[test]
            summary, threshold = self.strata.summary, self.threshold[0, test]
            tail = sum_pooled_tail(summary, self.projections, test, shape, threshold)
        return tail or self._make_single_test(test).enumerate_tail(0, component, max_arrangements)

    def estimate_tail(self, test: int, component: int) -> Tail | None:
        return self._make_single_test(test).estimate_tail(0, component)

    def _make_single_test(self, test: int) -> Cmh:
        return Cmh(select_table(self.cells, test), self.seed)
