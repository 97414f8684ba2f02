"""The state of a search: which pairs are adjacent, and the deciding test of each pair."""

from typing import NamedTuple

import numpy as np

from gpudep.networks.evidence.interface import NONE, Evidence, list_pairs
from gpudep.networks.knowledge import Knowledge
from gpudep.networks.orientation import PartialDag
from gpudep.networks.progress import report_progress

BATCH_SIZE = 2**16  # tests


class SearchResult(NamedTuple):
    """A learned graph, and a batch with one test for each edge and each separated pair."""

    graph: PartialDag
    tests: np.ndarray
    truncated_count: int = 0  # edges that were tested with only some of their conditioning sets


class Skeleton:
    """An undirected graph. It starts with the required and the marginally dependent pairs."""

    def __init__(self, evidence: Evidence, knowledge: Knowledge) -> None:
        self.evidence = evidence
        self.allowed = knowledge.allowed
        self.required = knowledge.joined
        pairs = list_pairs(knowledge.joinable)
        # NaN for a pair that is forbidden or cannot be tested: neither adjacent nor separated.
        self.marginal = np.full((evidence.size, evidence.size), np.nan)
        for start in range(0, len(pairs), BATCH_SIZE):
            report_progress("Testing pairs", start / len(pairs))
            batch = pairs[start : start + BATCH_SIZE]
            self.marginal[batch, batch[:, ::-1]] = evidence.get_strength(batch, np.nan)[:, None]
        self.adjacent = (self.marginal >= evidence.cutoff) | self.required
        self.truncated = np.zeros_like(self.adjacent)  # pairs with untried conditioning sets

        # For a < b: the weakest test so far, as its strength and its row in `_sets`.
        self._weakest = np.where(np.isnan(self.marginal), np.inf, self.marginal)
        self._rows = np.zeros(self.adjacent.shape, np.int32)
        self._sets = np.empty((1, 0), np.int16)  # A network has fewer than 2¹⁵ variables.
        self._set_count = 1

    def get_removable_edges(self) -> np.ndarray:
        """Return the matrix of the edges that are not required."""
        return self.adjacent & ~self.required

    def set_edges(self, pairs: np.ndarray, present: np.ndarray | bool) -> None:
        self.adjacent[pairs[:, 0], pairs[:, 1]] = self.adjacent[pairs[:, 1], pairs[:, 0]] = present

    def record_tests(self, tests: np.ndarray, strength: np.ndarray) -> None:
        """Keep each test that is the weakest yet of its pair."""
        cells = self._get_flat_indices(tests)
        weakest = self._weakest.ravel()
        before = weakest[cells]
        np.minimum.at(weakest, cells, strength)
        kept = np.flatnonzero((strength < before) & (strength == weakest[cells]))
        self._reserve_sets(len(kept), tests.shape[1] - 2)
        rows = self._set_count + np.arange(len(kept))
        self._rows.ravel()[cells[kept]] = rows
        self._sets[rows, : tests.shape[1] - 2] = tests[kept, 2:]
        self._set_count += len(kept)

    def reset_pairs(self, pairs: np.ndarray) -> None:
        """Let the next test of these pairs replace those on record."""
        self._weakest.ravel()[self._get_flat_indices(pairs)] = np.inf

    def is_separated(self, pairs: np.ndarray) -> np.ndarray:
        return self._weakest.ravel()[self._get_flat_indices(pairs)] < self.evidence.cutoff

    def get_weakest_tests(self, pairs: np.ndarray) -> np.ndarray:
        sets = self._sets[self._rows.ravel()[self._get_flat_indices(pairs)]]
        return np.hstack([pairs.astype(sets.dtype), sets])

    def to_graph(self) -> PartialDag:
        """Return the graph, directed only where the prior knowledge directs it."""
        graph = PartialDag(self.evidence.size, list_pairs(self.adjacent).tolist())
        graph.apply_constraints(self.allowed)
        return graph

    def to_result(self, graph: PartialDag) -> SearchResult:
        decided = self.adjacent | (self._weakest < self.evidence.cutoff)
        truncated = list_pairs(self.adjacent & (self.truncated | self.truncated.T))
        return SearchResult(graph, self.get_weakest_tests(list_pairs(decided)), len(truncated))

    def _reserve_sets(self, count: int, width: int) -> None:
        """Make `_sets` hold `count` more rows. Reallocation drops the sets that were replaced."""
        capacity, old_width = self._sets.shape
        if self._set_count + count <= capacity and width <= old_width:
            return
        cells = np.flatnonzero(self._rows)
        self._set_count = 1 + len(cells)
        capacity = self._set_count * 5 // 4 + count + len(self._rows)
        sets = np.full((capacity, max(width, old_width)), NONE, np.int16)
        sets[1 : self._set_count, :old_width] = self._sets[self._rows.ravel()[cells]]
        self._rows.ravel()[cells] = np.arange(1, self._set_count)
        self._sets = sets

    def _get_flat_indices(self, tests: np.ndarray) -> np.ndarray:
        a, b = tests[:, 0], tests[:, 1]
        return np.minimum(a, b).astype(np.int64) * self.evidence.size + np.maximum(a, b)
