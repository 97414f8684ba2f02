"""The targets, covariates and strata of a linear screen, as numbers aligned to the samples."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import Rows, as_column, get_row_labels, split_given
from gpudep.inputs.labels import align_strata, is_identifier_like, make_missing_error

_REFERENCE_LEVELS = {"control", "unaffected"}  # These sort after their opposites.


class NumericColumn(NamedTuple):
    values: np.ndarray  # NaN is missing
    levels: list[Any] | None  # those coded as 0, 1 and so on


class Variables(NamedTuple):
    targets: np.ndarray  # (targets, samples); binary ones are 0 and 1; NaN is missing
    target_names: pd.Index
    case_levels: list[Any]  # the level coded as 1, or None for a numeric target
    covariates: np.ndarray  # (terms, samples), with indicators for categorical covariates
    covariate_names: list[str]  # of each term
    strata: np.ndarray  # -1 is missing
    role_names: list[str]  # of the covariates and the strata

    def find_complete_samples(self) -> np.ndarray:
        """Return a mask of the samples that have a stratum and all covariates."""
        return (self.strata >= 0) & ~np.isnan(self.covariates).any(axis=0)


def convert_to_numbers(column: pd.Series) -> NumericColumn | None:
    """Return None unless `column` is numeric, ordered, or has at most two levels."""
    if column.dtype == object:
        column = column.infer_objects()
        if pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float"):
            column = pd.to_numeric(column)
    if pd.api.types.is_numeric_dtype(column.dtype) and column.dtype.kind != "c":
        return NumericColumn(column.to_numpy(float, na_value=np.nan), None)
    categories = pd.Categorical(column)
    if not categories.ordered:
        categories = categories.remove_unused_categories()
        if len(categories.categories) > 2:
            return None
        levels = sorted(
            categories.categories, key=lambda level: str(level).casefold() not in _REFERENCE_LEVELS
        )
        categories = categories.reorder_categories(levels)
    values = np.where(categories.codes < 0, np.nan, categories.codes)
    return NumericColumn(values, list(categories.categories))


def read_variables(source: ColumnSource, target: Any, covariates: Any, given: Any) -> Variables:
    """Remove from `source` the columns that the other arguments name."""
    if source.missing == "level":
        raise InputError(
            "A linear screen has no category for missing values.",
            hint=Hint("Use {missing}.", missing="omit"),
        )
    targets = _align_columns(source, target, "target")
    if not targets:
        raise InputError("has no columns.", parameter="target")
    coded_targets = [_encode_target(column) for column in targets]
    covariate_columns = _align_columns(source, covariates, "covariate")
    terms = [
        (str(column.name), term)
        for column in covariate_columns
        for term in _encode_covariate(column)
    ]
    limits.COVARIATE_TERMS.check(len(terms))
    given = source.pop_columns(given) or given
    strata = align_strata(source.rows, given, source.missing)
    if not len(source):
        raise InputError("The table has no columns besides the target, covariates and strata.")
    role_columns = [*covariate_columns, *split_given(given, source.rows.n)]
    return Variables(
        np.array([values for values, _ in coded_targets]),
        pd.Index([column.name for column in targets], name="target"),
        [case_level for _, case_level in coded_targets],
        np.array([term for _, term in terms]).reshape(len(terms), source.rows.n),
        [name for name, _ in terms],
        strata.codes,
        [str(getattr(column, "name", "")) for column in role_columns],
    )


def _align_columns(source: ColumnSource, selection: Any, role: str) -> list[pd.Series]:
    """Return the columns that `selection` names or holds. Unnamed ones are named by position."""
    columns = split_given(source.pop_columns(selection) or selection, source.rows.n)
    names = list(selection) if isinstance(selection, dict) else range(len(columns))
    aligned = []
    for column, name in zip(columns, names, strict=True):
        if getattr(column, "name", None) is not None:
            name = column.name
        aligned.append(_align_column(source.rows, column, f"The {role} {name!r}").rename(name))
        if source.missing == "raise" and (missing_count := aligned[-1].isna().sum()):
            raise make_missing_error(f"The {role} {name!r}", missing_count)
    return aligned


def _align_column(rows: Rows, values: Any, description: str) -> pd.Series:
    column = pd.Series(as_column(values, description))
    positions = rows.find_positions(description, len(column), get_row_labels(values))
    if column.isin([np.inf, -np.inf]).any():
        raise InputError(f"{description} holds an infinite value. Mark it as missing.")
    return column if positions is None else column.reindex(positions)


def _encode_target(column: pd.Series) -> tuple[np.ndarray, Any]:
    converted = convert_to_numbers(column)
    if converted is None:
        raise InputError(
            f"The target {column.name!r} has {column.nunique():,} unordered levels, but a linear "
            "screen needs a numeric or binary target.",
            hint=Hint("Compare two levels, or use a categorical {measure} with {given}."),
        )
    values, levels = converted
    distinct = pd.unique(values[~np.isnan(values)])
    if len(distinct) != 2:
        return values, None
    case = distinct.max()
    return np.where(np.isnan(values), np.nan, values == case), (
        f"{case:g}" if levels is None else str(levels[int(case)])
    )


def _encode_covariate(column: pd.Series) -> list[np.ndarray]:
    converted = convert_to_numbers(column)
    if converted is not None and converted.levels is None:
        return [converted.values]
    codes, levels = pd.factorize(column)
    if is_identifier_like(len(levels), np.count_nonzero(codes >= 0)):
        raise InputError(
            f"The covariate {column.name!r} has {len(levels):,} distinct labels, such as "
            f"{levels[0]!r}. Convert it to numbers if it is a measurement, or omit it."
        )
    limits.COVARIATE_TERMS.check(len(levels))
    # A single level still gets a term, which marks the samples where it is missing.
    indicated = range(len(levels) > 1, max(1, len(levels)))
    return [np.where(codes < 0, np.nan, codes == level) for level in indicated]
