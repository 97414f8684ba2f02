"""The columns of the user's data, as a model fits and scores them."""

import re
from collections import defaultdict
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.networks.distributions.table import Column
from gpudep.networks.formats.names import format_level
from gpudep.networks.kinds import Kind, holds_numbers, to_numbers


def select_columns(data: pd.DataFrame, nodes: list[str]) -> dict[str, pd.Series]:
    data = pd.DataFrame(data)
    if absent := [node for node in nodes if node not in data.columns]:
        raise InputError(
            f"The data has no column {format_examples(absent)}. It needs one for each node of the "
            "network."
        )
    if repeated := [node for node in nodes if data[node].ndim > 1]:
        raise InputError(f"Several columns are called {format_examples(repeated)}. Rename them.")
    if data.empty:
        raise InputError("The data has no rows.")
    return {node: data[node] for node in nodes}


def encode_column(column: pd.Series, kind: Kind) -> Column:
    """Return floats if `kind` is numeric, or else a Categorical, ordered if it is ordinal."""
    if kind == Kind.NUMERIC and column.nunique() > 1:
        return encode_as_numbers(column)
    if isinstance(column.dtype, pd.ArrowDtype):  # pandas 2 cannot convert Arrow's dictionaries.
        column = pd.Series(column.to_numpy(object, na_value=None), name=column.name)
    encoded = pd.Categorical(column.astype(float) if column.dtype == np.float16 else column)
    if encoded.categories.empty:
        raise InputError(f"Column {column.name!r} has no values. Leave it out of the network.")
    return encoded.as_ordered() if kind == Kind.ORDINAL else encoded.as_unordered()


def encode_as_numbers(column: pd.Series) -> np.ndarray:
    if not holds_numbers(column):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        if len(text := column[numbers.isna() & column.notna()].unique()):
            raise InputError(
                f"Column {column.name!r} holds {format_examples(text)}, but its node is numeric.",
                hint="Recode those values or drop their rows.",
            )
        column = numbers
    values = to_numbers(column)
    if np.isinf(values).any():
        raise InputError(f"Column {column.name!r} has infinite values. Mark them as missing.")
    return values


def encode_as_levels(column: pd.Series, levels: tuple[Any, ...]) -> pd.Categorical:
    codes, values = pd.factorize(column)
    # pandas reads TRUE, True and true alike, so a boolean matches any of them.
    normalize = str.lower if pd.api.types.infer_dtype(values) == "boolean" else str
    # A reader turns the text 1.0 into a number, which then stands for any level of that value.
    is_numeric = values.dtype.kind in "iuf"
    by_text = {normalize(format_level(level)): [code] for code, level in enumerate(levels)}
    by_number = defaultdict(list)
    for code, level in enumerate(levels):
        by_number[parse_number(format_level(level))].append(code)
    texts = [normalize(format_level(value)) for value in values]
    matches = [
        (None if is_numeric else by_text.get(text)) or by_number[parse_number(text)]
        for text in texts
    ]
    if unknown := [text for text, match in zip(texts, matches, strict=True) if not match]:
        raise InputError(
            f"Column {column.name!r} holds {format_examples(unknown)}, but the network knows only "
            f"{format_examples(levels, 6)}. Recode those values or drop their rows."
        )
    if ambiguous := [levels[code] for match in matches if len(match) > 1 for code in match]:
        raise InputError(
            f"Column {column.name!r} holds numbers, which cannot distinguish the levels "
            f"{format_examples(ambiguous)}. Rename those levels, or pass the column as text."
        )
    recoded = np.array([*(match[0] for match in matches), -1])
    return pd.Categorical.from_codes(recoded[codes], levels)


def parse_number(text: str) -> Decimal | str:
    """Return the exact value of a decimal numeral, or other text unchanged."""
    is_numeral = re.fullmatch(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?", text)
    return Decimal(text) if is_numeral else text
