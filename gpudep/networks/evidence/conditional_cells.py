"""The occupied cells of a batch of conditional tests, each with separate strata."""

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.types import Codes, StratumSum
from gpudep.categorical.cells import Cells
from gpudep.networks.evidence.interface import NONE
from gpudep.settings import get_memory_budget

MAX_DENSE_CELLS = 2**22
_SUMMED_CELLS_PER_ROW = 4  # Beyond this, hashing the rows beats scanning the empty strata.
_MAX_UNNUMBERED_STRATA = 2**24


def compute_table_sizes(codes: Codes, tests: np.ndarray) -> np.ndarray:
    """Return the cell count of each test's dense table, as floats clipped below overflow."""
    with np.errstate(over="ignore"):
        return np.where(tests == NONE, 1.0, codes.levels[tests]).prod(axis=1).clip(max=1e300)


def count_dense_cells(backend: Backend, codes: Codes, tests: np.ndarray) -> Cells:
    """Count dense tables, whose rows are the second variable and whose columns are the first."""
    offsets = _compute_offsets(compute_table_sizes(codes, tests))
    counts = backend.count_joint_tables(codes, np.ascontiguousarray(tests[:, ::-1]), offsets)
    index = np.flatnonzero(counts > 0)
    return Cells(index, counts[index].astype(np.int64), offsets, *_get_shapes(codes, tests))


def get_max_summed_cells(n: int) -> int:
    """Return the size of the largest table for `sum_dense_strata`. It is equal on all backends."""
    return min(max(4096, _SUMMED_CELLS_PER_ROW * n), MAX_DENSE_CELLS)


def sum_dense_strata(
    backend: Backend, codes: Codes, tests: np.ndarray, sizes: np.ndarray, kind: int
) -> np.ndarray:
    """Return the `StratumSum` of each test, whose table has `sizes` cells."""
    sums = np.empty((len(tests), len(StratumSum)))
    max_cells = min(backend.block_bytes, get_memory_budget() // 4) // 4
    for rows in split_by_work(np.arange(len(tests)), sizes, max_cells):
        variables = np.ascontiguousarray(tests[rows, ::-1])
        sums[rows] = backend.sum_strata(codes, variables, _compute_offsets(sizes[rows]), kind)
    return sums


def split_by_work(rows: np.ndarray, work: np.ndarray, max_work: int) -> list[np.ndarray]:
    if work.sum() <= max_work:
        return [rows] if len(rows) else []
    return np.split(rows, 1 + np.flatnonzero(np.diff(work.cumsum() // max(max_work, 1))))


def count_sparse_cells(codes: Codes, tests: np.ndarray) -> Cells:
    """Count cells by sorting each test's rows, for tables with far more cells than rows.

    Their occupied cells are about as many as the rows, so a GPU would save no work for the host.
    """
    cells = np.zeros((len(tests), codes.n), np.int64)
    is_missing = np.zeros(cells.shape, bool)
    sizes = np.ones(len(tests))
    for column in range(tests.shape[1] - 1, -1, -1):
        variables = tests[:, column]
        if (variables == NONE).all():
            continue
        for test in np.flatnonzero(sizes > _MAX_UNNUMBERED_STRATA) if column else []:
            occupied, cells[test] = np.unique(cells[test], return_inverse=True)
            sizes[test] = len(occupied)
        values, levels = codes.values[variables, : codes.n], codes.levels[variables]
        values[variables == NONE], levels[variables == NONE] = 0, 1
        sizes *= levels
        cells *= levels[:, None]
        cells += values
        is_missing |= values < 0
    offsets = _compute_offsets(sizes)
    cells += offsets[:-1, None]
    cells[is_missing] = -1
    cells.sort(axis=1)
    flat = cells[cells >= 0] if is_missing.any() else cells.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=-1) > 0)
    return Cells(
        flat[starts], np.diff(starts, append=len(flat)), offsets, *_get_shapes(codes, tests)
    )


def _get_shapes(codes: Codes, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return codes.levels[tests[:, 1]], codes.levels[tests[:, 0]]


def _compute_offsets(sizes: np.ndarray) -> np.ndarray:
    limits.CELLS.check(sizes.sum())
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes.astype(np.int64), out=offsets[1:])
    return offsets
