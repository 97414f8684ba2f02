"""The tail probabilities of many tests' tables, each by the method of tail_methods.py."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.margins import select_tests
from gpudep.backends.protocol import Backend
from gpudep.backends.types import Formula, Kind, Margins, Pooling
from gpudep.categorical.exact import compute_exact_tail
from gpudep.categorical.exact_sums import sum_exact_tails
from gpudep.categorical.mcmc import SPLITTING_PARTICLE_COUNT, split_tables
from gpudep.categorical.tail_methods import TailMethod, choose_tail_methods
from gpudep.resampling.batch import AUTO_ENUMERATION_LIMIT
from gpudep.resampling.tails.splitting import MIN_TAIL_PVALUE
from gpudep.resampling.tails.tail import Tail, combine_tails_of_maximum
from gpudep.runtime.seeds import derive_key
from gpudep.runtime.threads import map_parallel

_MIN_STRATUM_ENUMERATION_LIMIT = 100_000  # for one stratum of a maximum
_SCREEN_ENUMERATION_LIMIT = 50_000  # tables that take about as long as thinning
_SCREEN_ENUMERATION_ROWS = 200  # With more, a screen enumerates only in place of splitting.
_SCREEN_PARTICLE_COUNT = 500

# Thinning skips about (1 + depth) exp(-depth) of each stratum's probability.
_FIRST_DEPTH = 15.0
_MAX_DEPTH = 35.0
_DEPTH_MARGIN = 7.0  # beyond -log(p), so that about 2% of p is skipped
_MAX_STRATA_FOR_FIRST_PASS = 8  # With more, the convolution costs more than the listing.
_BINS = 512
_BINS_PER_STRATUM = 32
_BOUND_MARGIN = 4  # An estimate this far below MIN_TAIL_PVALUE is reported as a bound.
_THINNING_ERROR = 0.004  # relative, for each unit of -log(p); from bench/small_pvalues.py
# A noisy estimate falls below a level more often than the truth does: by this factor near 1e-4.
_TEMPERING_LEVEL_FACTOR = 1.06


class TailProblems(NamedTuple):
    """For each test of `margins`, the probability of a statistic of its threshold or more."""

    margins: Margins
    formula: Formula
    thresholds: np.ndarray
    lower_bounds: np.ndarray  # of each stratum's value

    def select_tests(self, tests: Sequence[int] | np.ndarray) -> "TailProblems":
        margins, strata = select_tests(self.margins, np.asarray(tests))
        return TailProblems(
            margins, self.formula, self.thresholds[tests], self.lower_bounds[strata]
        )

    def separate_maxima(self) -> tuple["TailProblems", np.ndarray]:
        """Make each stratum of a maximum a test. Also return each original test's first one."""
        margins = self.margins
        if self.formula.pooling != Pooling.MAX:
            return self, np.arange(len(margins.key) + 1)
        counts = np.diff(margins.first_stratum)
        keys = [
            derive_key(key, stratum)
            for key, count in zip(margins.key, counts, strict=True)
            for stratum in range(count)
        ]
        separate = margins._replace(key=np.array(keys), first_stratum=np.arange(len(keys) + 1))
        thresholds = np.repeat(self.thresholds, counts)
        return self._replace(margins=separate, thresholds=thresholds), margins.first_stratum

    def subtract_lower_bounds(self) -> "TailProblems":
        margins = self.margins._replace(shift=self.margins.shift - self.lower_bounds)
        thresholds = self.thresholds - np.add.reduceat(
            self.lower_bounds, margins.first_stratum[:-1]
        )
        return TailProblems(margins, self.formula, thresholds, np.zeros(len(margins.size)))


def compute_lower_bounds(margins: Margins, formula: Formula) -> np.ndarray:
    """Return a lower bound on each stratum's value. Only U-centred discrepancies go below 0."""
    if formula.kind != Kind.U_SQUARES:
        return margins.shift
    n = margins.size.astype(float)
    row_squares = np.add.reduceat(margins.rows**2.0, margins.first_row[:-1])
    column_squares = np.add.reduceat(margins.columns**2.0, margins.first_column[:-1])
    return margins.shift - margins.weight * 4 * row_squares * column_squares / (n * (n - 2)) ** 2


