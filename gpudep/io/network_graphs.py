"""Graphs without probabilities: GraphML, DOT and edge tables.

A graph is a list of nodes and a table of edges with the columns ``source``, ``target`` and
``directed``. Any further columns are evidence about the edges.
"""

import io
import re
from typing import Any

import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.io.binary import EXCEL, PARQUET
from gpudep.io.columns import as_text, find_duplicates
from gpudep.io.tables import read_raw_table, read_table
from gpudep.io.text import read_bytes, read_text
from gpudep.networks.model import MODEL_TYPES
from gpudep.runtime.file_names import FilePath, get_file_type

_ENDPOINT_COLUMNS = [("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child")]
_OTHER_MODEL_FORMATS = {
    ".xml": "XML",
    ".xdsl": "XDSL",
    ".dsc": "DSC",
    ".uai": "UAI",
}
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def read_graph(path: FilePath, *, encoding: str = "auto") -> tuple[list[str], pd.DataFrame]:
    """Read the nodes and edges of a GraphML file or an edge table.

    A table names the endpoints source and target, from and to, cause and effect, or
    parent and child, in any case. Edges are directed unless a column ``directed`` says otherwise.
    """
    if get_file_type(path) == ".graphml":
        return _read_graphml(path)
    if get_file_type(path) in MODEL_TYPES:
        raise InputError(f"{path} is a model, not a graph. Read it with gpudep.read_network.")
    if name := _OTHER_MODEL_FORMATS.get(get_file_type(path)):
        raise InputError(
            f"{path} is in {name} format, but only BIF, Hugin, XMLBIF, GraphML and edge tables "
            "are read. Convert it."
        )
    if get_file_type(path) in (".dot", ".gv", ".json"):
        raise InputError(f"Cannot read a graph from {path}. Save it as .graphml or .csv instead.")
    edges = _extract_edges(_read_text_table(path, encoding), path)
    return list(dict.fromkeys(edges[["source", "target"]].to_numpy().ravel())), edges


def _read_graphml(path: FilePath) -> tuple[list[str], pd.DataFrame]:
    import networkx

    data = read_bytes(path)
    try:
        graph = networkx.read_graphml(io.BytesIO(data))
    except Exception as error:  # NetworkX raises many exception types for a corrupt file.
        raise InputError(f"{path} cannot be read as GraphML: {error}.") from error
    graph = networkx.relabel_nodes(graph, _get_node_names(graph, path))
    edges = [
        {"source": source, "target": target, "directed": graph.is_directed()} | attributes
        for source, target, attributes in graph.edges(data=True)
    ]
    table = pd.DataFrame(edges, columns=None if edges else ["source", "target", "directed"])
    return list(graph), table.assign(directed=_parse_booleans(table["directed"], path))


def _get_node_names(graph: Any, path: FilePath) -> dict[str, str]:
    """igraph, Cytoscape, Gephi and yEd number the nodes, and store their names in an attribute."""
    if not all(re.fullmatch(r"n?\d+", node) for node in graph):
        return {}
    for attribute in ("name", "label"):
        values = dict(graph.nodes(data=attribute))
        if all(names := as_text(values.values())):
            if duplicates := find_duplicates(names):
                raise InputError(f"{path} has several nodes named {format_examples(duplicates)}.")
            return dict(zip(values, names, strict=True))
    return {}


def _read_text_table(path: FilePath, encoding: str) -> pd.DataFrame:
    """Read a table as text, so that nodes called 007 or NA keep their names."""
    if get_file_type(path) in PARQUET:
        table = read_table(path)
        names = list(table)
        columns = [table[name] for name in table]
    elif get_file_type(path) in EXCEL or "\n" in (text := read_text(path, encoding).strip()):
        names, arrays, _ = read_raw_table(path, encoding)
        columns = [array.to_pylist() for array in arrays]
    else:  # A header alone is a graph without edges.
        names = re.findall(r"\w+", text)
        columns = [[] for _ in names]
    texts = pd.DataFrame(dict(enumerate(map(as_text, columns))), dtype=object)
    return texts.set_axis([name.strip().lower() for name in names], axis=1)


def _extract_edges(texts: pd.DataFrame, path: FilePath) -> pd.DataFrame:
    texts = texts.loc[:, ~texts.columns.duplicated(keep=False)]
    endpoints = next((list(pair) for pair in _ENDPOINT_COLUMNS if {*pair} <= {*texts}), None)
    if endpoints is None:
        raise InputError(f"{path} needs a header with one column source and one column target.")
    edges = texts[endpoints].set_axis(["source", "target"], axis=1)
    if (is_blank := (edges == "").any(axis=1)).any():
        raise InputError(f"Edge {is_blank.argmax() + 1} of {path} lacks an end. Name both nodes.")
    return edges.assign(
        directed=_parse_booleans(texts["directed"], path) if "directed" in texts else True
    )


def _parse_booleans(column: pd.Series, path: FilePath) -> pd.Series:
    booleans = column.astype(str).str.strip().str.lower().map(_BOOLEANS)
    if booleans.isna().any():
        invalid = column[booleans.isna()].unique()
        raise InputError(
            f"In {path}, directed must be true or false, not {format_examples(invalid)}."
        )
    return booleans.astype(bool)
