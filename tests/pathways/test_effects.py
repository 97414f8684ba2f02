"""Effects, leading genes and the competitive test."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import gpudep
from tests.edge_count.test_groups import assert_level
from tests.pathways.simulation import simulate_correlated

screen = partial(gpudep.screen_pathways, rng=0)


def test_effects_compare_later_groups_with_the_first(study):
    table = screen(*study[:2], {"raised": ["G0", "G1", "G2", "G3"]}, contrasts="all")
    row = table.iloc[0]
    assert row["direction"].startswith("III > ")
    assert row[["effect", "effect_II_vs_III"]].tolist() == pytest.approx([2, 2], abs=0.35)
    assert abs(row["effect_I_vs_II"]) < 0.35
    row = screen(-study.expression, *study[1:], contrasts="rest").loc["shifted"]
    assert (row["direction_III_vs_rest"], row["direction_I_vs_rest"]) == ("down", "up")


def test_leading_genes_are_those_that_carry_the_signal():
    groups = np.repeat(["normal", "tumour"], 30)
    values = simulate_correlated(np.random.default_rng(0), 60, 100, 0)
    values.iloc[30:, :18] += 1.5
    values.iloc[30:, 18:22] -= 3
    row = screen(values, groups, {"set": values.columns[:60]}).iloc[0]
    listed = row["leading_genes"].split(", ")
    expected = {f"G{gene} ({'+' if gene < 18 else '-'})" for gene in range(22)}
    assert expected <= set(listed)
    assert len(listed) <= 26
    assert (row["direction"], listed[0][-3:]) == ("up", "(+)")
    scores = gpudep.explain_pathway(values, groups, values.columns[:60])
    assert set(scores.index[scores["is_leading"]]) == {entry.split()[0] for entry in listed}


@pytest.mark.parametrize("case", ["groups", "covariate", "rotation", "widespread"])
def test_competitive_pvalue_is_calibrated_for_correlated_sets(case):
    rng = np.random.default_rng(1)
    n = 6 if case == "rotation" else 40
    groups = np.arange(n) % 2
    values = simulate_correlated(rng, n, 8000, 0.5)
    options = {"n_resamples": 1999}
    if case == "covariate":
        options["covariates"] = rng.normal(size=n) + groups
        values += np.outer(options["covariates"], rng.normal(size=8000))
    if case == "widespread":
        values += np.outer(groups, rng.normal(size=8000) * (rng.random(8000) < 0.2))
    values.iloc[:, :20] += 4 * np.outer(groups, rng.choice([-1, 1], 20))
    gene_sets = dict(enumerate(values.columns.to_numpy().reshape(-1, 20)))
    table = screen(values, groups, gene_sets, **options).sort_index()
    pvalues = table["pvalue_competitive"]
    assert pvalues[0] < 0.01
    assert_level(pvalues[1:], least=0 if case == "widespread" else 0.5)
    np.testing.assert_allclose(
        table["competitive_z"][pvalues < 1], stats.norm.isf(pvalues[pvalues < 1])
    )
