"""Writers of graphs without probabilities: GraphML, DOT and edge tables."""

import gzip
import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.networks.formats.names import quote_name
from gpudep.results.table_file import check_table_path, write_table
from gpudep.runtime.atomic_file import check_writable, replace_atomically
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graph(nodes: Sequence[str], edges: pd.DataFrame, path: FilePath) -> None:
    """Save a graph as .graphml or .dot, or its edges in any format of `write_table`.

    GraphML marks an undirected edge by its attribute ``directed``, and DOT by ``dir=none``.
    An edge table leaves out the nodes that have no edge.
    """
    check_graph_path(path)
    if get_file_type(path) not in _SERIALIZERS:
        write_table(edges, path)
        return
    data = _SERIALIZERS[get_file_type(path)](nodes, edges).encode()
    with replace_atomically(path) as temporary:
        temporary.write_bytes(gzip.compress(data, mtime=0) if is_gzipped(path) else data)


def check_graph_path(path: FilePath) -> None:
    """Raise if `write_graph` cannot write to `path`. Call it before a long computation."""
    check_writable(path)
    if get_file_type(path) not in _SERIALIZERS:
        try:
            check_table_path(path)
        except InputError as error:
            raise InputError(f"{error} A graph may also end in .graphml or .dot.") from None


def _serialize_graphml(nodes: Sequence[str], edges: pd.DataFrame) -> str:
    import networkx

    if invalid := [node for node in nodes if _NOT_XML.search(str(node))]:
        raise InputError(
            f"GraphML cannot hold the control characters in {format_examples(invalid)}."
        )
    graph = networkx.DiGraph()
    graph.add_nodes_from(nodes)
    for edge in edges.to_dict("records"):
        endpoints = edge.pop("source"), edge.pop("target")
        graph.add_edges_from([(*endpoints, _format_attributes(edge))])
    buffer = io.BytesIO()
    networkx.write_graphml(graph, buffer, named_key_ids=True)
    return buffer.getvalue().decode()


def _format_attributes(edge: dict[str, Any]) -> dict[str, Any]:
    return {
        name: ", ".join(map(str, value)) if pd.api.types.is_list_like(value) else value
        for name, value in edge.items()
        if pd.isna(value) is not True
    }


def _serialize_dot(nodes: Sequence[str], edges: pd.DataFrame) -> str:
    names = {node: quote_name(str(node)) for node in nodes}
    lines = [
        # Graphviz would draw the "&lt;" in a name as "<".
        f"{name} [label={name.replace('&', '&amp;')}]" if "&" in name else name
        for name in names.values()
    ]
    for source, target, directed in edges[["source", "target", "directed"]].to_numpy():
        lines.append(f"{names[source]} -> {names[target]}{'' if directed else ' [dir=none]'}")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


_SERIALIZERS = {".graphml": _serialize_graphml, ".dot": _serialize_dot, ".gv": _serialize_dot}
