"""Max-T batches: all features share the permutations, which preserves their dependence."""

from typing import NamedTuple

import numpy as np

from gpudep import limits
from gpudep.backends.host.max_t_scores import compute_scores
from gpudep.backends.host.projections import sum_squared_projections
from gpudep.backends.protocol import Backend
from gpudep.backends.types import DRAWS_PER_SLICE, Codes, Projections
from gpudep.categorical.cells import Cells
from gpudep.categorical.cmh_screen import CmhTests
from gpudep.categorical.columns import copy_to_host
from gpudep.categorical.measures import Measure
from gpudep.categorical.moments import Moments
from gpudep.categorical.standardization import (
    fit_coefficients,
    score_thresholds,
    standardize_tables,
)
from gpudep.categorical.tables import Tables
from gpudep.inputs.labels import Labels
from gpudep.resampling.batch import BlockCounts, Cost
from gpudep.runtime.device_arrays import to_host
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design
from gpudep.runtime.seeds import derive_key
from gpudep.runtime.threads import map_ranges

_RNG_STREAM = "shuffles"  # hashed into the RNG key


class SharedDesign(NamedTuple):
    """`design` and `features` have the rows in `sort_rows_by_stratum` order."""

    design: Design
    features: Codes
    strata: Labels
    seed: int

    @property
    def key(self) -> int:
        return int(derive_key(self.seed, _RNG_STREAM))


class MaxTTables(Tables):
    draws_step = 2 * DRAWS_PER_SLICE
    is_screen = True

    def __init__(self, cells: Cells, measure: Measure, shared: SharedDesign) -> None:
        super().__init__(cells, measure, shared.seed)
        limits.SHARED_CELLS.check(shared.features.levels.max() * shared.design.n_groups)
        self.shared = shared
        self.exclude_constant_statistics()
        self.coefficients, self.columns["max_t_score"] = standardize_tables(self)
        # The design numbers only the strata that have rows.
        strata = shared.strata
        occupied = np.bincount(strata.codes + 1, minlength=strata.levels + 1)[1:] > 0
        index = self.test_of_stratum, (np.cumsum(occupied) - 1)[self.summary.stratum]
        self.weight, self.shift = np.full((2, len(self.statistic), occupied.sum()), np.nan)
        self.weight[index], self.shift[index] = self.margins.weight, self.margins.shift
        self.weight[np.isnan(self.threshold[0])] = np.nan

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        design, n = self.shared.design, self.shared.features.n
        per_feature = n * design.n_groups / 1000 + len(design.bounds)
        return Cost(2 * n + len(tests) * per_feature, n * (4 + design.n_groups / 8))

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        shuffles = backend.draw_permutations(self.shared.design, self.shared.key, draws)
        per_feature = self.weight, self.shift, self.threshold[0], self.coefficients
        exceedances, maxima = backend.screen_permutations(
            self.shared.features, shuffles, self.formula, *per_feature
        )
        return BlockCounts(exceedances[None, tests], maxima)


class MaxTCmh(CmhTests):
    """The CMH statistic, scored by its χ² limit. The tables are counted on the host."""

    def __init__(self, cells: Cells, measure: Measure, shared: SharedDesign) -> None:
        super().__init__(cells, shared.seed)
        self.shared = shared._replace(features=copy_to_host(shared.features))
        df = self.columns["df"].astype(float)
        self.coefficients = fit_coefficients(Moments(df, 2 * df, 8 * df))
        self.columns["max_t_score"] = score_thresholds(self.threshold[0], self.coefficients)

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        n = self.shared.features.n
        return Cost(n * (2 + len(tests)), 5 * n, 5 * n)

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        design, features = self.shared.design, self.shared.features
        orders = to_host(backend.draw_permutations(design, self.shared.key, draws).order)
        cell_sizes = np.diff(design.bounds)
        groups = np.repeat(np.arange(len(cell_sizes)) % design.n_groups, cell_sizes)
        exceedances = np.zeros((1, len(tests)), np.int64)
        projections = self.projections._replace(
            center=self.projections.center + self.constant_counts
        )

        def screen_range(start: int, stop: int) -> np.ndarray:
            maxima = np.full(len(draws), -np.inf)
            for index, test in enumerate(tests[start:stop], start):
                codes = features.values[test]
                complete_groups = groups[codes[design.order] >= 0]
                values = _compute_cmh(
                    codes, orders, complete_groups, design.n_groups, projections, test
                )
                exceedances[0, index] = np.count_nonzero(values >= self.threshold[0, test])
                maxima = np.maximum(maxima, compute_scores(values, self.coefficients[test, None]))
            return maxima

        maxima = map_ranges(screen_range, len(tests), features.n * len(draws))
        return BlockCounts(exceedances, np.max(maxima, axis=0))


@kernel
def _compute_cmh(
    codes: np.ndarray,
    orders: np.ndarray,
    complete_groups: np.ndarray,
    group_count: int,
    projections: Projections,
    test: int,
) -> np.ndarray:
    """In each draw, the complete rows take `complete_groups` in their shuffled order."""
    values = np.empty(len(orders))
    table = np.empty(projections.first_cell[test + 1] - projections.first_cell[test], np.int32)
    for draw in range(len(orders)):
        for cell in range(len(table)):
            table[cell] = 0
        position = np.uint64(0)
        for row in orders[draw]:
            level = codes[np.uint64(row)]
            if level >= 0:
                table[np.uint64(level * group_count + complete_groups[position])] += 1
                position += np.uint64(1)
        values[draw] = sum_squared_projections(projections, test, table)
    return values
