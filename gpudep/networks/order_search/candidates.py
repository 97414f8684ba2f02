"""The pairs that a stage of the search may join. Their number bounds the cost."""

from typing import Any

import numpy as np

from gpudep.networks.order_search.families import (
    MAY_BE_CHILD,
    MAY_BE_PARENT,
    MUST_BE_CHILD,
    MUST_BE_PARENT,
    NO_NODE,
    Constraints,
    Scorer,
    has_parent,
    score_edit,
)
from gpudep.networks.order_search.interruptible import run_interruptibly
from gpudep.networks.order_search.score import get_score_pointer
from gpudep.networks.order_search.screening import Screen
from gpudep.networks.progress import report_progress
from gpudep.runtime.jit import borrowing_kernel

_ADDITIONS_PER_NODE = 3
_POOL_PAIRS = 150_000
_MIN_POOL_SIZE = 30
_SHORTLIST_SIZE = 10


class Candidates:
    """A set of pairs that grows by the additions that look best in the graph so far."""

    def __init__(
        self,
        scorer: Scorer,
        families: np.ndarray,
        allowed: np.ndarray,
        required: np.ndarray,
        screen: Screen | None,
    ) -> None:
        self._scorer = scorer
        self._allowed = allowed
        self._required = required
        self._screen = screen
        tried = allowed & ~required
        joinable = tried | tried.T
        gains = screen.estimate_marginal_gains() if screen else np.full(tried.shape, np.nan)
        gains[~joinable] = -np.inf
        is_scored = _mark_shortlist(gains, _MIN_POOL_SIZE) | np.isnan(gains)
        is_scored |= is_scored.T
        # An edge between two nodes without parents scores much the same either way round.
        deltas = compute_score_deltas(scorer, families, is_scored & tried & ~np.tril(tried.T))
        deltas = np.maximum(deltas, deltas.T)
        # In a large network, only its most dependent partners are tried on a node again.
        gains[np.isnan(gains)] = deltas[np.isnan(gains)] + scorer.penalty
        self._pool = _mark_largest(gains, max(_MIN_POOL_SIZE, _POOL_PAIRS // len(gains)))
        self._partners = _mark_largest(deltas, _MIN_POOL_SIZE) & is_scored
        self._close_partners = _mark_largest(deltas, _SHORTLIST_SIZE) & is_scored
        self._pairs = self._select_pairs(deltas)

    def add_pairs(self, families: np.ndarray, dag: np.ndarray) -> None:
        grandparents = np.zeros_like(dag)
        for child, is_parent in enumerate(np.ascontiguousarray(dag.T)):
            parents = np.flatnonzero(is_parent)
            grandparents[:, child] = dag[:, parents].any(axis=1)
            self._pairs[parents[:, None], parents] = True  # Reversing an edge may join them.
        tried = (self._pool | grandparents) & self._allowed & ~dag & ~dag.T
        if self._screen:
            gains = self._screen.estimate_gains(dag, tried)
            # A test given the parents can miss a weak main effect, which the score would find.
            partners = self._close_partners | (self._partners & np.isnan(gains))
            tried &= _mark_shortlist(gains, _SHORTLIST_SIZE) | grandparents | partners
        self._pairs |= self._select_pairs(compute_score_deltas(self._scorer, families, tried))

    def build_constraints(self, max_parents: np.ndarray) -> Constraints:
        possible = (self._pairs | self._pairs.T) & self._allowed
        required = self._required
        links = np.zeros(possible.shape, np.uint8)
        links[possible.T] |= MAY_BE_PARENT
        links[possible] |= MAY_BE_CHILD
        links[required.T] |= MUST_BE_PARENT
        links[required] |= MUST_BE_CHILD
        parents = np.ascontiguousarray(np.nonzero(possible.T)[1])
        return Constraints(links, parents, np.append(0, possible.sum(axis=0).cumsum()), max_parents)

    def _select_pairs(self, deltas: np.ndarray) -> np.ndarray:
        return _mark_largest(deltas, _ADDITIONS_PER_NODE) & (deltas > -self._scorer.penalty / 2)


def _mark_shortlist(gains: np.ndarray, count: int) -> np.ndarray:
    """Mark the `count` largest finite gains of each column."""
    is_finite = np.isfinite(gains)
    return _mark_largest(np.where(is_finite, gains, -np.inf), count) & is_finite


def _mark_largest(deltas: np.ndarray, count: int) -> np.ndarray:
    rank = max(0, len(deltas) - count)
    return deltas >= np.partition(deltas, rank, axis=0)[rank]


def compute_score_deltas(scorer: Scorer, families: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the score delta of toggling each of `edges`, and -inf elsewhere."""
    score_function = get_score_pointer(scorer.score)
    deltas = np.full(edges.shape, -np.inf)
    pending = np.flatnonzero(edges.T)
    edge_count = max(1, len(pending))

    def run_steps(steps: int) -> bool:
        nonlocal pending
        report_progress("Scoring candidates", 1 - len(pending) / edge_count)
        _fill_deltas(score_function, scorer, families, pending[:steps], deltas)
        pending = pending[steps:]
        return len(pending) == 0

    run_interruptibly(run_steps)
    return deltas


@borrowing_kernel
def _fill_deltas(
    score_function: Any, scorer: Scorer, families: np.ndarray, edges: np.ndarray, deltas: np.ndarray
) -> None:
    for edge in edges:
        child, node = divmod(edge, len(families))
        family = families[child]
        removed, added = (node, NO_NODE) if has_parent(family, node) else (NO_NODE, node)
        changed = score_edit(score_function, scorer, family, removed, added)
        deltas[node, child] = changed - score_edit(score_function, scorer, family, NO_NODE, NO_NODE)
