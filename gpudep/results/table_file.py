"""Writes a table of results in the format that the file's name asks for."""

import json
import math
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpudep import limits
from gpudep.errors import InputError
from gpudep.results.formula_escape import escape_formulas
from gpudep.runtime.atomic_file import check_writable, replace_atomically
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped

_EXCEL_CELL_LENGTH = 32_767


def write_table(frame: pd.DataFrame, path: FilePath) -> None:
    """Write a table, whole or not at all.

    Parameters
    ----------
    frame : DataFrame
        An index of labels becomes the first column. Parquet and JSON also keep ``attrs``.
    path : path
        Ends in .csv, .tsv or .txt (each may add .gz), .xlsx, .parquet or .json.
    """
    check_table_path(path)
    table = index_as_column(frame).rename(columns=str)
    table.attrs = _to_json_value(frame.attrs)
    with replace_atomically(path) as temporary:
        _WRITERS[get_file_type(path)](table, temporary)


def index_as_column(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index):
        return frame.reset_index(drop=True)
    if frame.index.names == [None] or frame.index.name in frame.columns:
        frame = frame.rename_axis("row_name")
    return frame.reset_index(allow_duplicates=True)


def check_table_path(path: FilePath) -> None:
    """Refuse a name that `write_table` cannot serve, before any long work is done for it."""
    check_writable(path)
    writer = _WRITERS.get(get_file_type(path))
    if writer is None or (is_gzipped(path) and writer is not _write_text):
        raise InputError(
            f"Cannot tell the format of {path}. End its name in .csv, .tsv or .txt (each may add "
            ".gz), .xlsx, .parquet or .json."
        )
    if writer is _write_excel and not find_spec("openpyxl"):
        raise InputError(f"Writing {path} needs openpyxl: install gpudep[omics].")


def _to_json_value(value: Any) -> Any:
    """Convert to JSON types, with None for a missing value and text for an infinity."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if pd.isna(value) is True:
        return None
    is_native = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_native else str(value)


def _list_rows(table: pd.DataFrame) -> list[list[Any]]:
    return [_to_json_value(row) for row in table.itertuples(index=False, name=None)]


def _write_text(table: pd.DataFrame, path: Path) -> None:
    separator = "," if get_file_type(path) == ".csv" else "\t"
    compression = {"method": "gzip", "compresslevel": 4, "mtime": 0} if is_gzipped(path) else None
    table = escape_formulas(table)
    table.to_csv(path, sep=separator, index=False, lineterminator="\n", compression=compression)


def _write_json(table: pd.DataFrame, path: Path) -> None:
    # DataFrame.to_json rounds small p-values.
    rows = [dict(zip(table.columns, row, strict=True)) for row in _list_rows(table)]
    text = json.dumps({"attrs": table.attrs, "rows": rows}, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    try:
        table.to_parquet(path, index=False)
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"Parquet cannot hold this table ({error}). Write CSV.") from error


def _write_excel(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    limits.EXCEL_ROWS.check(len(table))
    limits.EXCEL_COLUMNS.check(table.shape[1])
    rows = [list(table.columns), *_list_rows(table)]
    for text in (value for row in rows for value in row if isinstance(value, str)):
        if len(text) > _EXCEL_CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(f"An Excel cell cannot hold {text[:40]!r}. Write CSV or Parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "B2"

    def make_text_cell(text: str) -> WriteOnlyCell:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Otherwise "=1+1" would be a formula.
        return cell

    for row in rows:
        sheet.append([make_text_cell(value) if isinstance(value, str) else value for value in row])
    book.save(path)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".txt": _write_text,
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
    ".json": _write_json,
}
