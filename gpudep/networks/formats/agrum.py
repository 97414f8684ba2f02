"""The writers of Hugin and XMLBIF files, through pyAgrum.

pyAgrum neither quotes nor escapes names. It therefore writes placeholders, which are then replaced.
"""

import gzip
import re
from xml.sax.saxutils import escape

from gpudep.errors import InputError, format_examples
from gpudep.networks.formats.conversion import (
    ModelTables,
    check_categorical,
    convert_to_pyagrum,
    import_pyagrum,
)
from gpudep.networks.formats.names import format_unique
from gpudep.runtime.atomic_file import replace_atomically
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped

PYAGRUM_FORMATS = {".net": "Hugin", ".xmlbif": "XMLBIF", ".bifxml": "XMLBIF"}

_PLACEHOLDER = re.compile(r"\bgpudep_\d+(?:_\d+)?\b")
# Hugin's comments, and the XMLBIF property in which pyAgrum repeats the levels without escapes.
_ANNOTATION = re.compile(r" *% .*|\s*<PROPERTY>.*</PROPERTY>|\s*<!--OUTCOME.*-->")
_HUGIN_NODE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_HUGIN_LEVEL = re.compile(r'[^"\\\x00-\x1f]+')
_XML_NAME = re.compile(r"[^\s\x00-\x1f]+(?: [^\s\x00-\x1f]+)*")  # Readers collapse other spaces.


def write_with_pyagrum(tables: ModelTables, path: FilePath) -> None:
    """Save a network in the format that `PYAGRUM_FORMATS` gives for the extension of `path`."""
    format_name = PYAGRUM_FORMATS[get_file_type(path)]
    import_pyagrum(f"Writing {path}")
    check_categorical(tables, f"A {format_name} file")
    is_hugin = format_name == "Hugin"
    names = format_unique(tables)
    levels = [format_unique(table.levels) for table in tables.values()]
    _check_names(names, _HUGIN_NODE if is_hugin else _XML_NAME, format_name)
    for name, texts in zip(names, levels, strict=True):
        if is_hugin and len(texts) < 2:  # pyAgrum could not read it back.
            raise InputError(
                f"A node of a Hugin file needs two levels, but {name!r} has one.",
                hint="Omit that column, or write a .bif file.",
            )
        _check_names(texts, _HUGIN_LEVEL if is_hugin else _XML_NAME, format_name)

    placeholders = {node: f"gpudep_{index}" for index, node in enumerate(tables)}
    replacements = dict(zip(placeholders.values(), map(escape, names), strict=True))
    renamed = {}
    for (node, table), texts in zip(tables.items(), levels, strict=True):
        quoted = {
            f"{placeholders[node]}_{index}": f'"{text}"' if is_hugin else escape(text)
            for index, text in enumerate(texts)
        }
        replacements |= quoted
        parents = tuple(placeholders[parent] for parent in table.parents)
        renamed[placeholders[node]] = table._replace(levels=tuple(quoted), parents=parents)
    network = convert_to_pyagrum(renamed)
    with replace_atomically(path) as temporary:
        (network.saveNET if is_hugin else network.saveBIFXML)(str(temporary))
        text = _ANNOTATION.sub("", temporary.read_text("utf-8")).lstrip()
        data = _PLACEHOLDER.sub(lambda match: replacements[match[0]], text).encode()
        temporary.write_bytes(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


def _check_names(names: list[str], pattern: re.Pattern[str], format_name: str) -> None:
    if invalid := [name for name in names if not pattern.fullmatch(name)]:
        raise InputError(
            f"The {format_name} format cannot hold the name {format_examples(invalid)}.",
            hint="Rename it, or write a .bif file.",
        )
