"""The statistics and the resampling batch of many pairs of numeric columns."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.types import DistancePairs
from gpudep.continuous.batch import DistanceBatch, compute_asymptotic_tail
from gpudep.continuous.columns import NumericColumns
from gpudep.continuous.moment_bound import compute_pvalue_bounds
from gpudep.continuous.statistic import OVERFLOW_MESSAGE, build_statistic, compute_weights
from gpudep.continuous.variables import compute_norms
from gpudep.errors import InputError
from gpudep.resampling.batch import NO_EARLY_EXIT, Batch, BlockCounts, Cost, TailRecorder
from gpudep.resampling.runner import SCREEN_FIRST_CHECK
from gpudep.resampling.stopping import Plan
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import CONSTANT_STATISTIC, add_note, make_blank_notes
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.seeds import derive_key

_PAIR_STREAM = "sorted pairings"  # Hashed into the RNG key: changing it changes seeded results.
# Bounds the rounding error of a draw's uncompensated dot product, relative to the raw norms.
_RELATIVE_ERROR = 1e-12


def estimate_draw_nanoseconds(row_count: int, pair_count: int, group_count: int) -> float:
    return row_count * (10 * group_count + 0.1 * pair_count)


class PairStatistics:
    """The observed statistics of `pairs` of columns. Arrays by stratum are (pairs, strata)."""

    def __init__(self, table: NumericColumns, pairs: np.ndarray, measure: str) -> None:
        unbiased = measure.startswith("u_")
        self.root = not unbiased
        self.variables, self.members = table.centre_pairs(pairs, unbiased)
        sizes = np.diff(self.variables.distances.bounds)
        raw_norm, norm = compute_norms(self.variables.moments, sizes, unbiased)
        self.sizes = sizes[self.members[:, 0]].astype(float)
        self.error = _RELATIVE_ERROR * self.multiply_members(raw_norm)
        units = self.variables.exponent[self.members].sum(axis=1)
        norms = self.multiply_members(norm)
        self.weight, exponent = compute_weights(measure, self.sizes, norms, units)
        self.products = self.variables.compute_products(self.members)
        with np.errstate(over="ignore"):
            values = np.ldexp(self.pool_strata(self.products), exponent)
        if np.isinf(values).any():
            raise InputError(OVERFLOW_MESSAGE)
        self.values = np.clip(values, -1, 1) if "dcor" in measure else values
        self.values[~self.sizes.any(axis=1)] = np.nan

    def multiply_members(self, by_variable: np.ndarray) -> np.ndarray:
        return by_variable[self.members[:, 0]] * by_variable[self.members[:, 1]]

    def pool_strata(self, products: np.ndarray) -> np.ndarray:
        values = np.sqrt(np.maximum(products, 0.0)) if self.root else products
        return (self.weight * values).sum(axis=1)

    def compute_bounds(self, threshold: np.ndarray) -> np.ndarray:
        """Return upper bounds on the p-values. There are none for the unbiased measures."""
        if not self.root:
            return np.ones(len(threshold))
        distances = self.variables.distances
        first = np.minimum(distances.bounds[:, :-1], distances.floats.shape[1] - 1)
        last = distances.bounds[:, 1:] - 1
        low, high = (np.take_along_axis(distances.floats, each, axis=1) for each in (first, last))
        n = np.maximum(self.sizes, 2)
        mean = self.multiply_members(self.variables.moments[0]) / (n * n * (n - 1))
        area = 4 * self.multiply_members(abs(high - low))
        return compute_pvalue_bounds(threshold, self.weight, mean, area)


class PairBatch(Batch):
    """The second column of each pair is permuted, with a key from that column's own values."""

    draws_step = 64

    def __init__(
        self, table: NumericColumns, pairs: np.ndarray, measure: str, plan: Plan, seed: int
    ) -> None:
        self._table = table
        self._measure = measure
        self._plan = plan
        self._statistics = statistics = PairStatistics(table, pairs, measure)
        self._keys = statistics.variables.digests ^ derive_key(seed, _PAIR_STREAM)
        is_testable = statistics.weight.any(axis=1)
        threshold = statistics.pool_strata(statistics.products - statistics.error)
        self.threshold = np.where(is_testable, threshold, np.nan)[None]
        note = make_blank_notes(len(pairs))
        add_note(note, ~is_testable, CONSTANT_STATISTIC)
        row_counts = statistics.sizes.sum(axis=1).astype(np.int64)
        self.columns = {"statistic": statistics.values, "n": row_counts, "note": note}
        self.columns["pair"] = pairs

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        row_count = self._table.values.shape[1]
        group_count = int(np.count_nonzero(np.bincount(self._statistics.members[tests, 1])))
        nanoseconds = estimate_draw_nanoseconds(row_count, len(tests), group_count)
        return Cost(nanoseconds, 9 * len(tests) + 24 * row_count)

    def _compute_draws(
        self, backend: Backend, tests: np.ndarray, draws: range, only_counts: bool
    ) -> np.ndarray:
        statistics = self._statistics
        order = np.argsort(statistics.members[tests, 1], kind="stable")
        grouped = tests[order]
        fixed, permuted = statistics.members[grouped].T.copy()
        weight = statistics.weight[grouped]
        pairs = DistancePairs(fixed, permuted, self._keys, weight, statistics.root)
        thresholds = self.threshold[0, grouped] if only_counts else None
        distances = statistics.variables.distances
        result = backend.compute_distance_statistics(distances, pairs, draws, thresholds)
        return backend.to_host(result)[np.argsort(order)]

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        return [self._compute_draws(backend, tests, draws, only_counts=False)]

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        return BlockCounts(self._compute_draws(backend, tests, draws, only_counts=True)[None])

    @cached_property
    def _bounds(self) -> np.ndarray:
        return self._statistics.compute_bounds(self.threshold[0])

    def choose_exit_draws(self) -> np.ndarray:
        is_beyond_draws = self._bounds * (1 + self._plan.n_resamples) <= 1
        return np.where(is_beyond_draws, SCREEN_FIRST_CHECK, NO_EARLY_EXIT)

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        bounds = self._bounds[keys[:, 1]].tolist()
        record(keys, [Tail(bound, "moment bound", np.nan, is_bound=True) for bound in bounds])

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        sample = self._table.extract_sample(self.columns["pair"][test])
        batch = DistanceBatch(sample, build_statistic(sample, self._measure), sample.bounds, 0)
        return batch.enumerate_tail(0, 0, max_arrangements)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        statistics = self._statistics
        if not statistics.root:
            statistics = PairStatistics(self._table, self.columns["pair"], "dcor")
        totals = statistics.multiply_members(statistics.variables.moments[0])
        return compute_asymptotic_tail(statistics.products, totals, statistics.sizes)[None]
