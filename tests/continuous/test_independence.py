import math
import pickle

import numpy as np
import pytest
from scipy import stats

import gpudep
from gpudep import InputError, continuous
from gpudep.backends.selection import CPU
from gpudep.continuous import independence_test, partial_dcor_test
from gpudep.continuous.mcmc import estimate_by_swaps, make_markov_kernel
from gpudep.continuous.neighbourhoods import partition_rows
from gpudep.runtime.seeds import derive_key
from tests.continuous import definitions

each_width = pytest.mark.parametrize("width", [1, 2])


def pad_columns(values, width):
    """Pad `values` with zero columns, which selects the matrix path and keeps the distances."""
    return np.column_stack([values, np.zeros((len(values), width - 1))])


def assert_calibrated(pvalues, levels=(0.01, 0.05, 0.2, 0.5), conservative=False):
    for level in levels:
        lower, upper = stats.binom.interval(0.9995, len(pvalues), level)
        assert (0 if conservative else lower) <= np.sum(np.array(pvalues) <= level) <= upper


@pytest.mark.parametrize("case", ["continuous_univariate", "continuous_multivariate"])
def test_pvalues_of_the_energy_package(reference, case):
    table, expected = reference(case)
    x, y = table.filter(regex="^x"), table.filter(regex="^y")
    energy_result = expected["energy_dcov_test"]
    result = independence_test(x, y, method="permutation", n_resamples=50_000, rng=0)
    assert result.n * result.statistic**2 == pytest.approx(energy_result["statistic"], rel=1e-12)
    assert result.pvalue == pytest.approx(
        energy_result["p"], abs=4 * math.sqrt(energy_result["p"] / 40_000)
    )


@each_width
@pytest.mark.parametrize("measure", definitions.MEASURES)
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([3, 1, 4, 0, 5, 2], [2, 0, 5, 1, 3, 4]),
        ([0, 0, 1, 1, 1, 3], [2, 7, 1, 8, 3, 9]),
        ([2, 7, 1, 8, 3, 9], [0, 1, 1, 1, 0, 0]),
    ],
)
def test_ties_count_as_in_exact_fractions(x, y, measure, width):
    a, b = (
        definitions.centre_distances(definitions.to_fractions(v), measure.startswith("u_"))
        for v in (x, y)
    )
    products = definitions.compute_products(*((m * 3600).astype(np.int64) for m in (a, b)), [0, 6])
    expected = np.mean(products >= products[0])
    data = pad_columns(np.array(x) * 0.1, width), np.array(y) * 0.7
    assert independence_test(*data, measure=measure, method="exact").pvalue == expected
    drawn = independence_test(*data, measure=measure, method="permutation", rng=0)
    assert drawn.pvalue == pytest.approx(expected, abs=0.02)


@each_width
@pytest.mark.parametrize("measure", definitions.MEASURES)
def test_rows_are_permuted_within_strata(measure, width):
    x, y = np.random.default_rng(0).normal(size=(2, 7, width))
    given = np.repeat([0, 1], [4, 3])
    values = np.array(
        [
            definitions.compute_measure(measure, x[o], y, given)
            for o in definitions.list_permutations([0, 4, 7])
        ]
    )
    result = independence_test(x, y, given=given, measure=measure, method="exact")
    assert result.statistic == pytest.approx(values[0])
    assert result.pvalue == np.mean(values >= values[0] - 1e-9)
    assert np.abs(result.null_distribution(300)[:, None] - values).min(axis=1).max() < 1e-7


@each_width
def test_degenerate_input_has_pvalue_one(backend, width):
    options = {"backend": backend, "method": "permutation", "n_resamples": 64, "rng": 0}
    x = pad_columns([0, 0, 0, 0, 1, 1, 1, 1], width) * 0.3
    assert independence_test(x, [0] * 7 + [0.1], **options).pvalue == 1
    for result in [
        independence_test(x, [0.1] * 8, **options),
        independence_test(x, range(8), given=range(8), **options),
        independence_test(x[3:6], range(3), measure="u_dcor_sqr", **options),
        partial_dcor_test(x, range(8), x, **options),
    ]:
        assert (result.statistic, result.method) == (0, "not testable")


