"""Reads one sheet of an Excel workbook as text."""

import unicodedata
import warnings
from datetime import datetime, time
from io import BytesIO
from typing import Any

from gpudep.errors import Hint, InputError, format_count, format_examples, log
from gpudep.io.binary import translate_read_errors
from gpudep.io.header import HEAD_ROWS, RawTable, Row, build_raw_table, count_fields, find_header
from gpudep.io.text import read_bytes
from gpudep.runtime.file_names import FilePath

_FORMAT_NAME = "an .xlsx workbook (save other formats as .xlsx or CSV)"


def split_excel(path: FilePath, sheet: str | None) -> RawTable:
    """Read `sheet`, or the first sheet with several columns: notes often precede the data."""
    merged_ranges = []
    with translate_read_errors(path, _FORMAT_NAME), warnings.catch_warnings(action="ignore"):
        from openpyxl import load_workbook

        data = read_bytes(path)
        workbook = load_workbook(BytesIO(data), read_only=True, data_only=True)
        worksheet, cells = _select_worksheet(path, workbook, sheet)
        width = max(map(count_fields, cells), default=0)
        # Merged cells and formulas without values read as empty. Telling them from missing values
        # takes the full parser, which is slower.
        if any(len(row) != width or "" in row for row in cells):
            source = load_workbook(BytesIO(data))[worksheet.title]
            _check_formula_values(path, source, worksheet)
            merged_ranges = list(source.merged_cells.ranges)
    cells = [(row + [""] * width)[:width] for row in cells]
    rows = [Row(line, fields) for line, fields in enumerate(cells, 1) if count_fields(fields)]
    names, head = find_header(path, rows[:HEAD_ROWS])
    for merged_range in merged_ranges:
        if merged_range.min_row >= head[0].line:
            _fill_merged_range(cells, merged_range)
    return build_raw_table(path, names, rows[rows.index(head[0]) :])


def _select_worksheet(
    path: FilePath, workbook: Any, sheet: str | None
) -> tuple[Any, list[list[str]]]:
    """Return the worksheet and the text of its cells."""
    worksheets = {worksheet.title: worksheet for worksheet in workbook.worksheets}
    if sheet is not None and sheet not in worksheets:
        raise InputError(f"{path} has no sheet {sheet!r}, only {format_examples(worksheets, 8)}.")
    visible = [name for name in worksheets if worksheets[name].sheet_state == "visible"]
    for name in visible if sheet is None else [sheet]:
        worksheets[name].reset_dimensions()  # Some programs record wrong ones, which cut rows.
        cells = [list(map(_format_cell, row)) for row in worksheets[name].values]
        if any(count_fields(row) > 1 for row in cells):
            break
    if sheet is None and len(worksheets) > 1:
        note = f"{path}: read sheet {name!r} of {format_examples(worksheets, 8)}; "
        log.info(note + Hint("{sheet} selects another."))
    return worksheets[name], cells


def _check_formula_values(path: FilePath, source: Any, values: Any) -> None:
    """`source` holds the formulas of a worksheet, and `values` their saved results."""
    if not any(cell.data_type == "f" for row in source.rows for cell in row):
        return
    # A formula whose saved result is the empty string has the type "str".
    unevaluated = [
        cell.coordinate
        for source_row, value_row in zip(source.rows, values.rows, strict=False)
        for cell, result in zip(source_row, value_row, strict=False)
        if cell.data_type == "f" and result.value is None and result.data_type == "n"
    ]
    if unevaluated:
        raise InputError(
            f"{path} has {format_count(len(unevaluated), 'formula')} saved without values, in "
            f"cells {format_examples(unevaluated)}. Open and save it in a spreadsheet program."
        )


def _fill_merged_range(cells: list[list[str]], merged_range: Any) -> None:
    """Copy the value to each cell. Text across columns from column A is a note, and stays there."""
    start = merged_range.min_col - 1
    stop = merged_range.max_col if start else 1
    rows = cells[merged_range.min_row - 1 : merged_range.max_row]
    for row in rows:
        row[start:stop] = rows[0][start : start + 1] * len(row[start:stop])


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else unicodedata.normalize("NFC", str(value))
