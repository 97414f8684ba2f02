"""Swaps of the partners of two rows, for multilevel splitting.

A swap changes two rows and two columns of the permuted distances, so the change of their inner
product with the fixed ones takes one pass over the stratum.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.types import MatrixPairs, PairingChain, VectorPairs
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.random_stream import derive_stream, draw_below
from gpudep.runtime.simd import absolute, allocate_aligned, load, splat, store
from gpudep.runtime.threads import map_ranges

_WARP = 32  # partial sums, as in the CUDA kernel


class _Scratch(NamedTuple):
    partners: np.ndarray  # per row: the partner's value or, for matrices, a difference of distances
    differences: np.ndarray
    lanes: np.ndarray


def move_pairings(
    chain: PairingChain,
    pairs: VectorPairs | MatrixPairs,
    orders: np.ndarray,
    products: np.ndarray,
    level: float,
    key: int,
) -> tuple[np.ndarray, np.ndarray]:
    orders, products = orders.copy(), products.copy()
    # Numba compiles only the branch of the argument that is not None.
    variants = (pairs, None) if isinstance(pairs, VectorPairs) else (None, pairs)
    move_range = partial(_move_particles, chain, *variants, level, np.uint64(key), orders, products)
    nanoseconds = chain.step_count * (40 + orders.shape[1] / products.shape[1] / 2)
    map_ranges(move_range, len(orders), nanoseconds)
    return orders, products


@kernel
def _move_particles(
    chain: PairingChain,
    vectors: VectorPairs | None,
    matrices: MatrixPairs | None,
    level: float,
    key: np.uint64,
    orders: np.ndarray,
    products: np.ndarray,
    first_particle: int,
    stop_particle: int,
) -> None:
    n = orders.shape[1]
    partners = allocate_aligned(n, np.float64)
    scratch = _Scratch(partners, allocate_aligned(n, np.float64), np.empty(_WARP))
    for particle in range(first_particle, stop_particle):
        state, order = derive_stream(key, particle), orders[particle]
        if vectors is not None:
            for row in range(n):
                partners[row] = vectors.permuted_values[order[row]]
        value = 0.0
        for stratum in range(products.shape[1]):
            value += _weight_product(chain, stratum, products[particle, stratum])
        for _ in range(chain.step_count):
            state, index = draw_below(state, len(chain.swappable))
            i, cell = chain.swappable[index, 0], chain.swappable[index, 1]
            stratum = chain.swappable[index, 2]
            state, other = draw_below(state, chain.cells[cell + 1] - chain.cells[cell])
            j = chain.cells[cell] + np.int64(other)
            start, stop = chain.bounds[stratum], chain.bounds[stratum + 1]
            before = after = products[particle, stratum]
            if vectors is not None:
                after += _compute_vector_delta(vectors, order, start, stop, i, j, scratch)
            if matrices is not None:
                after += _compute_matrix_delta(matrices, order, start, stop, i, j, scratch)
            proposed = value + _weight_product(chain, stratum, after)
            proposed -= _weight_product(chain, stratum, before)
            if proposed > level:
                order[i], order[j] = order[j], order[i]
                partners[i], partners[j] = partners[j], partners[i]
                value = proposed
                products[particle, stratum] = after


@inline
def _weight_product(chain: PairingChain, stratum: int, product: float) -> float:
    return chain.weight[stratum] * (np.sqrt(max(product, 0.0)) if chain.root else product)


@inline
def _sum_warp(lanes: Any, scratch: np.ndarray) -> float:
    """Add halves, in the order of `warp_sum` in common.cuh."""
    store(scratch, 0, lanes)
    store(scratch, 0, load(scratch, 0, 16) + load(scratch, 16, 16))
    store(scratch, 0, load(scratch, 0, 8) + load(scratch, 8, 8))
    store(scratch, 0, load(scratch, 0, 4) + load(scratch, 4, 4))
    return (scratch[0] + scratch[2]) + (scratch[1] + scratch[3])


@helper
def _compute_matrix_delta(
    pairs: MatrixPairs, order: np.ndarray, start: int, stop: int, i: int, j: int, scratch: _Scratch
) -> float:
    fixed_i, fixed_j = pairs.table[pairs.row_starts[i] :], pairs.table[pairs.row_starts[j] :]
    permuted_i = pairs.permuted_table[pairs.row_starts[order[i]] :]
    permuted_j = pairs.permuted_table[pairs.row_starts[order[j]] :]
    permutation, size = order[start:stop], stop - start
    differences, gathered = scratch.differences, scratch.partners
    for column in range(size):
        differences[column] = permuted_j[column] - permuted_i[column]
    lanes, simd_size = splat(0.0, _WARP), size - size % _WARP
    for first in range(0, simd_size, _WARP):
        for lane in range(_WARP):
            k = np.uint64(first + lane)
            gathered[k] = differences[np.uint32(permutation[k] - start)]
        if first:  # One block behind, so that the scalar stores have retired.
            lanes += _multiply_block(fixed_i, fixed_j, gathered, first - _WARP)
    if simd_size:
        lanes += _multiply_block(fixed_i, fixed_j, gathered, simd_size - _WARP)
    delta = _sum_warp(lanes, scratch.lanes)
    for row in range(np.uint64(simd_size), np.uint64(size)):
        delta += (fixed_i[row] - fixed_j[row]) * differences[np.uint32(permutation[row] - start)]
    # Correct the entries (i, i), (i, j), (j, i) and (j, j), whose columns are swapped as well.
    p, q = order[i] - start, order[j] - start
    fixed_cross = fixed_i[i - start] + fixed_j[j - start] - 2 * fixed_i[j - start]
    return 2 * delta + fixed_cross * (permuted_i[p] + permuted_j[q] - 2 * permuted_i[q])


@inline
def _multiply_block(left: np.ndarray, right: np.ndarray, factors: np.ndarray, first: int) -> Any:
    return (load(left, first, _WARP) - load(right, first, _WARP)) * load(factors, first, _WARP)


@helper
def _compute_vector_delta(
    pairs: VectorPairs, order: np.ndarray, start: int, stop: int, i: int, j: int, scratch: _Scratch
) -> float:
    y, sums = scratch.partners, pairs.permuted_sums
    simd_stop = stop - (stop - start) % _WARP
    delta = (pairs.offsets[i] - pairs.offsets[j]) * (sums[order[i]] - sums[order[j]])
    for term in range(len(pairs.values)):
        x = pairs.values[term]
        lanes = splat(0.0, _WARP)
        rows = x[i], x[j], y[i], y[j]
        for first in range(start, simd_stop, _WARP):
            lanes += _compute_row_delta(rows, load(x, first, _WARP), load(y, first, _WARP))
        total = _sum_warp(lanes, scratch.lanes) + 2 * abs(x[i] - x[j]) * abs(y[i] - y[j])
        for k in range(np.uint64(simd_stop), np.uint64(stop)):
            total += _compute_row_delta(rows, x[k], y[k])
        delta += pairs.coefficients[term] * total
    return 2 * delta


@inline
def _compute_row_delta(rows: tuple[float, float, float, float], x: Any, y: Any) -> Any:
    xi, xj, yi, yj = rows
    return (absolute(x - xi) - absolute(x - xj)) * (absolute(y - yj) - absolute(y - yi))
