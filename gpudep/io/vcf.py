"""VCF and BCF genotypes, read a block of variants at a time from a temporary conversion."""

import os
import shutil
import threading
import weakref
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, format_count, log
from gpudep.io import vcf_conversion
from gpudep.io.genotype_file import GenotypeFile, check_reader_installed, convert_to_dosages
from gpudep.io.plink import read_bed
from gpudep.io.variants import (
    VARIANT_COLUMNS,
    Region,
    index_variants,
    is_on_chromosomes,
    name_unnamed_variants,
)
from gpudep.resampling.chunks import plan_chunks

VCF = (".vcf", ".bcf")

_MAX_PSEUDOAUTOSOMAL_LENGTH = 10**7


def open_vcf(path: Path, regions: tuple[Region, ...]) -> "VcfFile":
    """Open the variants in `regions`, and possibly others. No `regions` means all variants."""
    check_reader_installed(path, "cyvcf2", "genotypes")
    check_reader_installed(path, "bed_reader", "genotypes")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    genotypes = VcfFile(path)
    genotypes._conversion = _Conversion(genotypes.path, regions)
    if not len(genotypes.columns):
        raise InputError(f"{path} has no variants" + (Hint(" in {region}.") if regions else "."))
    if male_count := (genotypes.samples["sex"] == 1).sum():
        log.info(f"{path}: {format_count(male_count, 'sample')} with haploid X calls, so male.")
    return genotypes


class _Conversion:
    """The converted files. An unpickled copy reuses them if it can access their directory."""

    def __init__(
        self, path: Path, regions: tuple[Region, ...], directory: Path | None = None
    ) -> None:
        self.regions = regions
        self._path = path
        self._directory = directory
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Conversion, (self._path, self.regions, self._directory)

    def get_path(self, name: str) -> Path:
        with self._lock:
            if self._directory is None or not (self._directory / name).is_file():
                self._directory = self._convert_file()
            return self._directory / name

    def _convert_file(self) -> Path:
        directory = Path(mkdtemp(prefix="gpudep-"))
        remove = weakref.finalize(self, _remove_temporary_directory, directory, os.getpid())
        try:
            vcf_conversion.convert_vcf(self._path, self.regions, directory)
        except BaseException:
            remove()
            raise
        return directory


def _remove_temporary_directory(directory: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked child shares the directory.
        shutil.rmtree(directory, ignore_errors=True)


class VcfFile(GenotypeFile):
    """A genotype is the number of copies of one ALT allele. A haploid call is 0 or 2."""

    _conversion: _Conversion
    _PICKLED_ATTRIBUTES = (*GenotypeFile._PICKLED_ATTRIBUTES, "_conversion")

    @cached_property
    def has_dosages(self) -> bool:
        return self._conversion.get_path(vcf_conversion.DOSAGES_FILE).stat().st_size > 0

    @property
    def identity(self) -> tuple[Any, ...]:
        if not self._conversion.regions:
            return super().identity
        # The variant indices depend on how many records the conversion skipped.
        return *super().identity[:2], self.variants["position"], self.columns

    @cached_property
    def _sample_table(self) -> pd.DataFrame:
        table = pd.read_parquet(self._conversion.get_path(vcf_conversion.SAMPLES_FILE))
        return table.set_axis(pd.Index(table["sample"]))

    @cached_property
    def _variant_table(self) -> pd.DataFrame:
        return index_variants(self.path, name_unnamed_variants(self._read_table(VARIANT_COLUMNS)))

    def _reopen_file(self) -> Self:
        return super()._reopen_file()._copy(_conversion=_Conversion(self.path, ()))

    def _read_table(self, columns: list[str]) -> pd.DataFrame:
        path = self._conversion.get_path(vcf_conversion.VARIANTS_FILE)
        return pd.read_parquet(path, columns=columns)

    def _read_calls(self, indices: np.ndarray) -> np.ndarray:
        shape = len(self._all_rows), len(self._variant_table)
        path = self._conversion.get_path(vcf_conversion.CALLS_FILE)
        return read_bed(path, shape, self._rows, indices)

    def _read_dosages(self, indices: np.ndarray) -> np.ndarray:
        stored = np.empty((len(indices), len(self._all_rows)), np.uint16)
        with self._conversion.get_path(vcf_conversion.DOSAGES_FILE).open("rb") as file:
            for row, index in zip(stored, indices.tolist(), strict=True):
                file.seek(index * row.nbytes)
                file.readinto(row.data)
        stored = stored[:, self._rows].T
        dosages = stored.astype(np.float32)
        dosages -= 1
        dosages /= vcf_conversion.DOSAGE_SCALE
        if not stored.all():
            np.copyto(dosages, convert_to_dosages(self._read_calls(indices)), where=stored == 0)
        return dosages

    def _find_sex_linked(self) -> np.ndarray:
        return super()._find_sex_linked() & ~self._is_pseudoautosomal

    @cached_property
    def _is_pseudoautosomal(self) -> np.ndarray:
        """The ends of X, beyond all haploid calls, in which a male is heterozygous.

        This needs no genome build, and does not mistake haploid calls written as 1/1 for diploid.
        """
        positions = self._variant_table["position"].to_numpy()
        is_on_x = is_on_chromosomes(self._variant_table, "X")
        is_pseudoautosomal = np.zeros(len(positions), bool)
        haploid_positions = positions[self._read_table(["has_haploid_calls"]).iloc[:, 0].to_numpy()]
        male_rows = np.flatnonzero(self._sample_table["sex"] == 1)
        if not len(male_rows):
            return is_pseudoautosomal
        males = self._copy(_rows=male_rows)
        for is_at_end in [positions < haploid_positions.min(), positions > haploid_positions.max()]:
            indices = np.flatnonzero(is_on_x & is_at_end)
            if not len(indices) or np.ptp(positions[indices]) > _MAX_PSEUDOAUTOSOMAL_LENGTH:
                continue
            chunks = plan_chunks(len(indices), 2 * len(male_rows))
            has_heterozygote = any((males._read_calls(indices[c]) == 1).any() for c in chunks)
            is_pseudoautosomal[indices] = has_heterozygote
        return is_pseudoautosomal