def enumerate_table_tail(problem: TailProblems, max_tables: int) -> Tail | None:
    """Return the exact tail of one test, or None if it takes more than about `max_tables`."""
    parts, _ = problem.separate_maxima()
    tails = []
    for index in range(len(parts.thresholds)):
        if not (tail := _enumerate_part(parts, index, max_tables // len(parts.thresholds))):
            return None
        tails.append(tail)
    return combine_tails_of_maximum(tails)


def estimate_table_tails(
    backend: Backend, problems: TailProblems, is_screen: bool
) -> list[Tail | None]:
    parts, first_part = problems.separate_maxima()
    methods, _ = choose_tail_methods(parts.margins, parts.formula, np.arange(len(parts.thresholds)))
    limits = _choose_enumeration_limits(parts.margins, methods, np.diff(first_part), is_screen)
    tails: list[Tail | None] = [None] * len(methods)

    def enumerate_part(index: int) -> None:
        tails[index] = _enumerate_part(parts, index, int(limits[index]))

    map_parallel(enumerate_part, np.flatnonzero(limits).tolist())
    is_pending = np.array([tail is None for tail in tails])
    for method in TailMethod:
        if len(indices := np.flatnonzero(is_pending & (methods == method))):
            results = apply_tail_method(backend, parts.select_tests(indices), method, is_screen)
            for index, tail in zip(indices.tolist(), results, strict=True):
                tails[index] = tail
    if len(tails) == len(problems.thresholds):
        return tails
    return [_combine_parts(tails[start:stop]) for start, stop in pairwise(first_part)]


def apply_tail_method(
    backend: Backend, problems: TailProblems, method: TailMethod, is_screen: bool
) -> Sequence[Tail | None]:
    margins, formula, thresholds, _ = problems
    match method:
        case TailMethod.EXACT_SUM:
            return [
                Tail(p, "exact") for p in sum_exact_tails(margins, formula, thresholds).tolist()
            ]
        case TailMethod.THINNING:
            return _estimate_by_thinning(backend, problems.subtract_lower_bounds())
        case TailMethod.TEMPERING:
            margins, _, thresholds, _ = problems.subtract_lower_bounds()
            results = backend.estimate_tempered_tails(margins, formula, thresholds, MIN_TAIL_PVALUE)
            results[~np.isnan(results[:, 1])] *= _TEMPERING_LEVEL_FACTOR
            return [Tail(p, "tempering", error, math.isnan(error)) for p, error in results.tolist()]

    def split_test(test: int) -> Tail | None:
        count = _SCREEN_PARTICLE_COUNT if is_screen else SPLITTING_PARTICLE_COUNT
        selected = problems.select_tests([test]).margins
        return split_tables(selected, formula, thresholds[test], particle_count=count)

    return map_parallel(split_test, range(len(thresholds)))


def _choose_enumeration_limits(
    margins: Margins, methods: np.ndarray, part_counts: np.ndarray, is_screen: bool
) -> np.ndarray:
    """Return how many tables each part may list before it is estimated instead."""
    shares = np.maximum(AUTO_ENUMERATION_LIMIT // part_counts, _MIN_STRATUM_ENUMERATION_LIMIT)
    limits = np.repeat(shares, part_counts)
    if is_screen:
        row_counts = np.add.reduceat(margins.size, margins.first_stratum[:-1])
        reduced = np.where(row_counts <= _SCREEN_ENUMERATION_ROWS, _SCREEN_ENUMERATION_LIMIT, 0)
        limits = np.where(methods == TailMethod.SPLITTING, limits, reduced)
    return np.where(methods == TailMethod.EXACT_SUM, 0, limits)


def _enumerate_part(parts: TailProblems, index: int, max_tables: int) -> Tail | None:
    margins = parts.select_tests([index]).margins
    return compute_exact_tail(margins, parts.formula, parts.thresholds[index], max_tables)


def _combine_parts(tails: list[Tail | None]) -> Tail | None:
    available = [tail for tail in tails if tail]
    return combine_tails_of_maximum(available) if len(available) == len(tails) else None


def _estimate_by_thinning(backend: Backend, problems: TailProblems) -> list[Tail]:
    """List to a small depth, and again to the depth that a smaller p-value needs."""
    counts = np.diff(problems.margins.first_stratum)
    pvalues = np.where(problems.thresholds > 0, 0.0, 1.0)
    depths = np.where(counts <= _MAX_STRATA_FOR_FIRST_PASS, _FIRST_DEPTH, _MAX_DEPTH)
    pending = np.flatnonzero(problems.thresholds > 0)
    for _ in range(2):
        if not len(pending):
            break
        margins, thresholds = _scale_to_bins(problems.select_tests(pending))
        pvalues[pending] = backend.estimate_thinned_tails(
            margins, problems.formula, thresholds, depths[pending] + np.log(counts[pending])
        )
        required = np.minimum(np.ceil(_DEPTH_MARGIN - np.log(pvalues + 1e-300)), _MAX_DEPTH)
        pending = np.flatnonzero(required > depths)
        depths = required
    bound = Tail(MIN_TAIL_PVALUE, "thinning", np.nan, is_bound=True)
    return [
        Tail(p, "thinning", -_THINNING_ERROR * p * math.log(p))
        if p * _BOUND_MARGIN >= MIN_TAIL_PVALUE
        else bound
        for p in np.minimum(pvalues, 1.0).tolist()
    ]


def _scale_to_bins(problems: TailProblems) -> tuple[Margins, np.ndarray]:
    """Return margins and thresholds in units of bins, for the tests with several strata."""
    margins, thresholds = problems.margins, problems.thresholds
    counts = np.diff(margins.first_stratum)
    bin_counts = np.where(counts > 1, _BINS + _BINS_PER_STRATUM * counts, thresholds)
    # Rounding to bins blurs a sum. This margin keeps most ties with the threshold in the tail.
    margin = np.where(counts > 1, 0.2 * np.sqrt(counts) - 0.2, 0.0)
    scale = np.repeat((bin_counts + margin) / thresholds, counts)
    return margins._replace(weight=scale * margins.weight, shift=scale * margins.shift), bin_counts
