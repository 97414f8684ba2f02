"""A caller's matrix, and the preprocessing history that its `attrs` carry between calls."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.errors import Hint, InputError, format_examples
from gpudep.inputs.frames import as_frame, is_sparse
from gpudep.inputs.numeric import as_numbers

# The value is one JSON string, because pandas deep-copies `attrs` in every operation.
HISTORY_KEY = "gpudep_history"
# Stored tables from the first release map sample names to batch codes under this key.
_BATCHES_KEY = "gpudep_batches"
_SIGNATURE_GENE_COUNT = 32


@dataclass(frozen=True)
class Matrix:
    values: Any  # (samples, genes): a float array, not copied, or a SciPy sparse matrix
    samples: pd.Index
    genes: pd.Index
    attrs: dict[Any, Any] = field(default_factory=dict)
    normalization: str | None = None  # "counts" or "none", once that has been decided
    is_logged: bool = False
    batches: np.ndarray | None = None  # each row's code, if batches were matched
    was_imputed: bool = False  # the NaN in `values` had been imputed in the caller's table

    def select_rows(self, rows: np.ndarray) -> "Matrix":
        if np.array_equal(rows, np.arange(len(self.samples))):
            return self
        batches = None if self.batches is None else self.batches[rows]
        return replace(self, values=self.values[rows], samples=self.samples[rows], batches=batches)

    def to_dense(self) -> np.ndarray:
        if not is_sparse(self.values):
            return self.values
        limits.DENSE_VALUES.check(len(self.samples) * len(self.genes))
        dtype = np.float32 if self.values.dtype == np.float32 else float
        return self.values.astype(dtype, copy=False).toarray()

    def to_frame(self, imputed: np.ndarray | None = None) -> pd.DataFrame:
        """Wrap `values` and record the history. `imputed` marks the values that were missing."""
        values = self.to_dense()
        history: dict[str, Any] = {"normalization": self.normalization, "is_logged": self.is_logged}
        if self.batches is not None:
            history["batches"] = self.batches.tolist()
        if imputed is not None and imputed.any():
            history["imputed"] = np.packbits(imputed, axis=1).tobytes().hex()
            history["genes"] = list(map(str, self.genes))
        if history.keys() & {"batches", "imputed"}:
            columns = np.flatnonzero(~self.genes.duplicated(keep=False))
            columns = columns[:: len(columns) // _SIGNATURE_GENE_COUNT + 1]
            history["samples"] = list(map(str, self.samples))
            history["signature"] = {str(self.genes[g]): values[:, g].tolist() for g in columns}
        frame = pd.DataFrame(values, self.samples, self.genes, copy=False)
        frame.attrs = self.attrs | {HISTORY_KEY: json.dumps(history)}
        return frame


def read_matrix(data: Any, name: str) -> Matrix:
    """Sparse input stays sparse. Values that `prepare_expression` imputed become NaN again."""
    if hasattr(data, "obs_names"):
        stored = data.X.to_memory() if hasattr(data.X, "to_memory") else data.X
        if is_sparse(stored):
            return Matrix(_to_csr(stored), data.obs_names, data.var_names)
    if is_sparse(data) and data.ndim == 2:
        return Matrix(_to_csr(data), pd.RangeIndex(data.shape[0]), pd.RangeIndex(data.shape[1]))
    frame = as_frame(data, name)
    dtypes = set(frame.dtypes.tolist())
    if dtypes and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
        return Matrix(_to_csr(frame.sparse.to_coo()), frame.index, frame.columns)
    matrix = Matrix(as_numbers(frame, name), frame.index, frame.columns, frame.attrs)
    if HISTORY_KEY in frame.attrs:
        return _restore_history(matrix, json.loads(frame.attrs[HISTORY_KEY]), name)
    if batches := frame.attrs.get(_BATCHES_KEY):
        history = {"samples": list(batches), "batches": list(batches.values()), "signature": {}}
        return _restore_history(matrix, history | {"normalization": None, "is_logged": False}, name)
    return matrix


def get_name_order(genes: pd.Index) -> np.ndarray:
    """Random draws follow this order, so that the order of the columns changes no result."""
    return np.argsort(np.array([str(gene) for gene in genes.tolist()]), kind="stable")


def _to_csr(sparse_values: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(sparse_values)


def _restore_history(matrix: Matrix, history: dict[str, Any], name: str) -> Matrix:
    # `attrs` survive arithmetic, so a table that was exponentiated still claims to be logged.
    if not (history["is_logged"] and (matrix.values > 64).any()):
        matrix = replace(matrix, **{key: history[key] for key in ("normalization", "is_logged")})
    if "samples" not in history:
        return matrix
    rows = _find_recorded_rows(matrix, history, name)
    if "batches" in history:
        matrix = replace(matrix, batches=np.array(history["batches"])[rows])
    if "imputed" in history:
        packed = np.frombuffer(bytes.fromhex(history["imputed"]), np.uint8)
        imputed = np.unpackbits(packed.reshape(len(history["samples"]), -1)[rows], axis=1)
        columns = _find_names(history["genes"], matrix.genes)
        if (columns < 0).any() and len(columns) == len(history["genes"]):
            columns = np.arange(len(columns))  # The genes were renamed.
        values = np.where(imputed[:, columns] & (columns >= 0), np.nan, matrix.values)
        matrix = replace(matrix, values=values, was_imputed=True)
    return matrix


def _find_recorded_rows(matrix: Matrix, history: dict[str, Any], name: str) -> np.ndarray:
    """Match rows by their values, which survive renaming and `reset_index`; else by name."""
    signature = pd.DataFrame(history["signature"], dtype=float)
    columns = _find_names(list(map(str, matrix.genes)), signature.columns)
    if (columns >= 0).any():
        recorded = _hash_rows(signature.to_numpy()[:, columns >= 0])
        current = _hash_rows(matrix.values[:, columns[columns >= 0]])
        if recorded.equals(current):
            return np.arange(len(current))
        if recorded.is_unique and ((rows := recorded.get_indexer(current)) >= 0).all():
            return rows
    if history["samples"] == list(map(str, matrix.samples)):
        return np.arange(len(matrix.samples))
    rows = _find_names(history["samples"], matrix.samples)
    if (rows >= 0).all():
        return rows
    function = "remove_batch_effects" if "batches" in history else "prepare_expression"
    record = "batches" if "batches" in history else "imputed values"
    raise InputError(
        f"The samples {format_examples(matrix.samples[rows < 0])} of {name} do not match the rows "
        f"that {function} returned, so their {record} are unknown.",
        hint=Hint("Restore the row names, or call attrs.clear() and pass any batches as {given}."),
    )


def _hash_rows(values: np.ndarray) -> pd.Index:
    return pd.Index(pd.util.hash_pandas_object(pd.DataFrame(values, dtype=float), index=False))


def _find_names(known: list[str], names: pd.Index) -> np.ndarray:
    index_of = {name: index for index, name in enumerate(known)}
    return np.array([index_of.get(str(name), -1) for name in names], np.int64)
