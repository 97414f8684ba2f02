"""Wide tables in memory or on disk, read a block of columns at a time."""

from typing import Any, Protocol, TypeGuard

import numpy as np
import pandas as pd

from gpudep.backends.selection import get_cuda_backend
from gpudep.choices import MISSING_RULES
from gpudep.errors import InputError, check_choice
from gpudep.inputs.frames import (
    Rows,
    as_column,
    as_frame,
    get_row_labels,
    is_sparse,
    resolve_column_names,
)
from gpudep.runtime.device_arrays import is_on_device


class ColumnFile(Protocol):
    """A table on disk that is too large to load at once."""

    index: pd.Index  # of samples
    columns: pd.Index

    def read_columns(self, positions: np.ndarray) -> pd.DataFrame | np.ma.MaskedArray:
        """Some columns; genotypes come as masked int8 (samples, columns) with codes from 0."""


class ColumnSource:
    """The variables of a caller's table, less those taken out as target or strata."""

    def __init__(self, data: Any, missing: str) -> None:
        check_choice("missing", missing, MISSING_RULES)
        labels = get_row_labels(data)
        if _is_file(data):
            labels, names, n = data.index, data.columns, len(data.index)
        elif hasattr(type(data), "obs_names"):
            names, n, data = data.var_names, data.n_obs, data.X
            if data is None:
                raise InputError(
                    "The AnnData object has no matrix X. Pass data.to_df(layer) instead."
                )
            if isinstance(data, np.ndarray) and not _is_matrix(data):  # a view, or masked
                data = pd.DataFrame(data, copy=False)
        elif _is_matrix(data):
            names, n = pd.RangeIndex(data.shape[1]), data.shape[0]
        else:
            data = as_frame(data, "data")
            names, n = data.columns, len(data)
        self.data = data.tocsc() if is_sparse(data) else data
        self.rows, self.missing = Rows("data", n, labels), missing
        self.all_names, self.positions = names, np.arange(len(names))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def names(self) -> pd.Index:
        has_all = len(self) == len(self.all_names)
        return self.all_names if has_all else self.all_names[self.positions]

    def pop_columns(self, selection: Any) -> list[pd.Series] | None:
        """Remove and return the columns that `selection` names, or None if it holds values."""
        names = resolve_column_names(self.all_names, selection, self.rows.n)
        if not names:
            return None
        columns = []
        for name in names:
            position = self.all_names.get_loc(name)
            if not isinstance(position, int | np.integer):
                raise InputError(f"Several columns are named {name!r}. Rename all but one.")
            if position not in self.positions:
                raise InputError(f"Column {name!r} is named twice. Give it one role.")
            self.positions = self.positions[self.positions != position]
            values = as_column(self.read_block(np.array([position])), str(name))
            columns.append(pd.Series(values, self.rows.labels, name=name))
        return columns

    def read_block(self, positions: np.ndarray) -> Any:
        if _is_file(self.data):
            return self.data.read_columns(positions)
        adjacent = positions[-1] - positions[0] == len(positions) - 1
        where = slice(positions[0], positions[-1] + 1) if adjacent else positions
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, where]
        if is_on_device(self.data) and not adjacent:
            where = get_cuda_backend().xp.asarray(where)
        block = self.data[:, where]
        return block.toarray() if is_sparse(block) else block


def _is_file(data: Any) -> TypeGuard[ColumnFile]:
    return hasattr(type(data), "read_columns")


def _is_matrix(data: Any) -> bool:
    is_array = type(data) is np.ndarray or isinstance(data, np.memmap) or is_on_device(data)
    return (is_array or is_sparse(data)) and data.ndim == 2 and data.dtype.kind in "biuf"
