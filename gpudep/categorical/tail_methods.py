"""Which method finds the tail of a test's tables, and what it costs."""

from enum import IntEnum

import numpy as np

from gpudep.backends.host.margins import has_closed_forms
from gpudep.backends.types import Formula, Margins, Pooling
from gpudep.runtime.jit import helper, kernel

_MAX_EXACT_SUM_SIZE = 2**20
_MAX_THINNED_DF = 4
_MAX_THINNED_STRATA = 2000
_MIN_TEMPERED_EXPECTATION = 5  # With sparser cells, 32 particles miss modes of the statistic.
_MAX_TEMPERED_DF = 2000
_ENUMERATION_NANOSECONDS = 3e7  # what a single test may spend before it settles for an estimate

# A test draws for this fraction of its tail's cost, which minimises the time of a null screen.
_EXIT_COST_FRACTION = 1 / 16


class TailMethod(IntEnum):
    EXACT_SUM = 0
    THINNING = 1
    TEMPERING = 2
    SPLITTING = 3


# By method. The noisier an estimate, the smaller the p-values at which it replaces a count.
_MIN_EXIT_DRAWS = (256, 256, 2048, 8192)


@helper
def _choose_method(margins: Margins, kind: int, first: int, stop: int) -> tuple[int, float]:
    """Return the method for the sum of the strata `first:stop`, and its nanoseconds."""
    max_df = 0
    is_dense = True
    listing_nanoseconds = 0.0
    for s in range(first, stop):
        row_end, column_end = margins.first_row[s + 1], margins.first_column[s + 1]
        df = (row_end - margins.first_row[s] - 1) * (column_end - margins.first_column[s] - 1)
        max_df = max(max_df, df)
        min_product = margins.rows[row_end - 1] * margins.columns[column_end - 1]
        is_dense &= min_product >= _MIN_TEMPERED_EXPECTATION * margins.size[s]
        listing_nanoseconds += min(2.5e5, 10.0 * df * df * df * margins.size[s])
    count = stop - first
    is_convex = has_closed_forms(kind)
    if count == 1 and max_df <= 2 and is_convex and margins.size[first] <= _MAX_EXACT_SUM_SIZE:
        return TailMethod.EXACT_SUM.value, 50.0 * margins.size[first]
    if max_df <= _MAX_THINNED_DF and count <= _MAX_THINNED_STRATA:
        return TailMethod.THINNING.value, listing_nanoseconds + 500.0 * count * count
    if is_dense and max_df * count <= _MAX_TEMPERED_DF:
        return TailMethod.TEMPERING.value, 5e5 * max_df * count
    return TailMethod.SPLITTING.value, min(5e9, 5e6 * max(12, max_df * count))


@kernel
def choose_tail_methods(
    margins: Margins, formula: Formula, tests: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each test's method and nanoseconds. A maximum gets its strata's last method."""
    methods, nanoseconds = np.zeros(len(tests), np.int64), np.zeros(len(tests))
    for index, test in enumerate(tests):
        first, stop = margins.first_stratum[test], margins.first_stratum[test + 1]
        step = 1 if formula.pooling == Pooling.MAX else max(1, stop - first)
        for start in range(first, stop, step):
            method, cost = _choose_method(margins, formula.kind, start, start + step)
            methods[index] = max(methods[index], method)
            nanoseconds[index] += cost
    return methods, nanoseconds


def estimate_tail_nanoseconds(
    margins: Margins, formula: Formula, tests: np.ndarray, is_screen: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return `choose_tail_methods`, with the time that a single test spends on enumeration."""
    methods, nanoseconds = choose_tail_methods(margins, formula, tests)
    if not is_screen:
        nanoseconds[methods != TailMethod.EXACT_SUM] += _ENUMERATION_NANOSECONDS
    return methods, nanoseconds


def choose_table_exit_draws(
    margins: Margins, formula: Formula, draw_nanoseconds: np.ndarray, is_screen: bool
) -> np.ndarray:
    tests = np.arange(len(margins.key))
    methods, nanoseconds = estimate_tail_nanoseconds(margins, formula, tests, is_screen)
    draws = _EXIT_COST_FRACTION * nanoseconds / np.maximum(draw_nanoseconds, 1.0)
    powers_of_two = np.int64(1) << np.frexp(draws)[1].clip(0, 40)
    return np.maximum(powers_of_two, np.take(_MIN_EXIT_DRAWS, methods))
