"""Joint tables of any number of variables, a different set for each table."""

import numpy as np

from gpudep.backends.cpu.count_tables import mask_level
from gpudep.backends.types import Codes
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import popcount
from gpudep.runtime.threads import map_ranges

_MAX_BIT_PLANE_CELLS = 192
_WORDS = 64  # Blocks of 4,096 rows keep their planes or cells in the cache.


def count_joint_tables(codes: Codes, variables: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    counts = np.zeros(offsets[-1], np.int32)

    def fill_range(start: int, stop: int) -> None:
        _fill_tables(codes, variables[start:stop], offsets[start:], counts)

    map_ranges(fill_range, len(variables), codes.n * min(1.0, 0.005 * offsets[-1] / len(offsets)))
    return counts


@kernel
def _fill_tables(
    codes: Codes, variables: np.ndarray, offsets: np.ndarray, counts: np.ndarray
) -> None:
    planes = np.empty((_MAX_BIT_PLANE_CELLS + 1, _WORDS), np.uint64)
    cells = np.empty(64 * _WORDS, np.int32)
    padded = codes.values.shape[1]
    for test in range(len(variables)):
        table = counts[offsets[test] : offsets[test + 1]]
        for start in range(0, padded if len(table) else 0, 64 * _WORDS):
            stop = min(padded, start + 64 * _WORDS)
            if len(table) <= _MAX_BIT_PLANE_CELLS:
                _add_planes(codes, variables[test], start, stop, planes, table)
            else:
                _add_rows(codes, variables[test], start, stop, cells, table)


@inline
def _add_planes(
    codes: Codes, variables: np.ndarray, start: int, stop: int, planes: np.ndarray, out: np.ndarray
) -> None:
    """Split the rows by each variable in turn, the fastest first. The last split only counts."""
    words, size, last = (stop - start) // 64, 1, 0
    while variables[last] < 0:
        last += 1
    bits = planes[_MAX_BIT_PLANE_CELLS]
    for word in range(words):
        planes[0, word] = ~np.uint64(0)
    for axis in range(len(variables) - 1, last - 1, -1):
        variable = variables[axis]
        if variable < 0:
            continue
        values = codes.values[variable, start:stop]
        for level in range(codes.levels[variable] - 1, -1, -1):  # Level 0 overwrites its source.
            for word in range(words):
                bits[word] = mask_level(values, word, level)
            for cell in range(size):
                source, target = planes[cell], planes[level * size + cell]
                if axis == last:
                    count = np.uint64(0)
                    for word in range(words):
                        count += popcount(source[word] & bits[word])
                    out[level * size + cell] += count
                elif level == 0:
                    for word in range(words):
                        source[word] &= bits[word]
                else:
                    for word in range(words):
                        target[word] = source[word] & bits[word]
        size *= codes.levels[variable]


@inline
def _add_rows(
    codes: Codes, variables: np.ndarray, start: int, stop: int, cells: np.ndarray, out: np.ndarray
) -> None:
    for row in range(stop - start):
        cells[row] = 0
    for variable in variables:
        if variable >= 0:
            values, levels = codes.values[variable, start:stop], np.int32(codes.levels[variable])
            for row in range(stop - start):
                is_complete = np.int32(cells[row] | values[row]) >= 0
                cell = np.int32(cells[row] * levels + values[row])
                cells[row] = cell if is_complete else np.int32(-1)
    for row in range(stop - start):
        if cells[row] >= 0:
            out[np.uint32(cells[row])] += 1
