"""P-values below the reach of the draws: enumeration and the tail estimates."""

import numpy as np
import pytest
from scipy.stats import chi2, hypergeom

import gpudep
from gpudep.backends.selection import CPU
from gpudep.categorical.cells import make_cells
from gpudep.categorical.cmh import Cmh
from gpudep.categorical.measures import Measure
from gpudep.categorical.partial import Partial
from gpudep.categorical.sample import Sample
from gpudep.categorical.tables import Tables
from gpudep.categorical.tail_methods import TailMethod
from gpudep.categorical.tails import apply_tail_method
from gpudep.resampling.tails.tail import combine_tails_of_maximum
from tests.reference_implementations import categorical as reference

DEPENDENT = {
    "dense": [[[28, 7, 5], [5, 19, 6], [2, 4, 14]]],
    "sparse": [[[7, 1, 0, 0], [1, 5, 1, 0], [0, 1, 5, 0], [0, 0, 0, 5]]],
    "skewed": [[[1645, 155], [149, 41], [6, 4]]],
    "tied": [[[6, 0]] * 3 + [[5, 1], [1, 5]] + [[0, 6]] * 3],
    "largest possible": [[[6, 0, 0], [0, 6, 0], [0, 0, 6]]],
    "strata": [[[16, 2], [4, 12]], [[12, 3], [2, 9]], [[9, 1], [2, 8]]],
}


def make_batch(strata, statistic, combine="mean"):
    if statistic in (Cmh, Partial):
        sample = Sample.from_inputs(*reference.list_observations(strata), "omit")
        return statistic(sample.count_cells() if statistic is Cmh else sample, 1)
    return Tables(make_cells(np.array([strata])), Measure.from_name(statistic, combine), 1)


def estimate_tail(test, method=TailMethod.SPLITTING):
    if not isinstance(test, Tables):
        return test.estimate_tail(0, 0)
    parts, _ = test.make_tail_problems(np.array([0])).separate_maxima()
    return combine_tails_of_maximum(apply_tail_method(CPU, parts, method, is_screen=False))


def assert_splitting_agrees(test):
    exact, split = test.enumerate_tail(0, 0, 10**7), estimate_tail(test)
    assert 1e-12 < exact.pvalue < 1e-4
    assert not split.is_bound
    assert 0.5 < split.pvalue / exact.pvalue < 2
    assert abs(split.pvalue - exact.pvalue) <= 4 * split.error + 1e-9 * exact.pvalue


@pytest.mark.parametrize("case", DEPENDENT)
@pytest.mark.parametrize("statistic", ["dcor", "u_dcov_sqr", "chi2", "mi", Cmh, Partial])
def test_splitting_is_within_a_factor_two_of_enumeration(case, statistic):
    assert_splitting_agrees(make_batch(DEPENDENT[case], statistic))


@pytest.mark.parametrize("combine", ["max", "max_z"])
def test_splitting_of_a_maximum(combine):
    strata = [DEPENDENT["dense"][0], [[20, 15, 9], [14, 13, 12], [9, 10, 11]]]
    assert_splitting_agrees(make_batch(strata, "chi2", combine))


@pytest.mark.parametrize("case", ["dense", "skewed", "largest possible", "strata"])
@pytest.mark.parametrize("statistic", ["dcor", "u_dcov_sqr", "chi2", "mi"])
def test_thinning_is_close_to_enumeration(case, statistic):
    test = make_batch(DEPENDENT[case], statistic)
    exact, thinned = test.enumerate_tail(0, 0, 10**7), estimate_tail(test, TailMethod.THINNING)
    assert (thinned.method, thinned.is_bound) == ("thinning", False)
    assert 0.65 < thinned.pvalue / exact.pvalue < 1.5


def test_thinning_keeps_ties_and_ignores_constant_strata():
    strata = [[[2, 0], [0, 2]]] * 12 + [[[1, 1], [1, 1]]] * 3 + [[[1, 0], [0, 1]]] * 200
    test = make_batch(strata, "dcor")
    exact = test.enumerate_tail(0, 0, 10**7).pvalue
    assert 0.65 < estimate_tail(test, TailMethod.THINNING).pvalue / exact < 1.5


@pytest.mark.parametrize("statistic", ["dcor", "u_dcov_sqr", "chi2", "mi"])
@pytest.mark.parametrize("strata", [DEPENDENT["dense"], [[[30, 10], [8, 22]], [[20, 6], [5, 25]]]])
def test_tempering_is_close_to_enumeration(strata, statistic):
    test = make_batch(strata, statistic)
    exact, tempered = test.enumerate_tail(0, 0, 10**7), estimate_tail(test, TailMethod.TEMPERING)
    assert (tempered.method, tempered.is_bound) == ("tempering", False)
    assert 1 / 3 < tempered.pvalue / exact.pvalue < 3


