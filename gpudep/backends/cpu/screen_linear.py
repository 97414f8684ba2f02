"""The scores of linear screens, reduced while their integer products are in the cache."""

from typing import Any

import numpy as np

from gpudep.backends.cpu.integer_product import (
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    PANEL_WIDTH,
    TILE_HEIGHT,
    multiply_block,
    pack_panels,
)
from gpudep.backends.host.max_t_scores import compute_score
from gpudep.backends.types import (
    SQUARE_SCALE,
    LinearDraws,
    LinearFeatures,
    LinearReductions,
    Sets,
)
from gpudep.runtime.jit import borrowing_kernel, inline
from gpudep.runtime.simd import (
    absolute,
    convert,
    count_trailing_zeros,
    fma,
    load,
    make_aligned_zeros,
    pack_mask,
    popcount,
    store,
)
from gpudep.runtime.simd_products import get_lane
from gpudep.runtime.threads import map_ranges

_WIDTH = 32  # draws in one vector of scores


def screen_linear(
    features: LinearFeatures, sets: Sets, draws: LinearDraws, with_squares: bool
) -> LinearReductions:
    draw_count = len(draws.digits)
    padding = -draw_count % _WIDTH
    panels = pack_panels(draws.digits)
    loadings = np.pad(draws.loadings, [(0, 0), (0, padding)])
    scales = np.pad(draws.scales, (0, padding), constant_values=np.nan)  # NaN exceeds nothing.
    operands = features.codes.view(np.int32), features.max_codes * draws.max_digit, panels
    set_indices = np.repeat(np.arange(len(sets.offsets) - 1), np.diff(sets.offsets))
    exceedances = np.zeros(len(sets.members), np.int64)

    def screen_range(start: int, stop: int) -> tuple[int, np.ndarray, np.ndarray]:
        local_sets = set_indices[start:stop] - set_indices[start]
        maxima = np.zeros((local_sets[-1] + 1, len(scales)))
        squares = np.zeros((len(maxima) * with_squares, len(scales)), np.int64)
        sums = make_aligned_zeros((BLOCK_HEIGHT, BLOCK_WIDTH), np.int32)
        outputs = LinearReductions(exceedances[start:stop], maxima, squares)
        members = sets.members[start:stop]
        _screen_members(*operands, features, members, local_sets, loadings, scales, sums, outputs)
        return set_indices[start], maxima[:, :draw_count], squares[:, :draw_count]

    maxima = np.zeros((len(sets.offsets) - 1, draw_count))
    squares = np.zeros((len(maxima) * with_squares, draw_count), np.int64)
    nanoseconds = draws.digits.size / 140
    for first, range_maxima, range_squares in map_ranges(
        screen_range, len(sets.members), nanoseconds, step=TILE_HEIGHT
    ):
        rows = slice(first, first + len(range_maxima))
        np.maximum(maxima[rows], range_maxima, out=maxima[rows])
        squares[rows] += range_squares
    return LinearReductions(exceedances, maxima, squares)


@borrowing_kernel
def _screen_members(
    words: np.ndarray,
    max_products: np.ndarray,
    panels: np.ndarray,
    features: LinearFeatures,
    members: np.ndarray,
    set_indices: np.ndarray,
    loadings: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    outputs: LinearReductions,
) -> None:
    for top in range(0, len(members), BLOCK_HEIGHT):
        rows = members[top : top + BLOCK_HEIGHT]
        for left in range(0, len(scales), BLOCK_WIDTH):
            block_panels = panels[left // PANEL_WIDTH : (left + BLOCK_WIDTH) // PANEL_WIDTH]
            multiply_block(words, max_products, rows, block_panels, sums)
            for index in range(len(rows)):
                feature = rows[index]
                for draw in range(left, min(left + BLOCK_WIDTH, len(scales)), _WIDTH):
                    products = load(sums, index * BLOCK_WIDTH + draw - left, _WIDTH)
                    scores = convert(products - features.centers[feature], np.float64)
                    for term in range(len(loadings)):
                        factors = load(loadings, term * len(scales) + draw, _WIDTH)
                        scores = fma(factors, -features.loadings[feature, term], scores)
                    scores = scores * features.scales[feature] * load(scales, draw, _WIDTH)
                    exceeds = pack_mask(absolute(scores) >= features.thresholds[feature])
                    outputs.exceedances[top + index] += popcount(exceeds)
                    offset = set_indices[top + index] * len(scales) + draw
                    _update_maxima(outputs.maxima, offset, scores, features.coefficients[feature])
                    if len(outputs.squares):
                        squares = convert(scores * scores * SQUARE_SCALE, np.int64)
                        squares += load(outputs.squares, offset, _WIDTH)
                        store(outputs.squares, offset, squares)


@inline
def _update_maxima(maxima: np.ndarray, offset: int, scores: Any, coefficients: np.ndarray) -> None:
    # The max-T scale raises no score by more than it raises 0, so few lanes need the cube root.
    margin = coefficients[2] + coefficients[3] + 1e-6
    candidates = np.uint64(pack_mask(absolute(scores) + margin > load(maxima, offset, _WIDTH)))
    while candidates:
        lane = count_trailing_zeros(candidates)
        candidates &= candidates - np.uint64(1)
        score = get_lane(scores, lane)
        score = compute_score(score, coefficients) if score > 0 else -score
        maxima.flat[offset + lane] = max(maxima.flat[offset + lane], score)
