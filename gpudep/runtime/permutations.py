"""Permutations of rows within strata: random, or in lexicographic order."""

from typing import NamedTuple

import numpy as np

from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.random_stream import derive_stream, draw_below


class Design(NamedTuple):
    """Rows in groups and strata. A permutation reassigns a stratum's rows to its positions."""

    order: np.ndarray  # int32: the rows, sorted by stratum and then by group
    bounds: np.ndarray  # int64: group g of stratum k starts at bounds[k * n_groups + g]
    n_groups: int


def make_design(groups: np.ndarray, n_groups: int, strata: np.ndarray) -> Design:
    """Strata keep their order, and those without rows are dropped."""
    strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]
    cells = strata * n_groups + groups
    sizes = np.bincount(cells, minlength=(strata.max() + 1) * n_groups)
    order = np.argsort(cells, kind="stable").astype(np.int32)
    return Design(order, np.concatenate([[0], np.cumsum(sizes)]), int(n_groups))


def sample_permutations(design: Design, key: np.uint64 | int, draws: range) -> np.ndarray:
    """Return uint32 (draws, positions): the row at each position of `design`."""
    permutations = np.empty((len(draws), len(design.order)), np.uint32)
    permute_within_strata(design, np.uint64(key), draws.start, permutations)
    return permutations


@kernel
def permute_within_strata(
    design: Design, key: np.uint64, first_draw: int, permutations: np.ndarray
) -> None:
    """Fisher-Yates within each stratum, from its last position down."""
    for draw in range(len(permutations)):
        state = derive_stream(key, first_draw + draw)
        permutation = permutations[draw]
        for position in range(len(permutation)):
            permutation[position] = design.order[position]
        for cell in range(0, len(design.bounds) - 1, design.n_groups):
            stratum = permutation[design.bounds[cell] : design.bounds[cell + design.n_groups]]
            for remaining in range(len(stratum), 1, -1):
                state, index = draw_below(state, remaining)
                last = np.uint64(remaining - 1)
                stratum[index], stratum[last] = stratum[last], stratum[index]


@inline
def advance_permutation(labels: np.ndarray) -> bool:
    """Step `labels` to the next lexicographic order. Return False on wrapping to the first."""
    pivot = len(labels) - 2
    while pivot >= 0 and labels[pivot] >= labels[pivot + 1]:
        pivot -= 1
    if pivot >= 0:
        larger = len(labels) - 1
        while labels[larger] <= labels[pivot]:
            larger -= 1
        labels[pivot], labels[larger] = labels[larger], labels[pivot]
    for step in range((len(labels) - 1 - pivot) // 2):
        low, high = pivot + 1 + step, len(labels) - 1 - step
        labels[low], labels[high] = labels[high], labels[low]
    return pivot >= 0
