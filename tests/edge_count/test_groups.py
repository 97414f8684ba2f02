from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpudep
from gpudep.backends.selection import CPU
from gpudep.backends.types import Sets
from gpudep.edge_count.batch import GraphBatch, GraphTest
from gpudep.edge_count.definitions import OMNIBUS, STATISTICS
from gpudep.edge_count.graph import GraphConfig
from gpudep.edge_count.grouping import Grouping
from tests.reference_implementations import graphs as reference

UNEVEN = np.repeat(range(4), [16, 28, 436, 85])


def assert_level(pvalues, least=0.0):
    """No more rejections at 5% and 20% than chance allows, and at least `least` times as many."""
    for level in (0.05, 0.2):
        rejected = np.sum(np.array(pvalues) <= level)
        assert stats.binom.ppf(1e-3, len(pvalues), least * level) <= rejected
        assert rejected <= stats.binom.isf(1e-3, len(pvalues), level)


@pytest.mark.parametrize("case", ["groups_2", "groups_3", "groups_4"])
@pytest.mark.parametrize("k", [1, 3, 5])
def test_statistics_and_pvalues_equal_the_reference(reference, case, k):
    table, expected = reference(case)
    test = partial(gpudep.edge_count_test, table.drop(columns="group"), table["group"], k)
    parts, combined = expected[f"gtestsmulti_parts_k{k}"], expected[f"gtestsmulti_k{k}"]
    for name, statistic, pvalue, df in [
        ("within", parts["S_W"], parts["S_W_p"], table["group"].nunique()),
        ("between", parts["S_B"], parts["S_B_p"], parts["S_B_df"]),
        ("all", combined["S_A"], combined["S_A_appr"], parts["S_A_df"]),
        ("sum", combined["S"], combined["S_appr"], None),
    ]:
        result = test(statistic=name, method="asymptotic")
        assert (result.statistic, result.pvalue) == pytest.approx((statistic, pvalue), rel=1e-9)
        assert result.df == df
    if case == "groups_2":
        generalised = expected[f"gtests_k{k}"]["generalized"]["test.statistic"]
        assert test().statistic == pytest.approx(generalised, rel=1e-9)

    p = expected[f"within_statistic_k{k}"]["p_permutation"]
    drawn = test(method="permutation", n_resamples=200_000, rng=k).pvalue
    assert abs(drawn - p) < 4 * np.sqrt(2 * p * (1 - p) / 200_000) + 1e-5


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("name", ["within", "abs", "abs_z", "squared", "omnibus"])
def test_enumeration_equals_reference(name, stratified):
    groups = np.array([0, 1, 2, 0, 1, 0, 2, 1])
    strata = np.array([0, 0, 0, 0, 1, 1, 1, 1]) if stratified else None
    points = np.random.default_rng(5).normal(size=(8, 3)) + groups[:, None]
    edges = gpudep.kmst(points, 2)
    parts = OMNIBUS if name == "omnibus" else [name]
    expected = len(parts) * min(
        reference.compute_exact_pvalue(
            partial(reference.compute_statistic, part, edges, points=points), groups, strata
        )
        for part in parts
    )
    test = partial(gpudep.edge_count_test, points, groups, 2, statistic=name, given=strata)
    exact = test(method="exact")
    assert exact.pvalue == pytest.approx(min(1, expected), rel=1e-12)
    if name != "omnibus":
        assert exact.statistic == pytest.approx(
            reference.compute_statistic(name, edges, groups), rel=1e-9
        )
    drawn = test(method="permutation", n_resamples=50_000, rng=1)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=4 * drawn.pvalue_error)


@pytest.mark.parametrize("name", STATISTICS)
def test_backends_agree(cuda, name):
    rng = np.random.default_rng(6)
    points, groups = rng.integers(0, 4, (33, 5)), rng.integers(0, 3, 33)
    options = {"statistic": name, "given": np.arange(33) % 2, "rng": 7}
    options |= {"method": "permutation", "n_resamples": 150}
    on_cpu, on_gpu = (
        gpudep.edge_count_test(points, groups, 2, backend=backend, **options)
        for backend in ("cpu", cuda)
    )
    assert (on_gpu.statistic, on_gpu.pvalue) == (on_cpu.statistic, on_cpu.pvalue)
    assert (on_cpu.backend, on_gpu.backend) == ("cpu", "cuda")


