"""Converts tables of measurements to floats, with NaN for missing values."""

import numpy as np
import pandas as pd

from gpudep.errors import InputError
from gpudep.runtime.device_arrays import Array


def as_numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return the values as floats with NaN for missing, without a copy if possible."""
    dtypes = set(frame.dtypes.tolist())
    if dtypes == {np.dtype(np.float32)}:
        return frame.to_numpy()
    for dtype in dtypes:
        if not pd.api.types.is_numeric_dtype(dtype) or dtype.kind == "c":
            _check_no_text(frame.loc[:, (frame.dtypes == dtype).to_numpy()], name)
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes):
        return frame.to_numpy(np.float64)
    return frame.astype(object).where(frame.notna(), np.nan).to_numpy(np.float64)


def _check_no_text(frame: pd.DataFrame, name: str) -> None:
    for column, values in frame.items():
        for row, value in values.dropna().items():
            if not isinstance(value, int | float | np.integer | np.floating):
                raise InputError(
                    f"{name} must hold numbers, but has {value!r} in row {row!r} of column "
                    f"{column!r}. Correct it, or leave that column out."
                )


def check_finite(values: Array, name: str) -> None:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        problem = "missing" if np.isnan([low, high]).any() else "infinite"
        raise InputError(f"{name} has {problem} values. Fill them in, or leave those rows out.")


def compute_row_medians(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a column of medians from `known` non-NaN counts, faster than `np.nanmedian`."""
    middle = np.column_stack([(known - 1) // 2, known // 2])
    return np.take_along_axis(np.sort(values), middle, axis=1).mean(axis=1, keepdims=True)
