"""Reads libraries of gene sets."""

import json
import re
from collections.abc import Sequence
from itertools import zip_longest

from gpudep.errors import InputError, Message, format_examples, log
from gpudep.inputs.gene_columns import select_set_columns
from gpudep.io import binary
from gpudep.io.columns import find_column
from gpudep.io.gene_tables import check_column_pair, group_genes, read_text_columns
from gpudep.io.text import read_text
from gpudep.runtime.file_names import FilePath, get_file_type

GeneSets = dict[str, list[str]]
_Records = list[tuple[int, Sequence[str]]]  # Line or column numbers, and their fields.

_WEIGHT = re.compile(r",\s*[-+]?\d*\.?\d+([eE][-+]?\d+)?$")
_PLACEHOLDER_DESCRIPTION = re.compile(r"|na|https?://.*", re.IGNORECASE)
_UNSUPPORTED_FORMATS = {".xml": "XML", ".db": "SQLite", ".rds": "R data", ".grp": "GRP"}
_FORMAT_HINT = "If it is a GMT or GMX file, give it a name that ends in .gmt or .gmx."


def read_gene_sets(
    path: FilePath, *, columns: Sequence[str] | None = None, encoding: str = "auto"
) -> GeneSets:
    """Read a library of gene sets.

    Parameters
    ----------
    path : path
        GMT, GMX, MSigDB's JSON, or a table with one row for each set and gene.
    columns : pair of str, optional
        The table's columns of set names and of genes. They are needed only where the header is
        ambiguous.
    encoding : str
        As for `read_table`.

    Returns
    -------
    dict
        From each set's name to its distinct genes, both in the file's order.
    """
    extension = get_file_type(path)
    if extension in _UNSUPPORTED_FORMATS:
        raise InputError(
            f"{path}: {_UNSUPPORTED_FORMATS[extension]} gene sets are not supported. Use GMT, "
            "GMX, JSON or a table."
        )
    if extension == ".json":
        sets = _read_json(path, encoding)
    elif extension in (*binary.EXCEL, *binary.PARQUET):
        sets = _read_long_table(path, encoding, columns)
    else:
        lines = _split_lines(read_text(path, encoding))
        if extension not in (".gmt", ".gmx") and not columns:
            extension = _detect_layout([fields for _, fields in lines])
        if extension == ".gmt":
            sets = _collect_sets(path, lines, "line")
        elif extension == ".gmx":
            transposed = zip_longest(*(fields for _, fields in lines), fillvalue="")
            sets = _collect_sets(path, list(enumerate(transposed, 1)), "column")
        else:
            sets = _read_long_table(path, encoding, columns)
    if not any(sets.values()):
        raise InputError(f"{path} has no genes. In GMT they follow a name and a description.")
    return sets


def _split_lines(text: str) -> _Records:
    # Not the csv module: descriptions hold unbalanced quotes.
    return [
        (number, list(map(_remove_quotes if '"' in line else str.strip, line.split("\t"))))
        for number, line in enumerate(text.split("\n"), 1)
        # A row of empty cells can be the descriptions of a GMX file.
        if (line.strip() or (number == 2 and "\t" in line))
        and not (line.startswith("#") and "\t" not in line.strip())
    ]


def _remove_quotes(field: str) -> str:
    field = field.strip()
    is_quoted = len(field) > 1 and field[0] == field[-1] == '"'
    return field[1:-1].replace('""', '"').strip() if is_quoted else field


def _detect_layout(rows: list[Sequence[str]]) -> str:
    """Recognise GMT and GMX under another extension by their placeholder descriptions."""
    is_placeholder = _PLACEHOLDER_DESCRIPTION.fullmatch
    if all(len(row) > 2 and is_placeholder(row[1]) for row in rows):
        return ".gmt"
    return ".gmx" if len(rows) > 2 and any(rows[1]) and all(map(is_placeholder, rows[1])) else ""


def _collect_sets(path: FilePath, records: _Records, unit: str) -> GeneSets:
    sets: GeneSets = {}
    for number, (name, *rest) in records:
        if not name and not any(rest):
            continue
        if not name or not rest:
            raise InputError(
                f"{unit.title()} {number} of {path} is not a gene set: it needs a name, a "
                "description and genes, separated by tabs."
            )
        unweighted = (_WEIGHT.sub("", gene) if "," in gene else gene for gene in rest[1:])
        genes = list(dict.fromkeys(filter(None, unweighted)))
        if set(sets.setdefault(name, genes)) != set(genes):
            raise InputError(f"{path} has a second set {name!r} on {unit} {number}. Rename one.")
    return sets


def _read_json(path: FilePath, encoding: str) -> GeneSets:
    try:
        # Objects become tuples of pairs, which keeps repeated names for the check below.
        library = json.loads(read_text(path, encoding), object_pairs_hook=tuple, parse_int=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}.") from error
    records: _Records = []
    for name, entry in library if isinstance(library, tuple) else [("", None)]:
        genes = dict(entry).get("geneSymbols") if isinstance(entry, tuple) else entry
        if not isinstance(genes, list) or not all(isinstance(gene, str) for gene in genes):
            raise InputError(
                f"{path} must map each set's name to a list of genes, or to an object with the "
                "list 'geneSymbols', as MSigDB's JSON does."
            )
        records.append((len(records) + 1, [name, "", *genes]))
    return _collect_sets(path, records, "entry")


def _read_long_table(path: FilePath, encoding: str, columns: Sequence[str] | None) -> GeneSets:
    try:
        table = read_text_columns(path, encoding)
    except InputError as error:
        raise InputError(error.message, hint=_FORMAT_HINT) from None
    if columns:
        check_column_pair(columns, Message("columns", "--set-columns"))
    elif not (columns := select_set_columns(table)):
        raise InputError(
            f"Cannot determine the columns of sets and genes in {path}: it has "
            f"{format_examples(table, 8)}.",
            hint=Message("Pass columns=[SET, GENE]. ", "Pass --set-columns SET,GENE. ")
            + _FORMAT_HINT,
        )
    names, genes = (find_column(table, column) for column in columns)
    if "" in table[names]:
        row = table[names].index("") + 1
        raise InputError(f"Row {row} of {path} names no set. Repeat the name on every row.")
    log.info(f"{path}: took set names from column {names!r} and genes from column {genes!r}.")
    return group_genes(zip(table[names], table[genes], strict=True))
