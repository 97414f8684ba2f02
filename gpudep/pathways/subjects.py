"""Rows that are not independent, such as the cells of a donor, aggregated to one per subject."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, format_examples
from gpudep.inputs.covariates import Covariates
from gpudep.inputs.frames import is_sparse
from gpudep.pathways.counts import should_normalize
from gpudep.pathways.matrix import Matrix
from gpudep.pathways.missing import match_quantiles
from gpudep.pathways.response import cut_tertiles
from gpudep.runtime.seeds import derive_key

_UNIT_NAME = re.compile(
    r"(.*[\W_])?(donor|patient|subject|individual|participant|person|animal|mouse|mice|rat)s?"
    r"[\W_]*(id|identifier|no|nr|num|number|name|code|barcode|uuid)?",
    re.IGNORECASE,
)
# In bulk studies these also name repeats of a few rows that are independent.
_SPECIMEN_NAME = re.compile(r"(sample|replicate|rep)([\W_]*(id|name|number))?", re.IGNORECASE)
_MIN_ROWS_PER_SPECIMEN = 15
_MIN_ROWS_PER_UNNAMED_UNIT = 30
_BLOCK_VALUES = 2**22
_SUBSAMPLING_STREAM = "subsampling"  # Hashed into the RNG key: changing it changes the results.


@dataclass(frozen=True)
class Units:
    """A unit is the rows of one subject in one group."""

    codes: np.ndarray  # each row's unit, or -1 if the row was not subsampled
    first_rows: np.ndarray
    names: pd.Index  # each unit's subject
    pairs: np.ndarray  # a code for each subject with several units, and 0 for all others
    notes: list[str]

    @classmethod
    def from_labels(
        cls, subjects: np.ndarray, groups: np.ndarray, strata: np.ndarray, is_numeric: bool = False
    ) -> "Units":
        """`groups` and `strata` are codes. No argument has missing values.

        With `is_numeric`, `groups` numbers the distinct values of an outcome in ascending order.
        """
        subject_codes, names = pd.factorize(subjects)
        codes = pd.factorize(subject_codes * (groups.max() + 1) + groups)[0]
        first_rows = np.unique(codes, return_index=True)[1]
        if (is_split := strata != strata[first_rows][codes]).any():
            raise InputError(
                f"The rows of the subjects {format_examples(pd.unique(subjects[is_split]))} lie in "
                "several strata or batches within one group, so they cannot be aggregated. "
                "Analyse one stratum at a time, or use only strata that are constant in a subject."
            )
        unit_subjects = subject_codes[first_rows]
        is_paired = np.bincount(unit_subjects) > 1
        notes = []
        if len(first_rows) < len(codes):
            notes.append(
                f"Aggregated {len(codes):,} rows into {len(first_rows):,} samples of "
                f"{len(names):,} subjects: sums of counts, means of other values."
            )
            classes = cut_tertiles(groups[first_rows]) if is_numeric else groups[first_rows]
            codes = _sample_equal_rows(codes, classes, notes)
        pairs = np.where(is_paired[unit_subjects], unit_subjects + 1, 0)
        return cls(codes, first_rows, pd.Index(names[unit_subjects]), pairs, notes)

    def aggregate_covariates(self, covariates: Covariates) -> Covariates:
        """Average the numeric covariates. A categorical one must be constant in each unit."""
        by_unit = pd.DataFrame(covariates.values).groupby(self.codes)
        varies = (by_unit.nunique().loc[0:] > 1).any().to_numpy()
        if (is_ambiguous := varies & covariates.is_categorical).any():
            raise InputError(
                f"The covariate {covariates.names[is_ambiguous.argmax()]!r} has several levels in "
                "one subject and group, so their rows cannot be aggregated. Analyse one level at a "
                "time, or leave it out."
            )
        values = np.where(varies, by_unit.mean().loc[0:], by_unit.first().loc[0:])
        return covariates._replace(values=values)

    def aggregate_rows(self, matrix: Matrix, rows: np.ndarray, rule: str) -> tuple[Matrix, str]:
        """Aggregate `rows`. Also return the normalisation `rule`, resolved before aggregation."""
        from scipy.sparse import csr_array

        is_counts = should_normalize(matrix, rule)
        used = self.codes >= 0
        indicator = csr_array(
            (np.ones(np.count_nonzero(used)), (self.codes[used], rows[used])),
            shape=(len(self.first_rows), len(matrix.samples)),
        )
        sums, missing_counts = _sum_rows(indicator, matrix.values)
        sizes = indicator.sum(axis=1)[:, None]
        values = sums * ((sizes if is_counts else 1) / np.maximum(sizes - missing_counts, 1))
        values[missing_counts == sizes] = np.nan
        batches = None if matrix.batches is None else matrix.batches[rows[self.first_rows]]
        aggregated = replace(matrix, values=values, samples=self.names, batches=batches)
        return aggregated, "counts" if is_counts else "none"


def find_incomplete_pairs(subjects: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the rows of a paired design whose subject is in only one group.

    They are kept, as a stratum of their own, if the design is mostly unpaired or if they hold all
    of a group.
    """
    subject_codes = pd.factorize(subjects)[0]
    units = pd.DataFrame({"subject": subject_codes, "group": groups}).drop_duplicates()
    is_paired = np.bincount(units["subject"]) > 1
    pair_count = np.count_nonzero(is_paired)
    if pair_count == 1:
        raise InputError(
            "A paired design needs at least two complete pairs, but only the subject "
            f"{str(subjects[is_paired[subject_codes]][0])!r} is in several groups.",
            hint=Hint("Check {subject}, or keep that subject in one group for an unpaired test."),
        )
    is_single = ~is_paired[units["subject"]]
    single_counts = np.sort(np.bincount(units["group"][is_single], minlength=2))
    if single_counts[-2] > pair_count or units["group"][~is_single].nunique() < len(set(groups)):
        return np.zeros(len(subjects), bool)
    return ~is_paired[subject_codes]


