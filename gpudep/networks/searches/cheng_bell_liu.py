"""The search of Cheng, Bell and Liu (Tinker 2020, section 4.1)."""

import numpy as np

from gpudep.networks.evidence.interface import NONE, Evidence, count_given, standardize_tests
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.searches.colliders import orient_skeleton
from gpudep.networks.searches.revision import (
    Decisions,
    add_dependent_edges,
    build_draft,
    remove_independent_edges,
)
from gpudep.networks.searches.skeleton import SearchResult, Skeleton


def run_cheng_bell_liu(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Draft a tree, thicken it, thin it by the same tests and then by strict ones, and orient."""
    skeleton = Skeleton(evidence, knowledge)
    add_dependent_edges(skeleton, build_draft(skeleton), _reduce_sets)
    remove_independent_edges(skeleton, _reduce_sets)
    remove_independent_edges(skeleton, _select_weaker_test, strict=True)
    return orient_skeleton(skeleton)


def _select_weaker_test(skeleton: Skeleton, tests: np.ndarray, undecided: float) -> Decisions:
    strength = skeleton.evidence.get_strength(tests, undecided)
    chosen = np.arange(0, len(tests), 2) + (strength[1::2] < strength[::2])
    return tests[chosen], strength[chosen]


def _reduce_sets(skeleton: Skeleton, tests: np.ndarray, undecided: float) -> Decisions:
    """Drop from each set the variable that lowers the dependence most, while one does.

    A neighbour may be a common child, and conditioning on it would keep the pair dependent.
    """
    evidence = skeleton.evidence
    tests = standardize_tests(tests)
    strength = evidence.get_strength(tests, undecided)
    active = np.ones(len(tests), bool)
    while True:
        unseparated = (strength >= evidence.cutoff).reshape(-1, 2).all(axis=1).repeat(2)
        active &= unseparated & (count_given(tests) > 1)
        if not active.any():
            return _select_weaker_test(skeleton, tests, undecided)
        rows = np.flatnonzero(active)
        dropped, lowest = _find_best_removals(evidence, tests[rows], undecided)
        active[rows] = lower = lowest <= strength[rows]
        tests[rows[lower], 2 + dropped[lower]], strength[rows[lower]] = NONE, lowest[lower]
        tests = standardize_tests(tests)


def _find_best_removals(
    evidence: Evidence, tests: np.ndarray, undecided: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the given variable whose removal minimises each test's strength, and that strength."""
    given = tests[:, 2:] != NONE
    rows, columns = np.nonzero(given)
    reduced = tests[rows]
    reduced[np.arange(len(rows)), 2 + columns] = NONE
    strength = np.full(given.shape, np.inf)
    strength[given] = evidence.get_strength(reduced, undecided)
    return strength.argmin(axis=1), strength.min(axis=1)
