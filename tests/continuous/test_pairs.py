import numpy as np
import pandas as pd
import pytest

from gpudep import InputError, continuous, options
from gpudep.backends.selection import CPU
from gpudep.continuous.columns import read_columns
from gpudep.continuous.moment_bound import _compute_poisson_moment
from gpudep.continuous.pair_batch import PairBatch, PairStatistics
from gpudep.continuous.statistic import MEASURES
from gpudep.resampling.stopping import Plan

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")


def simulate_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, 5)).round(1), columns=list("abcde"))
    table["b"] += 3 * table.a
    table["e"] = 1e6 + table.e.abs()
    table.loc[1::5, "c"] = np.nan
    table.loc[::3, "d"] = np.nan  # in all of stratum 0
    return table, np.arange(row_count) % 3


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("is_stratified", [False, True])
def test_pairwise_equals_the_measure_of_each_pair(measure, is_stratified):
    table, strata = simulate_table(40)
    table["constant"] = 2
    given = strata if is_stratified else None
    function = getattr(continuous, measure)
    expected = [[function(table[x], table[y], given=given) for x in table] for y in table]
    actual = continuous.pairwise(table, given=given, measure=measure)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("row_count", [7, 14])
def test_draws_agree_with_enumeration_despite_ties(measure, row_count):
    table, strata = simulate_table(row_count)
    keywords = {"given": strata if row_count > 7 else None, "measure": measure}
    exact = continuous.screen_pairs(table, method="exact", **keywords).dropna(subset="pvalue")
    drawn = continuous.screen_pairs(table, method="permutation", rng=0, **keywords)
    both = exact.merge(drawn, on=["x", "y"])
    assert len(both) >= 6
    np.testing.assert_allclose(both.pvalue_x, both.pvalue_y, atol=0.02)


@pytest.mark.parametrize("method", ["exact", "asymptotic"])
@pytest.mark.parametrize("measure", ["dcor", "u_dcov_sqr"])
def test_methods_without_draws_equal_the_single_test(method, measure):
    table, strata = simulate_table(15)
    keywords = {"given": strata, "method": method, "measure": measure}
    for row in continuous.screen_pairs(table, **keywords).itertuples():
        expected = continuous.independence_test(table[row.x], table[row.y], **keywords)
        assert (row.pvalue, row.n) == pytest.approx((expected.pvalue, expected.n))


def test_level_holds_with_confounding_missing_values_and_unbalanced_strata():
    rng = np.random.default_rng(1)
    site = rng.choice(3, 80, p=[0.75, 0.2, 0.05])
    values = rng.lognormal(size=(80, 80)) + 4 * site[:, None]
    values[:, :10][rng.random((80, 10)) < 0.1 + 0.2 * site[:, None]] = np.nan
    pvalues = continuous.screen_pairs(values, given=site, n_resamples=999, rng=0).pvalue
    assert 0.035 < (pvalues <= 0.05).mean() < 0.065
    assert (pvalues <= 0.01).mean() < 0.017


def test_poisson_moments_have_real_roots_and_known_coefficients():
    assert _compute_poisson_moment(6).tolist() == [0, 1, 25, 15]
    assert np.isreal(np.polynomial.polynomial.polyroots(_compute_poisson_moment(16))).all()


@pytest.mark.parametrize("distribution", ["normal", "binary", "rare", "lognormal"])
@pytest.mark.parametrize("stratum_count", [1, 2])
def test_moment_bound_is_above_the_null_tail(distribution, stratum_count):
    normal = np.random.default_rng(2).normal(size=(120, 2))
    values = {"binary": normal > 0, "rare": normal > 1.7, "lognormal": np.exp(2 * normal)}
    strata = np.arange(120) % stratum_count
    table, _ = read_columns(values.get(distribution, normal), strata, "omit")
    pair = np.array([[0, 1]])
    batch = PairBatch(table, pair, "dcor", Plan("auto", 1, 64), 0)
    null = np.sort(batch.sample_statistics(CPU, np.array([0]), range(50_000))[0][0])[::-1]
    ranks = np.array([5000, 500, 50, 10])
    bounds = PairStatistics(table, pair.repeat(4, axis=0), "dcor").compute_bounds(null[ranks])
    assert (bounds > ranks / len(null)).all()
    assert bounds[-1] < 1


def test_strong_pair_exits_early_with_a_bound():
    table, _ = simulate_table(500)
    best = continuous.screen_pairs(table, rng=0).iloc[0]
    assert (best.x, best.y, best.method, best.n_resamples) == ("a", "b", "moment bound", 64)
    assert best.pvalue_is_bound
    assert best.pvalue < 1e-12


def test_pvalues_do_not_depend_on_other_columns_filters_or_resources(tmp_path):
    table, strata = simulate_table(60)
    keywords = {"given": "site", "n_resamples": 500, "rng": 0}
    table["site"] = strata
    expected = continuous.screen_pairs(table, **keywords).set_index(["x", "y"])
    with options(memory=100_000, threads=2):
        results = [
            continuous.screen_pairs(table.drop(columns="a"), **keywords),
            continuous.screen_pairs(table, min_statistic=expected.statistic.median(), **keywords),
            continuous.screen_pairs(table, max_pvalue=0.01, **keywords),
            continuous.screen_pairs(table, checkpoint=tmp_path / "pairs.npz", **keywords),
            continuous.screen_pairs(table, checkpoint=tmp_path / "pairs.npz", **keywords),
        ]
    assert list(map(len, results)) == [6, 5, 1, 10, 10]
    for result in results:
        actual = result.set_index(["x", "y"]).pvalue
        assert actual.equals(expected.pvalue[actual.index])
    assert continuous.screen_pairs(table, min_statistic=2, **keywords).empty


def test_untestable_pairs_keep_their_rows():
    table = {"a": [1, 2, 4, None, None], "b": [None, None, None, 1, 2], "c": [3] * 5}
    result = continuous.screen_pairs(table)
    assert result.pvalue.isna().all()
    assert result.note.str.startswith("not testable").all()
    assert sorted(result.n) == [0, 2, 3]


@pytest.mark.parametrize(
    ("column", "message"),
    [(["x", "y", "z"], "must hold numbers"), ([1, np.inf, 2], "infinite"), ([1, None, 2], "miss")],
)
def test_invalid_column_is_named(column, message):
    with pytest.raises(InputError, match=f"'b'.*{message}"):
        continuous.screen_pairs({"a": [1, 2, 3], "b": column}, missing="raise")


@pytest.mark.parametrize("measure", ["dcor", "u_dcov_sqr"])
def test_gpu_equals_cpu(cuda, measure):
    table, strata = simulate_table(30)
    keywords = {"given": strata, "measure": measure, "n_resamples": 100, "rng": 0}
    with options(memory=400_000):
        actual = continuous.screen_pairs(table, backend=cuda, **keywords)
    assert actual.equals(continuous.screen_pairs(table, backend="cpu", **keywords))
