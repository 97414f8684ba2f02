"""Looking for a separating set among all subsets of a pool of variables."""

from math import comb
from typing import Any

import numpy as np

from gpudep import limits
from gpudep.networks.evidence.interface import NONE
from gpudep.networks.progress import report_progress
from gpudep.networks.searches.skeleton import BATCH_SIZE, Skeleton
from gpudep.runtime.jit import kernel

# The number of sets per pair grows geometrically, since one of the first usually separates it.
_FIRST_ROUND, _GROWTH = 4, 4

# The sets of one size that are tried for one endpoint of a pair, unless the search is exhaustive.
_MAX_STRATIFIED_SETS = 2**12
_MAX_CORRELATION_SETS = 2**15


def separate_pairs(
    skeleton: Skeleton, pairs: np.ndarray, pools: np.ndarray, order: int, exhaustive: bool = False
) -> bool:
    """Test each pair (a, b) given the sets of `order` variables marked in `pools[a]`, without b.

    Pairs that some set separates lose their edge. `pools` is read once, at the start, so the
    result does not depend on the order of the pairs. Returns whether there was anything to test.

    Unless the search is `exhaustive` or has a `max_order`, a pair stops at the first order that has
    too many sets, after trying those of the variables that depend most on a.
    """
    evidence = skeleton.evidence
    sizes = pools.sum(axis=1)[pairs[:, 0]] - pools[pairs[:, 0], pairs[:, 1]]
    pairs, sizes = pairs[sizes >= order], sizes[sizes >= order]
    if len(pairs) == 0 or order > evidence.max_order:
        return False
    set_counts = _count_sets(sizes, order)
    if exhaustive or evidence.has_max_order:
        limits.CONDITIONING_SETS.check(set_counts.max())
    else:
        max_sets = _MAX_STRATIFIED_SETS if evidence.stratifies else _MAX_CORRELATION_SETS
        continues = _count_sets(sizes, order - 1, peak=True) <= max_sets
        skeleton.truncated[tuple(pairs[~continues | (set_counts > max_sets)].T)] = True
        pairs, sizes = pairs[continues], sizes[continues]
        set_counts = np.minimum(set_counts[continues], max_sets)
    if len(pairs):
        _try_sets(skeleton, pairs, _sort_pools(pools, skeleton.marginal), sizes, set_counts, order)
    return len(pairs) > 0


def separate_at_all_orders(
    skeleton: Skeleton, pairs: np.ndarray, pools: np.ndarray, exhaustive: bool = False
) -> None:
    """Separate pairs with sets of increasing size, for `pools` that stay constant."""
    order = 1
    while separate_pairs(skeleton, pairs[~skeleton.is_separated(pairs)], pools, order, exhaustive):
        order += 1


def _count_sets(sizes: np.ndarray, order: int, peak: bool = False) -> np.ndarray:
    """Return C(size, order) for each size, or with `peak` its maximum over orders up to `order`."""
    distinct, inverse = np.unique(sizes, return_inverse=True)
    counts = [comb(size, min(order, size // 2) if peak else order) for size in distinct.tolist()]
    return np.array([min(count, 10**18) for count in counts], np.int64)[inverse]


def _try_sets(
    skeleton: Skeleton,
    pairs: np.ndarray,
    ranked: np.ndarray,
    sizes: np.ndarray,
    set_counts: np.ndarray,
    order: int,
) -> None:
    """Test pair i with its first `set_counts[i]` sets, until one separates it."""
    indices = np.tile(np.arange(order), (len(pairs), 1))
    total, width = set_counts.sum(), _FIRST_ROUND
    while len(pairs):
        remaining = set_counts.sum()
        width = min(width, BATCH_SIZE, set_counts.max())
        for start in range(0, len(pairs), BATCH_SIZE // width):
            report_progress(f"Conditioning sets of size {order}", 1 - remaining / total)
            chunk = slice(start, start + BATCH_SIZE // width)
            tests = np.empty((len(pairs[chunk]) * width, 2 + order), np.int32)
            tests = tests[: _list_tests(pairs[chunk], ranked, sizes[chunk], indices[chunk], tests)]
            skeleton.record_tests(tests, skeleton.evidence.get_strength(tests))
            remaining -= len(tests)
        separated = skeleton.is_separated(pairs)
        skeleton.set_edges(pairs[separated], False)
        active = ~separated & (set_counts > width)
        pairs, sizes, indices = pairs[active], sizes[active], indices[active]
        set_counts = set_counts[active] - width
        width *= _GROWTH


def _sort_pools(pools: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """Return each variable's pool, sorted by descending marginal dependence on that variable."""
    owners, pooled = np.divmod(np.flatnonzero(pools), len(pools))
    sizes = np.bincount(owners, minlength=len(pools))
    ranked = np.full((len(pools), sizes.max()), NONE, np.int32)
    order = np.lexsort((-marginal[owners, pooled], owners))
    ranked[np.arange(ranked.shape[1]) < sizes[:, None]] = pooled[order]
    return ranked


@kernel
def _list_tests(pairs: Any, ranked: Any, sizes: Any, indices: Any, tests: Any) -> int:
    """Write each pair's next subsets, up to an equal fraction of `tests`, and count them.

    `indices[i]` are the pool indices of pair i's next subset. They step through the
    subsets of the first k members before touching member k + 1, and end with `NONE` in front.
    """
    order = indices.shape[1]
    count = 0
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        skipped = 0
        while skipped < sizes[i] and ranked[a, skipped] != b:
            skipped += 1
        for _ in range(len(tests) // len(pairs)):
            tests[count, 0], tests[count, 1] = a, b
            for j in range(order):
                tests[count, 2 + j] = ranked[a, indices[i, j] + (indices[i, j] >= skipped)]
            count += 1
            j = 0
            while j + 1 < order and indices[i, j] + 1 == indices[i, j + 1]:
                indices[i, j] = j
                j += 1
            indices[i, j] += 1
            if indices[i, j] == sizes[i]:
                indices[i, 0] = NONE
                break
    return count
