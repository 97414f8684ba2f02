"""Digests of data, by which a checkpoint knows its own study."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError
from gpudep.inputs.frames import is_sparse
from gpudep.runtime.device_arrays import is_on_device

_VALUES_PER_BLOCK = 2**22


def describe_value(value: Any) -> str:
    """An option as the caller wrote it, or "sha256:..." for data."""
    if isinstance(value, np.generic):
        value = value.item()
    if _is_scalar(value):
        return repr(value)
    digest = hashlib.sha256()
    for chunk in _iter_bytes(value):
        digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def _is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def _iter_bytes(value: Any) -> Iterator[Any]:
    """Bytes that differ for different contents, since each piece begins with its size."""
    if isinstance(value, Path):
        with value.open("rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
    elif _is_scalar(value) or isinstance(value, np.generic):
        yield f"{describe_value(value)};".encode()
    elif (members := _get_members(value)) is not None:
        yield f"[{len(members)};".encode()
        for member in members:
            yield from _iter_bytes(member)
    elif hasattr(value, "shape"):
        yield from _iter_array_bytes(value)
    else:
        raise InputError(f"A checkpoint cannot tell whether a {type(value).__name__} has changed.")


def _get_members(value: Any) -> list[Any] | None:
    if isinstance(value, pd.DataFrame):
        if len(set(value.dtypes)) == 1 and _is_numeric(value.dtypes.iloc[0]):
            return [value.to_numpy()]
        return [column for _, column in value.items()]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | range):
        return list(value)
    if is_sparse(value):
        by_column = value.tocsc()
        return [by_column.shape, by_column.indptr, by_column.indices, by_column.data]
    if hasattr(value, "identity"):
        return [value.identity]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    return None


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _iter_array_bytes(array: Any) -> Iterator[Any]:
    yield f"{array.shape};".encode()
    if not _is_numeric(array.dtype):
        codes, levels = pd.factorize(array.ravel() if isinstance(array, np.ndarray) else array)
        yield from _iter_bytes([codes, "\0".join(map(str, levels))])
        return
    yield array.dtype.str.encode()
    array = array.to_numpy() if isinstance(array, pd.Series | pd.Index) else array
    step = max(1, _VALUES_PER_BLOCK // max(1, int(np.prod(array.shape[1:]))))
    for start in range(0, array.shape[0], step):
        rows = array[start : start + step]
        yield np.ascontiguousarray(rows.get() if is_on_device(rows) else rows)
