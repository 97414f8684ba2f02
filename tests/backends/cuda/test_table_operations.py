"""Each CUDA operation on tables is bit-identical to its CPU form."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudep.backends.selection import CPU
from gpudep.backends.types import Codes, Formula, Kind, Margins, Pooling, Projections, Sampler
from gpudep.runtime.device_arrays import to_host
from gpudep.runtime.logarithm import get_log_factorial_table
from tests.backends.cuda.cases import assert_same, compute_offsets, make_random_design

FORMULAS = [
    Formula(int(kind), normalise, root, int(pooling))
    for kind, normalise, root, pooling in [
        (Kind.SQUARES, True, True, Pooling.MEAN),
        (Kind.SQUARES, False, True, Pooling.MAX),
        (Kind.SQUARES, False, False, Pooling.SUM),
        (Kind.U_SQUARES, True, False, Pooling.MAX),
        (Kind.U_SQUARES, False, False, Pooling.MEAN),
        (Kind.PEARSON, False, False, Pooling.SUM),
        (Kind.ENTROPY, False, False, Pooling.MEAN),
    ]
]


def make_random_codes(rng, levels, n, dtype=np.int8):
    """Every third variable has missing values, and one with no levels is entirely missing."""
    values = np.full((len(levels), -(-n // 64) * 64), -1, dtype)
    for index, count in enumerate(levels):
        if count:
            values[index, :n] = rng.choice(count, n, p=rng.dirichlet(np.ones(count)))
        if index % 3 == 2:
            values[index, :n][rng.random(n) < rng.random()] = -1
    return Codes(values, np.array(levels), n)


def upload_codes(gpu, codes):
    return codes._replace(values=gpu.xp.asarray(codes.values))


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32, np.float64])
def test_encode(gpu, dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(3, 9, (131, 37)).astype(dtype)
    values[5, :3] = 126, 127, 0
    if values.dtype.kind != "u":
        values[:3, 3:6] = [-126, -100, -127], [0, 27, 0], [0, 0, 0]
    if values.dtype.kind == "f":
        values[:, 6] = values[::3, 7] = np.nan
        values[130, 8:11] = 0.5, np.inf, 1e30
    expected = CPU.encode_columns(values)
    usable = expected.levels >= 0
    assert 0 < usable.sum() < len(usable)
    spaced = gpu.xp.asarray(values.repeat(2, axis=1))[:, ::2]
    for layout in [values, gpu.xp.asarray(values), gpu.xp.asarray(values, order="F"), spaced]:
        actual = gpu.encode_columns(layout)
        assert isinstance(actual.values, gpu.xp.ndarray)
        assert_same(actual.levels, expected.levels)
        assert_array_equal(to_host(actual.values)[usable], expected.values[usable], strict=True)


@pytest.mark.parametrize(
    ("n", "n_strata", "dtype"), [(1, 1, "i1"), (200, 5, "i4"), (4500, 2, "i1")]
)
def test_count_tables(gpu, n, n_strata, dtype):
    rng = np.random.default_rng(n)
    left, right = (
        make_random_codes(rng, [2, 0, 3, 90, 1, 5], n, dtype),
        make_random_codes(rng, [60, 2, 4], n),
    )
    strata = make_random_codes(rng, [1, 1, n_strata], n, np.int32).values[2]
    pairs = np.array([(3, 0), (0, 1), (5, 2), (1, 1), (2, 2), (0, 0), (4, 1)])
    for selected in [pairs, pairs[:3], pairs[:0]]:
        expected = CPU.count_tables(left, right, selected, strata, n_strata)
        for codes in [left, upload_codes(gpu, left)]:
            assert_same(gpu.count_tables(codes, right, selected, strata, n_strata), expected)


@pytest.mark.parametrize("kind", [Kind.PEARSON, Kind.ENTROPY])
def test_sum_strata(gpu, kind):
    codes = make_random_codes(np.random.default_rng(7), [2, 0, 3, 90, 1, 32, 4], 700)
    variables = np.array(
        [(-1, -1, 0, 2), (3, 6, 0, 2), (-1, 1, 2, 0), (-1, 2, 1, 0), (-1, 2, 4, 0), (0, 2, 5, 6)],
        np.int32,
    )
    offsets = compute_offsets(np.append(codes.levels, 1)[variables].prod(axis=1))
    expected = CPU.sum_strata(codes, variables, offsets, int(kind))
    assert np.count_nonzero(expected[:, 0]) == 3
    assert_same(gpu.sum_strata(codes, variables, offsets, int(kind)), expected)


def test_count_joint(gpu):
    codes = make_random_codes(np.random.default_rng(7), [2, 0, 3, 90, 1, 50], 2100)
    variables = np.array([(-1, 0, 2), (3, 5, 2), (1, -1, 0), (4, -1, -1)], np.int32)
    arguments = (
        codes,
        variables,
        compute_offsets(np.append(codes.levels, 1)[variables].prod(axis=1)),
    )
    assert_same(gpu.count_joint_tables(*arguments), CPU.count_joint_tables(*arguments))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((161, 1, 5, 5), "i4"), ((33, 3, 2, 3), "i8"), ((40, 2, 7, 9), "f8"), ((9, 2, 30, 41), "i4")],
)
def test_table_statistics(gpu, shape, dtype):
    rng = np.random.default_rng(1)
    means = 10.0 ** rng.uniform(-1.5, 5.5, (*shape[:2], 1, 1))
    tables = rng.poisson(means, shape).astype(dtype)
    tables[0], tables[1, :, 1:], tables[2, -1, -1, -1] = 0, 0, -1
    tables[3, 0, 0, :2] = 1_500_000_000
    tables[7:, 0, 0, 0] += rng.integers(2, size=shape[0] - 7) * 987_654_321  # Products round.
    if dtype == "f8":
        tables[4:7, 0, 0, 0] = 0.5, np.nan, np.inf
    for formula in FORMULAS:
        expected = CPU.compute_table_statistics(tables, formula)
        assert np.isnan(expected[2:4]).all()
        assert_same(gpu.compute_table_statistics(tables, formula), expected)
    reversed_view = gpu.xp.asarray(tables)[::-1]
    assert_same(gpu.compute_table_statistics(reversed_view, formula), expected[::-1])


@pytest.mark.parametrize("sizes", [[1], [1100], [33, 0, 3, 64, 1, 70]])
def test_pair_statistics(gpu, sizes):
    rng = np.random.default_rng(2)
    codes = make_random_codes(rng, [3, 2, 4, 1, 32, 32, 0, 5, 2, 3, 3], sum(sizes))
    for formula, (start, stop) in zip(FORMULAS, [(0, 11), (3, 8)] * 3 + [(10, 11)], strict=True):
        arguments = compute_offsets(sizes), formula, start, stop
        expected = CPU.compute_pair_statistics(codes, *arguments)
        assert_same(gpu.compute_pair_statistics(upload_codes(gpu, codes), *arguments), expected)


def make_random_margins(rng, tests):
    """Each test is a list of strata, given as (height, width, n, sampler)."""

    def draw_totals(levels, n):
        return np.sort(1 + rng.multinomial(n - levels, rng.dirichlet(np.ones(levels))))[::-1]

    strata = [stratum for test in tests for stratum in test]
    heights, widths, sizes, samplers = map(np.array, zip(*strata, strict=True))
    return Margins(
        rng.integers(2**64, size=len(tests), dtype=np.uint64),
        compute_offsets(map(len, tests)),
        compute_offsets(heights),
        np.concatenate(list(map(draw_totals, heights, sizes))),
        compute_offsets(widths),
        np.concatenate(list(map(draw_totals, widths, sizes))),
        sizes,
        samplers,
        rng.random(len(sizes)),
        rng.normal(size=len(sizes)),
    )


CELLS, SHUFFLE, RANKS, INVERSION = Sampler
NULLS = {
    "small": [
        [(2, 2, 4, SHUFFLE), (3, 4, 30, CELLS), (2, 2, 2, RANKS)],
        [],
        [(20, 20, 200, SHUFFLE), (20, 20, 201, RANKS)],
        [(2, 3, 9, CELLS), (4, 3, 11, INVERSION)],
    ],
    "large": [
        [(5, 5, 10**5, CELLS), (2, 3, 2 * 10**9, CELLS), (3, 3, 10**5, INVERSION)],
        [(9, 3, 3000, SHUFFLE)],
        [(2, 2, 32_767, RANKS)],
    ],
    "wide": [
        [(3, 300, 700, SHUFFLE), (30, 25, 5000, CELLS)],
        [(2, 257, 257, SHUFFLE)],
        [(3, 900, 999, RANKS)],
    ],
}


@pytest.mark.parametrize("name", NULLS)
def test_null_statistics(gpu, name):
    margins = make_random_margins(np.random.default_rng(3), NULLS[name])
    draws = range(2**40, 2**40 + (150 if name == "small" else 37))
    all_tests = np.arange(len(margins.key))
    for formula in FORMULAS:
        for tests in [all_tests[::-1].copy(), all_tests[1:2]]:
            expected = CPU.sample_null_statistics(margins, formula, tests, draws)
            assert_same(gpu.sample_null_statistics(margins, formula, tests, draws), expected)
            thresholds = np.sort(expected)[:, len(draws) // 2].copy()
            for backend in (CPU, gpu):
                counts = backend.count_null_exceedances(margins, formula, thresholds, tests, draws)
                assert_same(counts, (expected >= thresholds[:, None]).sum(axis=1))


@pytest.mark.parametrize("name", NULLS)
def test_pooled_exceedances(gpu, name):
    rng = np.random.default_rng(4)
    margins = make_random_margins(rng, NULLS[name])
    count = len(margins.key)
    offsets = 2 * rng.integers(3, size=len(margins.rows)), np.arange(len(margins.columns)) % 2
    first_cell = 6 * np.arange(count + 1)
    axes = rng.normal(size=(count, 2, 6))
    projections = Projections(
        *offsets, first_cell, np.ones(6 * count), 2 * first_cell, axes.ravel()
    )
    tests, draws = np.arange(count)[::-1].copy(), range(5, 45)
    first = CPU.sample_null_tables(margins, *offsets, 6, draws)
    statistics = (((first - 1.0) @ axes[0].T) ** 2).sum(axis=1)
    arguments = margins, projections, np.full(count, statistics.mean()), tests, draws
    expected = CPU.count_pooled_exceedances(*arguments)
    assert 0 < expected[-1] == np.sum(statistics >= statistics.mean())
    assert_same(gpu.count_pooled_exceedances(*arguments), expected)


def test_thinned_tails(gpu):
    tests = [
        [(3, 3, 300, CELLS)],
        [(2, 2, 10**6, CELLS), (2, 5, 60, CELLS), (4, 2, 9, CELLS)],
        [(3, 2, 900, CELLS)],
    ]
    margins = make_random_margins(np.random.default_rng(5), tests)
    for formula in FORMULAS:
        values = CPU.sample_null_statistics(margins, formula, np.arange(3), range(20))
        thresholds = np.abs(values).max(axis=1)
        scale = np.repeat([1.0, 150 / thresholds[1], 1.0], [1, 3, 1])
        thresholds[1] = 150
        scaled = margins._replace(weight=margins.weight * scale, shift=margins.shift * scale)
        arguments = scaled, formula, thresholds, np.array([6.0, 7.0, 35.0])
        expected = CPU.estimate_thinned_tails(*arguments)
        assert expected.min() > 0
        assert_same(gpu.estimate_thinned_tails(*arguments), expected)


@pytest.mark.parametrize("formula", FORMULAS[::3])
def test_tempered_tails(gpu, formula):
    tests = [[(3, 2, 300, CELLS), (2, 2, 10**6, CELLS)], [(2, 4, 9, CELLS)]]
    margins = make_random_margins(np.random.default_rng(6), tests)
    values = CPU.sample_null_statistics(margins, formula, np.arange(2), range(100))
    arguments = margins, formula, values.max(axis=1) * [1, 9], 1e-3
    assert_same(gpu.estimate_tempered_tails(*arguments), CPU.estimate_tempered_tails(*arguments))


@pytest.mark.parametrize("name", NULLS)
def test_null_tables(gpu, name):
    rng = np.random.default_rng(4)
    margins = make_random_margins(rng, NULLS[name])
    offsets = (
        10 * rng.integers(9, size=len(margins.rows)),
        rng.integers(10, size=len(margins.columns)),
    )
    arguments = margins, *offsets, 90, range(5, 75)
    assert_same(gpu.sample_null_tables(*arguments), CPU.sample_null_tables(*arguments))


@pytest.mark.parametrize(
    ("sizes", "n_groups", "n_draws", "dtype"),
    [([1100], 2, 130, "i1"), ([40, 5, 1, 70], 4, 67, "i1"), ([300], 257, 3, "i4")],
)
def test_screen_permutations(gpu, sizes, n_groups, n_draws, dtype):
    rng = np.random.default_rng(5)
    design, draws = make_random_design(rng, sizes, n_groups), range(2**35, 2**35 + n_draws)
    features = make_random_codes(rng, [3, 2, 3, 70, 1, 9, 0, 4, 2], sum(sizes), dtype)
    key = 2**64 - 5
    on_cpu, on_gpu = (
        CPU.draw_permutations(design, key, draws),
        gpu.draw_permutations(design, key, draws),
    )
    assert_array_equal(to_host(on_gpu.order), on_cpu.order)

    complete = np.add.reduceat(features.values >= 0, compute_offsets(sizes)[:-1], axis=1, dtype=int)
    weight = np.where(complete >= 4, rng.random(complete.shape), np.nan)
    shift = -100 * rng.random(complete.shape)
    # The offset of -1 makes scores negative, and the intercept keeps the radicand positive.
    coefficients = np.tile([1.0, 1e4, 0.01, -1.0], (len(weight), 1))
    for formula in FORMULAS:
        # A single feature's maxima are its scores. The value of their median is a threshold.
        threshold = np.zeros(len(weight))
        for index in range(len(weight)):
            one = slice(index, index + 1)
            single = Codes(features.values[one], features.levels[one], features.n)
            parameters = formula, weight[one], shift[one], threshold[one], coefficients[one]
            _, scores = CPU.screen_permutations(single, on_cpu, *parameters)
            assert_same(gpu.screen_permutations(single, on_gpu, *parameters)[1], scores)
            threshold[index] = (100 * (np.sort(scores)[n_draws // 2] + 1)) ** 3 - 1e4
        if formula.root:  # The shifts are negative, and so are the values.
            threshold = -np.sqrt(abs(threshold))
        parameters = formula, weight, shift, threshold, coefficients * rng.uniform(1, 1.01, (9, 4))
        counts, maxima = gpu.screen_permutations(features, on_gpu, *parameters)
        expected_counts, expected_maxima = CPU.screen_permutations(features, on_cpu, *parameters)
        assert_same(counts, expected_counts)
        assert_same(maxima, expected_maxima)


def test_counts_on_both_sides_of_the_last_tabulated_factorial(gpu):
    halves = np.full(2, 2 * len(get_log_factorial_table()))
    margins = make_random_margins(np.random.default_rng(6), [[(2, 2, halves.sum(), CELLS)]])
    arguments = margins._replace(rows=halves, columns=halves), FORMULAS[0], np.arange(1), range(99)
    assert_same(gpu.sample_null_statistics(*arguments), CPU.sample_null_statistics(*arguments))
