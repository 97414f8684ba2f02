"""gpudep evaluate"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import gpudep
from gpudep.cli.learn import is_model
from gpudep.cli.options import ANALYSIS, argument, option
from gpudep.cli.output import PlotOptions
from gpudep.cli.reading import ReadOptions, get_encoding
from gpudep.errors import InputError
from gpudep.runtime.file_names import get_file_type


def run_evaluate(
    learned: Annotated[
        Path, argument("A model (.bif, .json), a .graphml file or a table of edges.", "LEARNED")
    ],
    *,
    true: Annotated[
        Path | None, option("The true network, in any of those forms.", "FILE", ANALYSIS)
    ] = None,
    test: Annotated[
        Path | None, option("Rows for the log-likelihood of models.", "FILE", ANALYSIS)
    ] = None,
    moral: Annotated[
        bool, option("Score against the moral graph, as for borgelt.", None, ANALYSIS, "--moral")
    ] = False,
    reading: ReadOptions,
    output: PlotOptions,
) -> None:
    """Score a learned network against the true one, or on test data."""
    import pandas as pd

    if not (true or test):
        raise InputError("Name the true network with --true, test data with --test, or both.")
    if test and not is_model(learned):
        raise InputError(f"--test needs a .bif or .json model from gpudep learn -o, not {learned}.")
    output.check_paths(learned, true, test)
    network = _read_network(learned, reading)
    reference = _read_network(true, reading) if true else None
    scores = asdict(gpudep.compare_networks(network, reference, moral=moral)) if true else {}
    for prefix, path, model in [("", learned, network), ("true_", true, reference)]:
        if path and model is not None and is_model(path):
            scores[f"{prefix}n_parameters"] = model.n_parameters
            if test:
                rows = _read_test_rows(test, model, reading)
                scores[f"{prefix}log_likelihood"] = model.log_likelihood(rows)
    for name in ["missed_edges", "added_edges"] if true else []:
        scores[name] = "; ".join(f"{a} - {b}" for a, b in scores.pop(name))
    draw = partial(gpudep.plot.network, network, reference, moral=moral) if output.plot else None
    output.write_result(pd.DataFrame([scores]), draw=draw)


def _read_test_rows(path: Path, model: Any, reading: ReadOptions) -> Any:
    """A marker such as NA is a value in the columns for which `model` declares it as a level."""
    from gpudep.io.values import get_missing_markers

    missing = set(get_missing_markers(None)[1])
    declared = {
        node: missing.intersection(table.levels) for node, table in model.distributions.items()
    }
    if reading.na_values or not any(declared.values()):
        return reading.read_table(path)
    undeclared = missing.difference(*declared.values())
    rows = replace(reading, na_values=sorted(filter(None, undeclared))).read_table(path)
    return rows.mask(rows.isin({node: list(missing - levels) for node, levels in declared.items()}))


def _read_network(path: Path, reading: ReadOptions) -> Any:
    from gpudep.io.network_graphs import read_graph

    encoding = get_encoding(path, reading.encoding)
    if is_model(path):
        return gpudep.read_network(path, encoding=encoding)
    nodes, edges = read_graph(path, encoding=encoding)
    lists_all_nodes = get_file_type(path) == ".graphml"
    return SimpleNamespace(nodes=nodes, edges=edges) if lists_all_nodes else edges
