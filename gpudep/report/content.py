"""The content of a report for each kind of result: text, figures and a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gpudep import plot
from gpudep.errors import InputError, format_count, format_examples
from gpudep.networks.network import Network
from gpudep.pathways.notes import describe_findings
from gpudep.plot.pvalues import has_positions
from gpudep.plot.rankings import get_contrasts
from gpudep.plot.style import format_pvalue
from gpudep.plot.tables import (
    ALPHA,
    ROW_NOUNS,
    get_bound_mask,
    get_table_kind,
    has_clusters,
    select_top_rows,
)
from gpudep.report import methods
from gpudep.results.metadata import ResultKind
from gpudep.results.outcome import MIN_PVALUE

_MAX_LISTED = 3
_KINSHIP_ARGUMENTS = {
    None: ", kinship='none'",
    "auto": ", kinship='auto'",
    "matrix": ", kinship=kinship",
}
_UNIT_ARGUMENTS = {"set": ", sets=sets", "target": ", target_positions=positions"}


class CaptionedFigure(NamedTuple):
    figure: Figure
    caption: str


@dataclass(frozen=True)
class ReportContent:
    title: str
    summary: str
    findings: list[str]
    figures: list[CaptionedFigure]
    table: pd.DataFrame
    exclusions: list[str]
    notes: Sequence[str]
    methods: str
    call: str
    seed: int
    backend: str


def build_content(result: Any) -> ReportContent:
    if isinstance(result, Network):
        return _describe_network(result)
    kind = get_table_kind(result) if isinstance(result, pd.DataFrame) else None
    if kind is not ResultKind.PATHWAYS and kind is not ResultKind.FEATURES:
        raise InputError("result must come from screen_pathways, screen_features or learn_network.")
    if "options" not in result.attrs:
        raise InputError(
            "result has lost its attrs, from which the methods are written. Pass it as the "
            "screen returned it, or copy them: table.attrs = original.attrs."
        )
    return _describe_screen(result, kind)


def _describe_screen(table: pd.DataFrame, kind: ResultKind) -> ReportContent:
    attrs = table.attrs
    is_pathways = kind == ResultKind.PATHWAYS
    hit_count = (table["pvalue_fdr"] <= ALPHA).sum()
    tested_count = table["pvalue"].count()
    verb = "differ between the groups" if is_pathways else "depend on the target"
    outcome = attrs.get("outcome", "groups")
    if outcome != "groups":
        verb = "depend on the outcome"
    data = "expression, groups, gene_sets" if is_pathways else "data, target"
    data += ", given=given" * (attrs["n_strata"] > 1)
    data += ", covariates=covariates" * bool(attrs.get("covariates"))
    data += {"numeric": ", numeric=True", "survival": ", event=event"}.get(outcome, "")
    data += _KINSHIP_ARGUMENTS[attrs["kinship"]] if "kinship" in attrs else ""
    data += _UNIT_ARGUMENTS.get(attrs.get("unit", ""), "")
    options = (_infer_size_limits(table) if is_pathways else {}) | attrs["options"]
    return ReportContent(
        title="Pathway screen" if is_pathways else "Feature screen",
        summary=f"{hit_count:,} of {tested_count:,} {ROW_NOUNS[kind]} {verb} at a false discovery "
        f"rate of {ALPHA:.0%}.",
        findings=list(_list_findings(table, kind, hit_count)),
        figures=list(_draw_figures(table, kind)) if tested_count else [],
        table=table.rename_axis(table.index.name or "feature"),
        exclusions=list(_list_exclusions(table, kind)) or [f"All {ROW_NOUNS[kind]} were tested."],
        notes=attrs.get("notes", ()),
        methods=methods.describe_pathways(table)
        if is_pathways
        else methods.describe_features(table),
        call=_format_call(f"screen_{kind}", data, options | {"rng": attrs["seed"]}),
        seed=attrs["seed"],
        backend=attrs["backend"],
    )


def _infer_size_limits(table: pd.DataFrame) -> dict[str, int]:
    """Return size limits that reproduce the selection of sets. A skipped set has n = 0."""
    sizes = table["n_genes"]
    admitted = table.loc[table["n"] > 0, "n_genes"]
    limits = {"min_size": admitted.min()} if sizes[sizes > 0].min() < admitted.min() else {}
    return limits | ({"max_size": admitted.max()} if sizes.max() > admitted.max() else {})


def _describe_reference(table: pd.DataFrame) -> str:
    """Return what "up" and "down" refer to. With more groups, `direction` names them itself."""
    match table.attrs.get("outcome"), list(table.attrs.get("groups", ())):
        case "numeric", _:
            return " as the outcome increases"
        case "survival", _:
            return " as the hazard increases"
        case _, [first, second]:
            return f" in {second}, relative to {first}"
    return ""


def _list_findings(table: pd.DataFrame, kind: ResultKind, hit_count: int) -> Iterator[str]:
    distinct = table[table["is_representative"].eq(True)] if has_clusters(table) else table
    rows = select_top_rows(distinct if len(distinct) else table, min(hit_count, _MAX_LISTED) or 1)
    for (name, row), is_bound in zip(rows.iterrows(), get_bound_mask(rows), strict=True):
        sign = "≤" if is_bound else "="
        text = "" if hit_count else "The smallest p-value is that of "
        text += f"{name}: p {sign} {format_pvalue(row['pvalue'])}, "
        text += f"adjusted p {sign} {format_pvalue(row['pvalue_fdr'])}."
        if row.get("direction"):
            text += f" Direction: {row['direction']}{_describe_reference(table)}."
        if row.get("top_genes"):
            text += f" Genes that change most: {row['top_genes']}."
        yield text
    if kind == ResultKind.PATHWAYS:
        yield from describe_findings(table)[1:]  # The first repeats the summary.
    if has_clusters(table) and (cluster_count := table["is_representative"].sum()) < hit_count:
        yield (
            f"The significant sets form {format_count(cluster_count, 'cluster')} by the genes that "
            "carry their signal. The column is_representative marks one set of each."
        )
    if "pvalue_fwer" in table:
        fwer_count = _count_hits(table["pvalue_fwer"])
        yield f"Features at a family-wise error rate of {ALPHA:.0%}: {fwer_count}."
    if contrasts := get_contrasts(table):
        counts = [
            f"{c.replace('_vs_', ' vs ')}: {_count_hits(table[f'pvalue_fdr_{c}'])}"
            for c in contrasts
        ]
        yield f"Sets that differ in each contrast. {'; '.join(counts)}."
    if (bound_count := get_bound_mask(table).sum()) > 1:
        ranking = "competitive_z" if "competitive_z" in table else "the statistic"
        yield f"{bound_count:,} p-values are upper bounds (≤), so {ranking} ranks those rows."
    if not hit_count:
        yield "Finding none does not show that there is none: the sample may be too small."


def _count_hits(adjusted: pd.Series) -> str:
    return f"{(adjusted <= ALPHA).sum():,}"


def _draw_figures(table: pd.DataFrame, kind: ResultKind) -> Iterator[CaptionedFigure]:
    if has_clusters(table):
        yield from _draw_cluster_figures(table)
    caption = f"The {ROW_NOUNS[kind]} with the strongest evidence, and their effect sizes."
    yield CaptionedFigure(plot.top(table), caption)
    if get_contrasts(table):
        caption = "The same sets in each contrast. A darker cell is a smaller p-value."
        yield CaptionedFigure(plot.transitions(table), caption)
    if has_positions(table) and table[["chromosome", "position"]].notna().all(axis=None):
        yield CaptionedFigure(plot.manhattan(table), "All p-values along the genome.")
    caption = (
        "All p-values against those expected by chance. The band holds for independent "
        f"{ROW_NOUNS[kind]}; correlated ones deviate more."
    )
    yield CaptionedFigure(plot.qq(table), caption)


def _draw_cluster_figures(table: pd.DataFrame) -> Iterator[CaptionedFigure]:
    caption = (
        "Signed effects of the strongest sets, one of each cluster. A set whose genes move in "
        "both directions, or change in variance or correlation, can be significant near 0."
    )
    yield CaptionedFigure(plot.draw_dot_plot(table), caption)
    if (table["cluster"] > 0).sum() > 1:
        caption = (
            "Overlap of the significant sets. A cell is the percentage of the row's leading genes "
            "that also lead in the set with the column's number."
        )
        yield CaptionedFigure(plot.draw_overlap_map(table), caption)


def _list_exclusions(table: pd.DataFrame, kind: ResultKind) -> Iterator[str]:
    is_pathways = kind == ResultKind.PATHWAYS
    noun = ROW_NOUNS[kind].removesuffix("s")
    for reason, rows in table[table["pvalue"].isna()].groupby("note", sort=False):
        yield f"{format_count(len(rows), noun)} ({reason}): {format_examples(rows.index)}."
    if omitted_count := table.attrs["n_omitted"]:
        required = (
            "a group, a stratum, a covariate, a layer or a pair"
            if is_pathways
            else "a target or a stratum"
        )
        required = "a target, a covariate or a stratum" if "beta" in table else required
        yield f"{format_count(omitted_count, 'sample')}, for lack of {required}."
    tested = table[table["pvalue"].notna()]
    if is_pathways and (set_count := (tested["n_genes"] < tested["set_size"]).sum()):
        fraction = tested["n_genes"].sum() / tested["set_size"].sum()
        yield (
            f"Genes that are not in the data, from {format_count(set_count, 'tested set')}. In all,"
            f" {fraction:.0%} of the tested sets' members were matched; see n_genes and set_size."
        )
    if not is_pathways and (feature_count := (tested["n"] < tested["n"].max()).sum()):
        yield (
            "Samples with a missing value, from that feature's test alone. Against the "
            f"{tested['n'].max():,} samples of the most complete one, "
            f"{format_count(feature_count, 'feature')} had fewer, down to {tested['n'].min():,}."
        )


def _describe_network(network: Network) -> ReportContent:
    edges = network._format_edges()
    degrees = pd.concat([edges["source"], edges["target"]]).value_counts()
    isolated = [name for name in map(str, network.nodes) if name not in degrees.index]
    findings = [f"Edges with a direction: {edges['directed'].sum():,} of {len(edges):,}."]
    if len(degrees):
        hubs = [
            f"{name} ({format_count(n, 'edge')})" for name, n in degrees.head(_MAX_LISTED).items()
        ]
        findings.append(f"Highest degree: {', '.join(hubs)}.")
    if "frequency" in edges:
        stable_count = (edges["frequency"] >= 0.5).sum()
        findings.append(f"Edges found again in at least half of the resamples: {stable_count:,}.")
    findings.append(
        "An arrow is a cause only if no common cause went unmeasured. The p-values describe edges "
        "that were chosen from the same data, and are not corrected for that."
    )
    variables = format_count(len(network.nodes), "variable")
    names = f"{format_count(len(isolated), 'variable')} ({format_examples(isolated, 10)})"
    caption = "The learned network. An edge whose direction is unknown has no arrowhead."
    return ReportContent(
        title="Learned network",
        summary=f"{format_count(len(edges), 'edge')} among {variables}.",
        findings=findings,
        figures=[CaptionedFigure(plot.network(network), caption)],
        table=edges.set_index("source").assign(pvalue_is_bound=lambda e: e["pvalue"] <= MIN_PVALUE),
        exclusions=[f"{names} had no edge." if isolated else "Every variable has an edge."],
        notes=network.notes,
        methods=methods.describe_network(network),
        call=_format_network_call(network),
        seed=network.seed,
        backend=network.backend,
    )


def _format_network_call(network: Network) -> str:
    names = ["algorithm", "measure", "method", "alpha", "threshold"]
    options = {name: getattr(network, name) for name in names}
    if (network.algorithm, network.measure) == ("order-search", "chi2"):
        del options["measure"]  # It only scores the edges; passing it selects a test-based search.
    return (
        f"{_format_call('learn_network', 'data', options | {'rng': network.seed})}\n"
        "# Add max_order, required, forbidden, tiers, bootstrap, n_resamples and missing, if given."
    )


def _format_call(function: str, data: str, options: dict[str, Any]) -> str:
    """Format a Python call. An `n_resamples` of 0, meaning no draws, is not a valid argument."""
    arguments = [
        f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"
        for name, value in options.items()
        if value is not None and (name, value) != ("n_resamples", 0)
    ]
    return f"gpudep.{function}({', '.join([data, *arguments])})"
