"""Many features tested against the same permutations of a target."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_threads
from gpudep.backends.cuda.permutations import CudaPermutations
from gpudep.backends.cuda.planes import count_planes, to_planes
from gpudep.backends.cuda.products import (
    TILE_HEIGHT,
    choose_tile_draws,
    count_tile_blocks,
    launch_tiles,
    split_into_tiles,
)
from gpudep.backends.cuda.table_statistics import pack_formula
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.types import Codes, Formula
from gpudep.runtime.permutations import Design


def screen_permutations(
    features: Codes,
    permutations: CudaPermutations,
    formula: Formula,
    weight: np.ndarray,
    shift: np.ndarray,
    threshold: np.ndarray,
    coefficients: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    codes = get_resident(features.values)
    levels = features.levels
    design = permutations.design
    n_draws = len(permutations.order)
    n_planes = count_planes(codes, levels, features.n)
    missing = _count_missing(codes, features.n, design) if (n_planes == levels).any() else None
    planes = to_planes(codes, n_planes, permutations.words)

    first_feature, tile_height = split_into_tiles(n_planes, TILE_HEIGHT)
    tile_draws = choose_tile_draws(design.n_groups - 1)
    tile_count = (len(first_feature) - 1) * ceil_div(n_draws, tile_draws)
    n_strata = weight.shape[1]
    partial_size = 2 * np.diff(first_feature).max() * max(tile_draws, WARP) * (n_strata > 1)
    blocks = count_tile_blocks(tile_count, 8 * partial_size)
    exceedances = zeros(len(levels), np.uint64)
    maxima = upload(_to_sortable(np.full(n_draws, -np.inf).view(np.int64)))
    launch_tiles(
        "screen_permutations.screen_features",
        tile_count,
        tile_height * tile_draws * (design.n_groups - 1),
        *(codes, codes.shape[1], get_resident(levels), *planes, missing),
        *(permutations.planes, permutations.order, features.n, n_draws),
        *(permutations.words.first_word, upload(design.bounds), n_strata, design.n_groups),
        pack_formula(formula),
        *(get_resident(weight), get_resident(shift), upload(threshold), get_resident(coefficients)),
        *(
            upload(first_feature),
            tile_draws,
            empty(int(blocks * partial_size), float),
            partial_size,
        ),
        *(exceedances, maxima),
        max_blocks=blocks,
        Code=codes.dtype,
    )
    return download(exceedances).astype(np.int64), _to_sortable(download(maxima)).view(np.float64)


def _to_sortable(bits: np.ndarray) -> np.ndarray:
    """Map the bits of floats to integers that sort in the same order. It is its own inverse."""
    return np.where(bits < 0, bits ^ (2**63 - 1), bits)


def _count_missing(codes: DeviceArray, n: int, design: Design) -> DeviceArray:
    """Count each feature's missing rows in each group of each stratum."""
    n_cells = len(design.bounds) - 1
    cell_of_row = np.empty(n, np.int32)
    cell_of_row[design.order] = np.repeat(np.arange(n_cells), np.diff(design.bounds))
    missing = zeros((len(codes), n_cells), np.int32)
    arguments = codes, *codes.shape, n, upload(cell_of_row), n_cells, missing
    kernel = "screen_permutations.count_missing"
    launch_threads(kernel, len(codes) * n, *arguments, Code=codes.dtype)
    return missing
