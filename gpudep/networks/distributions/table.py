"""Tables of conditional probabilities."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

type Column = Any  # A Categorical, or an array of floats.

_DRAW_BITS = 36  # The remaining bits of an int64 hold the row index of the largest table.
_PRIOR_GRID = 10.0 ** np.arange(-2, 4.1, 0.25)


class ConditionalTable(NamedTuple):
    """One variable's distribution given its parents.

    `probabilities` has a column for each level and a row for each combination of the parents'
    levels, with the last parent changing fastest.
    """

    levels: tuple[Any, ...]
    parents: tuple[str, ...]
    probabilities: np.ndarray

    @property
    def n_parameters(self) -> int:
        return len(self.probabilities) * (len(self.levels) - 1)

    def compute_log_probabilities(self, child: Column, parents: Sequence[Column]) -> np.ndarray:
        cells = index_configurations([*parents, child], len(child))
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities.ravel()[cells])

    def draw_values(self, parents: Sequence[Column], n: int, rng: np.random.Generator) -> Column:
        codes = draw_levels(self.probabilities, index_configurations(parents, n), rng)
        return pd.Categorical.from_codes(codes, self.levels)


def index_configurations(columns: Sequence[pd.Categorical], n: int) -> np.ndarray:
    """Return the index of each row's level combination, with the last column changing fastest."""
    indices = np.zeros(n, np.int64)
    for column in columns:
        indices = indices * len(column.categories) + column.codes
    return indices


def count_cells(child: pd.Categorical, parents: Sequence[pd.Categorical]) -> np.ndarray:
    """Return the counts of complete columns, shaped like `ConditionalTable.probabilities`."""
    family = [*parents, child]
    size = math.prod(len(column.categories) for column in family)
    counts = np.bincount(index_configurations(family, len(child)), minlength=size)
    return counts.reshape(-1, len(child.categories))


def smooth_counts(counts: np.ndarray, prior: float, base: Any = None) -> np.ndarray:
    """Return probabilities, after adding to each row `prior` counts distributed like `base`."""
    weights = counts + (prior / counts.shape[1] if base is None else prior * base)
    weights[~weights.any(axis=1)] = 1
    return weights / weights.sum(axis=1, keepdims=True)


def choose_prior(counts: np.ndarray, base: np.ndarray) -> tuple[float, float]:
    """Return the `prior` of best leave-one-out log-likelihood, and its gain over `base` alone."""
    rows, levels = np.nonzero(counts)
    occupied = counts[rows, levels]
    totals = counts.sum(axis=1)[rows]
    expected = np.broadcast_to(base, counts.shape)[rows, levels]
    gains = [
        occupied @ np.log(((occupied - 1) / expected + prior) / (totals - 1 + prior))
        for prior in _PRIOR_GRID
    ]
    return _PRIOR_GRID[np.argmax(gains)], max(gains)


def draw_levels(
    probabilities: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a level from each of `rows`. Integer bounds exclude levels of probability zero."""
    cumulative = probabilities.cumsum(axis=1)
    bounds = (cumulative / cumulative[:, -1:] * 2**_DRAW_BITS).astype(np.int64)
    bounds += np.arange(len(bounds))[:, None] << _DRAW_BITS
    draws = (rows << _DRAW_BITS) + rng.integers(2**_DRAW_BITS, size=len(rows))
    return np.searchsorted(bounds.ravel(), draws, side="right") % probabilities.shape[1]
