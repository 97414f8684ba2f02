"""The JSON format of a model, which holds every kind of distribution without loss."""

import gzip
import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gpudep.networks.distributions import (
    ConditionalTable,
    Distribution,
    LogisticRegression,
    NumericRegression,
)
from gpudep.networks.formats.names import format_level
from gpudep.runtime.atomic_file import replace_atomically
from gpudep.runtime.file_names import FilePath, is_gzipped

HEADER = {"format": "gpudep-network", "version": 1}
TYPE_NAMES = {
    ConditionalTable: "table",
    LogisticRegression: "logistic",
    NumericRegression: "numeric",
}


def write_model_json(
    distributions: Mapping[str, Distribution], ordinal_nodes: Collection[str], path: FilePath
) -> None:
    """Save a model. As in BIF, names are written as text, since that is how files name columns."""
    nodes = [
        {
            "name": format_level(node),
            "type": TYPE_NAMES[type(distribution)],
            "is_ordinal": node in ordinal_nodes,
            **_serialize_value(distribution),
            "parents": list(map(format_level, distribution.parents)),
        }
        for node, distribution in distributions.items()
    ]
    data = json.dumps(HEADER | {"nodes": nodes}, ensure_ascii=False, allow_nan=False).encode()
    with replace_atomically(path) as temporary:
        temporary.write_bytes(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


def _serialize_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    if hasattr(value, "_asdict"):
        return _serialize_value(value._asdict())
    if isinstance(value, dict):
        return {key: _serialize_value(item) for key, item in value.items()}
    if type(value) is tuple:
        return list(map(_serialize_value, value))
    return value if isinstance(value, int | float) else format_level(value)
