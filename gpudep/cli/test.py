"""gpudep test"""

from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.categorical.measures import MEASURES
from gpudep.cli.messages import log
from gpudep.cli.numeric_labels import Categorical, check_numeric_labels
from gpudep.cli.options import (
    ANALYSIS,
    Combine,
    Given,
    Missing,
    TablePath,
    argument,
    choice_option,
    option,
)
from gpudep.cli.output import PlotOptions
from gpudep.cli.reading import BinOptions, ReadOptions
from gpudep.cli.testing import PvalueOptions
from gpudep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FUNCTIONS = {
    "independence": "independence_test",
    "cmh": "cmh_test",
    "homogeneity": "homogeneity_test",
    "partial": "partial_dcor_test",
}
_FIXED_STATISTICS = {"cmh": "cmh", "partial": "partial_dcor"}
_FIELDS = ["statistic", "pvalue", "pvalue_error", "pvalue_is_bound", "df", "n", "n_omitted"]
_FIELDS += ["n_resamples", "method", "seed", "backend", "note"]


def run_test(
    data: TablePath,
    x: Annotated[str, argument("A column; with --continuous, one or more.", "X")],
    y: Annotated[str, argument("The second variable.", "Y")],
    *,
    given: Given = None,
    kind: Annotated[
        str, choice_option("{} (dCor).", "NAME", ANALYSIS, [*_FUNCTIONS])
    ] = "independence",
    continuous: Annotated[
        bool, option("X and Y are measurements, not categories.", None, ANALYSIS, "--continuous")
    ] = False,
    measure: Annotated[
        str | None,
        choice_option("{}. Default: dcov.", "NAME", ANALYSIS, MEASURES),
    ] = None,
    combine: Combine = "mean",
    missing: Missing = "omit",
    categorical: Categorical = None,
    reading: ReadOptions,
    binning: BinOptions,
    testing: PvalueOptions,
    output: PlotOptions,
) -> None:
    """Test whether two columns depend on each other."""
    import pandas as pd

    from gpudep.io.columns import check_roles, find_column, match_columns
    from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels

    options = _get_measure_keywords(kind, continuous, measure, combine)
    output.check_paths(data, checkpoint=testing.checkpoint)
    table = binning.bin_table(reading.read_table(data))
    xs, ys = (match_columns(table, [v]) if continuous else [find_column(table, v)] for v in (x, y))
    strata = match_columns(table, given or [])
    check_roles([*xs, *ys, *strata])
    warn_near_duplicate_labels(table[[*xs, *ys, *strata]])
    if continuous and categorical:
        raise InputError("--categorical declares labels. Leave it out, or --continuous.")
    outcomes = table[[*xs, *ys]]
    if not continuous:
        outcomes = check_numeric_labels(outcomes, categorical)
    columns = [outcomes[names].squeeze(axis=1) for names in (xs, ys)]
    options |= _get_conditioning_keywords(kind, table[strata])

    function = getattr(gpudep.continuous if continuous else gpudep, _FUNCTIONS[kind])
    with testing.open_keywords() as keywords:
        result = function(*columns, missing=missing, **options, **keywords)
    if result.n_omitted:
        log.info(f"Left out {result.n_omitted:,} of {len(table):,} rows that have missing values.")
    row = {"x": ", ".join(xs), "y": ", ".join(ys), "given": ", ".join(strata), "kind": kind}
    row["measure"] = _FIXED_STATISTICS.get(kind) or options["measure"]
    if result.uses_cmh:
        row["measure"] = "cmh"
    row |= {name: getattr(result, name) for name in _FIELDS}
    output.write_result(pd.DataFrame([row]), result=result)


def _get_measure_keywords(
    kind: str, continuous: bool, measure: str | None, combine: str
) -> dict[str, Any]:
    """Return the measure and combine keywords. Reject those that the test does not accept."""
    if continuous and kind in ("cmh", "homogeneity"):
        raise InputError(f"--kind {kind} is for categories. Use --bin instead of --continuous.")
    if measure and kind in _FIXED_STATISTICS:
        raise InputError(f"--kind {kind} has its own statistic. Leave out --measure.")
    if combine != "mean" and (continuous or kind != "independence"):
        raise InputError("Only the independence test of categories takes --combine. Leave it out.")
    options = {} if kind in _FIXED_STATISTICS else {"measure": measure or "dcov"}
    return options if combine == "mean" else options | {"combine": combine}


def _get_conditioning_keywords(kind: str, given: "pd.DataFrame") -> dict[str, Any]:
    if kind in ("independence", "cmh"):
        return {"given": given if len(given.columns) else None}
    if given.columns.empty:
        raise InputError(f"--kind {kind} needs a third column. Name it with --given.")
    return {"z": given.squeeze(axis=1)}