@pytest.mark.parametrize("name", ["within", "omnibus"])
def test_threads_and_memory_change_nothing(name):
    points = np.random.default_rng(8).normal(size=(565, 5)) + 0.5 * (UNEVEN == 3)[:, None]
    results = []
    for threads, memory in [(1, 2**30), (3, 2**30), (2, 2**19)]:
        with gpudep.options(threads=threads, memory=memory):
            results.append(
                gpudep.edge_count_test(points, UNEVEN, statistic=name, n_resamples=3000, rng=9)
            )
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("name", ["within", "omnibus"])
def test_level_with_very_uneven_groups(name):
    rng = np.random.default_rng(10)
    test = partial(gpudep.edge_count_test, groups=UNEVEN, statistic=name, rng=rng)
    assert_level([test(rng.normal(size=(565, 8))).pvalue for _ in range(400)], least=0.7)


@pytest.mark.parametrize("name", STATISTICS)
def test_level_with_tied_points_sorted_by_group(name):
    rng, groups = np.random.default_rng(11), np.repeat(range(3), 20)
    test = partial(gpudep.edge_count_test, groups=groups, statistic=name, rng=rng)
    assert_level([test(rng.integers(0, 3, (60, 2))).pvalue for _ in range(300)], least=0.7)


def test_level_when_strata_confound_the_groups():
    rng, strata = np.random.default_rng(12), np.repeat([0, 1], 30)
    groups = np.repeat([0, 1, 0, 1], [24, 6, 6, 24])
    samples = [rng.normal(size=(60, 4)) + 3 * strata[:, None] for _ in range(300)]
    test = partial(gpudep.edge_count_test, groups=groups, statistic="omnibus", rng=rng)
    assert_level([test(points, given=strata).pvalue for points in samples], least=0.7)
    assert test(samples[0]).pvalue < 0.01


def test_the_chi_squared_limit_holds_for_large_groups_but_not_in_a_small_groups_tail():
    rng, groups = np.random.default_rng(13), np.arange(240) % 3
    test = partial(gpudep.edge_count_test, groups=groups, method="asymptotic")
    assert_level([test(rng.normal(size=(240, 5))).pvalue for _ in range(400)], least=0.8)
    uneven = gpudep.edge_count_test(rng.normal(size=(565, 50)), UNEVEN, rng=1)
    assert np.mean(uneven.null_distribution(200_000) > stats.chi2.isf(1e-4, 4)) > 5e-4


@pytest.mark.parametrize("name", ["within", "omnibus", "all"])
def test_tempering_agrees_with_enumeration(name):
    groups = np.repeat([0, 1], [10, 12])
    points = np.random.default_rng(14).normal(size=(22, 4)) + 1.5 * groups[:, None]
    test = partial(gpudep.edge_count_test, points, groups, 3, statistic=name, rng=1)
    exact = test(method="exact")
    estimate = test(n_resamples=200)
    assert exact.pvalue < 3e-4
    assert (estimate.method, estimate.pvalue_is_bound) == ("tempering", False)
    assert 0.5 < estimate.pvalue / exact.pvalue < 2


@pytest.mark.parametrize(("sizes", "floor"), [([40, 40, 40], 1e-12), ([3, 50, 50], 1e-8)])
def test_groups_far_apart_get_a_bound(sizes, floor):
    groups = np.repeat(range(3), sizes)
    points = np.random.default_rng(15).normal(size=(len(groups), 3)) + 20 * groups[:, None]
    result = gpudep.edge_count_test(points, groups, n_resamples=1000, rng=1)
    assert (result.pvalue, result.pvalue_is_bound) == (floor, True)


def test_tempering_never_goes_below_one_arrangement():
    groups = np.repeat(range(2), [9, 15])  # in 1,307,504 arrangements
    points = np.random.default_rng(17).normal(size=(24, 3)) + 20 * groups[:, None]
    results = [gpudep.edge_count_test(points, groups, n_resamples=99, rng=i) for i in range(5)]
    assert {result.method for result in results} == {"tempering"}
    assert min(result.pvalue for result in results) == 1 / 1_307_504


def test_a_singular_covariance_loses_degrees_of_freedom():
    points = np.random.default_rng(16).normal(size=(21, 3))
    groups = np.repeat(range(3), [10, 10, 1])
    result = gpudep.edge_count_test(points, groups, 2, method="asymptotic")
    assert result.df == 2
    assert result.statistic == pytest.approx(
        reference.compute_statistic("within", gpudep.kmst(points, 2), groups)
    )

    star = np.vstack([np.zeros(9), np.eye(9)])
    assert gpudep.edge_count_test(star, np.arange(10) % 2, 1).df == 1
    complete = gpudep.edge_count_test(points[:6], np.arange(6) % 2, 6)
    assert (complete.statistic, complete.pvalue) == (0, 1)


