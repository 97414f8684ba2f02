"""A Parquet table, read a block of columns at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpudep.errors import InputError, format_examples
from gpudep.io.binary import translate_read_errors
from gpudep.io.column_file import FileOnDisk
from gpudep.io.columns import check_unique_columns
from gpudep.runtime.file_names import FilePath

_CHUNK_VALUE_COUNT = 2**22  # Bounds the memory of columns that are not yet downcast.


def read_parquet_columns(path: FilePath) -> "ParquetColumns":
    """Open a Parquet table for `screen_features` or `screen_pairs`, without loading it.

    Parameters
    ----------
    path : path
        One Parquet file with a row for each sample. A stored pandas index names the samples.

    Returns
    -------
    ParquetColumns
        ``read(names)`` loads some columns, and ``select_samples`` returns a row selection.
    """
    table = ParquetColumns(Path(path))
    check_unique_columns(path, table.columns)
    return table


class ParquetColumns(FileOnDisk):
    @cached_property
    def columns(self) -> pd.Index:
        with self._open_file() as file:
            schema = file.schema_arrow
        stored_index = (schema.pandas_metadata or {}).get("index_columns", [])
        return pd.Index([name for name in schema.names if name not in stored_index])

    def read(self, names: list[str]) -> pd.DataFrame:
        """Load the columns in `names` with their stored types."""
        if unknown := [name for name in names if name not in self.columns]:
            raise InputError(f"{self.path} has no column {format_examples(unknown)}.")
        with self._open_file() as file:
            table = file.read(names).select(names).replace_schema_metadata()
            return table.to_pandas().iloc[self._rows].set_axis(self.index)

    def read_columns(self, positions: np.ndarray) -> pd.DataFrame:
        names = list(self.columns[positions])
        columns: list[pa.ChunkedArray] = []
        with self._open_file() as file:
            step = max(1, _CHUNK_VALUE_COUNT // max(1, file.metadata.num_rows))
            for start in range(0, len(names), step):
                chunk = names[start : start + step]
                columns += map(
                    _downcast_column, file.read(chunk, use_threads=False).select(chunk).columns
                )
            block = pa.table(columns, names).to_pandas(use_threads=False)
        return block.iloc[self._rows].set_axis(self.index)

    @cached_property
    def _all_rows(self) -> pd.Index:
        with self._open_file() as file:
            stored = file.read([], use_pandas_metadata=True).to_pandas().index
            row_count = file.metadata.num_rows
        return stored if len(stored) == row_count else pd.RangeIndex(row_count)

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        """A wide file's footer takes longer to parse than a block takes to read."""
        return pq.read_metadata(self.path)

    @contextmanager
    def _open_file(self) -> Iterator[pq.ParquetFile]:
        with (
            translate_read_errors(self.path, "Parquet"),
            pq.ParquetFile(self.path, metadata=self._metadata, pre_buffer=False) as file,
        ):
            yield file


def _downcast_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the same labels in a compact type."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return column.dictionary_encode()
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            small = column.cast(pa.int8())
            return small.cast(pa.float32()) if column.null_count else small
    if pa.types.is_integer(column.type) and column.null_count:
        return column.dictionary_encode()  # As floats, large ones would merge.
    return column
