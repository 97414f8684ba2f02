import pytest

from gpudep import InputError, read_gene_map, read_gene_sets

SETS = {
    "a.gmt.gz": "Cell cycle\tits own words\tA\tB\tA\t\t\r\n\r\nS2\t\tB\t007\r\n",
    "quoted.gmt": '"Cell cycle"\t"na"\t"A"\t"B"\nS2\tna\tB\t007\nS2\tna\t007\tB\n',
    "long.csv": "term,gene\nCell cycle,A\nS2,B\nCell cycle,B\nS2,007\n",
    "swapped.tsv": "gene\tgroup\nA\tCell cycle\nB\tCell cycle\nB\tS2\n007\tS2\n",
    "headless.tsv": "Cell cycle\tA\nCell cycle\tB\nS2\tB\nS2\t007\n",
    "weighted.csv": "source,target,w\nCell cycle,A,1\nCell cycle,B,1\nS2,B,1\nS2,007,1\n",
}


@pytest.mark.parametrize("name", SETS)
def test_each_layout_returns_the_same_sets(write_file, name):
    assert read_gene_sets(write_file(SETS[name], name)) == {
        "Cell cycle": ["A", "B"],
        "S2": ["B", "007"],
    }


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("S1 na A B\n", "a.gmt", "Line 1 .* tabs"),
        ("S1\tna\tA\nS1\tna\tB\n", "a.gmt", "second set 'S1' on line 2"),
        ("S1\tA\nS2\tB\n", "a.gmt", "no genes"),
        ("S1\tfirst\tA\nS2\tsecond\tB\n", "a.txt", r"ends in \.gmt"),
        ("set,gene\nS1,A\n,B\n", "a.csv", "Row 2 .* no set"),
    ],
)
def test_error_names_the_cause(write_file, text, name, message):
    with pytest.raises(InputError, match=message):
        read_gene_sets(write_file(text, name))


MAPS = {
    "a.chip": "Probe Set ID\tGene Symbol\tGene Title\n1\tA\tx\n2\tB\tx\n2\tC\tx\n3\t---\t\n",
    "reversed.csv": "title,symbol,probe\nx,A,1\ny,B /// C,2\nz,,3\n",
    "headless.tsv": "1\tA\n2\tB /// C\n3\t-666\n",
}


@pytest.mark.parametrize("name", MAPS)
def test_each_layout_returns_the_same_map(write_file, name):
    assert read_gene_map(write_file(MAPS[name], name)).to_dict() == {"1": "A", "2": "B /// C"}


def test_entrez_ids_map_too(write_file):
    text = "pr_id\tpr_gene_id\tpr_gene_symbol\t\nx_at\t7\tA\t\ny_at\t9 /// 8\tB /// C\t\n"
    by_id = {"7": "A", "ENTREZID:7": "A"}
    assert read_gene_map(write_file(text)).to_dict() == {"x_at": "A", "y_at": "B /// C", **by_id}
    numbered = write_file(text.replace("x_at", "5").replace("y_at", "7"))
    assert read_gene_map(numbered).to_dict() == {"5": "A", "7": "B /// C", "ENTREZID:7": "A"}
    assert read_gene_map(numbered, source="pr_gene_id")["7"] == "A"


def test_real_files(data_dir):
    sets = read_gene_sets(data_dir / "genesets/enrichr.GO_Biological_Process_2021.gmt.gz")
    assert (len(sets), len(set().union(*sets.values()))) == (6036, 14937)
    symbols = read_gene_map(data_dir / "expression/bladderbatch/HG_U133A.chip.gz")
    assert symbols[["1007_s_at", "ENTREZID:10000"]].tolist() == ["DDR1", "AKT3"]
    assert "-666" not in set(symbols)
