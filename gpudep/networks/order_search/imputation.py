"""Drawing missing values from a network, so that all families are scored on the same rows."""

import numpy as np
import pandas as pd

_PRIOR = 0.5  # Pseudo-count of each configuration, distributed like the child's margin.


class Imputation:
    """A completed copy of the data, which Gibbs sampling keeps in step with a graph."""

    def __init__(self, codes: np.ndarray, levels: np.ndarray, seed: int) -> None:
        self.codes = np.maximum(codes, 0)
        self._missing = codes < 0
        self._rng = np.random.default_rng(seed)
        # Sums of random words hash the cells of a table of any size.
        self._words = self._rng.integers(2**63, size=len(codes))
        self._incomplete = np.flatnonzero(self._missing.any(axis=1) & (levels > 1)).tolist()
        self._margins = [
            np.bincount(row[row >= 0], minlength=count) + _PRIOR
            for row, count in zip(codes, levels, strict=True)
        ]

    def resample_missing(self, dag: np.ndarray) -> None:
        """Draw each missing value again, given its parents, its children and their parents."""
        for node in self._incomplete:
            family_heads = [node, *np.flatnonzero(dag[node]).tolist()]
            logs = sum(
                self._compute_log_probabilities(node, child, dag[:, child])
                for child in family_heads
            )
            noise = self._rng.gumbel(size=np.shape(logs))
            self.codes[node, self._missing[node]] = np.argmax(logs + noise, axis=1)

    def _compute_log_probabilities(self, node: int, child: int, parents: np.ndarray) -> np.ndarray:
        """Return log P(child | parents) for each missing value of `node` and each of its levels."""
        missing = self._missing[node]
        codes = self.codes
        words = self._words
        # Counting only real values of the two keeps earlier draws from confirming themselves.
        known = ~missing & ~self._missing[child]
        shifts = (np.arange(len(self._margins[node])) - codes[node, missing, None]) * words[node]
        configurations = words[parents] @ codes[parents]
        cells = configurations + words[child] * codes[child].astype(np.int64)
        counts = _count_occurrences(cells[missing, None] + shifts, cells[known])
        prior = _PRIOR * self._margins[child] / self._margins[child].sum()
        if child == node:
            return np.log(counts + prior)
        totals = _count_occurrences(configurations[missing, None] + shifts, configurations[known])
        return np.log((counts + prior[codes[child, missing, None]]) / (totals + _PRIOR))


def _count_occurrences(queries: np.ndarray, values: np.ndarray) -> np.ndarray:
    numbers, distinct = pd.factorize(np.concatenate([values, queries.ravel()]))
    counts = np.bincount(numbers[: len(values)], minlength=len(distinct))
    return counts[numbers[len(values) :]].reshape(queries.shape)
