"""Validation and alignment of the data, labels and strata of a custom statistic."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import Hint, InputError, check_choice
from gpudep.inputs.frames import (
    Rows,
    as_column,
    as_frame,
    get_row_labels,
    resolve_column_names,
)
from gpudep.inputs.labels import align_strata, make_missing_error
from gpudep.inputs.numeric import as_numbers
from gpudep.runtime.device_arrays import Array, get_array_module, is_on_device

type Data = Array | dict[Any, Array]


class LabelledSamples(NamedTuple):
    """The rows that have both a label and a stratum, in the caller's order."""

    data: Data
    labels: np.ndarray
    strata: np.ndarray
    levels: pd.Index | None  # for labels that are not numbers: the label of each code
    column_names: pd.Index | None
    omitted_count: int


def map_arrays(function: Callable[[Array], Array], data: Data) -> Data:
    if isinstance(data, dict):
        return {key: function(array) for key, array in data.items()}
    return function(data)


def list_arrays(data: Data) -> list[Array]:
    return list(data.values()) if isinstance(data, dict) else [data]


def read_samples(data: Any, labels: Any, given: Any, missing: str) -> LabelledSamples:
    check_choice("missing", missing, ["omit", "raise"])
    if isinstance(data, pd.DataFrame):
        data, labels, given = _extract_named_columns(data, labels, given)
    parts = dict(data) if isinstance(data, Mapping) else {None: data}
    if not parts:
        raise InputError("data is an empty dict. Pass at least one array.")
    names = {key: "data" if key is None else f"data[{key!r}]" for key in parts}
    arrays = {key: _convert_to_array(part, names[key]) for key, part in parts.items()}
    first = next(iter(parts))
    rows = Rows(names[first], len(arrays[first]), get_row_labels(parts[first]))

    def find_indices(name: str, values: Any, row_count: int) -> np.ndarray:
        indices = rows.find_positions(name, row_count, get_row_labels(values))
        return np.arange(row_count) if indices is None else indices

    indices = {key: find_indices(names[key], parts[key], len(arrays[key])) for key in parts}
    column = pd.Series(as_column(labels, "labels"))
    label_indices = find_indices("labels", labels, len(column))
    is_labelled = (label_indices >= 0) & column.notna().to_numpy()[label_indices]
    if missing == "raise" and not is_labelled.all():
        raise make_missing_error("labels", int((~is_labelled).sum()))
    strata = align_strata(rows, given, missing).codes
    kept = np.flatnonzero(is_labelled & (np.min([strata, *indices.values()], axis=0) >= 0))
    if not len(kept):
        raise InputError(Hint("No row has both a label and a value of {given}."))

    values, levels = _encode_labels(column.iloc[label_indices[kept]])
    arrays = {key: _select_rows(array, indices[key][kept]) for key, array in arrays.items()}
    column_names = data.columns if isinstance(data, pd.DataFrame) else None
    return LabelledSamples(
        arrays if isinstance(data, Mapping) else arrays[None],
        values,
        strata[kept],
        levels,
        getattr(data, "var_names", column_names),
        rows.n - len(kept),
    )


def _extract_named_columns(frame: pd.DataFrame, labels: Any, given: Any) -> tuple[Any, Any, Any]:
    """Replace column names in `labels` and `given` by the columns, and drop those from `frame`."""
    given_names = resolve_column_names(frame.columns, given, len(frame)) or []
    label_names = resolve_column_names(frame.columns, labels, 0) if np.isscalar(labels) else None
    labels = frame[labels] if label_names else labels
    given = frame[given_names] if given_names else given
    return frame.drop(columns=[*given_names, *(label_names or [])]), labels, given


def _convert_to_array(values: Any, name: str) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if not (isinstance(values, np.ndarray) or is_on_device(values)):
        is_vector = isinstance(values, pd.Series | list | tuple) and np.ndim(values) == 1
        values = as_numbers(as_frame(values, name), name)
        values = values[:, 0] if is_vector else values
    if values.dtype.kind not in "biufc" or not values.ndim:
        raise InputError(
            f"{name} must be an array of numbers with one row for each sample, but has the dtype "
            f"{values.dtype} and the shape {values.shape}."
        )
    return values


def _select_rows(array: Array, indices: np.ndarray) -> Array:
    """Return a new array object, because the backends cache device copies by identity."""
    if np.array_equal(indices, np.arange(len(array))):
        return array.view()
    return array[get_array_module(array).asarray(indices)]


def _encode_labels(column: pd.Series) -> tuple[np.ndarray, pd.Index | None]:
    """Return numbers and booleans unchanged, and other labels as indices of the sorted levels."""
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        values = column.to_numpy(getattr(column.dtype, "numpy_dtype", column.dtype))
        if not np.isfinite(values).all():
            raise InputError("labels holds an infinite value. Remove it or mark it as missing.")
        return values, None
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError as error:
        raise InputError(f"labels must hold one label in each row: {error}") from None
    return codes, levels
