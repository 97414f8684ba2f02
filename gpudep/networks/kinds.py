"""Which columns of a table are nominal, ordinal or numeric."""

import math
from collections.abc import Sequence
from enum import StrEnum

import numpy as np
import pandas as pd

from gpudep.errors import InputError, Message, format_examples

MAX_ORDINAL_LEVELS = 10  # A column of numbers with more distinct values is numeric.
_MIN_DECIMAL_LEVEL_COUNT = 3  # Decimals are levels only if every value repeats this often.
_MIN_ROWS_PER_CODE = 5
_MIN_ZERO_FRACTION = 0.8  # Of sparse counts.
_MAX_PARTNERS = 40
_PARTNER_GROUPS = 8
_MAX_SMOOTH_GROUPS = 12
_MIN_SMOOTH_FRACTION = 0.6
_MIN_SMOOTH_CODE_FRACTION = 0.75  # Less evidence suffices in a table that looks encoded.
_MAX_NUMERAL_LABELS = 25  # Chromosomes, with X and Y among them, are labels.
_MIN_NUMERAL_FRACTION = 0.9


class Kind(StrEnum):
    NOMINAL = "nominal"  # Levels without an order
    ORDINAL = "ordinal"  # A few levels, each with a number
    NUMERIC = "numeric"


def infer_kinds(columns: Sequence[pd.Series]) -> list[Kind]:
    """Return the kind of each column.

    Integers with few values are often codes. They are ordinal only beside another ordinal or
    numeric column, where the search tries them both as numbers and as categories.
    """
    kinds = [_infer_kind(column) for column in columns]
    is_integer = [holds_numbers(column) and not holds_decimals(column) for column in columns]
    has_decimals = any(map(holds_decimals, columns))
    is_code_table = all(is_integer) and _is_code_table(columns)
    min_fraction = _MIN_SMOOTH_CODE_FRACTION if is_code_table else _MIN_SMOOTH_FRACTION
    groups: dict[int, np.ndarray] = {}
    for index, column in enumerate(columns):
        if not (is_integer[index] and kinds[index] == Kind.NUMERIC):
            continue
        level_count = column.nunique()
        if column.count() >= _MIN_ROWS_PER_CODE * level_count:
            nearest = np.argsort(abs(np.arange(len(columns)) - index), kind="stable")
            partners = nearest[1 : _MAX_PARTNERS + 1].tolist()
            groups |= {
                other: _group_values(columns[other]) for other in partners if other not in groups
            }
            partner_groups = [groups[other] for other in partners]
            if _is_unordered(to_numbers(column), partner_groups, min_fraction):
                if is_code_table:
                    return [Kind.NOMINAL] * len(columns)
                kinds[index] = Kind.NOMINAL
        elif not has_decimals and _is_row_number(column):
            kinds[index] = Kind.NOMINAL
    for index in _find_sparse_counts(columns, is_integer):
        kinds[index] = Kind.NUMERIC
    if all(kind == Kind.NOMINAL for kind in kinds):
        return kinds
    return [
        Kind.ORDINAL
        if integer and kind == Kind.NOMINAL and column.nunique() <= MAX_ORDINAL_LEVELS
        else kind
        for kind, integer, column in zip(kinds, is_integer, columns, strict=True)
    ]


def check_text_among_numbers(column: pd.Series) -> None:
    """Raise InputError if text such as "90+" or "<0.1" would make a measurement nominal."""
    if len(distinct := column.unique()) <= _MAX_NUMERAL_LABELS:
        return
    values = pd.Series(distinct, dtype=object).dropna()
    is_text = pd.to_numeric(values.astype(str), errors="coerce").isna()
    if 0 < is_text.mean() <= 1 - _MIN_NUMERAL_FRACTION:
        raise InputError(
            f"Column {column.name!r} has {len(values) - is_text.sum():,} distinct numbers and the "
            f"text {format_examples(values[is_text])}, so it may hold measurements or labels.",
            hint="Replace that text with numbers, "
            + Message(
                "or with NaN, and apply pandas.to_numeric. For labels, use astype('category').",
                f"or list it in --na-values. For labels, add --categorical {column.name}.",
            ),
        )


def holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def holds_decimals(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return False
    values = to_numbers(column)
    return bool((values > np.floor(values)).any())


def to_numbers(column: pd.Series) -> np.ndarray:
    """Return the values as floats, or the codes of a Categorical. NaN is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.where(column.isna(), np.nan, column.cat.codes)
    return column.to_numpy(float, na_value=np.nan)


def group_by_quantile(values: np.ndarray, group_count: int) -> np.ndarray:
    """Return codes from 0 for groups of about equal size. Ties stay together."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= group_count:
        return codes
    centres = (counts.cumsum() - counts / 2) / len(values)
    return np.unique((centres * group_count).astype(int), return_inverse=True)[1][codes]


def _infer_kind(column: pd.Series) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Kind.ORDINAL if column.cat.ordered and column.nunique() > 2 else Kind.NOMINAL
    if not holds_numbers(column):
        return Kind.NOMINAL
    values = to_numbers(column)
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(counts) > MAX_ORDINAL_LEVELS:
        return Kind.NUMERIC
    if not holds_decimals(column):
        return Kind.NOMINAL
    return Kind.ORDINAL if counts.min() >= _MIN_DECIMAL_LEVEL_COUNT else Kind.NUMERIC


def _find_sparse_counts(columns: Sequence[pd.Series], is_integer: list[bool]) -> list[int]:
    """Return the integer columns that are mostly 0, if most skip values, which codes rarely do."""
    skips_values = {}
    for index in np.flatnonzero(is_integer).tolist():
        values = to_numbers(columns[index])
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(levels) > 1 and levels[0] == 0 and counts[0] >= _MIN_ZERO_FRACTION * counts.sum():
            skips_values[index] = levels[-1] > len(levels)
    return list(skips_values) if 2 * sum(skips_values.values()) > len(skips_values) else []


def _is_code_table(columns: Sequence[pd.Series]) -> bool:
    """Return whether most integer columns have few levels, and the others start at 0 or 1."""
    minima = [column.min() for column in columns if column.nunique() > MAX_ORDINAL_LEVELS]
    return 2 * len(minima) < len(columns) and set(minima) <= {0, 1}


def _is_row_number(column: pd.Series) -> bool:
    """Return whether the values are distinct, and sorted or nearly consecutive."""
    values = column.dropna()
    is_dense = int(values.max()) - int(values.min()) < 2 * len(values)
    return values.is_unique and (is_dense or values.is_monotonic_increasing)


def _group_values(column: pd.Series) -> np.ndarray:
    """Return codes from 0 for a few groups of the values, and -1 for missing ones."""
    known = column.notna().to_numpy()
    groups = np.full(len(column), -1)
    if holds_numbers(column):
        groups[known] = group_by_quantile(to_numbers(column)[known], _PARTNER_GROUPS)
    else:
        groups[known] = pd.factorize(column[known].astype(str))[0] % _PARTNER_GROUPS
    return groups


def _is_unordered(values: np.ndarray, partners: list[np.ndarray], min_fraction: float) -> bool:
    """Return whether merging adjacent values keeps under `min_fraction` of the dependence.

    Adjacent quantities have similar effects. Adjacent codes of categories do not.
    """
    known = ~np.isnan(values)
    codes = np.unique(values[known], return_inverse=True)[1]
    merged = group_by_quantile(codes, min(_MAX_SMOOTH_GROUPS, int(codes.max() + 1) // 3))
    full, smooth = (
        sum((_compute_chi2(grouping, partner[known]) for partner in partners), np.zeros(2))
        for grouping in (codes, merged)
    )
    excess, smooth_excess = full[0] - full[1], smooth[0] - smooth[1]
    is_significant = excess - smooth_excess > 6 * math.sqrt(2 * full[1])
    return bool(is_significant and smooth_excess < min_fraction * excess)


def _compute_chi2(codes: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """Return Pearson's χ² and its degrees of freedom."""
    cells = (codes * _PARTNER_GROUPS + groups)[groups >= 0]
    cell_count = (codes.max() + 1) * _PARTNER_GROUPS
    counts = np.bincount(cells, minlength=cell_count).reshape(-1, _PARTNER_GROUPS)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if counts.size == 0:
        return 0.0, 0
    ratios = counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return len(cells) * (ratios.sum() - 1), (counts.shape[0] - 1) * (counts.shape[1] - 1)
