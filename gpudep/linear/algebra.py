"""Linear algebra for kernels. Unlike BLAS, it rounds alike for any shape and thread count."""

import math

import numpy as np

from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import fma, load, reduce_min, select, splat, store
from gpudep.runtime.simd_products import sum_float_lanes

WIDTH = 16  # float64 lanes: enough independent sums to hide the latency of a multiply-add
_WIDE = 2 * WIDTH


@inline
def sum_products(left: np.ndarray, right: np.ndarray) -> float:
    """Return the dot product of two contiguous vectors, over the length of `left`."""
    vector_stop = len(left) - len(left) % WIDTH
    sums = splat(0.0, WIDTH)
    for index in range(0, vector_stop, WIDTH):
        sums = fma(load(left, index, WIDTH), load(right, index, WIDTH), sums)
    total = sum_float_lanes(sums)
    for index in range(vector_stop, len(left)):
        total += left[index] * right[index]
    return total


@helper
def multiply_vector(matrix: np.ndarray, vector: np.ndarray, products: np.ndarray) -> None:
    """Store `matrix @ vector`, rounded as in `sum_products`. Three rows share each load."""
    vector_stop = len(vector) - len(vector) % WIDTH
    row_stop = len(matrix) - len(matrix) % 3
    for row in range(0, row_stop, 3):
        first = second = third = splat(0.0, WIDTH)
        for index in range(0, vector_stop, WIDTH):
            values = load(vector, index, WIDTH)
            first = fma(values, load(matrix[row], index, WIDTH), first)
            second = fma(values, load(matrix[row + 1], index, WIDTH), second)
            third = fma(values, load(matrix[row + 2], index, WIDTH), third)
        products[row] = sum_float_lanes(first)
        products[row + 1] = sum_float_lanes(second)
        products[row + 2] = sum_float_lanes(third)
    for row in range(row_stop):
        for index in range(vector_stop, len(vector)):
            products[row] += vector[index] * matrix[row, index]
    for row in range(row_stop, len(matrix)):
        products[row] = sum_products(vector, matrix[row])


@helper
def add_combination(
    vector: np.ndarray, matrix: np.ndarray, coefficients: np.ndarray, factor: float
) -> None:
    """Add `factor * coefficients @ matrix` to `vector`."""
    vector_stop = len(vector) - len(vector) % _WIDE
    for index in range(0, vector_stop, _WIDE):
        values = load(vector, index, _WIDE)
        for row in range(len(matrix)):
            values = fma(load(matrix[row], index, _WIDE), factor * coefficients[row], values)
        store(vector, index, values)
    for index in range(vector_stop, len(vector)):
        for row in range(len(matrix)):
            vector[index] = fma(matrix[row, index], factor * coefficients[row], vector[index])


@helper
def find_range(values: np.ndarray) -> tuple[float, float]:
    """Return the minimum and the maximum, ignoring NaN."""
    vector_stop = len(values) - len(values) % WIDTH
    lows = splat(np.inf, WIDTH)
    highs = splat(-np.inf, WIDTH)
    for index in range(0, vector_stop, WIDTH):
        lanes = load(values, index, WIDTH)
        lows = select(lanes < lows, lanes, lows)
        highs = select(lanes > highs, lanes, highs)
    low = reduce_min(lows)
    high = -reduce_min(0.0 - highs)
    for value in values[vector_stop:]:
        low = value if value < low else low
        high = value if value > high else high
    return low, high


@helper
def factor_cholesky(matrix: np.ndarray, size: int, min_pivot: float) -> tuple[int, float]:
    """Factor the lower triangle of `matrix[:size, :size]` in place, with inverted diagonal.

    A row whose pivot is at most `min_pivot` is dropped. Return the rank and the log determinant.
    """
    rank = 0
    log_determinant = 0.0
    for row in range(size):
        for column in range(row + 1):
            value = matrix[row, column]
            for index in range(column):
                value -= matrix[row, index] * matrix[column, index]
            if column < row:
                matrix[row, column] = value * matrix[column, column]
            elif value > min_pivot:
                matrix[row, row] = 1 / math.sqrt(value)
                log_determinant += math.log(value)
                rank += 1
            else:
                matrix[row, row] = 0.0
    return rank, log_determinant


@helper
def solve_cholesky(factor: np.ndarray, vector: np.ndarray) -> float:
    """Replace `vector` v by A⁻¹v, where `factor` is that of A. Return v'A⁻¹v."""
    squares = 0.0
    for row in range(len(vector)):
        value = vector[row]
        for column in range(row):
            value -= factor[row, column] * vector[column]
        vector[row] = value * factor[row, row]
        squares += vector[row] ** 2
    for row in range(len(vector) - 1, -1, -1):
        vector[row] *= factor[row, row]
        for column in range(row):
            vector[column] -= factor[row, column] * vector[row]
    return squares
