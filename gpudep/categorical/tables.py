"""Tests of independence in a batch of tables, as the engine sees them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpudep.backends.host.discrepancy import compute_stratum_value, get_pool_identity, pool_values
from gpudep.backends.host.margins import (
    choose_fast_samplers,
    estimate_draw_nanoseconds,
    select_tests,
)
from gpudep.backends.protocol import Backend
from gpudep.backends.types import Formula, Kind, Margins, Pooling, Sampler
from gpudep.categorical.cells import Cells
from gpudep.categorical.measures import Measure
from gpudep.categorical.moments import compute_null_moments
from gpudep.categorical.summary import summarize_cells
from gpudep.categorical.tail_methods import choose_table_exit_draws, estimate_tail_nanoseconds
from gpudep.categorical.tails import (
    TailProblems,
    compute_lower_bounds,
    enumerate_table_tail,
    estimate_table_tails,
)
from gpudep.errors import InputError
from gpudep.resampling.batch import Batch, BlockCounts, Cost, TailRecorder, split_by_duration
from gpudep.resampling.tails.asymptotic import compute_chi2_tail, compute_pearson3_tail
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import CONSTANT_STATISTIC, NOT_TESTABLE, add_note, make_blank_notes
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.logarithm import log
from gpudep.runtime.seeds import derive_key

# A draw ties with the observed table if each stratum's discrepancy D is within t (D + n), where t
# is this tolerance plus the largest rounding error for each term of a sum.
TIE_TOLERANCE = 1e-12
_ROUNDING = 2.0**-52
_TABLES_STREAM = "tables"  # hashed into the random key
# Inversion moves a probability by under 1e-6, which these draws cannot resolve. Later ones could.
_MAX_FAST_DRAWS = 2**17

_NO_VARIATION = f"{NOT_TESTABLE}: a variable does not vary, or the strata are too small"


class Tables(Batch):
    draws_step = 64  # Each block repeats every stratum's set-up, which costs a few draws.
    is_screen = False  # A screen enumerates only where that is about as fast as an estimate.

    def __init__(self, cells: Cells, measure: Measure, seed: int = 0) -> None:
        self.cells = cells
        self.measure = measure
        self.formula = measure.formula
        self.summary = summarize_cells(cells, self.formula, derive_key(seed, _TABLES_STREAM))
        self.margins = margins = self.summary.margins
        self._fast_margins = margins
        if measure.combine == "max_z":
            self._standardize_strata()

        self.statistic, self.threshold = compute_observed(
            margins, self.formula, self.summary.discrepancy
        )
        note = make_blank_notes(len(self.statistic))
        add_note(note, np.isnan(self.threshold[0]), _NO_VARIATION)
        self.columns = {"statistic": self.statistic, "n": self.summary.n, "note": note}
        if measure.definition.chi2_scale and measure.combine == "mean":
            self.columns["df"] = self.sum_by_test(self.stratum_df).astype(np.int64)

    def _standardize_strata(self) -> None:
        mean, variance, _ = compute_null_moments(self.margins, self.formula.kind)
        self.margins.weight[:] = np.where(variance > 0, variance, np.inf) ** -0.5
        self.margins.shift[:] = -mean * self.margins.weight

    def find_constant_strata(self) -> np.ndarray:
        """Return the strata whose discrepancy is the same in every permutation."""
        margins = self.margins
        majorities = np.array(
            [margins.rows[margins.first_row[:-1]], margins.columns[margins.first_column[:-1]]]
        )
        levels = np.diff([margins.first_row, margins.first_column])
        has_one_outlier = majorities == margins.size - 1
        if self.formula.kind != Kind.U_SQUARES:  # It matters unless the other margin is uniform.
            has_one_outlier &= (majorities * levels == margins.size)[::-1]
        return ((majorities == 1) | has_one_outlier).any(axis=0)

    def exclude_constant_statistics(self) -> None:
        """Mark the tests whose statistic no permutation can change as not testable."""
        constant_strata = self.find_constant_strata()
        is_constant = self.sum_by_test(~constant_strata) == 0
        if self.measure.combine == "max" and (bound := self.measure.definition.upper_bound):
            is_at_bound = self.compute_stratum_statistics() > bound - TIE_TOLERANCE
            is_constant |= self.sum_by_test(constant_strata & is_at_bound) > 0
        is_constant &= ~np.isnan(self.threshold[0])
        add_note(self.columns["note"], is_constant, CONSTANT_STATISTIC)
        self.threshold[0, is_constant] = np.nan

    @cached_property
    def test_of_stratum(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.statistic)), np.diff(self.margins.first_stratum))

    @cached_property
    def stratum_df(self) -> np.ndarray:
        """Only occupied rows and columns count."""
        return (np.diff(self.margins.first_row) - 1) * (np.diff(self.margins.first_column) - 1)

    @cached_property
    def nanoseconds(self) -> np.ndarray:
        return estimate_draw_nanoseconds(self._fast_margins, np.arange(len(self.statistic)))

    def sum_by_test(self, per_stratum: np.ndarray) -> np.ndarray:
        return np.bincount(self.test_of_stratum, per_stratum, len(self.statistic))

    def compute_stratum_statistics(self) -> np.ndarray:
        offsets = np.arange(len(self.margins.size) + 1)
        margins = self.margins._replace(key=offsets[1:].view(np.uint64), first_stratum=offsets)
        return compute_observed(margins, self.formula, self.summary.discrepancy)[0]

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        return Cost(self.nanoseconds[tests].sum(), 9 * len(tests))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        return [backend.sample_null_statistics(self.margins, self.formula, tests, draws)]

    def allow_fast_draws(self) -> None:
        self._fast_margins = self.margins._replace(sampler=choose_fast_samplers(self.margins))
        vars(self).pop("nanoseconds", None)

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        fast_count = max(0, _MAX_FAST_DRAWS - draws.start)
        parts = (self._fast_margins, draws[:fast_count]), (self.margins, draws[fast_count:])
        counts = np.zeros((1, len(tests)), np.int64)
        thresholds = self.threshold[0, tests]
        for margins, part in parts:
            if part:
                counts += backend.count_null_exceedances(
                    margins, self.formula, thresholds, tests, part
                )
        return BlockCounts(counts)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        """The χ² limit, or for the distance measures a three-moment fit to the U-centred form."""
        definition = self.measure.definition
        if definition.unbiased:
            unbiased = Tables(self.cells, self.measure._replace(name=definition.unbiased))
            pvalues = unbiased.compute_asymptotic_pvalues()
            return np.where(np.isnan(unbiased.threshold), 1.0, pvalues)
        if not definition.chi2_scale and definition.kind != Kind.U_SQUARES:
            raise InputError(f"measure={self.measure.name!r} has no asymptotic p-value.")
        if self.formula.pooling == Pooling.MAX:
            with np.errstate(divide="ignore"):
                return -np.expm1(self.sum_by_test(np.log1p(-self._compute_stratum_tails())))[None]
        if definition.chi2_scale:
            observed = definition.chi2_scale * self.sum_by_test(self.summary.discrepancy)
            return compute_chi2_tail(observed, self.sum_by_test(self.stratum_df))[None]
        _, variance, third = compute_null_moments(self.margins, self.formula.kind)
        weight = self.margins.weight
        cumulants = self.sum_by_test(weight**2 * variance), self.sum_by_test(weight**3 * third)
        return compute_pearson3_tail(self.statistic, *cumulants)[None]

    def _compute_stratum_tails(self) -> np.ndarray:
        """Return each stratum's asymptotic tail probability at its test's statistic."""
        weight, statistic = self.margins.weight, self.statistic[self.test_of_stratum]
        critical = (statistic - self.margins.shift) / np.where(weight > 0, weight, 1.0)
        if chi2_scale := self.measure.definition.chi2_scale:
            tails = compute_chi2_tail(chi2_scale * critical, self.stratum_df)
            return np.where(weight > 0, tails, statistic <= 0)
        mean, variance, third = compute_null_moments(self.margins, self.formula.kind)
        return np.where(
            variance > 0, compute_pearson3_tail(critical - mean, variance, third), statistic <= 0
        )

    def choose_exit_draws(self) -> np.ndarray:
        return choose_table_exit_draws(self.margins, self.formula, self.nanoseconds, self.is_screen)

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        problems = self.make_tail_problems(np.array([test]))
        return enumerate_table_tail(problems, max_arrangements)

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        _, nanoseconds = estimate_tail_nanoseconds(
            self.margins, self.formula, keys[:, 1], self.is_screen
        )
        for group in split_by_duration(keys, nanoseconds / backend.speedup):
            problems = self.make_tail_problems(group[:, 1])
            record(group, estimate_table_tails(backend, problems, self.is_screen))

    def make_tail_problems(self, tests: np.ndarray) -> TailProblems:
        margins, strata = select_tests(self.margins, tests)
        lower_bounds = compute_lower_bounds(margins, self.formula)
        if len(strata) > len(tests):
            constants = self._constant_values[strata]
            lower_bounds = np.where(np.isnan(constants), lower_bounds, constants)
        return TailProblems(margins, self.formula, self.threshold[0, tests], lower_bounds)

    @cached_property
    def _constant_values(self) -> np.ndarray:
        """Each stratum's value, or NaN unless it is the same in every permutation."""
        return np.where(self.find_constant_strata(), self.compute_stratum_statistics(), np.nan)


