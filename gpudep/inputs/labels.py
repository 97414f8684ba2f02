"""Encodes columns of labels as integer codes."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.backends.types import ROW_PADDING, Codes
from gpudep.choices import MISSING_RULES
from gpudep.errors import DataWarning, Hint, InputError, Message, check_choice, format_count
from gpudep.inputs.frames import Rows, as_column, get_row_labels, split_given


class Labels(NamedTuple):
    """Levels are numbered as they first appear, so renaming them changes nothing."""

    codes: np.ndarray  # -1 is missing
    levels: int


def encode_labels(values: Any, name: str, missing: str = "omit") -> Labels:
    """`values` is a NumPy or pandas array."""
    if values.dtype.kind == "f" and not isinstance(values, np.ndarray):
        values = values.to_numpy(float, na_value=np.nan)  # Nullable floats can hold NaN beside NA.
    try:
        codes, names = _factorize_labels(values)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"{name} must hold one label in each row: {error}") from None
    reject_continuous(names, name)
    if missing != "omit" and (is_missing := codes < 0).any():
        if missing == "raise":
            raise make_missing_error(name, int(is_missing.sum()))
        return Labels(np.where(is_missing, len(names), codes), len(names) + 1)
    return Labels(codes, len(names))


def _factorize_labels(values: Any) -> tuple[np.ndarray, Any]:
    """Factorize like pandas, but return the levels of a Categorical as its codes."""
    if isinstance(values, pd.Categorical):
        occurring = pd.unique(values.codes)
        occurring = occurring[occurring >= 0]
        numbers = np.full(len(values.categories) + 1, -1)
        numbers[occurring] = np.arange(len(occurring))
        return numbers.take(values.codes), occurring
    # Text usually repeats a few objects, whose addresses hash far faster than their contents.
    is_long_text = isinstance(values, np.ndarray) and values.dtype == object and len(values) > 1000
    if not is_long_text or len(set(map(id, values[:200]))) > 100:
        return pd.factorize(values)
    objects, addresses = pd.factorize(np.frombuffer(values.tobytes(), np.intp))
    rows = np.empty(len(addresses), np.intp)
    rows[objects] = np.arange(len(values))
    codes, names = pd.factorize(values[rows])
    return codes[objects], names


def reject_continuous(levels: Any, name: str) -> None:
    if levels.dtype == object:
        levels = np.array([level for level in levels if isinstance(level, float | np.floating)])
    if levels.dtype.kind != "f":
        return
    numbers = np.asarray(levels, float)
    if np.isinf(numbers).any():
        raise InputError(f"{name} holds an infinite value. Remove it or mark it as missing.")
    if len(fractions := numbers[numbers != np.floor(numbers)]):
        raise InputError(
            f"{name} looks continuous (it holds {fractions[0]:g}), but categories are needed.",
            hint=Message(
                "Bin it, for example with pandas.qcut, or use gpudep.continuous.",
                "Bin it with --bin COLUMN, omit it, or use gpudep test --continuous.",
            ),
        )
    if (np.abs(numbers) > 2**53).any():
        raise InputError(
            f"{name} holds floats too large to be exact labels. Store it as text or as Int64."
        )


def make_missing_error(name: str, count: int) -> InputError:
    return InputError(
        f"{name} has {format_count(count, 'missing value')}.",
        hint=Hint("Use {missing} to leave those rows out, ", missing="omit")
        + Hint("or {missing} to make them a category.", missing="level"),
    )


def is_identifier_like(levels: Any, n: Any) -> Any:
    return (levels > 20) & (levels > 0.9 * n)


def find_identifiers(codes: Codes) -> np.ndarray:
    """Return a mask of identifier-like variables, counting only the codes that occur."""
    is_identifier = is_identifier_like(codes.levels, codes.n)
    for variable in np.flatnonzero(is_identifier).tolist():
        occurring = set(codes.values[variable].tolist()) - {-1}
        is_identifier[variable] = is_identifier_like(len(occurring), codes.n)
    return is_identifier


def align_labels(rows: Rows, values: Any, name: str, missing: str) -> Labels:
    """Encode the column `values`, aligned to `rows`."""
    check_choice("missing", missing, MISSING_RULES)
    column = as_column(values, name)
    if isinstance(getattr(values, "name", None), str) and values.name:
        name = f"Column {values.name!r}"
    positions = rows.find_positions(name, len(column), get_row_labels(values))
    codes, levels = encode_labels(column, name, missing)
    if is_identifier_like(levels, len(codes)):
        message = f"{name} has {levels:,} levels in {len(codes):,} rows. Is it an identifier?"
        warnings.warn(message, DataWarning, stacklevel=4)
    if positions is None:
        return Labels(codes, levels)
    if missing == "raise" and (positions < 0).any():
        raise make_missing_error(name, int((positions < 0).sum()))
    return _renumber_levels(np.where(positions < 0, -1, codes[positions]))


def align_strata(rows: Rows, given: Any, missing: str, name: str = "given") -> Labels:
    """Encode the combinations of `given` that occur. None yields one stratum."""
    columns = [align_labels(rows, column, name, missing) for column in split_given(given, rows.n)]
    strata = combine_labels(columns) if columns else Labels(np.zeros(rows.n, np.int64), 1)
    if (strata.codes < 0).all():
        raise InputError(
            f"{name} is missing in every row.", hint=Hint("Try {missing}.", missing="level")
        )
    return strata


def sort_rows_by_stratum(strata: Labels) -> np.ndarray:
    """Return the indices of the rows that have a stratum, sorted by stratum."""
    return np.argsort(strata.codes, kind="stable")[np.count_nonzero(strata.codes < 0) :]


def combine_labels(columns: Sequence[Labels]) -> Labels:
    """Encode each combination that occurs as one level."""
    joint = columns[0]
    for codes, levels in columns[1:]:
        joint = _renumber_levels(
            np.where((joint.codes | codes) < 0, -1, joint.codes * levels + codes)
        )
    return joint


def _renumber_levels(codes: np.ndarray) -> Labels:
    known = codes >= 0
    renumbered = np.full(len(codes), -1)
    renumbered[known], levels = pd.factorize(codes[known])
    return Labels(renumbered, len(levels))


def pad_rows(codes: np.ndarray, dtype: Any) -> np.ndarray:
    """Pad the last axis with -1 to a multiple of `ROW_PADDING`."""
    n = codes.shape[-1]
    padded = np.empty((*codes.shape[:-1], -(-n // ROW_PADDING) * ROW_PADDING), dtype)
    padded[..., :n] = codes
    padded[..., n:] = -1
    return padded


def get_code_dtype(levels: np.ndarray) -> type:
    return np.int8 if levels.max(initial=0) <= 127 else np.int32


def stack_labels(columns: Sequence[Labels]) -> Codes:
    levels = np.array([column.levels for column in columns], np.int64)
    dtype = get_code_dtype(levels)
    values = pad_rows(np.array([column.codes for column in columns], dtype), dtype)
    return Codes(values, levels, len(columns[0].codes))
