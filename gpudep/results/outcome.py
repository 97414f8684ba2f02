"""A finished study, before it is labelled."""

from dataclasses import dataclass

import numpy as np

MIN_PVALUE = float(np.finfo(float).tiny)

Columns = dict[str, np.ndarray]  # by name, with one row for each test


@dataclass(frozen=True)
class Outcome:
    columns: Columns  # those of the batches, and those that the engine adds
    maxima: np.ndarray | None  # per draw, for family-wise p-values
    seed: int
    backend: str
    backend_reason: str
