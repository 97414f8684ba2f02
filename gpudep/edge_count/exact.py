"""Enumeration of all arrangements of a small cohort's labels within strata."""

from collections.abc import Iterator

import numpy as np

from gpudep.edge_count.grouping import Grouping
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design, advance_permutation
from gpudep.runtime.threads import check_cancelled
from gpudep.settings import get_memory_budget

_BLOCK_ELEMENTS = 2**20
_ARRANGEMENT_COST = 8  # in contingency tables, the unit of enumeration limits


def is_enumerable(grouping: Grouping, limit: int) -> bool:
    return grouping.n_arrangements * _ARRANGEMENT_COST <= limit


def enumerate_arrangements(grouping: Grouping, draw_bytes: float) -> Iterator[np.ndarray]:
    """Yield blocks of (arrangements, positions) that fit the memory budget at `draw_bytes` each."""
    count = grouping.n_arrangements
    labels = grouping.group_at
    step = max(1, min(_BLOCK_ELEMENTS // len(labels), int(get_memory_budget() / 2 / draw_bytes)))
    for start in range(0, count, step):
        check_cancelled()
        order = np.empty((min(step, count - start), len(labels)), np.uint32)
        _write_arrangements(grouping.design, labels, order)
        yield order


@kernel
def _write_arrangements(design: Design, labels: np.ndarray, order: np.ndarray) -> None:
    """Write the next arrangements, and leave `labels` at the one after them."""
    bounds = design.bounds
    groups = design.n_groups
    for permutation in order:
        carry = True
        for cell in range(0, len(bounds) - 1, groups):
            next_slots = bounds[cell : cell + groups].copy()
            for position in range(bounds[cell], bounds[cell + groups]):
                permutation[next_slots[labels[position]]] = design.order[position]
                next_slots[labels[position]] += 1
            if carry:
                carry = not advance_permutation(labels[bounds[cell] : bounds[cell + groups]])
