import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpudep
from tests.edge_count.test_groups import assert_level
from tests.reference_implementations import graphs as reference

PROBES = pd.DataFrame(
    {"a": [1.0, 2, 9], "b": [6.0, 6, np.nan], "c": [2.0, 1, 0], "d": [0, np.nan, 4]}
)
GENES = {"a": "X", "b": "X", "c": "X"}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("mean", [3, 3, 4.5]),
        ("median", [2, 2, 4.5]),
        ("max_mean", [6, 6, 6]),
        ("max_variance", [1, 2, 9]),
    ],
)
def test_a_genes_probes_collapse_by_the_rule(rule, expected):
    genes = gpudep.prepare_expression(PROBES, gene_map=GENES, collapse=rule, missing="median")
    assert genes.to_dict("list") == {"X": expected, "d": [0, 2, 4]}
    assert PROBES.isna().sum().sum() == 2


def test_islands_of_one_gene_are_averaged_after_logs():
    islands = pd.DataFrame({"P---Cluster1": [1, 3], "P---Cluster2": [7, 0]})
    assert gpudep.prepare_expression(islands, log=True).to_dict("list") == {"P": [2, 1]}


def test_missing_options_and_log_of_negative_values():
    assert_frame_equal(gpudep.prepare_expression(PROBES, missing="keep"), PROBES)
    with pytest.raises(gpudep.InputError, match="'b', 'd' have missing"):
        gpudep.prepare_expression(PROBES, missing="raise")
    with pytest.raises(gpudep.InputError, match="negative, as in 'c'"):
        gpudep.prepare_expression(PROBES - 1, log=True)


@pytest.mark.parametrize(
    "ordered",
    [
        ["I", "II", "III", "IV", "V", "IX", "X"],
        ["IA", "IB", "II", "IIIA", "IIIC1", "IIIC2", "IVB"],
        ["Stage 0", "Stage 2", "Stage 10"],
        ["stage i", "Stage IIa", "STAGE IV", "Stage IX"],
        ["-1", "0.5", "2", "10", "unknown"],
        ["B", "B1", "B2", "T", "T1"],
        ["high", "Low", "medium"],
    ],
)
def test_labels_sort_as_people_expect(ordered):
    assert gpudep.prepare_groups(ordered[::-1]).cat.categories.tolist() == ordered


def test_groups_are_merged_ordered_and_limited():
    labels = [
        "Stage IIIA",
        "Stage IIIC1",
        "Stage IV",
        "Stage ivb",
        "Stage I",
        "pT2a",
        "Mixed",
        None,
    ]
    merged = gpudep.prepare_groups(labels, merge="stages")
    assert merged[:7].tolist() == ["Stage III"] * 2 + ["Stage IV"] * 2 + ["Stage I", "pT2", "Mixed"]
    assert gpudep.prepare_groups(merged, min_size=2).notna().tolist() == [True] * 4 + [False] * 4

    early = gpudep.prepare_groups(
        [3.0, 1.0, 2.0], merge={1: "early", 2: "early"}, order=["early", 3]
    )
    assert (early.tolist(), early.cat.codes.tolist()) == (["3", "early", "early"], [1, 0, 0])
    assert gpudep.prepare_groups(early).cat.categories.tolist() == ["early", "3"]
    with pytest.raises(gpudep.InputError, match="lacks '2'"):
        gpudep.prepare_groups([1, 2], order=[1])


def test_batch_matching_is_equation_8_1(study):
    batches = pd.Series(np.arange(60) % 3, study.expression.index)
    values = study.expression.mul(1 + batches, axis=0).add(batches, axis=0).assign(flat=batches)
    values.iloc[0, 0] = np.nan
    matched = gpudep.remove_batch_effects(values, batches[::-1])
    for _, block in values.drop(columns="flat").groupby(batches):
        expected = (block - block.median()) * values.std()[
            block.columns
        ] / block.std() + values.median()[block.columns]
        np.testing.assert_allclose(matched.loc[block.index, block.columns], expected)
    assert (matched["flat"] == 1).all()


def test_batch_matching_keeps_the_level_when_groups_and_batches_are_confounded():
    rng, batches = np.random.default_rng(1), np.repeat(range(10), 6)
    groups = np.where(rng.random(60) < 0.1, 1 - batches % 2, batches % 2)
    values = rng.normal(size=(60, 6000)) + 2 * rng.normal(size=(10, 6000))[batches]
    matched = gpudep.remove_batch_effects(values, batches)
    gene_sets = dict(enumerate(np.arange(6000).reshape(300, 20)))
    for statistic in ("within", "omnibus"):
        table = gpudep.screen_pathways(matched, groups, gene_sets, statistic=statistic, rng=0)
        assert_level(table["pvalue"], least=0.6)


def test_scores_distinguish_kinds_of_change():
    rng, groups = np.random.default_rng(2), np.repeat(["a", "b"], 150)
    values = pd.DataFrame(rng.normal(size=(300, 8)), columns=list("mscdefgh"))
    values.loc[150:, "m"] += 1.5
    values.loc[150:, "s"] *= 3
    values.loc[150:, "d"] = values.loc[150:, "c"]
    scores = gpudep.explain_pathway(values.assign(flat=0.1), groups, [*values, "flat", "absent"])
    assert (scores.index[0], scores["highest_in"].iloc[0]) == ("m", "b")
    assert scores["eta2_spread"].idxmax() == "s"
    assert set(scores["correlation_change"].nlargest(2).index) == {"c", "d"}
    assert scores.loc["flat"].iloc[:3].tolist() == [0, 0, 0]
    eta2 = reference.compute_between_squares(values.to_numpy(), groups) / (299 * values.var())
    np.testing.assert_allclose(scores.loc[values.columns, "eta2_mean"], eta2)
    np.testing.assert_allclose(scores.loc[values.columns, "mean_b"], values[150:].mean())


@pytest.mark.parametrize("gene_map", [None, GENES])
def test_prepared_values_can_be_edited_without_touching_the_input(gene_map):
    probes = PROBES.copy()
    prepared = gpudep.prepare_expression(probes, gene_map=gene_map, missing="keep")
    prepared.iloc[0, 0] = -1
    assert_frame_equal(probes, PROBES)


def test_identifiers_are_rejected_as_groups():
    with pytest.raises(gpudep.InputError, match="group of its own"):
        gpudep.screen_pathways(PROBES, ["p", "q", "r"], {"set": list(PROBES)}, min_size=1)
