"""The margins of a batch of tests: their samplers, and what a draw costs."""

import numpy as np

from gpudep.backends.types import Kind, Margins, Sampler
from gpudep.runtime.jit import array_helper, helper, inline, kernel
from gpudep.runtime.logarithm import log

MAX_RANK = np.iinfo(np.int16).max
_MAX_INVERSION_SIZE = 2**17  # within the table of log factorials


@array_helper
def get_stratum_margins(margins: Margins, stratum: int) -> tuple[np.ndarray, np.ndarray]:
    return (
        margins.rows[margins.first_row[stratum] : margins.first_row[stratum + 1]],
        margins.columns[margins.first_column[stratum] : margins.first_column[stratum + 1]],
    )


@helper
def _estimate_nanoseconds(sampler: int, rows: np.ndarray, width: int, n: int) -> float:
    """These figures choose the sampler, so changing them changes what a seed draws."""
    if sampler == Sampler.SHUFFLE:
        return 4.0 * n
    if sampler == Sampler.CELLS:
        return 50.0 * (len(rows) - 1) * (width - 1)
    if sampler == Sampler.INVERSION:
        deviation = np.sqrt((n - rows[0]) / ((len(rows) - 1) * width))
        return (len(rows) - 1) * (width - 1) * (8.5 + 0.6 * deviation)
    return (n - rows[0]) * (0.5 + width / 80) + 0.4 * len(rows) * width


@inline
def has_closed_forms(kind: int) -> bool:
    """Whether the cell term has the shortcuts that skip empty cells. Others visit every cell."""
    return kind in (Kind.SQUARES, Kind.U_SQUARES, Kind.PEARSON, Kind.ENTROPY)


@inline
def choose_sampler(kind: int, rows: np.ndarray, width: int, n: int) -> int:
    best_sampler = 0
    min_cost = np.inf
    for sampler in range(3 if n <= MAX_RANK else 2):
        cost = _estimate_nanoseconds(sampler, rows, width, n)
        if cost < min_cost and (sampler != Sampler.SHUFFLE or has_closed_forms(kind)):
            best_sampler = sampler
            min_cost = cost
    return best_sampler


@kernel
def choose_fast_samplers(margins: Margins) -> np.ndarray:
    """Return `margins.sampler`, with inversion wherever that is faster."""
    samplers = np.empty(len(margins.sampler), np.int64)
    for stratum in range(len(samplers)):
        rows, columns = get_stratum_margins(margins, stratum)
        sampler, n = margins.sampler[stratum], margins.size[stratum]
        cost = _estimate_nanoseconds(Sampler.INVERSION.value, rows, len(columns), n)
        is_faster = cost < _estimate_nanoseconds(sampler, rows, len(columns), n)
        is_chosen = is_faster and n <= _MAX_INVERSION_SIZE
        samplers[stratum] = Sampler.INVERSION.value if is_chosen else sampler
    return samplers


@kernel
def estimate_draw_nanoseconds(margins: Margins, tests: np.ndarray) -> np.ndarray:
    """Estimate the time of one draw of each of `tests`."""
    cost = np.zeros(len(tests))
    for index, test in enumerate(tests):
        for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
            rows, columns = get_stratum_margins(margins, stratum)
            sampler, n = margins.sampler[stratum], margins.size[stratum]
            cost[index] += 5 + _estimate_nanoseconds(sampler, rows, len(columns), n)
    return cost


@kernel
def find_max_sizes(margins: Margins, tests: np.ndarray) -> tuple[int, int, int]:
    """Return the largest width of strata sampled by rows, and width and size of shuffled ones."""
    row_width = shuffle_width = shuffle_size = 0
    for test in tests:
        for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
            width = margins.first_column[stratum + 1] - margins.first_column[stratum]
            if margins.sampler[stratum] == Sampler.SHUFFLE:
                shuffle_width = max(shuffle_width, width)
                shuffle_size = max(shuffle_size, margins.size[stratum])
            else:
                row_width = max(row_width, width)
    return row_width, shuffle_width, shuffle_size


@kernel
def tabulate_increments(margins: Margins, kind: int) -> np.ndarray:
    """Return the increase of Σo², or of Σ o log o for entropy, as a count goes from k to k + 1."""
    max_count = 0
    for stratum in range(len(margins.size)):
        if margins.sampler[stratum] == Sampler.SHUFFLE:
            max_count = max(max_count, margins.rows[margins.first_row[stratum]])
    increments = np.empty(max_count + 1)
    for k in range(len(increments)):
        if kind == Kind.ENTROPY:
            increments[k] = (k + 1) * log(k + 1.0) - k * log(max(k, 1.0))
        else:
            increments[k] = 2 * k + 1
    return increments


def select_tests(margins: Margins, tests: np.ndarray) -> tuple[Margins, np.ndarray]:
    """Return the margins of `tests`, and the indices that their strata have in `margins`."""
    first_stratum, strata = _select_runs(margins.first_stratum, tests)
    first_row, rows = _select_runs(margins.first_row, strata)
    first_column, columns = _select_runs(margins.first_column, strata)
    totals = first_row, margins.rows[rows], first_column, margins.columns[columns]
    per_stratum = (array[strata] for array in margins[-4:])
    return Margins(margins.key[tests], first_stratum, *totals, *per_stratum), strata


def _select_runs(offsets: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the selected runs once concatenated, and their elements' indices."""
    sizes = offsets[runs + 1] - offsets[runs]
    selected = np.concatenate([[0], np.cumsum(sizes)])
    return selected, np.repeat(offsets[runs] - selected[:-1], sizes) + np.arange(selected[-1])
