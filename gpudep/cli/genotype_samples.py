"""Reads the --samples table of genotypes, and chooses the identifiers that match it."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gpudep.cli.reading import ReadOptions
from gpudep.io.columns import as_text, select_rows
from gpudep.io.header import Row, build_raw_table
from gpudep.io.plink_samples import (
    FAM_COLUMNS,
    decode_sex,
    get_key_columns,
    make_phenotype_names,
    mask_minus_nine,
)
from gpudep.io.tables import BINARY_FORMATS, read_table
from gpudep.io.text import iterate_lines, read_text
from gpudep.io.values import infer_column_types
from gpudep.runtime.file_names import get_file_type

_PAIR_COLUMN = "FID IID"


class SampleTable(NamedTuple):
    table: pd.DataFrame
    id_column: str | None
    sample_ids: list[str] | None  # Of the genotypes, in the form that id_column has.


def read_genotype_samples(
    path: Path, keys: pd.DataFrame, id_column: str | None, reading: ReadOptions
) -> SampleTable:
    """`keys` holds the FID and IID, or the only identifier, of each genotyped sample."""
    pairs = _join_keys(keys)
    table = _read_headerless(path, set(pairs), keys.shape[1], reading)
    if table is None:
        table = read_table(path, **reading.get_keywords(path))
    key_columns = get_key_columns(table.columns)
    if not reading.na_values:
        table = mask_minus_nine(path, table)
    table = select_rows(table, reading.where or [])
    if id_column or not key_columns:
        return SampleTable(table, id_column, None)
    if len(key_columns) == 2:
        # PLINK names the samples of a VCF file FID_IID.
        listed = _join_keys(table[key_columns], " " if keys.shape[1] == 2 else "_")
        if set(pairs) & set(listed):
            return SampleTable(table.assign(**{_PAIR_COLUMN: listed}), _PAIR_COLUMN, pairs)
    return SampleTable(table, key_columns[-1], as_text(keys.iloc[:, -1]))


def _join_keys(keys: pd.DataFrame, separator: str = " ") -> list[str]:
    return list(map(separator.join, zip(*(as_text(keys[name]) for name in keys), strict=True)))


def _read_headerless(
    path: Path, pairs: set[str], key_count: int, reading: ReadOptions
) -> pd.DataFrame | None:
    """Return the table if its first line starts with the FID and IID of one of the `pairs`."""
    if get_file_type(path) in BINARY_FORMATS:
        return None
    options = reading.get_keywords(path)
    lines = iterate_lines(read_text(path, options["encoding"]), comment="##")
    rows = [Row(number, line.split()) for number, line in lines]
    leading = rows[0].fields[:2] if rows else []
    candidates = [" ".join(leading)] if key_count == 2 else ["_".join(leading), *leading[1:]]
    if len(leading) < 2 or pairs.isdisjoint(candidates):
        return None
    names = ["FID", "IID", *(FAM_COLUMNS[2:] if get_file_type(path) == ".fam" else [])]
    names += make_phenotype_names(len(rows[0].fields) - len(names))
    sheet = build_raw_table(path, names, rows)
    columns = infer_column_types(path, sheet, na_values=options["na_values"], verbatim=[0, 1])
    table = pd.DataFrame(dict(zip(columns.names, columns.arrays, strict=True)))
    return table.assign(sex=decode_sex(table["sex"])) if "sex" in table else table
