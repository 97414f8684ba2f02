"""All columns of a table as codes, without a Series for each column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpudep.backends.types import Codes
from gpudep.inputs.frames import as_column
from gpudep.inputs.labels import Labels, encode_labels, get_code_dtype, stack_labels
from gpudep.runtime.jit import kernel


def iter_column_arrays(table: pd.DataFrame) -> Iterator[Any]:
    """Yield each column's array. It is private in pandas, but 20 times as fast as `items`."""
    return table._iter_column_arrays()


def encode_table(table: pd.DataFrame, missing: str) -> Codes:
    """Return the codes of `encode_labels` for every column."""
    columns = zip(table.columns.tolist(), iter_column_arrays(table), strict=True)
    return stack_labels([_encode_array(name, array, missing) for name, array in columns])


def _encode_array(column_name: Any, array: Any, missing: str) -> Labels:
    if isinstance(array, pd.Categorical) and missing == "omit" and array.codes.dtype == np.int8:
        codes = np.empty(len(array), np.int8)
        return Labels(codes, _renumber_codes(np.ascontiguousarray(array.codes), codes))
    name = f"Column {str(column_name)!r}"
    codes, levels = encode_labels(as_column(array, name), name, missing)
    return Labels(codes.astype(get_code_dtype(np.array(levels))), levels)


@kernel
def _renumber_codes(codes: np.ndarray, renumbered: np.ndarray) -> int:
    """Number the non-negative int8 `codes` by first appearance. Return the number of levels."""
    numbers = np.full(256, -1, np.int8)  # Entry 255 is for -1.
    level_count = 0
    for row in range(len(codes)):
        code = np.uint8(codes[row])
        if numbers[code] < 0 and codes[row] >= 0:
            numbers[code] = level_count
            level_count += 1
        renumbered[row] = numbers[code]
    return level_count
