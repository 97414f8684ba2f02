"""Batches of conditional independence tests.

A batch is an integer array with one test in each row: two variables, then those that are given,
in any order. `NONE` pads unused entries, so that sets of different sizes share a batch.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gpudep.runtime.threads import check_cancelled
from gpudep.settings import get_memory_budget

NONE = -1
_BYTES_PER_CACHED_TEST = 250  # and 4 for each variable
_BYTES_PER_COMPUTED_TEST = 400  # and 40 for each variable
_MAX_CHUNK_SIZE = 2**16


class Criterion(NamedTuple):
    """A pair is independent if p > `alpha`, or its measure < `threshold`; with neither, never."""

    alpha: float | None = None
    threshold: float | None = None
    max_order: int | None = None


class Outcomes(NamedTuple):
    """`strength` orders tests by their evidence of dependence; NaN if the data cannot decide."""

    strength: np.ndarray
    statistic: np.ndarray
    pvalue: np.ndarray
    n: np.ndarray


class Evidence(ABC):
    """Tests among `size` variables. A strength below `cutoff` means independence."""

    stratifies = False  # Whether each given variable splits the rows further.

    def __init__(self, size: int, cutoff: float, max_order: int | None = None) -> None:
        self.size = size
        self.cutoff = cutoff
        self.max_order = size if max_order is None else max_order
        self.has_max_order = max_order is not None
        self._clear_cache()

    @abstractmethod
    def compute_outcomes(self, tests: np.ndarray) -> Outcomes:
        """Compute the outcomes of tests in standard form, bypassing the cache."""

    def get_outcomes(self, tests: np.ndarray) -> Outcomes:
        """Return the outcome of each test, computing only those that are not cached."""
        outcomes = np.empty((len(Outcomes._fields), len(tests)))
        test_bytes = _BYTES_PER_COMPUTED_TEST + 40 * tests.shape[1]
        chunk_size = min(1 + get_memory_budget() // (8 * test_bytes), _MAX_CHUNK_SIZE)
        for start in range(0, len(tests), chunk_size):
            check_cancelled()
            if self._cache_bytes > get_memory_budget() // 4:
                self._clear_cache()
            chunk = slice(start, start + chunk_size)
            outcomes[:, chunk] = self._get_cached_outcomes(tests[chunk])
        return Outcomes(*outcomes)

    def get_strength(self, tests: np.ndarray, undecided: float = np.inf) -> np.ndarray:
        """Return the strength of each test. Tests above `max_order` count as dependent.

        Tests that the data cannot decide get `undecided`, so by default they separate nothing.
        """
        if tests.shape[1] - 2 <= self.max_order:
            strength = self._get_strength(tests)
        else:
            within = count_given(tests) <= self.max_order
            strength = np.full(len(tests), np.inf)
            strength[within] = self._get_strength(tests[within])
        return np.where(np.isnan(strength), undecided, strength)

    def compute_weights(self) -> np.ndarray:
        """Return a new symmetric matrix of the marginal dependence of all pairs."""
        pairs = list_pairs(np.ones((self.size, self.size), bool))
        weights = np.zeros((self.size, self.size))
        weights[tuple(pairs.T)] = self.get_outcomes(pairs).statistic
        return np.nan_to_num(weights + weights.T)

    def _clear_cache(self) -> None:
        self._cache_indices: dict[bytes, int] = {}
        self._cached = np.empty((len(Outcomes._fields), 0))
        self._cache_bytes = 0

    def _get_cached_outcomes(self, tests: np.ndarray) -> np.ndarray:
        tests = standardize_tests(tests)
        cached_count = len(self._cache_indices)
        indices = self._cache_indices
        columns = np.array(
            [indices.setdefault(key, len(indices)) for key in _build_keys(tests)], int
        )
        if len(indices) > cached_count:
            new = np.empty((len(indices) - cached_count, tests.shape[1]), np.int32)
            new[columns[columns >= cached_count] - cached_count] = tests[columns >= cached_count]
            if len(indices) > self._cached.shape[1]:
                extension = np.empty((len(self._cached), 2 * len(indices) - cached_count))
                self._cached = np.hstack([self._cached[:, :cached_count], extension])
            self._cached[:, cached_count : len(indices)] = self.compute_outcomes(new)
            self._cache_bytes += len(new) * _BYTES_PER_CACHED_TEST + new.nbytes
        return self._cached[:, columns]

    def _get_strength(self, tests: np.ndarray) -> np.ndarray:
        return self.get_outcomes(tests).strength


class SubsetEvidence(Evidence):
    """The evidence on a subset of the variables, renumbered."""

    def __init__(self, full_evidence: Evidence, variables: np.ndarray) -> None:
        super().__init__(len(variables), full_evidence.cutoff, full_evidence.max_order)
        self._full_evidence = full_evidence
        self._variables = variables
        self.has_max_order = full_evidence.has_max_order
        self.stratifies = full_evidence.stratifies

    def to_full_indices(self, tests: np.ndarray) -> np.ndarray:
        return np.where(tests == NONE, NONE, self._variables[tests]).astype(np.int32)

    def compute_outcomes(self, tests: np.ndarray) -> Outcomes:
        return self._full_evidence.get_outcomes(self.to_full_indices(tests))

    def compute_weights(self) -> np.ndarray:
        return self._full_evidence.compute_weights()[np.ix_(self._variables, self._variables)]

    def _get_strength(self, tests: np.ndarray) -> np.ndarray:
        return self._full_evidence.get_strength(self.to_full_indices(tests), np.nan)


def standardize_tests(tests: np.ndarray) -> np.ndarray:
    """Return `tests` with the pair ascending and the given variables descending (`NONE` last)."""
    tests = np.array(tests, np.int32, order="C")
    tests[:, :2].sort(axis=1)
    tests[:, :1:-1].sort(axis=1)
    return tests


def _build_keys(tests: np.ndarray) -> list[bytes]:
    # NumPy's byte strings drop trailing zeros, so a key does not depend on the batch's width.
    return (tests - NONE).view(f"S{4 * tests.shape[1]}").ravel().tolist()


def count_given(tests: np.ndarray) -> np.ndarray:
    """Return the size of each test's conditioning set."""
    return (tests[:, 2:] != NONE).sum(axis=1)


def stack_tests(*batches: np.ndarray) -> np.ndarray:
    """Concatenate the batches, padded with `NONE` to one width."""
    width = max(batch.shape[1] for batch in batches)
    rows = np.full((sum(map(len, batches)), width), NONE, np.int32)
    start = 0
    for batch in batches:
        rows[start : start + len(batch), : batch.shape[1]] = batch
        start += len(batch)
    return rows


def list_pairs(matrix: np.ndarray) -> np.ndarray:
    """Return the pairs a < b set in a symmetric matrix. They form a batch of marginal tests."""
    a, b = np.divmod(np.flatnonzero(matrix), len(matrix))
    return np.column_stack([a[a < b], b[a < b]]).astype(np.int32)


def list_members(sets: np.ndarray) -> np.ndarray:
    """Return the indices set in each row of a Boolean matrix, padded with `NONE`."""
    sizes = sets.sum(axis=1)
    listed = np.full((len(sets), sizes.max(initial=0)), NONE, np.int32)
    listed[np.arange(listed.shape[1]) < sizes[:, None]] = np.flatnonzero(sets) % sets.shape[1]
    return listed
