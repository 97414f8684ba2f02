"""Parquet and h5ad files, each read by its own library."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.io.text import read_bytes
from gpudep.results.table_file import index_as_column
from gpudep.runtime.file_names import FilePath, is_gzipped

EXCEL = (".xlsx", ".xlsm", ".xls")
PARQUET = (".parquet", ".pq")


@contextmanager
def translate_read_errors(path: FilePath, format_name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(f"Reading {path} needs {error.name}: install gpudep[omics].") from error
    except Exception as error:  # A damaged file can make these libraries raise anything.
        raise InputError(f"Cannot read {path} as {format_name}: {error}") from error


def read_parquet(path: FilePath) -> pd.DataFrame:
    """Read a table. A stored index of labels becomes its first column."""
    with translate_read_errors(path, "Parquet"):
        return index_as_column(pd.read_parquet(BytesIO(read_bytes(path))))


def read_h5ad_obs(path: FilePath, na_values: list[str]) -> pd.DataFrame:
    """Read the cell annotations, in which `astype(str)` leaves markers such as "nan"."""
    with _open_h5ad(path, backed="r") as data:
        obs = data.obs.copy()
    for name, column in obs.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            obs[name] = column.cat.remove_categories(column.cat.categories.intersection(na_values))
        elif column.dtype.kind == "O":
            obs[name] = column.mask(column.isin(na_values))
    return index_as_column(obs)


def read_h5ad_var(path: FilePath) -> pd.DataFrame:
    """Read the gene annotations, including those of the genes that only `raw` has."""
    with _open_h5ad(path, backed="r") as data:
        var = pd.concat([data.var] if data.raw is None else [data.var, data.raw.var])
    return index_as_column(var)


def read_h5ad_matrix(path: FilePath, layer: str | None) -> tuple[Any, pd.Index, pd.Index]:
    """Return the dense or sparse matrix, its cell names and its gene names."""
    with _open_h5ad(path, backed=None) as data:
        matrices = {"X": data.X, **data.layers}
        if data.raw is not None and layer == "raw" and layer not in matrices:
            return data.raw.X, data.obs_names, data.raw.var_names
        if (matrix := matrices.get(layer or "X")) is None:
            stored = [name for name in matrices if name and matrices[name] is not None]
            layers = format_examples([*stored, *["raw"] * (data.raw is not None)], 8)
            raise InputError(f"{path} has no matrix {layer or 'X'!r}. Its layers are {layers}.")
        return matrix, data.obs_names, data.var_names


@contextmanager
def _open_h5ad(path: FilePath, backed: Any) -> Iterator[Any]:
    if is_gzipped(path) or not Path(path).is_file():
        raise InputError(f"Cannot read {path}: expected an existing, uncompressed .h5ad file.")
    with translate_read_errors(path, "h5ad"), warnings.catch_warnings(action="ignore"):
        from anndata import read_h5ad

        data = read_h5ad(path, backed=backed)
        with closing(data.file):
            yield data
