"""Scoring a learned graph against the true one."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from math import comb, nan
from typing import Any

import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.networks.orientation import Pair, build_cpdag

Edge = tuple[Hashable, Hashable, bool]
Marks = dict[Pair, set[int]]  # For each adjacent pair a < b, the endpoints with an arrowhead.


@dataclass(frozen=True)
class Comparison:
    """How a learned graph differs from the true one. Only `shd` looks at directions.

    Attributes
    ----------
    missed, added
        The numbers of true edges not learned, and of learned edges not true.
    shd
        The structural Hamming distance: those two, plus the edges that are directed differently.
    tpr, fpr, tdr
        The fractions of true edges learned, of true non-edges joined, and of learned edges true.
        NaN if the denominator is zero.
    missed_edges, added_edges
        The pairs themselves.
    """

    missed: int
    added: int
    shd: int
    tpr: float
    fpr: float
    tdr: float
    missed_edges: list[tuple[Hashable, Hashable]] = field(repr=False)
    added_edges: list[tuple[Hashable, Hashable]] = field(repr=False)


def compare_networks(learned: Any, true: Any, *, moral: bool | None = None) -> Comparison:
    """Count the errors of a learned graph.

    Parameters
    ----------
    learned, true
        Each a `Network`, a `BayesianNetwork`, a NetworkX graph, a list of (source, target) pairs,
        or a DataFrame of edges: ``source``, ``target`` (or else its first two columns) and,
        optionally, ``directed``. A DAG stands for its equivalence class, since data cannot
        tell the members apart.
    moral
        Whether to drop directions and score against the moral graph of `true`. By default this
        is done for the result of Borgelt's search, which estimates that graph.
    """
    learned_nodes, learned_edges = _read_graph(learned)
    true_nodes, true_edges = _read_graph(true)
    _check_names(learned_nodes, true_nodes, hasattr(learned, "nodes"), hasattr(true, "nodes"))
    names = sorted({*learned_nodes, *true_nodes}, key=str)
    actual, expected = _build_marks(learned_edges, names), _build_marks(true_edges, names)
    if getattr(learned, "algorithm", None) == "borgelt" if moral is None else moral:
        actual, expected = {pair: set(pair) for pair in actual}, _to_moral_graph(expected)
    else:
        actual, expected = _to_cpdag(actual, len(names)), _to_cpdag(expected, len(names))
    missed, added = sorted(expected.keys() - actual), sorted(actual.keys() - expected)
    shared = actual.keys() & expected
    return Comparison(
        missed=len(missed),
        added=len(added),
        shd=len(missed) + len(added) + sum(actual[pair] != expected[pair] for pair in shared),
        tpr=_compute_fraction(len(shared), len(expected)),
        fpr=_compute_fraction(len(added), comb(len(names), 2) - len(expected)),
        tdr=_compute_fraction(len(shared), len(actual)),
        missed_edges=[(names[a], names[b]) for a, b in missed],
        added_edges=[(names[a], names[b]) for a, b in added],
    )


def _read_graph(graph: Any) -> tuple[set[Hashable], list[Edge]]:
    edges = getattr(graph, "edges", graph)
    if hasattr(graph, "is_directed"):
        rows = list(edges(data="directed", default=graph.is_directed()))
    elif isinstance(edges, pd.DataFrame) and edges.shape[1] >= 2:
        endpoints = edges[["source", "target"]] if {"source", "target"} <= {*edges} else edges
        directed = edges.get("directed", [True] * len(edges))
        rows = list(zip(endpoints.iloc[:, 0], endpoints.iloc[:, 1], directed, strict=True))
    elif isinstance(edges, list | tuple | set) and all(map(_is_pair, edges)):
        rows = [(source, target, True) for source, target in edges]
    else:
        raise InputError(
            "A graph must be a network, a NetworkX graph, a DataFrame of edges or a list of "
            f"(source, target) pairs, not {type(graph).__name__}. Read a file with read_network."
        )
    if loops := [source for source, target, _ in rows if source == target]:
        raise InputError(f"An edge joins {format_examples(loops)} to itself. Remove it.")
    return {*getattr(graph, "nodes", ()), *(end for row in rows for end in row[:2])}, rows


def _is_pair(edge: object) -> bool:
    return isinstance(edge, tuple | list) and len(edge) == 2


def _check_names(actual: set, true: set, actual_lists_nodes: bool, true_lists_nodes: bool) -> None:
    """Check that node names agree. An edge list omits isolated nodes, so it may have fewer."""
    unmatched = (actual - true if true_lists_nodes else set()) | (
        true - actual if actual_lists_nodes else set()
    )
    if unmatched or (actual and true and actual.isdisjoint(true)):
        raise InputError(
            f"Only one of the graphs has {format_examples(sorted(unmatched or actual, key=str))}. "
            "Give both the same nodes, with the same names."
        )


def _build_marks(edges: list[Edge], names: list[Hashable]) -> Marks:
    indices = {name: index for index, name in enumerate(names)}
    marks: Marks = {}
    for source, target, directed in edges:
        a, b = indices[source], indices[target]
        marks.setdefault((min(a, b), max(a, b)), set()).update([b] if directed else [a, b])
    return marks


def _list_arcs(marks: Marks) -> list[Pair]:
    return [(a, b) if b in heads else (b, a) for (a, b), heads in marks.items() if len(heads) == 1]


def _to_cpdag(marks: Marks, size: int) -> Marks:
    """Return the CPDAG if the graph is a DAG, and otherwise the graph unchanged."""
    arcs = _list_arcs(marks)
    order: TopologicalSorter[int] = TopologicalSorter()
    for source, target in arcs:
        order.add(target, source)
    try:
        order.prepare()
    except CycleError:
        return marks
    if len(arcs) < len(marks):
        return marks
    return _build_marks(list(build_cpdag(size, arcs).list_edges()), list(range(size)))


def _to_moral_graph(marks: Marks) -> Marks:
    parents: dict[int, list[int]] = {}
    for source, target in sorted(_list_arcs(marks)):
        parents.setdefault(target, []).append(source)
    spouses = [pair for sources in parents.values() for pair in combinations(sources, 2)]
    return {pair: set(pair) for pair in [*marks, *spouses]}


def _compute_fraction(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else nan
