"""The two variables and the strata of a single measure or test."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.categorical.cells import Cells, count_table
from gpudep.errors import Hint, InputError
from gpudep.inputs.frames import Rows, as_column, get_row_labels
from gpudep.inputs.labels import Labels, align_labels, align_strata


class Sample(NamedTuple):
    x: Labels
    y: Labels
    strata: Labels
    names: pd.Index | None = None  # the index by which the inputs were aligned

    @classmethod
    def from_inputs(cls, x: Any, y: Any, given: Any, missing: str, name: str = "given") -> "Sample":
        """Rows that lack any of the three get the stratum -1. `name` is that of the strata."""
        if given is None and name != "given":
            raise InputError(f"{name} is required: give one column or several.")
        rows = Rows("x", len(as_column(x, "x")), get_row_labels(x))
        first, second = align_labels(rows, x, "x", missing), align_labels(rows, y, "y", missing)
        strata = align_strata(rows, given, missing, name)
        codes = strata.codes
        if min(first.codes.min(), second.codes.min()) < 0:
            codes = np.where((first.codes | second.codes) < 0, -1, codes)
        if codes.max() < 0:
            raise InputError(
                "Every row has a missing value.", hint=Hint("Try {missing}.", missing="level")
            )
        return cls(first, second, Labels(codes, strata.levels), rows.labels)

    @property
    def n_omitted(self) -> int:
        return int(np.count_nonzero(self.strata.codes < 0))

    def pool_strata(self, x: Labels, y: Labels) -> "Sample":
        """Two variables on the same complete rows, without strata."""
        return Sample(x, y, Labels(np.minimum(self.strata.codes, 0), 1))

    def count_cells(self) -> Cells:
        """One table is counted faster than it could be sent to a GPU."""
        return count_table(self.x, self.y, self.strata)
