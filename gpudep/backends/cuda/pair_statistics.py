"""The statistics of all pairs of variables, counted on bit planes."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty
from gpudep.backends.cuda.planes import count_planes, make_word_layout, to_planes
from gpudep.backends.cuda.products import (
    TILE_HEIGHT,
    TILE_WIDTH,
    count_tile_blocks,
    launch_tiles,
    split_into_tiles,
)
from gpudep.backends.cuda.table_statistics import pack_formula
from gpudep.backends.cuda.transfers import get_resident, upload
from gpudep.backends.types import Codes, Formula


def compute_pair_statistics(
    codes: Codes, bounds: np.ndarray, formula: Formula, start: int, stop: int
) -> DeviceArray:
    variables = get_resident(codes.values)[start:]
    levels = codes.levels[start:]
    words = make_word_layout(bounds)
    n_planes = count_planes(variables, levels, codes.n)
    values = empty((int(stop - start), len(levels)), np.float64)

    first_row, tile_height = split_into_tiles(n_planes[: len(values)], TILE_HEIGHT)
    first_column, tile_width = split_into_tiles(n_planes, TILE_WIDTH)
    tile_count = (len(first_row) - 1) * (len(first_column) - 1)
    n_strata = len(bounds) - 1
    partial_size = 2 * np.diff(first_row).max() * np.diff(first_column).max() * (n_strata > 1)
    blocks = count_tile_blocks(tile_count, 8 * partial_size)
    launch_tiles(
        "pair_statistics.compute_statistics",
        tile_count,
        tile_height * tile_width,
        *(*to_planes(variables, n_planes, words), upload(levels)),
        *(words.first_word, upload(bounds, np.int64), n_strata, pack_formula(formula)),
        *(upload(first_row), upload(first_column), len(first_column) - 1, tile_width),
        *(empty(int(blocks * partial_size), float), partial_size, *values.shape, values),
        max_blocks=blocks,
    )
    return values
