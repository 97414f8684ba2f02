import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpudep import InputError, rank_correlation
from gpudep.networks.correlation import MEASURES, compute_scores
from gpudep.networks.evidence.gaussian import GaussianEvidence
from gpudep.networks.evidence.interface import NONE, Criterion


def build_evidence(values, measure="pearson"):
    return GaussianEvidence(
        compute_scores(np.array(values, float), measure), measure, Criterion(0.05)
    )


def compute_by_regression(values, a, b, *given):
    rows = values[[a, b, *given]]
    rows = rows[:, ~np.isnan(rows).any(axis=0)]
    design = np.column_stack([np.ones(rows.shape[1]), *rows[2:]])
    residuals = rows[:2].T - design @ np.linalg.lstsq(design, rows[:2].T)[0]
    partial = np.corrcoef(residuals.T)[0, 1]
    z = np.arctanh(abs(partial)) * np.sqrt(rows.shape[1] - len(given) - 3)
    return partial, 2 * stats.norm.sf(z), rows.shape[1]


def test_rank_correlation_matches_r(reference):
    table, expected = reference("network_copula")
    matrix = rank_correlation(table)
    assert list(matrix.index) == list(matrix.columns) == list(table.columns)
    assert_allclose(matrix, expected["rank_correlation"], atol=1e-14)


def test_rank_tests_match_pcalg(reference):
    table, expected = reference("network_copula")
    tested = build_evidence(table.T, "spearman")
    for case in expected["rank_ci_tests"]:
        test = table.columns.get_indexer([case["x"], case["y"], *case["given"]])
        outcome = tested.get_outcomes(test[None])
        assert_allclose(outcome.statistic, case["partial_correlation"], rtol=1e-10)
        assert_allclose(outcome.pvalue, case["p"], rtol=1e-9)


@pytest.mark.parametrize("missing_values", [0, 0.2])
def test_rank_correlation_with_ties_missing_values_and_constants(missing_values):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(5, size=(60, 4)) + rng.integers(3, size=(60, 1)))
    table = table.mask(rng.random(table.shape) < missing_values).assign(constant=0.1)
    matrix = rank_correlation(table)
    for b in (1, 2, 3):
        spearman = stats.spearmanr(table[0], table[b], nan_policy="omit").statistic
        assert_allclose(matrix.loc[0, b], 2 * np.sin(np.pi * spearman / 6))
    assert matrix.loc[0, 0] == 1
    assert matrix["constant"].isna().all()


def test_rank_correlation_names_text_columns():
    with pytest.raises(InputError, match="'b'"):
        rank_correlation({"a": [1.5, 2, 3], "b": ["x", "y", "z"]})


@pytest.mark.parametrize("missing_values", [0, 0.1])
def test_partial_correlations_match_regression_on_complete_rows(missing_values):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(7, 7)) @ rng.normal(size=(7, 90))
    values[:4][rng.random((4, 90)) < missing_values] = np.nan
    tests = np.array([rng.permutation(7)[:6] for _ in range(50)])
    tests[:, 2:][rng.random((50, 4)) < 0.5] = NONE
    expected = [compute_by_regression(values, *test[test != NONE]) for test in tests]
    assert_allclose(
        np.transpose(build_evidence(values).get_outcomes(tests)[1:]), expected, rtol=1e-7
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    values = np.random.default_rng(2).normal(size=(3, 50))
    test = np.array([[0, 1, 2]])
    assert_allclose(
        build_evidence(values * scale).get_outcomes(test), build_evidence(values).get_outcomes(test)
    )


def test_a_redundant_given_variable_changes_nothing():
    values = np.random.default_rng(3).normal(size=(5, 80))
    values[4] = values[2] - 3 * values[3]
    outcomes = build_evidence(values).get_outcomes(np.array([[0, 1, 2, 3, 4], [0, 1, 2, 3, NONE]]))
    assert_allclose(*np.transpose(outcomes))


def test_a_test_that_the_data_cannot_decide_separates_nothing():
    values = np.random.default_rng(4).normal(size=(5, 80))
    values[0] = values[2] + values[3]
    values[4, 3:] = np.nan
    tests = np.array([[0, 1, 2, 3], [1, 2, 4, NONE]])
    assert np.isposinf(build_evidence(values).get_strength(tests)).all()
    assert np.isnan(build_evidence(values).get_outcomes(tests).pvalue).all()


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("missing_values", [0, 0.2])
def test_null_calibration(measure, missing_values):
    rng = np.random.default_rng(5)
    common = rng.normal(size=(600, 1, 300))
    values = (common + [[0.7], [0.7], [0]] * rng.normal(size=(600, 3, 300))).reshape(-1, 300)
    values[rng.random(values.shape) < missing_values] = np.nan
    pvalues = build_evidence(values, measure).get_outcomes(np.arange(1800).reshape(-1, 3)).pvalue
    # Rank PC's own test is known to run a little above its level.
    assert 0.025 < np.mean(pvalues <= 0.05) < (0.11 if measure == "spearman" else 0.08)
