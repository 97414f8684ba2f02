"""Statistics of a permuted outcome after regression, in float32 and in one fixed order."""

from functools import partial
from typing import Any

import numpy as np

from gpudep.backends.cpu.permutations import CpuPermutations
from gpudep.backends.types import DRAWS_PER_TILE, MIN_BASIS_SQUARES, Sets
from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import (
    allocate_aligned,
    fma,
    load,
    make_aligned_zeros,
    select,
    splat,
    sqrt,
    store,
)
from gpudep.runtime.threads import map_ranges

_TILE = DRAWS_PER_TILE


@inline
def _make_zeros() -> Any:
    return splat(np.float32(0), _TILE)


def permute_bases(
    basis: np.ndarray, covariates: np.ndarray, permutations: CpuPermutations
) -> np.ndarray:
    tile_count = -(-len(permutations.order) // _TILE)
    bases = make_aligned_zeros((tile_count, *basis.shape, _TILE), np.float32)
    orders = permutations.design.order, permutations.order
    fill_range = partial(_fill_bases, basis, covariates, *orders, bases)
    map_ranges(fill_range, tile_count, basis.size * (_TILE + 4 * len(covariates)))
    return bases


@kernel
def _fill_bases(
    basis: np.ndarray,
    covariates: np.ndarray,
    identity: np.ndarray,
    order: np.ndarray,
    bases: np.ndarray,
    start: int,
    stop: int,
) -> None:
    rank, n = basis.shape
    for tile in range(start, stop):
        squares = _make_zeros()
        for column in range(rank):
            source, target = basis[column], bases[tile, column]
            for lane in range(min(_TILE, len(order) - tile * _TILE)):
                rows = order[tile * _TILE + lane]
                for position in range(n):
                    target[np.uint32(identity[position]), lane] = source[rows[position]]
            for covariate in covariates:
                product = _make_zeros()
                for row in range(n):
                    product = fma(load(target, row * _TILE, _TILE), covariate[row], product)
                for row in range(n):
                    residual = fma(product, -covariate[row], load(target, row * _TILE, _TILE))
                    store(target, row * _TILE, residual)
            for row in range(n):
                entry = load(target, row * _TILE, _TILE)
                squares = fma(entry, entry, squares)
        scale = sqrt(splat(np.float32(rank), _TILE) / squares)
        scale = select(squares > np.float32(MIN_BASIS_SQUARES), scale, _make_zeros())
        for offset in range(tile * rank * n * _TILE, (tile + 1) * rank * n * _TILE, _TILE):
            store(bases, offset, load(bases, offset, _TILE) * scale)


def sum_projection_norms(
    values: np.ndarray, sets: Sets, is_squared: np.ndarray, bases: np.ndarray
) -> np.ndarray:
    is_used = np.zeros(len(values), bool)
    is_used[sets.members] = True
    variables = np.flatnonzero(is_used)
    renumbered = Sets(sets.offsets, (np.cumsum(is_used) - 1)[sets.members])
    sums = np.empty((len(is_squared), len(bases) * _TILE), np.float32)
    fill_range = partial(_fill_norm_sums, values, variables, renumbered, is_squared, bases, sums)
    map_ranges(fill_range, len(bases), len(variables) * bases[0].size / 40 + len(sets.members))
    return sums


@kernel
def _fill_norm_sums(
    values: np.ndarray,
    variables: np.ndarray,
    sets: Sets,
    is_squared: np.ndarray,
    bases: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, rank, n, _ = bases.shape
    last = len(variables) - 1
    norms = allocate_aligned((len(variables) + 2) * _TILE, np.float32)
    for tile in range(start, stop):
        for first in range(0, len(variables), 3):  # Three rows of a tile fill the AVX2 registers.
            x = values[variables[first]]
            y = values[variables[min(first + 1, last)]]
            z = values[variables[min(first + 2, last)]]
            x_squares = y_squares = z_squares = _make_zeros()
            for column in range(rank):
                offset = (tile * rank + column) * n * _TILE
                x_product = y_product = z_product = _make_zeros()
                for row in range(n):
                    entry = load(bases, offset + row * _TILE, _TILE)
                    x_product = fma(entry, x[row], x_product)
                    y_product = fma(entry, y[row], y_product)
                    z_product = fma(entry, z[row], z_product)
                x_squares = fma(x_product, x_product, x_squares)
                y_squares = fma(y_product, y_product, y_squares)
                z_squares = fma(z_product, z_product, z_squares)
            store(norms, first * _TILE, sqrt(x_squares))
            store(norms, (first + 1) * _TILE, sqrt(y_squares))
            store(norms, (first + 2) * _TILE, sqrt(z_squares))
        for index in range(len(sums)):
            total = _make_zeros()
            for member in sets.members[sets.offsets[index] : sets.offsets[index + 1]]:
                norm = load(norms, member * _TILE, _TILE)
                total = fma(norm, norm, total) if is_squared[index] else total + norm
            store(sums, index * sums.shape[1] + tile * _TILE, total)


def sum_edge_products(edges: np.ndarray, diagonal: np.ndarray, bases: np.ndarray) -> np.ndarray:
    sums = np.empty((len(edges), len(bases) * _TILE), np.float32)
    fill_range = partial(_fill_edge_sums, edges, diagonal, bases, sums)
    map_ranges(fill_range, len(bases) * len(edges), 2 * bases.shape[1] * edges.shape[2])
    return sums


@kernel
def _fill_edge_sums(
    edges: np.ndarray,
    diagonal: np.ndarray,
    bases: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    _, rank, n, _ = bases.shape
    for task in range(start, stop):
        tile, graph = divmod(task, len(edges))
        rows, partners, weights = edges[graph, 0], edges[graph, 1], diagonal[graph]
        total = _make_zeros()
        for column in range(rank):
            entries = bases[tile, column]
            for edge in range(len(rows)):
                if rows[edge] == n:
                    break
                entry = load(entries, rows[edge] * _TILE, _TILE)
                total = fma(entry, load(entries, partners[edge] * _TILE, _TILE), total)
            for row in range(n):
                entry = load(entries, row * _TILE, _TILE)
                total = fma(entry * entry, weights[row], total)
        store(sums, graph * sums.shape[1] + tile * _TILE, total)


def compute_penalized_distances(
    values: np.ndarray, sets: Sets, penalty: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    set_count = len(coefficients)
    n = len(penalty)
    distances = np.empty((set_count, n, n))
    fill_range = partial(_fill_distances, values, sets, penalty, coefficients, distances)
    map_ranges(fill_range, set_count * -(-n // _TILE), n * (_TILE + len(sets.members) / set_count))
    return distances


@kernel
def _fill_distances(
    values: np.ndarray,
    sets: Sets,
    penalty: np.ndarray,
    coefficients: np.ndarray,
    distances: np.ndarray,
    start: int,
    stop: int,
) -> None:
    n = len(penalty)
    lanes = allocate_aligned(_TILE, np.float32)
    for task in range(start, stop):
        index, tile = divmod(task, -(-n // _TILE))
        members = sets.members[sets.offsets[index] : sets.offsets[index + 1]]
        span = slice(tile * _TILE, min(n, (tile + 1) * _TILE))
        points = allocate_aligned(len(members) * _TILE, np.float32)
        for slot, member in enumerate(members):
            for lane, value in enumerate(values[member, span]):
                points[slot * _TILE + lane] = value
        scale, weight = coefficients[index, 0], coefficients[index, 1]
        for row in range(n):
            squares = _make_zeros()
            for slot in range(len(members)):
                difference = (
                    load(points, slot * _TILE, _TILE) - values[np.uint64(members[slot]), row]
                )
                squares = fma(difference, difference, squares)
            store(lanes, 0, squares)
            target, penalties = distances[index, row, span], penalty[row, span]
            for lane in range(len(target)):
                target[lane] = scale * lanes[lane] + weight * penalties[lane]
