"""Tables pooled over strata: their counts, and their mean and covariance under permutation."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.host.margins import get_stratum_margins
from gpudep.categorical.cells import Cells
from gpudep.categorical.summary import TableSummary
from gpudep.runtime.jit import inline, kernel

_MIN_EIGENVALUE = 1e-10


class PooledMoments(NamedTuple):
    """The flat tables of tests with one shape. The first axis of each array is the tests."""

    full_table: np.ndarray
    observed: np.ndarray  # without the strata in which a variable is constant, as are the rest
    expected: np.ndarray
    covariance: np.ndarray


def compute_pooled_moments(cells: Cells, summary: TableSummary, tests: np.ndarray) -> PooledMoments:
    size = cells.heights[tests[0]] * cells.widths[tests[0]]
    full_table, observed, expected = np.zeros((3, len(tests), size))
    moments = PooledMoments(full_table, observed, expected, np.zeros((len(tests), size, size)))
    bounds = np.searchsorted(cells.index, cells.offsets[[tests, tests + 1]])
    _add_counts(cells, summary, tests, bounds, moments)
    _add_moments(summary, tests, cells.widths[tests[0]], moments)
    return moments


def compute_whitening_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return axes (tests, axes, cells) with unit variance, and which of them can vary at all."""
    # Scaled to unit variances, a rare level is not mistaken for a direction that cannot vary.
    variances = covariance.diagonal(axis1=1, axis2=2)
    scale = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    spectrum, vectors = np.linalg.eigh(covariance * (scale[:, :, None] * scale[:, None, :]))
    is_free = spectrum > _MIN_EIGENVALUE
    axes = scale[:, :, None] * vectors / np.sqrt(np.where(is_free, spectrum, 1.0))[:, None, :]
    return axes.transpose(0, 2, 1), is_free


@kernel
def _add_counts(
    cells: Cells, summary: TableSummary, tests: np.ndarray, bounds: np.ndarray, out: PooledMoments
) -> None:
    for row, test in enumerate(tests):
        kept, stop = summary.margins.first_stratum[test], summary.margins.first_stratum[test + 1]
        for i in range(bounds[0, row], bounds[1, row]):
            stratum, cell = divmod(cells.index[i] - cells.offsets[test], out.observed.shape[1])
            out.full_table[row, cell] += cells.count[i]
            while kept < stop and summary.stratum[kept] < stratum:
                kept += 1
            if kept < stop and summary.stratum[kept] == stratum:
                out.observed[row, cell] += cells.count[i]


@inline
def _compute_covariance(totals: np.ndarray, i: int, j: int, n: float) -> float:
    """Return an element of diag(t) - t tᵀ / n."""
    return totals[i] * ((i == j) - totals[j] / n)


@kernel
def _add_moments(summary: TableSummary, tests: np.ndarray, width: int, out: PooledMoments) -> None:
    margins = summary.margins
    for row, test in enumerate(tests):
        for stratum in range(margins.first_stratum[test], margins.first_stratum[test + 1]):
            rows, columns = get_stratum_margins(margins, stratum)
            row_levels = summary.row_level[margins.first_row[stratum] :]
            column_levels = summary.column_level[margins.first_column[stratum] :]
            n = float(margins.size[stratum])
            for r in range(len(rows)):
                for c in range(len(columns)):
                    cell = row_levels[r] * width + column_levels[c]
                    out.expected[row, cell] += rows[r] / n * columns[c]
                    for s in range(len(rows)):
                        factor = _compute_covariance(rows, r, s, n) / (n - 1)
                        for d in range(len(columns)):
                            other = row_levels[s] * width + column_levels[d]
                            term = factor * _compute_covariance(columns, c, d, n)
                            out.covariance[row, cell, other] += term
