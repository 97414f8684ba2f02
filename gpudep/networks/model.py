"""Bayesian networks of nominal, ordinal and numeric variables."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import InputError, Message, check_count, format_examples
from gpudep.networks.distributions import ConditionalTable as ConditionalTable
from gpudep.networks.distributions import Distribution, NumericRegression
from gpudep.networks.distributions.fitting import (
    fit_distribution,
    list_levels,
    tabulate_distribution,
)
from gpudep.networks.distributions.table import Column
from gpudep.networks.formats.agrum import PYAGRUM_FORMATS, write_with_pyagrum
from gpudep.networks.formats.bif import write_bif
from gpudep.networks.formats.conversion import (
    convert_to_pgmpy,
    convert_to_pyagrum,
)
from gpudep.networks.formats.graphs import write_graph
from gpudep.networks.formats.model_json import write_model_json
from gpudep.networks.inference import Assignment, compute_distribution
from gpudep.networks.kinds import Kind, holds_decimals, infer_kinds
from gpudep.networks.model_columns import (
    encode_as_levels,
    encode_as_numbers,
    encode_column,
    select_columns,
)
from gpudep.runtime.file_names import get_file_type

TABLE_TYPES = (".bif", *PYAGRUM_FORMATS)  # These hold only tables of probabilities.
MODEL_TYPES = (".json", *TABLE_TYPES)  # The extensions of files that hold a model.


class CyclicNetworkError(InputError):
    def __init__(self, cycle: list[str]) -> None:
        self.cycle = cycle
        super().__init__(
            f"The edges {' -> '.join(map(str, cycle))} form a cycle. Remove or reverse one of them."
        )


class BayesianNetwork:
    """A directed acyclic graph with a conditional distribution at each node.

    Get one from `read_network`, `Network.fit` or `BayesianNetwork.fit`.

    Attributes
    ----------
    distributions
        Each node's table of probabilities, logistic regression or numeric regression.
    ordinal_nodes
        The nodes whose levels are ordered.
    """

    def __init__(
        self, tables: Mapping[str, Distribution], *, ordinal_nodes: Collection[str] = ()
    ) -> None:
        self.distributions = dict(tables)
        self.ordinal_nodes = frozenset(ordinal_nodes)
        self._order = _sort_topologically({node: table.parents for node, table in tables.items()})

    @classmethod
    def fit(
        cls, parents: Mapping[str, Sequence[str]], data: pd.DataFrame, *, prior: float | None = None
    ) -> Self:
        """Estimate the distributions of a given graph.

        Parameters
        ----------
        parents
            Each node's parents. A node that appears only as a parent has none.
        data
            A column for each node, whose kind is inferred as in `learn_network`. A node is fitted
            on the rows in which it and its parents are all known.
        prior
            By default, each table is smoothed towards a simpler model as far as that predicts
            better. A number is instead a pseudo-count for each row of each table, spread evenly
            over the levels, and makes every column without decimals nominal. With 0 the estimates
            are relative frequencies, and rows never seen are uniform.
        """
        if not (prior is None or (isinstance(prior, Real) and 0 <= prior < math.inf)):
            raise InputError(f"must be a number of at least 0, not {prior!r}.", parameter="prior")
        families = _complete_families(parents)
        selected = select_columns(data, sorted(families, key=str))
        kinds = dict(zip(selected, infer_kinds(list(selected.values())), strict=True))
        if prior is not None:
            kinds |= {node: Kind.NOMINAL for node in kinds if not holds_decimals(selected[node])}
        columns = {node: encode_column(selected[node], kinds[node]) for node in families}
        if prior is not None:
            _check_table_sizes(
                families,
                {
                    node: len(column.categories)
                    for node, column in columns.items()
                    if isinstance(column, pd.Categorical)
                },
            )
        if incomplete := [node for node, column in columns.items() if pd.isna(column).any()]:
            logging.getLogger("gpudep").info(
                f"Values are missing in {format_examples(incomplete)}. Each node is fitted on the "
                "rows that are complete for its family."
            )
        return cls(
            {node: fit_distribution(node, families[node], columns, prior) for node in families},
            ordinal_nodes=[node for node in families if kinds[node] == Kind.ORDINAL],
        )

    @cached_property
    def tables(self) -> dict[str, Any]:
        """Each node's levels, parents and probabilities.

        A regression is expanded into a table, in which an integer node's levels are the values
        that it was fitted on. It stays a regression if its family has a node of decimals.
        """
        distributions = self.distributions
        if all(isinstance(item, ConditionalTable) for item in distributions.values()):
            return distributions
        sizes = {node: len(item.levels) for node, item in distributions.items() if item.levels}
        _check_table_sizes({node: item.parents for node, item in distributions.items()}, sizes)
        values = {
            node: np.array(item.levels, float)
            if isinstance(item, NumericRegression)
            else list_levels(item.levels)
            for node, item in distributions.items()
        }
        return {
            node: tabulate_distribution(item, [values[parent] for parent in item.parents])
            if sizes.keys() >= {node, *item.parents}
            else item
            for node, item in distributions.items()
        }

    @property
    def nodes(self) -> list[str]:
        """The names of the variables."""
        return list(self.distributions)

    @property
    def edges(self) -> pd.DataFrame:
        """One row for each edge: ``source``, ``target`` and ``directed``, which is always true."""
        return pd.DataFrame(self._list_arcs(), columns=["source", "target"]).assign(directed=True)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(item.n_parameters for item in self.distributions.values())

    def to_networkx(self) -> Any:
        """Return the graph as a ``networkx.DiGraph``."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self._list_arcs(), directed=True)
        return graph

    def to_pyagrum(self) -> Any:
        """Return the model as a ``pyagrum.BayesNet``, in which names and levels are text."""
        return convert_to_pyagrum(self.tables)

    def to_pgmpy(self) -> Any:
        """Return the model as a ``pgmpy.models.DiscreteBayesianNetwork``."""
        return convert_to_pgmpy(self.tables)

    def query(
        self, variables: Any, *, given: Assignment = None, do: Assignment = None
    ) -> pd.Series:
        """Compute the exact joint distribution of `variables`. It needs ``gpudep[inference]``.

        Parameters
        ----------
        variables
            One node, or a list of nodes.
        given
            The observed level of each of some nodes.
        do
            The level to which an intervention sets each of some nodes, whatever their parents.

        Returns
        -------
        Series
            The probabilities, indexed by the levels of `variables`.
        """
        return compute_distribution(self.tables, variables, given, do)

    def sample(self, n: int, *, rng: int | np.random.Generator | None = None) -> pd.DataFrame:
        """Draw `n` independent rows, as a DataFrame.

        Numeric nodes, and ordinal ones whose levels are numbers, give columns of numbers. The
        others give Categoricals.
        """
        n = check_count("n", n)
        limits.SAMPLED_VALUES.check(n * len(self.nodes))
        if not (rng is None or isinstance(rng, np.random.Generator)):
            rng = check_count("rng", rng, minimum=0)
        generator = np.random.default_rng(rng)
        columns: dict[str, Column] = {}
        for node in self._order:
            distribution = self.distributions[node]
            parents = [columns[parent] for parent in distribution.parents]
            columns[node] = distribution.draw_values(parents, n, generator)
        return pd.DataFrame({node: self._format_column(node, columns[node]) for node in self.nodes})

    def log_likelihood(self, data: pd.DataFrame) -> float:
        """Return the natural logarithm of the probability of the complete rows of `data`.

        Decimals of numeric nodes contribute densities. Other values are matched to levels by their
        text, and numbers by value. The result is ``-inf`` if a row is impossible.
        """
        columns = {
            node: encode_as_numbers(column)
            if isinstance(self.distributions[node], NumericRegression)
            else encode_as_levels(column, self.distributions[node].levels)
            for node, column in select_columns(data, self.nodes).items()
        }
        complete = ~np.any([pd.isna(column) for column in columns.values()], axis=0)
        if not complete.any():
            raise InputError("Every row has a missing value. The likelihood needs complete rows.")
        if not complete.all():
            logging.getLogger("gpudep").info(
                f"The log-likelihood leaves out {np.sum(~complete):,} of {len(complete):,} rows, "
                "which have missing values."
            )
        columns = {node: column[complete] for node, column in columns.items()}
        total = 0.0
        for node, distribution in self.distributions.items():
            parents = [columns[parent] for parent in distribution.parents]
            total += float(distribution.compute_log_probabilities(columns[node], parents).sum())
        return total

    def write(self, path: str | PathLike[str]) -> None:
        """Save the model, or its graph alone as .graphml, .dot, .csv or .tsv.

        A .json file holds any model. The formats .bif, .net and .xmlbif hold `tables`, so no node
        may have decimals.
        """
        if get_file_type(path) == ".json":
            write_model_json(self.distributions, self.ordinal_nodes, path)
        elif get_file_type(path) in TABLE_TYPES:
            if decimal := [node for node, item in self.distributions.items() if not item.levels]:
                raise make_decimal_nodes_error(path, decimal)
            if any(item is not self.tables[node] for node, item in self.distributions.items()):
                logging.getLogger("gpudep").info(
                    f"{path} holds the regressions expanded into tables. A .json file is smaller."
                )
            write_tables = write_bif if get_file_type(path) == ".bif" else write_with_pyagrum
            write_tables(self.tables, path)
        else:
            write_graph(self.nodes, self.edges, path)

    def __repr__(self) -> str:
        return (
            f"BayesianNetwork({len(self.nodes):,} nodes, {len(self._list_arcs()):,} edges, "
            f"{self.n_parameters:,} parameters)"
        )

    def _list_arcs(self) -> list[tuple[str, str]]:
        return [
            (parent, node) for node, item in self.distributions.items() for parent in item.parents
        ]

    def _format_column(self, node: str, column: Column) -> Column:
        distribution = self.distributions[node]
        if isinstance(distribution, NumericRegression):
            return column.astype(np.int64) if distribution.support.is_integer else column
        if node not in self.ordinal_nodes:
            return column
        return np.asarray(column) if column.categories.dtype.kind in "iuf" else column.as_ordered()


def make_decimal_nodes_error(path: str | PathLike[str], nodes: list[str]) -> InputError:
    return InputError(
        f"{path} holds only tables of probabilities, not the decimals of {format_examples(nodes)}.",
        hint="Write a .json file, or bin those columns"
        + Message(" with pandas.qcut.", " with --bin COLUMN."),
    )


def _check_table_sizes(families: Mapping[str, Sequence[str]], sizes: dict[str, int]) -> None:
    """Check the size of the tables of the families whose nodes all have `sizes`."""
    limits.PROBABILITIES.check(
        sum(math.prod(sizes.get(name, 0) for name in (*families[node], node)) for node in families)
    )


def _sort_topologically(parents: Mapping[str, Sequence[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise CyclicNetworkError(error.args[1]) from None


def _complete_families(parents: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    families = {
        node: (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
        for node, names in parents.items()
    }
    if not families:
        raise InputError("The graph has no nodes. Give each node with the list of its parents.")
    return families | {node: () for node in _sort_topologically(families) if node not in families}
