"""Splits delimited text into a header and columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpudep.errors import InputError
from gpudep.io.header import HEAD_ROWS, RawTable, Row, build_raw_table, count_fields, find_header
from gpudep.results.formula_escape import FORMULA_START
from gpudep.runtime.file_names import FilePath, get_file_type
from gpudep.runtime.threads import map_parallel

_HEAD_CHARACTERS = 2**18
_HEAD_FIELDS = 2**16
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t -!#-~])"?[^\w\n]*(?=\n)')
_PLAIN_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.\d+([eE][-+]?\d+)?")


def split_text(
    path: FilePath, text: str, float_na_values: Collection[str] | None = None
) -> RawTable:
    """Split `text` at the detected separator.

    If `float_na_values` is given, float columns after the first are parsed in the same pass.
    """
    if declared := _DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _find_separator(path, text)
    if separator == " ":
        text = text.replace("\t", " ")
    names, head = find_header(path, _read_head(split_rows(path, text, separator)))
    floats = [] if float_na_values is None else _find_float_columns(head, len(names))
    blocks = _split_blocks(text, head[0].line, separator, len(names))
    columns = _parse_blocks(text, blocks, separator, len(names), floats, float_na_values)
    if not columns:
        rows = dropwhile(lambda row: row.line < head[0].line, split_rows(path, text, separator))
        names, columns, _ = build_raw_table(path, names, rows)
    # Remove the apostrophes that `write_table` puts before formula-like text.
    if "'" in text and re.search(f"'({FORMULA_START})", text):
        pattern = f"^'({FORMULA_START})"
        names = [re.sub(pattern, r"\1", name) for name in names]
        columns = [
            pc.replace_substring_regex(x, pattern, r"\1") if x.type == pa.string() else x
            for x in columns
        ]
    return RawTable(names, columns, separator)


def split_rows(path: FilePath, text: str, separator: str) -> Iterator[Row]:
    """Yield the non-empty rows, each with the number of its first line."""
    lines = (match[0] for match in _LINE.finditer(text))
    # The sentinel line becomes part of a row only after an unclosed quote.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for fields in reader:
            if fields == ["\0"]:
                return
            if reader.line_num > line and _has_stray_quotes(fields, separator):
                break
            if count_fields(fields):
                yield Row(line, fields)
            line = reader.line_num + 1
    except csv.Error:
        pass  # The field exceeds the size limit of the csv module.
    raise InputError(f'A quote (") on line {line} of {path} is never closed. Close or remove it.')


def _has_stray_quotes(fields: list[str], separator: str) -> bool:
    """Return whether a multi-line field is a run of rows between two stray quotes."""
    joined = "".join(field for field in fields if "\n" in field)
    contains_rows = joined.count(separator) == joined.count("\n") * (len(fields) - 1) > 0
    return contains_rows or fields[-1].endswith("\0")


def _read_head(rows: Iterator[Row]) -> list[Row]:
    """Return the first rows: fewer of a wide table, but more than its title lines."""
    head = []
    size = 0
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        size += len(row.fields)
        if size > _HEAD_FIELDS and len(head[len(head) // 2].fields) >= len(row.fields):
            return [*head, *islice(rows, 3)]
    return head


def _find_separator(path: FilePath, text: str) -> str:
    """Return the separator for which most lines have equal field counts."""
    lines = []
    size = 0
    for match in islice(_LINE.finditer(text), HEAD_ROWS):
        if not match[0].isspace():
            lines.append(re.sub(r'"[^"]*"', "q", match[0]))
        size += len(match[0])
        if size > _HEAD_CHARACTERS and len(lines) > 10:
            break

    def count_consistent_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        below_titles = lines[len(lines) // 2 :]
        is_common = sum(separator in line for line in below_titles) * 2 >= len(below_titles)
        return max(counts.values(), default=0) * is_common

    best = max("\t;,|", key=count_consistent_lines)
    if best == "\t" and _has_mixed_whitespace(lines):
        return " "
    if count_consistent_lines(best):
        return best
    is_spaced = get_file_type(path) not in (".csv", ".tsv") and all(" " in x.strip() for x in lines)
    return " " if is_spaced else "\t"


def _has_mixed_whitespace(lines: list[str]) -> bool:
    """Return whether field counts are equal only if tabs and blanks both separate (PLINK)."""
    tab_counts = {line.strip().count("\t") for line in lines}
    return len(tab_counts) > 1 and len({len(line.split()) for line in lines}) == 1


def _find_float_columns(head: list[Row], width: int) -> list[int]:
    """Return the indices of float columns, if the point cannot be a thousands separator."""
    floats: set[int] = set()
    is_certain = False
    for row in head[:10]:
        for i, field in enumerate(row.fields[1:width], 1):
            if (i not in floats or not is_certain) and _PLAIN_FLOAT.fullmatch(field):
                floats.add(i)
                is_certain = is_certain or field[-4:-3] != "." or abs(float(field)) < 1
    return sorted(floats) if is_certain else []


def _split_blocks(text: str, first_line: int, separator: str, width: int) -> list[slice]:
    """Split the text from `first_line` at line ends. Return [] if blanks precede quotes."""
    start = next(islice(_LINE.finditer(text), first_line - 1, None)).start()
    if '"' in text and any(f'{mark} "' in text for mark in (separator, "\n")):
        return []
    tail = text[-1000:]
    end = len(text) - len(tail) + len(tail.rstrip("\n"))
    # Each block costs time for every column, so wide tables get large blocks.
    size = min(max(2**20, 15_000 * width), 2**28)
    blocks = []
    while start < end:
        boundary = text.find("\n", start + size, end)
        blocks.append(slice(start, end if boundary < 0 else boundary))
        start = blocks[-1].stop + 1
    return blocks


def _parse_blocks(
    text: str,
    blocks: list[slice],
    separator: str,
    width: int,
    floats: list[int],
    missing: Collection[str] | None,
) -> list[pa.ChunkedArray] | None:
    """Parse the blocks in parallel. Return None unless every line is one complete row."""
    if not blocks:
        return None
    types = dict.fromkeys(map(str, range(width)), pa.string())
    types.update(dict.fromkeys(map(str, floats), pa.float64()))
    parse_options = pyarrow.csv.ParseOptions(delimiter=separator)
    convert_options = pyarrow.csv.ConvertOptions(
        column_types=types, null_values=list(missing or [])
    )
    text_indices = sorted(set(range(width)).difference(floats))
    row_offsets = np.cumsum(
        [0] + [text.count("\n", block.start, block.stop) + 1 for block in blocks]
    )
    numbers = np.empty((len(floats), row_offsets[-1]))

    def parse_block(index: int) -> pa.Table | None:
        """Copy floats to `numbers` at once, so that the next block reuses Arrow's memory."""
        first_row, end_row = row_offsets[index : index + 2]
        data = text[blocks[index].start : blocks[index].stop + 1].encode()
        read_options = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=list(types)
        )
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data), read_options, parse_options, convert_options
        )
        # Arrow closes a quote that is still open where its input ends.
        last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if table.num_rows != end_row - first_row or last_line.count(b'"') % 2:
            return None
        for row, column in zip(numbers, table.select(floats).columns, strict=True):
            row[first_row:end_row] = column.to_numpy()
        return table.select(text_indices)

    try:
        tables = map_parallel(parse_block, range(len(blocks)))
    except pa.ArrowInvalid as error:
        is_mistyped = floats and "conversion error" in str(error)
        return _parse_blocks(text, blocks, separator, width, [], None) if is_mistyped else None
    if not all(tables):
        return None
    columns = dict(zip(text_indices, pa.concat_tables(tables).columns, strict=True))
    # An empty row has an empty first field, so most files skip the search.
    if pc.any(pc.equal(pc.utf8_trim_whitespace(columns[0]), "")).as_py() and re.search(
        rf'\n[{re.escape(separator)}\t "]+$', text, re.MULTILINE
    ):
        return None
    columns |= {i: pa.chunked_array([row]) for i, row in zip(floats, numbers, strict=True)}
    return [columns[i] for i in range(width)]
