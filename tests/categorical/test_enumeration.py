"""Statistics, exact p-values and null moments against enumeration in fractions."""

from functools import partial

import numpy as np
import pytest

import gpudep
from gpudep.categorical.cells import make_cells
from gpudep.categorical.measures import COMBINATIONS, MEASURES, Measure
from gpudep.categorical.moments import compute_null_moments
from gpudep.categorical.tables import Tables
from tests.categorical.cases import SMALL, assert_within_error
from tests.reference_implementations import categorical as reference

DRAWS = 10_000
DRAWN = {"method": "permutation", "n_resamples": DRAWS, "rng": 0}
# The moments behind "max_z" are estimated for mutual information.
STATISTICS = [(m, c) for m in MEASURES for c in COMBINATIONS if (m, c) != ("mi", "max_z")]
OF_FEW_ROWS = [name for name in SMALL if name != "rare levels"]


def is_close(fraction, rel=1e-9):
    return pytest.approx(float(fraction), rel=rel, abs=1e-14)


@pytest.mark.parametrize("case", SMALL)
@pytest.mark.parametrize(("measure", "combine"), STATISTICS)
@pytest.mark.usefixtures("always_permute")
def test_statistic_and_pvalues(case, measure, combine):
    strata, options = SMALL[case], {"measure": measure, "combine": combine, "stratified": True}
    statistic = partial(reference.combine_strata, measure=measure, combine=combine)
    pvalue = reference.compute_exact_pvalue(strata, statistic)
    exact = gpudep.table_test(strata, method="exact", **options)
    assert exact.statistic == is_close(statistic(strata))
    assert gpudep.table_dependence(strata, **options) == is_close(statistic(strata))
    assert exact.pvalue == is_close(pvalue, rel=1e-7)
    assert (exact.method, exact.n_resamples, exact.pvalue_error) == ("exact", 0, 0)
    assert_within_error(gpudep.table_test(strata, **DRAWN, **options).pvalue, float(pvalue), DRAWS)


@pytest.mark.parametrize("case", OF_FEW_ROWS)
def test_estimated_z_scores_of_mutual_information(case):
    options = {"measure": "mi", "combine": "max_z", "stratified": True}
    exact = gpudep.table_test(SMALL[case], method="exact", **options)
    assert exact.statistic == is_close(
        reference.combine_strata(SMALL[case], "mi", "max_z"), rel=0.2
    )
    assert_within_error(
        gpudep.table_test(SMALL[case], **DRAWN, **options).pvalue, exact.pvalue, DRAWS
    )


def test_a_stratum_counts_even_if_its_draws_for_the_z_score_all_agree():
    result = gpudep.table_test([[10**6, 0], [0, 2]], measure="mi", combine="max_z", method="exact")
    assert result.pvalue == pytest.approx(2 / (1_000_002 * 1_000_001), rel=1e-6, abs=0)


@pytest.mark.parametrize("case", OF_FEW_ROWS)
@pytest.mark.parametrize(("measure", "combine"), STATISTICS)
def test_measures_of_columns(case, measure, combine):
    x, y, z = reference.list_observations(SMALL[case])
    options = {"given": z, "measure": measure, "combine": combine}
    expected = is_close(reference.combine_strata(SMALL[case], measure, combine))
    assert gpudep.dependence(x, y, **options) == expected
    assert gpudep.pairwise({"x": x, "y": y}, **options).x.y == expected


@pytest.mark.parametrize("measure", MEASURES)
def test_stratum_values_match_reference(measure):
    strata = SMALL["tiny strata"]
    expected = np.array(
        [float(reference.compute_value(reference.to_tuples(table), measure)) for table in strata]
    )
    x, y, z = reference.list_observations(strata)
    actual = gpudep.dependence(x, y, given=z, measure=measure, combine=None)
    assert actual.to_dict() == pytest.approx({k: expected[k] for k in set(z)})
    of_counts = gpudep.table_dependence(strata, measure=measure, stratified=True, combine=None)
    assert of_counts == pytest.approx(expected)


