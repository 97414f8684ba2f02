"""The format and compression that a file name denotes."""

import os
from pathlib import Path

FilePath = str | os.PathLike[str]


def get_file_type(path: FilePath) -> str:
    """The extension that names the format: ".csv" for a.csv, A.CSV and a.csv.gz."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".gz"
