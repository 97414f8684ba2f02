"""An exact product of int8 matrices, a block at a time."""

from typing import Any

import numpy as np

from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import load, make_aligned_zeros, reinterpret, splat, store
from gpudep.runtime.simd_products import add_word_pairs, multiply_byte_pairs

TILE_HEIGHT = 5  # Its accumulators fill ten of the sixteen AVX2 registers.
BLOCK_HEIGHT = 24 * TILE_HEIGHT
PANEL_WIDTH = 16
BLOCK_WIDTH = 8 * PANEL_WIDTH
_BLOCK_DEPTH = 512  # words of four bytes, so that the panels of a block stay in the L2 cache
_PAIR_COUNT = 2 * PANEL_WIDTH
_INT16_MAX = 32_767


def pack_panels(digits: np.ndarray) -> np.ndarray:
    """Return the rows of `digits` as int32 (panels, words, PANEL_WIDTH), padded with zeros."""
    words = digits.view(np.int32)
    full_count, remainder = divmod(len(words), PANEL_WIDTH)
    shape = full_count + bool(remainder), words.shape[1], PANEL_WIDTH
    panels = make_aligned_zeros(shape, np.int32)
    split = full_count * PANEL_WIDTH
    panels[:full_count] = words[:split].reshape(-1, PANEL_WIDTH, shape[1]).transpose(0, 2, 1)
    panels[full_count:, :, :remainder] = words[split:].T
    return panels


@helper
def multiply_block(
    words: np.ndarray,
    max_products: np.ndarray,
    rows: np.ndarray,
    panels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Set `sums` (BLOCK_HEIGHT, BLOCK_WIDTH) to `rows` of `words` times `panels`, modulo 2³².

    `words` is an int32 view of codes from 0 to 127. `max_products` bounds the absolute product of
    a row's code and a digit, and so determines how many terms can be added in int16.
    """
    for index in range(0, sums.size, PANEL_WIDTH):
        store(sums, index, splat(np.int32(0), PANEL_WIDTH))
    for start in range(0, words.shape[1], _BLOCK_DEPTH):
        stop = min(start + _BLOCK_DEPTH, words.shape[1])
        for top in range(0, len(rows), TILE_HEIGHT):
            tile_rows = rows[top : top + TILE_HEIGHT]
            max_product = 1
            for row in tile_rows:
                max_product = max(max_product, max_products[row])
            run_length = _INT16_MAX // (2 * max_product)
            for panel in range(len(panels)):
                offset = top * BLOCK_WIDTH + panel * PANEL_WIDTH
                _multiply_tile(
                    words, tile_rows, panels[panel], start, stop, run_length, sums, offset
                )


@inline
def _multiply_tile(
    words: np.ndarray,
    rows: np.ndarray,
    panel: np.ndarray,
    start: int,
    stop: int,
    run_length: int,
    sums: np.ndarray,
    offset: int,
) -> None:
    last = len(rows) - 1  # A short tile repeats its last row.
    row0 = words[rows[0]]
    row1 = words[rows[min(1, last)]]
    row2 = words[rows[min(2, last)]]
    row3 = words[rows[min(3, last)]]
    row4 = words[rows[last]]
    word = np.uint64(start)
    while word < np.uint64(stop):
        sum0 = sum1 = sum2 = sum3 = sum4 = splat(np.int16(0), _PAIR_COUNT)
        run_stop = min(word + np.uint64(run_length), np.uint64(stop))
        while word < run_stop:
            digits = reinterpret(load(panel, word * np.uint64(PANEL_WIDTH), PANEL_WIDTH), np.int8)
            sum0 += _multiply_word(row0[word], digits)
            sum1 += _multiply_word(row1[word], digits)
            sum2 += _multiply_word(row2[word], digits)
            sum3 += _multiply_word(row3[word], digits)
            sum4 += _multiply_word(row4[word], digits)
            word += np.uint64(1)
        _accumulate_sums(sums, offset, sum0)
        _accumulate_sums(sums, offset + BLOCK_WIDTH, sum1)
        _accumulate_sums(sums, offset + 2 * BLOCK_WIDTH, sum2)
        _accumulate_sums(sums, offset + 3 * BLOCK_WIDTH, sum3)
        _accumulate_sums(sums, offset + 4 * BLOCK_WIDTH, sum4)


@inline
def _multiply_word(word: np.int32, digits: Any) -> Any:
    return multiply_byte_pairs(reinterpret(splat(word, PANEL_WIDTH), np.int8), digits)


@inline
def _accumulate_sums(sums: np.ndarray, offset: int, pair_sums: Any) -> None:
    store(sums, offset, load(sums, offset, PANEL_WIDTH) + add_word_pairs(pair_sums))
