"""Borgelt's .tab format."""

import re

from gpudep.io.delimited import split_text
from gpudep.io.header import RawTable, Row, parse_rows
from gpudep.io.text import iterate_lines
from gpudep.runtime.file_names import FilePath

_TAB_SEPARATOR = re.compile(r"[ \t]*+,[ \t]*|[ \t]+")


def split_tab(path: FilePath, text: str) -> RawTable:
    """Split at blanks or commas, or only at tabs if tabs separate the header."""
    text = text.replace("\u00a0", " ")  # No-break spaces are invisible to users.
    header = next(iterate_lines(text, comment="#"), (0, ""))[1]
    if "\t" in header and " \t" not in header:
        return split_text(path, re.sub(r"(?m)^ *#.*", "", text))
    lines = iterate_lines(text, comment="#")
    rows = [Row(number, _TAB_SEPARATOR.split(line)) for number, line in lines]
    return parse_rows(path, rows)
