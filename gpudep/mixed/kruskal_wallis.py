"""Kruskal-Wallis permutation tests of numeric columns against columns of labels."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend
from gpudep.backends.types import DRAWS_PER_SLICE
from gpudep.edge_count.group_means import GroupMeansBatch
from gpudep.edge_count.grouping import Grouping
from gpudep.errors import Hint, InputError
from gpudep.resampling.batch import Batch, BlockCounts, Cost, TailRecorder
from gpudep.resampling.chunks import plan_chunks
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import run_screen
from gpudep.resampling.study import Study
from gpudep.resampling.tails.tail import Tail
from gpudep.results.metadata import ResultKind
from gpudep.results.notes import CONSTANT_STATISTIC, NOT_TESTABLE, make_blank_notes
from gpudep.results.outcome import Outcome
from gpudep.results.screen_table import make_screen_table
from gpudep.runtime.device_arrays import Array

_EXIT_DRAWS = 4096


def screen_kruskal_wallis(
    groups: np.ndarray, ranks: pd.DataFrame, strata: np.ndarray, options: RunOptions
) -> pd.DataFrame:
    """Test row i of `groups` with column j of `ranks`, at the index i * columns + j.

    The statistic is the correlation ratio of the ranks, from 0 to 1.
    """
    if options.method == "asymptotic" and strata.max() > 0:
        raise InputError(
            Hint("The Kruskal-Wallis test within strata needs {method}.", method="auto")
        )
    values = ranks.to_numpy().T
    test_count = len(groups) * len(values)
    plan = options.make_plan(DRAWS_PER_SLICE)
    nanoseconds = plan.estimate_draws(1) * len(strata) * (2 * len(groups) + test_count / 50)
    choice = select_backend(options.backend, nanoseconds)
    prepare = partial(_KruskalWallisBatch, groups, values, strata, options.seed)
    study = Study(plan_chunks(test_count, 64 * len(strata)), prepare, plan)
    identity = Identity("kruskal_wallis", {"groups": groups, "ranks": values, "strata": strata})

    def make_table(outcome: Outcome) -> pd.DataFrame:
        return make_screen_table(outcome, pd.RangeIndex(test_count), outcome.columns["statistic"])

    return run_screen(ResultKind.FEATURES, study, choice, options, identity, make_table)


class _KruskalWallisBatch(Batch):
    """Tests with the same labels and complete rows form a part, and share its permutations."""

    draws_step = DRAWS_PER_SLICE

    def __init__(
        self,
        groups: np.ndarray,
        values: np.ndarray,
        strata: np.ndarray,
        seed: int,
        chunk: slice,
        backend: Backend,
    ) -> None:
        count = chunk.stop - chunk.start
        label_columns, variables = np.divmod(np.arange(chunk.start, chunk.stop), len(values))
        is_complete = (groups >= 0)[label_columns] & ~np.isnan(values[variables]) & (strata >= 0)
        members: dict[tuple[int, bytes], list[int]] = {}
        for test, mask in enumerate(np.packbits(is_complete, axis=1)):
            members.setdefault((label_columns[test], mask.tobytes()), []).append(test)

        self.threshold = np.full((1, count), np.nan)
        statistic = np.full(count, np.nan)
        note = make_blank_notes(count)
        self._parts: list[GroupMeansBatch] = []
        self._part_indices, self._local_indices = np.zeros((2, count), np.int64)
        for (label_column, _), tests in members.items():
            rows = np.flatnonzero(is_complete[tests[0]])
            labels = groups[label_column, rows]
            level_count = len(np.unique(labels))
            if level_count > limits.GROUPS.maximum:
                note[tests] = f"{NOT_TESTABLE}: {level_count:,} labels; numbers or an identifier?"
            elif level_count > 1:
                ranks = pd.DataFrame(values[np.ix_(variables[tests], rows)].T).rank()
                grouping = Grouping.from_codes(labels, strata[rows])
                part = GroupMeansBatch(ranks.to_numpy().T.copy(), grouping, seed)
                self.threshold[:, tests] = part.threshold
                statistic[tests] = part.correlation_ratio
                self._part_indices[tests] = len(self._parts)
                self._local_indices[tests] = np.arange(len(tests))
                self._parts.append(part)
        note[np.isnan(self.threshold[0]) & (note == "")] = CONSTANT_STATISTIC
        self.columns = {"statistic": statistic, "n": is_complete.sum(axis=1), "note": note}

    def _split_by_part(
        self, tests: np.ndarray
    ) -> Iterator[tuple[GroupMeansBatch, np.ndarray, np.ndarray]]:
        """Yield each part, the indices of its tests in `tests`, and their indices in the part."""
        for part, indices in pd.Series(tests).groupby(self._part_indices[tests]).indices.items():
            yield self._parts[part], indices, self._local_indices[tests[indices]]

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        costs = [part.estimate_cost(local) for part, _, local in self._split_by_part(tests)]
        return Cost(sum(cost.nanoseconds for cost in costs), max(cost.bytes for cost in costs))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        raise NotImplementedError("The parts only count exceedances.")

    def count_exceedances(self, backend: Backend, tests: np.ndarray, draws: range) -> BlockCounts:
        exceedances = np.zeros((1, len(tests)), np.int64)
        for part, indices, local in self._split_by_part(tests):
            exceedances[:, indices] = part.count_exceedances(backend, local, draws).exceedances
        return BlockCounts(exceedances)

    def compute_asymptotic_pvalues(self) -> np.ndarray:
        pvalues = np.full(self.threshold.shape, np.nan)
        tests = np.flatnonzero(~np.isnan(self.threshold[0]))
        for part, indices, local in self._split_by_part(tests):
            pvalues[:, tests[indices]] = part.compute_asymptotic_pvalues()[:, local]
        return pvalues

    def choose_exit_draws(self) -> int:
        return _EXIT_DRAWS

    def enumerate_tail(self, test: int, component: int, max_arrangements: int) -> Tail | None:
        part = self._parts[self._part_indices[test]]
        return part.enumerate_tail(self._local_indices[test], component, max_arrangements)

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        for part, indices, local in self._split_by_part(keys[:, 1]):

            def record_local(
                local_keys: np.ndarray,
                tails: Sequence[Tail | None],
                keys: np.ndarray = keys[indices],
                local: np.ndarray = local,
            ) -> None:
                record(keys[np.searchsorted(local, local_keys[:, 1])], tails)

            part.estimate_tails(backend, np.column_stack([keys[indices, 0], local]), record_local)
