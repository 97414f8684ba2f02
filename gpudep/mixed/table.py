"""A mixed table in memory, aligned with its strata."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpudep.errors import InputError, format_examples
from gpudep.inputs.column_source import ColumnSource
from gpudep.inputs.frames import as_column, as_frame, get_row_labels
from gpudep.inputs.labels import Labels, align_strata, encode_labels, make_missing_error
from gpudep.linear.variables import convert_to_numbers


@dataclass(frozen=True)
class MixedTable:
    frame: pd.DataFrame  # with a default index
    strata: Labels
    missing: str

    @classmethod
    def from_source(cls, source: ColumnSource, given: Any) -> "MixedTable":
        """`given` holds values: named strata have been removed from `source`."""
        names = source.names
        if not names.is_unique:
            repeated = format_examples(names[names.duplicated()].unique())
            raise InputError(f"Several columns are named {repeated}. Rename all but one.")
        frame = as_frame(source.read_block(source.positions), "data").reset_index(drop=True)
        strata = align_strata(source.rows, given, source.missing)
        return cls(frame.set_axis(names, axis=1), strata, source.missing)

    @property
    def given(self) -> pd.Series | None:
        """The strata, in the form that the other screens take."""
        codes = self.strata.codes
        return pd.Series(codes).where(codes >= 0) if codes.any() else None

    def compute_ranks(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the midranks of numeric and ordinal columns, with NaN for missing values."""
        values = np.empty(frame.shape, order="F")
        for index, (name, column) in enumerate(frame.items()):
            subject = f"Column {str(name)!r}"
            converted = convert_to_numbers(column)
            if converted is None:
                raise InputError(f"{subject} is declared numeric, but holds text. Correct it.")
            values[:, index] = converted.values
            if np.isinf(converted.values).any():
                raise InputError(
                    f"{subject} holds an infinite value. Remove it or mark it as missing."
                )
            if self.missing == "raise" and (count := int(np.isnan(converted.values).sum())):
                raise make_missing_error(subject, count)
        return pd.DataFrame(values, columns=frame.columns).rank()

    def encode_groups(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the codes of columns of labels as (columns, rows), with -1 for missing values."""
        subjects = [f"Column {str(name)!r}" for name in frame.columns]
        columns = [as_column(column, "data") for _, column in frame.items()]
        pairs = zip(columns, subjects, strict=True)
        return np.array([encode_labels(*pair, self.missing).codes for pair in pairs])


def align_target(source: ColumnSource, target: Any) -> pd.Series:
    """Return the values of `target` in the rows of `source`, with a default index."""
    name = getattr(target, "name", None)
    column = pd.Series(as_column(target, "target"), name="target" if name is None else name)
    indices = source.rows.find_positions("target", len(column), get_row_labels(target))
    return column if indices is None else column.reindex(indices).reset_index(drop=True)