def _sum_rows(indicator: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums without NaN and the counts of NaN. Only one block is copied at a time."""
    sums, missing_counts = np.zeros((2, indicator.shape[0], values.shape[1]))
    row_length = values.nnz // values.shape[0] if is_sparse(values) else values.shape[1]
    step = max(1, _BLOCK_VALUES // max(1, row_length))
    indicator = indicator.tocsc()
    values = values.tocsr() if is_sparse(values) else values
    for start in range(0, values.shape[0], step):
        weights = indicator[:, start : start + step].tocsr()
        block = values[start : start + step].astype(float)
        stored = block.data if is_sparse(block) else block
        is_missing = np.isnan(stored)
        stored[is_missing] = 0
        sums += _multiply_to_dense(weights, block)
        if is_missing.any():
            stored[:] = is_missing
            missing_counts += _multiply_to_dense(weights, block)
    return sums, missing_counts


def _multiply_to_dense(weights: Any, block: Any) -> np.ndarray:
    product = weights @ block
    return product.toarray() if is_sparse(product) else product


def _sample_equal_rows(codes: np.ndarray, unit_groups: np.ndarray, notes: list[str]) -> np.ndarray:
    """Subsample if one group's units have more rows, which would make its means less variable."""
    from scipy.stats import kruskal

    sizes = np.bincount(codes)
    by_group = [sizes[unit_groups == group] for group in np.unique(unit_groups)]
    if len(by_group) < 2 or np.ptp(sizes) == 0 or kruskal(*by_group).pvalue > 0.05:
        return codes
    targets = sizes[match_quantiles(sizes, unit_groups)].min(axis=0)
    order = np.random.default_rng(int(derive_key(_SUBSAMPLING_STREAM))).permutation(len(codes))
    is_kept = pd.Series(codes[order]).groupby(codes[order]).cumcount() < targets[codes[order]]
    balanced = codes.copy()
    balanced[order[~is_kept.to_numpy()]] = -1
    notes.append(
        f"The rows per subject differ between the groups, so a random {targets.sum():,} of them "
        "were used, with the same distribution in every group."
    )
    return balanced


def check_independent_rows(table: pd.DataFrame, groups: np.ndarray) -> None:
    """Raise InputError if a column of the sample table looks like the independent unit.

    `groups` holds each row's code, or -1 for a row that is not tested.
    """
    candidates = []
    group_count = len(np.unique(groups[groups >= 0]))
    for name, column in table.items():
        levels = pd.factorize(column)[0]
        is_named = bool(_UNIT_NAME.fullmatch(str(name)))
        level_sizes = np.bincount(levels[levels >= 0])
        if _SPECIMEN_NAME.fullmatch(str(name)) and len(level_sizes) > 2:
            is_named = bool(np.median(level_sizes) >= _MIN_ROWS_PER_SPECIMEN)
        max_size = level_sizes.max(initial=0)
        if max_size < (2 if is_named else _MIN_ROWS_PER_UNNAMED_UNIT):
            continue  # This skips the grouping below for every column of measurements.
        rows = pd.DataFrame({"level": levels, "group": groups})[(levels >= 0) & (groups >= 0)]
        sizes = rows.value_counts()
        level_counts = sizes.groupby("group").size()
        if len(level_counts) < max(2, group_count) or level_counts.min() < 2 or sizes.max() < 2:
            continue
        if len(sizes) == rows["level"].nunique():
            is_unit = is_named or sizes.median() >= _MIN_ROWS_PER_UNNAMED_UNIT
        else:  # Subjects span the groups, as with treated and untreated cells of each donor.
            is_unit = is_named and sizes.median() >= 2
        if is_unit:
            candidates.append((not is_named, -rows["level"].nunique(), str(name), len(rows)))
    if candidates:
        _, negated_count, name, row_count = min(candidates)
        raise InputError(
            f"Column {name!r} divides {row_count:,} rows among {-negated_count:,} units within the "
            "groups, so the rows may not be independent.",
            hint=Hint("Name the independent unit with {subject}, ", subject=name)
            + Hint("or use {subject} if the rows are independent.", subject="none"),
        )
