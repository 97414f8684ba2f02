"""Validation of numeric inputs, and conversion to aligned float matrices of their complete rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError, Message, check_choice
from gpudep.inputs.frames import Rows, as_column, as_frame, get_row_labels
from gpudep.inputs.labels import align_strata

_NUMERIC_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


class NumericSample(NamedTuple):
    variables: list[np.ndarray]  # float64 (rows, dimensions), sorted by stratum
    bounds: np.ndarray  # Stratum k is rows `bounds[k]:bounds[k + 1]`.
    n_omitted: int

    @classmethod
    def read(cls, given: Any, missing: str, **inputs: Any) -> "NumericSample":
        check_choice("missing", missing, ["omit", "raise"])
        matrices = {name: read_matrix(values, name) for name, values in inputs.items()}
        first = next(iter(matrices))
        rows = Rows(first, len(matrices[first]), get_row_labels(inputs[first]))
        limits.ROWS.check(rows.n)
        incomplete = []
        for name, matrix in matrices.items():
            positions = rows.find_positions(name, len(matrix), get_row_labels(inputs[name]))
            if positions is not None:
                matrices[name] = matrix = np.where(
                    positions[:, None] < 0, np.nan, matrix[positions]
                )
            if not np.isfinite(matrix).all():
                incomplete.append(_find_incomplete_rows(matrix, name, missing))
        if given is None and not incomplete:
            return cls(list(matrices.values()), np.array([0, rows.n]), 0)

        strata = align_strata(rows, given, "omit").codes
        check_missing(strata < 0, "given", missing)
        kept = np.flatnonzero(~np.any([strata < 0, *incomplete], axis=0))
        if not len(kept):
            raise InputError("Every row has a missing value. Drop the sparsest input columns.")
        kept = kept[np.argsort(strata[kept], kind="stable")]
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(strata[kept])) + 1, [len(kept)]])
        return cls([matrix[kept] for matrix in matrices.values()], bounds, rows.n - len(kept))


def read_matrix(values: Any, name: str) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.ndim in (1, 2):
        matrix = _to_floats(values[:, None] if values.ndim == 1 else values)
    elif _is_table(values, name):
        columns = [_read_column(data, name, key) for key, data in as_frame(values, name).items()]
        matrix = np.column_stack(columns) if columns else np.empty((0, 0))
    else:
        matrix = _read_column(values, name)[:, None]
    if not matrix.size:
        raise InputError(f"{name} has no values.")
    return matrix


def _is_table(values: Any, name: str) -> bool:
    if isinstance(values, list | tuple) and values and pd.api.types.is_list_like(values[0]):
        if len({np.size(row) for row in values}) > 1:
            raise InputError(f"The rows of {name} must all have the same length.")
        return True
    return isinstance(values, dict) or len(getattr(values, "shape", ())) == 2


def _read_column(values: Any, name: str, key: Any = None) -> np.ndarray:
    name = name if key is None else f"Column {str(key)!r} of {name}"
    if isinstance(values, list | tuple):  # With None, large integers would be cast to float.
        values = pd.Series(values, dtype=object)
    column = as_column(values, name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return _to_floats(column)
    present = np.asarray(~pd.isna(column))
    kind = pd.api.types.infer_dtype(column[present])
    if kind not in _NUMERIC_KINDS and present.any():
        raise InputError(
            f"{name} must hold numbers, but holds {kind} values. Convert them, or "
            + Message(
                "use the categorical functions, such as gpudep.independence_test.",
                "leave out --continuous to test categories.",
            )
        )
    numbers = np.full(len(column), np.nan)
    numbers[present] = _to_floats(np.array(column[present].tolist()))
    return numbers


def _to_floats(values: np.ndarray) -> np.ndarray:
    """Subtract the minimum of 64-bit integers first, so that rounding keeps their differences."""
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size:
        values = values.astype(np.uint64) - values.min(axis=0).astype(np.uint64)
    return values.astype(np.float64, copy=False)


def _find_incomplete_rows(matrix: np.ndarray, name: str, missing: str) -> np.ndarray:
    if np.isinf(matrix).any():
        raise InputError(f"{name} holds an infinite value. Remove it or mark it as missing.")
    incomplete = np.isnan(matrix).any(axis=1)
    check_missing(incomplete, name, missing)
    return incomplete


def check_missing(incomplete: np.ndarray, name: str, missing: str) -> None:
    if missing == "raise" and incomplete.any():
        raise InputError(
            f"{name} has missing values in {incomplete.sum():,} of {len(incomplete):,} rows.",
            hint=Hint("Use {missing} to drop those rows.", missing="omit"),
        )
