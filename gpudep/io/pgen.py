"""PLINK 2 genotypes (.pgen, .pvar and .psam), read a block of variants at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpudep.errors import InputError
from gpudep.io.genotype_file import GenotypeFile, check_reader_installed, convert_to_dosages
from gpudep.io.plink import read_bim, read_fam, read_fields
from gpudep.io.plink_samples import FAM_COLUMNS, decode_samples
from gpudep.io.variants import (
    VARIANT_COLUMNS,
    index_variants,
    log_multiallelic_count,
    name_unnamed_variants,
)

PGEN = (".pgen", ".pvar", ".psam")

_PVAR_COLUMNS = dict(zip(["ID", "CHROM", "POS", "ALT", "REF"], VARIANT_COLUMNS, strict=True))
_PSAM_COLUMNS = dict(zip(["FID", "IID", "PAT", "MAT", "SEX"], FAM_COLUMNS, strict=True))
_VARIANT_SUFFIXES = (".pvar", ".pvar.zst", ".pvar.gz", ".bim")
_SAMPLE_SUFFIXES = (".psam", ".psam.gz", ".fam")
# From the PGEN specification.
_CALLS_ONLY_MODES = (0x01, 0x02)
_INDEXED_MODES = (0x10, 0x11)
_RECORDS_PER_BLOCK = 2**16
_DOSAGE_BITS = 0x60


class _Records(NamedTuple):
    """A record of the file has one variant for each ALT allele."""

    variants: pd.DataFrame
    alt_counts: np.ndarray  # For each record.


def open_pgen(path: Path) -> "PgenFile":
    check_reader_installed(path, "pgenlib", "genotypes")
    prefix = path.with_suffix("") if path.suffix.lower() in (".gz", ".zst") else path
    prefix = prefix.with_suffix("") if prefix.suffix.lower() in PGEN else prefix
    genotypes = PgenFile(_find_file(prefix, (".pgen",)))
    # Opening compares the counts of the three files, and the last record detects truncation.
    genotypes.read_columns(np.array([len(genotypes.columns) - 1]))
    return genotypes


class PgenFile(GenotypeFile):
    """A genotype is the number of copies of one ALT allele."""

    @cached_property
    def has_dosages(self) -> bool:
        return _has_dosage_records(self.path)

    @cached_property
    def _sample_table(self) -> pd.DataFrame:
        return _read_psam(_find_file(self.path.with_suffix(""), _SAMPLE_SUFFIXES))

    @cached_property
    def _records(self) -> _Records:
        return _read_pvar(_find_file(self.path.with_suffix(""), _VARIANT_SUFFIXES))

    @property
    def _variant_table(self) -> pd.DataFrame:
        return self._records.variants

    @cached_property
    def _variant_offsets(self) -> np.ndarray:
        """The index of each record's first variant, and then the variant count."""
        return np.concatenate([[0], self._records.alt_counts.cumsum()])

    def _find_records(self, indices: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self._variant_offsets, indices, "right") - 1).astype(np.uint32)

    def _read_calls(self, indices: np.ndarray) -> np.ndarray:
        records = self._find_records(indices)
        alleles = indices - self._variant_offsets[records] + 1
        calls = np.empty((len(indices), len(self.index)), np.int8)
        with self._open_reader() as reader:
            reader.read_list(records, calls)
            for row in np.flatnonzero(alleles > 1):
                reader.read(records[row], calls[row], alleles[row])
        return calls.T

    def _read_dosages(self, indices: np.ndarray) -> np.ndarray:
        records = self._find_records(indices)
        # The format stores dosages for biallelic records only.
        is_biallelic = self._records.alt_counts[records] == 1
        stored = np.empty((np.count_nonzero(is_biallelic), len(self.index)), np.float32)
        if len(stored):
            with self._open_reader() as reader:
                reader.read_dosages_list(records[is_biallelic], stored)
        stored[stored < 0] = np.nan
        if is_biallelic.all():
            return stored.T
        dosages = convert_to_dosages(self._read_calls(indices))
        dosages[:, is_biallelic] = stored.T
        return dosages

    @contextmanager
    def _open_reader(self) -> Iterator[Any]:
        """Open a reader for one read, because a reader is not thread-safe."""
        from pgenlib import PgenReader

        offsets = self._variant_offsets
        record_count = len(offsets) - 1
        options: dict[str, Any] = {
            "raw_sample_ct": len(self._all_rows),
            "variant_ct": record_count,
        }
        if offsets[-1] > record_count:
            options["allele_idx_offsets"] = (offsets + np.arange(len(offsets))).astype(np.uintp)
        if not isinstance(self._rows, slice):
            options["sample_subset"] = self._rows.astype(np.uint32)
        try:
            with PgenReader(bytes(self.path), **options) as reader:
                yield reader
        except RuntimeError as error:
            detail = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
            raise InputError(
                f"Cannot read {self.path}: {' '.join(detail.split()).rstrip('.')}.",
                hint="It is truncated, or the .pvar or .psam file belongs to another data set.",
            ) from error


