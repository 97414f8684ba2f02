"""Selects columns by name and rows by value."""

import difflib
import fnmatch
import re
from collections import Counter
from collections.abc import Container, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from gpudep.errors import InputError, format_examples, log
from gpudep.io.values import parse_numbers


def find_column(columns: Iterable[str], name: str, what: str = "column") -> str:
    """Return `name` or its only case-insensitive match. `what` is the noun in the error."""
    names = list(columns)
    if name in names:
        return name
    matches = [other for other in names if str(other).casefold() == name.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    raise InputError(f"There is no {what} {name!r}. {_format_suggestion(name, names, f'{what}s')}")


def match_columns(columns: Iterable[str], lists: Iterable[str]) -> list[str]:
    """Expand lists such as ``age,snp_*``, in which ``*`` is a wildcard, to column names."""
    lists = list(lists)
    known = dict.fromkeys(columns if lists else [])
    matches = []
    for name in (name for listed in lists for name in _split_list(listed, known)):
        if name in known:
            matches.append(name)
        elif "*" in name:
            pattern = re.sub(r"[?[]", r"[\g<0>]", name)
            matches += fnmatch.filter(known, pattern) or [find_column(known, name)]
        else:
            matches.append(find_column(known, name))
    return matches


def find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def check_roles(names: list[str]) -> None:
    if duplicates := find_duplicates(names):
        raise InputError(f"Column {duplicates[0]!r} is named twice. Give it one role.")


def check_unique_columns(path: object, names: Iterable[str]) -> None:
    if duplicates := find_duplicates(names):
        raise InputError(
            f"{path} has several columns named {format_examples(duplicates)}. Make the names "
            "unique, or add a header if the file has none."
        )


def _format_suggestion(name: str, choices: Iterable[object], what: str) -> str:
    listed = list(map(str, choices))
    query = name.casefold()
    close = difflib.get_close_matches(query, {choice.casefold() for choice in listed})
    similar = [choice for choice in listed if choice.casefold() in close]
    similar += [choice for choice in listed if query in choice.casefold() and choice not in similar]
    if similar and query:
        return f"Did you mean {format_examples(similar, 5)}?"
    return f"The {what} are {format_examples(listed, 12)}."


def select_rows(table: pd.DataFrame, conditions: Iterable[str]) -> pd.DataFrame:
    """Return the rows that satisfy every condition, ``COLUMN=A,B`` or ``COLUMN!=A,B``."""
    keep = compute_row_mask(table, conditions)
    return table if keep.all() else table[keep]


def compute_row_mask(table: pd.DataFrame, conditions: Iterable[str]) -> np.ndarray:
    """Return the mask of `select_rows`. A missing value satisfies no condition."""
    listed = [conditions] if isinstance(conditions, str) else list(conditions)
    if not listed:
        return np.ones(len(table), bool)
    keep = np.logical_and.reduce([evaluate_condition(table, condition) for condition in listed])
    if not keep.any():
        raise InputError(f"No row has {' and '.join(listed)}. Loosen --where.")
    log.info(f"Kept the {keep.sum():,} of {len(table):,} rows with {' and '.join(listed)}.")
    return keep


def parse_condition_column(condition: str) -> str:
    name, equals, _ = condition.partition("=")
    if not equals:
        raise InputError(f"Write --where as COLUMN=A,B or COLUMN!=A,B, not {condition!r}.")
    return name.removesuffix("!")


def evaluate_condition(table: pd.DataFrame, condition: str) -> np.ndarray:
    name, _, listed = condition.partition("=")
    column = table[find_column(table, parse_condition_column(condition))]
    codes, values = pd.factorize(column)
    labels = as_text(values)
    requested = [_find_value(column, labels, value) for value in _split_list(listed, set(labels))]
    is_listed = np.isin(codes, np.flatnonzero(np.isin(labels, requested)))
    return ~is_listed & (codes >= 0) if name.endswith("!") else is_listed


def _split_list(listed: str, known: Container[str]) -> list[str]:
    """Split at commas, except inside a known value such as "Ind,near rep"."""
    parts = listed.split(",")
    values = []
    while parts:
        joined = (n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in known)
        length = next(joined, 1)
        values.append(",".join(parts[:length]).strip())
        parts = parts[length:]
    return values


def _find_value(column: pd.Series, labels: list[str], value: str) -> str:
    if value in labels:
        return value
    query = value.casefold()
    if pd.api.types.is_any_real_numeric_dtype(column):
        query = as_text(parse_numbers(pa.array([value])))[0]
    matches = [label for label in labels if label.casefold() == query]
    if len(matches) == 1:
        return matches[0]
    hint = _format_suggestion(value, sorted(labels), "values")
    raise InputError(f"Column {column.name!r} has no value {value!r}. {hint}")


def as_text(values: Iterable[object]) -> list[str]:
    """Format values as stripped text: "3" for 3.0, and "" for a missing value."""
    return [_format_value(value) for value in values]


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if pd.isna(value) is True else str(value).removesuffix(".0")
