"""The numbering, filters and result table that the screens of all pairs share."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError
from gpudep.results.outcome import Columns, Outcome
from gpudep.results.screen_table import make_screen_table


def list_pairs(chunk: slice) -> np.ndarray:
    """Return the pairs numbered by `chunk`. Pair number j (j - 1) / 2 + i is (i, j), with i < j."""
    number = np.arange(chunk.start, chunk.stop)
    second = ((1 + np.sqrt(8 * number + 1)) // 2).astype(np.int64)
    return np.column_stack([number - second * (second - 1) // 2, second])


def check_filters(minimum: Any, level: Any) -> None:
    if minimum is not None and not (isinstance(minimum, Real) and np.isfinite(float(minimum))):
        raise InputError(f"must be a number, not {minimum!r}.", parameter="min_statistic")
    if level is not None and not (isinstance(level, Real) and 0 < float(level) <= 1):
        raise InputError(f"must be above 0 and at most 1, not {level!r}.", parameter="max_pvalue")


def select_significant(max_pvalue: float, columns: Columns) -> Columns:
    return {name: column[columns["pvalue"] <= max_pvalue] for name, column in columns.items()}


def make_pair_table(names: pd.Index, outcome: Outcome) -> pd.DataFrame:
    pairs = outcome.columns["pair"]
    dropped_count = len(names) * (len(names) - 1) // 2 - len(pairs)
    index = pd.RangeIndex(len(pairs))
    table = make_screen_table(outcome, index, outcome.columns["statistic"], None, dropped_count)
    for position, name in enumerate("xy"):
        table.insert(position, name, names[pairs[table.index, position]])
    return table.reset_index(drop=True)
