"""Tests of conditional independence between categorical variables."""

import math
from collections.abc import Iterator

import numpy as np

from gpudep.backends.host.stratum_sums import sum_sparse_strata
from gpudep.backends.selection import Choice
from gpudep.backends.types import MAX_SUMMED_LEVELS, Codes, Kind, StratumSum
from gpudep.categorical.cells import Cells
from gpudep.categorical.measures import Measure
from gpudep.categorical.moments import compute_null_moments
from gpudep.categorical.pairs import compute_pair_matrix
from gpudep.categorical.tables import Tables
from gpudep.errors import Hint, InputError
from gpudep.inputs.labels import Labels
from gpudep.networks.evidence.conditional_cells import (
    MAX_DENSE_CELLS,
    compute_table_sizes,
    count_dense_cells,
    count_sparse_cells,
    get_max_summed_cells,
    split_by_work,
    sum_dense_strata,
)
from gpudep.networks.evidence.interface import (
    Criterion,
    Evidence,
    Outcomes,
    count_given,
    standardize_tests,
)
from gpudep.resampling.execution import run_study
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.stopping import Plan
from gpudep.resampling.study import Study
from gpudep.resampling.tails.asymptotic import compute_chi2_tail, compute_pearson3_tail
from gpudep.results.outcome import MIN_PVALUE
from gpudep.settings import get_memory_budget

_MAX_SPARSE_STRATUM_CELLS = 100  # A hashed stratum scans all its cells, for a few rows.
_COUNTED_CELLS_PER_ROW = 32  # Beyond this, sorting the rows beats clearing and scanning a table.
_WORK_PER_CHUNK = 2**18  # Rows sorted or cells scanned; amortises overhead and fits the cache.
_BYTES_PER_WORK = 1000  # Four times the real cost, to leave most of the budget to others.