def _find_file(prefix: Path, suffixes: tuple[str, ...]) -> Path:
    for suffix in suffixes:
        if (path := Path(f"{prefix}{suffix}")).is_file():
            return path
    raise InputError(
        f"There is no {prefix}{suffixes[0]}. Keep the .pgen, .pvar and .psam files together."
    )


def _has_dosage_records(path: Path) -> bool:
    """Search the record types in the header, which pgenlib does not expose."""
    with path.open("rb") as file:
        header = file.read(12)
        if header[2] not in _INDEXED_MODES:
            return header[2] not in _CALLS_ONLY_MODES
        record_count = int.from_bytes(header[3:7], "little")
        flags = header[11]
        if not 4 <= flags & 0x0F < 8:  # Record types of four bits have no dosage bits.
            return False
        length_and_allele_bytes = (flags & 3) + 1 + (flags >> 4 & 3)
        has_reference_flags = flags >> 6 == 3
        block_starts = range(0, record_count, _RECORDS_PER_BLOCK)
        file.seek(8 * len(block_starts), io.SEEK_CUR)
        for start in block_starts:
            count = min(_RECORDS_PER_BLOCK, record_count - start)
            if (np.frombuffer(file.read(count), np.uint8) & _DOSAGE_BITS).any():
                return True
            flag_bytes = -(-count // 8) if has_reference_flags else 0
            file.seek(count * length_and_allele_bytes + flag_bytes, io.SEEK_CUR)
    return False


@contextmanager
def _open_after_header(path: Path) -> Iterator[tuple[list[str], io.TextIOWrapper]]:
    """Yield the column names, if there is a header, and the stream that follows them."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as stream:
            header = next((line for line in stream if not line.startswith("##")), "")
            yield header[1:].split() if header.startswith("#") else [], stream
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error


def _read_pvar(path: Path) -> _Records:
    with _open_after_header(path) as (names, stream):
        if not names:
            table = read_bim(path)
        elif absent := [name for name in _PVAR_COLUMNS if name not in names]:
            raise InputError(f"The header of {path} has no column {absent[0]}.")
        else:
            types = {names.index(name): "int64" if name == "POS" else str for name in _PVAR_COLUMNS}
            table = read_fields(path, types, stream=stream, usecols=list(types))
            table = table.rename(columns=lambda index: _PVAR_COLUMNS[names[index]])
    table = table[VARIANT_COLUMNS]
    alt_counts = table["counted_allele"].str.count(",").to_numpy(np.int64) + 1
    if multiallelic_count := np.count_nonzero(alt_counts > 1):
        alleles = table["counted_allele"].str.split(",").explode().astype(str)
        table = table.loc[alleles.index].assign(counted_allele=alleles.array).reset_index(drop=True)
    log_multiallelic_count(path, int(multiallelic_count))
    return _Records(index_variants(path, name_unnamed_variants(table)), alt_counts)


def _read_psam(path: Path) -> pd.DataFrame:
    with _open_after_header(path) as (names, stream):
        if not names:
            return read_fam(path)
        table = read_fields(path, str, stream=stream)
    if "IID" not in names or len(set(names)) != len(names) or len(names) != table.shape[1]:
        raise InputError(f"The header of {path} must name each column once, and include IID.")
    table = table.set_axis([_PSAM_COLUMNS.get(name, name) for name in names], axis=1)
    traits = [name for name in table if name not in [*FAM_COLUMNS, "SID"]]
    # PLINK 2 writes NONE for a missing categorical phenotype.
    table[traits] = table[traits].mask(table[traits] == "NONE")
    table = decode_samples(path, table if "sex" in table else table.assign(sex="NA"), traits)
    if traits and "phenotype" not in table:
        table["phenotype"] = table[traits[0]]  # The name that it has in a .fam file.
    return table