@each_width
def test_pvalue_is_independent_of_backend_scale_and_memory(backend, width):
    rng = np.random.default_rng(1)
    x, y, z = rng.normal(size=(3, 40, width)).round(1)
    given = rng.integers(3, size=40)

    def compute_pvalues(scale=1.0, **options):
        options |= {"method": "permutation", "n_resamples": 150, "rng": 5}
        first = independence_test(
            x * scale, y * scale, given=given, measure="u_dcov_sqr", **options
        )
        return first.pvalue, partial_dcor_test(x * scale, y, z[:, 0], **options).pvalue

    expected = compute_pvalues(backend="cpu")
    assert (
        compute_pvalues(backend=backend)
        == compute_pvalues(1e-200)
        == compute_pvalues(1e150)
        == expected
    )
    with gpudep.options(memory=20_000, threads=3):
        assert compute_pvalues(backend=backend) == expected


def test_result_is_independent_of_thread_count():
    x, y = np.random.default_rng(2).normal(size=(2, 1100, 2))
    results = []
    for threads in (1, 3):
        with gpudep.options(threads=threads, memory=2**20 * threads**5):
            result = independence_test(x, y, method="asymptotic", rng=0)
            results.append([result.statistic, *result.null_distribution(4)])
    assert results[0] == results[1]


def test_checkpoint_and_pickling(tmp_path):
    x, y = np.random.default_rng(3).normal(size=(2, 30))
    options = {"method": "permutation", "checkpoint": tmp_path / "run"}
    first = independence_test(x, y, n_resamples=100, **options)
    longer = independence_test(x, y, n_resamples=300, **options)
    assert longer == independence_test(x, y, method="permutation", n_resamples=300, rng=first.seed)
    with pytest.raises(InputError, match="data"):
        independence_test(x + y, y, n_resamples=300, **options)
    assert pickle.loads(pickle.dumps(first)).null_distribution(1) == first.null_distribution(1)


@pytest.mark.parametrize(
    ("method", "width"),
    [("auto", 1), ("sequential", 1), ("exact", 1), ("permutation", 1), ("permutation", 2)],
)
def test_level_with_confounding_and_missing_values(method, width):
    rng = np.random.default_rng(4)
    pvalues = []
    given = np.repeat([0, 1], 5 if method == "exact" else 12)
    for seed in range(300):
        x, y = rng.lognormal(size=(2, len(given), width)) + 9 * given[:, None]
        x[x[:, 0].argmax()] = np.nan
        options = {"method": method, "n_resamples": 199 if method == "permutation" else 1999}
        pvalues.append(independence_test(x, y, given=given, rng=seed, **options).pvalue)
    assert_calibrated(pvalues)


def test_asymptotic_is_the_normal_bound():
    x, y = np.random.default_rng(5).normal(size=(2, 50))
    y += x**2
    s2 = np.abs(x[:, None] - x).mean() * np.abs(y[:, None] - y).mean()
    expected = 2 * stats.norm.sf(
        math.sqrt(50 * definitions.compute_measure("dcov", x, y) ** 2 / s2)
    )
    for measure in definitions.MEASURES:
        result = independence_test(x * 1e150, y, measure=measure, method="asymptotic")
        assert result.pvalue == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("strata", [1, 3, 100])
@pytest.mark.parametrize("binary", [False, True])
def test_asymptotic_level(strata, binary):
    """The bound is tight for two-valued data."""
    rng = np.random.default_rng(6)
    given = np.arange(600) % strata
    samples = rng.normal(size=(400, 2, 600))
    pvalues = [
        independence_test(x, y, given=given, method="asymptotic").pvalue
        for x, y in (samples > 0 if binary else samples)
    ]
    assert_calibrated(pvalues, (0.01, 0.05, 0.2), conservative=not binary or strata > 3)


@pytest.mark.parametrize(("width", "measure", "both"), [(1, "dcov", 24), (2, "u_dcor_sqr", 21)])
def test_splitting_finds_a_hypergeometric_tail(width, measure, both):
    x = np.arange(60) < 30
    y = (np.arange(60) < both) | (np.arange(60) >= 57)
    expected = 2 * stats.hypergeom.sf(both - 1, 60, 30, y.sum())
    result = independence_test(pad_columns(x, width), y, measure=measure, n_resamples=2000, rng=0)
    assert result.method == "splitting"
    assert 0.5 < result.pvalue / expected < 2


def get_batch(result):
    return result._sample_null.args[0]


@each_width
@pytest.mark.parametrize("partial", [False, True])
def test_splitting_agrees_with_counting(width, partial):
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(2, 37, width))
    given = np.arange(37) % 2
    y += 0.9 * x + given[:, None]
    options = {"method": "permutation", "n_resamples": 1, "rng": 0}
    if partial:
        result = partial_dcor_test(x, y, given, **options)
    else:
        result = independence_test(x, y, given=given, measure="dcor", **options)
    batch = get_batch(result)
    batch.threshold[:] = np.quantile(result.null_distribution(100_000), 0.999)
    tail = estimate_by_swaps(CPU, batch.statistic, batch.design, batch.threshold[0, 0], batch.key)
    assert 0.65 < tail.pvalue / 1e-3 < 1.5


