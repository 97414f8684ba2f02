"""Which columns of a table are numbers, and which are labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import as_frame
from gpudep.linear.variables import convert_to_numbers
from gpudep.settings import get_memory_budget

_BLOCK_VALUES = 2**20
_BYTES_PER_VALUE = 64  # A block, its DataFrame and the temporaries of the search for fractions.
# Larger sparse, GPU and on-disk tables are not read an extra time to look for fractions.
_MAX_SCANNED_VALUES = 10**7


def list_declared(numeric: Any, names: pd.Index) -> list[Any]:
    """Return the keyword `numeric` as a list, after checking that `names` has its items."""
    if numeric is None:
        return []
    declared = list(numeric) if pd.api.types.is_list_like(numeric) else [numeric]
    if unknown := [name for name in declared if name not in names]:
        raise InputError(
            f"must name the target or columns to screen, not {format_examples(unknown)}.",
            parameter="numeric",
        )
    return declared


def has_fractions(column: pd.Series) -> bool:
    values = column.dropna().infer_objects()
    return values.dtype.kind == "f" and bool((np.floor(values) != values).any())


def find_numeric_columns(source: ColumnSource, declared: list[Any]) -> np.ndarray:
    """Return a mask of the columns that are declared numeric or have fractions."""
    is_numeric = source.names.isin(declared) if declared else np.zeros(len(source), bool)
    for columns, frame in _iter_blocks(source, "biu"):
        is_numeric[columns] |= _find_in_block(frame)
    return is_numeric


def _iter_blocks(source: ColumnSource, skipped_kinds: str) -> Iterator[tuple[slice, pd.DataFrame]]:
    """Yield blocks of columns, unless they are genotypes or all have dtypes of `skipped_kinds`."""
    data = source.data
    is_frame = isinstance(data, pd.DataFrame)
    dtypes = set(data.dtypes.tolist()) if is_frame else [getattr(data, "dtype", None)]
    if all(getattr(dtype, "kind", "O") in skipped_kinds for dtype in dtypes):
        return
    is_large = len(source) * source.rows.n > _MAX_SCANNED_VALUES
    is_in_memory = is_frame or isinstance(data, np.ndarray)
    if getattr(data, "variants", None) is not None or (is_large and not is_in_memory):
        return
    step = max(8, min(_BLOCK_VALUES, get_memory_budget() // _BYTES_PER_VALUE) // source.rows.n)
    for start in range(0, len(source), step):
        columns = slice(start, start + step)
        yield columns, as_frame(source.read_block(source.positions[columns]), "data")


def _find_in_block(frame: pd.DataFrame) -> np.ndarray:
    dtypes = frame.dtypes.tolist()
    is_float = np.array([isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes])
    is_numeric = np.zeros(len(dtypes), bool)
    floats = (frame if is_float.all() else frame.iloc[:, is_float]).to_numpy()
    is_numeric[is_float] = (np.floor(floats) < floats).any(axis=0)
    for index in np.flatnonzero(~is_float):
        if dtypes[index].kind in "fO" and not isinstance(dtypes[index], pd.StringDtype):
            is_numeric[index] = has_fractions(frame.iloc[:, index])
    return is_numeric


def find_nominal_columns(source: ColumnSource) -> np.ndarray:
    """Return a mask of the columns that a linear model cannot use: over two unordered labels."""
    is_nominal = np.zeros(len(source), bool)
    for columns, frame in _iter_blocks(source, "biuf"):
        for index in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes.tolist()]):
            is_nominal[columns.start + index] = convert_to_numbers(frame.iloc[:, index]) is None
    return is_nominal
