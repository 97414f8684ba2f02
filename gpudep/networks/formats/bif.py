"""The writer of the Bayesian Interchange Format."""

import gzip
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from gpudep.networks.formats.names import format_unique, quote_name
from gpudep.runtime.atomic_file import replace_atomically
from gpudep.runtime.file_names import FilePath, is_gzipped

# Each node's levels, parents and probabilities.
type NodeTables = Mapping[str, tuple[Sequence[object], Sequence[str], np.ndarray]]

_BARE_NAME = re.compile(r'(?:[^\s,;|"(){}\[\]/]|/(?![/*]))+')


def write_bif(tables: NodeTables, path: FilePath) -> None:
    """Save a network so that `read_network` returns the same probabilities, bit for bit."""
    data = "".join(_generate_statements(tables)).encode()
    with replace_atomically(path) as temporary:
        temporary.write_bytes(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


def _serialize_names(names: Iterable[object]) -> list[str]:
    texts = format_unique(names)
    return [text if _BARE_NAME.fullmatch(text) else quote_name(text) for text in texts]


def _generate_statements(tables: NodeTables) -> Iterator[str]:
    names = dict(zip(tables, _serialize_names(tables), strict=True))
    levels = {node: _serialize_names(values) for node, (values, _, _) in tables.items()}
    yield "network unknown {\n}\n"
    for node, listed in levels.items():
        yield f"variable {names[node]} {{\n"
        yield f"  type discrete [ {len(listed)} ] {{ {', '.join(listed)} }};\n}}\n"
    for node, (_, parents, probabilities) in tables.items():
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        yield f"probability ( {names[node]}{given} ) {{\n"
        combinations = product(*(levels[parent] for parent in parents))
        for combination, row in zip(combinations, probabilities, strict=True):
            label = f"({', '.join(combination)})" if parents else "table"
            yield f"  {label} {', '.join(map(repr, row.tolist()))};\n"
        yield "}\n"
