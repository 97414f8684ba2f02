"""Notes, warnings and errors, which go to standard error."""

import logging
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpudep.errors import DataWarning, get_command_text

log = logging.getLogger("gpudep")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def sanitize_text(text: str) -> str:
    """Replace control characters, so that a name from a file cannot inject escape sequences."""
    return _CONTROL.sub(" ", text)


def print_message(text: str) -> None:
    print(sanitize_text(text), file=sys.stderr)


class MessageRecorder(logging.Handler):
    """Prints a run's notes and warnings, and keeps them for a report."""

    def __init__(self, arguments: Sequence[str], quiet: bool) -> None:
        super().__init__()
        self.command = shlex.join(["gpudep", *arguments])
        self.quiet = quiet
        self.notes: list[str] = []
        self.inputs: list[Path] = []

    def _format_message(self, message: object) -> str:
        """Omit the directory of a leading input path, unless two inputs have that name."""
        text = get_command_text(message)
        for path in self.inputs:
            is_unique = len({other for other in self.inputs if other.name == path.name}) == 1
            if is_unique and text.startswith(str(path.parent / path.stem)):
                return text.removeprefix(f"{path.parent}{os.sep}")
        return text

    def emit(self, record: logging.LogRecord) -> None:
        text = self._format_message(record.getMessage() if record.args else record.msg)
        if text in self.notes:
            return
        if record.levelno == logging.INFO:  # Other levels are about the machine, not the data.
            self.notes.append(text)
        if not self.quiet:
            print_message(text)

    def show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        text = f"Warning: {self._format_message(message)}"
        if text not in self.notes:
            self.notes.append(text)
            print_message(text)


@contextmanager
def record_messages(arguments: Sequence[str], quiet: bool) -> Iterator[None]:
    recorder = MessageRecorder(arguments, quiet)
    level = log.level
    log.addHandler(recorder)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=DataWarning):
            warnings.showwarning = recorder.show_warning
            yield
    finally:
        log.setLevel(level)
        log.removeHandler(recorder)


def get_recorder() -> MessageRecorder:
    return next(handler for handler in log.handlers if isinstance(handler, MessageRecorder))
