"""A shortlist of each node's possible parents, from G tests that a backend computes in batches."""

import math

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.types import MAX_SUMMED_LEVELS, Codes, Kind, StratumSum
from gpudep.categorical.measures import Measure
from gpudep.categorical.pairs import compute_pair_matrix
from gpudep.inputs.labels import Labels, get_code_dtype, pad_rows
from gpudep.networks.evidence.conditional_cells import (
    MAX_DENSE_CELLS,
    compute_table_sizes,
    sum_dense_strata,
)
from gpudep.networks.evidence.interface import list_members
from gpudep.networks.progress import report_progress
from gpudep.settings import get_memory_budget

_MAX_BATCH_SIZE = 2**17
_BYTES_PER_TEST = 4000  # Ten times the real cost, to leave most of the budget to others.
_MIN_CELLS = 64
_NATS_PER_DF = 1.0  # Akaike's penalty. It only ranks, so it errs towards weak parents.


class Screen:
    """Estimates of the score that an arc would gain, which cost far less than the score itself."""

    def __init__(self, values: np.ndarray, levels: np.ndarray, backend: Backend) -> None:
        self._backend = backend
        self._codes = Codes(pad_rows(values, get_code_dtype(levels)), levels, values.shape[1])
        self._device_codes = self._codes._replace(values=backend.xp.asarray(self._codes.values))
        # A test of a sparser table says little about the score, whose prior adapts to sparsity.
        self._max_cells = min(max(self._codes.n // 2, _MIN_CELLS), MAX_DENSE_CELLS)
        # The estimates of `estimate_gains`, and the graph whose families they were computed for.
        self._gains = np.full((len(levels), len(levels)), np.nan, np.float32)
        self._dag = np.zeros(self._gains.shape, bool)

    def estimate_marginal_gains(self) -> np.ndarray:
        """Return the symmetric matrix of gains in a graph without edges; NaN if untested."""
        codes = self._codes
        one_stratum = Labels(np.zeros(codes.n, np.int64), 1)
        gains = compute_pair_matrix(self._backend, codes, one_stratum, Measure("mi", "mean"))
        gains *= codes.n * math.log(2)
        gains -= _NATS_PER_DF * np.outer(codes.levels - 1, codes.levels - 1)
        gains[np.outer(codes.levels, codes.levels) > self._max_cells] = np.nan
        return gains

    def estimate_gains(self, dag: np.ndarray, arcs: np.ndarray) -> np.ndarray:
        """Return the gain of each of `arcs` given its child's parents, or NaN if it is untested."""
        self._gains[:, (dag != self._dag).any(axis=0)] = np.nan
        self._dag = dag
        children, nodes = np.nonzero((arcs & np.isnan(self._gains)).T)
        parents = list_members(dag.T)
        batch_size = min(1 + get_memory_budget() // _BYTES_PER_TEST, _MAX_BATCH_SIZE)
        for start in range(0, len(nodes), batch_size):
            report_progress("Screening candidates", start / len(nodes))
            batch = slice(start, start + batch_size)
            tests = np.column_stack([children[batch], nodes[batch], parents[children[batch]]])
            self._test_arcs(tests.astype(np.int32))
        return np.where(arcs, self._gains, np.nan)

    def _test_arcs(self, tests: np.ndarray) -> None:
        codes = self._device_codes
        sizes = compute_table_sizes(codes, tests)
        is_dense = sizes <= self._max_cells
        is_dense &= codes.levels[tests[:, :2]].max(axis=1) <= MAX_SUMMED_LEVELS
        tests = tests[is_dense]
        sums = sum_dense_strata(self._backend, codes, tests, sizes[is_dense], int(Kind.ENTROPY))
        gains = sums[:, StratumSum.DISCREPANCY] - _NATS_PER_DF * sums[:, StratumSum.DF]
        self._gains[tests[:, 1], tests[:, 0]] = gains
