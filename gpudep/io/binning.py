"""Discretises numeric columns at quantiles."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples, log


def bin_columns(table: pd.DataFrame, names: Iterable[str], bins: int) -> pd.DataFrame:
    """Replace the numeric columns in `names` by quantile bins, numbered from 1.

    Equal values share a bin. A column with at most `bins` distinct values is unchanged.
    """
    names = list(dict.fromkeys(names))
    numeric = table[names].select_dtypes("number")
    if not numeric.shape[1]:
        cells = table[names[0]].dropna().astype(str)
        non_numeric = cells[pd.to_numeric(cells, errors="coerce").isna()].unique()
        example = f", such as {format_examples(non_numeric[:1])}" if len(non_numeric) else ""
        raise InputError(
            f"Only numbers can be binned, but there is text in {format_examples(names)}{example}. "
            "Correct it, or name it as missing with --na-values."
        )
    to_bin = numeric.loc[:, numeric.nunique() > bins].astype(float)
    if not to_bin.shape[1]:
        return table
    # Midranks put a value that fills most of the column in a separate bin.
    groups = np.floor((to_bin.rank() - 0.5) / to_bin.count() * bins) + 1
    log.info(
        f"Cut {format_examples(to_bin, 8)} into {bins} groups at quantiles, from 1 (lowest) up."
    )
    return pd.concat([table.drop(columns=groups.columns), groups], axis=1)[table.columns]
