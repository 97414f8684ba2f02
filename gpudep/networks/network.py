"""A learned network: its graph, the evidence for it, and how it was learned."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_count, format_examples, log
from gpudep.networks.evidence.interface import NONE, Outcomes
from gpudep.networks.formats.graphs import write_graph
from gpudep.networks.model import MODEL_TYPES, BayesianNetwork
from gpudep.networks.model_columns import select_columns
from gpudep.networks.orientation import PartialDag
from gpudep.runtime.file_names import get_file_type


class PairEvidence(NamedTuple):
    """A batch of tests with its outcomes, to be shown as a table."""

    tests: np.ndarray
    outcomes: Outcomes

    def to_frame(self, names: Sequence[Hashable], **edge_columns: np.ndarray) -> pd.DataFrame:
        labels = pd.Index(names, tupleize_cols=False)
        given = np.empty(len(self.tests), object)
        given.fill(())
        for row in np.flatnonzero((self.tests[:, 2:] != NONE).any(axis=1)):
            given[row] = tuple(names[v] for v in sorted(self.tests[row, 2:].tolist()) if v != NONE)
        return pd.DataFrame(
            {
                "source": labels.take(self.tests[:, 0]),
                "target": labels.take(self.tests[:, 1]),
                **edge_columns,
                "statistic": self.outcomes.statistic,
                "pvalue": self.outcomes.pvalue,
                "given": given,
                "n": self.outcomes.n.astype(np.int64),
            },
            copy=False,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """The result of `learn_network`.

    Attributes
    ----------
    nodes
        The names of the variables, sorted.
    edges
        One row for each edge: ``source``, ``target``, ``directed``, and the test that came
        closest to removing it: its ``statistic``, its ``pvalue``, the variables it was ``given``
        and the ``n`` rows it used. The order search shows the test given the child's other
        parents, and the ``score`` delta of the edge. A bootstrap adds its two columns.
    frequencies
        After a bootstrap, each pair that a resample joined: the ``frequency`` of its edge, and
        the fraction of those edges with this ``direction``, an undirected one counting half.
    algorithm, measure, method, alpha, threshold
        What was used, with defaults resolved.
    seed, backend
        ``rng=seed`` repeats the run. `backend` is where it ran.
    notes
        Messages about the data: excluded columns, missing values, collinearity.
    encodings
        How each column was used: "nominal", "ordinal", or for a numeric one its transform.
    """

    nodes: list[Hashable]
    edges: pd.DataFrame
    algorithm: str
    measure: str
    method: str
    alpha: float | None
    threshold: float | None
    seed: int
    backend: str
    notes: tuple[str, ...]
    encodings: dict[Hashable, str]
    _separated: PairEvidence
    frequencies: pd.DataFrame | None = None

    @cached_property
    def separating_sets(self) -> pd.DataFrame:
        """Each pair that a test separated, and that test, in the columns of `edges`."""
        return self._separated.to_frame(self.nodes)

    def to_networkx(self) -> Any:
        """Return a ``networkx.DiGraph`` with the evidence on its edges.

        An undirected edge runs both ways, with ``directed=False``.
        """
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        for edge in self.edges.to_dict("records"):
            source, target = edge.pop("source"), edge.pop("target")
            graph.add_edge(source, target, **edge)
            if not edge["directed"]:
                graph.add_edge(target, source, **edge)
        return graph

    def parents(self) -> dict[Any, list[Any]]:
        """Return each node's parents in a DAG with these arcs and, if possible, no new collider."""
        indices = {name: index for index, name in enumerate(self.nodes)}
        endpoints = [[indices[name] for name in self.edges[end]] for end in ("source", "target")]
        graph = PartialDag(len(indices), zip(*endpoints, strict=True))
        for source, target, directed in zip(*endpoints, self.edges["directed"], strict=True):
            if directed:
                graph.orient_edges([source], target)
        return {
            name: [self.nodes[parent] for parent in sorted(parents)]
            for name, parents in zip(self.nodes, graph.extend_to_dag(), strict=True)
        }

    def fit(self, data: pd.DataFrame, *, prior: float | None = None) -> BayesianNetwork:
        """Estimate the distributions of the DAG of `parents`, as `BayesianNetwork.fit` does.

        A node without edges is left out if its column has no values.
        """
        parents = self.parents()
        joined = {*self.edges["source"], *self.edges["target"]}
        columns = select_columns(data, list(parents))
        empty = [node for node in parents if node not in joined and columns[node].isna().all()]
        if 0 < len(empty) < len(parents):
            log.info(f"The model leaves out the columns without values: {format_examples(empty)}.")
            parents = {node: names for node, names in parents.items() if node not in empty}
        undirected = self.edges.loc[~self.edges["directed"], ["source", "target"]]
        arcs = [
            f"{a} -> {b}" if a in parents[b] else f"{b} -> {a}"
            for a, b in undirected.itertuples(index=False)
        ]
        if arcs:
            log.info(
                f"The data do not determine the direction of {format_count(len(arcs), 'edge')}, "
                f"so the model's choice is arbitrary: {format_examples(arcs)}. Before an "
                "intervention on their endpoints, set the directions by prior knowledge."
            )
        return BayesianNetwork.fit(parents, data, prior=prior)

    def write(self, path: str | PathLike[str]) -> None:
        """Save the graph and its evidence as .graphml, .dot, .csv or .tsv."""
        if get_file_type(path) in MODEL_TYPES:
            raise InputError(f"{path} would hold probabilities. Use network.fit(data).write(path).")
        write_graph(list(map(str, self.nodes)), self._format_edges(), path)

    def _format_edges(self) -> pd.DataFrame:
        return self.edges.astype({"source": str, "target": str}).assign(
            given=[", ".join(map(str, names)) for names in self.edges["given"]]
        )

    def __repr__(self) -> str:
        return (
            f"Network({len(self.nodes):,} nodes, {len(self.edges):,} edges, "
            f"{self.edges['directed'].sum():,} directed, algorithm={self.algorithm!r})"
        )
