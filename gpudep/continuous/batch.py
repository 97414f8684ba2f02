"""The resampling batch of a test that permutes one numeric variable against the others."""

from collections.abc import Sequence

import numpy as np

from gpudep.backends.host.distance_products import estimate_product_nanoseconds
from gpudep.backends.protocol import Backend
from gpudep.backends.types import SortedDistances
from gpudep.continuous.exact import enumerate_tail
from gpudep.continuous.mcmc import estimate_by_swaps
from gpudep.continuous.sample import NumericSample
from gpudep.continuous.statistic import Statistic, build_statistic
from gpudep.resampling.batch import AUTO_ENUMERATION_LIMIT, Batch, BlockCounts, Cost, TailRecorder
from gpudep.resampling.tails.asymptotic import compute_chi2_tail
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.permutations import Design
from gpudep.runtime.seeds import derive_key

_NOMINAL_NANOSECONDS = 300  # A slower permutation counts as several against the limit.
_PAIRING_STREAM = "pairings"  # Hashed into the RNG key: changing it changes seeded results.
# A draw of vectors takes O(n log n), and one of matrices O(n²), as does a move of either.
_VECTOR_EXIT_DRAWS = 32_768
_MATRIX_EXIT_DRAWS = 2048


def compute_asymptotic_tail(products: np.ndarray, totals: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Refer the sum over strata, the last axis, of n V²ₙ / S₂ to χ² with a degree for each."""
    varies = totals > 0
    df = varies.sum(axis=-1)
    # A ratio's null mean is n / (n - 1), and that bias would accumulate over small strata.
    ratios = products * n**2 * (n - (df[..., None] > 1)) / np.where(varies, totals, np.inf)
    return compute_chi2_tail(ratios.sum(axis=-1), df)


class DistanceBatch(Batch):
    """Permutes the sample's first variable within `cells`, which are strata or subsets of them.

    `threshold` is in units of 2**`statistic.exponent`, so draws neither overflow nor underflow.
    """

    draws_step = 32  # Draws share each row of the fixed distances, and on a GPU they fill a warp.

    def __init__(
        self, sample: NumericSample, statistic: Statistic, cells: np.ndarray, seed: int
    ) -> None:
        self.sample = sample
        self.statistic = statistic
        self.key = derive_key(seed, _PAIRING_STREAM)
        self.design = Design(statistic.permuted.indices, cells, 1)
        self.nanoseconds = len(statistic.fixed) * estimate_product_nanoseconds(
            statistic.permuted.distances
        )
        products = statistic.compute_observed()
        threshold = statistic.compute_threshold(products) if statistic.weight.any() else np.nan
        self.threshold = np.array([[threshold]])
        value = statistic.compute_value(products)
        self.columns = {"statistic": np.array([value]), "n": sample.bounds[-1:]}

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        host_bytes = 40 * len(self.sample.bounds)
        return Cost(self.nanoseconds, 16 * len(self.design.order) + host_bytes, host_bytes)

    def _compute_draws(self, backend: Backend, draws: range) -> np.ndarray:
        right = self.statistic.permuted.distances, self.design, int(self.key), draws
        terms = self.statistic.fixed
        products = [
            c * backend.compute_distance_products(left.distances, *right) for c, left in terms
        ]
        return self.statistic.pool_strata(sum(products[1:], products[0]))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[np.ndarray]:
        return [np.ldexp(self._compute_draws(backend, draws), self.statistic.exponent)[None]]

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        return BlockCounts(
            (self._compute_draws(backend, draws) >= self.threshold).sum(axis=1, keepdims=True)
        )

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        biased = build_statistic(self.sample, "dcor")
        totals = biased.permuted.total * biased.fixed[0][1].total
        sizes = np.diff(self.sample.bounds).astype(float)
        return compute_asymptotic_tail(biased.compute_observed(), totals, sizes).reshape(1, 1)

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        limit = max_arrangements * min(1.0, _NOMINAL_NANOSECONDS / self.nanoseconds)
        cells = self.design.bounds
        return enumerate_tail(self.sample, self.statistic, cells, self.threshold[0, 0], limit)

    def choose_exit_draws(self) -> int:
        is_sorted = isinstance(self.statistic.permuted.distances, SortedDistances)
        return _VECTOR_EXIT_DRAWS if is_sorted else _MATRIX_EXIT_DRAWS

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        tail = self.enumerate_tail(0, 0, AUTO_ENUMERATION_LIMIT) or estimate_by_swaps(
            backend, self.statistic, self.design, self.threshold[0, 0], self.key
        )
        record(keys, [tail])
