"""Ties, floors and sizes at which p-values are easily wrong."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep.categorical.measures import COMBINATIONS, MEASURES
from tests.categorical.cases import assert_within_error
from tests.reference_implementations import categorical as reference

FEW = {"method": "permutation", "n_resamples": 100, "rng": 0}


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.usefixtures("always_permute")
def test_draws_that_tie_with_the_data_count_as_extreme(measure, backend):
    x, y = list("00001111"), list("00000001")
    assert gpudep.independence_test(x, y, measure=measure, backend=backend, **FEW).pvalue == 1


def test_the_observed_arrangement_counts_as_a_draw(backend):
    x = np.arange(60) % 3
    result = gpudep.independence_test(x, x, backend=backend, **FEW)
    assert (result.pvalue, result.pvalue_is_bound, result.n_resamples) == (1 / 101, True, 100)


@pytest.mark.filterwarnings("ignore::gpudep.DataWarning")
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("n", "groups"), [(60_000, 2), (60_000, 7), (300_000, 3)])
@pytest.mark.usefixtures("always_permute")
def test_rounding_in_long_sums_does_not_split_ties(measure, n, groups):
    """Against an identifier, every permutation gives the same statistic."""
    y = np.random.default_rng(0).integers(0, groups, n)
    options = {"measure": measure, "method": "permutation", "n_resamples": 5, "rng": 0}
    assert gpudep.independence_test(np.arange(n), y, **options).pvalue == 1
    assert gpudep.independence_test(y, np.arange(n), **options).pvalue == 1


@pytest.mark.parametrize("measure", ["dcor", "dcov", "chi2", "mi"])
@pytest.mark.parametrize("method", ["permutation", "exact"])
@pytest.mark.usefixtures("always_permute")
def test_rounding_over_many_strata_does_not_split_ties(measure, method):
    """Both arrangements of a stratum of two give the same statistic."""
    strata = np.tile(np.eye(2, dtype=int), (3000, 1, 1))
    options = FEW | {"method": method, "measure": measure}
    assert gpudep.table_test(strata, stratified=True, **options).pvalue == pytest.approx(1)


@pytest.mark.parametrize("measure", MEASURES)
def test_tiny_expected_counts_get_no_correction(measure):
    table = [[1573, 3], [4, 0]]
    pvalue = reference.compute_exact_pvalue(
        [table], partial(reference.combine_strata, measure=measure)
    )
    assert pvalue > 0.9
    assert gpudep.table_test(table, measure=measure, method="exact").pvalue == pytest.approx(pvalue)
    assert_within_error(
        gpudep.table_test(table, measure=measure, rng=0).pvalue, float(pvalue), 1000
    )
    limit = gpudep.table_test(table, measure="chi2", method="asymptotic")
    assert limit.pvalue == pytest.approx(0.93, abs=0.005)


def test_labels_never_cross_strata():
    z = np.arange(40) % 4
    assert gpudep.independence_test(z, z, given=z, **FEW).method == "not testable"
    assert gpudep.cmh_test(z, z, given=z, **FEW).method == "not testable"
    assert gpudep.partial_dcor_test(z, z, z, **FEW).method == "not testable"
    assert gpudep.screen_features({"x": z}, z, given=z, fwer=True, **FEW).pvalue_fwer.isna().all()


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("combine", COMBINATIONS)
def test_unused_levels_and_constant_strata_change_no_pvalue(measure, combine):
    strata = np.array([[[5, 1], [2, 4]], [[3, 2], [1, 6]]])
    padded = np.pad(strata, [(1, 1), (0, 2), (1, 0)])
    test = partial(gpudep.table_test, stratified=True, measure=measure, combine=combine, rng=0)
    assert test(padded) == test(strata)
    padded[0, 2] = 4, 3, 2
    assert test(padded).pvalue == test(strata).pvalue


@pytest.mark.usefixtures("always_permute")
def test_two_identifier_columns_stay_in_range_where_n_to_the_fourth_overflows():
    x, y = np.arange(60_000), np.random.default_rng(0).permutation(60_000)
    with pytest.warns(gpudep.DataWarning, match="60,000 levels in 60,000 rows.*identifier"):
        result = gpudep.independence_test(x, y, measure="dcor", **FEW)
    assert 1 - 1e-9 < result.statistic <= 1
    assert result.pvalue == 1


def test_a_million_rows_are_tested_from_their_counts():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 3, (2, 10**6), np.int32)
    table = np.bincount(3 * x + y).reshape(3, 3)
    result = gpudep.independence_test(x, y, rng=0)
    assert result.statistic == pytest.approx(
        float(reference.combine_strata([table], "dcov")), rel=1e-12
    )
    assert result.pvalue == gpudep.table_test(table, rng=0).pvalue


@pytest.mark.parametrize("count", [7, 16])
def test_only_the_strata_that_occur_are_indexed(count):
    """20¹⁶ combinations are more than 2⁶³."""
    rng = np.random.default_rng(0)
    stratum = np.arange(1200) % 200
    given = pd.DataFrame(rng.integers(0, 20, (200, count))[stratum])
    x, y = rng.integers(0, 3, (2, 1200))
    test = partial(gpudep.independence_test, x, y, **FEW)
    assert test(given=given) == test(given=stratum)


def test_thousands_of_levels_give_the_dense_tables_result():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 2000, 6000), rng.integers(0, 300, 6000)
    table = pd.crosstab(x, y)
    for measure in MEASURES:
        result = gpudep.independence_test(x, y, measure=measure, **FEW)
        assert result.statistic == pytest.approx(gpudep.table_dependence(table, measure=measure))
        assert result.pvalue == gpudep.table_test(table, measure=measure, **FEW).pvalue


def test_matched_pairs_give_mcnemars_exact_test():
    from scipy.stats import binomtest

    strata = [[[1, 0], [0, 1]]] * 260 + [[[0, 1], [1, 0]]] * 140 + [[[1, 0], [1, 0]]] * 600
    x, y, z = reference.list_observations(strata)
    result = gpudep.cmh_test(x, y, given=z, n_resamples=1000, rng=0)
    assert result.statistic == pytest.approx((260 - 140) ** 2 / 400)
    assert result.pvalue == pytest.approx(binomtest(260, 400).pvalue, rel=1e-9, abs=0)


def test_the_null_distribution_holds_the_draws_behind_the_pvalue():
    result = gpudep.table_test([[9, 5, 2], [6, 8, 4]], method="permutation", n_resamples=999, rng=0)
    reached = np.count_nonzero(result.null_distribution(999) >= result.statistic - 1e-12)
    assert result.pvalue == (1 + reached) / 1000
