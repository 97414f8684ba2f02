from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpudep

DRAWS = {"method": "permutation", "n_resamples": 1999, "rng": 0}
SETS = "--gene-sets sets.gmt --method permutation --permutations 1999"
STUDY = f"--samples samples.csv --group stage {SETS}"


@pytest.fixture
def matrix(run):
    return pd.read_csv("expression.tsv", sep="\t", index_col=0)


@pytest.fixture
def samples(run):
    return pd.read_csv("samples.csv", index_col=0)


def assert_is_screen_of(result, expression, groups, **options):
    sets = gpudep.read_gene_sets("sets.gmt")
    expected = gpudep.screen_pathways(expression, groups, sets, **DRAWS, **options)
    columns = ["statistic", "r2", *expected.filter(regex="^pvalue(?!_error)")]
    pd.testing.assert_frame_equal(result.table.set_index("gene_set")[columns], expected[columns])


def test_options_are_passed_to_screen_pathways(run, matrix, samples):
    result = run(f"pathways expression.tsv {STUDY} -k 2 --scale rank --contrasts adjacent")
    assert_is_screen_of(result, matrix.T, samples.stage, k=2, scale="rank", contrasts="adjacent")


def test_samples_are_matched_by_name_in_either_orientation(run, matrix, samples):
    matrix.T.to_csv("turned.csv")
    samples.iloc[:4:-1].rename(index=str.lower).to_csv("samples.csv")
    result = run(f"pathways turned.csv {STUDY}")
    assert_is_screen_of(result, matrix.T[5:], samples.stage[5:])
    assert "Matched 85 of 90 samples" in result.err


def test_groups_may_come_from_the_matrix_or_a_cls_file(run, matrix, samples):
    samples.join(matrix.T).to_csv("whole.csv")
    Path("stage.cls").write_text(f"90 3 1\n# I II III\n{' '.join(samples.stage)}\n")
    for source in ["whole.csv --group stage", "expression.tsv --samples stage.cls"]:
        assert_is_screen_of(run(f"pathways {source} {SETS}"), matrix.T, samples.stage)


def test_layers_are_mapped_and_logged_independently(run, matrix, samples):
    other = matrix.iloc[:, ::-1].set_axis(matrix.columns, axis=1)
    other.rename(index="probe_{}".format).to_csv("probes.csv")
    pd.DataFrame({"probe": "probe_" + matrix.index, "symbol": matrix.index}).to_csv(
        "map.csv", index=False
    )
    result = run(f"pathways a=expression.tsv b=probes.csv {STUDY} --gene-map map.csv --log-layer b")
    assert_is_screen_of(result, {"a": matrix.T, "b": np.log2(1 + other.T)}, samples.stage)


def test_batches_are_matched_and_become_strata(run, matrix, samples):
    samples.assign(plate=np.arange(90) % 2).to_csv("samples.csv")
    result = run(f"pathways expression.tsv {STUDY} --batch plate")
    assert_is_screen_of(
        result, gpudep.remove_batch_effects(matrix.T, np.arange(90) % 2), samples.stage
    )
    assert "permuted within batches" in result.err


def test_groups_are_merged_and_ordered(run, samples):
    samples.assign(stage=samples.stage + ["A", "C1"] * 45).to_csv("samples.csv")
    rules = "--merge stages,I=early,II=early --order III,early"
    assert "III (30), early (60)" in run(f"pathways expression.tsv {STUDY} {rules}").err


def test_the_genes_of_a_set_are_explained(run):
    line = f"pathways expression.tsv {STUDY} --explain rises_with_stage"
    genes = run(line).table.iloc[:, 0]
    assert set(genes) == {f"GENE{number}" for number in range(1, 13)}
    assert run(f"{line} --top 1").out.splitlines()[2].split()[0] == genes[0]


def test_report_has_the_command_and_each_note_once_with_options(run, matrix):
    Path("raw").mkdir()
    (2**matrix).to_csv("raw/counts.csv")
    assert run(f"pathways raw/counts.csv {STUDY} --report page.html -q").status == 0
    page = Path("page.html").read_text("utf-8")
    assert f"gpudep pathways raw/counts.csv {STUDY}" in page
    assert "<li>counts.csv: 90 samples and 240 genes." in page
    assert page.count("look unlogged") == 1
    assert "prepare_expression" not in page


def test_counts_are_normalized_once_and_before_batch_matching(run, matrix, samples):
    counts = (2**matrix).round()
    counts.to_csv("counts.csv")
    samples.assign(plate=np.arange(90) % 2).to_csv("samples.csv")
    result = run(f"pathways counts.csv {STUDY} --log --batch plate")
    matched = gpudep.remove_batch_effects(counts.T, np.arange(90) % 2)
    assert_is_screen_of(result, matched, samples.stage)
    assert "use --normalize none" in result.err
    result = run(f"pathways counts.csv {STUDY} --normalize counts=none")
    assert_is_screen_of(result, counts.T, samples.stage, normalize="none")


