"""Bit-sliced counts, for 512 draws at once, of the listed rows or edges in a group.

Carry-save adders store each draw's count across bit planes, at two instructions per item.
"""

from typing import Any

import numpy as np

from gpudep.backends.types import DRAWS_PER_SLICE, EDGE_PADDING
from gpudep.runtime.jit import array_helper, helper, inline
from gpudep.runtime.simd import (
    SIMD_WIDTH,
    add_carry_save,
    allocate_aligned,
    convert,
    load,
    select,
    splat,
    store,
    unpack_mask,
)

# Lists are padded to a multiple of this with the row that is in no group.
LIST_PADDING = EDGE_PADDING


@array_helper
def allocate_digits() -> np.ndarray:
    """Allocate the scratch buffer of `count_bitsliced`."""
    return allocate_aligned(32 * SIMD_WIDTH, np.uint64)


@inline
def _load_item(group: Any, other: Any, rows: Any, partners: Any, i: int) -> Any:
    row = rows[np.uint64(i)] * SIMD_WIDTH
    if partners is None:
        return load(group, row, SIMD_WIDTH)
    partner = partners[np.uint64(i)] * SIMD_WIDTH
    if other is None:
        return load(group, row, SIMD_WIDTH) & load(group, partner, SIMD_WIDTH)
    forward = load(group, row, SIMD_WIDTH) & load(other, partner, SIMD_WIDTH)
    return forward | (load(other, row, SIMD_WIDTH) & load(group, partner, SIMD_WIDTH))


@inline
def _add_four(
    group: Any, other: Any, rows: Any, partners: Any, i: int, ones: Any, twos: Any
) -> Any:
    a = _load_item(group, other, rows, partners, i)
    b = _load_item(group, other, rows, partners, i + 1)
    c = _load_item(group, other, rows, partners, i + 2)
    d = _load_item(group, other, rows, partners, i + 3)
    ones, first = add_carry_save(ones, a, b)
    ones, second = add_carry_save(ones, c, d)
    twos, carry = add_carry_save(twos, first, second)
    return ones, twos, carry


@helper
def count_bitsliced(
    group: np.ndarray,
    other: np.ndarray | None,
    rows: np.ndarray,
    partners: np.ndarray | None,
    digits: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Set `counts` (int32, one for each draw of a slice) from the planes of one or two groups.

    Without `partners` it counts the rows that are in `group`. With them it counts the edges inside
    `group` or, given `other`, those between the two groups.
    """
    n_digits = 4
    while len(rows) >> n_digits:
        n_digits += 1
    ones = twos = fours = eights = pending = zero = splat(np.uint64(0), SIMD_WIDTH)
    for digit in range(4, n_digits):
        store(digits, digit * SIMD_WIDTH, zero)
    for i in range(0, len(rows), LIST_PADDING):
        ones, twos, a = _add_four(group, other, rows, partners, i, ones, twos)
        ones, twos, b = _add_four(group, other, rows, partners, i + 4, ones, twos)
        fours, first = add_carry_save(fours, a, b)
        ones, twos, a = _add_four(group, other, rows, partners, i + 8, ones, twos)
        ones, twos, b = _add_four(group, other, rows, partners, i + 12, ones, twos)
        fours, second = add_carry_save(fours, a, b)
        eights, carry = add_carry_save(eights, first, second)
        if not i & LIST_PADDING and i + LIST_PADDING < len(rows):
            pending = carry  # Propagating carries in pairs halves the memory accesses.
            continue
        sixteens, carry = add_carry_save(load(digits, 4 * SIMD_WIDTH, SIMD_WIDTH), pending, carry)
        store(digits, 4 * SIMD_WIDTH, sixteens)
        pending = zero
        for digit in range(5, n_digits):
            old = load(digits, digit * SIMD_WIDTH, SIMD_WIDTH)
            store(digits, digit * SIMD_WIDTH, old ^ carry)
            carry &= old
    store(digits, 0, ones)
    store(digits, SIMD_WIDTH, twos)
    store(digits, 2 * SIMD_WIDTH, fours)
    store(digits, 3 * SIMD_WIDTH, eights)
    _gather_digits(digits, n_digits, counts)


@helper
def _gather_digits(digits: np.ndarray, n_digits: int, counts: np.ndarray) -> None:
    for word in range(DRAWS_PER_SLICE // 64):
        count = splat(np.int32(0), 64)
        for low in range(0, n_digits, 8):  # Bytes take a quarter of the instructions.
            byte = splat(np.uint8(0), 64)
            for digit in range(min(low + 8, n_digits) - 1, low - 1, -1):
                byte += byte
                byte = select(unpack_mask(digits[digit * SIMD_WIDTH + word]), byte + 1, byte)
            count |= convert(byte, np.int32) << low
        store(counts, 64 * word, count)
