"""Tests of conditional independence among nominal, ordinal and numeric variables."""

import math
from collections.abc import Sequence

import numpy as np

from gpudep.networks.evidence.interface import NONE, Criterion, Evidence, Outcomes
from gpudep.networks.features import build_features, compute_residuals
from gpudep.networks.kinds import Kind
from gpudep.results.outcome import MIN_PVALUE
from gpudep.runtime.threads import check_cancelled

_MIN_VARIANCE = 1e-8  # Of a residual, as a fraction. Below it, the given variables determine it.


class MixedEvidence(Evidence):
    """Pillai's trace between the residuals of a pair's features, given the other variables.

    The statistic is the root mean square of the canonical correlations, signed if each variable
    has one feature. The strength is -log p, or under a threshold the absolute statistic. A test
    uses the rows that are complete for it.
    """

    def __init__(self, values: np.ndarray, kinds: Sequence[Kind], criterion: Criterion) -> None:
        alpha = criterion.alpha
        cutoff = criterion.threshold if alpha is None else -math.log(alpha)
        super().__init__(len(values), cutoff or -math.inf, criterion.max_order)
        self._by_threshold = bool(criterion.threshold)
        self._is_known = ~np.isnan(values)
        self._features = [
            build_features(row, kind, flexible=True)
            for row, kind in zip(values, kinds, strict=True)
        ]
        self._tested_features = [
            features if kind == Kind.NOMINAL else features[:1]
            for features, kind in zip(self._features, kinds, strict=True)
        ]

    def compute_outcomes(self, tests: np.ndarray) -> Outcomes:
        from scipy.special import chdtrc

        results = [self._run_test(test[test != NONE]) for test in tests]
        statistic, chi2, df, n = np.array(results).reshape(-1, 4).T
        pvalue = np.maximum(chdtrc(df, chi2), MIN_PVALUE)
        # Beyond the smallest p-value, χ² still orders the tests.
        strength = np.where(pvalue == MIN_PVALUE, chi2, 0) - np.log(pvalue)
        return Outcomes(abs(statistic) if self._by_threshold else strength, statistic, pvalue, n)

    def compute_weights(self) -> np.ndarray:
        return abs(super().compute_weights())

    def _run_test(self, test: np.ndarray) -> tuple[float, float, float, int]:
        """Return the statistic, its χ², the degrees of freedom and the number of rows."""
        check_cancelled()
        rows = self._is_known[test].all(axis=0)
        n = int(rows.sum())
        given = np.vstack([np.empty((0, len(rows))), *(self._features[v] for v in test[2:])])
        given = given.compress(rows, axis=1)
        if n <= len(given) + 3:
            return math.nan, math.nan, math.nan, n
        first, second = (
            _whiten_rows(compute_residuals(self._tested_features[v].compress(rows, axis=1), given))
            for v in test[:2]
        )
        df = len(first) * len(second)
        if df == 0:
            return math.nan, math.nan, math.nan, n
        correlations = first @ second.T / n
        trace = (correlations**2).sum()
        # Unequal variances, and chance overlaps of rare levels, raise the null mean of the trace.
        inflation = max(1.0, (first**2).sum(axis=0) @ (second**2).sum(axis=0) / (n * df))
        statistic = math.sqrt(trace / min(correlations.shape))
        chi2 = (n - len(given) - 1) * trace / inflation
        return correlations.item() if df == 1 else statistic, chi2, df, n


def _whiten_rows(residuals: np.ndarray) -> np.ndarray:
    """Return uncorrelated rows of variance 1 with the same span."""
    variances, vectors = np.linalg.eigh(residuals @ residuals.T / residuals.shape[1])
    kept = variances > _MIN_VARIANCE
    return (vectors[:, kept] / np.sqrt(variances[kept])).T @ residuals
