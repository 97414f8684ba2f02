"""The Chow-Liu tree: the spanning tree of greatest total dependence."""

import numpy as np

from gpudep.networks.evidence.interface import Evidence
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.orientation import PartialDag
from gpudep.networks.searches.skeleton import SearchResult


def run_chow_liu(evidence: Evidence, knowledge: Knowledge) -> SearchResult:
    """Learn the maximum spanning tree, without the edges whose endpoints test as independent."""
    required = knowledge.joined
    pairs = find_maximum_forest(evidence.compute_weights(), knowledge.joinable, required)
    dependent = evidence.get_strength(pairs, np.nan) >= evidence.cutoff
    pairs = pairs[dependent | required[tuple(pairs.T)]]
    graph = PartialDag(evidence.size, pairs.tolist())
    graph.apply_constraints(knowledge.allowed)
    if any(graph.parents):  # Without an arc, no rule applies.
        graph.apply_meek_rules()
    return SearchResult(graph, pairs)


def find_maximum_forest(
    weights: np.ndarray, usable: np.ndarray, required: np.ndarray
) -> np.ndarray:
    """Return the required pairs and those that Prim's algorithm adds. Overwrite `weights`."""
    weights[~usable] = -np.inf
    weights[required] = np.inf
    outside = np.ones(len(weights), bool)
    best = np.full(len(weights), -np.inf)
    anchors = np.zeros(len(weights), int)
    pairs = {(a, b) for a, b in np.argwhere(required).tolist() if a < b}
    for _ in range(len(weights)):
        node = int(best.argmax())
        if best[node] == -np.inf:
            node = int(outside.argmax())
        else:
            pairs.add((min(node, anchors[node]), max(node, anchors[node])))
        outside[node], best[node] = False, -np.inf
        closer = outside & (weights[node] > best)
        best[closer], anchors[closer] = weights[node, closer], node
    return np.array(sorted(pairs), np.int32).reshape(-1, 2)
