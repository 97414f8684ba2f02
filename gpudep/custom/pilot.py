"""Pilot draws: they check a statistic, and set its tie tolerance and its scale for max-T.

Their random key is fixed, and they ignore the observed arrangement. So a score is one function of
the arrangement for the observed labels and for every draw, and max-T on it is exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.custom.arrangements import Arrangements
from gpudep.custom.evaluation import Evaluator
from gpudep.custom.samples import list_arrays
from gpudep.errors import InputError
from gpudep.runtime.device_arrays import Array, get_array_module, to_host
from gpudep.runtime.seeds import derive_key

_PILOT_KEY = int(derive_key("pilot"))
_PROBE_DRAWS = 32
_MOMENT_DRAWS = 4096
_MAX_BLOCK_DRAWS = 256
_MIN_SKEWNESS = 0.01
_MAX_SKEWNESS = 8.0  # The cube root approximates more skewed gamma distributions badly.


class MaxTScale(NamedTuple):
    """A map of each test's statistic to an approximately standard normal score.

    It is Wilson and Hilferty's cube root of a gamma variable with the same three moments.
    """

    mean: np.ndarray
    slope: np.ndarray
    gain: np.ndarray

    def compute_scores(self, values: Array, tests: np.ndarray) -> Array:
        xp = get_array_module(values)
        mean, slope, gain = (xp.asarray(field[tests, None]) for field in self)
        return gain * (xp.cbrt(1 + slope * (values - mean)) - 1) + 1 / gain


@dataclass(frozen=True)
class Pilot:
    evaluator: Evaluator
    arrangements: Arrangements
    backend: Backend
    observed: np.ndarray
    draw_bytes: float
    epsilon: float  # of the least precise floats among the data and the statistic

    @classmethod
    def evaluate_observed(
        cls, evaluator: Evaluator, arrangements: Arrangements, backend: Backend
    ) -> "Pilot":
        labels = arrangements.labels
        observed = to_host(evaluator.compute_statistics(backend, backend.xp.array(labels[None])))[
            :, 0
        ]
        evaluator = replace(evaluator, test_count=len(observed))
        draw_bytes = evaluator.estimate_draw_bytes(backend, labels, len(observed))
        dtypes = [array.dtype for array in [observed, labels, *list_arrays(evaluator.data)]]
        is_single = any(dtype.kind == "f" and dtype.itemsize < 8 for dtype in dtypes)
        epsilon = float(np.finfo(np.float32 if is_single else np.float64).eps)
        return cls(evaluator, arrangements, backend, observed.astype(float), draw_bytes, epsilon)

    def _iter_blocks(self, draw_count: int) -> Iterator[Array]:
        capacity = self.backend.memory_budget / self.draw_bytes / 2
        step = int(np.clip(capacity, 1, _MAX_BLOCK_DRAWS))
        for start in range(0, draw_count, step):
            draws = range(start, min(draw_count, start + step))
            labels = self.arrangements.draw_random(self.backend, _PILOT_KEY, draws)
            yield self.evaluator.compute_statistics(self.backend, labels).astype(float)

    def sample_probe(self) -> np.ndarray:
        """Return the statistics of the first pilot draws, as (tests, draws)."""
        return np.hstack([to_host(block) for block in self._iter_blocks(_PROBE_DRAWS)])

    def compute_tolerance(self, probe: np.ndarray) -> np.ndarray:
        """Return the difference from each observed statistic that is attributed to rounding.

        Cancellation makes rounding errors proportional to the spread as well as to the value.
        """
        observed = _replace_nonfinite(self.observed)
        distances = abs(_replace_nonfinite(probe) - observed[:, None])
        spread = np.quantile(distances, 0.75, axis=1)
        return np.sqrt(self.epsilon) * spread + 32 * self.epsilon * abs(observed)

    def check_repeatable(self, tolerance: np.ndarray, columnwise: bool) -> None:
        """Raise unless the observed statistics recur in a block, and from a subset of columns."""
        backend = self.backend
        xp = backend.xp
        labels = self.arrangements.draw_random(backend, _PILOT_KEY, range(3))
        labels[1] = xp.asarray(self.arrangements.labels)

        def is_repeated(columns: np.ndarray | None) -> bool:
            tests = slice(None) if columns is None else columns
            values = to_host(self.evaluator.compute_statistics(backend, labels.copy(), columns))[
                :, 1
            ]
            differences = abs(_replace_nonfinite(values) - _replace_nonfinite(self.observed[tests]))
            # A minority may differ: the t statistic of a constant column is all rounding error.
            return np.mean(differences > 10 * tolerance[tests] + 1e-12) <= 0.5

        if not is_repeated(None):
            raise InputError(
                "statistic returned different values for the same labels. It must not be random, "
                "and each draw's result must depend on that row of permuted_labels only.",
                hint="Reduce permuted_labels along axis=1.",
            )
        test_count = len(self.observed)
        if columnwise and not is_repeated(np.arange(test_count // 2, test_count)):
            raise InputError(
                "columnwise=True requires that test j depends on column j of data only, but "
                "statistic returned other values for a subset of the columns."
            )

    def describe_behavior(self, probe: np.ndarray, tolerance: np.ndarray) -> tuple[Any, ...]:
        """Return a signature of the statistic's values that is stable under rounding.

        Unlike a hash of its code, it covers the closures, files and libraries that it uses.
        """
        values = _replace_nonfinite(np.column_stack([probe, self.observed]))
        increases = np.diff(values, axis=1) > tolerance[:, None]
        digits = 6 if self.epsilon < 1e-10 else 2
        magnitudes = [f"{abs(part).sum():.{digits}e}" for part in (values, values[:, -1])]
        return np.packbits(increases), *magnitudes

    def fit_scale(self, probe: np.ndarray) -> MaxTScale:
        """Fit the null moments of the finite values. A constant test gets a constant score."""
        xp = self.backend.xp
        origin = np.median(_replace_nonfinite(probe), axis=1)
        device_origin = xp.asarray(origin[:, None])
        sums = xp.zeros((4, len(origin)))
        for values in self._iter_blocks(_MOMENT_DRAWS):
            is_finite = xp.isfinite(values)
            shifted = xp.where(is_finite, values - device_origin, 0.0)
            squares = shifted * shifted
            for power, terms in enumerate([is_finite, shifted, squares, squares * shifted]):
                sums[power] += terms.sum(axis=1)
        counts, *totals = to_host(sums)
        mean, second, third = totals / np.maximum(counts, 1)
        deviation = np.sqrt(np.maximum(second - mean**2, 0))
        varies = deviation > 32 * self.epsilon * abs(origin)
        deviation[~varies] = np.inf
        skewness = (third - 3 * mean * second + 2 * mean**3) / deviation**3
        skewness = np.clip(np.nan_to_num(skewness), _MIN_SKEWNESS, _MAX_SKEWNESS)
        slope = np.maximum(skewness / (2 * deviation), np.finfo(float).tiny)
        return MaxTScale(origin + mean, slope, 6 / skewness)


def _replace_nonfinite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)
