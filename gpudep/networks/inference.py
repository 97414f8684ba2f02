"""Exact conditional and interventional probabilities, by pyAgrum's junction tree algorithm."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, Message, format_examples
from gpudep.networks.formats.conversion import (
    ModelTables,
    check_categorical,
    convert_to_pyagrum,
    import_pyagrum,
)
from gpudep.networks.formats.names import format_level
from gpudep.networks.model_columns import parse_number
from gpudep.settings import get_memory_budget

type Assignment = Mapping[Any, Any] | pd.Series | None

_BYTES_PER_CLIQUE_CELL = 32  # A product, its operands, and the copy that is returned.


def compute_distribution(
    tables: ModelTables, variables: Any, given: Assignment, do: Assignment
) -> pd.Series:
    """Return the joint distribution of `variables`, as `BayesianNetwork.query` describes it."""
    targets = _parse_variables(tables, variables)
    given, do = _parse_assignment(tables, given, "given"), _parse_assignment(tables, do, "do")
    if both := [node for node in given if node in do]:
        raise InputError(
            f"{format_examples(both)} is in both " + Hint("{given} and {do}. Remove it from one.")
        )
    relevant = _select_ancestors(tables, [*targets, *given, *do], do)
    check_categorical(relevant, "This query")
    fixed = {node: _find_level(node, tables[node], level) for node, level in (given | do).items()}
    for node in do:  # An intervention is an observation of a node without parents.
        uninformative = np.ones((1, len(tables[node].levels)))
        relevant[node] = tables[node]._replace(parents=(), probabilities=uninformative)

    levels = [tables[node].levels for node in targets]
    _check_memory(math.prod(map(len, levels)))
    posterior = _compute_posterior(relevant, [node for node in targets if node not in fixed], fixed)
    if posterior is None:
        observed = [f"{node}={format_level(level)}" for node, level in given.items()]
        raise InputError(
            f"The evidence {format_examples(observed, 10)} is impossible: the model gives it "
            f"probability 0{' under this intervention' if do else ''}.",
            hint=Hint("Change {given}."),
        )
    probabilities = np.zeros([len(values) for values in levels])
    probabilities[tuple(fixed.get(node, slice(None)) for node in targets)] = posterior
    indexes = [pd.Index(values, tupleize_cols=False) for values in levels]
    index = pd.MultiIndex.from_product(indexes) if len(indexes) > 1 else indexes[0]
    return pd.Series(probabilities.ravel(), index.set_names(targets), name="probability")


def _parse_variables(tables: ModelTables, variables: Any) -> list[Any]:
    is_single = isinstance(variables, str) or not isinstance(variables, Iterable)
    targets = [variables] if is_single else list(variables)
    if not targets:
        raise InputError("The query has no variables. Name at least one node.")
    _check_nodes(tables, targets)
    return list(dict.fromkeys(targets))


def _parse_assignment(tables: ModelTables, assignment: Assignment, name: str) -> dict[Any, Any]:
    if assignment is None:
        return {}
    if not isinstance(assignment, Mapping | pd.Series):
        raise InputError(f"must map nodes to levels, not be {assignment!r}.", parameter=name)
    levels = dict(assignment.items())
    _check_nodes(tables, list(levels))
    return levels


def _check_nodes(tables: ModelTables, nodes: list[Any]) -> None:
    if unknown := [node for node in nodes if not isinstance(node, Hashable) or node not in tables]:
        raise InputError(
            f"The network has no node {format_examples(unknown)}. "
            f"Its nodes are {format_examples(tables, 10)}."
        )


def _find_level(node: Any, table: Any, level: Any) -> int:
    """Return the index of `level`, matched by its text, or else uniquely by its value."""
    texts = [format_level(known) for known in table.levels]
    if (text := format_level(level)) in texts:
        return texts.index(text)
    values = [_parse_level(known) for known in texts]
    if values.count(value := _parse_level(text)) != 1:
        raise InputError(
            f"Node {node!r} has no level {level!r}. Its levels are {format_examples(texts, 10)}."
        )
    return values.index(value)


def _parse_level(text: str) -> object:
    """Return a key that is equal for 1 and 1.0, and for a Boolean in any letter case."""
    return text.lower() if text.lower() in ("true", "false") else parse_number(text)


def _select_ancestors(
    tables: ModelTables, nodes: list[Any], intervened: Mapping[Any, Any]
) -> dict[Any, Any]:
    """Return the tables of `nodes` and their ancestors. No other table affects the query."""
    selected = {}
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) not in selected:
            selected[node] = tables[node]
            pending += [] if node in intervened else tables[node].parents
    return selected


def _compute_posterior(
    tables: dict[Any, Any], targets: list[Any], evidence: dict[Any, int]
) -> np.ndarray | None:
    """Return the posterior with one axis for each target, or None for impossible evidence."""
    pyagrum = import_pyagrum("A query")
    for node, level in evidence.items():
        # A constant factor cancels, and keeps the product of many likelihoods from underflowing.
        probabilities = tables[node].probabilities
        if (scale := probabilities[:, level].max()) == 0:
            return None
        tables[node] = tables[node]._replace(probabilities=probabilities / scale)
    network = convert_to_pyagrum(tables)
    node_ids = {node: node_id for node_id, node in enumerate(tables)}
    target_ids = {node_ids[node] for node in targets}
    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(1)  # The order of the sums must not depend on the machine.
    for node, level in evidence.items():
        engine.addEvidence(node_ids[node], level)
    if targets:
        engine.addJointTarget(target_ids)
    tree = engine.junctionTree()
    sizes = [len(table.levels) for table in tables.values()]
    cliques = [tree.clique(clique_id) for clique_id in tree.nodes()]
    _check_memory(max((math.prod(sizes[i] for i in clique) for clique in cliques), default=0))
    try:
        if engine.evidenceProbability() == 0:
            return None
        if not targets:
            return np.ones(())
        posterior = engine.jointPosterior(target_ids)
    except pyagrum.IncompatibleEvidence:
        return None
    # pyAgrum may leave an axis for a node with one level, which the reshape removes.
    axis_ids = [network.idFromName(name) for name in reversed(posterior.names)]
    axes = [axis_ids.index(node_ids[node]) for node in targets]
    array = np.moveaxis(posterior.as_nparray(), axes, range(len(axes)))
    return array.reshape(array.shape[: len(axes)]).copy()


def _check_memory(cell_count: int) -> None:
    if cell_count * _BYTES_PER_CLIQUE_CELL > get_memory_budget():
        raise InputError(
            f"An exact answer needs a table of {cell_count:,} probabilities, which exceeds the "
            f"memory budget of {get_memory_budget():,} bytes.",
            hint="Query fewer variables, or raise "
            + Message("gpudep.options(memory=...).", "--memory."),
        )
