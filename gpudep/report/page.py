"""Rendering of a report's content into the HTML template."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from importlib.metadata import version
from importlib.resources import files
from io import BytesIO
from platform import python_version
from string import Template
from typing import Any

from matplotlib.figure import Figure

from gpudep import __version__
from gpudep.errors import InputError, get_command_text
from gpudep.plot.files import render_figure
from gpudep.report.content import CaptionedFigure, ReportContent, build_content
from gpudep.report.rows import describe_columns, describe_truncation, serialize_table
from gpudep.runtime.atomic_file import check_writable, replace_atomically
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped

_LIBRARIES = ("numpy", "scipy", "numba", "pandas")


def write_report(
    result: Any,
    path: FilePath,
    *,
    command: str | None = None,
    notes: Iterable[str] = (),
    figures: Iterable[tuple[Figure, str]] = (),
) -> None:
    """Write an HTML page of findings, figures, a searchable table and methods, atomically.

    Parameters
    ----------
    result
        The complete table of `screen_pathways` or `screen_features`, with its ``attrs``, or a
        `Network`.
    path
        Ends in .html.
    command
        The command or code that produced the result. By default the page shows a Python call.
    notes
        Additional notes, such as how the data was prepared.
    figures
        Additional (figure, caption) pairs, such as from `plot.draw_leading_genes`.
    """
    check_report_path(path)
    content = build_content(result)
    content.figures.extend(map(_check_figure, figures))
    page = _render_page(content, command, [notes] if isinstance(notes, str) else notes)
    with replace_atomically(path) as temporary:
        # A file name that is not UTF-8 may be part of the command.
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def check_report_path(path: FilePath) -> None:
    """Raise `InputError` if `write_report` cannot write `path`. Call it before a long run."""
    check_writable(path)
    if get_file_type(path) not in (".html", ".htm") or is_gzipped(path):
        raise InputError(f"The report's path must end in .html, not {path}.")


def _check_figure(item: object) -> CaptionedFigure:
    match item:
        case (Figure() as figure, str() as caption):
            return CaptionedFigure(figure, caption)
    raise InputError(f"must hold (figure, caption) pairs, not {item!r}.", parameter="figures")


def _render_page(content: ReportContent, command: str | None, notes: Iterable[str]) -> str:
    versions = [f"gpudep {__version__}", f"Python {python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    notes = dict.fromkeys([*notes, *map(get_command_text if command else str, content.notes)])
    texts = {
        "title": content.title,
        "summary": content.summary,
        "truncation": describe_truncation(content.table),
        "methods": content.methods,
        "command": command or content.call,
        "seed": str(content.seed),
        "backend": content.backend,
        "versions": ", ".join(versions),
    }
    return Template(_read_asset("page.html")).substitute(
        {name: escape(text) for name, text in texts.items()},
        findings=_render_list_items(content.findings),
        figures="\n".join(map(_render_figure_element, content.figures)),
        glossary="\n".join(
            f"<dt>{escape(name)}</dt><dd>{escape(meaning)}</dd>"
            for name, meaning in describe_columns(content.table).items()
        ),
        exclusions=_render_list_items(content.exclusions),
        notes=_render_list_items(note for note in notes if note not in content.findings),
        rows=serialize_table(content.table),
        style=_read_asset("page.css"),
        script=_read_asset("table.js"),
    )


def _read_asset(name: str) -> str:
    return files("gpudep.report").joinpath(name).read_text(encoding="utf-8")


def _render_list_items(texts: Iterable[object]) -> str:
    return "\n".join(f"<li>{escape(str(text))}</li>" for text in texts)


def _render_figure_element(item: CaptionedFigure) -> str:
    """Embed the SVG in an img element, which isolates its scripts and styles from the page."""
    image = BytesIO()
    caption = escape(item.caption)
    render_figure(item.figure, image, "svg")
    source = f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
    min_width = round(62 * item.figure.get_figwidth())
    return (
        f'<figure><div class="scroll" tabindex="0"><img src="{source}" alt="{caption}" '
        f'style="--min-width: {min_width}px"></div><figcaption>{caption}</figcaption></figure>'
    )
