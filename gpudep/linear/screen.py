"""A linear screen, from the arguments of `screen_features` to its table."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.selection import select_backend
from gpudep.errors import DataWarning, Hint, InputError, format_count, format_examples
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.adjustments import choose_kinship, find_sex, list_adjustments, open_genome
from gpudep.linear.analysis import Analysis
from gpudep.linear.batch import estimate_draw_nanoseconds
from gpudep.linear.groups import Groups, find_windows, match_sets
from gpudep.linear.kinship import ALL_CHROMOSOMES, GenotypeKinship
from gpudep.linear.layouts import FeatureLayout, GroupLayout
from gpudep.linear.models import BinaryModel, NullModel
from gpudep.linear.variables import Variables, read_variables
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import SCREEN_FIRST_CHECK, run_screen
from gpudep.resampling.stopping import STOPPING_EXCEEDANCES, Plan
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind

_DEFAULT_RESAMPLES = 9_999  # Beyond these, the saddlepoint is both faster and more precise.
_UNADJUSTED = ALL_CHROMOSOMES, False


class LinearOptions(NamedTuple):
    """`screen_features` documents these."""

    covariates: Any
    kinship: Any
    sets: Any
    target_positions: Any
    window: int


def screen_linear(
    source: ColumnSource,
    target: Any,
    given: Any,
    linear: LinearOptions,
    fwer: bool,
    options: RunOptions,
) -> pd.DataFrame:
    variables = read_variables(source, target, linear.covariates, given)
    groups = _make_groups(source, variables, linear, options.method)
    has_windows = linear.target_positions is not None
    plan = _make_plan(options, fwer, 1 if groups else len(variables.targets))
    genome = open_genome(source, linear.kinship)
    adjustments = list_adjustments(source, genome)
    sex = find_sex(source, variables, adjustments["uses_sex"])
    analysis = Analysis(source, variables, options.seed, sex)
    model = _fit_first_model(analysis, has_windows)
    _warn_about_collinearity(variables, model)
    is_used = variables.find_complete_samples() & ~np.isnan(variables.targets).all(axis=0)
    kinship = choose_kinship(linear.kinship, genome, model.cohort, is_used)
    if kinship:
        analysis = Analysis(source, variables, options.seed, sex, kinship)
    if not isinstance(kinship, GenotypeKinship):
        adjustments["chromosome"] = ALL_CHROMOSOMES
    adjustments["uses_sex"] &= sex is not None
    if groups:
        adjustments = groups.pool_adjustments(adjustments)
    order = np.lexsort((adjustments["chromosome"], adjustments["uses_sex"]))
    arguments = analysis, adjustments[order], order, fwer
    layout = GroupLayout(*arguments, groups, has_windows) if groups else FeatureLayout(*arguments)

    draws = plan.estimate_draws(layout.feature_test_count)
    choice = select_backend(
        options.backend, estimate_draw_nanoseconds(draws, source.rows.n), source.data
    )
    inputs = {
        "data": (source.data, source.names),
        "target": variables.targets,
        "covariates": (variables.covariates, sex),
        "strata": variables.strata,
        "kinship matrix": kinship,
        "groups": groups and (has_windows, *groups[1:]),
    }
    settings = {"measure": "linear", "fwer": fwer, "missing": source.missing}
    study = Study(layout.plan_chunks(), layout.prepare_batch, plan)
    identity = Identity("screen_features", inputs, settings)
    table = run_screen(ResultKind.FEATURES, study, choice, options, identity, layout.make_table)
    table.attrs |= _describe_analysis(analysis, model, is_used)
    if has_windows:
        table.attrs["options"]["window"] = linear.window
    return table


def _make_groups(
    source: ColumnSource, variables: Variables, linear: LinearOptions, method: str
) -> Groups | None:
    if linear.sets is None and linear.target_positions is None:
        limits.LINEAR_TESTS.check(len(source) * len(variables.targets))
        return None
    if method in ("exact", "asymptotic"):
        raise InputError(Hint("Sets and windows need permutations. Use {method}.", method="auto"))
    if linear.sets is None:
        return find_windows(linear.target_positions, linear.window, variables.target_names, source)
    if linear.target_positions is not None or len(variables.targets) > 1:
        raise InputError(Hint("{sets} takes one {target}, and no {target_positions}."))
    return match_sets(linear.sets, source)


def _make_plan(options: RunOptions, fwer: bool, family_count: int) -> Plan:
    if options.n_resamples is None:
        options = replace(options, n_resamples=_DEFAULT_RESAMPLES)
    plan = options.make_plan(None if fwer else SCREEN_FIRST_CHECK)
    if fwer:
        limits.SHARED_RESAMPLES.check(plan.n_resamples * family_count)
    # A saddlepoint costs little, so it replaces every imprecise count up to a p-value of 2%.
    return replace(plan, tail_exceedances=min(STOPPING_EXCEEDANCES, plan.n_resamples // 50))


def _fit_first_model(analysis: Analysis, has_windows: bool) -> NullModel:
    """Return the model of the first target that has one, without kinship."""
    names = analysis.variables.target_names
    models = (
        (analysis.fit_model(target, _UNADJUSTED) for target in range(len(names)))
        if has_windows
        else analysis.get_models(_UNADJUSTED)
    )
    for model in models:
        if not isinstance(model, str):
            return model
    subject = f" with {names[-1]!r}" if isinstance(names[-1], str) else ""
    raise InputError(f"Nothing can be tested{subject}: {model}.")


def _warn_about_collinearity(variables: Variables, model: NullModel) -> None:
    names = np.array(variables.covariate_names, object)[~model.cohort.is_independent]
    if len(names):
        warnings.warn(
            f"Dropped {format_count(len(names), 'covariate term')} of "
            f"{format_examples(dict.fromkeys(names))}: constant, or collinear with earlier "
            "covariates and the strata. The estimates are not affected.",
            DataWarning,
            stacklevel=4,
        )


def _describe_analysis(analysis: Analysis, model: NullModel, is_used: np.ndarray) -> dict[str, Any]:
    """Return the `attrs` from which the command and the report describe a screen."""
    variables = analysis.variables
    kinship = analysis.kinship
    stratum_sizes = np.bincount(variables.strata[is_used])
    levels = zip(variables.target_names, variables.case_levels, strict=True)
    return {
        "statistic": "score" if isinstance(model, BinaryModel) else "t",
        "n_targets": len(variables.targets),
        "case_levels": {name: level for name, level in levels if level is not None},
        "covariates": list(dict.fromkeys(variables.covariate_names)),
        "kinship": kinship and ("auto" if isinstance(kinship, GenotypeKinship) else "matrix"),
        "adjusted_for_sex": analysis.sex is not None,
        "n_rows": int(is_used.sum()),
        "n_omitted": int((~is_used).sum()),
        "n_strata": int(np.count_nonzero(stratum_sizes)),
        "n_isolated": int(np.count_nonzero(stratum_sizes == 1)),
    }
