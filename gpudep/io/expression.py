"""Reads a matrix of measurements of genes in samples."""

import re
import warnings
from collections.abc import Collection, Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpudep import limits
from gpudep.errors import DataWarning, Hint, InputError, check_choice, format_examples, log
from gpudep.io import binary
from gpudep.io.columns import as_text, find_column, find_duplicates
from gpudep.io.count_files import COUNT_FILE, STAR_COLUMNS, SUMMARY_ROW, read_count_directory
from gpudep.io.gct import read_gct
from gpudep.io.samples import compute_match_fraction, is_row_counter
from gpudep.io.tables import read_columns
from gpudep.io.values import TypedColumns, parse_numbers
from gpudep.runtime.file_names import FilePath, get_file_type

_GENE_ANNOTATION = re.compile(
    r"(gene|probe|locus)?[\W_]*(name|description|symbol|id|title|length|(bio)?type)"
    r"|entrez([\W_]*gene)?([\W_]*id)?|chr|chrom(osome)?|start|end|strand|cytoband",
    re.IGNORECASE,
)
_MONTH = "(jan|feb|mar|mrz|apr|may|jun|jul|aug|sep|oct|okt|nov|dec|dez)"
_DATE = rf"(?i)\d\d?(-|\. ?){_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}}"
_NUMBER_LIKE = re.compile(r"[-+−<>]? ?[\d.,][\d., ]*(%|[eE][-+]?\d+)?")
_MIN_REFERENCE_GENES = 20
_MAX_OUTER_COLUMNS = 20


def read_expression(
    path: FilePath,
    *,
    samples: pd.DataFrame | Iterable[object] | None = None,
    genes: str = "auto",
    annotations: Collection[str] | None = None,
    encoding: str = "auto",
    decimal: str | None = None,
    na_values: Collection[str] | None = None,
    sheet: str | None = None,
    layer: str | None = None,
) -> pd.DataFrame:
    """Read expression, copy number or any other numbers for genes in samples.

    Parameters
    ----------
    path : path
        Delimited text, GCT, a GEO series matrix, Excel, Parquet or h5ad, whose first column names
        the rows; or a directory with a STAR or HTSeq count file for each sample.
    samples : DataFrame or iterable, optional
        A sample table, or sample identifiers. They determine the orientation of the matrix.
    genes : {"auto", "rows", "columns"}
        The axis of the genes. If `samples` does not determine it, "auto" means rows.
    annotations : collection of str, optional
        Columns to exclude, besides text columns and common annotations such as ``EntrezID``.
        By default, with genes in columns, leading integer columns are excluded if no later
        column holds varying integers, and so are a few outer columns of decimals around counts.
    encoding, decimal, na_values, sheet
        As for `read_table`.
    layer : str, optional
        A layer of an h5ad file, or "raw", instead of ``X``; or a column of STAR count files
        instead of "unstranded".

    Returns
    -------
    DataFrame
        float64 samples by genes, with NaN for missing values. Repeated genes are repeated columns.
    """
    check_choice("genes", genes, ["auto", "rows", "columns"])
    check_layer(layer, [path])
    if Path(path).is_dir():
        counts = read_count_directory(path, encoding, layer)
        matrix = counts.to_numpy(copy=True), list(counts.index), list(counts.columns)
        return pd.DataFrame(*_validate_matrix(path, *matrix), copy=False)
    if get_file_type(path) == ".h5ad":
        values, cells, gene_names = read_h5ad_expression(path, layer)
        limits.DENSE_VALUES.check(len(cells) * len(gene_names))
        values = values.astype(np.float64, copy=False)
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return pd.DataFrame(dense, cells, gene_names, copy=False)
    if get_file_type(path) == ".gct":
        columns = read_gct(path, encoding, decimal, na_values)
        genes = "rows" if genes == "auto" else genes
    elif get_file_type(path) in binary.PARQUET:
        columns = _convert_frame(binary.read_parquet(path))
    else:
        columns = read_columns(path, encoding, decimal, na_values, sheet, verbatim=[0])
    is_htseq = len(columns.names) == 2 and COUNT_FILE.search(str(path))
    if is_htseq or columns.names[0] == "N_unmapped" or set(STAR_COLUMNS) <= set(columns.names):
        raise InputError(
            f"{path} holds the counts of one sample. Pass the directory with the files of all "
            "samples as the matrix."
        )
    labels, columns = _extract_row_names(path, _drop_second_header(path, columns))
    if genes == "auto":
        genes = _detect_gene_axis(path, labels, columns.names, samples)
    names, arrays = _drop_annotations(path, columns, genes, annotations)
    parsed = [_parse_column(path, labels, *column) for column in zip(names, arrays, strict=True)]
    values = np.array(parsed, dtype=float)
    matrix = (values, names, labels) if genes == "rows" else (values.T, labels, names)
    return pd.DataFrame(*_validate_matrix(path, *matrix), copy=False)


