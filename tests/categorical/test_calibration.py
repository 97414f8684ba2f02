"""Under the null, every method rejects at its level."""

import numpy as np
import pytest

import gpudep
from gpudep.categorical.measures import COMBINATIONS, MEASURES
from tests.categorical.cases import assert_holds_level


def simulate_null_tables(count, sizes, height, width, seed=0):
    """Independent within strata, whose margins differ. Uneven ones make ties rare."""
    rng = np.random.default_rng(seed)
    shares = [np.outer(*(rng.dirichlet(np.full(k, 8)) for k in (height, width))) for _ in sizes]
    cells = rng.multinomial(sizes, np.reshape(shares, (len(sizes), -1)), (count, len(sizes)))
    return cells.reshape(count, len(sizes), height, width)


def simulate_confounded(rng, n, strata, levels=3):
    """x and y depend on each other through z alone."""
    z = rng.integers(0, strata, n)
    x, y = np.where(rng.random((2, n)) < 0.4, z % levels, rng.integers(0, levels, (2, n)))
    return x, y, z


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("method", ["auto", "sequential", "permutation"])
def test_sparse_tables(measure, method):
    tables = simulate_null_tables(1000, [40], 8, 6)[:, 0]
    draws = 199 if method == "permutation" else 2048
    result = gpudep.table_test(tables, measure=measure, method=method, n_resamples=draws, rng=0)
    assert_holds_level(result.pvalue, least=0.8)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("combine", COMBINATIONS)
@pytest.mark.parametrize("method", ["permutation", "exact"])
def test_tiny_strata(measure, combine, method):
    tables = simulate_null_tables(150 if method == "exact" else 1000, [14, 9, 5, 4, 3, 2, 1], 3, 2)
    options = {"measure": measure, "combine": combine, "method": method, "n_resamples": 199}
    result = gpudep.table_test(tables, stratified=True, rng=0, **options)
    # The plain maximum is mostly that of the smallest stratum, and so nearly always tied.
    pvalues = result.pvalue[result.method != "not testable"]
    assert_holds_level(pvalues, least=0.0 if combine == "max" else 0.3)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("combine", COMBINATIONS)
def test_asymptotic_methods_on_large_dense_tables(measure, combine):
    tables = simulate_null_tables(500 if measure == "mi" else 5000, [4000, 2000, 1000], 3, 4)
    options = {"measure": measure, "combine": combine, "method": "asymptotic"}
    assert_holds_level(gpudep.table_test(tables, stratified=True, **options).pvalue, least=0.9)


@pytest.mark.parametrize(
    ("method", "n"), [("permutation", 40), ("exact", 18), ("asymptotic", 1500)]
)
@pytest.mark.parametrize("name", ["cmh", "partial", "homogeneity"])
def test_three_way_tests_with_missing_values(name, method, n):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        x, y, z = simulate_confounded(rng, n, strata=3, levels=2 if method == "exact" else 3)
        x = np.where(rng.random(n) < 0.2 * (y == 0), np.nan, x)
        options = {"method": method, "n_resamples": 199, "rng": rng}
        if name == "cmh":
            result = gpudep.cmh_test(x, y, given=z, **options)
        elif name == "partial":
            result = gpudep.partial_dcor_test(x, y, z, **options)
        else:
            result = gpudep.homogeneity_test(x, y, rng.permutation(z), **options)
        if result.method != "not testable":
            pvalues.append(result.pvalue)
    assert_holds_level(pvalues, least=0.2 if method == "exact" else 0.8)


@pytest.mark.parametrize(
    "options",
    [{}, {"fwer": True, "n_resamples": 999}, {"method": "exact"}, {"missing": "omit", "given": 0}],
    ids=["auto", "shared shuffles", "exact", "strata"],
)
def test_values_missing_in_half_of_the_controls(options):
    """Permuting all rows and then skipping the gaps would reject 14% of these at 5%."""
    rng = np.random.default_rng(0)
    case = np.arange(400) < 40
    data = rng.integers(0, 3, (400, 1500)).astype(float)
    data[:, 1:][(rng.random((400, 1499)) < 0.5) & ~case[:, None]] = np.nan
    table = gpudep.screen_features(data, case, measure="dcov", rng=0, **options)
    assert_holds_level(table.pvalue, least=0.8)


def test_pairs_with_missing_values():
    rng = np.random.default_rng(0)
    data = np.where(rng.random((80, 50)) < 0.15, np.nan, rng.integers(0, 4, (80, 50)))
    table = gpudep.screen_pairs(data, rng=0)
    assert_holds_level(table.pvalue, least=0.8)
    assert table.pvalue_fdr.min() > 0.05


@pytest.mark.parametrize("gaps", [0.0, 0.3])
def test_westfall_young_holds_the_family_wise_level_with_correlated_features(gaps):
    rng, smallest, raw = np.random.default_rng(0), [], []
    for _ in range(250):
        x, y, z = simulate_confounded(rng, 90, strata=2)
        data = np.where(rng.random((90, 25)) < 0.85, x[:, None], rng.integers(0, 3, (90, 25)))
        data = np.where(rng.random(data.shape) < gaps * (y == 0)[:, None], np.nan, data)
        options = {"method": "permutation", "n_resamples": 599, "rng": rng}
        table = gpudep.screen_features(data, y, given=z, fwer=True, **options)
        assert (table.pvalue_fwer >= table.pvalue).all()
        smallest.append(table.pvalue_fwer.min())
        raw.append(table.pvalue.min())
    assert_holds_level(smallest, least=0.9)
    assert np.mean(np.array(raw) <= 0.05) > 0.15


@pytest.mark.filterwarnings("ignore:No permutation reached")
def test_permuting_within_strata_holds_the_level_where_ignoring_them_does_not():
    rng = np.random.default_rng(0)
    z = np.repeat([0, 1, 2], [120, 60, 20])
    y = np.where(rng.random(200) < 0.7, z, rng.integers(0, 3, 200))
    data = np.where(rng.random((200, 600)) < 0.7, z[:, None], rng.integers(0, 3, (200, 600)))
    options = {"measure": "dcov", "method": "permutation", "n_resamples": 399, "rng": 0}
    for combine in ("mean", "max"):
        table = gpudep.screen_features(data, y, given=z, combine=combine, **options)
        assert_holds_level(table.pvalue, least=0.7)
    assert gpudep.screen_features(data, y, **options).pvalue.median() < 0.01


def test_tiny_strata_blind_the_plain_maximum_but_not_the_default_or_max_z():
    rng = np.random.default_rng(0)
    linked = (np.ones((3, 3)) + 1.5 * np.eye(3)).ravel() / 13.5
    large = rng.multinomial(150, linked, (200, 2))
    tiny = rng.multinomial(4, np.ones(9) / 9, (200, 3))
    tables = np.concatenate([large, tiny], axis=1).reshape(200, 5, 3, 3)

    def estimate_power(**options):
        options |= {"stratified": True, "method": "permutation", "n_resamples": 199, "rng": 0}
        return np.mean(gpudep.table_test(tables, **options).pvalue <= 0.05)

    assert estimate_power(combine="max") < 0.1
    assert estimate_power() > 0.9
    assert estimate_power(combine="max_z") > 0.9
