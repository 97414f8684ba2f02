"""Choosing one node's parents among its predecessors, with a cache of the scores."""

from typing import Any, NamedTuple

import numpy as np

from gpudep import limits
from gpudep.networks.order_search.score import Score
from gpudep.runtime.jit import helper, inline

NO_NODE: Any = np.int64(-1)  # Numba would compile each helper again for a literal.
TIE = 1e-5  # Scores closer than this are equal.
_LOOKUP_NANOSECONDS = 15

# The relation of another node to a node, as bits of `Constraints.links`.
MAY_BE_PARENT, MAY_BE_CHILD, MUST_BE_PARENT, MUST_BE_CHILD = 1, 2, 4, 8

FAMILY = np.dtype(
    [
        ("key", np.uint64),  # The exclusive or of a random word for the child and each parent.
        ("score", np.float64),
        ("child", np.int32),
        ("count", np.int32),
        ("parents", np.int32, limits.PARENTS.maximum),  # Ascending.
    ]
)
CACHED = np.dtype([("key", np.uint64), ("score", np.float64)])


class Scorer(NamedTuple):
    score: Score
    penalty: float  # For each parent.
    keys: np.ndarray  # Each node's word as a parent, then 0 for NO_NODE.
    cache: np.ndarray  # A newer score displaces an older one, which changes no score.
    parents: np.ndarray  # Scratch for one family.
    costs: np.ndarray  # The estimated nanoseconds to score a family, by its number of parents.
    work: np.ndarray  # Their running total. Unlike a clock, it is equal on every machine.


class Constraints(NamedTuple):
    links: np.ndarray  # [node, other]
    candidates: np.ndarray  # The possible parents, child after child.
    first_candidate: np.ndarray
    max_parents: np.ndarray  # Of each child.


class Problem(NamedTuple):
    score_function: Any
    scorer: Scorer
    constraints: Constraints


@inline
def has_parent(family: Any, node: int) -> bool:
    for slot in range(family.count):
        if family.parents[slot] >= node:
            return family.parents[slot] == node
    return False


@inline
def score_edit(score_function: Any, scorer: Scorer, family: Any, removed: int, added: int) -> float:
    """Return the score of `family` with one parent removed and one added. Either may be NO_NODE."""
    key = family.key ^ scorer.keys[removed] ^ scorer.keys[added]
    cached = scorer.cache[key & np.uint64(len(scorer.cache) - 1)]
    scorer.work[0] += _LOOKUP_NANOSECONDS
    if cached.key != key:
        count = _list_parents(family, removed, added, scorer.parents)
        scorer.work[0] += scorer.costs[count]
        evidence = score_function(scorer.score, np.int64(family.child), scorer.parents[:count])
        cached.key, cached.score = key, evidence - count * scorer.penalty
    return cached.score


@helper
def _list_parents(family: Any, removed: int, added: int, parents: np.ndarray) -> int:
    count = 0
    for parent in family.parents[: family.count]:
        if NO_NODE < added < parent:
            parents[count], added = added, NO_NODE
            count += 1
        parents[count] = parent
        count += parent != removed
    parents[count] = added
    return count + (added != NO_NODE)


@helper
def refit_family(
    problem: Problem, family: Any, lost: int, position: np.ndarray, bound: int
) -> None:
    """Remove the parent `lost`. Then delete, else add, the best parent until neither improves.

    New parents come from the positions below `bound`.
    """
    score_function, scorer, constraints = problem
    child = family.child
    first, last = constraints.first_candidate[child], constraints.first_candidate[child + 1]
    removed, added = lost, NO_NODE
    while True:
        _apply_edit(score_function, scorer, family, removed, added)
        best, removed, added = family.score, NO_NODE, NO_NODE
        for slot in range(family.count):
            parent: Any = np.int64(family.parents[slot])
            if not constraints.links[child, parent] & MUST_BE_PARENT:
                score = score_edit(score_function, scorer, family, parent, NO_NODE)
                if score > best + TIE:
                    best, removed = score, parent
        if removed == NO_NODE and family.count < constraints.max_parents[child]:
            for node in constraints.candidates[first:last]:
                if position[node] < bound and not has_parent(family, node):
                    score = score_edit(score_function, scorer, family, NO_NODE, node)
                    if score > best + TIE:
                        best, added = score, node
        if removed == added:
            return


@inline
def _apply_edit(score_function: Any, scorer: Scorer, family: Any, removed: int, added: int) -> None:
    family.score = score_edit(score_function, scorer, family, removed, added)
    family.key ^= scorer.keys[removed] ^ scorer.keys[added]
    family.count = _list_parents(family, removed, added, scorer.parents)
    for slot in range(family.count):
        family.parents[slot] = scorer.parents[slot]


@inline
def is_useful_parent(problem: Problem, family: Any, node: int) -> bool:
    """Return whether adding `node` as a parent would raise the score."""
    if family.count >= problem.constraints.max_parents[family.child]:
        return False
    return (
        score_edit(problem.score_function, problem.scorer, family, NO_NODE, node)
        > family.score + TIE
    )