@pytest.mark.parametrize("donors", [np.arange(90) // 3, np.arange(90) % 10])
def test_cells_need_subject_and_are_aggregated(run, matrix, samples, donors):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    counts = (2**matrix.T).round()
    cells = anndata.AnnData(counts, samples.assign(donor=donors).rename_axis(counts.index.name))
    cells.X = sparse.csr_matrix(cells.X.astype(np.float32))
    cells.write_h5ad("cells.h5ad")
    command = f"pathways cells.h5ad --group stage {SETS}"
    rejected = run(command)
    assert rejected.status == 2
    assert "--subject donor," in " ".join(rejected.err.split())
    assert_is_screen_of(run(f"{command} --subject donor"), counts, samples.stage, subject=donors)
    assert_is_screen_of(run(f"{command} --subject none"), counts, samples.stage)


def test_group_with_many_integers_needs_categorical_or_bin(run, samples):
    samples.assign(age=40 + np.arange(90) % 30).to_csv("samples.csv")
    command = f"pathways expression.tsv --samples samples.csv {SETS} --group"
    rejected = run(f"{command} age")
    assert rejected.status == 2
    assert "--categorical age" in " ".join(rejected.err.split())
    for options in ("age --categorical age", "age --bin age", "stage --given age"):
        assert run(f"{command} {options}").status == 0


@pytest.fixture
def clinical(samples):
    rng = np.random.default_rng(0)
    table = samples.assign(
        age=rng.integers(30, 80, 90),
        site=1 + np.arange(90) % 6,
        days=rng.integers(1, 900, 90),
        status=rng.choice(["dead", "alive", None], 90, p=[0.6, 0.35, 0.05]),
        ward=samples.stage,
    )
    table.to_csv("samples.csv")
    return table


def test_covariates_and_outcomes_are_passed_to_screen_pathways(run, matrix, clinical):
    command = f"pathways expression.tsv --samples samples.csv {SETS}"
    covariates = clinical[["site", "age"]]
    result = run(f"{command} --group stage --age age --covariate site --report report.html")
    typed = covariates.astype({"site": "category"})
    assert_is_screen_of(result, matrix.T, clinical.stage, covariates=typed)
    assert "by linear regression for site (6 levels), age (" in Path("report.html").read_text()
    result = run(f"{command} --outcome age --covariate site --numeric site")
    assert_is_screen_of(result, matrix.T, clinical.age, numeric=True, covariates=clinical.site)
    result = run(f"{command} --outcome days --event status=Dead --report report.html")
    event = clinical.status.map({"dead": 1, "alive": 0})
    assert_is_screen_of(result, matrix.T, clinical.days, event=event)
    assert "martingale residual" in Path("report.html").read_text()


def test_subjects_are_aggregated_with_their_outcome_and_covariates(run, matrix, clinical):
    donors = np.arange(90) // 3
    table = clinical.assign(donor=donors, days=7 * donors % 30, site=np.where(donors % 2, "a", "b"))
    table.to_csv("samples.csv")
    options = "--outcome days --covariate age,site --subject donor"
    result = run(f"pathways expression.tsv --samples samples.csv {SETS} {options}")
    design = {"numeric": True, "covariates": table[["age", "site"]], "subject": donors}
    assert_is_screen_of(result, matrix.T, table.days, **design)


def test_three_against_three_counts_use_rotation(run, matrix, samples):
    rows = samples.groupby("stage").head(3).iloc[:6]
    rows.to_csv("samples.csv")
    (2 ** matrix[rows.index]).round().to_csv("counts.csv")
    options = "--group stage --gene-sets sets.gmt --report report.html"
    result = run(f"pathways counts.csv --samples samples.csv {options}")
    assert set(result.table.method) == {"rotation"}
    assert "used rotation" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group stage --covariate ward", "is determined in part by 'ward'"),
        ("--group stage --covariate days,age --categorical days", "too many for 90 samples"),
        ("--outcome days --event status=lost", "marks no events"),
        ("--outcome days --event status", "COLUMN=VALUE"),
        ("--outcome status", "must hold numbers"),
        ("--outcome age --age age", "named twice"),
        ("--outcome age --group stage", "not both"),
        ("--outcome age --merge stages", "need groups"),
        ("--group age", "--outcome age"),
    ],
)
def test_invalid_design_is_rejected(run, clinical, options, message):
    result = run(f"pathways expression.tsv --samples samples.csv {SETS} {options}")
    assert result.status == 2
    assert message in " ".join(result.err.split())
