"""Weka's ARFF format, in its dense form."""

import re
from collections.abc import Collection

from gpudep.errors import Hint, InputError, format_examples
from gpudep.io.header import RawTable, Row, build_raw_table
from gpudep.io.text import iterate_lines
from gpudep.runtime.file_names import FilePath

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_LEVEL_LIST = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*+)\}}")
_COMMA_DELIMITED = re.compile(rf"\s*+({_QUOTED}|[^,%]*+)\s*+(?:,|%.*)")
_BLANK_DELIMITED = re.compile(rf"({_QUOTED}|[^\s,%]+)|%.*")
_WEIGHT = re.compile(r"\{[\d.eE+\s-]+\}")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def split_arff(path: FilePath, text: str, na_values: Collection[str]) -> tuple[RawTable, set[int]]:
    """Return the table, with "" for each unquoted ?, and the indices of numeric attributes."""
    lines = iterate_lines(text, comment="%")
    names: list[str] = []
    numeric = set()
    levels: dict[int, set[str]] = {}
    for line_number, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(line):
            if attribute[2].lower().startswith(("numeric", "real", "integer")):
                numeric.add(len(names))
            elif level_list := _LEVEL_LIST.match(attribute[2]):
                tokens = _split_at_commas(level_list[1])
                tokens = tokens if len(tokens) > 1 else [*tokens, *_split_at_blanks(level_list[1])]
                levels[len(names)] = set(map(_remove_quotes, tokens))
            names.append(_remove_quotes(attribute[1]))
        elif not line.lower().startswith("@relation"):
            raise InputError(f"Line {line_number} of {path} should be a typed @attribute or @data.")
    rows = (
        Row(line_number, _parse_row(path, line_number, line, len(names)))
        for line_number, line in lines
    )
    raw_table = build_raw_table(path, names, rows)
    for index, declared in levels.items():
        observed = set(raw_table.columns[index].unique().to_pylist())
        if undeclared := observed - declared - {"", *na_values}:
            raise InputError(
                f"Attribute {names[index]!r} of {path} has the undeclared value "
                f"{format_examples(sorted(undeclared))}.",
                hint=Hint("Correct it, add it to the @attribute line, or list it in {na_values}."),
            )
    return raw_table, numeric


def _parse_row(path: FilePath, line_number: int, line: str, attribute_count: int) -> list[str]:
    if line.startswith("{"):
        raise InputError(f"Line {line_number} of {path} is sparse ARFF. Save it dense, or as CSV.")
    tokens = _split_at_commas(line)
    if len(tokens) < attribute_count or (len(tokens) == attribute_count and "{" in tokens[-1]):
        tokens = _split_at_blanks(line)
    if len(tokens) > attribute_count and _WEIGHT.fullmatch(tokens[-1]):
        raise InputError(
            f"Line {line_number} of {path} has the instance weight {tokens[-1]}, and weights are "
            "not supported. Repeat each row as often as its weight says, or remove the weights."
        )
    return ["" if token == "?" else _remove_quotes(token) for token in tokens]


def _split_at_commas(line: str) -> list[str]:
    is_plain = not re.search("['\"%]", line)
    tokens = line.split(",") if is_plain else _COMMA_DELIMITED.findall(line + ",")
    return [token.strip() for token in tokens]


def _split_at_blanks(line: str) -> list[str]:
    return [token for token in _BLANK_DELIMITED.findall(line) if token]


def _remove_quotes(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
