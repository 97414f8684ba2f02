"""The tables that both backends' tempering of group labels takes."""

from typing import Any

import numpy as np

from gpudep.backends.types import EdgeStatisticSpec, SwapChain
from gpudep.runtime.jit import inline
from gpudep.runtime.permutations import Design

SUM_WIDTH = 4  # partial sums of an inner product; the order of additions depends on it
_MIN_STEPS_PER_GROUP = 48


def make_swap_chain(design: Design, min_pvalue: float) -> SwapChain:
    """Return a chain of one run for each test. Some stratum must have several groups."""
    cell_sizes = np.diff(design.bounds)
    stratum_sizes = np.diff(design.bounds[:: design.n_groups])
    cells = np.repeat(np.arange(len(cell_sizes)), cell_sizes)
    strata, group_at = np.divmod(cells, design.n_groups)
    other_counts = stratum_sizes[strata] - cell_sizes[cells]
    stratum_starts = design.bounds[strata * design.n_groups]
    columns = np.arange(len(cells)), design.bounds[cells], cell_sizes[cells], stratum_starts
    positions = np.flatnonzero(other_counts)
    positions = positions[np.argsort(group_at[positions], kind="stable")]
    swappable = np.column_stack([*columns, other_counts])[positions].astype(np.uint32)
    offsets = np.flatnonzero(np.diff(group_at[positions], prepend=-1, append=-1))
    sizes = np.diff(offsets)
    # The chain decorrelates even if most members of the largest group do not move.
    step_count = min(len(positions), 2 * (len(positions) - int(sizes.max())))
    step_count = max(step_count, _MIN_STEPS_PER_GROUP * min(len(sizes), 6))
    return SwapChain(
        design, group_at.astype(np.uint8), swappable, offsets, step_count, 1, min_pvalue
    )


def index_terms(spec: EdgeStatisticSpec, group_count: int) -> tuple[np.ndarray, bool, bool]:
    """Return the term of each pair of groups, and whether any counts degrees or joins two groups.

    The terms are int32 (groups, groups), and -1 where there is none. A group's degrees are on the
    diagonal.
    """
    first, second = spec.group_pairs.T
    counts_degrees = bool((second < 0).any())
    second = np.where(second < 0, first, second)
    terms = np.full((group_count, group_count), -1, np.int32)
    terms[first, second] = terms[second, first] = np.arange(len(first))
    return terms, counts_degrees, bool((first != second).any())


@inline
def uses_gram_matrix(variable_count: Any, row_count: int) -> Any:
    """Return whether sums of rows of the Gram matrix are cheaper than sums of coordinates."""
    return 3 * variable_count > row_count
