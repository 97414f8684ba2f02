"""Borgelt's search for an undirected network (Tinker 2020, section 4.2)."""

import numpy as np

from gpudep.networks.evidence.interface import Evidence
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.searches.revision import (
    Decisions,
    add_dependent_edges,
    build_draft,
    remove_independent_edges,
    sort_by_strength,
)
from gpudep.networks.searches.skeleton import SearchResult, Skeleton


def run_borgelt(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Draft a tree, thicken it, thin it, join the parents of common children, and thin again.

    The result estimates the moral graph.
    """
    skeleton = Skeleton(evidence, knowledge)
    add_dependent_edges(skeleton, build_draft(skeleton), _select_stronger_test)
    remove_independent_edges(skeleton, _select_stronger_test)
    add_dependent_edges(
        skeleton,
        sort_by_strength(skeleton, _find_spouse_candidates(skeleton)),
        _select_stronger_test,
    )
    remove_independent_edges(skeleton, _select_stronger_test)
    return skeleton.to_result(skeleton.to_graph())


def _select_stronger_test(skeleton: Skeleton, tests: np.ndarray, undecided: float) -> Decisions:
    """Return the stronger of each pair's two tests, discarding the pair's earlier tests."""
    strength = skeleton.evidence.get_strength(tests, -np.inf)
    chosen = np.arange(0, len(tests), 2) + (strength[1::2] > strength[::2])
    skeleton.reset_pairs(tests)
    return tests[chosen], np.where(strength[chosen] > -np.inf, strength[chosen], undecided)


def _find_spouse_candidates(skeleton: Skeleton) -> np.ndarray:
    """Return all pairs with a common neighbour, since parents can be marginally dependent."""
    adjacent = skeleton.adjacent
    two_steps = np.array([adjacent[neighbours].any(axis=0) for neighbours in adjacent])
    return two_steps & ~adjacent & ~np.isnan(skeleton.marginal)
