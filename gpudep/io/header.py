"""Detects the header among the first rows of a table, and checks the row lengths."""

import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import dropwhile
from statistics import median_high
from typing import NamedTuple

import pyarrow as pa

from gpudep.errors import DataWarning, InputError, format_count, format_examples, log
from gpudep.runtime.file_names import FilePath

HEAD_ROWS = 100
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
_MISSING = re.compile(r"|[?.*]|<?#?n/?an?>?|null", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d+[.,]\d+")


class Row(NamedTuple):
    line: int
    fields: list[str]


class RawTable(NamedTuple):
    """Column names and untyped text columns. Unambiguous float columns may be parsed already."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    separator: str = ""


def count_fields(fields: Sequence[str]) -> int:
    """Return the number of fields up to the last non-empty one."""
    return next((i for i in range(len(fields), 0, -1) if fields[i - 1].strip()), 0)


def find_header(path: FilePath, head: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the column names and the data rows among the non-empty rows in `head`."""
    if len(head) < 2:
        raise InputError(f"{path} has no rows below a header.")
    width = median_high(count_fields(row.fields) for row in head[len(head) // 2 :])
    index = next((i for i in range(len(head) - 1) if _is_header(head, i, width)), 0)
    names = [name.strip() for name in head[index].fields]
    below = head[index + 1 :]
    if index:
        log.info(f"{path}: the header is on line {head[index].line}; skipped the lines above it.")
    if _is_missing_first_name(head[index], below, width):
        log.info(f"{path}: the header is one field short, so the first column holds row names.")
        names = ["", *names]
    if not below[0].fields[0].strip() and len(below) > 3 and _has_text_above_numbers(below):
        raise InputError(
            f"Line {below[0].line} of {path} has words above numbers, like units or a second "
            "header. Remove it, so that one row names the columns."
        )
    if sum(bool(_FRACTION.fullmatch(name)) for name in names) * 2 >= len(names):
        message = f"The column names of {path} are numbers ({format_examples(names)})."
        warnings.warn(f"{message} Is there a header?", DataWarning, stacklevel=2)
    return names, below


def _is_header(head: list[Row], index: int, width: int) -> bool:
    row = head[index]
    below = head[index + 1 :]
    if _has_hash(row) and _is_comment(head, index):
        return False
    if count_fields(row.fields) >= width or _is_missing_first_name(row, below, width):
        return True
    # Names may be missing. Rejecting such a header is safer than using the next row.
    precedes_data = below[0].line == row.line + 1 and count_fields(below[0].fields) >= width
    return (
        count_fields(row.fields) > 1
        and precedes_data
        and not _has_hash(row)
        and not _has_text_above_numbers(below)
    )


def _has_hash(row: Row) -> bool:
    return row.fields[0].startswith("#")


def _is_comment(head: list[Row], index: int) -> bool:
    """Return whether a # row is a comment. Headers (#id) and data (#1) also start with #."""
    row = head[index]
    below = head[index + 1 :]
    if _has_text_above_numbers(below):
        return True
    if _has_hash(below[0]):
        after_hashes = list(dropwhile(_has_hash, below))
        return not (_has_leading_data(below) and _has_leading_data(after_hashes or below))
    # cBioPortal writes several rows of column metadata above the header.
    continues_metadata = index > 0 and count_fields(head[index - 1].fields) == count_fields(
        row.fields
    )
    return continues_metadata and not _has_leading_data(below)


def _has_leading_data(rows: list[Row]) -> bool:
    """Return whether a later field of the first row is a number or recurs in its column."""
    return any(
        _NUMBER.fullmatch(field.strip())
        or any(row.fields[index : index + 1] == [field] for row in rows[1:])
        for index, field in enumerate(rows[0].fields[1:200], 1)
        if field.strip()
    )


def _is_missing_first_name(row: Row, below: list[Row], width: int) -> bool:
    """R writes no name above its row names. A title can have that many fields by chance."""
    return (
        count_fields(row.fields) == width - 1
        and len(row.fields) < len(below[0].fields)
        and len({other.fields[0] for other in below}) == len(below)
        and not _has_text_above_numbers(below)
        # A lone field above text is a title, as R would have numbers there.
        and (width > 2 or any(_NUMBER.fullmatch(field.strip()) for field in below[0].fields))
    )


def _has_text_above_numbers(rows: list[Row]) -> bool:
    """Return whether the first row has no number, but text in an otherwise numeric column."""
    first, *others = (
        {i for i, field in enumerate(row.fields[:200]) if _NUMBER.fullmatch(field.strip())}
        for row in rows[:4]
    )
    filled = {
        i for i, field in enumerate(rows[0].fields[:200]) if not _MISSING.fullmatch(field.strip())
    }
    return not first and bool(others) and bool(filled.intersection(*others))


def parse_rows(path: FilePath, rows: list[Row]) -> RawTable:
    names, head = find_header(path, rows[:HEAD_ROWS])
    return build_raw_table(path, names, rows[rows.index(head[0]) :])


def build_raw_table(path: FilePath, names: list[str], rows: Iterable[Row]) -> RawTable:
    """Transpose `rows`, and reject ragged ones. Trailing empty fields are ignored."""
    width = count_fields(names)
    data_rows = []
    for line, fields in rows:
        if len(fields) < width or count_fields(fields) > width:
            raise InputError(
                f"Line {line} of {path} has {format_count(count_fields(fields), 'field')} "
                f"({format_examples(fields)}), but the header has {width} "
                f"({format_examples(names[:width])}). Quote values that contain the separator, "
                "and write one field for each name."
            )
        data_rows.append(fields[:width])
    if not data_rows:
        raise InputError(f"{path} has no rows below a header.")
    columns = [pa.chunked_array([column], pa.string()) for column in zip(*data_rows, strict=True)]
    return RawTable(names[:width], columns)
