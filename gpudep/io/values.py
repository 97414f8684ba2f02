"""Infers the types of text columns, and parses their numbers and missing values.

Each distinct token is parsed once, so a cell costs one hash and one lookup.
"""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpudep.errors import Hint, InputError, check_choice, format_examples, log
from gpudep.io.header import RawTable
from gpudep.runtime.file_names import FilePath

# "None", "none", "unknown" and "-" are left out on purpose: people use them as answers.
_MISSING_IN_TCGA = (
    "[Not Available]",
    "[Not Applicable]",
    "[Not Evaluated]",
    "[Not Reported]",
    "[Unknown]",
    "[Discrepancy]",
    "[Pending]",
    "'--",
)
MISSING = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "?", *_MISSING_IN_TCGA)
MISSING_AMONG_NUMBERS = ("na", "n/a", "null", "NAN", ".", "#DIV/0!", "#NUM!", "#VALUE!")

_SPACES = "[ \u202f'’]"


class TypedColumns(NamedTuple):
    """Named arrays of int64, of float64 with NaN, or of strings with None."""

    names: list[str]
    arrays: list[np.ndarray]


class _Kind(IntEnum):
    """Bit flags of a token. A column has the union of the flags of its cells."""

    NUMBER = 1
    NOT_WITH_POINT = 2
    NOT_WITH_COMMA = 4
    AMBIGUOUS = 8
    NOT_INTEGER = 16
    IDENTIFIER = 32
    FILLED = 64
    COMMA = 128


_DECISIVE = _Kind.NOT_WITH_POINT | _Kind.NOT_WITH_COMMA | _Kind.IDENTIFIER


def get_missing_markers(na_values: Collection[str] | None) -> tuple[list[str], list[str]]:
    """Return the markers for any column, and those for numeric columns."""
    if na_values is None:
        return [*MISSING], [*MISSING, *MISSING_AMONG_NUMBERS]
    markers = ["", *([na_values] if isinstance(na_values, str) else map(str, na_values))]
    # Programs write the code -9 as -9.0 in a column that also has missing values or decimals.
    integers = [code for code in markers if code.removeprefix("-").isdecimal()]
    with_zeros = [f"{code}.{'0' * digits}" for code in integers for digits in range(1, 9)]
    return markers, markers + with_zeros


def get_float_na_values(decimal: str | None, na_values: Collection[str] | None) -> list[str] | None:
    """Return the markers with which `split_text` may parse floats, or None if it may not."""
    return None if decimal == "," else get_missing_markers(na_values)[1]


