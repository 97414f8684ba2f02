"""Matched sets use the CMH statistic, and constant statistics are not testable."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

import gpudep
from gpudep.backends.selection import CPU
from gpudep.categorical.cells import make_cells
from gpudep.categorical.measures import MEASURES, Measure
from gpudep.categorical.tables import Tables
from gpudep.runtime.permutations import make_design
from gpudep.runtime.seeds import derive_key
from tests.categorical.cases import assert_holds_level

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")

DRAWS = {"method": "permutation", "n_resamples": 199, "rng": 0}


def simulate_matched_sets(set_count, set_size, effect, feature_count=1, seed=0):
    """One case in each set. Exposure differs between sets, and by `effect` for the cases."""
    rng = np.random.default_rng(seed)
    sets, position = np.divmod(np.arange(set_count * set_size), set_size)
    case = position == 0
    rate = rng.uniform(0.2, 0.5, set_count)[sets] + effect * case
    return (rng.random((len(sets), feature_count)) < rate[:, None]).astype(float), case, sets


def test_matched_pairs_give_mcnemars_exact_pvalue():
    data, case, pairs = simulate_matched_sets(200, 2, 0.4)
    exposed = data[:, 0]
    differences = exposed[case] - exposed[~case]
    expected = binomtest(np.count_nonzero(differences > 0), np.count_nonzero(differences)).pvalue
    tables = np.zeros((200, 2, 2), int)
    np.add.at(tables, (pairs, exposed.astype(int), case.astype(int)), 1)
    for result in [
        gpudep.independence_test(exposed, case, given=pairs, rng=0),
        gpudep.table_test(tables, stratified=True, rng=0),
    ]:
        assert result.pvalue == pytest.approx(expected, rel=1e-6, abs=0)
        assert "CMH" in result.note
    for table in [
        gpudep.screen_features(data, case, given=pairs, rng=0),
        gpudep.screen_features(data, case, given=pairs, fwer=True, rng=0),
        gpudep.screen_pairs({"x": exposed, "y": case}, given=pairs, rng=0),
    ]:
        assert table.pvalue[0] == pytest.approx(expected, rel=1e-6, abs=0)
        assert "CMH" in table.note[0]
        assert (table.attrs["statistic"], table.df[0]) == ("cmh", 1)


@pytest.mark.parametrize("set_size", [2, 3, 5, 11])
@pytest.mark.parametrize("fwer", [False, True])
def test_matched_sets_hold_the_level_and_keep_their_power(set_size, fwer):
    data, case, sets = simulate_matched_sets(80, set_size, 0.0, 300)
    data[(np.random.default_rng(1).random(data.shape) < 0.2) & ~case[:, None]] = np.nan
    table = gpudep.screen_features(data, case, given=sets, fwer=fwer, **DRAWS)
    assert_holds_level(table.pvalue, least=0.6)
    data, case, sets = simulate_matched_sets(80, set_size, 0.35, 20)
    table = gpudep.screen_features(data, case, given=sets, fwer=fwer, **DRAWS)
    assert (table.pvalue <= 0.05).mean() > 0.9


def test_shared_permutations_equal_cmh_of_the_permuted_complete_rows():
    data, case, sets = simulate_matched_sets(30, 3, 0.1, 3)
    data[np.random.default_rng(1).random(data.shape) < 0.2] = np.nan
    options = DRAWS | {"n_resamples": 40}
    table = gpudep.screen_features(data, case, given=sets, fwer=True, **options).sort_index()
    design = make_design((~case).astype(int), 2, sets)  # Levels are numbered as they appear.
    orders = [
        design.order,
        *CPU.draw_permutations(design, int(derive_key(0, "shuffles")), range(40)).order,
    ]

    def compute_cmh(column, order):
        rows, shuffled = design.order[~np.isnan(column[design.order])], column[order]
        arguments = shuffled[~np.isnan(shuffled)], case[rows]
        return gpudep.cmh_test(*arguments, given=sets[rows], method="asymptotic").statistic

    values = np.array([[compute_cmh(column, order) for order in orders] for column in data.T])
    thresholds = values[:, :1] - 1e-9
    assert list(table.pvalue) == list((values >= thresholds).mean(axis=1))
    # All have one degree of freedom, so their scores rank as their statistics do.
    exceedances = (values[:, 1:].max(axis=0) >= thresholds).sum(axis=1)
    assert list(table.pvalue_fwer) == list((1 + exceedances) / 41)


def test_statistic_is_selected_per_table():
    matched = np.tile(np.eye(2, dtype=int), (8, 1, 1))
    stack = np.array([matched, 4 * matched + 3, 0 * matched])
    result = gpudep.table_test(stack, stratified=True, **DRAWS)
    expected = [gpudep.table_test(table, stratified=True, **DRAWS).pvalue for table in stack]
    np.testing.assert_array_equal(result.pvalue, expected)
    assert ["CMH" in note for note in result.note] == [True, False, False]


@pytest.mark.parametrize(
    "options", [{"measure": "chi2"}, {"measure": "u_dcor_sqr"}, {"combine": "max"}], ids=str
)
def test_another_statistic_is_not_testable_in_pairs(options):
    data, case, pairs = simulate_matched_sets(50, 2, 0.4)
    result = gpudep.independence_test(data[:, 0], case, given=pairs, **options)
    assert np.isnan(result.pvalue)
    assert result.method == "not testable"
    table = gpudep.screen_features(data, case, given=pairs, fwer=True, **options)
    assert table[["pvalue", "pvalue_fwer"]].isna().all(axis=None)
    assert table.note[0].startswith("not testable")


@pytest.mark.parametrize("measure", MEASURES)
def test_a_table_is_not_testable_exactly_if_all_draws_agree(measure):
    tables = np.array(list(product(range(3), repeat=6))).reshape(-1, 1, 3, 2)
    batch = Tables(make_cells(tables), Measure.from_name(measure))
    tests = np.flatnonzero(~np.isnan(batch.threshold[0]))
    is_constant = np.ptp(batch.sample_statistics(CPU, tests, range(500))[0], axis=1) < 1e-7
    result = gpudep.table_test(tables[tests, 0], measure=measure, **DRAWS)
    assert 0 < is_constant.sum() < len(tests)
    assert list(np.isnan(result.pvalue)) == list(is_constant)


def test_one_discordant_pair_and_identifiers_are_not_testable():
    sets, position = np.divmod(np.arange(1400), 2)
    data = {"single": np.arange(1400) == 0, "name": np.arange(1400)}
    for fwer in (False, True):
        table = gpudep.screen_features(data, position, given=sets, fwer=fwer, **DRAWS)
        assert table.note.str.startswith("not testable").all()
        assert table.pvalue.isna().all()


def test_rows_alone_in_their_strata_are_reported():
    rng = np.random.default_rng(0)
    covariates, (x, y) = rng.integers(0, 3, (400, 7)), rng.integers(0, 2, (2, 400))
    counts = np.unique(covariates, axis=0, return_counts=True)[1]
    result = gpudep.independence_test(x, y, given=covariates, **DRAWS)
    assert f"{np.sum(counts == 1)} of 400 rows are alone in their strata" in result.note


def test_min_statistic_is_rejected_in_small_strata():
    data, _, pairs = simulate_matched_sets(20, 2, 0.0, 3)
    with pytest.raises(gpudep.InputError, match="Use max_pvalue"):
        gpudep.screen_pairs(data, given=pairs, min_statistic=0.1)


@pytest.mark.parametrize(("level_count", "group_count"), [(2, 2), (3, 2), (2, 3), (4, 2)])
def test_a_screen_of_matched_sets_equals_its_single_tests(level_count, group_count):
    rng = np.random.default_rng(level_count)
    given = np.repeat(np.arange(31), [3] * 30 + [12])
    target = np.minimum(np.arange(len(given)) % 3, group_count - 1)
    data = rng.integers(level_count, size=(len(given), 4)).astype(float)
    data[:60, 0] = np.minimum(target[:60], level_count - 1)
    data[:level_count, 1:] = np.arange(level_count)[:, None]  # Both number the levels alike.
    data[7::7, 1] = np.nan
    data[:, 3] = given % 2
    for method in ["permutation", "exact"]:
        options = {"given": given, "method": method, "n_resamples": 500, "rng": 0}
        table = gpudep.screen_features(data, target, **options)
        assert np.isnan(table.pvalue[3])
        for feature in range(3):
            expected = gpudep.cmh_test(data[:, feature], target, **options)
            assert table.statistic[feature] == pytest.approx(expected.statistic, rel=1e-10)
            assert table.pvalue[feature] == pytest.approx(expected.pvalue, rel=1e-9, abs=0)
