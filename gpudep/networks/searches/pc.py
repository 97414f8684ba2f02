"""The stable PC search. On rank correlations it is Rank PC."""

import numpy as np

from gpudep.networks.evidence.interface import Evidence
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.searches.colliders import orient_skeleton
from gpudep.networks.searches.skeleton import SearchResult, Skeleton
from gpudep.networks.searches.subsets import separate_pairs


def run_pc(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Remove an edge if some neighbours of either end separate it, trying small sets first."""
    skeleton = Skeleton(evidence, knowledge)
    order = 1
    while separate_pairs(
        skeleton, np.argwhere(skeleton.get_removable_edges()), skeleton.adjacent, order
    ):
        order += 1
    return orient_skeleton(skeleton)
