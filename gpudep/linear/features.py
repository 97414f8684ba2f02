"""Blocks of numeric features. Genotypes and other small integers take one byte for each value."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.backends.selection import CPU
from gpudep.backends.types import ROW_PADDING
from gpudep.errors import InputError
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.labels import make_missing_error, pad_rows
from gpudep.linear.variables import convert_to_numbers
from gpudep.runtime.device_arrays import to_host
from gpudep.runtime.jit import helper
from gpudep.runtime.simd import count_trailing_zeros, load, pack_mask


class FeatureValues(NamedTuple):
    integers: np.ndarray  # int8 (features, samples padded to ROW_PADDING), from 0; -1 is missing
    floats: np.ndarray  # (other features, samples); NaN is missing
    float_rows: np.ndarray  # each feature's row in `floats`, or -1 if it is in `integers`

    @classmethod
    def from_floats(cls, floats: np.ndarray) -> "FeatureValues":
        return cls(
            pad_rows(np.zeros(floats.shape, np.int8), np.int8), floats, np.arange(len(floats))
        )

    @classmethod
    def from_integers(cls, integers: np.ndarray, sample_count: int) -> "FeatureValues":
        return cls(integers, np.empty((0, sample_count)), np.full(len(integers), -1))

    def select_features(self, features: np.ndarray | slice) -> "FeatureValues":
        return FeatureValues(self.integers[features], self.floats, self.float_rows[features])

    def select_samples(self, samples: np.ndarray) -> "FeatureValues":
        if np.array_equal(samples, np.arange(self.floats.shape[1])):
            return self
        integers = self.integers.take(pad_rows(samples, np.int64), axis=1)
        integers[:, len(samples) :] = -1
        return FeatureValues(integers, self.floats.take(samples, axis=1), self.float_rows)


class FeatureBlock(NamedTuple):
    values: FeatureValues
    offsets: np.ndarray  # subtracted from the features in `values.integers`
    is_dosage: np.ndarray  # All values are from 0 to 2.
    is_numeric: np.ndarray


def read_features(source: ColumnSource, features: np.ndarray) -> FeatureBlock:
    """Read the `features` of `source`, which are ascending indices."""
    positions = source.positions[features]
    if getattr(source.data, "has_dosages", False):
        block = source.data.read_dosages(positions)
    else:
        block = to_host(source.read_block(positions))
    is_numeric = np.ones(len(positions), bool)
    if isinstance(block, np.ma.MaskedArray):
        values = FeatureValues.from_integers(pad_rows(block.filled(-1).T, np.int8), len(block))
        result = FeatureBlock(values, np.zeros(len(positions)), is_numeric, is_numeric)
    else:
        if isinstance(block, pd.DataFrame):
            block, is_numeric = _convert_frame(block)
        result = _encode_numbers(block, is_numeric)
    _check_values(result, source.all_names[positions], source.missing)
    return result


def estimate_feature_bytes(source: ColumnSource) -> int:
    """Return the memory that reading one feature takes at its peak."""
    data = source.data
    has_calls = getattr(data, "variants", None) is not None
    has_calls &= not getattr(data, "has_dosages", False)
    has_bytes = getattr(getattr(data, "dtype", None), "itemsize", 8) == 1
    return source.rows.n * (4 if has_calls or has_bytes else 24)


def _convert_frame(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, and which columns have a numeric scale."""
    is_numeric = np.ones(frame.shape[1], bool)
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes)), is_numeric
    values = np.zeros(frame.shape, order="F")
    for index, (_, column) in enumerate(frame.items()):
        if (converted := convert_to_numbers(column)) is None:
            is_numeric[index] = False
        else:
            values[:, index] = converted.values
    return values, is_numeric


def _encode_numbers(block: Any, is_numeric: np.ndarray) -> FeatureBlock:
    if block.dtype.kind == "b":
        block = block.astype(np.int8)
    elif block.dtype in (np.float16, np.longdouble) or not block.dtype.isnative:
        block = block.astype(float)
    integers, levels, _ = CPU.encode_columns(block)
    features = np.arange(len(levels))
    is_float = levels < 0
    integers[is_float] = 0
    # The encoder subtracted each minimum, which any observed value reveals.
    samples = np.zeros(len(levels), np.int64)
    starts_missing = integers[:, 0] < 0
    samples[starts_missing] = (integers[starts_missing] >= 0).argmax(axis=1)
    offsets = block[samples, features].astype(float) - integers[features, samples]
    offsets[is_float] = 0
    is_dosage = (offsets >= 0) & (offsets + levels <= 3)
    floats = np.ascontiguousarray(block.T[is_float], float)
    is_dosage[is_float] = ~((floats < 0) | (floats > 2)).any(axis=1)
    values = FeatureValues(integers, floats, np.where(is_float, np.cumsum(is_float) - 1, -1))
    return FeatureBlock(values, offsets, is_dosage & is_numeric, is_numeric)


def _check_values(block: FeatureBlock, names: pd.Index, missing: str) -> None:
    integers, floats, float_rows = block.values
    if (has_infinity := np.isinf(floats).any(axis=1)).any():
        name = str(names[float_rows >= 0][has_infinity.argmax()])
        raise InputError(
            f"Column {name!r} holds an infinite value. Remove it or mark it as missing."
        )
    if missing == "raise":
        counts = (integers[:, : floats.shape[1]] < 0).sum(axis=1)
        counts[float_rows >= 0] = np.isnan(floats).sum(axis=1)
        for feature in np.flatnonzero(counts)[:1]:
            raise make_missing_error(f"Column {str(names[feature])!r}", counts[feature])


@helper
def load_feature(
    features: FeatureValues, feature: int, values: np.ndarray, missing_rows: np.ndarray
) -> int:
    """Store a feature in `values`, with 0 where it is missing. List and count those rows."""
    missing_count = 0
    if features.float_rows[feature] >= 0:
        floats = features.floats[features.float_rows[feature]]
        for row in range(len(values)):
            values[row] = floats[row]
            if np.isnan(floats[row]):
                values[row] = 0.0
                missing_rows[missing_count] = row
                missing_count += 1
        return missing_count
    integers = features.integers[feature]
    for row in range(len(values)):
        values[row] = np.int32(integers[row])
    for start in range(0, len(values), ROW_PADDING):
        lanes = pack_mask(load(integers, start, ROW_PADDING) < 0)
        while lanes:
            row = start + count_trailing_zeros(lanes)
            if row >= len(values):  # padding
                break
            values[row] = 0.0
            missing_rows[missing_count] = row
            missing_count += 1
            lanes &= lanes - np.uint64(1)
    return missing_count
