"""A column selection of a table that is read from disk on demand."""

from typing import Any

import numpy as np
import pandas as pd


class ColumnSubset:
    def __init__(self, file: Any, mask: np.ndarray) -> None:
        self._file = file
        self._positions = np.flatnonzero(mask)

    @property
    def index(self) -> pd.Index:
        return self._file.index

    @property
    def columns(self) -> pd.Index:
        return self._file.columns[self._positions]

    @property
    def samples(self) -> pd.DataFrame:
        return self._file.samples

    @property
    def variants(self) -> pd.DataFrame | None:
        """As in `GenotypeFile`, and None for other files."""
        variants = getattr(self._file, "variants", None)
        return None if variants is None else variants.iloc[self._positions]

    def select_all_regions(self) -> Any:
        """As in `GenotypeFile`, and also without the column selection."""
        return self._file.select_all_regions()

    @property
    def has_dosages(self) -> bool:
        return getattr(self._file, "has_dosages", False)

    @property
    def sex_linked(self) -> np.ndarray | None:
        """As in `GenotypeFile`, and None for other files."""
        sex_linked = getattr(self._file, "sex_linked", None)
        return None if sex_linked is None else sex_linked[self._positions]

    @property
    def identity(self) -> tuple[Any, ...]:
        return *self._file.identity, self._positions

    def read_columns(self, positions: np.ndarray) -> pd.DataFrame | np.ma.MaskedArray:
        return self._file.read_columns(self._positions[positions])

    def read_dosages(self, positions: np.ndarray) -> np.ndarray:
        return self._file.read_dosages(self._positions[positions])
