"""Univariate distances: their sums in O(n) time, and their products in O(n log n).

With x ascending, Σ|xᵢ - xⱼ||yᵢ - yⱼ| = 2 Σ xᵢ (2 Lᵢ - bᵢ), where bᵢ sums |yᵢ - yⱼ| over all j, and
Lᵢ over j < i. Lᵢ follows from the count and the total of the earlier, smaller y. Both are
integers, so each backend may use its own prefix-sum tree.
"""

import math

import numpy as np

from gpudep.backends.types import SortedDistances
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import allocate_aligned, load, select, store, unpack_mask

_BITS = 61  # A stratum's absolute values add up to less than 2**_BITS.


@inline
def add_compensated(total: float, error: float, term: float) -> tuple[float, float]:
    """Return the new sum and its accumulated rounding error (Knuth's two-sum)."""
    new_total = total + term
    rounded_term = new_total - total
    return new_total, error + ((total - (new_total - rounded_term)) + (term - rounded_term))


@inline
def compute_row_offset(row_sum: float, total: float, n: int, unbiased: bool) -> float:
    """Return a row's offset. A centred distance is the distance minus its two rows' offsets."""
    if unbiased:
        return (row_sum - total / (2.0 * (n - 1))) / (n - 2) if n > 3 else 0.0
    return (row_sum - total / (2.0 * n)) / n


@kernel
def centre_sorted(
    data: np.ndarray,
    distances: SortedDistances,
    unbiased: bool,
    exponent: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill `distances` from its bounds and rows. A stratum's values are in units of 2**exponent.

    `moments` gets each stratum's sums of distances, of their squares, and of centred squares.
    """
    for stratum in range(len(exponent)):
        start, stop = distances.bounds[stratum], distances.bounds[stratum + 1]
        values, sums, n = distances.values[start:stop], distances.sums[start:stop], stop - start
        for i in range(n):
            sums[i] = data[distances.rows[start + i]]
        if unbiased and n > 3:  # U-centring cancels the outermost two intervals.
            sums[0], sums[n - 1] = sums[1], sums[n - 2]
        exponent[stratum] = _to_integers(sums, values)

        value_sum, below = 0, 0
        for value in values:
            value_sum += value
        total, error = 0.0, 0.0
        for i in range(n):
            sums[i] = float(values[i]) * (2 * i - n) + float(value_sum - 2 * below)
            below += values[i]
            total, error = add_compensated(total, error, sums[i])
        total += error

        squares, centred, error = 0.0, 0.0, 0.0
        for i in range(n):
            distances.offsets[start + i] = offset = compute_row_offset(sums[i], total, n, unbiased)
            square = 2 * float(values[i]) * (float(values[i]) * n - float(value_sum))
            squares += square
            centred, error = add_compensated(centred, error, square - 2 * offset * sums[i])
        moments[0, stratum], moments[1, stratum] = total, squares
        moments[2, stratum] = centred + error


@inline
def _to_integers(ascending: np.ndarray, values: np.ndarray) -> int:
    """Subtract the median, and round to the smallest power-of-two unit that cannot overflow."""
    largest = max(math.frexp(max(-ascending[0], ascending[-1]))[1], -1000)
    scale = math.ldexp(1.0, -largest)
    median, deviation_sum = ascending[len(values) // 2] * scale, 0.0
    for value in ascending:
        deviation_sum += abs(value * scale - median)
    unit = math.frexp(deviation_sum)[1] - _BITS
    inverse_unit = math.ldexp(1.0, -unit)
    for i in range(len(values)):
        values[i] = np.rint((ascending[i] * scale - median) * inverse_unit)
    return largest + unit


@kernel
def compute_sorted_products(
    fixed: SortedDistances, permuted: SortedDistances, order: np.ndarray, products: np.ndarray
) -> None:
    capacity = order.shape[1] * 8 // 7 + 128
    counts, totals = allocate_aligned(capacity, np.int32), allocate_aligned(capacity, np.int64)
    for draw in range(len(order)):
        permutation = order[draw]
        for stratum in range(products.shape[1]):
            start, stop = fixed.bounds[stratum], fixed.bounds[stratum + 1]
            clear_tree(counts, totals, stop - start)
            prefix_sum, product, error = 0, 0.0, 0.0
            for i in range(np.uint64(start), np.uint64(stop)):
                index = permutation[np.uint32(fixed.rows[i])]
                x, y = float(fixed.values[i]), permuted.values[index]
                count, below = insert_value(counts, totals, stop - start, index - start, y)
                balance = 2 * count - (np.int64(i) - start)
                distance_sum = float(y) * balance + float(prefix_sum - 2 * below)
                prefix_sum += y
                term = 2 * x * distance_sum - (x + fixed.offsets[i]) * permuted.sums[index]
                product, error = add_compensated(product, error, term)
            products[draw, stratum] = 2 * (product + error)


@inline
def clear_tree(counts: np.ndarray, totals: np.ndarray, width: int) -> None:
    used = 0
    while width > 1:
        width = (width + 7) >> 3
        used += 8 * width
    for slot in range(used):
        counts[slot], totals[slot] = 0, 0


@inline
def insert_value(
    counts: np.ndarray, totals: np.ndarray, width: int, rank: int, value: int
) -> tuple[int, int]:
    """Add `value` to an eight-way prefix-sum tree. Return the count and total of lower ranks."""
    count, total, level = 0, 0, 0
    while width > 1:
        count += counts[np.uint64(level + rank)]
        total += totals[np.uint64(level + rank)]
        node, later = level + (rank & ~7), unpack_mask(np.uint8(0xFE << (rank & 7)))
        store(counts, node, load(counts, node, 8) + select(later, np.int32(1), np.int32(0)))
        store(totals, node, load(totals, node, 8) + select(later, value, 0))
        width, rank = (width + 7) >> 3, rank >> 3
        level += 8 * width
    return count, total
