"""The scores of linear screens, fused with their integer products."""

import numpy as np

from gpudep.backends.cuda.device import zeros
from gpudep.backends.cuda.launch import ceil_div
from gpudep.backends.cuda.products import TILE_HEIGHT, TILE_WIDTH, launch_tiles
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.types import SQUARE_SCALE, LinearDraws, LinearFeatures, LinearReductions, Sets


def screen_linear(
    features: LinearFeatures, sets: Sets, draws: LinearDraws, with_squares: bool
) -> LinearReductions:
    member_count = len(sets.members)
    set_count = len(sets.offsets) - 1
    draw_count = len(draws.digits)
    members = upload(sets.members)
    codes = get_resident(features.codes)
    if (np.diff(sets.members) == 1).all():
        codes = codes[int(sets.members[0]) : int(sets.members[-1]) + 1]
    else:
        codes = codes[members]
    exceedances = zeros(member_count, np.uint64)
    maxima = zeros((set_count, draw_count), np.int64)
    squares = zeros((set_count * with_squares, draw_count), np.uint64)
    per_feature = (
        features.centers,
        features.loadings,
        features.scales,
        features.thresholds,
        features.coefficients,
    )
    launch_tiles(
        "screen_linear.screen_members",
        ceil_div(member_count, TILE_HEIGHT) * ceil_div(draw_count, TILE_WIDTH),
        TILE_HEIGHT * TILE_WIDTH,
        *(codes.view(np.uint32), member_count, codes.shape[1] // 4),
        *(members, upload(np.repeat(np.arange(set_count), np.diff(sets.offsets)))),
        *map(get_resident, per_feature),
        *(get_resident(draws.digits).view(np.uint32), draw_count),
        *(get_resident(draws.loadings), len(draws.loadings), get_resident(draws.scales)),
        *(SQUARE_SCALE, exceedances, maxima, squares if with_squares else None),
    )
    return LinearReductions(
        download(exceedances).view(np.int64),
        download(maxima).view(np.float64),
        download(squares).view(np.int64),
    )
