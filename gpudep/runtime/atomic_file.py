"""Output files that appear complete or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory

from gpudep.errors import InputError

_SUFFIX = ".partial"


def check_writable(path: str | os.PathLike[str]) -> None:
    """Reject a path that cannot be written, before any long work is done for it."""
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir():
            problem = "it is a directory. Give a file name"
        elif not target.parent.is_dir():
            problem = f"there is no directory {target.parent}. Create it first"
        elif target.exists() and not target.is_file():
            problem = "it is not a regular file. Choose another name"
        elif target.exists() and not os.access(target, os.W_OK):
            problem = "it is read-only. Choose another name"
        elif not os.access(target.parent, os.W_OK | os.X_OK):
            problem = "its directory is read-only. Choose another directory"
        else:
            return
    except OSError as error:
        problem = str(error.strerror)
    raise InputError(f"Cannot write {path}: {problem}.")


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`, which replaces `path` on success."""
    check_writable(path)
    target = Path(os.path.realpath(path))  # Write through a link, as open() does.
    try:
        # In its own directory the file keeps its name, which gzip records, and its permissions.
        with TemporaryDirectory(_SUFFIX, _get_prefix(target), target.parent) as directory:
            temporary = Path(directory, Path(path).name)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except OSError as error:
        intact = " The previous file is intact." * os.path.lexists(target)
        raise InputError(f"Cannot write {path}: {error.strerror or error}.{intact}") from error


def remove_partial_files(target: Path) -> None:
    """Remove what killed writers of `target` left. The caller must exclude live ones."""
    for partial in target.parent.glob(f"{escape(_get_prefix(target))}????????{_SUFFIX}"):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def _get_prefix(target: Path) -> str:
    return f".{target.name[:100]}."
