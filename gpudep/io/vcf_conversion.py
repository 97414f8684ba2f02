"""Converts VCF or BCF, in one pass, to files of fixed-width rows that allow random access."""

from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_count, log
from gpudep.io.plink import VARIANT_MAJOR_MAGIC
from gpudep.io.variants import (
    SEX_CHROMOSOME_NUMBERS,
    VARIANT_COLUMNS,
    Region,
    log_multiallelic_count,
    normalize_chromosome,
)
from gpudep.io.vcf_records import iterate_records, open_reader
from gpudep.runtime.jit import borrowing_kernel

CALLS_FILE = "calls.bed"
DOSAGES_FILE = "dosages.uint16"  # 0 for none, else 1 + the dosage times DOSAGE_SCALE.
VARIANTS_FILE = "variants.parquet"
SAMPLES_FILE = "samples.parquet"
DOSAGE_SCALE = 2**14  # PGEN's resolution, so that the formats give equal results.

_HARD_CALL_DISTANCE = 0.1  # PLINK 2's default.
_DOSAGE_TOLERANCE = 0.01  # For rounding in the program that wrote the file.
_VARIANTS_PER_BLOCK = 2**16
_X_CODES = {"X", "23"}
_HAPLOID_CODES = {"X", "Y", "M", "MT", *SEX_CHROMOSOME_NUMBERS}
# Haploid calls in fewer of the variants on X are deletions, and say nothing about sex.
_MIN_HAPLOID_FRACTION = 0.25
_POLYPLOID = -1
_UNKNOWN_ALLELE = -2
_NOTES = {
    "partial": ("partly missing call", "set {} such as ./1 to missing."),
    "filtered": ("record", "kept {} whose FILTER is not PASS."),
    "dosage_only": (
        "record",
        f"DS without GT in {{}}; a dosage within {_HARD_CALL_DISTANCE} of 0, 1 or 2 is a call.",
    ),
}


def convert_vcf(path: Path, regions: tuple[Region, ...], directory: Path) -> None:
    reader = open_reader(path)
    try:
        with (
            (directory / CALLS_FILE).open("wb") as calls_file,
            (directory / DOSAGES_FILE).open("wb") as dosages_file,
        ):
            converter = _Converter(path, reader.samples, calls_file, dosages_file)
            for record in iterate_records(path, reader, regions):
                converter.add_record(record)
            converter.write_tables(directory)
    except OSError as error:
        raise InputError(
            f"Cannot write the genotypes of {path} to {directory}: {error}.",
            hint="Set TMPDIR to a directory with more space.",
        ) from error
    finally:
        reader.close()


