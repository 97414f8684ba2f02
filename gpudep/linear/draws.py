"""Resampled targets: permutations of residuals, and redrawn cases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpudep.backends.types import ROW_PADDING
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import Design, permute_within_strata
from gpudep.runtime.random_stream import derive_stream, draw_uniform
from gpudep.runtime.seeds import derive_key
from gpudep.runtime.threads import map_ranges

_MAX_TABLE_SIZE = 2**23
_MIN_BLOCK_SIZE = 64
_INTERLEAVED_DRAWS = 32  # They share each row of the table, and hide its latency.


class DrawCache:
    """Blocks of draws, for the next chunk of tests. When it is full, nothing is replaced."""

    def __init__(self, max_bytes: float) -> None:
        self._free_bytes = max_bytes
        self._blocks: dict[range, Any] = {}

    def get_block(self, draws: range, draw_bytes: int, make_block: Callable[[range], Any]) -> Any:
        if (block := self._blocks.get(draws)) is None:
            block = make_block(draws)
            if len(draws) * draw_bytes <= self._free_bytes:
                self._free_bytes -= len(draws) * draw_bytes
                self._blocks[draws] = block
        return block


def permute_rows(bounds: np.ndarray, key: np.uint64, draws: range) -> np.ndarray:
    """Return uint32 (draws, rows): permutations within the strata `bounds`."""
    design = Design(np.arange(bounds[-1], dtype=np.int32), bounds, 1)
    permutations = np.empty((len(draws), bounds[-1]), np.uint32)

    def permute_range(start: int, stop: int) -> None:
        permute_within_strata(design, key, draws.start + start, permutations[start:stop])

    map_ranges(permute_range, len(draws), 2 * bounds[-1])
    return permutations


def allocate_digits(draw_count: int, row_count: int) -> np.ndarray:
    return np.zeros((draw_count, -(-row_count // ROW_PADDING) * ROW_PADDING), np.int8)


def gather_digits(digits: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    permuted = allocate_digits(*permutations.shape)
    map_ranges(
        lambda start, stop: _gather_digits(digits, permutations[start:stop], permuted[start:stop]),
        len(permuted),
        len(digits) / 2,
    )
    return permuted


@kernel
def _gather_digits(digits: np.ndarray, permutations: np.ndarray, permuted: np.ndarray) -> None:
    for draw in range(len(permutations)):
        for row in range(len(digits)):
            permuted[draw, row] = digits[permutations[draw, row]]


class CaseSampler:
    """Independent Bernoulli rows, conditional on the number of cases in each stratum.

    The table has an entry for each row and each number of remaining cases. To bound it, large
    strata are split at random into balanced blocks, which each keep their own number of cases.
    """

    def __init__(
        self, target: np.ndarray, log_odds: np.ndarray, bounds: np.ndarray, key: np.uint64
    ) -> None:
        self._key = key
        sizes = np.diff(bounds)
        case_counts = np.add.reduceat(target, bounds[:-1])
        max_cases = max(_MIN_BLOCK_SIZE, _MAX_TABLE_SIZE // len(target))
        block_counts = np.repeat(np.ceil(case_counts / max_cases).astype(np.int64), sizes)
        strata = np.repeat(np.arange(len(sizes)), sizes)
        ranks = permute_rows(bounds, derive_key(key, "blocks"), range(1))[0]
        order = np.lexsort((ranks, target, strata))
        blocks = np.empty(len(target), np.int64)
        blocks[order] = bounds[strata] + np.arange(len(target)) % block_counts
        self._rows = np.argsort(blocks, kind="stable")
        self._bounds = np.append(np.unique(blocks[self._rows], return_index=True)[1], len(target))
        cases = target[self._rows].astype(np.int64)
        self._case_counts = np.add.reduceat(cases, self._bounds[:-1])
        self._table = np.zeros((len(target), self._case_counts.max() + 1), np.float32)
        _tabulate_probabilities(
            np.exp(log_odds[self._rows]), self._bounds, self._case_counts, self._table
        )
        remaining = np.repeat(np.cumsum(self._case_counts), np.diff(self._bounds))
        probabilities = self._table[np.arange(len(cases)), remaining - np.cumsum(cases) + cases]
        self.observed_probability = float(np.abs(1.0 - cases - probabilities).prod())

    def sample_cases(self, draws: range) -> np.ndarray:
        digits = allocate_digits(len(draws), len(self._rows))
        table = self._rows, self._bounds, self._case_counts, self._table

        def sample_range(start: int, stop: int) -> None:
            _sample_cases(*table, self._key, draws.start + start, digits[start:stop])

        map_ranges(sample_range, len(draws), 3 * len(self._rows))
        return digits


@kernel
def _tabulate_probabilities(
    odds: np.ndarray, bounds: np.ndarray, case_counts: np.ndarray, table: np.ndarray
) -> None:
    """Set `table[i, c]` to the chance that row i is a case if c remain for it and later rows.

    `ratios[c]` is E[c] / E[c - 1] for the elementary symmetric polynomials E of the later rows'
    odds. Unlike E itself, it cannot overflow.
    """
    for block in range(len(case_counts)):
        ratios = np.zeros(case_counts[block] + 1)
        for row in range(bounds[block + 1] - 1, bounds[block] - 1, -1):
            for count in range(min(case_counts[block], bounds[block + 1] - row), 0, -1):
                table[row, count] = odds[row] / (odds[row] + ratios[count])
                ratios[count] += odds[row]
                if count > 1:
                    ratios[count] *= ratios[count - 1] / (ratios[count - 1] + odds[row])


@kernel
def _sample_cases(
    rows: np.ndarray,
    bounds: np.ndarray,
    case_counts: np.ndarray,
    table: np.ndarray,
    key: np.uint64,
    first_draw: int,
    digits: np.ndarray,
) -> None:
    states = np.empty(_INTERLEAVED_DRAWS, np.uint64)
    remaining = np.empty(_INTERLEAVED_DRAWS, np.uint64)
    for first in range(0, len(digits), _INTERLEAVED_DRAWS):
        group = digits[first : first + _INTERLEAVED_DRAWS]
        for draw in range(len(group)):
            states[draw] = derive_stream(key, first_draw + first + draw)
        for block in range(len(case_counts)):
            for draw in range(len(group)):
                remaining[draw] = case_counts[block]
            for index in range(bounds[block], bounds[block + 1]):
                row = np.uint64(rows[index])
                for draw in range(len(group)):
                    states[draw], uniform = draw_uniform(states[draw])
                    is_case = uniform < table[index, remaining[draw]]
                    group[draw, row] = is_case
                    remaining[draw] -= np.uint64(is_case)
