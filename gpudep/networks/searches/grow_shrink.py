"""Margaritis's Grow-Shrink search. On rank correlations it is Copula Grow-Shrink."""

import numpy as np

from gpudep.networks.evidence.interface import NONE, Evidence, list_members, list_pairs
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.progress import report_progress
from gpudep.networks.searches.colliders import orient_skeleton
from gpudep.networks.searches.skeleton import SearchResult, Skeleton
from gpudep.networks.searches.subsets import separate_at_all_orders

_TESTS_PER_STEP = 2**14  # Each holds a whole blanket.


def run_grow_shrink(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Find every Markov blanket, then tell neighbours from spouses within the smaller blanket."""
    skeleton = Skeleton(evidence, knowledge)
    blankets = find_markov_blankets(skeleton)
    # One-sided membership suffices only if the other endpoint's test is undecided.
    one_sided = np.argwhere(blankets & ~blankets.T)
    blankets[one_sided, one_sided[:, ::-1]] = ~skeleton.is_separated(one_sided)[:, None]
    skeleton.adjacent &= blankets
    pairs = list_pairs(skeleton.get_removable_edges())
    skeleton.set_edges(pairs[skeleton.is_separated(pairs)], False)  # early-dropped spouses
    sizes = blankets.sum(axis=1)[pairs]
    pairs = np.where(sizes[:, :1] <= sizes[:, 1:], pairs, pairs[:, ::-1])
    separate_at_all_orders(skeleton, pairs, blankets)
    return orient_skeleton(skeleton, smallest_sets=True)


def find_markov_blankets(skeleton: Skeleton) -> np.ndarray:
    """Return a matrix whose row t marks the blanket of variable t. Each step is one batch."""
    evidence = skeleton.evidence
    blankets = skeleton.required.copy()
    step = max(1, _TESTS_PER_STEP // evidence.size)
    for start in range(0, evidence.size, step):
        report_progress("Finding Markov blankets", start / evidence.size)
        targets = np.arange(start, min(start + step, evidence.size))
        # Growing until nothing changes collects chance members, and where tests stratify it ends
        # only when each row is a stratum. There, early dropping finds neighbours, then spouses.
        for _ in range(2 if evidence.stratifies else 1):
            _grow_blankets(skeleton, blankets, targets, early_dropping=evidence.stratifies)
        while len(targets):
            targets = _shrink_blankets(skeleton, blankets, targets)
    return blankets


def _grow_blankets(
    skeleton: Skeleton, blankets: np.ndarray, targets: np.ndarray, early_dropping: bool
) -> None:
    """Keep adding to each blanket the variable most dependent given it.

    With `early_dropping`, a variable that once tests as independent is not tested again.
    """
    evidence = skeleton.evidence
    targets = targets[blankets[targets].sum(axis=1) <= evidence.max_order]
    candidates = ~(blankets | np.eye(evidence.size, dtype=bool))[targets]
    while len(targets):
        rows, tests = _build_blanket_tests(blankets, targets, candidates)
        strength = np.full(candidates.shape, np.nan)
        strength[candidates] = tested = evidence.get_strength(tests, np.nan)
        dependent = strength >= evidence.cutoff
        growing = dependent.any(axis=1) & (blankets[targets].sum(axis=1) < evidence.max_order)
        excluded = (tested < evidence.cutoff) & (early_dropping | ~growing[rows])
        skeleton.record_tests(tests[excluded], tested[excluded])
        # A blanket of size `max_order` cannot be tested again, so it takes all that remain.
        blankets[targets[~growing]] |= dependent[~growing]
        targets = targets[growing]
        blankets[targets, np.nanargmax(strength[growing], axis=1)] = True
        candidates = (dependent if early_dropping else candidates)[growing] & ~blankets[targets]


def _shrink_blankets(skeleton: Skeleton, blankets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Drop each blanket's weakest independent member. Return the targets that shrank."""
    inside = blankets[targets] & ~skeleton.required[targets]
    rows, tests = _build_blanket_tests(blankets, targets, inside)
    strength = np.full(inside.shape, np.inf)
    strength[inside] = skeleton.evidence.get_strength(tests)
    shrinking = strength.min(axis=1) < skeleton.evidence.cutoff
    weakest = strength.argmin(axis=1)
    blankets[targets[shrinking], weakest[shrinking]] = False
    deciding = ~shrinking[rows] | (tests[:, 1] == weakest[rows])
    skeleton.record_tests(tests[deciding], strength[inside][deciding])
    return targets[shrinking]


def _build_blanket_tests(
    blankets: np.ndarray, targets: np.ndarray, partners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return row indices and tests of each target against its row of `partners`."""
    rows, others = np.nonzero(partners)
    given = list_members(blankets[targets])[rows]
    given[given == others[:, None]] = NONE
    return rows, np.column_stack([targets[rows], others, given]).astype(np.int32)