@pytest.mark.parametrize("case", SMALL)
@pytest.mark.parametrize("name", ["cmh", "partial_dcor"])
def test_pooled_statistics_and_pvalues(case, name):
    x, y, z = reference.list_observations(SMALL[case])
    if name == "cmh":
        test = partial(gpudep.cmh_test, x, y, given=z)
    else:
        test = partial(gpudep.partial_dcor_test, x, y, z)
        assert gpudep.partial_dcor(x, y, z) == is_close(reference.compute_partial_dcor(SMALL[case]))
    statistic = getattr(reference, f"compute_{name}")
    exact, pvalue = test(method="exact"), reference.compute_exact_pvalue(SMALL[case], statistic)
    assert exact.statistic == is_close(statistic(SMALL[case]))
    assert exact.pvalue == is_close(pvalue, rel=1e-7)
    assert_within_error(test(**DRAWN).pvalue, float(pvalue), DRAWS)


def test_homogeneity_is_equation_6_7_and_pearsons_test():
    strata = np.array([[[3, 0], [1, 2]], [[0, 2], [2, 1]]])
    x, y, z = reference.list_observations(strata)
    shares = strata / strata.sum()
    expected = shares.sum(axis=0) * shares.sum(axis=(1, 2), keepdims=True)
    result = gpudep.homogeneity_test(x, y, z, method="exact")
    assert 2 * result.statistic**2 == is_close(2 * ((shares - expected) ** 2).sum())
    flat = [strata.reshape(2, 4)]
    assert result.pvalue == is_close(
        reference.compute_exact_pvalue(flat, partial(reference.combine_strata, measure="dcov"))
    )
    pearson = gpudep.homogeneity_test(x, y, z, measure="chi2", method="asymptotic")
    assert (pearson.statistic, pearson.df) == (is_close(reference.combine_strata(flat, "chi2")), 3)


@pytest.mark.parametrize(
    "table",
    [
        [[1, 0], [0, 1]],
        [[2, 0], [0, 1]],
        [[2, 0], [0, 2]],
        [[2, 1], [0, 2]],
        [[2, 1], [1, 2]],
        [[3, 1, 0], [1, 2, 1], [0, 1, 3]],
        [[5, 0], [0, 1]],
        [[2, 0], [1, 0], [0, 1], [0, 1], [0, 1]],
        [[1, 0], [1, 0], [0, 1], [0, 1], [0, 1]],
        [[999_996, 2], [2, 0]],
        [[999_990, 3, 2], [3, 0, 0], [2, 0, 0]],
        [[600_000, 399_995], [2, 1], [1, 1]],
    ],
    ids=str,
)
@pytest.mark.parametrize("measure", ["dcov", "u_dcov_sqr", "chi2"])
def test_null_moments(table, measure):
    table = reference.to_tuples(table)
    tables = Tables(make_cells(np.array([[table]])), Measure.from_name(measure))
    actual = compute_null_moments(tables.margins, tables.formula.kind)
    if not reference.is_informative(table, measure):
        assert not len(actual.mean)
        return
    statistic = reference.compute_dcov_sqr if measure == "dcov" else reference.MEASURES[measure]
    mean, variance, third = map(
        float, reference.compute_cumulants(*reference.get_margins(table), statistic)
    )
    weight = tables.margins.weight[0] ** (2 if measure == "dcov" else 1)
    assert actual.mean[0] * weight + tables.margins.shift[0] == pytest.approx(mean, 1e-9, 1e-25)
    assert actual.variance[0] * weight**2 == pytest.approx(variance, rel=1e-8, abs=0)
    if measure == "u_dcov_sqr":
        assert actual.third[0] * weight**3 == pytest.approx(third, 1e-8, 1e-12 * variance**1.5)


@pytest.mark.parametrize(
    "table", [[[10**9, 0], [0, 1]], [[10**9, 2], [1, 3]], [[10**7, 2], [1, 3]]]
)
@pytest.mark.parametrize("measure", MEASURES)
def test_rare_levels_among_a_billion_rows(table, measure):
    expected = is_close(reference.combine_strata([table], measure), rel=1e-6)
    assert gpudep.table_dependence(table, measure=measure) == expected
    assert gpudep.table_test(table, measure=measure, method="exact").statistic == expected


def test_exact_method_says_when_there_are_too_many_tables():
    with pytest.raises(gpudep.InputError, match=r"too many arrangements.*'auto'"):
        gpudep.table_test(np.full((8, 8), 20) + np.eye(8), method="exact")
