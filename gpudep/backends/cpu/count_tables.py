"""Contingency tables from codes."""

import numpy as np

from gpudep.backends.types import Codes
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import load, pack_mask, popcount
from gpudep.runtime.threads import map_ranges

_MAX_BIT_PLANE_CELLS = 96


def count_tables(
    left: Codes, right: Codes, pairs: np.ndarray, strata: np.ndarray, n_strata: int
) -> np.ndarray:
    heights, widths = left.levels[pairs[:, 0]], right.levels[pairs[:, 1]]
    offsets = np.concatenate([[0], np.cumsum(n_strata * heights * widths)])
    counts = np.zeros(offsets[-1], np.int32)

    def fill_range(start: int, stop: int) -> None:
        _fill_tables(left, right, pairs[start:stop], strata, n_strata, offsets[start:], counts)

    map_ranges(fill_range, len(pairs), left.n * min(1.0, 0.01 * len(counts) / max(1, len(pairs))))
    return counts


@inline
def mask_level(codes: np.ndarray, word: int, level: int) -> np.uint64:
    """Return the mask of the 64 rows of `word` whose code is `level`."""
    return pack_mask(load(codes, 64 * word, 64) == level)


@kernel
def _fill_tables(
    left: Codes,
    right: Codes,
    pairs: np.ndarray,
    strata: np.ndarray,
    n_strata: int,
    offsets: np.ndarray,
    counts: np.ndarray,
) -> None:
    words = len(strata) // 64
    # Bit planes of the right variable's levels in each stratum, reused until that variable changes.
    planes, cached_variable = np.empty((_MAX_BIT_PLANE_CELLS, words), np.uint64), -1
    level_plane = np.empty(words, np.uint64)
    for test in range(len(pairs)):
        a, b = pairs[test, 0], pairs[test, 1]
        x, y, height, width = left.values[a], right.values[b], left.levels[a], right.levels[b]
        table = counts[offsets[test] : offsets[test + 1]]
        if not 0 < len(table) <= _MAX_BIT_PLANE_CELLS:
            for i in range(left.n):
                if (x[i] | y[i] | strata[i]) >= 0:
                    table[np.uint64((strata[i] * height + x[i]) * width + y[i])] += 1
            continue
        if b != cached_variable:
            cached_variable = b
            for k in range(n_strata):
                for c in range(width):
                    for w in range(words):
                        planes[k * width + c, w] = mask_level(y, w, c) & mask_level(strata, w, k)
        for r in range(height):
            for w in range(words):
                level_plane[w] = mask_level(x, w, r)
            for k in range(n_strata):
                for c in range(width):
                    count = np.uint64(0)
                    for w in range(words):
                        count += popcount(level_plane[w] & planes[k * width + c, w])
                    table[(k * height + r) * width + c] = count