class CategoricalEvidence(Evidence):
    """The strength is -log p, or under a threshold the measure itself, with χ² divided by n."""

    stratifies = True

    def __init__(
        self,
        codes: Codes,
        measure: Measure,
        criterion: Criterion,
        plan: Plan,
        seed: int,
        choice: Choice,
    ) -> None:
        alpha = criterion.alpha
        cutoff = criterion.threshold if alpha is None else -math.log(alpha)
        super().__init__(len(codes.levels), cutoff or -math.inf, criterion.max_order)
        self.codes = codes
        self.measure = measure
        self._by_threshold = bool(criterion.threshold)
        has_chi2_limit = measure.formula.kind in (Kind.PEARSON, Kind.ENTROPY)
        self._uses_sums = has_chi2_limit and plan.method == "asymptotic"
        self._plan = plan
        self._seed = seed
        self._choice = choice
        self._device_codes = codes._replace(values=choice.backend.xp.asarray(codes.values))

    def compute_outcomes(self, tests: np.ndarray) -> Outcomes:
        outcomes = np.empty((len(Outcomes._fields), len(tests)))
        sizes = compute_table_sizes(self.codes, tests)
        levels = self.codes.levels[tests[:, :2]]
        is_dense = sizes <= get_max_summed_cells(self.codes.n)
        is_summed = (levels.max(axis=1) <= MAX_SUMMED_LEVELS) & self._uses_sums
        is_summed &= is_dense | (levels.prod(axis=1) <= _MAX_SPARSE_STRATUM_CELLS)
        if len(rows := np.flatnonzero(is_summed)):
            sums = self._sum_strata(tests[rows], sizes[rows], is_dense[rows])
            outcomes[:, rows] = self._evaluate_sums(sums)
        for rows, cells in self._iter_cells(tests, sizes, np.flatnonzero(~is_summed)):
            outcomes[:, rows] = self._evaluate_cells(cells)
        outcomes[:-1, outcomes[-1] == 0] = np.nan  # No row is complete.
        return Outcomes(*outcomes)

    def compute_weights(self) -> np.ndarray:
        one_stratum = Labels(np.zeros(self.codes.n, np.int64), 1)
        return compute_pair_matrix(self._choice.backend, self.codes, one_stratum, self.measure)

    def _get_strength(self, tests: np.ndarray) -> np.ndarray:
        """Treat a single z that determines x as separating x from y, if z depends more on y.

        Otherwise x would keep all of z's neighbours, whose subsets take long to try.
        """
        strength = self.get_outcomes(tests).strength
        if len(undecided := np.flatnonzero(np.isnan(strength) & (count_given(tests) == 1))):
            x, y, z = standardize_tests(tests[undecided]).T[:3]
            # The same test with x and y exchanged avoids checking which is determined.
            swapped_tests = np.column_stack([np.r_[y, x], np.r_[z, z], np.r_[x, y]])
            dependent = self.get_outcomes(swapped_tests).strength.reshape(2, -1) >= self.cutoff
            strength[undecided[dependent.all(axis=0)]] = 0
        return strength

    def _sum_strata(self, tests: np.ndarray, sizes: np.ndarray, is_dense: np.ndarray) -> np.ndarray:
        backend, kind = self._choice.backend, self.measure.formula.kind
        sums = np.empty((len(tests), len(StratumSum)))
        sums[is_dense] = sum_dense_strata(
            backend, self._device_codes, tests[is_dense], sizes[is_dense], kind
        )
        if not is_dense.all():
            variables = np.ascontiguousarray(tests[~is_dense, ::-1])
            sums[~is_dense] = sum_sparse_strata(self.codes, variables, kind)
        return sums

    def _evaluate_sums(self, sums: np.ndarray) -> Outcomes:
        discrepancy, mean, variance, df, n = sums.T
        statistic = discrepancy = np.maximum(discrepancy, 0)
        if self.measure.formula.kind == Kind.PEARSON:
            pvalue = _compute_gamma_tail(discrepancy, mean, variance)
        else:
            statistic = discrepancy / (math.log(2) * np.maximum(n, 1))
            pvalue = compute_chi2_tail(2 * discrepancy, df)
        return self._build_outcomes(statistic, np.where(df > 0, pvalue, np.nan), df, n)

    def _iter_cells(
        self, tests: np.ndarray, sizes: np.ndarray, selected: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Cells]]:
        """Yield chunks of the `selected` rows of `tests`, with their occupied cells."""
        if len(selected) == 0:
            return
        n = self.codes.n
        is_dense = sizes[selected] <= min(max(4096, _COUNTED_CELLS_PER_ROW * n), MAX_DENSE_CELLS)
        dense, sparse = selected[is_dense], selected[~is_dense]
        max_work = min(_WORK_PER_CHUNK, get_memory_budget() // _BYTES_PER_WORK)
        work = np.minimum(sizes[dense], n) + sizes[dense] / _COUNTED_CELLS_PER_ROW
        for rows in split_by_work(dense, work, max_work):
            yield rows, count_dense_cells(self._choice.backend, self._device_codes, tests[rows])
        for rows in split_by_work(sparse, np.full(len(sparse), n), max_work):
            yield rows, count_sparse_cells(self.codes, tests[rows])

    def _evaluate_cells(self, cells: Cells) -> Outcomes:
        tables = Tables(cells, self.measure, self._seed)
        pvalue = np.full(len(tables.statistic), np.nan)
        if not self._by_threshold:
            pvalue = np.where(np.isnan(tables.threshold[0]), np.nan, self._compute_pvalues(tables))
        df = tables.columns.get("df")
        return self._build_outcomes(tables.statistic, pvalue, df, tables.summary.n)

    def _build_outcomes(
        self, statistic: np.ndarray, pvalue: np.ndarray, df: np.ndarray | None, n: np.ndarray
    ) -> Outcomes:
        """Return the outcomes of tests whose `pvalue` is NaN if no stratum is informative."""
        if self._by_threshold:
            if self.measure.name == "chi2":
                statistic = statistic / np.maximum(n, 1)
            return Outcomes(statistic, statistic, np.full(len(n), np.nan), n)
        pvalue = pvalue.clip(MIN_PVALUE, 1)
        min_pvalue = 1 / (1 + self._plan.n_resamples) if self._plan.n_resamples else MIN_PVALUE
        scale = 2 * math.log(2) * n if self.measure.formula.kind == Kind.ENTROPY else 1
        tie_breaker = _compute_tie_breaker(scale * statistic, df)
        # If z determines x, then x and y are independent given z whether or not they are adjacent.
        strength = np.where(pvalue == min_pvalue, tie_breaker, 0) - np.log(pvalue)
        return Outcomes(strength, statistic, np.where(np.isnan(pvalue), 1.0, pvalue), n)

    def _compute_pvalues(self, tables: Tables) -> np.ndarray:
        if self._plan.method != "asymptotic":
            identity = Identity("learn_network", {})
            study = Study.from_batch(tables, self._plan)
            pvalue = run_study(study, self._choice, RunOptions(rng=self._seed), identity).columns[
                "pvalue"
            ]
            if (np.isnan(pvalue) & ~np.isnan(tables.threshold[0])).any():
                raise InputError(
                    "A test has too many tables to list.",
                    hint=Hint("Use {method}.", method="sequential"),
                )
            return pvalue
        if tables.formula.kind == Kind.PEARSON:
            moments = compute_null_moments(tables.margins, Kind.PEARSON)
            mean, variance = tables.sum_by_test(moments.mean), tables.sum_by_test(moments.variance)
            return _compute_gamma_tail(tables.statistic, mean, variance)
        return tables.compute_asymptotic_pvalues()[0]


def _compute_tie_breaker(statistic: np.ndarray, df: np.ndarray | None) -> np.ndarray:
    """Rank tests tied at the minimum p-value, by Chernoff's bound on a χ² tail if it applies."""
    if df is None:
        return np.maximum(statistic, 0)
    df = np.maximum(df, 1)
    ratio = np.maximum(statistic / df, 1)
    return df / 2 * (ratio - 1 - np.log(ratio))


def _compute_gamma_tail(chi2: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return a gamma tail with the exact permutation mean and variance of χ².

    Conditioning makes tables sparse, and the χ² limit is then anti-conservative.
    """
    third = 2 * variance**2 / np.where(mean > 0, mean, 1)
    return compute_pearson3_tail(chi2 - mean, variance, third)
