import pandas as pd
import pytest

from gpudep import DataWarning, InputError, read_expression, read_table
from gpudep.io.samples import match_samples


def make_matrix(*samples):
    return pd.DataFrame({"position": range(len(samples))}, index=samples)


def match_pairs(samples, identifiers, **options):
    """Return each matched sample's positions in the matrix and in the table."""
    table = pd.DataFrame({"row": range(len(identifiers)), "id": identifiers})
    matched, table = match_samples(make_matrix(*samples), table, **options)
    assert matched.index.equals(table.index)
    return list(zip(matched["position"], table["row"], strict=True))


def test_identifiers_match_after_normalization(notes):
    samples = ["TCGA-04-1331", "X786.0", "s3", "0050", "lost"]
    assert match_pairs(samples, ["S3", "other", "786-0", "TCGA.04.1331", 50]) == [
        (0, 3),
        (1, 2),
        (2, 0),
        (3, 4),
    ]
    assert "Matched 4 of 5 samples of the matrix by column 'id'" in notes.text
    assert "Left out 'lost'" in notes.text


def test_exact_matches_take_precedence():
    assert match_pairs(["a-1", "A.1", "a1"], ["A.1", "a-1"]) == [(0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("samples", "identifiers", "message"),
    [
        (["a-1", "A.1"], ["a_1"], "'a-1' cannot be matched"),
        (["a", "b"], ["a", "b", "a"], "'a' cannot be matched"),
        (["a", "b"], ["P1", "P2", "P2"], "matrix has 'a', 'b'; the table has 'P1', 'P2'"),
        (["0", "1"], ["1", "0"], "pair them differently.*id_column"),
        (["TCGA-04-1331-01A"], ["TCGA-04-1331"], "tcga_patients=True"),
    ],
)
def test_ambiguous_match_is_rejected(samples, identifiers, message):
    with pytest.raises(InputError, match=message):
        match_pairs(samples, identifiers)


def test_id_column_resolves_ambiguity():
    assert match_pairs(["0", "1"], ["1", "0"], id_column="id") == [(0, 1), (1, 0)]


def test_patient_is_represented_by_one_primary_tumour(notes):
    tails = ["0001-11A", "0001-02A", "0001-01B", "0001-01A", "0002-10A", "0003-06A"]
    samples = [f"TCGA-AA-{tail}" for tail in tails]
    patients = ["TCGA.AA.0001", "TCGA.AA.0002", "TCGA.AA.0003"]
    assert match_pairs(samples, patients, tcga_patients=True) == [(2, 0), (5, 2)]
    assert "4 are normal tissue or further samples" in notes.text
    with pytest.warns(DataWarning, match="1 more samples could match"):
        assert match_pairs(["TCGA-AA-0002", samples[-1]], patients) == [(0, 1)]


def test_layers_keep_their_common_samples():
    table = pd.DataFrame({"id": list("abc"), "array": ["x1", "y2", "z3"]})
    layers, table = match_samples(
        {"rna": make_matrix(*"cba"), "cnv": make_matrix("x1", "z3")}, table
    )
    assert table["id"].to_dict() == {"c": "c", "a": "a"}
    assert layers["rna"]["position"].to_dict() == {"c": 0, "a": 2}
    assert layers["cnv"]["position"].to_dict() == {"c": 1, "a": 0}
    with pytest.raises(InputError, match="in all of 'rna', 'cnv'"):
        match_samples({"rna": make_matrix("a"), "cnv": make_matrix("c")}, table)


@pytest.mark.parametrize(
    ("name", "n_genes", "stages"),
    [
        ("expression_u133a_881genes.csv.gz", 881, [14, 21, 382, 79]),
        ("rnaseq_1000genes.tsv.gz", 1000, [17, 234, 37]),
    ],
)
def test_real_cohorts(data_dir, name, n_genes, stages):
    table = read_table(data_dir / "expression/tcga_ov/clinical_curated.csv")
    expression = read_expression(data_dir / "expression/tcga_ov" / name, samples=table)
    expression, table = match_samples(expression, table, tcga_patients=True)
    assert expression.shape[1] == n_genes
    assert table["tumorstage"].value_counts().sort_index().tolist() == stages
