"""Output of a result to standard output, a file, a figure or a report."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpudep
from gpudep.cli import messages
from gpudep.cli.options import OUTPUT, option
from gpudep.errors import InputError
from gpudep.runtime.atomic_file import check_writable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class OutputOptions:
    output: Annotated[
        Path | None,
        option("Save the result; the extension sets the format.", "FILE", OUTPUT, "--output", "-o"),
    ] = None
    top: Annotated[
        int | None,
        option("Show this many rows, aligned, even in a pipe. Default: 20.", "N", OUTPUT, min=1),
    ] = None
    # Subclasses expose these as options.
    plot: Path | None = field(default=None, init=False)
    report: Path | None = field(default=None, init=False)
    scores: Path | None = field(default=None, init=False)

    def _list_paths(self) -> list[Path]:
        return list(filter(None, [self.output, self.scores, self.plot, self.report]))

    def check_paths(
        self,
        *inputs: Path | None,
        checkpoint: Path | None = None,
        check_name: Callable[[Path], None] | None = None,
    ) -> None:
        """Reject, before any work, output paths that are not writable or are also `inputs`."""
        from gpudep.results.table_file import check_table_path

        messages.get_recorder().inputs = input_paths = list(filter(None, inputs))
        _check_distinct(input_paths, filter(None, [*self._list_paths(), checkpoint]))
        if self.output:
            (check_name or check_table_path)(self.output)
        if self.scores:
            check_table_path(self.scores)
        if self.plot:
            gpudep.plot.check_picture_path(self.plot)
        if self.report:
            check_writable(self.report)
            if self.report.suffix.lower() not in (".html", ".htm"):
                raise InputError(f"--report must end in .html, not {self.report.name!r}.")

    def write_result(
        self,
        table: "pd.DataFrame",
        summary_columns: Iterable[str] | None = None,
        *,
        result: Any = None,
        draw: Callable[[], Any] | None = None,
        write: Callable[[Path], None] | None = None,
        scores: Any = None,
        figures: Iterable[tuple[Any, str]] = (),
    ) -> None:
        """Write the files first, because the reader of standard output may close it early.

        `result` is the subject of figures and reports, if that is not `table`. `figures` is
        consumed only for a report.
        """
        result = table if result is None else result
        figure: Any = self.plot and (draw() if draw else gpudep.plot.overview(result))
        if self.output and write:
            write(self.output)
        elif self.output:
            gpudep.write_table(table, self.output)
        if self.scores:
            gpudep.write_table(scores, self.scores)
        if self.plot:
            gpudep.plot.save(figure, self.plot)
        if self.report:
            recorder = messages.get_recorder()
            gpudep.write_report(
                result, self.report, command=recorder.command, notes=recorder.notes, figures=figures
            )
        if written := list(map(str, self._list_paths())):
            messages.log.info(f"Wrote {', '.join(written)}.")

        if self.top or sys.stdout.isatty():
            from gpudep.cli.terminal import show_table

            show_table(
                table,
                summary_columns,
                self.top or 20,
                saved=self.output is not None,
            )
        elif not self.output:
            _print_tsv(table)


@dataclass(frozen=True)
class PlotOptions(OutputOptions):
    plot: Annotated[Path | None, option("Save a .png, .svg or .pdf figure.", "FILE", OUTPUT)] = None


@dataclass(frozen=True)
class ReportOptions(PlotOptions):
    report: Annotated[Path | None, option("Save a standalone .html report.", "FILE", OUTPUT)] = None


def _check_distinct(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    uses = {_get_file_identity(path): "an input" for path in inputs}
    for path in outputs:
        if (identity := _get_file_identity(path)) in uses:
            raise InputError(f"{path} is also {uses[identity]}. Choose another output path.")
        uses[identity] = "another output"


def _get_file_identity(path: Path) -> object:
    """Return a key that is equal for all paths of one file."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _print_tsv(table: "pd.DataFrame") -> None:
    from gpudep.results.formula_escape import escape_formulas
    from gpudep.results.table_file import index_as_column

    table = escape_formulas(index_as_column(table))
    try:
        table.to_csv(sys.stdout.buffer, sep="\t", index=False, lineterminator="\n")
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # Typer ends quietly.
    except OSError as error:
        sys.stdout = None  # Python would try to flush it again at exit.
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from error
