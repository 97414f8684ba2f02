"""Exact p-values, by enumeration of the distinct permutations of the rows."""

import math
from collections.abc import Iterator

import numpy as np

from gpudep.continuous.sample import NumericSample
from gpudep.continuous.statistic import Statistic
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import advance_permutation

_BLOCK_ELEMENTS = 2**18


def enumerate_tail(
    sample: NumericSample, statistic: Statistic, cells: np.ndarray, threshold: float, limit: float
) -> Tail | None:
    """Enumerate the variable with fewer distinct permutations, or return None past `limit`."""
    permuted, *fixed = sample.variables
    labelings = [_label_equal_rows(matrix, cells) for matrix in (permuted, np.hstack(fixed))]
    counts = [_compute_log_count(labels, cells) for labels in labelings]
    if min(counts) > math.log(limit):
        return None
    permute_fixed = counts[1] < counts[0]
    exceedances = total = 0
    for rows in _generate_permutations(labelings[permute_fixed], cells):
        order = statistic.permuted.indices[rows.argsort(axis=1) if permute_fixed else rows]
        values = statistic.pool_strata(statistic.compute_products(order))
        exceedances += int(np.count_nonzero(values >= threshold))
        total += len(rows)
    return Tail(exceedances / total, "exact")


def _label_equal_rows(matrix: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return one label for each distinct row of a cell. Labels increase with the cell index."""
    cell = np.repeat(np.arange(len(cells) - 1), np.diff(cells))
    return np.unique(np.column_stack([cell, matrix]), axis=0, return_inverse=True)[1].ravel()


def _compute_log_count(labels: np.ndarray, cells: np.ndarray) -> float:
    sizes = np.diff(cells), np.bincount(labels)
    total, tied = (sum(map(math.lgamma, (n[n > 1] + 1).tolist())) for n in sizes)
    return total - tied


def _generate_permutations(labels: np.ndarray, cells: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of row permutations: one for each order of the labels within cells."""
    members = np.argsort(labels, kind="stable")
    current = labels[members]
    label_starts = np.searchsorted(current, np.arange(current[-1] + 1))
    has_more = True
    while has_more:
        block = np.empty((_BLOCK_ELEMENTS // len(labels) + 1, len(labels)), np.int64)
        filled, has_more = _fill_permutations(current, cells, members, label_starts, block)
        yield block[:filled]


@kernel
def _fill_permutations(
    labels: np.ndarray,
    cells: np.ndarray,
    members: np.ndarray,
    label_starts: np.ndarray,
    block: np.ndarray,
) -> tuple[int, bool]:
    """Return the permutations written and whether more follow. The first cell varies fastest."""
    cursors = np.empty(len(label_starts), np.int64)
    for filled in range(len(block)):
        for label in range(len(label_starts)):
            cursors[label] = label_starts[label]
        for row in range(len(labels)):
            block[filled, row] = members[cursors[labels[row]]]
            cursors[labels[row]] += 1
        cell = 0
        while not advance_permutation(labels[cells[cell] : cells[cell + 1]]):
            cell += 1
            if cell == len(cells) - 1:
                return filled + 1, False
    return len(block), True
