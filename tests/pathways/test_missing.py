import numpy as np
import pytest
from pandas.testing import assert_series_equal

import gpudep
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import screen_disjoint_sets, simulate_correlated

GENE_COUNT = 4000


def simulate_missing(pattern, correlation, sizes=(40, 40)):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], sizes)
    values = simulate_correlated(rng, len(groups), GENE_COUNT, correlation)
    is_second = groups[:, None] == 1
    is_degraded = (np.arange(len(groups)) % 3 == 0)[:, None]
    rates = {
        "by group": np.where(is_second, 0.15, 0.05),
        "by gene": 0.3 * (is_second == (np.arange(GENE_COUNT) // 20 % 2 == 0)),
        "by sample": np.where(is_second, 0.45 * is_degraded, 0.15),
        "by value": 0.3 * (values < -0.5),
    }[pattern]
    return values.mask(rng.random(values.shape) < rates), groups


@pytest.mark.parametrize(
    ("pattern", "correlation", "sizes"),
    [
        ("by group", 0, (40, 40)),
        ("by group", 0.7, (40, 40)),
        ("by group", 0.7, (60, 12)),
        ("by gene", 0.7, (40, 40)),
        ("by sample", 0.7, (40, 40)),
        ("by value", 0.7, (40, 40)),
    ],
)
def test_level_when_missingness_depends_on_group(pattern, correlation, sizes):
    values, groups = simulate_missing(pattern, correlation, sizes)
    assert_level(screen_disjoint_sets(values, groups, GENE_COUNT), least=0.3)


def test_median_imputation_would_reject_null_sets():
    values, groups = simulate_missing("by group", 0)
    assert (
        screen_disjoint_sets(values.fillna(values.median()), groups, 2000) <= 0.05
    ).mean() > 0.12


def test_power_with_missing_values():
    values, groups = simulate_missing("by group", 0.3)
    pvalues = screen_disjoint_sets(values.add(0.7 * groups, axis=0), groups, 1000)
    assert (pvalues <= 0.05).mean() > 0.9


@pytest.mark.parametrize("missing", ["draw", "median"])
def test_prepared_and_incomplete_tables_agree(missing):
    values, groups = simulate_missing("by group", 0.7)
    values = values.iloc[:, :100]
    prepared = gpudep.prepare_expression(values, missing=missing)
    assert prepared.notna().all(axis=None)
    expected = screen_disjoint_sets(values, groups, 100)
    for table in (prepared, prepared.reset_index(drop=True), prepared.iloc[:, ::-1]):
        assert_series_equal(screen_disjoint_sets(table, groups, 100), expected)
    batches = np.arange(80) % 2
    matched = [gpudep.remove_batch_effects(table, batches) for table in (prepared, values)]
    assert matched[0].notna().all(axis=None)
    assert_series_equal(*(screen_disjoint_sets(table, groups, 100) for table in matched))


def test_explained_means_use_measured_values_only():
    values, groups = simulate_missing("by gene", 0)
    scores = gpudep.explain_pathway(values, groups, ["G0", "G1"])
    np.testing.assert_allclose(scores["mean_1"], values.loc[groups == 1, scores.index].mean())
