"""Converts the supported table and column types to pandas and NumPy, and aligns rows."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Set
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples, log
from gpudep.runtime.device_arrays import is_on_device


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """Convert pandas, Polars, Arrow, AnnData, SciPy or array data to a dense DataFrame."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "obs_names"):
        return data.to_df()
    if hasattr(data, "to_pandas") and not isinstance(data, pd.Series):
        return pd.DataFrame(data.to_pandas())
    if is_sparse(data):
        data = data.toarray()
    elif is_on_device(data):
        data = data.get()
    elif isinstance(data, str | PathLike):
        raise InputError(f"{name} must be a table, not a path. Load it with gpudep.read_table.")
    try:
        return pd.DataFrame(data, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a table with one row for each sample: {error}") from None


def get_row_labels(data: object) -> pd.Index | None:
    """Return the index by which `data` is aligned, if it has one."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.index
    if isinstance(data, Mapping) and any(isinstance(column, pd.Series) for column in data.values()):
        return as_frame(data, "data").index
    return getattr(data, "obs_names", None)


def as_column(values: Any, name: str) -> Any:
    """Convert one variable to a NumPy or pandas array."""
    if isinstance(values, str):
        raise InputError(
            f"{name} must be a column's values, not its name. Pass table[{values!r}] instead."
        )
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    elif is_sparse(values) and values.shape[1:] in [(), (1,)]:
        values = values.toarray()
    elif is_on_device(values):
        values = values.get()
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif isinstance(values, list | tuple | range):
        # NumPy would turn a list with text and NaN, or with 1 and "1", into text throughout.
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
        if values.dtype == object and len(values) and pd.api.types.is_list_like(values[0]):
            raise InputError(f"{name} must be one column, not a list of lists.")
    elif isinstance(values, Set | Mapping | Iterator):
        raise InputError(f"{name} must be a list, array or Series, not a {type(values).__name__}.")
    elif isinstance(values, np.ma.MaskedArray):
        values = np.array(values.tolist(), object)  # None where masked
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must be one column of values, but has the shape {values.shape}.")
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return values.astype(values.dtype.newbyteorder())
    return values


def split_given(given: Any, n: int) -> list[Any]:
    """Return the columns of `given`, which is one column or several."""
    if given is None:
        return []
    if isinstance(given, pd.DataFrame):
        return [column for _, column in given.items()]
    if isinstance(given, Mapping):
        return [
            part.rename(name) if isinstance(part, pd.Series) else part
            for name, part in given.items()
        ]
    if isinstance(given, list | tuple):
        if not given or not np.ndim(given[0]):
            return [given] if given else []
        if np.shape(given[0])[0] == n or len(given) != n:
            return list(given)
        given = np.array(given, object)
    if len(getattr(given, "shape", ())) == 2:
        return [as_column(column, "given") for _, column in as_frame(given, "given").items()]
    return [given]


def resolve_column_names(columns: pd.Index, selection: Any, n: int) -> list[Hashable] | None:
    """Return `selection` as column names, or None if it holds the values of `n` rows."""
    if selection is None:
        return []
    if np.isscalar(selection):
        selection = [selection]
    elif not _is_name_list(columns, selection, n):
        return None
    if unknown := [name for name in selection if name not in columns]:
        raise InputError(
            f"There is no column {format_examples(unknown)}. There are "
            f"{format_examples(columns, 8)}."
        )
    return list(selection)


def _is_name_list(columns: pd.Index, selection: Any, n: int) -> bool:
    if not isinstance(selection, list | tuple | pd.Index) or len(selection) > len(columns):
        return False
    if not all(map(np.isscalar, selection)):
        return False
    return len(selection) != n or (len(set(selection)) == n and set(selection) <= set(columns))


class Rows:
    """The rows of a call's first input, to which the others are aligned."""

    def __init__(self, name: str, n: int, labels: pd.Index | None) -> None:
        if not n:
            raise InputError(f"{name} has no rows.")
        self.name = name
        self.n = n
        self.labels = labels

    def find_positions(self, name: str, n: int, labels: pd.Index | None) -> np.ndarray | None:
        """Return each row's index in another input (-1 if absent), or None for equal order."""
        row_index = self.labels
        if (
            row_index is None
            or labels is None
            or row_index.equals(labels)
            or _has_default_indexes(row_index, labels)
        ):
            if n != self.n:
                raise InputError(
                    f"{self.name} has {self.n:,} rows but {name} has {n:,}. "
                    "Give each sample one row in both."
                )
            self.labels = labels if row_index is None else row_index
            return None
        for owner, index in [(self.name, row_index), (name, labels)]:
            if not index.is_unique:
                raise InputError(
                    f"The index of {owner} repeats "
                    f"{format_examples(index[index.duplicated()].unique())}, "
                    "so rows cannot be matched. Make it unique, or match by position with arrays."
                )
        positions = labels.get_indexer(row_index)
        if (positions < 0).all():
            raise InputError(
                f"{self.name} ({format_examples(row_index)}) and {name} "
                f"({format_examples(labels)}) share no index label. Samples must be rows. To "
                "match by position, pass arrays."
            )
        if (shared := np.count_nonzero(positions >= 0)) < max(self.n, n):
            log.info(
                f"{self.name} has {self.n:,} rows and {name} has {n:,}. "
                f"The {shared:,} whose index labels are in both are used."
            )
        return positions


def _has_default_indexes(*indexes: pd.Index) -> bool:
    """Default indexes name no samples, so unequal ones mean unequal lengths."""
    return all(isinstance(i, pd.RangeIndex) and (i.start, i.step) == (0, 1) for i in indexes)
