"""Fisher's z test of partial correlations."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from gpudep.networks.correlation import SINGULAR, compute_correlations
from gpudep.networks.evidence.interface import NONE, Criterion, Evidence, Outcomes
from gpudep.networks.tails import compute_point_mass_weights, correct_z
from gpudep.results.outcome import MIN_PVALUE
from gpudep.runtime.jit import kernel
from gpudep.runtime.threads import map_ranges

_VALUES_PER_CHUNK = 2**18


class GaussianEvidence(Evidence):
    """The strength is |z|, or under a threshold the absolute partial correlation.

    A test uses the rows that are complete for it. Mixing correlations from different rows
    would be quicker, but their errors would not cancel and the p-values would be too small.
    """

    def __init__(self, scores: np.ndarray, measure: str, criterion: Criterion) -> None:
        alpha = criterion.alpha
        cutoff = criterion.threshold if alpha is None else -NormalDist().inv_cdf(alpha / 2)
        super().__init__(len(scores), cutoff or 0, criterion.max_order)
        self.scores = scores
        self.measure = measure
        self._calibrated = alpha is not None
        self.matrix = compute_correlations(scores, measure)
        self.tail_weights = compute_point_mass_weights(scores)
        self._has_missing = np.append(np.isnan(scores).any(axis=1), False)  # The last is for NONE.

    def compute_outcomes(self, tests: np.ndarray) -> Outcomes:
        from scipy.special import erfc

        partial, z, n = self._compute_fisher_z(tests)
        pvalue = np.maximum(erfc(z / math.sqrt(2)), MIN_PVALUE)
        return Outcomes(self._as_strength(partial, z), partial, pvalue, n)

    def get_outcomes(self, tests: np.ndarray) -> Outcomes:
        # On complete data a test costs less than a look-up.
        return (
            super().get_outcomes(tests) if self._has_missing.any() else self.compute_outcomes(tests)
        )

    def compute_weights(self) -> np.ndarray:
        return abs(super().compute_weights() if self._has_missing.any() else self.matrix)

    def _get_strength(self, tests: np.ndarray) -> np.ndarray:
        if self._has_missing.any():
            return super()._get_strength(tests)
        return self._as_strength(*self._compute_fisher_z(tests)[:2])

    def _as_strength(self, partial: np.ndarray, z: np.ndarray) -> np.ndarray:
        return z if self._calibrated else abs(partial)

    def _compute_fisher_z(self, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tests = np.ascontiguousarray(tests, np.int32)
        partial, eliminated = np.empty(len(tests)), np.empty(len(tests))
        n = np.full(len(tests), self.scores.shape[1])

        def fill_range(start: int, stop: int) -> None:
            chunk = tests[start:stop]
            _compute_partials(
                self.matrix, chunk, chunk, partial[start:stop], eliminated[start:stop]
            )

        map_ranges(fill_range, len(tests), 4 * tests.shape[1] ** 2)
        if self._has_missing.any():
            incomplete = np.flatnonzero(self._has_missing[tests].any(axis=1))
            step = max(1, _VALUES_PER_CHUNK // (tests.shape[1] * self.scores.shape[1]))
            for start in range(0, len(incomplete), step):
                rows = incomplete[start : start + step]
                partial[rows], eliminated[rows], n[rows] = self._test_complete_rows(tests[rows])
        with np.errstate(divide="ignore", invalid="ignore"):
            freedom = np.where(n > eliminated + 3, n - eliminated - 3, np.nan)
            z = np.arctanh(abs(partial)) * np.sqrt(freedom)
            if self.tail_weights.any():
                z = correct_z(z, np.sqrt(self.tail_weights[tests[:, :2]].prod(axis=1) / n))
        return partial, z, n

    def _test_complete_rows(self, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.scores[np.where(tests == NONE, tests[:, :1], tests)]
        complete = ~np.isnan(scores).any(axis=1, keepdims=True)
        matrices = compute_correlations(scores, self.measure, complete).reshape(-1, tests.shape[1])
        rows = np.arange(tests.size, dtype=np.int32).reshape(tests.shape)
        columns = np.where(tests == NONE, NONE, rows[0])
        partial, eliminated = np.empty(len(tests)), np.empty(len(tests))
        _compute_partials(matrices, rows, columns, partial, eliminated)
        return partial, eliminated, complete.sum(axis=(1, 2))


@kernel
def _compute_partials(matrix: Any, rows: Any, columns: Any, partial: Any, eliminated: Any) -> None:
    """Compute partial correlations. Test t reads `matrix[rows[t, i], columns[t, j]]`.

    Given variables are eliminated one at a time, and counted in `eliminated`; one that the others
    determine is skipped. The result is NaN if they determine either of the pair.
    """
    width = rows.shape[1]
    block = np.empty((width, width))
    for t in range(len(rows)):
        for i in range(width):
            for j in range(i + 1):
                unused = columns[t, i] == NONE or columns[t, j] == NONE
                block[i, j] = 0.0 if unused else matrix[rows[t, i], columns[t, j]]
        eliminated[t] = 0
        for last in range(width - 1, 1, -1):
            if block[last, last] > SINGULAR:
                eliminated[t] += 1
                inverse = 1 / block[last, last]
                for i in range(last):
                    for j in range(i + 1):
                        block[i, j] -= block[last, i] * block[last, j] * inverse
        partial[t] = np.nan
        if block[0, 0] > SINGULAR and block[1, 1] > SINGULAR:
            partial[t] = min(max(block[1, 0] / math.sqrt(block[0, 0] * block[1, 1]), -1.0), 1.0)
