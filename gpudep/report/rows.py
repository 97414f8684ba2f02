"""Serialization of a report's table for table.js."""

import json
import math
from typing import Any

import pandas as pd

from gpudep.plot.tables import get_bound_mask, rank_rows

MAX_ROWS = 10_000
_COLUMN_DESCRIPTIONS = {
    "statistic": "The observed test statistic; for the omnibus test, the edge count's z-score.",
    "pvalue": "The p-value before correction. ≤ marks an upper bound.",
    "pvalue_fdr": "The p-value adjusted for the false discovery rate.",
    "pvalue_fwer": "The p-value adjusted for the chance of any false discovery.",
    "max_t_score": "The statistic on the standardized scale that pvalue_fwer compares.",
    "pvalue_edges": "Whether samples lie near others of their own group.",
    "pvalue_spread": "Whether some groups are more central in the graph: variance or correlation.",
    "pvalue_mean": "Whether the genes' means differ. A small group's larger variance also counts.",
    "pvalue_direction": "Whether the set's genes shift in one direction.",
    "pvalue_competitive": "Whether the set's genes change more than other genes.",
    "effect": "The genes' mean difference from the first group, or their slope on the outcome.",
    "leading_genes": "The genes that carry the signal, with the signs of their effects.",
    "r2": "The fraction of the set's variance that lies between the groups.",
    "competitive_z": "The normal quantile of pvalue_competitive.",
    "top_genes": "The genes that differ most, each with the group in which it is highest.",
    "cluster": "Sets whose signal lies in the same genes share a number. 0 is not significant.",
    "is_representative": "Whether the set is the one that stands for its cluster.",
    "n_genes": "The set's genes that are in the data, of set_size in all.",
    "n": "The samples that the test used.",
    "n_resamples": "The permutations that were drawn.",
    "pvalue_error": "The Monte Carlo standard error of the p-value.",
    "directed": "Whether the edge points from source to target.",
    "given": "The variables held fixed in the edge's test.",
    "score": "What the edge adds to the network's score.",
    "frequency": "The fraction of resamples that had the edge.",
    "direction": "The fraction of those in which it pointed this way.",
}
_LEADING_COLUMNS = [
    "target",
    "directed",
    "pvalue",
    "pvalue_fdr",
    "pvalue_fwer",
    "effect",
    "cluster",
    "is_representative",
    "r2",
    "competitive_z",
    "n_genes",
    "set_size",
    "top_genes",
]


def serialize_table(table: pd.DataFrame) -> str:
    """Return JSON with "<" escaped, so that no name can close the enclosing script element."""
    shown = rank_rows(table, MAX_ROWS)
    names = [name for name in _LEADING_COLUMNS if name in shown]
    names += [name for name in shown if name not in [*names, "pvalue_is_bound"]]
    columns = [{"name": str(shown.index.name), "values": list(map(str, shown.index))}]
    columns += [_serialize_column(str(name), values) for name, values in shown[names].items()]
    data = {"columns": columns, "isBound": get_bound_mask(shown).tolist()}
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def describe_truncation(table: pd.DataFrame) -> str:
    if len(table) <= MAX_ROWS:
        return ""
    return (
        f"Only the first {MAX_ROWS:,} of {len(table):,} rows, those with the strongest evidence, "
        "are in this table. The counts and figures use all rows; save the result for the rest."
    )


def describe_columns(table: pd.DataFrame) -> dict[str, str]:
    descriptions = {
        name: _COLUMN_DESCRIPTIONS[name] for name in table if name in _COLUMN_DESCRIPTIONS
    }
    if "statistic" in table and "pvalue_edges" not in table:
        descriptions["statistic"] = "The observed test statistic."
    if "direction" in table and "effect" in table:
        descriptions["direction"] = "The effect's sign, or the highest > the lowest group."
    return descriptions


def _serialize_column(name: str, values: pd.Series) -> dict[str, Any]:
    if values.dtype.kind not in "iuf":
        return {"name": name, "values": ["" if pd.isna(v) else str(v) for v in values]}
    numbers = values.to_numpy(float, na_value=math.nan).tolist()
    return {"name": name, "numeric": True, "values": list(map(_round_number, numbers))}


def _round_number(number: float) -> float | None:
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else float(f"{number:.6g}")