def has_layers(path: FilePath) -> bool:
    return get_file_type(path) == ".h5ad" or Path(path).is_dir()


def check_layer(layer: str | None, paths: Collection[FilePath]) -> None:
    if layer and not any(map(has_layers, paths)):
        raise InputError(
            Hint("{layer} applies to h5ad files and directories of STAR counts, ", layer=layer)
            + f"not to {format_examples(paths)}. Omit it."
        )


def _drop_second_header(path: FilePath, columns: TypedColumns) -> TypedColumns:
    """Drop a row that repeats one word under every sample, as in Firehose and MAGE-TAB files."""
    names, arrays = columns
    samples = [array for array in arrays[1:] if not _is_text(array[1:])]
    heading, *others = [array[0] for array in samples] or [None]
    is_repeated = isinstance(heading, str) and others and all(other == heading for other in others)
    if not is_repeated or len(arrays[0]) < 2 or _NUMBER_LIKE.fullmatch(heading):
        return columns
    if any(heading in array[1:] for array in samples):  # Then it marks missing values.
        return columns
    log.info(f"{path}: skipped the second header row, which has {heading!r} for every sample.")
    return TypedColumns(names, [array[1:] for array in arrays])


def read_h5ad_expression(path: FilePath, layer: str | None) -> tuple[Any, pd.Index, pd.Index]:
    """Return the validated matrix as it is stored, dense or sparse, with its cells and genes."""
    matrix, cells, genes = binary.read_h5ad_matrix(path, layer)
    return _validate_matrix(path, matrix, as_text(cells), as_text(genes))


def _convert_frame(frame: pd.DataFrame) -> TypedColumns:
    arrays = [
        column.to_numpy(float, na_value=np.nan)
        if column.dtype.kind in "iufb"
        else np.array([text or None for text in as_text(column)], dtype=object)
        for _, column in frame.items()
    ]
    return TypedColumns(as_text(frame.columns), arrays)


def _extract_row_names(path: FilePath, columns: TypedColumns) -> tuple[list[str], TypedColumns]:
    names, arrays = columns
    if len(names) < 2:
        raise InputError(f"{path} needs a column of names and then columns of numbers.")
    labels = as_text(arrays[0])
    if names[0] == "row_name" and arrays[1].dtype == object and is_row_counter(labels):
        log.info(f"{path}: the first column only counts the rows, so {names[1]!r} names them.")
        return _extract_row_names(path, TypedColumns(names[1:], arrays[1:]))
    if pd.Series(labels[:100]).str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.5:
        raise InputError(
            f"The first column of {path} holds measurements ({format_examples(labels)}). "
            "Put the names of the genes or samples there."
        )
    return labels, TypedColumns(names[1:], arrays[1:])


def _detect_gene_axis(
    path: FilePath,
    labels: list[str],
    header: list[str],
    samples: pd.DataFrame | Iterable[object] | None,
) -> str:
    if samples is not None:
        known = samples if isinstance(samples, pd.DataFrame) else list(samples)
        in_header = compute_match_fraction(header, known)
        in_rows = compute_match_fraction(labels, known)
        if in_header != in_rows:
            return "rows" if in_header > in_rows else "columns"
    hint = Hint("If they are samples, set {genes}.", genes="columns")
    log.info(f"{path}: took the rows for genes. " + hint)
    return "rows"


def _drop_annotations(
    path: FilePath, columns: TypedColumns, genes: str, named: Collection[str] | None
) -> TypedColumns:
    names, arrays = columns
    excluded = {find_column(names, x) for x in ([named] if isinstance(named, str) else named or ())}
    kept = [
        i
        for i, name in enumerate(names)
        if name not in excluded
        and not (genes == "rows" and _GENE_ANNOTATION.fullmatch(name))
        and not _is_text(arrays[i])
    ]
    if genes == "columns" and named is None:
        kept = kept[_count_leading_codes([arrays[i] for i in kept]) :]
        kept = list(compress(kept, ~_find_outer_decimals([arrays[i] for i in kept])))
    if not kept:
        raise InputError(f"{path} has no columns of numbers; it has {format_examples(names)}.")
    if dropped := sorted(set(range(len(names))).difference(kept)):
        log.info(
            f"{path}: left out the annotations {format_examples((names[i] for i in dropped), 8)}."
        )
    return TypedColumns([names[i] for i in kept], [arrays[i] for i in kept])


