import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpudep import DataWarning, InputError, read_expression, read_table

TEXT = "gene\t01\t02\t10\nTP53\t0.5\tNA\t-3\nnan\t1\t2.25\t4\nTP53\t7.5\t8\t0\n"
EXPECTED = pd.DataFrame(
    [[0.5, 1, 7.5], [np.nan, 2.25, 8], [-3, 4, 0]],
    index=pd.Index(["01", "02", "10"], name="sample"),
    columns=pd.Index(["TP53", "nan", "TP53"], name="gene"),
)


def insert_column(name, value):
    header, *rows = (line.replace("\t", "\t{}\t", 1) for line in TEXT.splitlines(True))
    return header.format(name) + "".join(row.format(value) for row in rows)


FILES = {
    "plain.tsv.gz": TEXT,
    "from_r.txt": TEXT.removeprefix("gene\t").replace("\nTP53", "\nA", 1),
    "european.csv": TEXT.replace("\t", ";").replace(".", ","),
    "described.txt": insert_column("DESCRIPTION", "na"),
    "entrez.tsv": insert_column("EntrezID", 7157),
    "annotated.tsv": insert_column("remark", "kinase"),
    "v2.gct": "#1.2\t\t\n3\t3\t\n" + insert_column("x", 5),
    "v3.gct": "#1.3\n3\t3\t1\t1\n" + insert_column("x", 5).replace("\n", "\nsex\tna\tF\tM\tF\n", 1),
}


@pytest.mark.parametrize("name", FILES)
def test_each_layout_returns_the_same_matrix(write_file, name):
    matrix = read_expression(write_file(FILES[name], name))
    pd.testing.assert_frame_equal(matrix.rename(columns={"A": "TP53"}), EXPECTED)


@pytest.mark.parametrize(
    "options",
    [
        {"genes": "columns"},
        {"samples": ["02", "10"]},
        {"samples": pd.DataFrame({"group": ["a", "b"], "id": [1, 2]})},
    ],
)
def test_genes_in_columns(write_file, options):
    path = write_file(EXPECTED.to_csv())
    pd.testing.assert_frame_equal(read_expression(path, **options), EXPECTED)


def test_row_numbers_are_not_taken_for_genes(write_file):
    assert list(read_expression(write_file(",gene,S1\n0,TP53,1\n1,MYC,2\n"))) == ["TP53", "MYC"]


def test_the_default_orientation_is_stated(write_file, notes):
    read_expression(write_file(TEXT), samples=["other"])
    assert "took the rows for genes" in notes.text


def test_clinical_codes_are_dropped_only_if_no_other_column_is_integer(write_file, notes):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 25)), index=list("abcd"))
    table = table.add_prefix("G").assign(G0=[1, 2, 2, 1], G1=0)
    assert read_expression(write_file(table.to_csv()), genes="columns").columns[0] == "G1"
    assert "annotations 'G0'" in notes.text
    named = read_expression(write_file(table.to_csv()), genes="columns", annotations=["G1"])
    assert list(named.columns[:2]) == ["G0", "G2"]
    assert read_expression(write_file(table.round().to_csv()), genes="columns").shape == (4, 25)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.25", "high", "'high' in row 'nan', column '02'"),
        ("2.25", "2e" + "9" * 400, "'2e9+' in row 'nan'"),
        ("7.5", "7,5", "'7,5' in row 'TP53', column '01'.* decimal mark"),
        ("2.25", "-Inf", "-inf for gene 'nan' in sample '02'"),
        ("\t10\n", "\t01\n", "samples '01' more than once"),
    ],
)
def test_error_reports_the_location(write_file, old, new, message):
    with pytest.raises(InputError, match=message):
        read_expression(write_file(TEXT.replace(old, new)))


def test_truncated_gct_is_rejected(write_file):
    with pytest.raises(InputError, match=r"announces 4 genes .* has 3"):
        read_expression(write_file("#1.2\n4\t3\n" + insert_column("x", 5), "a.gct"))


@pytest.mark.parametrize("date", ["2-Sep", "Mar-01", "2020-09-02", "1. Mrz"])
def test_gene_names_turned_into_dates(write_file, date):
    with pytest.warns(DataWarning, match=f"dates .'{date}'"):
        assert date in read_expression(write_file(TEXT.replace("nan", date)))


@pytest.mark.parametrize(("name", "write"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet")])
def test_binary_matrices(tmp_path, name, write):
    pytest.importorskip("openpyxl")
    getattr(EXPECTED.T, write)(tmp_path / name)
    pd.testing.assert_frame_equal(read_expression(tmp_path / name), EXPECTED)


def test_h5ad(tmp_path):
    anndata = pytest.importorskip("anndata")
    counts, path = np.array([[0, 1, 2], [3, 0, 0]]), tmp_path / "a.h5ad"
    obs = pd.DataFrame({"kind": ["B", "T"]}, index=["c1", "c2"])
    data = anndata.AnnData(sparse.csr_matrix(counts), obs, layers={"twice": 2 * counts})
    data.raw = data
    data[:, :2].copy().write_h5ad(path)
    np.testing.assert_array_equal(read_expression(path), counts[:, :2])
    np.testing.assert_array_equal(read_expression(path, layer="twice"), 2 * counts[:, :2])
    np.testing.assert_array_equal(read_expression(path, layer="raw"), counts)
    assert read_table(path).to_dict("list") == {"row_name": ["c1", "c2"], "kind": ["B", "T"]}
    with pytest.raises(InputError, match="'twice', 'raw'"):
        read_expression(path, layer="other")


@pytest.mark.parametrize(
    ("name", "skipped", "annotations"),
    [
        ("gse51088_ovarian/expression.tsv.gz", 0, 0),
        ("tcga_ov/rnaseq_1000genes.tsv.gz", 0, 1),
        ("tcga_ov_multiomics_50/cnv.tsv", 0, 0),
        ("gsea/Leukemia_hgu95av2.gct.gz", 2, 1),
    ],
)
def test_real_matrices_equal_those_of_pandas(data_dir, name, skipped, annotations):
    path = data_dir / "expression" / name
    plain = pd.read_csv(path, sep="\t", index_col=0, skiprows=skipped)
    expected = plain.iloc[:, annotations:].T.astype(float)
    pd.testing.assert_frame_equal(
        read_expression(path), expected, check_names=False, rtol=1e-15, atol=0
    )


def test_outer_decimals_around_counts_are_annotations(write_file):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(50, (4, 60)), index=list("abcd"))
    table = counts.add_prefix("G").assign(age=[40.5, 51, 62, 33])
    table.insert(0, "RIN", [7.1, 8, 9.2, 6.5])
    assert read_expression(write_file(table.to_csv()), genes="columns").shape == (4, 60)
    estimated = table.assign(G30=0.5)
    assert read_expression(write_file(estimated.to_csv()), genes="columns").shape == (4, 62)
