"""A checkpoint on disk: an .npz archive with a JSON header. docs/scale.md gives the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from gpudep.errors import InputError
from gpudep.runtime.atomic_file import remove_partial_files, replace_atomically

FORMAT = "gpudep checkpoint"
VERSION = 1

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def write_archive(path: Path, header: Header, arrays: Arrays) -> None:
    """Whatever happens meanwhile, `path` holds either the old checkpoint or the new one."""
    header = {"format": FORMAT, "version": VERSION, "arrays": list(arrays), **header}
    remove_partial_files(path)
    with replace_atomically(path) as temporary, ZipFile(temporary, "w") as archive:
        archive.writestr("header.json", json.dumps(header, indent=1))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_header(path: Path) -> Header:
    with _open_archive(path) as archive:
        header = json.loads(archive.read("header.json"))
        if header["format"] != FORMAT:
            raise ValueError("it has another format")
        version = header["version"]
    if version != VERSION:
        raise InputError(
            f"{path} is a checkpoint of version {version}, but this gpudep reads {VERSION}. "
            "Use the release that wrote it, or another path."
        )
    return header


def read_arrays(path: Path, header: Header) -> Arrays:
    # Reading a member whole verifies its checksum before NumPy trusts any of it.
    with _open_archive(path) as archive:
        return {
            name: np.load(BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
            for name in header["arrays"]
        }


@contextmanager
def _open_archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except MemoryError:
        raise
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged archive can make zipfile raise nearly anything.
        raise InputError(
            f"{path} is damaged, or is not a checkpoint ({error}). It was left as it is. "
            "To start again, remove it or give another path."
        ) from error
