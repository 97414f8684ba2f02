"""Base class of the tables that are read from disk on demand."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples


class FileOnDisk(ABC):
    """A row selection of a file. It is pickled as its path and row indices."""

    def __init__(self, path: Path, rows: np.ndarray | slice = slice(None)) -> None:
        self.path = path.absolute()
        self._rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._rows)

    def __repr__(self) -> str:
        shape = f"{len(self.index):,} samples, {len(self.columns):,} columns"
        return f"<{type(self).__name__} {self.path.name}: {shape}>"

    @property
    @abstractmethod
    def _all_rows(self) -> pd.Index: ...

    @property
    @abstractmethod
    def columns(self) -> pd.Index: ...

    @property
    def index(self) -> pd.Index:
        return self._all_rows[self._rows]

    @property
    def identity(self) -> tuple[Any, ...]:
        """The input of the checkpoint fingerprint, which hashes the contents of the path."""
        return self.path, np.arange(len(self._all_rows))[self._rows]

    def select_samples(self, samples: Any) -> Self:
        """Return a view of the `samples`, which are names or a boolean mask.

        The samples keep the file's order.
        """
        index = self.index
        selection = np.asarray(samples)
        is_misaligned = isinstance(samples, pd.Series) and not index.equals(samples.index)
        if selection.dtype != bool:
            if len(unknown := pd.Index(selection).difference(index, sort=False)):
                raise InputError(f"{self.path} has no sample {format_examples(unknown)}.")
            selection = index.isin(selection)
        elif selection.shape != index.shape or is_misaligned:
            raise InputError(f"Give one boolean for each of the {len(index):,} samples, in order.")
        if not selection.any():
            raise InputError(f"No sample of {self.path} is left.")
        return self._copy(_rows=np.arange(len(self._all_rows))[self._rows][selection])

    def _copy(self, **attributes: Any) -> Self:
        """Return a view that shares the cached tables."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), **attributes)
        return view
