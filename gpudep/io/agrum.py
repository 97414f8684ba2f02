"""Bayesian networks in Hugin and XMLBIF files, read through pyAgrum."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gpudep.errors import InputError
from gpudep.io.text import read_text
from gpudep.networks.formats.conversion import import_pyagrum
from gpudep.networks.model import BayesianNetwork, ConditionalTable
from gpudep.runtime.file_names import FilePath

MAX_ROUNDING_ERROR = 0.021  # of a row's sum, for probabilities printed with two decimals


def read_with_pyagrum(path: FilePath, format_name: str, encoding: str) -> BayesianNetwork:
    """Read a file whose `format_name` is "Hugin" or "XMLBIF"."""
    pyagrum = import_pyagrum(f"Reading {path}")
    network = pyagrum.BayesNet()
    is_hugin = format_name == "Hugin"
    # The Hugin reader drops characters beyond ASCII, so they pass through it as references.
    data = read_text(path, encoding).encode("ascii" if is_hugin else "utf-8", "xmlcharrefreplace")
    with TemporaryDirectory() as directory:
        decoded = Path(directory, "network")
        decoded.write_bytes(data)
        try:
            warnings = (network.loadNET if is_hugin else network.loadBIFXML)(str(decoded))
            problem = warnings if "data for cpt" in (warnings or "") else ""
        except (pyagrum.GumException, RuntimeError) as error:
            problem = str(error)
    if problem:
        cause = problem.replace(str(decoded), Path(path).name).splitlines()[:3]
        raise InputError(
            f"{path} is not a valid {format_name} file of discrete nodes: "
            + " ".join(" ".join(cause).split()).removesuffix(" ^")
        )
    if network.size() == 0:
        raise InputError(f"{path} has no nodes.")
    names = [network.variable(node_id).name() for node_id in sorted(network.nodes())]
    return BayesianNetwork({name: _extract_table(network, name, path) for name in names})


def _decode_references(text: str) -> str:
    return re.sub(r"&#(\d{3,6});", lambda match: chr(int(match[1])), text)


def _extract_table(network: Any, node: str, path: FilePath) -> ConditionalTable:
    levels = tuple(map(_decode_references, network.variable(node).labels()))
    tensor = network.cpt(node)
    probabilities = tensor.as_nparray().reshape(-1, len(levels))
    sums = probabilities.sum(axis=1, keepdims=True)
    if not (np.all(probabilities >= 0) and np.all(abs(sums - 1) <= MAX_ROUNDING_ERROR)):
        raise InputError(
            f"In {path}, the probabilities of {node!r} are missing, negative or do not sum to 1."
        )
    return ConditionalTable(levels, tuple(reversed(tensor.names[1:])), probabilities / sums)
