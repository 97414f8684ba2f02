"""GSEA's matrix (GCT) and label (CLS) files."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from gpudep.errors import InputError, Message, format_examples, log
from gpudep.io.columns import as_text
from gpudep.io.delimited import split_rows, split_text
from gpudep.io.header import count_fields
from gpudep.io.text import read_text
from gpudep.io.values import (
    TypedColumns,
    get_float_na_values,
    infer_column_types,
)
from gpudep.runtime.file_names import FilePath

_SIZE = r"(\d{1,9})"
_GCT_START = re.compile(
    rf'[\s"]*#1[.,][23][\s",;]+{_SIZE}[ \t",;]+{_SIZE}(?:[ \t",;]+{_SIZE}[ \t",;]+{_SIZE})?'
    r'[\s",;]*?\n(?=.*\w)'
)


class _Sections(NamedTuple):
    shape: tuple[int, int]  # The declared numbers of genes and samples.
    annotation_count: int
    metadata: str  # The header and the rows of sample metadata.
    table: str  # The header and the rows of genes.


def _split_sections(path: FilePath, encoding: str) -> _Sections:
    text = read_text(path, encoding)
    if not (start := _GCT_START.match(text)):
        raise InputError(
            f"{path} must start with a line #1.2 or #1.3 and a line of sizes. "
            "If it is a plain table, name it .tsv."
        )
    header, *metadata, body = (text[start.end() :] + "\n").split("\n", int(start[4] or 0) + 1)
    # Blank lines above the header replace the skipped ones, to preserve line numbers.
    table = "\n" * (start[0].count("\n") + len(metadata)) + f"{header}\n{body}"
    shape = int(start[1]), int(start[2])
    return _Sections(shape, int(start[3] or 1), "\n".join([header, *metadata, ""]), table)


def read_gct_genes(path: FilePath, encoding: str) -> dict[str, list[str]]:
    """Read the gene identifiers and their annotation columns, such as Description."""
    sections = _split_sections(path, encoding)
    table = split_text(path, sections.table)
    columns = zip(table.names[: 1 + sections.annotation_count], table.columns, strict=False)
    return {name: as_text(cells.to_pylist()) for name, cells in columns}


def read_gct_samples(path: FilePath, encoding: str) -> dict[str, list[str]]:
    """Read the sample identifiers and the metadata rows of GCT 1.3."""
    sections = _split_sections(path, encoding)
    separator = max("\t;,", key=sections.metadata.partition("\n")[0].count)
    rows = [row.fields for row in split_rows(path, sections.metadata, separator)]
    if len(rows) < 2:
        raise InputError(
            f"{path} holds no groups. Name a CLS file or a table" + Message(".", " with --samples.")
        )
    names = as_text(row[0] for row in rows)
    samples = slice(1 + sections.annotation_count, count_fields(rows[0]))
    if len(set(names)) < len(names) or any(len(row) < samples.stop for row in rows):
        raise InputError(
            f"Each metadata row of {path} ({format_examples(names[1:])}) needs a unique name and "
            "one field for each sample."
        )
    return {name: row[samples] for name, row in zip(names, rows, strict=True)}


def read_gct(
    path: FilePath, encoding: str, decimal: str | None, na_values: Collection[str] | None
) -> TypedColumns:
    """Read the gene identifiers and the sample columns of GCT 1.2 or 1.3."""
    shape, annotation_count, _, text = _split_sections(path, encoding)
    table = split_text(path, text, get_float_na_values(decimal, na_values))
    del table.names[1 : 1 + annotation_count], table.columns[1 : 1 + annotation_count]
    columns = infer_column_types(path, table, decimal=decimal, na_values=na_values, verbatim=[0])
    if (actual := (len(table.columns[0]), len(columns.names) - 1)) != shape:
        raise InputError(
            f"{path} announces {shape[0]:,} genes and {shape[1]:,} samples, but has "
            f"{actual[0]:,} and {actual[1]:,}. If it is not truncated, correct its second line."
        )
    return columns


def read_labels(
    path: FilePath, *, samples: Collection[object] | None = None, encoding: str = "auto"
) -> pd.Series:
    """Read the class of each sample from a CLS file.

    Parameters
    ----------
    path : path
        Three lines: the counts, ``#`` and the class names, and a label for each sample.
    samples : collection, optional
        The identifiers of the samples in the matrix's order, since labels are positional.
    encoding : str
        As for `read_table`.

    Returns
    -------
    Series
        Class names, indexed by `samples` or by position.
    """
    lines = [line.strip() for line in read_text(path, encoding).split("\n") if line.strip()]
    counts = re.fullmatch(rf"{_SIZE}\s+{_SIZE}(\s+1)?", lines[0])
    if not counts or len(lines) < 3 or not lines[1].startswith("#"):
        raise InputError(
            f"{path} is not a CLS file of classes. That has three lines, such as '4 2 1', "
            "'# MUT WT' and 'MUT MUT WT WT'."
        )
    classes = lines[1][1:].split()
    labels = " ".join(lines[2:]).split()
    if (int(counts[1]), int(counts[2])) != (len(labels), len(classes)):
        raise InputError(
            f"{path} announces {counts[1]} samples and {counts[2]} classes, but has {len(labels)} "
            f"labels and {len(classes)} class names. Correct it; names cannot hold spaces."
        )
    if samples is not None and len(samples) != len(labels):
        raise InputError(
            f"{path} has {len(labels):,} labels, but the matrix has {len(samples):,} samples. "
            "Labels are positional, so provide one for each sample."
        )
    index = None if samples is None else pd.Index(samples)
    return pd.Series(_resolve_class_names(path, classes, labels), index=index, name="class")


def _resolve_class_names(path: FilePath, classes: list[str], labels: list[str]) -> list[str]:
    used = list(dict.fromkeys(labels))
    if set(used) <= set(classes):
        return labels
    by_case = {name.casefold(): name for name in classes}
    if len(by_case) == len(classes) and all(label.casefold() in by_case for label in used):
        return [by_case[label.casefold()] for label in labels]
    # GSEA pairs codes with classes in order of appearance, and GenePattern by their value.
    by_value = sorted(used, key=lambda code: (len(code), code))
    is_ambiguous = all(map(str.isdecimal, used)) and used != by_value
    # A label that abbreviates another class, as N does in "# Tumor Normal", contradicts the order.
    is_ambiguous |= any(
        not _is_abbreviation(label, name) and any(_is_abbreviation(label, x) for x in classes)
        for label, name in zip(used, classes, strict=False)
    )
    if len(used) != len(classes) or is_ambiguous or set(used) & set(classes):
        raise InputError(
            f"It is unclear which of the classes {format_examples(classes, 8)} the labels "
            f"{format_examples(used, 8)} of {path} stand for. Write the class names as the labels."
        )
    names = dict(zip(used, classes, strict=True))
    log.info(f"{path}: {', '.join(f'{code} is {name}' for code, name in names.items())}.")
    return [names[label] for label in labels]


def _is_abbreviation(label: str, name: str) -> bool:
    shorter, longer = sorted([label.casefold(), name.casefold()], key=len)
    return not label.isdecimal() and longer.startswith(shorter)
