"""Wide tables of categorical columns, encoded a block at a time."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU, get_cuda_backend
from gpudep.backends.types import Codes
from gpudep.errors import InputError, format_examples
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import (
    as_column,
    as_frame,
)
from gpudep.inputs.labels import encode_labels, get_code_dtype, make_missing_error, pad_rows
from gpudep.runtime.device_arrays import Array, is_on_device


class Columns(ColumnSource):
    """A table whose variables are categorical."""

    @property
    def bytes_per_column(self) -> int:
        """Memory for encoding: the codes, a copy in another row order, and any values read."""
        is_in_memory = isinstance(self.data, np.ndarray) or is_on_device(self.data)
        return self.rows.n * (2 if is_in_memory else 6)

    def estimate_levels(self) -> float:
        """Estimate the mean level count from a sample of columns, for sizing chunks."""
        if len(self) <= 64:
            return 1.0
        return float(self.encode(slice(None, None, len(self) // 8)).levels.mean())

    def encode(self, chunk: slice = slice(None), backend: Backend = CPU) -> Codes:
        positions = self.positions[chunk]
        block, names = self.read_block(positions), self.all_names[positions]
        if isinstance(block, np.ma.MaskedArray):
            values = pad_rows(block.filled(-1).T, np.int8)
            codes = Codes(values, values.max(axis=1).astype(np.int64) + 1, len(block))
        else:
            codes = _encode_others(_encode_numbers(block, backend), block, names)
        if self.missing == "omit":
            return codes
        return _apply_missing_policy(codes, self.missing, names)


def _encode_numbers(block: Any, backend: Backend = CPU) -> Codes:
    """Encode the columns of small integers, which need no hashing. Others get `levels` -1."""
    if not isinstance(block, pd.DataFrame):
        if block.dtype.kind == "b":
            block = block.astype(np.int8)
        elif block.dtype in (np.float16, np.longdouble) or not block.dtype.isnative:
            block = block.astype(float)
        if is_on_device(block):
            return get_cuda_backend().encode_columns(block)
        # Wider values are encoded on the host, since their codes are less to upload.
        return (backend if block.itemsize == 1 else CPU).encode_columns(block)
    kinds, dtypes = pd.factorize(block.dtypes.to_numpy())
    is_numeric = np.array([isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes])
    if is_numeric.all():
        return _encode_numbers(block.to_numpy(np.result_type(*dtypes)), backend)
    values = pad_rows(np.broadcast_to(np.int8(-1), block.shape[::-1]), np.int8)
    levels, numeric = np.full(block.shape[1], -1), is_numeric[kinds]
    if numeric.any():
        values[numeric], levels[numeric], _ = _encode_numbers(block.iloc[:, numeric])
    return Codes(values, levels, len(block))


def _encode_others(codes: Codes, block: Any, names: pd.Index) -> Codes:
    others = np.flatnonzero(codes.levels < 0)
    if not len(others):
        return codes
    values, levels, errors = copy_to_host(codes).values, codes.levels, []
    frame = as_frame(block, "data")
    columns = (frame if len(others) == len(names) else frame.iloc[:, others]).items()
    for position, (_, column) in zip(others, columns, strict=True):
        name = f"Column {str(names[position])!r}"
        try:
            labels = encode_labels(as_column(column, name), name)
        except InputError as error:
            errors.append((names[position], error))
            continue
        levels[position] = labels.levels
        if labels.levels > 127:
            values = values.astype(np.int32, copy=False)
        values[position, : codes.n] = labels.codes
    if errors:
        more = [name for name, _ in errors[1:]]
        raise InputError(
            errors[0][1].message + f" Also unusable: {format_examples(more, 5)}." * bool(more)
        )
    return Codes(values, levels, codes.n)


def _apply_missing_policy(codes: Codes, missing: str, names: pd.Index) -> Codes:
    values, levels, n = copy_to_host(codes)
    is_missing = values[:, :n] < 0
    counts = is_missing.sum(axis=1)
    if missing == "raise" and counts.any():
        first = counts.astype(bool).argmax()
        raise make_missing_error(f"Column {str(names[first])!r}", counts[first])
    values = values.astype(get_code_dtype(levels + (counts > 0)), copy=False)
    np.copyto(values[:, :n], levels[:, None], casting="unsafe", where=is_missing)
    return Codes(values, levels + (counts > 0), n)


def copy_to_host(codes: Codes) -> Codes:
    return codes._replace(values=codes.values.get()) if is_on_device(codes.values) else codes


def select_variables(codes: Codes, variables: np.ndarray) -> Codes:
    values, levels = codes.values[_convert_index(codes.values, variables)], codes.levels[variables]
    return Codes(values.astype(get_code_dtype(levels), copy=False), levels, codes.n)


def select_rows(codes: Codes, rows: np.ndarray) -> Codes:
    if len(rows) == codes.n and (np.diff(rows) > 0).all():
        return codes
    values = codes.values.take(_convert_index(codes.values, pad_rows(rows, np.int64)), axis=1)
    values[:, len(rows) :] = -1
    return Codes(values, codes.levels, len(rows))


def _convert_index(array: Array, index: np.ndarray) -> Array:
    return get_cuda_backend().xp.asarray(index) if is_on_device(array) else index
