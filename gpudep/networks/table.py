"""The user's table."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError, format_examples
from gpudep.inputs.frames import as_frame


def as_table(data: Any) -> pd.DataFrame:
    table = as_frame(data, "data")
    if len(table) < 2 or table.shape[1] < 2:
        raise InputError(
            f"The table has {len(table)} rows and {table.shape[1]} columns. It needs at least two "
            "of each, with samples in rows."
        )
    limits.NETWORK_VARIABLES.check(table.shape[1])
    name_counts = Counter(map(str, table.columns.tolist()))
    if repeated := [name for name, count in name_counts.items() if count > 1]:
        raise InputError(f"Several columns are called {format_examples(repeated)}. Rename them.")
    return table


def sort_columns(table: pd.DataFrame) -> pd.DataFrame:
    names = table.columns.tolist()
    keys = names if table.columns.dtype.kind in "iu" else list(map(str, names))
    return table.take(np.argsort(keys), axis=1)


def to_float_rows(table: pd.DataFrame) -> np.ndarray:
    """Return the columns as the rows of a float array."""
    if len(text := table.columns[~_has_kind(table, "biuf")]):
        raise InputError(
            f"Correlations need numbers, which {format_examples(text)} do not hold.",
            hint=Hint(
                "Drop those columns, or use {measure} for a mixed table.", measure="adaptive"
            ),
        )
    return np.ascontiguousarray(table.to_numpy(float, na_value=np.nan).T)


def _has_kind(table: pd.DataFrame, kinds: str) -> np.ndarray:
    return np.array([dtype.kind in kinds for dtype in table.dtypes], bool)
