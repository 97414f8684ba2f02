"""Reinserting one node at another position in the order."""

from typing import Any, NamedTuple

import numpy as np

from gpudep.networks.order_search.families import (
    MAY_BE_CHILD,
    MAY_BE_PARENT,
    MUST_BE_CHILD,
    MUST_BE_PARENT,
    NO_NODE,
    TIE,
    Problem,
    has_parent,
    is_useful_parent,
    refit_family,
)
from gpudep.runtime.jit import helper, inline

_MAX_SCORE_LOSS = 100.0  # A scan stops once the score has dropped by this many nats.


class OrderState(NamedTuple):
    """An order of the nodes, and each node's parents among those before it."""

    order: np.ndarray
    position: np.ndarray
    families: np.ndarray


@helper
def find_best_position(
    problem: Problem, state: OrderState, proposed: np.ndarray, node: int, target: int, forced: bool
) -> tuple[int, float]:
    """Return the best position for `node`, and the score delta of moving it there.

    Ties go to the position nearest to `target`. If `forced`, that position is chosen at any
    loss. `proposed` receives the families that the nodes would then have.
    """
    order, position, families = state
    start = position[node]
    size = len(order)
    best, destination = 0.0, start
    proposed[node] = families[node]
    for step in (-1, 1):
        end = target + step if forced else -1 if step < 0 else size
        position[node] = -1 if step < 0 else size  # Before, or after, all that it passes.
        proposed[size] = families[node]
        delta = 0.0
        for index in range(start + step, end, step):
            other = order[index]
            link = problem.constraints.links[node, other]
            if link & (MUST_BE_PARENT | MUST_BE_CHILD):
                break
            if link:
                proposed[other] = families[other]
                moving, fixed = proposed[size], proposed[other]
                delta -= moving.score + fixed.score
                if step < 0:
                    _swap_neighbours(
                        problem, position, fixed, index, moving, index, link & MAY_BE_CHILD
                    )
                else:
                    _swap_neighbours(
                        problem, position, moving, index + 1, fixed, index, link & MAY_BE_PARENT
                    )
                delta += moving.score + fixed.score
            nearer = abs(index - target) < abs(destination - target)
            if forced or delta > best + (-TIE if nearer else TIE):
                best, destination = delta, index
                proposed[node] = proposed[size]
            elif delta < -_MAX_SCORE_LOSS:
                break
    position[node] = start
    return destination, best


@inline
def _swap_neighbours(
    problem: Problem,
    position: np.ndarray,
    earlier: Any,
    earlier_bound: int,
    later: Any,
    later_bound: int,
    may_reverse: int,
) -> None:
    """Refit the families of two adjacent nodes that swap positions."""
    if has_parent(later, np.int64(earlier.child)):
        refit_family(problem, later, np.int64(earlier.child), position, later_bound)
    if may_reverse and is_useful_parent(problem, earlier, np.int64(later.child)):
        refit_family(problem, earlier, NO_NODE, position, earlier_bound)
