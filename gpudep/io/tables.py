"""Reads a table of observations from a file of any supported format."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from gpudep.errors import log
from gpudep.io import binary
from gpudep.io.arff import split_arff
from gpudep.io.columns import check_unique_columns
from gpudep.io.delimited import split_text
from gpudep.io.excel import split_excel
from gpudep.io.geo import extract_geo_table
from gpudep.io.header import RawTable
from gpudep.io.plink_samples import decode_table
from gpudep.io.tab import split_tab
from gpudep.io.text import read_text
from gpudep.io.values import (
    TypedColumns,
    get_float_na_values,
    get_missing_markers,
    infer_column_types,
)
from gpudep.runtime.file_names import FilePath, get_file_type

BINARY_FORMATS = (*binary.EXCEL, *binary.PARQUET, ".h5ad")


def read_table(
    path: FilePath,
    *,
    encoding: str = "auto",
    decimal: str | None = None,
    na_values: Collection[str] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table with one row for each observation.

    Parameters
    ----------
    path : path
        Excel (.xlsx), Parquet, ARFF, Borgelt's .tab or h5ad (its ``obs``). Any other extension
        means delimited text, with separator and header detected. Text may be gzipped (.gz).
    encoding : str
        The encoding of a text file. ``"auto"`` reads UTF-8, UTF-16 and Windows-1252.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if the numbers are ambiguous.
    na_values : collection of str, optional
        The markers of a missing value besides an empty field. They replace the default
        ``NA``, ``NaN``, ``?`` and the like.
    sheet : str, optional
        The sheet of a workbook; by default the first that has several columns.

    Returns
    -------
    DataFrame
        Rows are numbered, and row names become the first column. A column of numbers is int64 or
        float64. One with other text, or with leading zeros, keeps its text.
    """
    if get_file_type(path) in binary.PARQUET:
        table = binary.read_parquet(path).rename(columns=str)
    elif get_file_type(path) == ".h5ad":
        table = binary.read_h5ad_obs(path, get_missing_markers(na_values)[0])
    else:
        table = _build_frame(read_columns(path, encoding, decimal, na_values, sheet))
    check_unique_columns(path, table.columns)
    return decode_table(path, table) if na_values is None else table


def read_columns(
    path: FilePath,
    encoding: str,
    decimal: str | None,
    na_values: Collection[str] | None,
    sheet: str | None,
    verbatim: Collection[int] = (),
) -> TypedColumns:
    """Read the typed columns of a text file or a workbook."""
    if get_file_type(path) == ".arff":
        na_values = na_values or []
        markers, _ = get_missing_markers(na_values)
        table, numeric = split_arff(path, read_text(path, encoding), markers)
        nominal = set(range(len(table.names))) - numeric
        return infer_column_types(path, table, decimal=".", na_values=na_values, nominal=nominal)
    if get_file_type(path) == ".tab" and na_values is None:
        na_values = ["?", "*", "NA"]
    table = read_raw_table(path, encoding, sheet, get_float_na_values(decimal, na_values))
    columns = infer_column_types(
        path, table, decimal=decimal, na_values=na_values, verbatim=verbatim
    )
    return _drop_totals_row(path, columns)


def _drop_totals_row(path: FilePath, columns: TypedColumns) -> TypedColumns:
    """Drop a last row that is labelled as a total and equals the column sums."""
    names, arrays = columns
    label = str(arrays[0][-1])
    if len(arrays[0]) < 3 or not re.fullmatch(r"(grand )?(totals?|sum):?", label, re.IGNORECASE):
        return columns
    numbers = (array for array in arrays if array.dtype != object and array[-1] != 0)
    if not any(np.isclose(np.nansum(array[:-1]), array[-1], rtol=1e-3) for array in numbers):
        return columns
    log.info(f"{path}: left out the last row, {label!r}, which sums the others.")
    return TypedColumns(names, [array[:-1] for array in arrays])


def read_raw_table(
    path: FilePath,
    encoding: str,
    sheet: str | None = None,
    float_na_values: Collection[str] | None = None,
) -> RawTable:
    if get_file_type(path) in binary.EXCEL:
        return split_excel(path, sheet)
    if get_file_type(path) == ".tab":
        return split_tab(path, read_text(path, encoding))
    return split_text(path, extract_geo_table(path, read_text(path, encoding)), float_na_values)


def _build_frame(columns: TypedColumns) -> pd.DataFrame:
    # One block for each type: an array for each of 10^5 columns would make every step slow.
    blocks = []
    for dtype in dict.fromkeys(array.dtype for array in columns.arrays):
        indices = [i for i, array in enumerate(columns.arrays) if array.dtype == dtype]
        block = np.array([columns.arrays[i] for i in indices])
        blocks.append(pd.DataFrame(block.T, columns=indices, dtype=dtype, copy=False))
    table = pd.concat(blocks, axis=1).sort_index(axis=1)
    table.columns = pd.Index(columns.names)
    return table
