"""gpudep learn"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.choices import ALGORITHMS
from gpudep.cli.cluster import ClusterOptions
from gpudep.cli.messages import log
from gpudep.cli.numeric_labels import Categorical
from gpudep.cli.options import (
    ANALYSIS,
    DATA,
    PVALUES,
    SEED,
    BackendName,
    Method,
    Missing,
    Permutations,
    Seed,
    TablePath,
    choice_option,
    option,
)
from gpudep.cli.output import ReportOptions
from gpudep.cli.reading import BinOptions, ColumnOptions, ReadOptions, get_encoding
from gpudep.errors import InputError, format_count
from gpudep.runtime.atomic_file import check_writable
from gpudep.runtime.file_names import get_file_type

if TYPE_CHECKING:
    import pandas as pd


_KNOWLEDGE = "Prior knowledge"
_SUMMARY = ["source", "target", "directed", "pvalue", "frequency", "direction", "score", "given"]


@dataclass(frozen=True)
class _Search:
    algorithm: Annotated[str, choice_option("{}.", "NAME", ANALYSIS, ALGORITHMS)] = "auto"
    measure: Annotated[
        str | None,
        option("Such as chi2, mi, dcor, adaptive, normal-scores or pearson.", "NAME", ANALYSIS),
    ] = None
    missing: Missing = "omit"
    bootstrap: Annotated[
        int, option("Count each edge in this many resamples.", "N", ANALYSIS, min=0)
    ] = 0
    alpha: Annotated[
        float | None, option("A larger p-value separates a pair. Default: 0.05.", "P", PVALUES)
    ] = None
    threshold: Annotated[
        float | None, option("Instead of a test: a smaller measure separates.", "X", PVALUES)
    ] = None
    max_order: Annotated[
        int | None, option("Maximum size of a conditioning set.", "N", PVALUES, min=0)
    ] = None
    method: Method = "asymptotic"
    n_resamples: Permutations = None
    backend: BackendName = None


@dataclass(frozen=True)
class _Knowledge:
    require: Annotated[
        list[str] | None, option("A required arc. Repeatable.", "FROM,TO", _KNOWLEDGE)
    ] = None
    forbid: Annotated[
        list[str] | None, option("A forbidden arc. Repeatable.", "FROM,TO", _KNOWLEDGE)
    ] = None
    tier: Annotated[
        list[str] | None,
        option("Repeat it, earliest first: no arc points back.", "COLUMNS", _KNOWLEDGE),
    ] = None

    def to_keywords(self, table: "pd.DataFrame") -> dict[str, Any]:
        from gpudep.io.columns import match_columns

        def parse_arc(text: str) -> tuple[str, ...]:
            if len(endpoints := match_columns(table, [text])) != 2:
                raise InputError(f"Write an arc as two columns, FROM,TO, not {text!r}.")
            return tuple(endpoints)

        return {
            "required": self.require and list(map(parse_arc, self.require)),
            "forbidden": self.forbid and list(map(parse_arc, self.forbid)),
            "tiers": self.tier and [match_columns(table, [tier]) for tier in self.tier],
        }


def run_learn(
    data: TablePath,
    *,
    search: _Search,
    knowledge: _Knowledge,
    seed: Seed = SEED,
    domains: Annotated[
        Path | None, option("A .dom or .bif file that lists columns and levels.", "FILE", DATA)
    ] = None,
    categorical: Categorical = None,
    choice: ColumnOptions,
    reading: ReadOptions,
    binning: BinOptions,
    output: ReportOptions,
    cluster: ClusterOptions,
) -> None:
    """Learn a network: which columns depend directly on each other.

    -o saves the graph (.graphml, .dot), its edges (.csv) or a fitted model: .json, or if no column
    holds decimals .bif, .net or .xmlbif.
    """
    from gpudep.io.columns import match_columns
    from gpudep.io.declared import apply_domains
    from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels

    output.check_paths(data, domains, check_name=_check_network_name)
    table = reading.read_table(data)
    if domains:
        table = apply_domains(table, domains, encoding=get_encoding(domains, reading.encoding))
    table = binning.bin_table(table.loc[:, choice.select_columns(table.columns, [])])
    if categorical:
        table = table.astype(dict.fromkeys(match_columns(table, categorical), "category"))
    warn_near_duplicate_labels(table)
    _check_model_columns(table, output.output)
    keywords = asdict(search) | knowledge.to_keywords(table)
    with cluster.open_client() as client:
        network = gpudep.learn_network(table, **keywords, rng=seed, client=client)
    edges = network.edges.assign(given=network.edges["given"].map(", ".join))
    log.info(
        f"{network.algorithm} found {format_count(len(edges), 'edge')} "
        f"({edges['directed'].sum():,} directed) "
        f"between {len(network.nodes):,} variables in {len(table):,} rows."
    )

    def write_network(path: Path) -> None:
        (network.fit(table) if is_model(path) else network).write(path)

    output.write_result(edges, _SUMMARY, result=network, write=write_network)


def is_model(path: Path) -> bool:
    from gpudep.networks.model import MODEL_TYPES

    return get_file_type(path) in MODEL_TYPES


def _check_network_name(path: Path) -> None:
    from gpudep.networks.formats.agrum import PYAGRUM_FORMATS
    from gpudep.networks.formats.conversion import import_pyagrum
    from gpudep.networks.formats.graphs import check_graph_path

    check_writable(path)
    if get_file_type(path) in PYAGRUM_FORMATS:
        import_pyagrum(f"Writing {path}")
    try:
        if not is_model(path):
            check_graph_path(path)
    except InputError as error:
        raise InputError(
            error.message, hint="A fitted model ends in .json, .bif, .net or .xmlbif."
        ) from None


def _check_model_columns(table: "pd.DataFrame", path: Path | None) -> None:
    """Raise before the search if the format of `path` cannot hold the model."""
    from gpudep.networks.kinds import Kind, holds_decimals, infer_kinds
    from gpudep.networks.model import TABLE_TYPES, make_decimal_nodes_error

    if path and get_file_type(path) in TABLE_TYPES:
        decimal = [column for _, column in table.items() if holds_decimals(column)]
        pairs = zip(decimal, infer_kinds(decimal), strict=True)
        if names := [column.name for column, kind in pairs if kind == Kind.NUMERIC]:
            raise make_decimal_nodes_error(path, names)