def test_identical_points_give_no_evidence():
    assert gpudep.edge_count_test(np.ones((20, 2)), np.arange(20) // 10).method == "not testable"


def test_pandas_inputs_align_and_unlabelled_samples_are_counted():
    points = pd.DataFrame(np.random.default_rng(17).normal(size=(30, 3))).rename(index=str)
    groups = pd.Series(["a", "b", None] * 10, points.index)
    result = gpudep.edge_count_test(points, groups[::-1], rng=1)
    clean = gpudep.edge_count_test(points[groups.notna()].to_numpy(), [0, 1] * 10, rng=1)
    assert (result.n, result.n_omitted) == (20, 10)
    assert (result.statistic, result.pvalue) == (clean.statistic, clean.pvalue)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0] * 6, {}, "all in one group"),
        ([0, 1] * 2, {}, "6 rows but groups has 4"),
        (np.linspace(0, 1, 6), {}, "looks continuous"),
        ([0, 1] * 3, {"statistic": "abs", "method": "asymptotic"}, "no large-sample"),
        ([0, 1] * 3, {"given": [0, 0, 0, 1, 1, 1], "method": "asymptotic"}, "within strata"),
    ],
)
def test_invalid_input_raises(groups, options, message):
    with pytest.raises(gpudep.InputError, match=message):
        gpudep.edge_count_test(np.eye(6), groups, **options)


def test_spreads_of_many_graphs_equal_those_of_each_graph():
    groups, strata = np.arange(50) % 5 % 3, np.arange(50) // 20
    config = GraphConfig.from_options(50, 3, "euclidean", "prim", 0)
    test = GraphTest(Grouping.from_codes(groups, strata), config, "omnibus", 0)
    values = np.random.default_rng(18).uniform(-1, 1, (38, 50))
    batch = GraphBatch(values, Sets(np.arange(0, 39, 2), np.arange(38)), test, CPU)
    together = batch.sample_statistics(CPU, np.arange(19), range(70))[1]
    for index in range(19):
        alone = batch.sample_statistics(CPU, np.array([index]), range(70))[1]
        np.testing.assert_array_equal(together[index], alone[0])


def test_tempering_finds_a_stratified_hypergeometric_tail():
    groups, strata = np.arange(120) % 3 == 0, np.arange(120) // 60
    points = groups ^ (np.arange(120) % 5 == 0)
    null = stats.hypergeom.pmf(np.arange(21), 60, points[:60].sum(), 20)
    null = np.convolve(null, null)
    deviations = np.abs(np.arange(41) - np.arange(41) @ null)
    expected = null[deviations >= deviations[points[groups].sum()] - 1e-9].sum()
    assert 1e-11 < expected < 1e-7
    screen = partial(gpudep.screen_pathways, points[:, None] * 1.0, groups, {"set": [0]})
    ratios = [screen(given=strata, rng=i)["pvalue_mean"].item() / expected for i in range(5)]
    assert 0.5 < min(ratios) <= max(ratios) < 2


def test_tails_exit_early_and_are_independent_of_other_sets():
    groups = np.repeat([0, 1], [14, 26])
    values = np.random.default_rng(19).normal(size=(40, 60)) + 0.9 * groups[:, None]
    sets = {index: range(10 * index, 10 * index + 10) for index in range(6)}
    screen = partial(gpudep.screen_pathways, values, groups, statistic="within", rng=0)
    table = screen(sets)
    estimated = table[table["method"] == "tempering"]
    assert estimated["n_resamples"].min() == 4096
    name = estimated.index[-1]
    assert screen({name: sets[name]})["pvalue"].item() == table.loc[name, "pvalue"]


def test_level_of_tempering():
    """With a single draw, every p-value of the default method is an estimate."""
    values = np.random.default_rng(20).normal(size=(30, 900))
    sets = {index: range(3 * index, 3 * index + 3) for index in range(300)}
    groups, strata = np.arange(30) % 4 % 3, np.arange(30) // 15
    table = gpudep.screen_pathways(
        values + strata[:, None], groups, sets, given=strata, n_resamples=1, rng=0
    )
    assert set(table["method"]) == {"tempering"}
    for name in OMNIBUS:
        assert_level(table[f"pvalue_{name}"], least=0.5)
