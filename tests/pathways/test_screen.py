import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import gpudep
from tests.edge_count.test_groups import assert_level
from tests.reference_implementations import graphs as reference

screen = partial(gpudep.screen_pathways, rng=0, method="permutation", n_resamples=999)


def simulate_noise(rng, samples, sets, size):
    """Sets that share no gene, so that one screen is many independent null tests."""
    genes = np.arange(sets * size).reshape(sets, size)
    return rng.normal(size=(samples, genes.size)), dict(enumerate(genes))


def test_hits_come_first_and_explain_themselves(study):
    table = gpudep.screen_pathways(*study, rng=0)
    assert set(table.index[:2]) == {"shifted", "wider"}
    assert (table["pvalue_fdr"] < 1e-3).tolist() == [True] * 2 + [False] * 4
    components = table[["pvalue_edges", "pvalue_spread", "pvalue_mean", "pvalue_direction"]]
    assert (
        components.loc["shifted", "pvalue_mean"] < 1e-9 < components.loc["shifted", "pvalue_spread"]
    )
    assert components.loc["wider"].idxmin() == "pvalue_spread"
    np.testing.assert_allclose(
        table["pvalue"], (4 * np.sort(components) / [1, 2, 3, 4]).min(axis=1)
    )
    np.testing.assert_allclose(table["pvalue_fdr"], stats.false_discovery_control(table["pvalue"]))
    top = table.loc["shifted", "top_genes"].split(", ")
    assert len(top) == 3
    assert set(top) < {f"G{i} (III)" for i in range(4)}
    assert table.attrs["groups"] == {"I": 20, "II": 20, "III": 20}


@pytest.mark.parametrize("scale", ["soft", "sd", "rank", "none"])
def test_a_row_is_the_single_test_of_its_scaled_genes(study, scale):
    values = study.expression * np.arange(1, 61) + 1000
    deviation = values.std()
    scaled = {
        "soft": values / (deviation + deviation.median()),
        "sd": values / deviation,
        "rank": values.rank(),
        "none": values,
    }[scale][study.gene_sets["null1"]]
    row = screen(values, *study[1:], scale=scale, statistic="within").loc["null1"]
    single = gpudep.edge_count_test(
        scaled, study.groups, rng=0, method="permutation", n_resamples=999
    )
    assert (row["statistic"], row["pvalue"]) == pytest.approx((single.statistic, single.pvalue))
    between = reference.compute_between_squares(scaled.to_numpy(), study.groups.to_numpy())
    assert row["r2"] == pytest.approx(between.sum() / (59 * scaled.var().sum()))


def test_competitive_z_is_standard_among_random_sets(study):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(60, 2000)) + np.outer(study.groups == "I", rng.normal(size=2000))
    for size in (20, 300):
        random_sets = {i: rng.choice(2000, size, replace=False) for i in range(300)}
        z = screen(values, study.groups, random_sets, n_resamples=499)
        assert abs(z["competitive_z"].mean()) < 0.25
        assert 0.7 < z["competitive_z"].std() < 1.15


def test_graph_statistic_has_competitive_pvalues_for_its_hits_only(study):
    table = screen(*study, statistic="within")
    is_hit = table["pvalue_fdr"] <= 0.05
    assert 0 < is_hit.sum() < len(table)
    assert table["pvalue_competitive"].notna().equals(is_hit)
    expected = screen(*study).loc[table.index[is_hit], "pvalue_competitive"]
    assert_series_equal(table.loc[is_hit, "pvalue_competitive"], expected)


@pytest.mark.filterwarnings("ignore:No permutation reached")
@pytest.mark.parametrize("options", [{}, {"statistic": "within"}, {"select": 0.3}])
def test_backends_agree(study, cuda, options):
    small = study.expression.iloc[::2], study.groups, dict(list(study.gene_sets.items())[1:4])
    options = {"n_resamples": 20, "k": 2, "method": "sequential", **options}
    on_cpu, on_gpu = (screen(*small, backend=name, **options) for name in ("cpu", cuda))
    assert_frame_equal(on_gpu, on_cpu, check_exact=True)
    assert on_gpu.attrs["backend"] == "cuda"


@pytest.mark.parametrize("options", [{}, {"select": 0.3}, {"contrasts": "rest"}])
def test_threads_memory_and_column_order_change_nothing(study, options):
    expected = screen(*study, method="auto", **options)
    with gpudep.options(threads=3, memory=2**17):
        assert_frame_equal(screen(*study, method="auto", **options), expected, check_exact=True)
    reordered = screen(study.expression.iloc[:, ::-1], *study[1:], method="auto", **options)
    assert_series_equal(reordered["pvalue"], expected["pvalue"], check_exact=True)


def test_a_raw_pvalue_does_not_depend_on_the_other_sets(study):
    together = gpudep.screen_pathways(*study, rng=0)["pvalue"]
    for name, genes in study.gene_sets.items():
        alone = gpudep.screen_pathways(*study[:2], {name: genes[::-1]}, rng=0)
        assert alone["pvalue"].item() == together[name]


