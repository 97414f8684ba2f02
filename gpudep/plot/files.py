"""Writing figures to files."""

from typing import IO

import matplotlib
from matplotlib.figure import Figure

from gpudep.errors import InputError
from gpudep.runtime.atomic_file import check_writable, replace_atomically
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped

# Without dates and random identifiers, the output is reproducible.
_METADATA: dict[str, dict] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def save(figure: Figure, path: FilePath) -> None:
    """Write a figure as .png, .pdf or .svg, atomically. PDF and SVG keep text as text."""
    check_picture_path(path)
    with replace_atomically(path) as temporary, temporary.open("wb") as file:
        render_figure(figure, file, get_file_type(path)[1:])


def check_picture_path(path: FilePath) -> None:
    """Raise `InputError` if `save` cannot write `path`. Call it before a long computation."""
    check_writable(path)
    if get_file_type(path)[1:] not in _METADATA or is_gzipped(path):
        raise InputError(f"The figure's path must end in .png, .pdf or .svg, not {path}.")


def render_figure(figure: Figure, file: IO[bytes], file_format: str) -> None:
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, format=file_format, dpi=200, metadata=_METADATA[file_format])
