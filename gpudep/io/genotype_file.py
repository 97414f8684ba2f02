"""Base class of the genotype formats: a selection of the samples and variants of a file."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from importlib.util import find_spec
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, format_count, format_examples, log
from gpudep.io.column_file import FileOnDisk
from gpudep.io.plink_samples import decode_sex
from gpudep.io.variants import is_in_region, is_on_chromosomes, parse_regions
from gpudep.resampling.chunks import plan_chunks
from gpudep.runtime.file_names import FilePath

_FILTER_BYTES_PER_GENOTYPE = 16


class GenotypeFile(FileOnDisk):
    """Samples by variants. A genotype is the number of copies of `counted_allele`."""

    _variant_indices: np.ndarray | None = None  # None selects every variant.
    _assigned_sex: np.ndarray | None = None  # For every sample of the file.
    _has_region = False
    _thresholds: tuple[tuple[float | None, float | None], ...] = ()  # maf and min_call_rate
    _PICKLED_ATTRIBUTES: tuple[str, ...] = (
        "_variant_indices",
        "_assigned_sex",
        "_has_region",
        "_thresholds",
    )

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in self._PICKLED_ATTRIBUTES}
        return *super().__reduce__(), state

    @property
    def samples(self) -> pd.DataFrame:
        """`sex` (1 for males, 2 for females), and any pedigree and phenotypes of the file."""
        samples = self._sample_table.drop(columns="sample")
        if self._assigned_sex is not None:
            samples["sex"] = self._assigned_sex
        return samples.iloc[self._rows]

    @property
    def sample_keys(self) -> pd.DataFrame:
        """The FID, if the file has one, and the IID of each sample."""
        return self._sample_table.filter(["family", "sample"]).iloc[self._rows]

    @cached_property
    def variants(self) -> pd.DataFrame:
        """`chromosome`, `position`, `counted_allele` and `other_allele`."""
        indices = self._variant_indices
        return self._variant_table if indices is None else self._variant_table.iloc[indices]

    @property
    def columns(self) -> pd.Index:
        return self.variants.index

    @property
    def sex_linked(self) -> np.ndarray:
        """Whether each variant is on X or Y, outside the pseudo-autosomal regions."""
        return self._find_sex_linked()[self._to_file_indices(np.arange(len(self.columns)))]

    @property
    def has_dosages(self) -> bool:
        """Whether `read_dosages` can differ from the hard calls."""
        return False

    @property
    def identity(self) -> tuple[Any, ...]:
        indices = self._variant_indices
        return super().identity if indices is None else (*super().identity, indices)

    def read_columns(self, positions: np.ndarray) -> np.ma.MaskedArray:
        """Return the hard calls as masked int8, samples by variants."""
        calls = self._read_calls(self._to_file_indices(positions))
        is_missing = calls < 0
        return np.ma.MaskedArray(calls, is_missing if is_missing.any() else np.ma.nomask)

    def read_dosages(self, positions: np.ndarray) -> np.ndarray:
        """Return float32, samples by variants: the dosage, else the hard call, else NaN."""
        indices = self._to_file_indices(positions)
        if self.has_dosages:
            return self._read_dosages(indices)
        return convert_to_dosages(self._read_calls(indices))

    def assign_sex(self, sex: pd.Series) -> Self:
        """Return a view in which `sex`, indexed by sample, fills the sexes that the file lacks.

        Males are 1, M or male, and females 2, F or female.
        """
        if not sex.index.is_unique or not self.index.isin(sex.index).any():
            raise InputError(f"sex must be indexed by the samples of {self.path}, each once.")
        codes = decode_sex(sex)
        if (sex.notna() & codes.isna()).any() and not (codes == 2).any():
            raise InputError(
                f"The sexes {format_examples(sex.dropna().unique())} are ambiguous.",
                hint="Code males as 1 or M, and females as 2 or F.",
            )
        known = self._copy(_rows=slice(None)).samples["sex"]
        return self._copy(_assigned_sex=known.fillna(codes).to_numpy(float))

    def filter_variants(
        self,
        *,
        maf: float | None = None,
        min_call_rate: float | None = None,
        region: str | Iterable[str] | None = None,
    ) -> Self:
        """Return a view of the variants that pass, among the selected samples.

        The parameters are those of `read_genotypes`.
        """
        check_thresholds(maf, min_call_rate)
        genotypes = self
        if regions := parse_regions(region):
            is_inside = np.any([is_in_region(self.variants, each) for each in regions], axis=0)
            genotypes = genotypes._select_variants(is_inside, Hint("outside {region}"))
            genotypes = genotypes._copy(_has_region=True)
        if not maf and not min_call_rate:
            return genotypes
        frequency, call_rate = genotypes._compute_variant_statistics()
        if min_call_rate:
            is_called = call_rate >= min_call_rate
            reason = Hint("below {min_call_rate}", min_call_rate=min_call_rate)
            genotypes = genotypes._select_variants(is_called, reason)
            frequency = frequency[is_called]
        if maf:
            genotypes = genotypes._select_variants(frequency >= maf, Hint("below {maf}", maf=maf))
        return genotypes._copy(_thresholds=(*self._thresholds, (maf, min_call_rate)))

    def select_all_regions(self) -> Self:
        """Return a view without the `region` filter, but with the samples and other filters."""
        if not self._has_region:
            return self
        genotypes = self._reopen_file()._copy(_assigned_sex=self._assigned_sex)
        for maf, min_call_rate in self._thresholds:
            genotypes = genotypes.filter_variants(maf=maf, min_call_rate=min_call_rate)
        return genotypes

    def _reopen_file(self) -> Self:
        return type(self)(self.path, self._rows)

    @property
    @abstractmethod
    def _sample_table(self) -> pd.DataFrame:
        """Every sample of the file, with the columns `sample` and `sex` at least."""

    @property
    @abstractmethod
    def _variant_table(self) -> pd.DataFrame:
        """Every variant of the file."""

    @abstractmethod
    def _read_calls(self, indices: np.ndarray) -> np.ndarray:
        """Return int8, selected samples by rows of `_variant_table`. Missing calls are negative."""

    def _read_dosages(self, indices: np.ndarray) -> np.ndarray:
        return convert_to_dosages(self._read_calls(indices))

    @property
    def _all_rows(self) -> pd.Index:
        return self._sample_table.index

    def _find_sex_linked(self) -> np.ndarray:
        return is_on_chromosomes(self._variant_table, "X", "Y")

    def _to_file_indices(self, positions: np.ndarray) -> np.ndarray:
        indices = self._variant_indices
        return np.asarray(positions) if indices is None else indices[positions]

    def _select_variants(self, mask: np.ndarray, reason: str) -> Self:
        if not mask.any():
            raise InputError(f"Every variant of {self.path} is " + reason + ".")
        if mask.all():
            return self
        excluded = f"{np.count_nonzero(~mask):,} of {format_count(len(mask), 'variant')}"
        log.info(f"{self.path.name}: excluded {excluded} " + reason + ".")
        selected = self._copy(_variant_indices=self._to_file_indices(np.flatnonzero(mask)))
        vars(selected).pop("variants", None)
        return selected

    def _compute_variant_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the minor allele frequency and the call rate of each variant, as PLINK does."""
        sex = self.samples["sex"].to_numpy()
        is_linked = self.sex_linked
        is_on_y = is_on_chromosomes(self.variants, "Y") & is_linked
        autosomal_ploidy = np.full(len(sex), 2.0)
        x_ploidy = np.where(sex == 1, 1.0, 2.0)
        y_ploidy = np.where(sex == 2, 0.0, 1.0)
        frequency = np.zeros(len(is_linked))
        call_rate = np.zeros(len(is_linked))
        for mask, ploidy in [
            (~is_linked, autosomal_ploidy),
            (is_linked & ~is_on_y, x_ploidy),
            (is_on_y, y_ploidy),
        ]:
            if not mask.any() or not ploidy.any():
                continue
            positions = np.flatnonzero(mask)
            for chunk in plan_chunks(len(positions), len(sex) * _FILTER_BYTES_PER_GENOTYPE):
                block = positions[chunk]
                frequency[block], call_rate[block] = self._summarize_block(block, ploidy)
        return frequency, call_rate

    def _summarize_block(
        self, positions: np.ndarray, ploidy: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        indices = self._to_file_indices(positions)
        calls = self._read_calls(indices)
        values = self._read_dosages(indices) if self.has_dosages else calls
        counted = np.zeros(len(indices))
        total = np.zeros(len(indices))
        call_count = np.zeros(len(indices))
        for copies in np.unique(ploidy[ploidy > 0]):
            rows = slice(None) if (ploidy == copies).all() else ploidy == copies
            counted += copies / 2 * np.fmax(values[rows], 0).sum(axis=0, dtype=np.float64)
            total += copies * np.count_nonzero(values[rows] >= 0, axis=0)
            call_count += np.count_nonzero(calls[rows] >= 0, axis=0)
        frequency = np.minimum(counted, total - counted) / np.maximum(total, 1)
        return frequency, call_count / np.count_nonzero(ploidy)


def convert_to_dosages(calls: np.ndarray) -> np.ndarray:
    dosages = calls.astype(np.float32)
    dosages[calls < 0] = np.nan
    return dosages


def check_thresholds(maf: float | None, min_call_rate: float | None) -> None:
    for name, value, maximum in [("maf", maf, 0.5), ("min_call_rate", min_call_rate, 1)]:
        if value is not None and not (isinstance(value, Real) and 0 <= value <= maximum):
            raise InputError(f"must be from 0 to {maximum}, not {value!r}.", parameter=name)


def check_reader_installed(path: FilePath, module: str, extra: str) -> None:
    if find_spec(module) is None:
        package = module.replace("_", "-")
        raise InputError(f"Reading {path} needs {package}: install gpudep[{extra}].")
