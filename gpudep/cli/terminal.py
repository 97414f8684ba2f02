"""Terminal view of a result: the first rows and the main columns, rounded."""

import io
import sys
from collections.abc import Iterable

import numpy as np
import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpudep.cli.messages import sanitize_text
from gpudep.results.table_file import index_as_column

_MIN_TEXT_WIDTH = 24  # Of a truncated text column.


def show_table(
    table: pd.DataFrame, summary: Iterable[str] | None, top: int, *, saved: bool
) -> None:
    """`summary` lists the columns by priority. Those that do not fit are omitted."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not be encodable.
        sys.stdout.reconfigure(errors="replace")
    console = Console(markup=False, emoji=False, highlight=False)
    if table.empty:
        console.print("The result has no rows.")
        return
    rows = index_as_column(table.head(top))
    if len(table) == 1 and summary is None:
        console.print(_render_record(rows.astype(object).iloc[0]))
        return
    labels = list(rows.columns[: rows.shape[1] - table.shape[1]])
    columns = table if summary is None else summary
    names = [*labels, *(name for name in columns if name in table)]
    cells = {name: list(map(_format_value, rows[name])) for name in names}
    if "pvalue_is_bound" in table:
        sign = "<=" if console.options.ascii_only else "≤"
        for name in cells.keys() & {"pvalue", "pvalue_fdr"}:
            for row in np.flatnonzero(rows["pvalue_is_bound"].eq(True)):
                cells[name][row] = f"{sign} {cells[name][row]}"
    cells = {name: column for name, column in cells.items() if any(column)}
    view = _render_columns(rows, cells, console.width)
    console.print(view)
    if len(rows) < len(table) or len(view.columns) < rows.shape[1]:
        extent = f"{len(rows):,} of {len(table):,} rows, {len(view.columns)} of {rows.shape[1]:,}"
        console.print(
            f"{extent} columns.{'' if saved else ' -o FILE saves them all.'}", style="dim"
        )


def _format_heading(name: str) -> str:
    """Wrap the name of a contrast, which is much wider than its values."""
    contrast = _format_value(name).removeprefix("pvalue_fdr_")
    if contrast == _format_value(name) or "_vs_" not in contrast:
        return _format_value(name)
    return "pvalue_fdr\n" + contrast.replace("_vs_", "\nvs ", 1)


def _render_record(row: pd.Series) -> Table:
    view = Table.grid(padding=(0, 2))
    view.add_column(style="bold", no_wrap=True)
    view.add_column(overflow="fold")
    for name, value in row.items():
        if text := _format_value(value):
            view.add_row(Text(_format_value(name)), Text(text))
    return view


def _render_columns(rows: pd.DataFrame, cells: dict[str, list[str]], free_width: int) -> Table:
    view = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in cells.items():
        heading, is_number = _format_heading(name), rows[name].dtype.kind in "iuf"
        width = max(map(cell_len, [*heading.split("\n"), *column]))
        if not view.columns:  # Reserve space for the p-value.
            width = min(width, max(_MIN_TEXT_WIDTH, free_width - 26))
        elif not is_number and free_width >= _MIN_TEXT_WIDTH:
            width = min(width, free_width)
        elif width > free_width:
            break
        justify = "right" if is_number else "left"
        view.add_column(Text(heading), justify=justify, width=width, no_wrap=True)  # type: ignore[arg-type]
        free_width -= width + 2
    for row in zip(*list(cells.values())[: len(view.columns)], strict=True):
        view.add_row(*map(Text, row))
    return view


def _format_value(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e12 else f"{value:.3g}"
    return sanitize_text(str(value))
