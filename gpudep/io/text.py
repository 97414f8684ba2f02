"""Files as bytes and as text."""

import gzip
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

from gpudep.errors import Hint, InputError
from gpudep.io.unsupported import check_format_supported
from gpudep.runtime.file_names import FilePath, is_gzipped

_CODECS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def read_bytes(path: FilePath) -> bytes:
    """Read a file, and decompress it if its name ends in .gz."""
    try:
        with gzip.open(path) if is_gzipped(path) else Path(path).open("rb") as file:
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is corrupt, truncated or not gzipped: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: FilePath, encoding: str = "auto") -> str:
    """Read a file as text, without a byte-order mark and with "\\n" line ends."""
    check_format_supported(path)
    text = _decode_bytes(path, read_bytes(path), encoding).removeprefix("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    if "\0" in text:
        raise _make_encoding_error(path, encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    return unicodedata.normalize("NFC", text)  # Accents have two Unicode representations.


def _decode_bytes(path: FilePath, data: bytes, encoding: str) -> str:
    codec: str | None = encoding
    if encoding == "auto":
        import chardet

        # Among all encodings, short Western text is often misread. And the first character
        # beyond ASCII may be on the last line.
        codec = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_CODECS)["encoding"]
    if codec is None:
        raise _make_encoding_error(path, encoding)
    try:
        return data.decode(codec)
    except LookupError as error:
        problem = f"{encoding!r} is unknown. Try cp1252 or utf-16."
        raise InputError(problem, parameter="encoding") from error
    except UnicodeError as error:
        raise _make_encoding_error(path, encoding) from error


def _make_encoding_error(path: FilePath, encoding: str) -> InputError:
    expected = "UTF-8, UTF-16 or Windows-1252" if encoding == "auto" else encoding
    return InputError(
        f"{path} is not {expected} text.",
        hint=Hint("If it is text, name its encoding with {encoding}."),
    )


def iterate_lines(text: str, comment: str) -> Iterator[tuple[int, str]]:
    """Yield the number and stripped text of each line that is neither empty nor a comment."""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(comment):
            yield number, line