@pytest.mark.parametrize("statistic", ["dcor", "u_dcov_sqr", "chi2", "mi"])
def test_exact_sums_equal_enumeration(statistic):
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = [(2, 2), (3, 2), (2, 3)][rng.integers(3)]
        table = rng.poisson(rng.exponential(rng.choice([1, 10, 100]), shape)) + np.eye(*shape)
        test = make_batch([table + 1 * (table.sum() < 4)], statistic)
        expected = test.enumerate_tail(0, 0, 10**7).pvalue
        actual = estimate_tail(test, TailMethod.EXACT_SUM).pvalue
        assert actual == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("level_count", "stratum_count", "method"),
    [(2, 1, "exact"), (3, 1, "thinning"), (2, 3, "thinning"), (4, 1, "tempering")],
)
def test_screen_tails_exit_early_and_do_not_depend_on_other_tests(
    level_count, stratum_count, method
):
    rng = np.random.default_rng(1)
    target, given = rng.integers(level_count, size=900), rng.integers(stratum_count, size=900)
    data = np.where(rng.random((900, 6)) < 0.15, target[:, None], rng.integers(3, size=(900, 6)))
    data = data.clip(0, 2)
    table = gpudep.screen_features(data, target, given=given, rng=0).sort_index()
    hits = table[table.method == method]
    assert len(hits) > 1
    assert hits.n_resamples.median() <= 4096
    last = hits.index[-1]
    alone = gpudep.screen_features(data[:, [last]], target, given=given, rng=0)
    assert alone.pvalue[0] == table.pvalue[last]


@pytest.mark.parametrize(("level_count", "stratum_count"), [(2, 1), (3, 1), (2, 2)])
def test_default_screen_holds_its_level(level_count, stratum_count):
    """Unbalanced margins with missing values, which depend on the stratum."""
    rng = np.random.default_rng(2)
    given = rng.integers(stratum_count, size=300)
    target = rng.binomial(level_count - 1, 0.2 + 0.4 * given)
    data = rng.binomial(2, 0.15 + 0.3 * given[:, None], (300, 30_000)).astype(np.float32)
    data[rng.random(data.shape, np.float32) < 0.05] = np.nan
    pvalues = gpudep.screen_features(data, target, given=given, rng=0).pvalue
    for alpha in (0.05, 1e-3, 1e-4):
        expected = alpha * len(pvalues)
        error = 3 * np.sqrt(expected)
        assert 0.8 * expected - error < np.sum(pvalues <= alpha) < expected + error


def test_default_pvalue_of_a_large_table_matches_its_limit():
    table = np.full((6, 6), 10**6) + 1750 * np.eye(6, dtype=int)
    table[:2, :2] += [[3500, -3500], [-3500, 3500]]
    result = gpudep.table_test(table, measure="chi2", n_resamples=5000, rng=0)
    assert (result.method, result.pvalue_is_bound) == ("tempering", False)
    assert 0.5 < result.pvalue / chi2.sf(result.statistic, 25) < 2
    assert result.pvalue < 1e-7


def test_default_pvalue_is_exact_far_below_the_floor_of_splitting():
    result = gpudep.table_test([[200, 0], [0, 200]], rng=0)
    assert (result.method, result.pvalue_is_bound) == ("exact", False)
    assert result.pvalue == pytest.approx(2 * hypergeom.pmf(200, 400, 200, 200), rel=1e-9, abs=0)


def test_a_pvalue_below_the_smallest_float_is_a_bound_and_not_zero():
    result = gpudep.table_test([[5000, 0], [0, 5000]], rng=0)
    assert 0 < result.pvalue < 1e-300
    assert result.pvalue_is_bound


@pytest.mark.parametrize("measure", ["dcov", "mi"])
def test_splitting_ends_with_a_bound_on_the_largest_statistic_of_a_large_table(measure):
    result = gpudep.table_test(9 * np.eye(12), measure=measure, n_resamples=2000, rng=0)
    assert (result.pvalue, result.method, result.pvalue_is_bound) == (1e-12, "splitting", True)


def test_a_table_too_large_to_walk_keeps_the_bound_of_its_draws():
    x = np.arange(3000) % 30
    result = gpudep.cmh_test(x, x, n_resamples=99, rng=0)
    assert (result.pvalue, result.method, result.pvalue_is_bound) == (0.01, "sequential", True)


def test_splitting_returns_upper_bound_when_no_particle_survives():
    """One step up from the commonest table has a chance of one in a billion."""
    test = make_batch([[[10**9, 0], [0, 1]]], "chi2")
    tail = estimate_tail(test)
    assert tail.is_bound
    assert tail.pvalue >= 1e-9


def test_planted_features_survive_correction_beyond_the_floor_of_the_draws():
    rng = np.random.default_rng(0)
    data, target = rng.integers(0, 3, (400, 3000), np.int8), rng.integers(0, 2, 400)
    data[:160, :3] = target[:160, None]
    table = gpudep.screen_features(data, target, n_resamples=1000, rng=0)
    assert set(table.index[table.pvalue_fdr < 1e-3]) == {0, 1, 2}
    with pytest.warns(gpudep.DataWarning, match="too few for them to survive"):
        capped = gpudep.screen_features(data, target, method="sequential", n_resamples=1000, rng=0)
    assert "upper bound" in capped.note[0]
    assert capped.n_resamples[0] == 1000 > capped.n_resamples.median()
