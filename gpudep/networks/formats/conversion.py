"""A model's tables as the networks of pyAgrum and pgmpy."""

import importlib
from collections.abc import Mapping
from typing import Any

from gpudep.errors import InputError, Message, format_examples
from gpudep.networks.formats.names import format_unique

type ModelTables = Mapping[Any, Any]  # `BayesianNetwork.tables`


def import_pyagrum(purpose: str) -> Any:
    return _import_library("pyagrum", f"{purpose} needs pyAgrum: install gpudep[inference].")


def check_categorical(tables: ModelTables, purpose: str) -> None:
    """Raise unless every node has a table of probabilities."""
    if numeric := [node for node, table in tables.items() if not hasattr(table, "probabilities")]:
        raise InputError(
            f"{purpose} needs tables of probabilities, but the model has a regression for "
            f"{format_examples(numeric)}.",
            hint=Message(
                "Bin the numeric columns, for example with pandas.qcut, and fit again.",
                "Learn it again with --bin COLUMN for each numeric column.",
            ),
        )


def convert_to_pyagrum(tables: ModelTables) -> Any:
    """Return a ``pyagrum.BayesNet`` whose node IDs are the indices of `tables`."""
    pyagrum = import_pyagrum("This conversion")
    check_categorical(tables, "Conversion to pyAgrum")
    network = pyagrum.BayesNet()
    node_ids = {}
    for (node, table), name in zip(tables.items(), format_unique(tables), strict=True):
        node_ids[node] = network.add(
            pyagrum.LabelizedVariable(name, "", format_unique(table.levels))
        )
    for node, table in tables.items():
        for parent in reversed(table.parents):  # In pyAgrum the first parent changes fastest.
            network.addArc(node_ids[parent], node_ids[node])
        network.cpt(node_ids[node]).fillWith(table.probabilities.ravel().tolist())
    return network


def convert_to_pgmpy(tables: ModelTables) -> Any:
    """Return a ``pgmpy.models.DiscreteBayesianNetwork``."""
    message = "This conversion needs pgmpy: install it with pip install pgmpy."
    network = _import_library("pgmpy.models", message).DiscreteBayesianNetwork()
    tabular_cpd = _import_library("pgmpy.factors.discrete", message).TabularCPD
    check_categorical(tables, "Conversion to pgmpy")
    network.add_nodes_from(tables)
    for node, (levels, parents, probabilities) in tables.items():
        network.add_edges_from([(parent, node) for parent in parents])
        network.add_cpds(
            tabular_cpd(
                node,
                len(levels),
                probabilities.T,
                evidence=list(parents),
                evidence_card=[len(tables[parent].levels) for parent in parents],
                state_names={name: list(tables[name].levels) for name in (node, *parents)},
            )
        )
    return network


def _import_library(module: str, message: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(message) from error
