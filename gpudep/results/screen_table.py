"""The table that a screen returns."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import DataWarning, Hint
from gpudep.results.multiple_testing import (
    adjust_benjamini_hochberg,
    adjust_westfall_young,
    find_fwer_threshold,
)
from gpudep.results.notes import TOO_MANY_ARRANGEMENTS, add_note
from gpudep.results.outcome import Outcome

_MIN_FACTORIZED_ROWS = 1000


def make_screen_table(
    outcome: Outcome,
    index: pd.Index,
    tie_breaker: np.ndarray,
    extra: dict[str, Any] | None = None,
    untested_count: int = 0,
) -> pd.DataFrame:
    """Return a screen's rows, sorted by p-value and then by `tie_breaker`, descending.

    The `extra` columns follow the p-values. The correction counts `untested_count` more tests.
    """
    columns = outcome.columns
    pvalue = columns["pvalue"]
    note = columns["note"]
    table = {"statistic": columns["statistic"], "pvalue": pvalue}
    table["pvalue_fdr"] = adjust_benjamini_hochberg(pvalue, untested_count)
    attrs = {}
    if "max_t_score" in columns:
        maxima = np.empty(0) if outcome.maxima is None else outcome.maxima
        # An enumerated p-value, or one of another pooling of the strata, can be the larger.
        table["pvalue_fwer"] = np.maximum(
            adjust_westfall_young(columns["max_t_score"], maxima), pvalue
        )
        table["max_t_score"] = columns["max_t_score"]
        attrs["fwer_threshold"] = find_fwer_threshold(maxima)
    table |= extra or {}
    table |= {name: columns[name] for name in ["n", "df", "n_resamples"] if name in columns}
    add_note(note, np.isnan(pvalue) & ~np.isnan(columns["threshold"]), TOO_MANY_ARRANGEMENTS)
    add_note(note, columns["pvalue_is_bound"], "the p-value is an upper bound")
    method = np.where(np.isnan(pvalue), "", columns["method"])
    table |= {"method": method, "pvalue_error": columns["pvalue_error"]}
    table |= {"pvalue_is_bound": columns["pvalue_is_bound"], "note": note}
    _warn_if_draws_limit(columns, table["pvalue_fdr"])
    # P-values below a bound cannot be ranked against it, so they all tie with it.
    largest_bound = pvalue[columns["pvalue_is_bound"]].max(initial=0.0)
    order = _sort_rows(np.maximum(pvalue, largest_bound), -tie_breaker)
    table = {name: _take_rows(column, order) for name, column in table.items()}
    frame = pd.DataFrame(table, index=index[order], copy=False)
    frame.attrs = attrs
    return frame


def _sort_rows(primary: np.ndarray, secondary: np.ndarray) -> np.ndarray:
    """Return `np.lexsort((secondary, primary))`, by NumPy's vectorised, unstable sorts."""
    order = np.argsort(secondary)
    values = secondary[order]
    starts_run = np.ones(len(values), bool)
    starts_run[1:] = (values[1:] != values[:-1]) & (values[:-1] == values[:-1])  # NaN ties too.
    order = _sort_pairs(np.cumsum(starts_run), order)
    ranks, levels = pd.factorize(primary, sort=True)
    ranks[ranks < 0] = len(levels)
    return order[_sort_pairs(ranks[order], np.arange(len(order)))]


def _sort_pairs(ranks: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `indices`, sorted by rank and then by value. Both are below 2³¹."""
    return np.sort(ranks << 32 | indices) & 0xFFFFFFFF


def _take_rows(column: np.ndarray, order: np.ndarray) -> Any:
    if (
        column.dtype != object
        or len(column) < _MIN_FACTORIZED_ROWS
        or not isinstance(column[0], str)
    ):
        return column[order]
    # Converting each distinct text once is several times faster than converting each row.
    codes, texts = pd.factorize(column)
    return pd.Index(texts).array.take(codes[order], allow_fill=True)


def _warn_if_draws_limit(columns: dict[str, np.ndarray], adjusted: np.ndarray) -> None:
    limited = columns["pvalue_is_bound"] & (adjusted > 0.05) & (columns["method"] != "saddlepoint")
    if limited.any():
        warnings.warn(
            f"No permutation reached {limited.sum():,} of the statistics, yet "
            f"{columns['n_resamples'].max():,} permutations are too few for them to survive "
            + Hint("correction. Use {method} or a larger {n_resamples}.", method="auto"),
            DataWarning,
            stacklevel=6,
        )
