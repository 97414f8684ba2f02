"""Partially directed graphs: colliders, Meek's rules, equivalence classes and their members."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

Pair = tuple[int, int]
Triple = tuple[int, int, int]


class PartialDag:
    """A graph whose edges start undirected, and whose arcs never form a cycle."""

    def __init__(self, size: int, pairs: Iterable[Iterable[int]]) -> None:
        self.adjacent: list[set[int]] = [set() for _ in range(size)]
        for a, b in pairs:
            self.adjacent[a].add(b)
            self.adjacent[b].add(a)
        self.undirected = [set(neighbours) for neighbours in self.adjacent]
        self.parents: list[set[int]] = [set() for _ in range(size)]
        self.children: list[set[int]] = [set() for _ in range(size)]
        # Forbidden pairs without a separating set. No rule may assume their independence.
        self.unexplained: set[Pair] = set()

    def list_edges(self) -> list[tuple[int, int, bool]]:
        """Return sorted (source, target, directed), with source < target if undirected."""
        return [
            (a, b, b in self.children[a])
            for a, neighbours in enumerate(self.adjacent)
            for b in sorted(neighbours)
            if b in self.children[a] or (a < b and b in self.undirected[a])
        ]

    def list_unshielded_triples(self) -> list[Triple]:
        """Return every (a, middle, b) with a - middle - b, a < b, and no edge between a and b."""
        return [
            (a, middle, b)
            for middle, neighbours in enumerate(self.adjacent)
            for a, b in combinations(sorted(neighbours), 2)
            if b not in self.adjacent[a]
        ]

    def orient_edges(self, sources: Iterable[int], target: int) -> bool:
        """Direct all the edges from `sources` to `target`, or none if that makes a cycle."""
        new = set(sources) - self.parents[target]
        if not new or self._has_path(target, new):
            return not new
        for source in new:
            self.undirected[source].remove(target)
            self.children[source].add(target)
        self.undirected[target] -= new
        self.parents[target] |= new
        return True

    def apply_constraints(self, allowed: np.ndarray) -> None:
        """Direct the edges that `allowed` permits one way only."""
        for a, neighbours in enumerate(self.adjacent):
            for b in sorted(neighbours):
                if allowed[a, b] and not allowed[b, a]:
                    self.orient_edges([a], b)

    def apply_meek_rules(self) -> None:
        """Apply Meek's rules to a fixed point. An edge compelled both ways stays undirected."""
        pending = deque(a for a, neighbours in enumerate(self.undirected) if neighbours)
        queued = set(pending)
        while pending:
            a = pending.popleft()
            queued.remove(a)
            for b in sorted(self.undirected[a]):
                if (
                    self._is_compelled(a, b)
                    and not self._is_compelled(b, a)
                    and self.orient_edges([a], b)
                ):
                    affected = (self.adjacent[a] | self.adjacent[b]) - queued
                    pending.extend(sorted(affected))
                    queued |= affected

    def extend_to_dag(self) -> list[set[int]]:
        """Return the parent sets of a DAG with these arcs and, if possible, no new collider.

        Sinks are removed one at a time (Dor and Tarsi).
        """
        neighbours_left = [set(neighbours) for neighbours in self.adjacent]
        remaining = set(range(len(neighbours_left)))

        def is_childless(node: int) -> bool:
            return neighbours_left[node].isdisjoint(self.children[node])

        def is_simplicial(node: int) -> bool:
            undirected = (
                other for other in neighbours_left[node] if other in self.undirected[node]
            )
            return all(
                len(neighbours_left[node] - neighbours_left[other]) == 1 for other in undirected
            )

        def iter_sinks(pending: list[int]) -> Iterator[int]:
            while remaining:
                if not pending:
                    childless = filter(is_childless, sorted(remaining))
                    node = min(childless, key=lambda node: len(neighbours_left[node]))
                else:
                    node = pending.pop()
                    if not (node in remaining and is_childless(node) and is_simplicial(node)):
                        continue
                pending[:0] = sorted(neighbours_left[node])
                yield node

        for sink in iter_sinks(sorted(remaining)):
            remaining.remove(sink)
            for parent in neighbours_left[sink]:
                neighbours_left[parent].remove(sink)
        return neighbours_left

    def _is_separated(self, a: int, b: int) -> bool:
        return b not in self.adjacent[a] and (min(a, b), max(a, b)) not in self.unexplained

    def _is_compelled(self, a: int, b: int) -> bool:
        """Return whether one of Meek's four rules directs a - b as a → b."""
        if any(self._is_separated(c, b) for c in self.parents[a]):
            return True
        if not self.children[a].isdisjoint(self.parents[b]):
            return True
        shared = self.parents[b] & self.adjacent[a]
        if any(self._is_separated(c, d) for c, d in combinations(shared & self.undirected[a], 2)):
            return True
        return any(
            self._is_separated(c, b) for d in shared for c in self.parents[d] & self.undirected[a]
        )

    def _has_path(self, start: int, goals: set[int]) -> bool:
        seen, pending = {start}, [start]
        while pending and seen.isdisjoint(goals):
            reached = self.children[pending.pop()] - seen
            seen |= reached
            pending += reached
        return not seen.isdisjoint(goals)


def build_cpdag(size: int, arcs: list[Pair], allowed: np.ndarray | None = None) -> PartialDag:
    """Return the CPDAG of a DAG: the arcs common to all equivalent DAGs within `allowed`."""
    graph = PartialDag(size, arcs)
    parents: list[set[int]] = [set() for _ in range(size)]
    for source, target in arcs:
        parents[target].add(source)
    for target, sources in enumerate(parents):
        graph.orient_edges([a for a in sources if len(sources - graph.adjacent[a]) > 1], target)
    if allowed is not None:
        graph.apply_constraints(allowed)
    graph.apply_meek_rules()
    return graph
