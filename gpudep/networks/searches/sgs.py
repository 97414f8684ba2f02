"""The exhaustive search of Spirtes, Glymour and Scheines (Tinker 2020, algorithm 3.1)."""

from math import comb

import numpy as np

from gpudep import limits
from gpudep.networks.evidence.interface import Evidence, list_pairs
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.searches.colliders import orient_skeleton
from gpudep.networks.searches.skeleton import SearchResult, Skeleton
from gpudep.networks.searches.subsets import separate_at_all_orders


def run_sgs(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Remove an edge if any set of the other variables separates its ends."""
    others = evidence.size - 2
    sets = 0
    for order in range(min(others, evidence.max_order) + 1):
        sets += comb(others, order)
        limits.CONDITIONING_SETS.check(sets)
    skeleton = Skeleton(evidence, knowledge)
    everything = ~np.eye(evidence.size, dtype=bool)
    pairs = list_pairs(skeleton.get_removable_edges())
    separate_at_all_orders(skeleton, pairs, everything, exhaustive=True)
    return orient_skeleton(skeleton)
