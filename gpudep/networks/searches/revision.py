"""Drafting a tree and revising it pair by pair, as Cheng-Bell-Liu and Borgelt both do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpudep.networks.evidence.interface import list_members, list_pairs
from gpudep.networks.progress import report_progress
from gpudep.networks.searches.chow_liu import find_maximum_forest
from gpudep.networks.searches.skeleton import Skeleton
from gpudep.runtime.jit import helper, kernel

# Takes two tests per pair, one per endpoint, and the strength to assume for an undecided test.
# Returns each pair's deciding test and its strength.
Decisions = tuple[np.ndarray, np.ndarray]
Decide = Callable[[Skeleton, np.ndarray, float], Decisions]

_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 64, 1024


def build_draft(skeleton: Skeleton) -> np.ndarray:
    """Reduce a new skeleton to its Chow-Liu forest. Return the removed pairs, strongest first."""
    dependent = skeleton.adjacent
    forest = find_maximum_forest(skeleton.marginal.copy(), dependent, skeleton.required)
    skeleton.adjacent = np.zeros_like(dependent)
    skeleton.set_edges(forest, True)
    return sort_by_strength(skeleton, dependent & ~skeleton.adjacent)


def sort_by_strength(skeleton: Skeleton, marked: np.ndarray) -> np.ndarray:
    pairs = list_pairs(marked)
    return pairs[np.argsort(-skeleton.marginal[tuple(pairs.T)], kind="stable")]


def add_dependent_edges(skeleton: Skeleton, pairs: np.ndarray, decide: Decide) -> None:
    """Add an edge to each of `pairs` that tests as dependent."""
    _revise_edges(skeleton, pairs, decide, undecided=0.0, strict=False)


def remove_independent_edges(skeleton: Skeleton, decide: Decide, *, strict: bool = False) -> None:
    """Remove each edge that tests as independent, weakest first."""
    pairs = sort_by_strength(skeleton, skeleton.get_removable_edges())[::-1]
    _revise_edges(skeleton, pairs, decide, undecided=np.inf, strict=strict)


def _revise_edges(
    skeleton: Skeleton, pairs: np.ndarray, decide: Decide, *, undecided: float, strict: bool
) -> None:
    """Add or remove each pair's edge in turn, testing given the neighbours on paths between them.

    `strict` adds the neighbours of those neighbours. Each decision changes the graph that the
    next one sees. Tests are batched speculatively: a batch is decided on predicted earlier
    decisions, and committed up to the first misprediction. The rest updates the predictions.
    """
    predictions = skeleton.adjacent[tuple(pairs.T)]
    batch_size = _MIN_BATCH_SIZE
    pair_count = len(pairs)
    stage = "Removing edges" if undecided else "Adding edges"
    while len(pairs):
        report_progress(stage, 1 - len(pairs) / pair_count)
        batch = np.array(pairs[:batch_size], np.int32, order="C")
        given = np.zeros((2 * len(batch), skeleton.evidence.size), bool)
        _mark_path_neighbours(skeleton.adjacent.copy(), batch, predictions, strict, given)
        tests = np.hstack([batch.repeat(2, axis=0), list_members(given)])
        tests, strength = decide(skeleton, tests, undecided)
        dependent = strength >= skeleton.evidence.cutoff
        mispredicted = np.flatnonzero(dependent != predictions[: len(batch)])
        committed = mispredicted[0] + 1 if len(mispredicted) else len(batch)
        skeleton.set_edges(batch[:committed], dependent[:committed])
        skeleton.record_tests(tests[:committed], strength[:committed])
        predictions[: len(batch)] = dependent
        pairs, predictions = pairs[committed:], predictions[committed:]
        batch_size = min(max(_MIN_BATCH_SIZE, 2 * committed), _MAX_BATCH_SIZE)


@kernel
def _mark_path_neighbours(
    adjacent: Any, pairs: Any, predictions: Any, strict: bool, out: Any
) -> None:
    """Write the conditioning sets of pair i's two endpoints to rows 2i and 2i + 1 of `out`."""
    size = len(adjacent)
    reached, closed = np.empty(size, np.bool_), np.empty(size, np.bool_)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        adjacent[a, b] = adjacent[b, a] = False
        for endpoint in range(2):
            near, far, given = pairs[i, endpoint], pairs[i, 1 - endpoint], out[2 * i + endpoint]
            _mark_reachable(adjacent, far, near, given, reached, closed)
            for node in range(size):
                given[node] = adjacent[near, node] and reached[node]
            if strict:
                _mark_reachable(adjacent, far, near, given, reached, closed)
                for node in range(size):
                    if given[node] and adjacent[near, node]:
                        for other in range(size):
                            given[other] |= adjacent[node, other] & reached[other]
                given[near] = given[far] = False
        adjacent[a, b] = adjacent[b, a] = predictions[i]


@helper
def _mark_reachable(
    adjacent: Any, start: int, goal: int, blocked: Any, reached: Any, closed: Any
) -> None:
    """Mark the nodes reachable from `start` without passing through `goal` or `blocked`."""
    for node in range(len(adjacent)):
        reached[node], closed[node] = node == start, blocked[node] or node == goal
    changed = True
    while changed:
        changed = False
        for node in range(len(adjacent)):
            if reached[node] and not closed[node]:
                closed[node] = changed = True
                for other in range(len(adjacent)):
                    reached[other] |= adjacent[node, other]
