"""dCor and dCov of all pairs of complete binary variables, in one stratum.

The four residuals of a 2 × 2 table have one magnitude, and the margins' terms are found once for
each variable. The rounding is that of table_statistics.py, so the results are equal.
"""

from functools import partial

import numpy as np

from gpudep.backends.cpu.table_statistics import finalize_pooled
from gpudep.backends.host.discrepancy import (
    compute_cell_term,
    compute_stratum_value,
    compute_variance_term,
    compute_weight_and_shift,
)
from gpudep.backends.types import Formula, Kind, Pooling
from gpudep.runtime.jit import borrowing_kernel, kernel
from gpudep.runtime.simd import UNROLLED_WIDTH, convert, load, popcount, select, splat, store
from gpudep.runtime.threads import map_ranges

_SQUARES = int(Kind.SQUARES)


def fill_binary_pairs(
    bits: np.ndarray, first_plane: np.ndarray, n: int, formula: Formula, values: np.ndarray
) -> None:
    """`bits` and `first_plane` are those of `_SimdPlanes`, where a block may have no plane."""
    has_plane = np.diff(first_plane) > 0
    planes = np.zeros((len(has_plane), *bits.shape[1:]), np.uint64)
    planes[has_plane] = bits
    totals = np.bitwise_count(planes).sum(axis=1, dtype=float).ravel()
    variances = np.empty(len(totals))
    _fill_variances(totals, float(n), variances)
    fill_range = partial(_fill_rows, planes, totals, variances, float(n), formula, values)
    map_ranges(fill_range, len(values), values.shape[1] * (2 + bits.shape[1] / 4), UNROLLED_WIDTH)
    map_ranges(partial(_mirror_rows, values), len(values), len(values), UNROLLED_WIDTH)


@borrowing_kernel
def _fill_variances(totals: np.ndarray, n: float, variances: np.ndarray) -> None:
    for i, total in enumerate(totals):
        discordant = 2.0 * total * (n - total)
        variances[i] = compute_variance_term(_SQUARES, total, discordant, n)
        variances[i] += compute_variance_term(_SQUARES, n - total, discordant, n)


@kernel
def _fill_rows(
    planes: np.ndarray,
    totals: np.ndarray,
    variances: np.ndarray,
    n: float,
    formula: Formula,
    values: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill the rows `start:stop` of `values`, from the block on the diagonal onwards."""
    formula = Formula(_SQUARES, formula.normalise, formula.root, formula.pooling)
    word_count, width = planes.shape[1], values.shape[1]
    sizes = splat(n, UNROLLED_WIDTH)
    last_block = np.empty(UNROLLED_WIDTH)
    for row in range(start, stop):
        row_block, lane = divmod(row, UNROLLED_WIDTH)
        for block in range(row_block, len(planes)):
            first = block * UNROLLED_WIDTH
            overlap = splat(np.uint64(0), UNROLLED_WIDTH)
            for word in range(word_count):
                others = load(planes, (block * word_count + word) * UNROLLED_WIDTH, UNROLLED_WIDTH)
                overlap += popcount(others & planes[row_block, word, lane])
            count = convert(convert(overlap, np.int32), np.float64)
            product = load(totals, first, UNROLLED_WIDTH) * totals[row]
            term = compute_cell_term(_SQUARES, count, product, n)
            variance = load(variances, first, UNROLLED_WIDTH) * variances[row]
            weight, shift = compute_weight_and_shift(formula, sizes, sizes, sizes, variance)
            value = compute_stratum_value(formula, term + term + term + term, weight, shift)
            if formula.pooling == Pooling.MEAN:
                value *= n
            value = finalize_pooled(formula, (select(variance > 0.0, value, 0.0), sizes))
            if first + UNROLLED_WIDTH <= width:
                store(values, row * width + first, value)
            else:  # A full vector would overwrite the next row.
                store(last_block, 0, value)
                for column in range(first, width):
                    values[row, column] = last_block[column - first]


@borrowing_kernel
def _mirror_rows(values: np.ndarray, start: int, stop: int) -> None:
    """Copy the transpose into the blocks left of the diagonal, a tile at a time."""
    for top in range(start, stop, UNROLLED_WIDTH):
        for left in range(0, top, UNROLLED_WIDTH):
            for row in range(top, min(top + UNROLLED_WIDTH, stop)):
                for column in range(left, left + UNROLLED_WIDTH):
                    i, j = np.uint64(row), np.uint64(column)
                    values[i, j] = values[j, i]
