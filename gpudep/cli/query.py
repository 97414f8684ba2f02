"""gpudep query"""

from pathlib import Path
from typing import Annotated

import gpudep
from gpudep.cli.options import ANALYSIS, Encoding, argument, option
from gpudep.cli.output import OutputOptions
from gpudep.cli.reading import get_encoding
from gpudep.errors import InputError


def run_query(
    network: Annotated[
        Path, argument("A model in a .json, .bif, .net or .xmlbif file.", "NETWORK")
    ],
    variables: Annotated[
        list[str], argument("The nodes whose joint distribution is shown.", "NODE...")
    ],
    *,
    given: Annotated[
        list[str] | None, option("An observed level. Repeatable.", "NODE=LEVEL", ANALYSIS)
    ] = None,
    do: Annotated[
        list[str] | None,
        option("A level set by an intervention. Repeatable.", "NODE=LEVEL", ANALYSIS),
    ] = None,
    encoding: Encoding = None,
    output: OutputOptions,
) -> None:
    """Compute probabilities in a Bayesian network, given observations or interventions."""
    output.check_paths(network)
    model = gpudep.read_network(network, encoding=get_encoding(network, encoding))
    distribution = model.query(
        [node for text in variables for node in _split_nodes(text, model.nodes)],
        given=_parse_assignments(given or [], model.nodes, "given"),
        do=_parse_assignments(do or [], model.nodes, "do"),
    )
    output.write_result(distribution.reset_index(allow_duplicates=True))


def _split_nodes(text: str, nodes: list[str]) -> list[str]:
    return [text] if text in nodes else text.split(",")


def _parse_assignments(texts: list[str], nodes: list[str], parameter: str) -> dict[str, str]:
    """Parse NODE=LEVEL, where both the node and the level may contain an equals sign."""
    levels: dict[str, str] = {}
    for text in texts:
        if "=" not in text:
            raise InputError(f"takes NODE=LEVEL, not {text!r}.", parameter=parameter)
        prefixes = [node for node in nodes if text.startswith(f"{node}=")]
        node = max(prefixes, key=len, default=text.partition("=")[0])
        level = text[len(node) + 1 :]
        if levels.setdefault(node, level) != level:
            raise InputError(f"sets {node!r} to two levels. Keep one.", parameter=parameter)
    return levels
