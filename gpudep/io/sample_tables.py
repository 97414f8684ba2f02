"""Reads the table that describes samples, from its own file or from a matrix's metadata."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from gpudep.errors import InputError
from gpudep.io import binary
from gpudep.io.columns import as_text, find_column
from gpudep.io.gct import read_gct_samples
from gpudep.io.geo import parse_geo_samples
from gpudep.io.header import RawTable
from gpudep.io.tables import read_raw_table, read_table
from gpudep.io.text import read_text
from gpudep.io.values import get_missing_markers, infer_column_types
from gpudep.runtime.file_names import FilePath, get_file_type

_TYPED_FORMATS = (*binary.PARQUET, ".h5ad", ".arff")
_IDENTIFIER_NAME = r"(?i)(.*[\W_])?id|row_name|(sample|patient|subject)([\W_]?(id|name))?"


def read_sample_table(
    path: FilePath,
    *,
    id_column: str | None = None,
    encoding: str = "auto",
    decimal: str | None = None,
    na_values: Collection[str] | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table as `read_table` does, or the sample metadata of a GCT 1.3 or GEO series file.

    Identifiers that look like decimals stay text, so that 7.1 and 7.10 differ. They are in
    `id_column`, or by default in a column named like ``id`` or ``sample``.
    """
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory. Name the table of samples with --samples.")
    metadata = None
    if get_file_type(path) == ".gct":
        metadata = read_gct_samples(path, encoding)
        na_values = na_values or [*get_missing_markers(None)[0], "na", "-666"]
    elif get_file_type(path) not in (*_TYPED_FORMATS, *binary.EXCEL):
        metadata = parse_geo_samples(path, read_text(path, encoding))
    if metadata:
        raw = RawTable(list(metadata), [pa.chunked_array([cells]) for cells in metadata.values()])
        typed = infer_column_types(path, raw, decimal=decimal, na_values=na_values, verbatim=[0])
        return pd.DataFrame(dict(zip(typed.names, typed.arrays, strict=True)))

    table = read_table(path, encoding=encoding, decimal=decimal, na_values=na_values, sheet=sheet)
    is_identifier = table.columns.str.fullmatch(_IDENTIFIER_NAME)
    names = [find_column(table, id_column)] if id_column else table.columns[is_identifier]
    decimals = [name for name in names if table[name].dtype.kind == "f"]
    if decimals and get_file_type(path) not in _TYPED_FORMATS:
        raw_table = read_raw_table(path, encoding, sheet)
        for name, column in zip(raw_table.names, raw_table.columns, strict=True):
            if (name := name or "row_name") in decimals and (table[name] % 1 > 0).any():
                text = pd.Series(as_text(column.to_pylist()[: len(table)]), dtype=object)
                table[name] = text.where(table[name].notna())
    return table
