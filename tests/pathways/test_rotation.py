"""Small and paired experiments."""

from functools import partial

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import gpudep
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import (
    screen_disjoint_sets,
    simulate_correlated,
    simulate_counts,
    to_frame,
)

screen = partial(gpudep.screen_pathways, rng=0)


@pytest.mark.parametrize("shift", [0.0, 3.0, 30.0])
@pytest.mark.parametrize("size", [2, 3, 6])
def test_one_gene_has_the_pvalue_of_the_t_test(size, shift):
    groups = np.repeat([0, 1], size)
    values = to_frame(np.random.default_rng(0).normal(size=(2 * size, 2)) + shift * groups[:, None])
    sides = values["G0"][groups == 1], values["G0"][groups == 0]
    for subject, test in [(None, stats.ttest_ind), (np.tile(range(size), 2), stats.ttest_rel)]:
        row = screen(values, groups, {"one": ["G0"]}, subject=subject).iloc[0]
        expected = pytest.approx(max(test(*sides).pvalue, 1e-12), rel=1e-6, abs=1e-13)
        assert row[["pvalue", "pvalue_mean", "pvalue_direction"]].tolist() == [expected] * 3
        assert row["method"] == "rotation"
        assert row["effect"] == pytest.approx(sides[0].mean() - sides[1].mean())


def test_mean_equals_random_rotations():
    rng = np.random.default_rng(1)
    groups = np.repeat([0, 1], 4)
    values = rng.normal(size=(8, 5)) * [1, 1, 2, 3, 1] + groups[:, None]
    row = screen(values, groups, {"all": range(5)}, scale="none").iloc[0]
    directions = np.vstack([groups, rng.normal(size=(200_000, 8))])
    directions -= directions.mean(axis=1, keepdims=True)
    squares = ((directions @ values) ** 2).sum(axis=1) / (directions**2).sum(axis=1)
    assert row["pvalue_mean"] == pytest.approx(np.mean(squares >= squares[0]), abs=0.004)


@pytest.mark.parametrize("sizes", [(3, 3), (3, 6), (2, 6), (3, 3, 3), (7, 7)])
@pytest.mark.parametrize("deviation", [1, 2])
def test_level_if_the_first_group_varies_more(sizes, deviation):
    groups = np.repeat(range(len(sizes)), sizes)
    values = simulate_correlated(np.random.default_rng(2), len(groups), 16_000, 0.3)
    values[groups == 0] *= deviation
    gene_sets = dict(enumerate(values.columns.to_numpy().reshape(-1, 20)))
    table = screen(values, groups, gene_sets, n_resamples=999)
    for column in ["pvalue_mean", "pvalue_direction"] + ["pvalue"] * (deviation == 1):
        assert (table[column] <= 0.05).mean() < 0.075
    assert table["pvalue_edges"].notna().all() == (sizes == (7, 7))


def test_three_against_three_counts_reach_significance():
    groups = np.repeat(["control", "treated"], 3)
    fold_changes = np.where(np.outer(groups == "treated", np.arange(6000) < 20), 8, 1)
    counts = simulate_counts(np.random.default_rng(3), [1, 2, 1, 3, 1, 2], 6000, fold_changes)
    pvalues = screen_disjoint_sets(counts, groups, 6000, method="auto")
    assert pvalues[0] < 0.05 / len(pvalues)
    assert_level(pvalues[1:], least=0.4)


def test_exact_fit_of_discrete_values_is_not_significant():
    values = to_frame(np.array([[0, 0, 0, 1, 1, 1], [0, 1, 1, 0, 2, 1]]).T)
    assert screen(values, list("aaabbb"), {"fit": ["G0"]})["pvalue"].item() == pytest.approx(0.1)


def test_small_contrasts_are_rotated_and_resume(study, tmp_path):
    rows = np.arange(60) % 20 < 5
    run = partial(screen, study.expression[rows], *study[1:], contrasts="adjacent")
    table = run(checkpoint=tmp_path / "counts")
    assert table.attrs["rotated"] == ["I_vs_II", "II_vs_III"]
    assert table.loc["shifted", "pvalue_II_vs_III"] < 1 / 126
    with gpudep.options(threads=3, memory=2**16):
        assert_frame_equal(run(), table, check_exact=True)
    assert_frame_equal(run(checkpoint=tmp_path / "counts"), table, check_exact=True)


@pytest.mark.parametrize(
    ("sizes", "note"), [((1, 5), "it cannot reach significance"), ((2, 8), "unless 3 or more")]
)
def test_design_that_cannot_reach_significance_says_so(study, sizes, note):
    table = screen(study.expression[: sum(sizes)], np.repeat([0, 1], sizes), study.gene_sets)
    assert note in " ".join(table.attrs["notes"])
    assert "rotation" not in set(table["method"])


def test_incomplete_pairs_are_left_out_and_counted(study):
    values = study.expression[:15]
    groups = np.array([0, 1] * 6 + [0, 1, 1])
    subjects = np.array([*np.arange(12) // 2, 6, 7, 8])
    table = screen(values, groups, study.gene_sets, subject=subjects)
    complete = screen(values[:12], groups[:12], study.gene_sets, subject=subjects[:12])
    assert_frame_equal(table, complete)
    assert (table.attrs["n_incomplete_pairs"], table.attrs["n_omitted"]) == (3, 3)
