"""Statistics of a permuted outcome after regression, and their tail probabilities."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, split_chunks, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.permutations import CudaPermutations
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.types import MIN_BASIS_SQUARES, QuadraticForms, RowSwaps, Sets
from gpudep.runtime.device_arrays import Array

_THREAD_VARIABLES = 8  # as in projections.cu
_THREAD_TILES = 4
_THREAD_ROWS = 8


def permute_bases(
    basis: np.ndarray, covariates: np.ndarray, permutations: CudaPermutations
) -> DeviceArray:
    draw_count = len(permutations.order)
    bases = zeros((ceil_div(draw_count, WARP), *basis.shape, WARP), np.float32)
    launch_kernel(  # Blocks of one warp distribute the draws over all multiprocessors.
        "projections.permute_bases",
        len(bases),
        WARP,
        *(get_resident(basis), *basis.shape, get_resident(covariates), len(covariates)),
        *(get_resident(permutations.design.order), permutations.order, draw_count),
        *(MIN_BASIS_SQUARES, bases),
    )
    return bases


def sum_projection_norms(
    values: Array, sets: Sets, is_squared: np.ndarray, bases: Array
) -> DeviceArray:
    is_used = np.zeros(len(values), bool)
    is_used[sets.members] = True
    variables = upload(np.flatnonzero(is_used))
    members = upload(sets.offsets), upload((np.cumsum(is_used) - 1)[sets.members], np.int32)
    set_count = len(is_squared)
    bases, flags = upload(bases), upload(is_squared)
    sums = empty((set_count, len(bases) * WARP), np.float32)
    for tiles in split_chunks(len(bases), 4 * WARP * len(variables)):
        tile_count = tiles.stop - tiles.start
        norms = empty((len(variables), tile_count * WARP), np.float32)
        launch_threads(
            "projections.compute_norms",
            ceil_div(len(variables), _THREAD_VARIABLES)
            * ceil_div(tile_count, _THREAD_TILES)
            * WARP,
            *(get_resident(values), variables, len(variables)),
            *(bases[tiles], tile_count, *bases.shape[1:3], norms),
        )
        launch_threads(
            "projections.add_norms",
            set_count * norms.shape[1],
            *(norms, norms.shape[1], *members, flags, set_count),
            *(tiles.start * WARP, sums.shape[1], sums),
        )
        del norms  # The next chunk reuses its memory.
    return sums


def sum_edge_products(edges: Array, diagonal: Array, bases: Array) -> DeviceArray:
    sums = empty((len(edges), len(bases) * WARP), np.float32)
    launch_threads(
        "projections.sum_edge_products",
        sums.size,
        *(upload(edges), len(edges), edges.shape[2], upload(diagonal)),
        *(upload(bases), *bases.shape[:3], sums),
    )
    return sums


def compute_penalized_distances(
    values: Array, sets: Sets, penalty: Array, coefficients: np.ndarray
) -> DeviceArray:
    n = len(penalty)
    distances = empty((len(coefficients), n, n), np.float64)
    launch_threads(
        "projections.compute_distances",
        len(distances) * ceil_div(n, _THREAD_ROWS) * n,
        *(get_resident(values), n, upload(sets.offsets), upload(sets.members), len(distances)),
        *(get_resident(penalty), upload(coefficients), distances),
    )
    return distances


def temper_quadratic_forms(forms: QuadraticForms, swaps: RowSwaps) -> np.ndarray:
    count = len(forms.keys)
    rank, n = swaps.basis.shape
    estimates = empty((count, 2), np.float64)
    launch_kernel(
        "projection_tails.temper_forms",
        count,
        WARP,
        *map(upload, forms),
        *(upload(swaps.basis), rank, n, *map(upload, (swaps.order, swaps.starts, swaps.sizes))),
        *(swaps.step_count, swaps.min_pvalue, MIN_BASIS_SQUARES),
        zeros((count, rank, n, WARP), np.float32),
        zeros((int(forms.offsets[-1]), rank, WARP), np.float32),
        estimates,
    )
    return download(estimates)
