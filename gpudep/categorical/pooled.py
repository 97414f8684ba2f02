"""Tests whose statistic is a function of the table pooled over strata: CMH and partial dCor.

Labels move within strata. Both statistics are then a squared distance of the pooled table from a
fixed centre, up to an affine map.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.categorical.cells import Cells
from gpudep.categorical.distance import Distance, move_pooled
from gpudep.categorical.exact import (
    Distribution,
    convolve_distributions,
    enumerate_with_pruning,
    list_strata,
)
from gpudep.categorical.mcmc import split_tables
from gpudep.categorical.measures import Measure
from gpudep.categorical.pooled_moments import compute_pooled_moments
from gpudep.categorical.tables import Tables
from gpudep.resampling.batch import Batch, Cost
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.device_arrays import Array


def subtract_tolerance(value: Any, squares: Any, slope: float) -> Any:
    """Return the threshold of the statistic `value`, of which `squares` is the squared distance."""
    return value - 1e-10 * (squares + slope) - 1e-15 * abs(value)


class Pooled(Batch):
    distance: Distance

    def __init__(self, cells: Cells, seed: int) -> None:
        self.shape = height, width = int(cells.heights[0]), int(cells.widths[0])
        limits.POOLED_CELLS.check(height * width)
        self.strata = Tables(cells, Measure.from_name("chi2"), seed)
        self.margins, summary = self.strata.margins, self.strata.summary
        self.offsets = summary.row_level * width, summary.column_level

        moments = compute_pooled_moments(cells, summary, np.zeros(1, np.int64))
        self.full_table, self.observed, self.expected, self.covariance = (m[0] for m in moments)

    def set_statistic(
        self, center: np.ndarray, axes: np.ndarray, slope: float, value: float | None
    ) -> None:
        """Define the statistic, given its observed `value` if it has an offset."""
        distance = Distance(*self.offsets, center, axes, slope, 0.0)
        squares = float(distance.compute_statistic(self.observed))
        value = squares if value is None else value
        self.distance = distance._replace(offset=value - squares)
        varies = len(self.margins.size) and slope > 0
        threshold = subtract_tolerance(value, squares, slope)
        self.threshold = np.array([[threshold if varies else np.nan]])
        self.columns = {"statistic": np.array([value]), "n": self.strata.summary.n}
        self.columns["note"] = self.strata.columns["note"]

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        nanoseconds = self.strata.nanoseconds[0] + self.distance.axes.size / 20 + len(self.observed)
        return Cost(nanoseconds, 28 * len(self.observed))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        tables = backend.sample_null_tables(self.margins, *self.offsets, len(self.observed), draws)
        return [self.distance.compute_statistic(tables, backend.xp)[None]]

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        """The free cells of a pooled table are the digits of one number, and numbers add."""
        observed = self.observed.reshape(self.shape)
        row_totals, column_totals = observed.sum(axis=1), observed.sum(axis=0)
        bases = np.minimum.outer(row_totals, column_totals)[:-1, :-1] + 1
        if np.log2(bases).sum() > 52:
            return None
        digits = np.zeros(self.shape)
        digits[:-1, :-1] = (np.cumprod(bases) / bases.ravel()).reshape(bases.shape)

        def get_radixes(rows: slice, columns: slice) -> np.ndarray:
            return digits.ravel()[np.add.outer(self.offsets[0][rows], self.offsets[1][columns])]

        def compute_pvalue(strata: list[Distribution]) -> float | None:
            if (pooled := convolve_distributions(strata, max_arrangements, tolerance=0.0)) is None:
                return None
            pvalue = 0.0
            count = len(pooled.values)
            for chunk in np.array_split(np.arange(count), count // 2**16 + 1):
                tables = np.zeros((len(chunk), *self.shape))
                tables[:, :-1, :-1] = pooled.values[chunk, None, None] // digits[:-1, :-1] % bases
                tables[:, :, -1] = row_totals - tables.sum(axis=2)
                tables[:, -1] = column_totals - tables[:, :-1].sum(axis=1)
                statistics = self.distance.compute_statistic(tables.reshape(len(chunk), -1))
                pvalue += pooled.probabilities[chunk][statistics >= self.threshold[0, 0]].sum()
            return pvalue

        return enumerate_with_pruning(
            lambda depth: list_strata(self.margins, 0, depth, max_arrangements, get_radixes),
            compute_pvalue,
        )

    def estimate_tail(self, test: int, component: int) -> Tail | None:
        threshold, scratch_size = self.threshold[0, 0], 3 * self.distance.axes.shape[1]
        return split_tables(self.margins, self.distance, threshold, move_pooled, scratch_size)
