"""Accessors for the kind, bounds and top rows of a result table."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gpudep.categorical.measures import DEFINITIONS
from gpudep.errors import DataWarning, InputError, format_examples
from gpudep.results.metadata import ResultKind

ALPHA = 0.05  # The level at which adjusted p-values count as significant.
ROW_NOUNS = {"pathways": "gene sets", "features": "features", "pairs": "pairs"}
_SCREEN_COLUMNS = {"statistic", "pvalue", "pvalue_fdr"}


def get_table_kind(table: Any) -> ResultKind:
    """Return ``attrs["kind"]``, or infer it if a join or a text file has dropped ``attrs``."""
    if isinstance(table, pd.DataFrame):
        if len(table) and table.index.equals(table.columns):
            return ResultKind.PAIRWISE
        if {*table} >= _SCREEN_COLUMNS:
            return ResultKind(table.attrs.get("kind") or _infer_screen_kind(table))
    raise InputError(
        f"This {type(table).__name__} is not the result of a screen or of pairwise. Pass the "
        "result with all of its columns."
    )


def _infer_screen_kind(table: pd.DataFrame) -> ResultKind:
    """Match several columns, so that a joined annotation such as `r2` or `x` changes nothing."""
    if {"r2", "n_genes", "set_size"} <= {*table}:
        return ResultKind.PATHWAYS
    leading_columns = table.columns[: table.columns.get_loc("statistic")]
    return ResultKind.PAIRS if {"x", "y"} <= {*leading_columns} else ResultKind.FEATURES


def check_screen_kind(table: Any) -> ResultKind:
    if (kind := get_table_kind(table)) == ResultKind.PAIRWISE:
        raise InputError("table must come from screen_features, screen_pairs or screen_pathways.")
    return kind


def has_clusters(table: pd.DataFrame) -> bool:
    """Whether `table` is a pathway screen with the columns that the first release lacked."""
    columns = {"effect", "direction", "leading_genes", "cluster", "is_representative"}
    return columns <= {*table} and get_table_kind(table) == ResultKind.PATHWAYS


def check_pathway_columns(table: Any, columns: list[str]) -> None:
    if get_table_kind(table) != ResultKind.PATHWAYS:
        raise InputError("must come from screen_pathways.", parameter="table")
    if missing := [name for name in columns if name not in table]:
        raise InputError(
            f"lacks the columns {format_examples(missing, len(missing))}.",
            parameter="table",
            hint="Pass all columns of screen_pathways, or run it again if the table is older.",
        )


def get_bound_mask(table: pd.DataFrame) -> np.ndarray:
    """Return which p-values are upper bounds. Rows added by an outer join are not."""
    if "pvalue_is_bound" in table:
        return table["pvalue_is_bound"].eq(True).to_numpy(bool, na_value=False)
    _warn_about_missing_bounds()
    return np.zeros(len(table), bool)


@cache  # One report reads the bounds about a dozen times.
def _warn_about_missing_bounds() -> None:
    warnings.warn(
        "table has no column pvalue_is_bound, so upper bounds are not marked. Restore it with "
        "table['pvalue_is_bound'] = table['note'].astype(str).str.contains('upper bound').",
        DataWarning,
        stacklevel=1,
    )


def rank_rows(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Return the first `max_rows` rows by p-value. P-values below a bound tie with that bound."""
    pvalues = table["pvalue"].to_numpy(float)
    largest_bound = pvalues[get_bound_mask(table)].max(initial=0)
    return table.iloc[np.argsort(np.maximum(pvalues, largest_bound), kind="stable")[:max_rows]]


def select_top_rows(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    return rank_rows(table, max_rows).dropna(subset="pvalue")


def get_statistic_name(table: pd.DataFrame) -> str:
    options = table.attrs.get("options", {})
    if options.get("measure") == "linear":
        return "statistic"
    if options.get("combine") == "max_z":
        return "largest standardised statistic"
    return DEFINITIONS[options["measure"]].display_name if "measure" in options else "statistic"
