"""gpudep pathways"""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import gpudep
from gpudep.choices import CONTRASTS, MST_ENGINES, SCALES
from gpudep.cli.cohort import CohortOptions, parse_layers
from gpudep.cli.design import DesignOptions
from gpudep.cli.options import ANALYSIS, MACHINE, Given, argument, choice_option, option, split_list
from gpudep.cli.pathway_output import PathwayOutputOptions, ScreenData
from gpudep.cli.preparation import GroupOptions, ValueOptions
from gpudep.cli.reading import BinOptions, ReadOptions, get_encoding
from gpudep.cli.subjects import Subject, aggregate_covariates, check_rows, find_units
from gpudep.cli.testing import PvalueOptions
from gpudep.edge_count.definitions import STATISTICS
from gpudep.errors import InputError


@dataclass(frozen=True)
class _ScreenOptions:
    contrasts: Annotated[
        str | None, choice_option("Also test pairs of groups: {}.", "WHICH", ANALYSIS, CONTRASTS)
    ] = None
    statistic: Annotated[str, choice_option("{}.", "NAME", ANALYSIS, STATISTICS)] = "omnibus"
    scale: Annotated[str, choice_option("Gene scaling: {}.", "RULE", ANALYSIS, SCALES)] = "soft"
    k: Annotated[int, option("Spanning trees in the graph.", "N", ANALYSIS, "-k", min=1)] = 5
    select: Annotated[
        float | None, option("Maximum F-test p-value of a gene, per permutation.", "P", ANALYSIS)
    ] = None
    min_size: Annotated[int, option("Minimum matched genes of a set.", "N", ANALYSIS, min=1)] = 1
    max_size: Annotated[int | None, option("Maximum matched genes.", "N", ANALYSIS, min=1)] = None
    mst: Annotated[str, choice_option("GPU k-MST: {}.", "NAME", MACHINE, MST_ENGINES)] = "auto"


def run_pathways(
    expression: Annotated[
        list[str], argument("One matrix, or one for each layer as FILE or NAME=FILE.", "MATRIX")
    ],
    *,
    gene_sets: Annotated[
        list[Path],
        option("GMT, GMX, JSON or a table of sets and genes. Repeatable.", "FILE", ANALYSIS),
    ],
    set_columns: Annotated[
        list[str] | None, option("The columns of a table of gene sets.", "SET,GENE", ANALYSIS)
    ] = None,
    design: DesignOptions,
    given: Given = None,
    subject: Subject = None,
    explain: Annotated[
        str | None, option("Instead of a screen, score the genes of this set.", "SET", ANALYSIS)
    ] = None,
    screen: _ScreenOptions,
    cohort: CohortOptions,
    reading: ReadOptions,
    binning: BinOptions,
    values: ValueOptions,
    groups: GroupOptions,
    testing: PvalueOptions,
    output: PathwayOutputOptions,
) -> None:
    """Find the gene sets that differ between groups, or follow a number or survival."""
    from gpudep.io.columns import check_roles, find_column, match_columns
    from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels

    target = design.get_target(cohort.has_classes)
    if explain and output.report:
        raise InputError("--report describes a screen. With --explain, use --plot for a figure.")
    files = parse_layers(expression)
    inputs = [*files.values(), cohort.samples, *gene_sets, *(values.gene_map or [])]
    output.check_paths(*inputs, checkpoint=testing.checkpoint)
    sets = _read_sets(gene_sets, split_list(set_columns), reading.encoding)
    if explain:
        explain = find_column(sets, explain, "gene set")
        sets = {explain: sets[explain]}

    strata_roles = [*(given or []), *(values.batch or [])]
    subject_roles = [subject] if subject and subject.lower() != "none" else []
    roles = [strata_roles, subject_roles, design.covariate_roles, design.event_roles]
    matrices, table = cohort.read_cohort(files, reading, [target, *chain(*roles)])
    table = binning.bin_table(table)
    target = find_column(table, target)
    for columns in roles:
        check_roles([target, *dict.fromkeys(match_columns(table, columns))])
    if table[target].isna().all():
        raise InputError(f"Column {target!r} has no value for any matched sample. Choose another.")
    typed, is_numeric = design.read_columns(table, target)
    outcome, events = typed.pop(target), design.read_events(table)
    if is_numeric:
        groups.check_unused()
    else:
        outcome = groups.prepare_labels(outcome)
        warn_near_duplicate_labels(outcome.to_frame(target))
    strata_names = list(dict.fromkeys(match_columns(table, strata_roles)))
    warn_near_duplicate_labels(table[strata_names])
    warn_near_duplicate_labels(typed)
    subjects = None
    if subject_roles:
        subjects = table[find_column(table, subject_roles[0])]
        warn_near_duplicate_labels(subjects.to_frame())
        units, rows = find_units(subjects, outcome, events, table[strata_names])
        values, matrices = values.aggregate_units(matrices, units, rows)
        typed = aggregate_covariates(typed.iloc[rows], units)
        first_rows = rows[units.first_rows]
        table, outcome, subjects = (each.iloc[first_rows] for each in (table, outcome, subjects))
        events = None if events is None else events.iloc[first_rows]
    elif not subject:
        check_rows(table.drop(columns=strata_names), outcome)
    layers = values.prepare_layers(matrices, table, reading.encoding)
    strata = table[match_columns(table, given)] if given else None
    study: dict[str, Any] = {"given": strata, "subject": subjects, "covariates": typed}
    study |= {"numeric": is_numeric, "event": events}
    data = ScreenData(layers, outcome, sets, study, screen.scale)
    scores = data.compute_scores() if output.scores else None

    if explain:
        genes = gpudep.explain_pathway(layers, outcome, sets[explain], **study)
        draw = partial(data.draw_heat_map, explain)
        output.write_result(genes, genes.columns, draw=draw, scores=scores)
        return
    with testing.open_keywords() as keywords:
        result = gpudep.screen_pathways(
            layers, outcome, sets, **study, **asdict(screen), **keywords
        )
    contrasts = [f"pvalue_fdr_{name}" for name in result.attrs["contrasts"]]
    summary = ["pvalue", "pvalue_fdr", *contrasts, "effect", "direction", "competitive_z"]
    summary += ["cluster", "r2", "n_genes", "leading_genes"]
    if result["pvalue"].isna().all():
        summary = ["note"]
    output.write_result(result, summary, scores=scores, figures=data.draw_report_figures(result))


def _read_sets(
    paths: list[Path], columns: list[str], encodings: list[str] | None
) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for path in paths:
        encoding = get_encoding(path, encodings)
        for name, genes in gpudep.read_gene_sets(path, columns=columns, encoding=encoding).items():
            if set(sets.setdefault(name, genes)) != set(genes):
                raise InputError(
                    f"{path} and an earlier file have different sets named {name!r}. Rename one, "
                    "or screen the files separately."
                )
    return sets
