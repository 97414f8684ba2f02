"""Conversion of matrices of small integers to codes."""

import numpy as np

from gpudep.backends.types import ROW_PADDING, Codes
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    select,
    store,
)
from gpudep.runtime.threads import map_ranges

_MISSING, _INVALID = np.int8(-128), np.int8(-127)
_TILE = 64  # rows
_CHUNK = 512  # variables whose codes stay cached between the two passes


def encode_columns(values: np.ndarray) -> Codes:
    n, count = values.shape
    codes = np.empty((count, -(-n // ROW_PADDING) * ROW_PADDING), np.int8)
    levels = np.empty(count, np.int64)
    by_variable = values.strides[0] == values.itemsize and values.flags.f_contiguous

    def fill_range(start: int, stop: int) -> None:
        for first in range(start, stop, _CHUNK):
            chunk = slice(first, min(first + _CHUNK, stop))
            if by_variable:
                _encode_rows(values.T[chunk], codes[chunk])
            else:
                _encode_transposed(values, first, codes[chunk])
            _shift_to_zero(codes[chunk], n, levels[chunk])

    map_ranges(fill_range, count, 0.3 * n, step=_TILE)
    return Codes(codes, levels, n)


@inline
def _encode_value(value: float) -> np.int8:
    if value != value:
        return _MISSING
    fits = (value >= -126) & (value <= 126)
    integer = np.int8(value if fits else value - value)
    return integer if fits & (integer == value) else _INVALID


@kernel
def _encode_rows(variables: np.ndarray, codes: np.ndarray) -> None:
    for v in range(len(codes)):
        for i in range(variables.shape[1]):
            codes[v, i] = _encode_value(variables[v, i])


@kernel
def _encode_transposed(values: np.ndarray, first: int, codes: np.ndarray) -> None:
    tile = np.empty((_TILE, _CHUNK), np.int8)
    tile_words, code_words = tile.view(np.uint64), codes.view(np.uint64)
    for top in range(0, len(values), _TILE):
        for i in range(min(_TILE, len(values) - top)):
            row = values[top + i, first : first + len(codes)]
            for v in range(len(row)):
                tile[i, v] = _encode_value(row[v])
        _transpose_squares(tile_words)
        for v in range(len(codes)):
            target = code_words[v, top // 8 :]
            for i in range(_TILE // 8):
                target[i] = tile_words[8 * i + (v & 7), v >> 3]


@inline
def _transpose_squares(words: np.ndarray) -> None:
    """Transpose each square of 8 × 8 bytes by swapping off-diagonal blocks of halving size."""
    width = words.shape[1]
    for step, mask in ((4, 0x00000000FFFFFFFF), (2, 0x0000FFFF0000FFFF), (1, 0x00FF00FF00FF00FF)):
        for i in range(len(words)):
            for index in range(i * width, i * width if i & step else (i + 1) * width, SIMD_WIDTH):
                upper = load(words, index, SIMD_WIDTH)
                lower = load(words, index + step * width, SIMD_WIDTH)
                swapped = ((upper >> 8 * step) ^ lower) & mask
                store(words, index, upper ^ (swapped << 8 * step))
                store(words, index + step * width, lower ^ swapped)


@kernel
def _shift_to_zero(codes: np.ndarray, n: int, levels: np.ndarray) -> None:
    width = codes.shape[1]
    for v in range(len(codes)):
        for i in range(n, width):
            codes[v, i] = _MISSING
        high = load(codes, v * width, 64)
        low = select(high == _MISSING, np.int8(127), high)
        for index in range(v * width, (v + 1) * width, 64):
            lanes = load(codes, index, 64)
            low, high = minimum(low, select(lanes == _MISSING, low, lanes)), maximum(high, lanes)
        min_code = reduce_min(low)
        span = np.int64(reduce_max(high)) - np.int64(min_code) + 1
        levels[v] = -1 if min_code == _INVALID or span > 127 else max(span, 0)
        for index in range(v * width, (v + 1) * width, 64):
            lanes = load(codes, index, 64)
            store(codes, index, select(lanes == _MISSING, np.int8(-1), lanes - min_code))
