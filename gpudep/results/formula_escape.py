"""Keeps text in CSV and TSV files from being evaluated as a spreadsheet formula.

The writer puts an apostrophe before such text, and the reader removes it.
"""

import re

import pandas as pd

# Signs alone, as in the labels "+" and "--", are no formula. Text that already starts with
# apostrophes gets one more, which makes the escape reversible.
FORMULA_START = r"'*(?:[=@\t\r]|[-+]+[^-+])"
_NEEDS_ESCAPE = re.compile(rf"(?![-+]\d*\.?\d+(?:[eE][-+]?\d+)?\Z){FORMULA_START}")


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its column names and text cells escaped. Numbers are unchanged."""
    escaped = table.rename(columns=_escape_value)
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            column = table.iloc[:, index]
            if any(_escape_value(value) is not value for value in column.unique()):
                escaped.isetitem(index, column.astype(object).map(_escape_value))
    return escaped


def _escape_value(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NEEDS_ESCAPE.match(value) else value