def infer_column_types(
    path: FilePath,
    table: RawTable,
    *,
    decimal: str | None = None,
    na_values: Collection[str] | None = None,
    nominal: Collection[int] = (),
    verbatim: Collection[int] = (),
) -> TypedColumns:
    """Parse each column. `nominal` ones stay text, and `verbatim` ones also keep markers."""
    check_choice("decimal", decimal, [None, ".", ","])
    names = table.names
    indices = [i for i, column in enumerate(table.columns) if column.type == pa.string()]
    tokens, codes = _encode_tokens([table.columns[i] for i in indices])
    text = tokens.to_numpy(zero_copy_only=False)
    is_missing, is_nan = (_is_in(tokens, listed) for listed in get_missing_markers(na_values))
    parsed = {mark: parse_numbers(tokens, mark) for mark in ".,"}
    token_kinds = _classify_tokens(tokens, parsed, is_nan)
    kinds = np.bitwise_or.reduce(token_kinds[codes], axis=1)
    kinds[[i in nominal or i in verbatim for i in indices]] |= np.uint8(_Kind.IDENTIFIER)
    _check_no_repeated_header(path, table, indices, text, codes)

    # Columns were parsed as floats only where their decimal point was certain.
    decimal = decimal or (
        _find_decimal(kinds, table.separator) if len(indices) == len(names) else "."
    )
    if decimal is None:
        column = np.flatnonzero(_is_ambiguous(kinds))[0]
        value = next(text[c] for c in codes[column] if token_kinds[c] & _Kind.AMBIGUOUS)
        raise InputError(
            f"{value!r} in column {names[indices[column]]!r} of {path} has an ambiguous separator.",
            hint=Hint("Name the decimal mark: {decimal}", decimal=".")
            + Hint(" or {decimal}", decimal=","),
        )
    if decimal == "," and _has_kind(kinds, _Kind.NUMBER).any():
        log.info(f"{path}: read numbers with a decimal comma.")

    unreadable = _Kind.NOT_WITH_POINT if decimal == "." else _Kind.NOT_WITH_COMMA
    is_numeric = _has_kind(kinds, _Kind.NUMBER) & ~_has_kind(kinds, unreadable | _Kind.IDENTIFIER)
    if others := [names[indices[i]] for i in np.flatnonzero(kinds & _DECISIVE == unreadable)]:
        log.info(f"{path}: {format_examples(others)} stay text: the decimal mark is {decimal!r}.")
    floats = np.where(is_nan, np.nan, parsed[decimal])
    integers = np.where(_has_kind(token_kinds, _Kind.NOT_INTEGER | _Kind.IDENTIFIER), 0, floats)
    integers = integers.astype(np.int64)
    labels = np.where(is_missing, None, text)
    arrays = {
        i: cells.to_numpy() for i, cells in enumerate(table.columns) if cells.type != pa.string()
    }
    missing_counts = {i: int(np.count_nonzero(np.isnan(array))) for i, array in arrays.items()}
    is_used_marker = np.zeros(len(text), bool)
    for i, cells, kind, numeric in zip(indices, codes, kinds.tolist(), is_numeric, strict=True):
        if not names[i] and not kind & _Kind.FILLED:
            continue
        if i in verbatim:
            arrays[i] = text[cells]
        elif numeric and not kind & _Kind.NOT_INTEGER:
            arrays[i] = integers[cells]
        else:
            arrays[i] = (floats if numeric else labels)[cells]
            missing = cells[(is_nan if numeric else is_missing)[cells]]
            missing_counts[i] = len(missing)
            is_used_marker[missing] = True
    _log_missing_values(path, names, missing_counts, set(text[is_used_marker]))
    return _attach_names(path, names, arrays)


