"""Edge orientation from a skeleton and its separating sets."""

import numpy as np

from gpudep.networks.searches.skeleton import SearchResult, Skeleton
from gpudep.networks.searches.subsets import separate_at_all_orders


def orient_skeleton(skeleton: Skeleton, *, smallest_sets: bool = False) -> SearchResult:
    """Direct edges by prior knowledge, then by colliders, then by Meek's rules.

    A triple a - c - b is a collider if c is not in the set that separates a and b. Where colliders
    conflict, the one whose endpoints depend most on each other once c is added wins.

    A large set can hold c by accident. With `smallest_sets`, recorded sets are recomputed.
    """
    graph = skeleton.to_graph()
    triples = np.array(graph.list_unshielded_triples(), np.int32).reshape(-1, 3)
    endpoints = triples[:, ::2]
    # A forbidden pair has no separating set yet, so it must be tested.
    _find_smallest_sets(skeleton, endpoints[smallest_sets | ~skeleton.is_separated(endpoints)])
    explained = skeleton.is_separated(endpoints)
    graph.unexplained = {(a, b) for a, b in endpoints[~explained].tolist()}

    triples = triples[explained]
    tests = skeleton.get_weakest_tests(triples[:, ::2])
    outside = (tests[:, 2:] != triples[:, 1:2]).all(axis=1)
    triples, tests = triples[outside], tests[outside]
    strength = skeleton.evidence.get_strength(np.hstack([tests, triples[:, 1:2]]))
    for a, middle, b in triples[np.argsort(-strength, kind="stable")].tolist():
        graph.orient_edges([a, b], middle)
    graph.apply_meek_rules()
    return skeleton.to_result(graph)


def _find_smallest_sets(skeleton: Skeleton, pairs: np.ndarray) -> None:
    """Search the neighbours for a smallest separating set. If there is none, keep the old set."""
    if len(pairs) == 0:
        return
    evidence = skeleton.evidence
    pairs = np.unique(pairs, axis=0)
    earlier = skeleton.get_weakest_tests(pairs)
    skeleton.reset_pairs(pairs)
    skeleton.record_tests(pairs, evidence.get_strength(pairs))
    separate_at_all_orders(skeleton, np.vstack([pairs, pairs[:, ::-1]]), skeleton.adjacent)
    earlier = earlier[~skeleton.is_separated(pairs)]
    skeleton.record_tests(earlier, evidence.get_strength(earlier))