def _is_text(column: np.ndarray) -> bool:
    """Return whether a column is text. Numbers with stray text are an error instead."""
    if column.dtype != object:
        return False
    labels = set(column) - {None}
    return sum(map(bool, map(_NUMBER_LIKE.fullmatch, labels))) * 10 < len(labels)


def _count_leading_codes(arrays: list[np.ndarray]) -> int:
    """Count the leading columns of varying integers (clinical codes), if no others follow."""

    def is_code(column: np.ndarray) -> bool:
        if column.dtype == object:
            return False
        known = column[np.isfinite(column)]
        return bool((known == known.round()).all() and (known != known[:1]).any())

    count = next((i for i, column in enumerate(arrays) if not is_code(column)), len(arrays))
    remaining = arrays[count:]
    has_reference = len(remaining) >= _MIN_REFERENCE_GENES
    return count if count and has_reference and not any(map(is_code, remaining)) else 0


def _find_outer_decimals(arrays: list[np.ndarray]) -> np.ndarray:
    """Return a mask of the columns of decimals (RIN, age) at either end of a matrix of integers.

    As genes, they would prevent the recognition of read counts.
    """

    def has_decimals(column: np.ndarray) -> bool:
        return column.dtype != object and bool((column > np.floor(column)).any())

    mask = np.zeros(len(arrays), bool)
    margin = min(_MAX_OUTER_COLUMNS, len(arrays) // _MIN_REFERENCE_GENES)
    if margin and not any(map(has_decimals, arrays[margin:-margin])):
        for index in [*range(margin), *range(-margin, 0)]:
            mask[index] = has_decimals(arrays[index])
    return mask


def _parse_column(path: FilePath, labels: list[str], name: str, column: np.ndarray) -> np.ndarray:
    if column.dtype != object:
        return column
    numbers = parse_numbers(pa.array(as_text(column)))
    invalid = np.flatnonzero(pd.notna(column) & np.isnan(numbers))
    if len(invalid):
        # Report text in preference to a number in another notation.
        row = min(invalid, key=lambda i: bool(_NUMBER_LIKE.fullmatch(column[i])))
        hint: str = Hint("Correct it, list it in {na_values}, or list the column in {annotations}.")
        if _NUMBER_LIKE.fullmatch(column[row]):
            hint = "Write plain numbers, with one decimal mark throughout."
        raise InputError(
            f"{path} has the text {column[row]!r} in row {labels[row]!r}, column {name!r}, where "
            f"a number is expected.",
            hint=hint,
        )
    return numbers


def _validate_matrix(
    path: FilePath, values: Any, samples: list[str], genes: list[str]
) -> tuple[Any, pd.Index, pd.Index]:
    if "" in samples:
        raise InputError(f"Sample {samples.index('') + 1} of {path} has no identifier. Add one.")
    if duplicates := find_duplicates(samples):
        raise InputError(
            f"{path} has the samples {format_examples(duplicates)} more than once. Rename, merge "
            "or remove the repeats.",
            hint=Hint("If these are genes, set {genes}."),
        )
    if np.isinf(values if isinstance(values, np.ndarray) else values.data).any():
        sample, gene = np.transpose((abs(values) == np.inf).nonzero())[0]
        raise InputError(
            f"{path} has {values[sample, gene]} for gene {genes[gene]!r} in sample "
            f"{samples[sample]!r}. Replace infinities; if they are logs of zero, take log(x + 1)."
        )
    if not any(genes):
        raise InputError(f"No gene of {path} has a name. Put the names in its first column.")
    if unnamed := genes.count(""):
        log.info(f"{path}: left out {unnamed:,} genes that have no name.")
    if summaries := list(filter(SUMMARY_ROW.fullmatch, genes)):
        log.info(f"{path}: left out the summary rows {format_examples(summaries, 5)}.")
    if unnamed or summaries:
        is_kept = [gene != "" and gene not in summaries for gene in genes]
        values = values[:, is_kept]
        genes = list(compress(genes, is_kept))
    if dates := list(filter(re.compile(_DATE).fullmatch, genes)):
        message = (
            f"{path} has gene names that a spreadsheet turned into dates ({format_examples(dates)})"
            ", which match no gene set. Restore the symbols (2-Sep was SEPT2, now SEPTIN2), or "
            "import the original with that column as text."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    log.info(f"{path}: {len(samples):,} samples and {len(genes):,} genes.")
    return values, pd.Index(samples, name="sample"), pd.Index(genes, name="gene")