class _Converter:
    def __init__(
        self, path: Path, samples: list[str], calls_file: BinaryIO, dosages_file: BinaryIO
    ) -> None:
        self._path = path
        self._samples = samples
        self._calls_file = calls_file
        self._dosages_file = dosages_file
        self._calls = np.empty(len(samples), np.int8)
        self._ploidy = np.empty(len(samples), np.int8)
        self._packed_calls = np.empty(-(-len(samples) // 4), np.uint8)
        self._stored_dosages = np.empty(len(samples), np.uint16)
        self._x_call_counts = np.zeros((2, len(samples)), np.int64)  # Haploid, diploid.
        self._variant_count = 0
        self._variant_rows: list[tuple[Any, ...]] = []
        self._variant_blocks: list[pd.DataFrame] = []
        self._counts: Counter[str] = Counter()
        calls_file.write(VARIANT_MAJOR_MAGIC)

    def add_record(self, record: Any) -> None:
        alts = record.ALT or ["."]
        chromosome = normalize_chromosome(record.CHROM)
        # The integers that htslib parsed; cyvcf2's genotype arrays take four times as long.
        codes = record.format("GT", "Integer")
        dosages = self._read_dosages(record, len(alts))
        self._counts["multiallelic"] += len(alts) > 1
        self._counts["filtered"] += record.FILTER is not None
        self._counts["dosage_only"] += codes is None
        for index, alt in enumerate(alts):
            if codes is not None:
                self._decode_calls(record, codes, index + 1)
            elif dosages is not None:
                self._round_dosages(dosages[index])
            else:
                raise self._make_error(record, "no GT or DS values")
            _pack_calls(self._calls, self._packed_calls)
            self._calls_file.write(self._packed_calls.data)
            if dosages is not None:
                self._write_dosages(record, dosages[index], chromosome in _HAPLOID_CODES)
            has_haploid_calls = chromosome in _X_CODES and self._count_x_calls()
            locus = (record.CHROM, record.POS, alt, record.REF)
            self._variant_rows.append((record.ID or ".", *locus, has_haploid_calls))
            self._variant_count += 1
        if len(self._variant_rows) >= _VARIANTS_PER_BLOCK:
            self._flush_variant_rows()

    def write_tables(self, directory: Path) -> None:
        if self._dosages_file.tell():
            self._dosages_file.truncate(self._variant_count * self._stored_dosages.nbytes)
        if self._variant_rows or not self._variant_blocks:
            self._flush_variant_rows()
        pd.concat(self._variant_blocks, ignore_index=True).to_parquet(directory / VARIANTS_FILE)
        samples = pd.DataFrame({"sample": self._samples, "sex": self._infer_sex()})
        samples.to_parquet(directory / SAMPLES_FILE)
        log_multiallelic_count(self._path, self._counts["multiallelic"])
        for key, (noun, template) in _NOTES.items():
            if count := self._counts[key]:
                log.info(f"{self._path}: {template.format(format_count(count, noun))}")

    def _decode_calls(self, record: Any, codes: np.ndarray, allele: int) -> None:
        result = _count_alleles(codes, allele, len(record.ALT), self._calls, self._ploidy)
        if result == _POLYPLOID:
            raise self._make_error(record, "a polyploid call; only ploidies 1 and 2 are supported")
        if result == _UNKNOWN_ALLELE:
            raise self._make_error(record, "a call of an allele that ALT does not list")
        self._counts["partial"] += result if allele == 1 else 0

    def _read_dosages(self, record: Any, alt_count: int) -> np.ndarray | None:
        """Return ALT alleles by samples, or None if every dosage is missing."""
        dosages = record.format("DS")
        if dosages is not None and dosages.dtype != np.float32:
            raise self._make_error(record, "a DS field that the header does not declare as Float")
        if dosages is None or (dosages.shape[1] != alt_count and np.isnan(dosages).all()):
            return None
        if dosages.shape[1] != alt_count:
            raise self._make_error(record, "a DS field without one value for each ALT allele")
        return np.ascontiguousarray(dosages.T)

    def _round_dosages(self, dosages: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):  # htslib's missing value is a signaling NaN.
            nearest = np.rint(dosages).clip(0, 2)
            is_called = np.abs(dosages - nearest) <= _HARD_CALL_DISTANCE + 1e-6
        self._calls[:] = np.where(is_called, nearest, -1)
        self._ploidy[:] = 2

    def _write_dosages(self, record: Any, dosages: np.ndarray, can_be_haploid: bool) -> None:
        stored = self._stored_dosages
        if not _encode_dosages(dosages, self._calls, self._ploidy, can_be_haploid, stored):
            raise self._make_error(record, "a dosage below 0 or above the ploidy of its call")
        # Seeking past the variants without dosages leaves zeros.
        if (offset := self._variant_count * stored.nbytes) != self._dosages_file.tell():
            self._dosages_file.seek(offset)
        self._dosages_file.write(stored.data)

    def _count_x_calls(self) -> bool:
        """Count each sample's ploidy, if the variant has a haploid call. Return whether it has."""
        self._counts["x"] += 1
        is_called = self._calls >= 0
        is_haploid = is_called & (self._ploidy == 1)
        if not is_haploid.any():
            return False
        self._counts["haploid_x"] += 1
        self._x_call_counts += [is_haploid, is_called & ~is_haploid]
        return True

    def _infer_sex(self) -> np.ndarray:
        if self._counts["haploid_x"] < _MIN_HAPLOID_FRACTION * self._counts["x"]:
            return np.full(len(self._samples), np.nan)
        haploid, diploid = self._x_call_counts
        return np.select([haploid > diploid, diploid > haploid], [1, 2], np.nan)

    def _flush_variant_rows(self) -> None:
        columns = [*VARIANT_COLUMNS, "has_haploid_calls"]
        self._variant_blocks.append(pd.DataFrame(self._variant_rows, columns=columns))
        self._variant_rows = []

    def _make_error(self, record: Any, problem: str) -> InputError:
        return InputError(
            f"The record at {record.CHROM}:{record.POS} of {self._path} has {problem}."
        )


@borrowing_kernel
def _count_alleles(
    codes: np.ndarray, allele: int, alt_count: int, calls: np.ndarray, ploidy: np.ndarray
) -> int:
    """Fill `calls` and `ploidy`. Return the count of partly missing calls, or an error code.

    In BCF, ``(code >> 1) - 1`` is the allele index or -1, and a negative code is padding.
    """
    width = codes.shape[1]
    partial_count = 0
    max_allele = 0
    for sample in range(len(calls)):
        if width > 2 and codes[sample, 2] >= 0:
            return _POLYPLOID
        is_diploid = width > 1 and codes[sample, 1] >= 0
        first = (max(codes[sample, 0], 0) >> 1) - 1
        second = (codes[sample, 1] >> 1) - 1 if is_diploid else first
        max_allele = max(max_allele, first, second)
        partial_count += (first < 0) != (second < 0)
        calls[sample] = -1 if min(first, second) < 0 else (first == allele) + (second == allele)
        ploidy[sample] = 1 + is_diploid
    return _UNKNOWN_ALLELE if max_allele > alt_count else partial_count


@borrowing_kernel
def _pack_calls(calls: np.ndarray, packed: np.ndarray) -> None:
    """Write a .bed row: two bits for each call, 01, 11, 10 and 00 for -1, 0, 1 and 2."""
    packed[:] = 0
    for sample in range(len(calls)):
        bits = (0b00_10_11_01 >> (2 * calls[sample] + 2)) & 3
        packed[sample >> 2] |= bits << (2 * (sample & 3))


@borrowing_kernel
def _encode_dosages(
    dosages: np.ndarray,
    calls: np.ndarray,
    ploidy: np.ndarray,
    can_be_haploid: bool,
    stored: np.ndarray,
) -> bool:
    """Fill `stored`, with haploid dosages doubled. Return whether all are in range."""
    for sample in range(len(dosages)):
        # On an autosome, the call "." is a missing diploid call.
        is_haploid = ploidy[sample] == 1 and (can_be_haploid or calls[sample] >= 0)
        dosage = dosages[sample] * (2.0 if is_haploid else 1.0)
        if np.isnan(dosage):
            stored[sample] = 0
        elif -_DOSAGE_TOLERANCE <= dosage <= 2 + _DOSAGE_TOLERANCE:
            stored[sample] = 1 + int(min(max(dosage, 0.0), 2.0) * DOSAGE_SCALE + 0.5)
        else:
            return False
    return True