def compute_statistics(cells: Cells, formula: Formula) -> np.ndarray:
    """Return `Tables.statistic` alone, for a formula that needs no null moments."""
    summary = summarize_cells(cells, formula, np.uint64(0))
    return compute_observed(summary.margins, formula, summary.discrepancy)[0]


def make_test_tables(cells: Cells, measure: Measure, seed: int) -> Tables:
    """Tables whose p-values are reported, so that a constant statistic must not give p = 1."""
    tables = Tables(cells, measure, seed)
    tables.exclude_constant_statistics()
    return tables


@inline
def _compute_tolerance(margins: Margins, kind: int, stratum: int, strata: int) -> float:
    height = margins.first_row[stratum + 1] - margins.first_row[stratum]
    width = margins.first_column[stratum + 1] - margins.first_column[stratum]
    n = margins.size[stratum]
    terms = float(n if margins.sampler[stratum] == Sampler.SHUFFLE else height * width)
    if kind == Kind.ENTROPY:  # Its partial sums grow to n log n.
        terms *= log(float(n))
    return TIE_TOLERANCE + _ROUNDING * (terms + strata)


@kernel
def compute_observed(
    margins: Margins, formula: Formula, discrepancy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    statistic, threshold = np.empty(len(margins.key)), np.empty((1, len(margins.key)))
    for test in range(len(margins.key)):
        value = lower_bound = get_pool_identity(formula)
        first, stop = margins.first_stratum[test], margins.first_stratum[test + 1]
        for s in range(first, stop):
            observed, weight, shift = discrepancy[s], margins.weight[s], margins.shift[s]
            tolerance = _compute_tolerance(margins, formula.kind, s, stop - first)
            lowered = observed - tolerance * (abs(observed) + margins.size[s])
            if formula.kind != Kind.U_SQUARES:
                observed = max(observed, 0.0)
            if formula.root:
                lowered = max(lowered, 0.0)
            observed = compute_stratum_value(formula, observed, weight, shift)
            lowered = compute_stratum_value(formula, lowered, weight, shift)
            value = pool_values(formula, value, observed)
            lower_bound = pool_values(formula, lower_bound, lowered)
        statistic[test] = 0.0 if first == stop else min(value, 1.0) if formula.normalise else value
        threshold[0, test] = np.nan if first == stop else lower_bound
    return statistic, threshold
