"""GEO's series matrices and platform annotations: a table inside lines of metadata."""

import re
from collections import defaultdict

from gpudep.errors import InputError, Message
from gpudep.io.delimited import split_rows
from gpudep.runtime.file_names import FilePath

_METADATA_START = re.compile(r'\s*"?[!^]')
_TABLE_BEGIN = re.compile(r'^"?!\w+_table_begin\b.*\n', re.MULTILINE)
_TABLE_END = re.compile(r'\n"?!\w+_table_end\b')
_SAMPLE_LINE = re.compile(r'^"?!Sample_.*\n', re.MULTILINE)


def extract_geo_table(path: FilePath, text: str) -> str:
    """Return the table of a GEO file at its original line numbers, or other text unchanged."""
    if not _METADATA_START.match(text) or not (begin := _TABLE_BEGIN.search(text)):
        return text
    if not (end := _TABLE_END.search(text, begin.end() - 1)):
        raise InputError(f"{path} is truncated: its table has no end marker. Download it again.")
    if _TABLE_BEGIN.search(text, end.end()):
        raise InputError(
            f"{path} is a SOFT family file with several tables, which is not supported. Use the "
            "series matrix and the platform's annotation file."
        )
    table = text[begin.end() : end.start()]
    if "\n" not in table.strip():
        raise InputError(
            f"The table of {path} has no rows. GEO stores the values of sequencing studies in "
            "supplementary files: use one as the matrix, and this file as "
            + Message("the sample table.", "--samples.")
        )
    return "\n" * text.count("\n", 0, begin.end()) + table + "\n"


def parse_geo_samples(path: FilePath, text: str) -> dict[str, list[str]] | None:
    """Return the sample attributes of a series matrix by name, or None for another format."""
    if not _METADATA_START.match(text) or not (lines := _SAMPLE_LINE.findall(text)):
        return None
    begin = _TABLE_BEGIN.search(text)
    header = text[begin.end() : text.find("\n", begin.end())] if begin else ""
    separator = max("\t;,", key=header.count)
    rows = [row.fields for row in split_rows(path, "".join([header, "\n", *lines]), separator)]
    samples = list(filter(None, rows[0][1:]))
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(samples), sample=samples)
    for label, *cells in rows[1:]:
        attribute = label.removeprefix("!Sample_")
        for index, cell in enumerate(cells[: len(samples)]):
            name, value = attribute, cell
            # A characteristic can be on a different line for each sample, so its key names it.
            if attribute.startswith("characteristics") and ":" in cell:
                name, value = map(str.strip, cell.split(":", 1))
                name += "_ch2" if attribute.endswith("_ch2") else ""
                name += "_ch1" if name in ("sample", "title") else ""
            if value:
                columns[name][index] = "; ".join(filter(None, [columns[name][index], value]))
    return dict(columns)
