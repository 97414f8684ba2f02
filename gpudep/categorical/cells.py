"""Batches of contingency tables, kept as their occupied cells."""

from typing import NamedTuple

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.backends.types import Codes
from gpudep.categorical.columns import copy_to_host
from gpudep.inputs.labels import Labels, pad_rows, stack_labels
from gpudep.runtime.jit import borrowing_kernel

_DENSE_CELLS_PER_ROW = 16  # A table with more cells than this for each row is found by sorting.
_MIN_DENSE_CELLS = 4096


class Cells(NamedTuple):
    """Table t is (strata, heights[t], widths[t]), and starts at the flat index `offsets[t]`.

    `index` ascends.
    """

    index: np.ndarray  # type: ignore[assignment]
    count: np.ndarray  # type: ignore[assignment]
    offsets: np.ndarray
    heights: np.ndarray
    widths: np.ndarray


def make_cells(tables: np.ndarray) -> Cells:
    """Convert validated counts of shape (tables, strata, rows, columns)."""
    count, strata, height, width = tables.shape
    flat = tables.ravel()
    (index,) = flat.nonzero()
    offsets = np.arange(count + 1) * (strata * height * width)
    shape = np.full(count, height), np.full(count, width)
    return Cells(index, flat[index].astype(np.int64, copy=False), offsets, *shape)


def select_table(cells: Cells, table: int) -> Cells:
    offsets = cells.offsets[table : table + 2]
    occupied = slice(*np.searchsorted(cells.index, offsets))
    shape = cells.heights[table : table + 1], cells.widths[table : table + 1]
    return Cells(
        cells.index[occupied] - offsets[0], cells.count[occupied], offsets - offsets[0], *shape
    )


def count_cells(
    backend: Backend, left: Codes, right: Codes, pairs: np.ndarray, strata: Labels
) -> Cells:
    """Count the table of each (left variable, right variable), over the rows complete for it."""
    heights, widths = left.levels[pairs[:, 0]], right.levels[pairs[:, 1]]
    limits.CELLS.check(float(strata.levels) * (heights * widths.astype(float)).sum())
    sizes = strata.levels * heights * widths
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    dense = sizes <= max(_MIN_DENSE_CELLS, _DENSE_CELLS_PER_ROW * left.n)

    padded = pad_rows(strata.codes, np.int32)
    counts = backend.count_tables(left, right, pairs[dense], padded, strata.levels)
    index = np.flatnonzero(counts != 0)  # NumPy scans booleans several times faster.
    count = counts[index].astype(np.int64)
    if dense.all():
        return Cells(index, count, offsets, heights, widths)

    packed = np.cumsum(sizes[dense]) - sizes[dense]
    index += (offsets[:-1][dense] - packed)[np.searchsorted(packed, index, side="right") - 1]
    left, right, chunks = copy_to_host(left), copy_to_host(right), [(index, count)]
    for test in np.flatnonzero(~dense):
        x, y = left.values[pairs[test, 0], : left.n], right.values[pairs[test, 1], : left.n]
        flat = offsets[test] + (strata.codes * heights[test] + x) * widths[test] + y
        chunks.append(np.unique(flat[(strata.codes | x | y) >= 0], return_counts=True))
    index, count = map(np.concatenate, zip(*chunks, strict=True))
    order = np.argsort(index, kind="stable")
    return Cells(index[order], count[order], offsets, heights, widths)


def count_table(x: Labels, y: Labels, strata: Labels) -> Cells:
    """Count one table on the host. Rows with any negative code are omitted."""
    size = strata.levels * x.levels * y.levels
    if size > max(_MIN_DENSE_CELLS, _DENSE_CELLS_PER_ROW * len(x.codes)):
        codes = stack_labels([x, y])
        return count_cells(CPU, codes, codes, np.array([[0, 1]]), strata)
    table = np.zeros((1, strata.levels, x.levels, y.levels), np.int64)
    _add_rows(x.codes, y.codes, strata.codes, table[0])
    return make_cells(table)


@borrowing_kernel
def _add_rows(x: np.ndarray, y: np.ndarray, strata: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(strata)):
        if (x[row] | y[row] | strata[row]) >= 0:
            table[np.uint64(strata[row]), np.uint64(x[row]), np.uint64(y[row])] += 1


def estimate_table_bytes(cells: float, n: int) -> float:
    """Estimate the peak memory for testing a table with `cells` cells and `n` rows."""
    return 200 + 4 * min(cells, _DENSE_CELLS_PER_ROW * n) + 100 * min(cells, n)
