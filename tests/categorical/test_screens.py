"""Screens of features and of pairs."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import false_discovery_control

import gpudep
from gpudep.categorical.measures import COMBINATIONS, MEASURES
from tests.categorical.cases import make_survey

FEW = {"method": "permutation", "n_resamples": 200, "rng": 0}


@pytest.mark.parametrize("missing", ["omit", "level"])
@pytest.mark.parametrize("measure", ["dcor", "u_dcov_sqr", "mi"])
def test_feature_row_equals_single_test(measure, missing):
    data, options = make_survey(), FEW | {"measure": measure, "missing": missing}
    data.loc[:5, "y"] = data.loc[4:8, "z"] = np.nan
    table = gpudep.screen_features(data, "y", given="z", **options)
    assert set(table.index) == set(data) - {"y", "z"}
    assert table.attrs["n_omitted"] == (9 if missing == "omit" else 0)
    for name, row in table.iterrows():
        alone = gpudep.independence_test(data[name], data.y, given=data.z, **options)
        assert (row.statistic, row.n) == (pytest.approx(alone.statistic), alone.n)
        assert row.pvalue == alone.pvalue


def test_rows_are_sorted_and_adjusted_beside_the_raw_pvalues():
    table = gpudep.screen_features(make_survey().assign(constant=1), "y", rng=0)
    tested = table.iloc[:-1]
    assert (table.index[0], table.index[-1]) == ("linked", "constant")
    assert tested.pvalue.is_monotonic_increasing
    assert tested.pvalue_fdr.to_numpy() == pytest.approx(false_discovery_control(tested.pvalue))


def test_the_stronger_feature_leads_although_only_the_weaker_has_an_exact_pvalue():
    target = np.arange(600) % 2
    weak = np.where(np.arange(600) < 300, target, 0)
    data = {"weak": weak, "strong": target * 6 + np.arange(600) // 2 % 6}
    table = gpudep.screen_features(data, target, measure="mi", n_resamples=500, rng=0)
    assert list(table.index) == ["strong", "weak"]
    assert table.pvalue["weak"] < table.pvalue["strong"] == 1e-12


@pytest.mark.parametrize(
    "options", [{}, {"fwer": True}, {"method": "exact"}, {"method": "asymptotic"}], ids=str
)
def test_features_that_cannot_be_tested_keep_their_rows(options):
    data = make_survey(40)[["y", "a"]].assign(constant=7, empty=np.nan, text=None)
    for names in [list(data), ["y", "constant"], ["y", "empty", "text"]]:
        table = gpudep.screen_features(data[names], "y", rng=0, **options)
        untested = table.drop(index="a", errors="ignore")
        assert len(table) == len(names) - 1
        assert untested.pvalue.isna().all()
        assert untested.note.str.contains("not testable").all()
        assert ("pvalue_fwer" in table) == ("fwer" in options)


@pytest.mark.parametrize("fwer", [False, True])
def test_identifiers_are_noted_and_widely_spaced_codes_are_not(fwer):
    data = make_survey(100)[["y"]].assign(name=[f"s{i}" for i in range(100)], dose=[0, 100] * 50)
    table = gpudep.screen_features(data, "y", fwer=fwer, **FEW)
    assert "identifier" in table.note["name"]
    assert np.isnan(table.pvalue["name"])
    assert table.note["dose"] == ""
    with pytest.warns(gpudep.DataWarning, match="level in 'name'. Is it an identifier"):
        gpudep.pairwise(data)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("combine", COMBINATIONS)
def test_pairwise_holds_each_pairs_dependence(measure, combine):
    data = make_survey().assign(constant=0, empty=np.nan, more=lambda d: d.wide // 2)
    data.loc[:3, "z"] = np.nan
    options = {"measure": measure, "combine": combine}
    square = gpudep.pairwise(data, given="z", **options)
    assert list(square) == list(square.index) == [name for name in data if name != "z"]
    assert (square == square.T).all(axis=None)
    assert (square[["constant", "empty"]] == 0).all(axis=None)
    if (measure, combine) != ("mi", "max_z"):  # Its estimated moments depend on which is x.
        for x, y in [*combinations(square.columns.drop("empty"), 2), ("b", "b"), ("wide", "wide")]:
            alone = gpudep.dependence(data[x], data[y], given=data.z, **options)
            assert square[x][y] == pytest.approx(alone, abs=1e-12)


def test_pairwise_of_many_columns_is_pearsons_correlation_for_binary_ones():
    values = np.random.default_rng(0).integers(0, 2, (200, 301))
    np.testing.assert_allclose(gpudep.pairwise(values), abs(np.corrcoef(values.T)), atol=1e-12)


@pytest.mark.filterwarnings("ignore:No permutation reached")
def test_every_pair_is_tested_once():
    data = make_survey()
    table = gpudep.screen_pairs(data, given="z", **FEW)
    names = data.columns.drop("z")
    assert sorted(zip(table.x, table.y, strict=True)) == sorted(combinations(names, 2))
    for row in table.itertuples():
        alone = gpudep.independence_test(
            data[row.x], data[row.y], given=data.z, measure="dcor", **FEW
        )
        assert (row.pvalue, row.n) == (alone.pvalue, alone.n)


@pytest.mark.parametrize("memory", [2**30, 2000])
def test_filters_keep_the_same_rows_and_correct_for_all_pairs(memory):
    data, raw = make_survey(), ["x", "y", "statistic", "pvalue"]
    every = gpudep.screen_pairs(data, rng=0, n_resamples=500)
    least = np.sort(every.statistic)[-9]
    for options, kept in [
        ({"min_statistic": least}, every.statistic >= least),
        ({"max_pvalue": 0.2}, every.pvalue <= 0.2),
    ]:
        with gpudep.options(memory=memory):
            table = gpudep.screen_pairs(data, rng=0, n_resamples=500, **options)
        assert_frame_equal(table[raw], every[kept][raw].reset_index(drop=True))
        padded = np.append(table.pvalue, np.ones(len(every) - len(table)))
        assert table.pvalue_fdr.to_numpy() == pytest.approx(
            false_discovery_control(padded)[: len(table)]
        )


@pytest.mark.parametrize("options", [{"min_statistic": 2}, {"max_pvalue": 1e-9}], ids=str)
@pytest.mark.parametrize("method", ["auto", "asymptotic"])
def test_filter_without_matches_returns_empty_table(options, method):
    data = make_survey()[["a", "b", "wide"]]
    table = gpudep.screen_pairs(data, method=method, rng=0, **options)
    assert table.empty
    assert list(table) == list(gpudep.screen_pairs(data, method=method, rng=0))
    assert table.attrs["n_pairs"] == 3


def test_pair_limit_error_names_filter():
    with pytest.raises(gpudep.InputError, match="min_statistic"):
        gpudep.screen_pairs(np.zeros((4, 5000), np.int8))


def test_one_row_or_one_column():
    assert gpudep.dcor(["a"], ["b"]) == gpudep.partial_dcor([1], [2], [3]) == 0
    for test in (gpudep.independence_test, gpudep.cmh_test):
        result = test(["a"], ["b"])
        assert (result.statistic, result.method, result.n) == (0, "not testable", 1)
    for table in [[[3]], [[3, 4]], [[3], [4]], [[0, 0], [0, 0]]]:
        assert gpudep.table_dependence(table) == 0
        assert np.isnan(gpudep.table_test(table).pvalue)
    assert gpudep.pairwise({"a": [1], "b": [2]}).to_numpy().tolist() == [[0, 0], [0, 0]]
    assert gpudep.pairwise(pd.Series([1, 2, 1], name="a")).a.a == 1
    assert len(gpudep.screen_features(np.array([1, 2, 1, 2]), [0, 0, 1, 1], rng=0)) == 1


@pytest.mark.filterwarnings("ignore:No permutation reached")
def test_a_file_of_columns_is_read_in_blocks():
    values = np.random.default_rng(0).integers(-1, 3, (60, 300), np.int8)

    class Genotypes:
        index, columns, widest = pd.RangeIndex(60), pd.RangeIndex(300), 0

        def read_columns(self, positions):
            self.widest = max(self.widest, len(positions))
            return np.ma.masked_less(values[:, positions], 0)

    file, target = Genotypes(), np.arange(60) % 2
    with gpudep.options(memory=10**6):
        table = gpudep.screen_features(file, target, **FEW)
    expected = gpudep.screen_features(np.where(values < 0, np.nan, values), target, **FEW)
    assert_frame_equal(table, expected)
    assert file.widest < 300


@pytest.mark.parametrize("measure", ["dcor", "dcov"])
@pytest.mark.parametrize("combine", ["mean", "max"])
@pytest.mark.parametrize("row_count", [7, 150, 40_000])
def test_binary_pairs_equal_those_counted_beside_a_wider_column(measure, combine, row_count):
    rng = np.random.default_rng(row_count)
    data = (rng.random((row_count, 75)) < rng.random(75)).astype(np.int8)
    data[:, :35] = 1
    wider = np.column_stack([data, np.arange(row_count) % 3])
    actual, expected = (gpudep.pairwise(d, measure=measure, combine=combine) for d in (data, wider))
    np.testing.assert_array_equal(actual, expected.iloc[:-1, :-1])


def test_a_large_screen_is_sorted_by_pvalue_then_statistic_then_position():
    rng = np.random.default_rng(0)
    data = rng.binomial(2, 0.1, (12, 1500))
    table = gpudep.screen_features(data, np.arange(12) % 2, n_resamples=200, rng=0)
    unsorted = table.sort_index()
    assert unsorted.pvalue.isna().any()
    np.testing.assert_array_equal(table.index, np.lexsort((-unsorted.statistic, unsorted.pvalue)))
    small = gpudep.screen_features(data[:, :50], np.arange(12) % 2, n_resamples=200, rng=0)
    columns = ["method", "note"]
    pd.testing.assert_frame_equal(unsorted[columns].iloc[:50], small[columns].sort_index())