@each_width
@pytest.mark.parametrize("measure", ["dcov", "u_dcov_sqr", "partial"])
def test_markov_kernel_returns_statistic_of_its_states(width, measure):
    x, y, z = np.random.default_rng(8).normal(size=(3, 83, width))
    options = {"method": "permutation", "n_resamples": 1, "rng": 0}
    if measure == "partial":
        batch = get_batch(partial_dcor_test(x, y + z, z, approximate=True, **options))
    else:
        batch = get_batch(independence_test(x, y, given=z[:, 0] > 0, measure=measure, **options))
    statistic = batch.statistic
    kernel = make_markov_kernel(CPU, statistic, batch.design)
    states = kernel.sample_null(derive_key(0), range(5))
    before = states["order"].copy()
    values = kernel.move_in_parallel(states, -np.inf, derive_key(1))
    assert (states["order"] != before).any(axis=1).all()
    products = statistic.compute_products(states["order"].copy())
    np.testing.assert_allclose(values, statistic.pool_strata(products), rtol=1e-9)


def test_splitting_level():
    """With a single draw, every p-value of "auto" comes from splitting."""
    samples = np.random.default_rng(9).normal(size=(150, 2, 12))
    results = [independence_test(*pair, n_resamples=1, rng=i) for i, pair in enumerate(samples)]
    assert {result.method for result in results} == {"splitting"}
    assert_calibrated([result.pvalue for result in results])


def test_perfect_dependence():
    def run_test(n, **options):
        x = np.sqrt(np.arange(n))
        return independence_test(x, x, rng=0, **{"n_resamples": 100, **options})

    assert run_test(40, method="permutation").pvalue == 1 / 101
    assert (run_test(8).method, run_test(8).pvalue) == ("exact", 1 / math.factorial(8))
    assert (run_test(40).pvalue, run_test(40).pvalue_is_bound) == (1e-12, True)
    assert (run_test(5000).pvalue, run_test(5000).pvalue_is_bound) == (1 / 101, True)
    with pytest.raises(InputError, match="too many arrangements"):
        run_test(40, method="exact")


def test_partial_test_against_enumeration():
    x, y = np.random.default_rng(10).normal(size=(2, 7))
    z = np.repeat([0.0, 1.5], [4, 3])
    products = definitions.compute_products(
        definitions.centre_distances(x, True), definitions.project_out(y + z, z), [0, 4, 7]
    )
    result = partial_dcor_test(x, y + z, z, method="exact")
    assert result.statistic == pytest.approx(continuous.partial_dcor(x, y + z, z))
    assert result.pvalue == np.mean(products >= products[0] - 1e-9)
    with pytest.raises(InputError, match="method='asymptotic' is not defined"):
        partial_dcor_test(x, y, z, method="asymptotic")


@pytest.mark.parametrize("null", ["x alone", "y alone", "common cause", "tied cause"])
def test_partial_level(null):
    rng = np.random.default_rng(11)
    pvalues = []
    for seed in range(300):
        x, y, z = rng.normal(size=(3, 80))
        z = z.round() if null == "tied cause" else z
        x, y = x + z * (null != "x alone"), y + z * (null != "y alone")
        result = partial_dcor_test(x, y, z, method="permutation", n_resamples=199, rng=seed)
        pvalues.append(result.pvalue)
    assert_calibrated(pvalues)


def test_multivariate_z_requires_approximate():
    x, y, age, weight = np.random.default_rng(14).normal(size=(4, 60))
    with pytest.raises(InputError, match="z has 2 continuous columns"):
        partial_dcor_test(x, y, np.column_stack([age, weight]))
    assert partial_dcor_test(x, y, np.column_stack([age, weight > 0]), rng=0).n == 60


def test_partial_power():
    x, y, z = np.random.default_rng(12).normal(size=(3, 200))
    assert partial_dcor_test(x + z, x + y + z, z, method="permutation", rng=0).pvalue < 0.001


def test_neighbourhoods_are_small_or_uniform():
    rng = np.random.default_rng(13)
    points = np.column_stack([np.arange(300) == 7, rng.normal(size=300).clip(0) * 1e-9])
    rows, bounds = partition_rows(points)
    assert sorted(rows) == list(range(300))
    cells = np.split(points[rows], bounds[1:-1])
    assert all(len(cell) < 4 or (cell == cell[0]).all() for cell in cells)
    assert max(map(len, cells)) == np.sum(~points.any(axis=1))
