"""gpudep screen and gpudep pairs"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.categorical.measures import MEASURES
from gpudep.cli.linear import LinearOptions, log_linear_findings
from gpudep.cli.messages import log
from gpudep.cli.numeric_labels import Categorical, Numeric, check_numeric_labels
from gpudep.cli.options import ANALYSIS, Combine, Given, Missing, choice_option, option
from gpudep.cli.output import PlotOptions, ReportOptions
from gpudep.cli.reading import FeatureOptions
from gpudep.cli.testing import PvalueOptions
from gpudep.errors import InputError, format_count, format_examples

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = [
    "x",
    "y",
    "target",
    "test",
    "statistic",
    "pvalue",
    "pvalue_fdr",
    "pvalue_fwer",
    "lead_feature",
]
_SUMMARY += ["beta", "chromosome", "position", "n", "note"]
_MEASURES = (*MEASURES, "linear")


@dataclass(frozen=True)
class _MeasureOptions:
    measure: Annotated[
        str | None, choice_option("{}. Default: by the columns' types.", "NAME", ANALYSIS, MEASURES)
    ] = None
    combine: Combine = "mean"
    missing: Missing = "omit"


def run_screen(
    *,
    target: Annotated[
        list[str], option("Test the others against this one, or several: a,b.", "COLUMN", ANALYSIS)
    ],
    given: Given = None,
    fwer: Annotated[
        bool, option("Add family-wise p-values (Westfall-Young).", None, ANALYSIS, "--fwer")
    ] = False,
    measure: Annotated[
        str | None,
        choice_option("{}. Default: dcor, or linear for numbers.", "NAME", ANALYSIS, _MEASURES),
    ] = None,
    combine: Combine = "mean",
    missing: Missing = "omit",
    linear: LinearOptions,
    source: FeatureOptions,
    numeric: Numeric = None,
    categorical: Categorical = None,
    testing: PvalueOptions,
    output: ReportOptions,
) -> None:
    """Test every column, or every genotype, against a categorical or numeric target."""
    from gpudep.cli.features import read_features
    from gpudep.io.columns import match_columns

    output.check_paths(source.data, source.samples, *linear.paths, checkpoint=testing.checkpoint)
    covariate = linear.covariate or []
    features, roles, variants = read_features(source, [*covariate, *(given or [])], target)
    targets = match_columns(roles, target)
    covariates = match_columns(roles, covariate)
    options: dict[str, Any] = {"fwer": fwer, "combine": combine, "missing": missing}
    options |= {"measure": measure or ("linear" if linear.implies_linear else None)}
    options |= {"given": roles[match_columns(roles, given)] if given else None}
    variables = roles[[*targets, *covariates]]
    numeric = match_columns(features.columns.append(variables.columns), numeric or [])
    options |= {"numeric": [name for name in numeric if name not in covariates] or None}
    if options["measure"] == "linear" or len(targets) > 1:
        numeric = list(variables)
    variables = check_numeric_labels(variables, categorical, numeric)
    options |= {"covariates": variables[covariates] if covariates else None}
    options |= linear.read_keywords(source, roles.index)
    outcome = variables[targets if len(targets) > 1 else targets[0]]
    with testing.open_keywords() as keywords:
        result = gpudep.screen_features(features, outcome, **options, **keywords)
    if variants is None:
        result.index.name = result.index.name if "lead_feature" in result else "feature"
    elif "lead_feature" not in result:
        _insert_variant_columns(result, variants)
    if omitted := result.attrs["n_omitted"]:
        listed = format_examples(roles)
        if len(targets) > 1:
            listed = "every target, or a covariate or stratum"
        log.info(f"Left out {omitted:,} of {len(roles):,} samples that lack {listed}.")
    complete_count = result["n"].max() if "beta" in result else len(roles) - omitted
    incomplete = result["n"].between(1, complete_count - 1).sum()
    if incomplete and len(targets) == 1:
        count = format_count(incomplete, "feature")
        log.info(f"Values are missing in {count}; n counts the rows used.")
    if "beta" in result:
        log_linear_findings(result)
    _log_findings(result)
    output.write_result(result, _SUMMARY)


def run_pairs(
    *,
    given: Given = None,
    continuous: Annotated[
        bool, option("The columns are measurements.", None, ANALYSIS, "--continuous")
    ] = False,
    measure: _MeasureOptions,
    min_statistic: Annotated[
        float | None, option("Test only the pairs with at least this statistic.", "X", ANALYSIS)
    ] = None,
    max_pvalue: Annotated[
        float | None, option("Keep only the pairs with at most this p-value.", "P", ANALYSIS)
    ] = None,
    matrix: Annotated[
        bool, option("Output the measure as a square table, untested.", None, ANALYSIS, "--matrix")
    ] = False,
    source: FeatureOptions,
    numeric: Numeric = None,
    testing: PvalueOptions,
    output: PlotOptions,
) -> None:
    """Test every pair of columns."""
    from gpudep.cli.features import read_features
    from gpudep.io.columns import match_columns

    if matrix and numeric and not continuous:
        raise InputError("--matrix holds one measure. Omit --numeric, or add --continuous.")
    if matrix and (min_statistic, max_pvalue) != (None, None):
        raise InputError("--matrix keeps every pair. Omit --min-statistic and --max-pvalue.")
    output.check_paths(source.data, source.samples, checkpoint=testing.checkpoint)
    features, strata, _ = read_features(source, given or [])
    options: dict[str, Any] = asdict(measure) | {"given": strata if given else None}
    if continuous and options.pop("combine") != "mean":
        raise InputError("--combine is for categories. Leave it out, or --continuous.")
    if matrix or continuous:
        options["measure"] = measure.measure or "dcor"
    elif numeric:
        options["numeric"] = match_columns(features.columns, numeric)
    module: Any = gpudep.continuous if continuous else gpudep
    if matrix:
        output.write_result(module.pairwise(features, backend=testing.backend, **options))
        return
    options |= {"min_statistic": min_statistic, "max_pvalue": max_pvalue}
    with testing.open_keywords() as keywords:
        result = module.screen_pairs(features, **options, **keywords)
    _log_findings(result)
    output.write_result(result, _SUMMARY)


def _insert_variant_columns(result: "pd.DataFrame", variants: "pd.DataFrame") -> None:
    alleles = (
        ["allele1", "allele2"] if "allele1" in variants else ["counted_allele", "other_allele"]
    )
    for name in reversed(["chromosome", "position", *alleles]):
        if name not in result:
            result.insert(0, name, variants[name])


def _log_findings(result: "pd.DataFrame") -> None:
    items = f"{result.attrs['unit']}s" if "unit" in result.attrs else result.attrs["kind"]
    untested_count = result["pvalue"].isna().sum()
    discovery_count = (result["pvalue_fdr"] <= 0.05).sum()
    tested_count = result.attrs.get("n_pairs", len(result)) - untested_count
    isolated_count = result.attrs["n_isolated"]
    row_count = result.attrs["n_rows"]
    is_mostly_isolated = 2 * isolated_count > row_count
    if is_mostly_isolated:
        log.info(
            f"{isolated_count:,} of {row_count:,} samples are alone in their strata and add no "
            f"evidence, so associated {items} may be missed. Use fewer or coarser --given columns."
        )
    if tested_count and result.attrs["statistic"] == "cmh":
        log.info("The strata are small, so the statistic is Cochran-Mantel-Haenszel's (CMH).")
    if discovery_count or (tested_count and not is_mostly_isolated):
        ratio = f"{discovery_count:,} of {tested_count:,}"
        log.info(f"{ratio} {items} are associated at a false discovery rate of 5%.")
        if "pvalue_fwer" in result:
            hit_count = (result["pvalue_fwer"] <= 0.05).sum()
            threshold = result.attrs.get("fwer_threshold")
            condition = "" if threshold is None else f", with max_t_score above {threshold:.3g}"
            log.info(f"At a family-wise error rate of 5%: {hit_count:,}{condition}.")
    if untested_count:
        log.info(f"{untested_count:,} could not be tested; the column note says why.")
