import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep.edge_count.sets import make_sets
from gpudep.pathways.clusters import _assign_greedily
from tests.pathways.simulation import to_frame

GROUPS = np.repeat([0, 1], 40)
SIGNAL_SIZE = 40


def simulate_overlapping_sets(kind, signal_count):
    """Set "i-0" is the i-th signal. Each set "i-j" has some of its genes among null genes."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(len(GROUPS), 1500))
    sets = {}
    for signal in range(signal_count):
        genes = np.arange(SIGNAL_SIZE) + signal * SIGNAL_SIZE
        block = np.ix_(GROUPS == 1, genes)
        signs = rng.choice([-1, 1], SIGNAL_SIZE)
        values[block] = {
            "shift": values[block] + 1,
            "mixed signs": values[block] + signs,
            "scale": values[block] * 3,
            "rewiring": 0.4 * values[block] + 0.92 * rng.normal(size=(40, 1)) * signs,
        }[kind]
        sets[f"{signal}-0"] = genes
        for index in range(1, 50 // signal_count):
            null_genes = rng.choice(np.arange(200, 1500), rng.integers(5, 40), replace=False)
            sets[f"{signal}-{index}"] = [*rng.choice(genes, rng.integers(12, 30)), *null_genes]
    return to_frame(values), {name: [f"G{g}" for g in genes] for name, genes in sets.items()}


def run_screen(expression, gene_sets, outcome=GROUPS, **options):
    options = {"method": "sequential", "n_resamples": 999, "rng": 0} | options
    return gpudep.screen_pathways(expression, outcome, gene_sets, **options)


@pytest.mark.parametrize("signal_count", [1, 3])
@pytest.mark.parametrize("kind", ["shift", "mixed signs", "scale", "rewiring"])
def test_each_signal_is_one_cluster_that_its_set_represents(kind, signal_count):
    table = run_screen(*simulate_overlapping_sets(kind, signal_count))
    hits = table[table["pvalue_fdr"] <= 0.05]
    assert len(hits) >= 40
    representatives = hits[hits["is_representative"]]
    assert sorted(representatives.index) == [f"{signal}-0" for signal in range(signal_count)]
    expected = representatives.loc[hits.index.str[0] + "-0", "cluster"]
    assert hits["cluster"].tolist() == expected.tolist()
    assert hits["cluster"].unique().tolist() == list(range(1, signal_count + 1))


@pytest.mark.parametrize(
    "options",
    [
        {"statistic": "within"},
        {"covariates": np.sin(np.arange(80))},
        {"outcome": GROUPS + np.arange(80) % 7 / 20},
        {"outcome": 1.5 + GROUPS + np.arange(80) % 7 / 20, "event": np.arange(80) % 9 > 0},
    ],
    ids=["within", "covariate", "numeric", "survival"],
)
def test_other_designs_separate_two_signals(options):
    table = run_screen(*simulate_overlapping_sets("shift", 2), **options)
    assert sorted(table.index[table["is_representative"]]) == ["0-0", "1-0"]


def test_shared_null_genes_do_not_merge_sets():
    expression, _ = simulate_overlapping_sets("shift", 2)
    genes = expression.columns
    sets = {"first": [*genes[:10], *genes[200:260]], "second": [*genes[40:50], *genes[200:260]]}
    sets |= {"null": genes[300:320], "absent": ["nowhere"]}
    table = run_screen(expression, sets).loc[list(sets)]
    assert sorted(table["cluster"][:2]) == [1, 2]
    assert table["cluster"][2:].tolist() == [0, 0]
    assert table["is_representative"].tolist() == [True, True, False, False]


def test_a_screen_without_hits_has_no_clusters():
    expression, _ = simulate_overlapping_sets("shift", 1)
    table = run_screen(expression, {"null": expression.columns[300:320]})
    assert table[["cluster", "is_representative"]].to_numpy().tolist() == [[0, False]]


def test_greedy_assignment_equals_the_reference():
    rng = np.random.default_rng(0)
    members = [rng.choice(150, rng.integers(1, 12), replace=False) for _ in range(120)]
    weights = [pd.Series(rng.exponential(size=len(genes)) - 0.2, genes) for genes in members]
    order = rng.permutation(len(members))
    expected = np.arange(len(members))
    representatives = []
    for index in order:
        series = weights[index]
        total = max(series.sum(), 0)
        shared = {r: series[series.index.isin(members[r])].sum() for r in sorted(representatives)}
        covered = series[series.index.isin([g for r in representatives for g in members[r]])].sum()
        if covered > 0.5 * total and max(shared.values()) > 0.4 * total:
            expected[index] = max(shared, key=shared.get)
        else:
            representatives.append(index)
    assert 10 < len(representatives) < 100
    sets = make_sets(np.array(list(map(len, members))), np.concatenate(members))
    np.testing.assert_array_equal(_assign_greedily(sets, np.concatenate(weights), order), expected)
