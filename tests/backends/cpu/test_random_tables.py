"""The samplers of tables with fixed margins, against exact distributions."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from gpudep.backends.selection import CPU
from gpudep.backends.types import Sampler
from gpudep.categorical.cells import make_cells
from gpudep.categorical.measures import MEASURES, Measure
from gpudep.categorical.tables import Tables
from tests.reference_implementations import categorical as reference

FIRST_TEST = np.array([0])


def make_tables(table, sampler, measure="chi2"):
    tables = Tables(make_cells(np.array([[table]])), Measure.from_name(measure), seed=3)
    tables.margins.sampler[:] = sampler
    return tables


def draw_tables(table, sampler, draws):
    tables, shape = make_tables(table, sampler), np.shape(table)
    offsets = tables.summary.row_level * shape[1], tables.summary.column_level
    return CPU.sample_null_tables(tables.margins, *offsets, np.size(table), draws).reshape(
        -1, *shape
    )


def assert_goodness_of_fit(counts, probabilities):
    """Pearson's test, with the rarest outcomes pooled."""
    order = np.argsort(probabilities)
    counts, expected = np.array(counts)[order], np.array(probabilities, float)[order] * sum(counts)
    starts = [0, *range(np.searchsorted(expected, 10) + 1, len(counts))]
    pooled = (np.add.reduceat(array, starts) for array in (counts, expected))
    assert stats.chisquare(*pooled).pvalue > 1e-4


@pytest.mark.parametrize(
    ("table", "sampler"),
    [
        *(
            (table, sampler)
            for table in [
                [[1, 0], [0, 1]],
                [[3, 1, 0], [1, 2, 1], [0, 1, 3]],
                [[1, 0], [0, 2], [9, 14], [1, 0]],
                [[150, 9, 1], [3, 0, 0], [1, 0, 0]],
            ]
            for sampler in Sampler
        ),
        ([[16_000, 16_762], [3, 0], [1, 1]], Sampler.RANKS),
        ([[999_000, 995], [3, 0], [2, 0]], Sampler.CELLS),
        ([[10**9, 9 * 10**8], [2, 1], [1, 0]], Sampler.CELLS),
    ],
    ids=str,
)
def test_tables_follow_the_exact_distribution(table, sampler):
    exact = reference.enumerate_tables(*reference.get_margins(table))
    drawn = draw_tables(table, sampler, range(40_000))
    counts = Counter(map(bytes, drawn))
    actual = [counts[bytes(np.array(possible, np.int32))] for possible in exact]
    assert sum(actual) == len(drawn)
    assert_goodness_of_fit(actual, list(exact.values()))


@pytest.mark.parametrize(
    ("scale", "sampler"),
    [
        (30, Sampler.RANKS),
        (2730, Sampler.RANKS),
        *((scale, Sampler.INVERSION) for scale in (30, 10**4)),
        *((scale, Sampler.CELLS) for scale in (30, 10**4, 15 * 10**7)),
    ],
)
def test_cells_of_large_tables_are_hypergeometric(scale, sampler):
    table = scale * np.array([[3, 1, 2], [1, 2, 3]])
    drawn = draw_tables(table, sampler, range(40_000))
    for r, c in np.ndindex(table.shape):
        n, row, column = (
            float(total) for total in (table.sum(), table[r].sum(), table[:, c].sum())
        )
        mean = row * column / n
        deviation = np.sqrt(mean * (n - row) * (n - column) / (n * (n - 1)))
        values = np.arange(int(mean - 7 * deviation), int(mean + 7 * deviation))
        # The recurrence for probabilities loses no precision at any size.
        ratios = (row - values) * (column - values) / (values + 1) / (n - row - column + values + 1)
        probabilities = np.cumprod([1.0, *ratios[:-1]])
        starts = np.arange(0, len(values), len(values) // 40)
        counts = np.bincount(drawn[:, r, c] - values[0], minlength=len(values))
        assert_goodness_of_fit(
            *(
                np.add.reduceat(array, starts)
                for array in (counts, probabilities / probabilities.sum())
            )
        )


@pytest.mark.parametrize("sampler", Sampler)
@pytest.mark.parametrize("measure", MEASURES)
def test_sampled_statistics_match_sampled_tables(measure, sampler):
    table, draws = [[9, 1, 0, 2], [3, 5, 1, 0], [0, 1, 3, 1]], range(700, 730)
    tables = make_tables(table, sampler, measure)
    actual = CPU.sample_null_statistics(tables.margins, tables.formula, FIRST_TEST, draws)[0]
    expected = [
        float(reference.combine_strata([t], measure)) for t in draw_tables(table, sampler, draws)
    ]
    assert actual == pytest.approx(expected, rel=1e-11, abs=1e-14)


def test_shuffle_sampler_is_exact_when_sums_overflow_64_bits():
    table = np.array([[3 * 10**6, 10**6], [10**6, 2 * 10**6]])
    tables, draws = make_tables(table, Sampler.SHUFFLE, "dcov"), range(2)
    actual = CPU.sample_null_statistics(tables.margins, tables.formula, FIRST_TEST, draws)[0]
    expected = [
        float(reference.combine_strata([t], "dcov"))
        for t in draw_tables(table, Sampler.SHUFFLE, draws)
    ]
    assert actual == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("sampler", Sampler)
def test_draw_depends_only_on_its_index(sampler):
    table = [[9, 1, 4], [3, 5, 1]]
    all_draws = draw_tables(table, sampler, range(100))
    np.testing.assert_array_equal(draw_tables(table, sampler, range(37, 61)), all_draws[37:61])
