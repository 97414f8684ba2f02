"""The screen that tests every gene set of a library against the groups of a cohort."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudep.backends.protocol import Backend
from gpudep.edge_count.batch import check_statistic
from gpudep.edge_count.definitions import SCREEN_COMPONENTS
from gpudep.edge_count.selection import check_selection
from gpudep.edge_count.sets import select_sets
from gpudep.errors import InputError, check_count
from gpudep.pathways.clusters import add_clusters
from gpudep.pathways.cohort import Cohort
from gpudep.pathways.comparison import ComparisonOptions, GroupComparison
from gpudep.pathways.competitive import (
    CompetitiveResult,
    count_competitive_draws,
    run_competitive_test,
)
from gpudep.pathways.effects import describe_direction, describe_sets
from gpudep.pathways.gene_sets import GeneSetMatches, match_gene_sets
from gpudep.pathways.groups import list_contrasts
from gpudep.pathways.notes import (
    count_groups,
    describe_findings,
    describe_input,
    describe_resolution,
)
from gpudep.resampling.batch import Batch
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import run_screen
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.multiple_testing import adjust_benjamini_hochberg
from gpudep.results.notes import add_note, make_blank_notes
from gpudep.results.outcome import Outcome
from gpudep.results.screen_table import make_screen_table
from gpudep.runtime.seeds import Rng

# A graph costs more than 512 draws on it, but under selection every draw builds one.
_FIRST_CHECK = 512
_FIRST_CHECK_WITH_SELECT = 64
_RESAMPLES_WITH_SELECT = 9_999


def screen_pathways(
    expression: Any,
    groups: Any,
    gene_sets: Any,
    k: int = 5,
    *,
    statistic: str = "omnibus",
    scale: str = "soft",
    given: Any = None,
    covariates: Any = None,
    numeric: bool | None = None,
    event: Any = None,
    subject: Any = None,
    normalize: str = "auto",
    select: float | None = None,
    contrasts: str | None = None,
    min_size: int = 1,
    max_size: int | None = None,
    method: str = "auto",
    n_resamples: int | None = None,
    mst: str = "auto",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> pd.DataFrame:
    """Test, for each gene set, whether its genes' joint distribution depends on an outcome.

    Parameters
    ----------
    expression
        Samples by genes, dense or sparse, or a mapping of layer names to such tables. Missing
        values are imputed, and samples that lack a group, a stratum or a layer are left out.
    groups
        Each sample's label; see `prepare_groups` for merging and ordering them. Or a numeric
        outcome, or a survival time.
    gene_sets
        A mapping of names to genes, or a long table of sets and genes.
    statistic
        "omnibus" combines four p-values by Simes's rule: for the k-MST's edges within groups, for
        the spread of its degrees, for the genes' means, and for their sum. The others are those of
        `edge_count_test`, and need groups without covariates.
    scale
        Divide each gene by "soft": its deviation plus the layer's median one; by "sd": its
        deviation; or use its "rank"; or "none".
    given
        One column or several, such as batches. Labels are permuted only within their combinations.
    covariates
        One column or several, which are adjusted for by regression. Text, booleans and pandas
        categoricals are levels; numbers are measurements.
    numeric
        Whether `groups` is a measurement. By default it is one if a value has a fraction.
    event
        True or 1 where the event occurred, and False or 0 where it was censored. `groups` is then
        the time.
    subject
        Each row's independent unit, such as a cell's donor. A subject's rows in one group are
        summed if they are counts and averaged otherwise, and labels move within a subject that is
        in several groups. "none" declares the rows of an AnnData object independent.
    normalize
        "auto" converts each layer of read counts to log counts per million at a common depth, and
        drops genes with too few reads. "counts" also does so for estimated counts; "none" never.
    select
        Keep only the variables whose F test has at most this p-value, anew in every permutation.
        `n_resamples` is then 9,999 by default, and p-values are at least 1 / (`n_resamples` + 1).
    contrasts
        Also test "adjacent" groups, "all" pairs, or each group against the "rest". Each adds the
        columns `pvalue_A_vs_B`, `pvalue_fdr_A_vs_B`, `effect_A_vs_B` and `direction_A_vs_B`, and
        all are corrected as one family.
    min_size, max_size
        Limits on a set's matched genes. A set outside them keeps its row, with a note.
    k, mst, method, n_resamples, rng, backend, client, checkpoint
        As in `edge_count_test`. With fewer than 10,000 distinct arrangements, as for 8 against 8
        or 14 pairs, "auto" uses rotation if the groups are of similar size.

    Returns
    -------
    One row for each set, the strongest evidence first. Beside the columns of `screen_features`:
    `pvalue_edges`, `pvalue_spread`, `pvalue_mean` and `pvalue_direction`; `effect`, the genes' mean
    difference from the first group or their slope on the outcome or hazard, and its `direction`;
    `r2`, the explained fraction of the set's variance; `pvalue_competitive` and its normal quantile
    `competitive_z`, for whether the set changes more than other genes; `n_genes` matched of
    `set_size`; `top_genes`; and `leading_genes`, with their signs. ``attrs["notes"]`` says what was
    matched, filled and left out.
    """
    cohort = Cohort.from_inputs(
        expression, groups, given, subject, normalize, covariates, numeric, event
    )
    if contrasts is not None and cohort.response is not None:
        raise InputError("needs groups, not a numeric outcome. Omit it.", parameter="contrasts")
    check_statistic(statistic, method, bool(cohort.strata.any()))
    competitive_draws = count_competitive_draws(n_resamples)
    if select is not None:
        check_selection(select, method)
        n_resamples = _RESAMPLES_WITH_SELECT if n_resamples is None else n_resamples
    run_options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    plan = run_options.make_plan(_FIRST_CHECK if select is None else _FIRST_CHECK_WITH_SELECT)
    matches = match_gene_sets(gene_sets, cohort.get_gene_names(), cohort.layer_offsets)
    skipped = _list_skip_reasons(matches, min_size, max_size)
    tested = np.flatnonzero(skipped == "")

    options = ComparisonOptions(k, statistic, scale, select, mst, run_options.seed, method)
    sets = select_sets(matches.variables, tested)
    listed = list_contrasts(cohort.group_names, contrasts)
    overall = GroupComparison(cohort, cohort.groups, sets, options)
    notes = cohort.notes + matches.notes + describe_input(overall)
    by_name = {"": overall} | {
        name: GroupComparison(cohort, sides[cohort.groups], sets, options, name)
        for name, sides in listed
    }
    comparisons = list(by_name.values())
    for name, comparison in by_name.items():
        notes += describe_resolution(comparison, name, len(tested) * len(comparisons))
    _log_notes(notes)

    draws = plan.estimate_draws(len(tested))
    nanoseconds = sum(comparison.estimate_time(draws) for comparison in comparisons)
    choice = overall.config.select_backend(backend, nanoseconds)
    parameters = {"k": k, "statistic": statistic, "scale": scale, "select": select}
    parameters["contrasts"] = contrasts
    inputs = {"expression": cohort.layers, "groups": cohort.groups, "given": cohort.strata}
    inputs["gene_sets"] = sets
    if cohort.covariates.names:
        inputs["covariates"] = cohort.covariates[1:]
    if cohort.response is not None:
        inputs["outcome"] = cohort.response
    identity = Identity("screen_pathways", inputs, parameters, _describe_revision(overall) or None)
    chunks = [
        slice(index * len(tested) + chunk.start, index * len(tested) + chunk.stop)
        for index, each in enumerate(comparisons)
        for chunk in each.list_chunks()
    ]
    sizes = pd.DataFrame({"n_genes": matches.matched, "set_size": matches.sizes}, matches.names)

    def make_table(outcome: Outcome) -> pd.DataFrame:
        pvalues = outcome.columns["pvalue"][: len(tested)]
        competitive = run_competitive_test(overall, pvalues, competitive_draws, choice.backend)
        table = _tabulate_outcome(outcome, by_name, competitive, sizes.iloc[tested])
        add_clusters(table, overall, sizes.index[tested])
        return _append_skipped(table, sizes.assign(note=skipped)[skipped != ""])

    study = Study(chunks, partial(_prepare_batch, comparisons), plan)
    table = run_screen(ResultKind.PATHWAYS, study, choice, run_options, identity, make_table)
    response = overall.response
    events = response and response.events
    table.attrs |= {
        "outcome": "groups" if response is None else response.kind,
        "groups": count_groups(overall),
        "n_events": None if events is None else int(events.sum()),
        "covariates": overall.model.terms,
        "contrasts": [contrast.name for contrast in listed],
        "rotated": [name or "overall" for name, each in by_name.items() if each.uses_rotation],
        "layers": [layer.name for layer in cohort.layers if layer.name],
        "n_strata": len(overall.grouping.cells),
        "n_omitted": cohort.n_omitted + len(cohort.groups) - len(overall.groups),
        "n_incomplete_pairs": cohort.incomplete_count,
        "n_fixed": overall.grouping.n_fixed if response is None else 0,
        "n_filled": overall.variables.missing_count,
        "normalized_layers": cohort.normalized_layers,
        "n_subjects": cohort.subject_count,
        "n_competitive_draws": competitive_draws,
        "has_batches": cohort.has_batches,
        "paired": cohort.is_paired,
    }
    table.attrs["notes"] = notes + _log_notes(describe_findings(table))
    return table


def _describe_revision(overall: GroupComparison) -> str:
    """Name the preprocessing that makes the counts of older checkpoints incomparable."""
    reasons = {
        "read counts are normalised": overall.variables.cohort.normalized_layers,
        "missing values are imputed at equal rates": overall.variables.missing_count,
        "the omnibus has a fourth component": overall.options.statistic == "omnibus",
    }
    return " and ".join(reason for reason, applies in reasons.items() if applies)


def _list_skip_reasons(matches: GeneSetMatches, min_size: int, max_size: int | None) -> np.ndarray:
    reasons = make_blank_notes(len(matches.names))
    matched = matches.matched
    add_note(reasons, matched == 0, "none of its genes is in the data")
    too_few = (matched > 0) & (matched < check_count("min_size", min_size))
    add_note(reasons, too_few, f"fewer than {min_size} genes matched")
    if max_size is not None:
        too_many = matched > check_count("max_size", max_size)
        add_note(reasons, too_many, f"more than {max_size} genes matched")
    if (reasons != "").all():
        raise InputError(
            f"No set is within the limits on size: they have {matched.min()} to {matched.max()} "
            "matched genes."
        )
    return reasons


def _prepare_batch(comparisons: list[GroupComparison], chunk: slice, backend: Backend) -> Batch:
    """The tests are the sets of each comparison in turn, and a chunk lies within one."""
    index, start = divmod(chunk.start, len(comparisons[0].sets.offsets) - 1)
    return comparisons[index].prepare_batch(slice(start, start + chunk.stop - chunk.start), backend)


def _log_notes(notes: list[str]) -> list[str]:
    for note in notes:
        logging.getLogger("gpudep").info(note)
    return notes


def _tabulate_outcome(
    outcome: Outcome,
    comparisons: dict[str, GroupComparison],
    competitive: CompetitiveResult,
    sizes: pd.DataFrame,
) -> pd.DataFrame:
    (_, overall), *contrasts = comparisons.items()
    pvalues = outcome.columns["pvalue"].reshape(-1, len(sizes))
    adjusted = adjust_benjamini_hochberg(pvalues.ravel()).reshape(pvalues.shape)
    columns = {name: column[: len(sizes)] for name, column in outcome.columns.items()}
    extra = {"pvalue_fdr": adjusted[0]}
    if overall.options.statistic == "omnibus":
        for index, name in enumerate(SCREEN_COMPONENTS):
            extra[f"pvalue_{name}"] = columns["component_pvalues"][:, index]
    extra |= {"pvalue_competitive": competitive.pvalues, "competitive_z": competitive.z_scores}
    for (name, contrast), raw, fdr in zip(contrasts, pvalues[1:], adjusted[1:], strict=True):
        described = {"pvalue": raw, "pvalue_fdr": fdr} | describe_direction(contrast)
        extra |= {f"{column}_{name}": values for column, values in described.items()}
    extra |= describe_sets(overall)
    extra |= {name: sizes[name].to_numpy() for name in sizes}
    if "kept" in columns:
        extra["kept"] = columns["kept"]
    outcome = replace(outcome, columns=columns)
    keys = np.nan_to_num([competitive.statistics, competitive.z_scores], nan=-np.inf)
    ranks = np.argsort(np.lexsort(-keys))
    return make_screen_table(outcome, sizes.index, -ranks, extra)


def _append_skipped(table: pd.DataFrame, skipped: pd.DataFrame) -> pd.DataFrame:
    if skipped.empty:
        return table
    blank = {"f": np.nan, "i": 0, "b": False, "O": ""}
    rows = {name: skipped.get(name, blank[dtype.kind]) for name, dtype in table.dtypes.items()}
    combined = pd.concat([table, pd.DataFrame(rows).astype(table.dtypes)])
    combined.attrs = table.attrs
    return combined
