"""Validation of tables of counts."""

from typing import Any

import numpy as np

from gpudep import limits
from gpudep.errors import InputError
from gpudep.inputs.frames import is_sparse
from gpudep.runtime.device_arrays import Array, is_on_device


def as_tables(tables: Any, stratified: bool) -> tuple[Array, tuple[int, ...]]:
    """Return the counts as (tables, strata, rows, columns), and the shape of the stack."""
    if not is_on_device(tables):
        try:
            tables = np.asarray(tables.toarray() if is_sparse(tables) else tables)
            tables = tables.astype(float) if tables.dtype == object else tables
        except (ValueError, TypeError) as error:
            raise InputError(f"tables must be an array of counts: {error}") from None
    axes = 2 + stratified
    if tables.dtype.kind not in "biuf" or tables.ndim < axes or 0 in tables.shape:
        expected = "(..., strata, rows, columns)" if stratified else "(..., rows, columns)"
        raise InputError(
            f"tables must be counts of the shape {expected}, not {tables.dtype} of {tables.shape}."
        )
    if tables.dtype not in (np.int32, np.int64, np.float64):
        fits_int32 = tables.dtype.kind != "f" and tables.dtype.itemsize < 4
        tables = tables.astype(np.int32 if fits_int32 else np.float64)
    strata = tables.shape[-3] if stratified else 1
    return tables.reshape(-1, strata, *tables.shape[-2:]), tables.shape[:-axes]


def check_counts(tables: np.ndarray) -> None:
    valid = tables >= 0
    if tables.dtype.kind == "f":
        valid &= np.isfinite(tables) & (tables == np.floor(tables))
    if not valid.all():
        raise InputError(
            f"Counts must be whole numbers and not negative, but one is {tables[~valid][0]}."
        )
    limits.ROWS.check(tables.sum(axis=(1, 2, 3), dtype=float).max())
