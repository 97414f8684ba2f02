"""gpudep sample"""

from pathlib import Path
from typing import Annotated

import gpudep
from gpudep.cli.options import ANALYSIS, SEED, Encoding, argument, option, parse_count
from gpudep.cli.output import OutputOptions
from gpudep.cli.reading import get_encoding


def run_sample(
    network: Annotated[Path, argument("A Bayesian network in a .bif or .json file.", "NETWORK")],
    *,
    n: Annotated[int, option("The number of rows.", "N", ANALYSIS, "-n", parser=parse_count)],
    seed: Annotated[int, option("The same seed gives the same rows.", "N", ANALYSIS, min=0)] = SEED,
    encoding: Encoding = None,
    output: OutputOptions,
) -> None:
    """Draw rows from a Bayesian network."""
    output.check_paths(network)
    model = gpudep.read_network(network, encoding=get_encoding(network, encoding))
    output.write_result(model.sample(n, rng=seed))
