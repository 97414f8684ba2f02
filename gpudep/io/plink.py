"""PLINK 1 genotypes (.bed, .bim and .fam), read a block of variants at a time."""

import gzip
import os
import shutil
import weakref
import zlib
from functools import cached_property
from pathlib import Path
from tempfile import mkstemp
from typing import IO, Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_count, log
from gpudep.io.genotype_file import GenotypeFile, check_reader_installed
from gpudep.io.plink_samples import FAM_COLUMNS, decode_samples, make_phenotype_names
from gpudep.io.unsupported import check_format_supported
from gpudep.io.variants import index_variants
from gpudep.runtime.file_names import FilePath, get_file_type, is_gzipped
from gpudep.settings import get_thread_count

PLINK = (".bed", ".bim", ".fam")

_BIM = {
    "chromosome": "str",
    "variant": "str",
    "centimorgans": "float64",
    "position": "int64",
    "counted_allele": "str",
    "other_allele": "str",
}
VARIANT_MAJOR_MAGIC = b"\x6c\x1b\x01"
_SAMPLE_MAJOR_MAGIC = b"\x6c\x1b\x00"


def read_plink(path: FilePath) -> "PlinkFile":
    """Open PLINK 1 genotypes without loading them. `read_genotypes` also reads other formats.

    Parameters
    ----------
    path : path
        The .bed, .bim or .fam file, or the name that they share. Each may be gzipped; a gzipped
        .bed file is decompressed into the temporary directory.

    Returns
    -------
    PlinkFile
        Its `samples` hold the .fam columns and its `variants` the .bim columns.
        ``select_samples`` returns a row selection.
    """
    check_format_supported(path)
    check_reader_installed(path, "bed_reader", "omics")
    genotypes = PlinkFile(_find_file(Path(path), ".bed"))
    genotypes._check_size()
    return genotypes


class PlinkFile(GenotypeFile):
    """A genotype is the number of copies of `allele1`, which is the `counted_allele`."""

    @cached_property
    def _sample_table(self) -> pd.DataFrame:
        return read_fam(_find_file(self.path, ".fam"))

    @cached_property
    def _variant_table(self) -> pd.DataFrame:
        path = _find_file(self.path, ".bim")
        table = index_variants(path, read_bim(path))
        alleles = table[["counted_allele", "other_allele"]]
        return table.set_axis([*table.columns[:-2], "allele1", "allele2"], axis=1).assign(**alleles)

    def _read_calls(self, indices: np.ndarray) -> np.ndarray:
        bed = self._bed  # Holding it keeps a decompressed copy alive.
        shape = len(self._all_rows), len(self._variant_table)
        return read_bed(bed.path, shape, self._rows, indices)

    @cached_property
    def _bed(self) -> "_SeekableFile":
        return _SeekableFile(self.path)

    def _check_size(self) -> None:
        try:
            with self._bed.path.open("rb") as file:
                start = file.read(3)
                size = file.seek(0, os.SEEK_END)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        if start not in (VARIANT_MAJOR_MAGIC, _SAMPLE_MAJOR_MAGIC):
            raise InputError(f"{self.path} is not a PLINK 1 .bed file. Make one with --make-bed.")
        sample_count = len(self._all_rows)
        variant_count = len(self._variant_table)
        variant_major_size = variant_count * -(-sample_count // 4)
        sample_major_size = sample_count * -(-variant_count // 4)
        expected = 3 + (variant_major_size if start == VARIANT_MAJOR_MAGIC else sample_major_size)
        if size != expected:
            raise InputError(
                f"{self.path} has {size:,} bytes, but {sample_count:,} samples and "
                f"{variant_count:,} variants take {expected:,}. It is truncated, or the .fam or "
                ".bim file belongs to another data set."
            )


def read_bed(
    path: Path, shape: tuple[int, int], rows: np.ndarray | slice, columns: np.ndarray
) -> np.ndarray:
    """Return int8 calls, negative if missing. `shape` is the file's: samples by variants."""
    from bed_reader import open_bed

    try:
        with open_bed(path, *shape) as reader:
            return reader.read((rows, columns), "int8", num_threads=get_thread_count())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


class _SeekableFile:
    """A file that allows random access: the original, or a temporary copy if that is gzipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not is_gzipped(path):
            return
        try:
            descriptor, name = mkstemp(".bed", "gpudep-")
            self.path = Path(name)
            weakref.finalize(self, _remove_temporary_file, self.path, os.getpid())
            with os.fdopen(descriptor, "wb") as copy, gzip.open(path) as compressed:
                shutil.copyfileobj(compressed, copy)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot decompress {path} to a temporary file: {error}.") from error


def _remove_temporary_file(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child shares the copy.
        path.unlink(missing_ok=True)


def _find_file(path: Path, extension: str) -> Path:
    """Return the file with `extension` in the file set that `path` names."""
    if get_file_type(path) == extension and path.is_file():
        return path
    stem = path.with_suffix("") if is_gzipped(path) else path
    stem = stem.with_suffix("") if get_file_type(path) in PLINK else path
    for candidate in [Path(f"{stem}{extension}"), Path(f"{stem}{extension}.gz")]:
        if candidate.is_file():
            return candidate
    raise InputError(f"There is no {stem}{extension}. Keep the .bed, .bim and .fam files together.")


def read_fields(
    path: Path, types: Any, stream: IO[str] | None = None, **options: Any
) -> pd.DataFrame:
    """Parse fields that blanks separate, from `stream` if `path` is already open."""
    options |= {"sep": r"\s+", "header": None, "na_filter": False, "quoting": 3}
    try:
        table = pd.read_csv(stream or path, dtype=types, **options)
    except (ValueError, OverflowError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} as a PLINK file: {str(error).strip()}.") from error
    if (short := (table.iloc[:, -1] == "").to_numpy(bool)).any():
        row = f"{'Data line' if stream else 'Line'} {short.argmax() + 1}"
        raise InputError(f"{row} of {path} has fewer fields than the first.")
    return table


def read_bim(path: Path) -> pd.DataFrame:
    columns = dict(_BIM)
    column_count = read_fields(path, str, nrows=1).shape[1]
    if column_count == len(_BIM) - 1:
        del columns["centimorgans"]
    if column_count != len(columns):
        raise InputError(f"{path} has {column_count} columns, but a .bim file has 5 or 6.")
    table = read_fields(path, dict(enumerate(columns.values())))
    table = table.set_axis(list(columns), axis=1).reindex(columns=list(_BIM), fill_value=0.0)
    if unplaced_count := (table["position"] < 0).sum():
        log.info(
            f"{path}: kept {format_count(unplaced_count, 'unplaced variant')} (negative position), "
            "which PLINK would skip."
        )
    return table


def read_fam(path: Path) -> pd.DataFrame:
    table = read_fields(path, str)
    if (phenotypes := table.shape[1] - len(FAM_COLUMNS)) < 0:
        raise InputError(f"{path} has {table.shape[1]} columns, but a .fam file has at least five.")
    traits = make_phenotype_names(phenotypes)
    table.columns = pd.Index(FAM_COLUMNS + traits)
    return decode_samples(path, table, traits)
