"""The arrangements of labels within strata: random draws, or all distinct ones by index."""

import math

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design

_MAX_COUNTED_ARRANGEMENTS = 10**9  # `_unrank_arrangements` multiplies this by a row count.


class Arrangements:
    """Each method returns labels as (draws, rows), on the backend's device."""

    def __init__(self, labels: np.ndarray, strata: np.ndarray) -> None:
        self.labels = labels
        order = np.lexsort((labels, strata))
        self._sorted_labels = labels[order]
        starts_stratum = np.diff(strata[order], prepend=-1) != 0
        starts_group = starts_stratum.copy()
        starts_group[1:] |= self._sorted_labels[1:] != self._sorted_labels[:-1]
        self._stratum_bounds = np.append(np.flatnonzero(starts_stratum), len(labels))
        self._group_bounds = np.append(np.flatnonzero(starts_group), len(labels))
        self._design = Design(np.arange(len(labels), dtype=np.int32), self._stratum_bounds, 1)
        self._observed_indices = np.argsort(order)
        # Random draws ignore the observed arrangement, so a scale fitted to them does too.
        self._stratified_indices = np.argsort(np.argsort(strata, kind="stable"))
        self.count = self._count_distinct()

    def _count_distinct(self) -> float:
        """Return the number of distinct arrangements, or inf if it is too large to enumerate."""
        sizes = [np.diff(bounds).tolist() for bounds in (self._stratum_bounds, self._group_bounds)]
        total, tied = (math.fsum(math.lgamma(size + 1) for size in each) for each in sizes)
        if total - tied > math.log(_MAX_COUNTED_ARRANGEMENTS):
            return math.inf
        return math.prod(self._count_by_stratum().tolist())

    def _count_by_stratum(self) -> np.ndarray:
        counts = np.ones(len(self._stratum_bounds) - 1, np.int64)
        strata = np.searchsorted(self._stratum_bounds, self._group_bounds[:-1], "right") - 1
        filled = self._group_bounds[1:] - self._stratum_bounds[strata]
        sizes = np.diff(self._group_bounds)
        np.multiply.at(counts, strata, list(map(math.comb, filled.tolist(), sizes.tolist())))
        return counts

    def draw_random(self, backend: Backend, key: int, draws: range) -> Array:
        order = backend.draw_permutations(self._design, key, draws).order
        indices = order.take(backend.to_device(self._stratified_indices), axis=1)
        return backend.to_device(self._sorted_labels).take(indices)

    def enumerate_range(self, backend: Backend, ranks: range) -> Array:
        """Return the arrangements with these `ranks`, below `count`. Rank 0 is the observed one."""
        indices = np.empty((len(ranks), len(self.labels)), np.int32)
        bounds = self._stratum_bounds, self._group_bounds
        _unrank_arrangements(*bounds, self._count_by_stratum(), ranks.start, indices)
        return backend.xp.asarray(self._sorted_labels[indices.take(self._observed_indices, axis=1)])


@kernel
def _unrank_arrangements(
    stratum_bounds: np.ndarray,
    group_bounds: np.ndarray,
    counts: np.ndarray,
    first_rank: int,
    indices: np.ndarray,
) -> None:
    """Fill `indices` into the sorted labels. A rank's digits are lexicographic ranks in strata."""
    remaining = np.empty(len(group_bounds) - 1, np.int64)
    for draw in range(len(indices)):
        for group in range(len(remaining)):
            remaining[group] = group_bounds[group + 1] - group_bounds[group]
        digits = first_rank + draw
        first_group = 0
        for stratum in range(len(counts)):
            count = counts[stratum]
            rank = digits % count
            digits //= count
            start = stratum_bounds[stratum]
            stop = stratum_bounds[stratum + 1]
            while group_bounds[first_group] < start:
                first_group += 1
            for position in range(start, stop):
                group = first_group
                completions = count * remaining[group] // (stop - position)
                while rank >= completions:
                    rank -= completions
                    group += 1
                    completions = count * remaining[group] // (stop - position)
                indices[draw, position] = group_bounds[group]
                remaining[group] -= 1
                count = completions