def _encode_tokens(columns: list[pa.ChunkedArray]) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct tokens, and their codes as columns by rows."""
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    encoded = cells.dictionary_encode().chunks
    codes = pa.concat_arrays([chunk.indices for chunk in encoded]).to_numpy()
    tokens = pc.replace_substring(encoded[-1].dictionary, "\u00a0", " ")  # No-break space
    return pc.utf8_trim_whitespace(tokens), codes.reshape(len(columns), -1)


def _is_in(tokens: pa.Array, listed: list[str]) -> np.ndarray:
    return pc.is_in(tokens, pa.array(listed)).to_numpy(zero_copy_only=False)


def _match_pattern(tokens: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(tokens, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def parse_numbers(tokens: pa.Array, decimal: str = ".") -> np.ndarray:
    """Parse each token with the `decimal` mark. Other text becomes NaN."""
    grouping = f"(?:[{',' if decimal == '.' else '.'}]|{_SPACES})"
    integers = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)"
    finite = rf"(?:{integers}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d{{1,3}})?"
    is_number = _match_pattern(tokens, f"[-+−]?(?:{finite}|(?i:inf|infinity))")
    normalized = pc.replace_substring_regex(tokens.filter(is_number), grouping, "")
    normalized = pc.replace_substring(pc.replace_substring(normalized, decimal, "."), "−", "-")
    numbers = np.full(len(tokens), np.nan)
    numbers[is_number] = normalized.cast(pa.float64()).to_numpy()
    return numbers


def _classify_tokens(
    tokens: pa.Array, parsed: dict[str, np.ndarray], is_nan: np.ndarray
) -> np.ndarray:
    with_point, with_comma = (~np.isnan(parsed[mark]) & ~is_nan for mark in ".,")
    masks = {
        _Kind.NUMBER: with_point | with_comma,
        _Kind.NOT_WITH_POINT: ~with_point & ~is_nan,
        _Kind.NOT_WITH_COMMA: ~with_comma & ~is_nan,
        _Kind.AMBIGUOUS: with_point & with_comma & (parsed["."] != parsed[","]),
        _Kind.NOT_INTEGER: ~_match_pattern(tokens, r"[-+]?\d+") | is_nan,
        # As numbers, these would lose their leading zeros or their last digits.
        _Kind.IDENTIFIER: _match_pattern(tokens, r"0\d+|[-+]?\d{16,}"),
        _Kind.FILLED: ~_is_in(tokens, [""]),
        _Kind.COMMA: _match_pattern(tokens, ".*,.*"),
    }
    return np.bitwise_or.reduce([where * np.uint8(kind) for kind, where in masks.items()])


def _has_kind(kinds: np.ndarray, any_of: int) -> np.ndarray:
    return (kinds & any_of).astype(bool)


def _is_ambiguous(kinds: np.ndarray) -> np.ndarray:
    return ~_has_kind(kinds, _DECISIVE) & _has_kind(kinds, _Kind.AMBIGUOUS)


def _find_decimal(kinds: np.ndarray, separator: str) -> str | None:
    """Return the mark that most columns require, or None if it is ambiguous."""
    needs = kinds & _DECISIVE
    points = (needs == _Kind.NOT_WITH_COMMA).sum()
    commas = (needs == _Kind.NOT_WITH_POINT).sum()
    if points or commas:
        return "," if commas > points or (commas == points and separator == ";") else "."
    is_ambiguous = _is_ambiguous(kinds)
    # 1.234 is ambiguous only between semicolons or beside a value with a comma.
    if separator != ";":
        is_ambiguous &= _has_kind(kinds, _Kind.COMMA)
    return None if is_ambiguous.any() else "."


def _check_no_repeated_header(
    path: FilePath, table: RawTable, indices: list[int], text: np.ndarray, codes: np.ndarray
) -> None:
    names = [table.names[i] for i in indices]
    if len(names) < max(2, len(table.names)) or len(set(names)) < len(names):
        return
    rows = np.flatnonzero((text == names[0])[codes[0]] & (text == names[-1])[codes[-1]])
    rows = rows[(names == text[codes[:, rows]].T).all(axis=1)]
    # In columns A and B of the labels A and B, such a row is data.
    if len(rows) and ((codes == codes[:, rows[:1]]).sum(axis=1) == len(rows)).any():
        raise InputError(
            f"Row {rows[0] + 1} of {path} repeats its header. Remove that row, "
            "or add a header if the file has none."
        )


def _log_missing_values(
    path: FilePath, names: list[str], missing_counts: dict[int, int], markers: set[str]
) -> None:
    if total := sum(missing_counts.values()):
        written = f" (written {format_examples(sorted(markers), 8)})" if any(markers) else ""
        where = format_examples(names[i] for i in sorted(missing_counts) if missing_counts[i])
        log.info(f"{path}: {total:,} missing values{written} in columns {where}.")


def _attach_names(path: FilePath, names: list[str], arrays: dict[int, np.ndarray]) -> TypedColumns:
    """Return the columns in order. Only the first, of row names, may lack a name."""
    kept = sorted(arrays)
    if unnamed := [i for i in kept[1:] if not names[i]]:
        raise InputError(
            f"Column {unnamed[0] + 1} of {path} has values but no name. "
            "Name it in the header, or remove it."
        )
    return TypedColumns([names[i] or "row_name" for i in kept], [arrays[i] for i in kept])