def test_a_checkpoint_extends_a_screen_and_knows_its_data(study, tmp_path):
    run = partial(screen, contrasts="adjacent", checkpoint=tmp_path / "counts")
    run(*study, n_resamples=600)
    assert_frame_equal(run(*study), screen(*study, contrasts="adjacent"), check_exact=True)
    with pytest.raises(gpudep.InputError, match="expression"):
        run(study.expression + np.eye(60), *study[1:])


def test_memory_is_flat_in_the_permutations(study):
    peaks = []
    for draws in (10**4, 10**4, 10**6):
        tracemalloc.start()
        with gpudep.options(threads=1):
            screen(*study, statistic="within", n_resamples=draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


@pytest.mark.parametrize("options", [{}, {"statistic": "within"}, {"select": 0.1}])
def test_level_on_pure_noise(options):
    groups = np.repeat(range(4), [6, 8, 30, 12])
    values, gene_sets = simulate_noise(np.random.default_rng(2), len(groups), 300, 40)
    values[np.random.default_rng(3).random(values.shape) < 0.05] = np.nan
    table = screen(values, groups, gene_sets, method="sequential", n_resamples=10_000, **options)
    assert_level(table["pvalue"], least=0.6)


def test_filtering_once_would_reject_pure_noise():
    groups = np.repeat(range(4), 25)
    values, gene_sets = simulate_noise(np.random.default_rng(4), 100, 40, 258)
    passed = stats.f_oneway(*(values[groups == g] for g in range(4))).pvalue <= 0.1
    filtered = {name: genes[passed[genes]] for name, genes in gene_sets.items()}
    assert (screen(values, groups, filtered, statistic="within")["pvalue"] <= 0.05).mean() > 0.5

    aware = screen(values, groups, gene_sets, statistic="within", select=0.1, method="sequential")
    assert (aware["pvalue"] <= 0.05).mean() < 0.2
    kept = aware["kept"].sort_index().map(lambda names: sorted(map(int, names.split(", "))))
    assert kept.tolist() == [genes.tolist() for genes in filtered.values()]


def test_selection_redoes_filter_and_graph_for_every_arrangement():
    groups = np.array([0, 1, 0, 1, 0, 1, 1, 0])
    values = np.random.default_rng(5).normal(size=(8, 12)) + np.outer(groups, np.arange(12) < 3)

    def compute_statistic(labels):
        kept = stats.f_oneway(values[labels == 0], values[labels == 1]).pvalue <= 0.2
        if not kept.any():
            return -np.inf
        return reference.compute_statistic(
            "within", np.array(reference.build_kmst(values[:, kept], 2)), labels
        )

    options = {"k": 2, "statistic": "within", "scale": "none", "n_resamples": 20_000}
    row = screen(values, groups, {"all": range(12)}, select=0.2, **options).iloc[0]
    assert row["statistic"] == pytest.approx(compute_statistic(groups))
    expected = reference.compute_exact_pvalue(compute_statistic, groups)
    assert row["pvalue"] == pytest.approx(expected, abs=0.015)


def test_set_without_selected_variables_has_pvalue_one(study):
    row = screen(*study, select=1e-6).loc["null1"]
    assert (row["pvalue"], row["kept"], row["note"]) == (1, "", "no variable passed the filter")


@pytest.mark.parametrize(
    ("contrasts", "names"),
    [
        ("adjacent", ["I_vs_II", "II_vs_III"]),
        ("all", ["I_vs_II", "I_vs_III", "II_vs_III"]),
        ("rest", ["I_vs_rest", "II_vs_rest", "III_vs_rest"]),
    ],
)
def test_contrasts_are_adjusted_with_the_overall_test_as_one_family(study, contrasts, names):
    table = screen(*study, contrasts=contrasts)
    assert table.attrs["contrasts"] == names
    raw = table[["pvalue", *(f"pvalue_{name}" for name in names)]].to_numpy()
    adjusted = table[["pvalue_fdr", *(f"pvalue_fdr_{name}" for name in names)]].to_numpy()
    np.testing.assert_allclose(adjusted.ravel(), stats.false_discovery_control(raw.ravel()))


def test_contrast_equals_screen_of_its_samples(study):
    table = screen(*study, contrasts="adjacent")
    pair = screen(study.expression, study.groups[study.groups != "III"], study.gene_sets)
    assert table["pvalue_I_vs_II"].to_dict() == pair["pvalue"].to_dict()
    assert table.loc["shifted", "pvalue_II_vs_III"] < 0.01 < table.loc["shifted", "pvalue_I_vs_II"]


def test_layers_are_joined_by_sample_and_scaled_apart(study):
    copies = 1e6 * study.expression.iloc[5:, :30].sample(frac=1, random_state=0) ** 2
    table = screen({"rna": study.expression, "cn": copies}, *study[1:])
    joined = pd.concat([study.expression, copies.add_prefix("cn")], axis=1, join="inner")
    deviation = joined.std()
    joined /= deviation + deviation.groupby(joined.columns.str[0]).transform("median")
    both = {
        name: genes + [f"cn{gene}" for gene in genes] for name, genes in study.gene_sets.items()
    }
    expected = screen(joined, study.groups, both, scale="none")
    assert_series_equal(table["pvalue"].sort_index(), expected["pvalue"].sort_index())
    assert table.loc["shifted", "top_genes"].startswith("rna:G")
    assert "Left out 5 samples that some layer lacks." in table.attrs["notes"]


def test_what_is_filled_or_left_out_is_counted(study):
    values, groups = study.expression.copy(), study.groups.copy()
    values.iloc[[10, 30, 50], 0], values["G1"], groups.iloc[:2] = np.nan, np.nan, None
    batch = np.where(study.groups == "I", "late", "early")
    table = screen(values, groups, study.gene_sets, given=batch)
    counted = [table.attrs[name] for name in ("n_omitted", "n_filled", "n_fixed")]
    assert counted == [2, 3 + 58, 20]
    assert_frame_equal(table, screen(values.iloc[2:], groups, study.gene_sets, given=batch[2:]))


def test_sets_that_cannot_be_tested_keep_their_rows(study):
    values = study.expression.assign(FLAT=0.1)
    gene_sets = {
        "absent": ["X"],
        "flat": ["FLAT", "X"],
        "large": list(values),
        "fine": ["G1", "G2"],
    }
    table = screen(values, study.groups, gene_sets | {"empty": []}, max_size=50)
    assert table["pvalue"].notna().to_dict() == dict.fromkeys([*gene_sets, "empty"], False) | {
        "fine": True
    }
    assert table.loc["absent", "note"] == "none of its genes is in the data"
    assert table.loc["large", "note"] == "more than 50 genes matched"
    assert "nothing to test" in table.loc["flat", "note"]
    assert table.loc["flat", ["n_genes", "set_size"]].tolist() == [1, 2]


def test_names_match_across_case_and_shared_probes(study):
    names = {"G0": "g0", "G1": "G1 /// OTHER", "G2": "G2|ENSG01", "G3": "G3---Cluster1"}
    table = screen(study.expression.rename(columns=names), *study[1:])
    assert_series_equal(table["pvalue"], screen(*study)["pvalue"])
    assert "1 differ in letter case" in table.attrs["notes"][0]


def test_long_tables_and_other_containers_give_the_same_result(study):
    anndata = pytest.importorskip("anndata")
    long = pd.Series(study.gene_sets).explode().rename_axis("source").reset_index(name="target")
    table = screen(
        anndata.AnnData(study.expression), study.groups[::-1], long[["target", "source"]]
    )
    assert_frame_equal(table, screen(*study))


def test_notes_report_unlogged_data_and_widespread_differences(study):
    values = np.exp(study.expression.add(5 + 2 * (study.groups == "I"), axis=0))
    gene_sets = {i: values.columns[5 * i : 5 * i + 5] for i in range(12)}
    notes = " ".join(screen(values, study.groups, gene_sets).attrs["notes"])
    assert "look unlogged" in notes
    assert "Most sets differ" in notes
    assert not {"unlogged,", "Most"} & set(" ".join(screen(*study).attrs["notes"]).split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"expression": s.expression.T}, "Samples must be rows"),
        (lambda s: {"expression": s.expression.add_suffix("_at")}, "data has probe identifiers"),
        (lambda s: {"gene_sets": {"a": ["ENSG0001"]}}, "sets have Ensembl"),
        (lambda s: {"gene_sets": {"a": "G1"}}, "must be a list of genes"),
        (lambda s: {"gene_sets": "sets.gmt"}, "read_gene_sets"),
        (lambda s: {"gene_sets": {"a": []}}, "No gene of the sets"),
        (lambda s: {"expression": s.expression.assign(G3=np.inf)}, "'G3' has an infinite"),
        (lambda s: {"expression": s.expression.assign(G3="low")}, "'low' in row 's0'"),
        (lambda s: {"groups": ["I"] * 60}, "needs two groups"),
        (lambda s: {"groups": ["I", "II"]}, "60 rows but groups has 2"),
        (lambda s: {"groups": s.expression["G0"], "numeric": False}, "looks continuous"),
        (lambda s: {"given": s.groups}, "single group"),
        (lambda s: {"min_size": 11}, "limits on size"),
        (lambda s: {"select": 10}, "select is a p-value"),
        (
            lambda s: {"select": 0.1, "statistic": "within", "method": "asymptotic"},
            "does not support",
        ),
    ],
)
def test_invalid_input_raises(study, change, message):
    with pytest.raises(gpudep.InputError, match=message):
        screen(**study._asdict() | change(study))
