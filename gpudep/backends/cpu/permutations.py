"""Permutations that many tests share, bit-sliced so that one instruction serves 512 draws."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.types import DRAWS_PER_SLICE
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design, permute_within_strata
from gpudep.runtime.simd import SIMD_WIDTH, make_aligned_zeros
from gpudep.runtime.threads import map_ranges


class CpuPermutations(NamedTuple):
    design: Design
    order: np.ndarray  # uint32 (draws, positions): the row at each position
    # uint64 (slices, groups, rows + 1, SIMD_WIDTH): bit d is set if the row is in the group in draw
    # d of the slice. The extra row is in no group, and pads lists.
    planes: np.ndarray


def draw_permutations(design: Design, key: int, draws: range) -> CpuPermutations:
    n = len(design.order)
    order, planes = np.empty((len(draws), n), np.uint32), _allocate_planes(design, len(draws))

    def fill_range(start: int, stop: int) -> None:
        permute_within_strata(design, np.uint64(key), draws.start + start, order[start:stop])
        _slice_bits(design, order, start, stop, planes)

    map_ranges(fill_range, len(draws), 2 * n, step=64)
    return CpuPermutations(design, order, planes)


def load_permutations(design: Design, order: np.ndarray) -> CpuPermutations:
    order, planes = order.astype(np.uint32), _allocate_planes(design, len(order))
    _slice_bits(design, order, 0, len(order), planes)
    return CpuPermutations(design, order, planes)


def _allocate_planes(design: Design, draws: int) -> np.ndarray:
    shape = -(-draws // DRAWS_PER_SLICE), design.n_groups, len(design.order) + 1, SIMD_WIDTH
    return make_aligned_zeros(shape, np.uint64)


@kernel
def _slice_bits(
    design: Design, order: np.ndarray, start: int, stop: int, planes: np.ndarray
) -> None:
    words = np.zeros((design.n_groups, order.shape[1]), np.uint64)
    for first in range(start, stop, 64):
        for draw in range(first, min(first + 64, stop)):
            bit = np.uint64(1) << np.uint64(draw - first)
            for cell in range(len(design.bounds) - 1):
                members = words[cell % design.n_groups]
                for row in order[draw, design.bounds[cell] : design.bounds[cell + 1]]:
                    members[row] |= bit
        target, word = planes[first // DRAWS_PER_SLICE], first % DRAWS_PER_SLICE // 64
        for group in range(design.n_groups):
            for row in range(order.shape[1]):
                target[group, row, word] = words[group, row]
                words[group, row] = 0


def apply_thresholds(statistics: np.ndarray, thresholds: np.ndarray | None) -> np.ndarray:
    """Return each row's number of exceedances, or `statistics` if there are no thresholds."""
    if thresholds is None:
        return statistics
    return np.count_nonzero(statistics >= thresholds[:, None], axis=1)
