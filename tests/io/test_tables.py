import numpy as np
import pandas as pd
import pytest

from gpudep import DataWarning, InputError, read_table
from gpudep.io import delimited

CLEAN = "id,stage,age,score\n001,None,61,0.5\n002,III,NA,1234.25\n010,II b,47,-3\n011,?,55,7.5\n"
EXPECTED = {
    "id": ["001", "002", "010", "011"],
    "stage": ["None", "III", "II b", None],
    "age": [61, None, 47, 55],
    "score": [0.5, 1234.25, -3, 7.5],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
DIALECTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "blanks": CLEAN.replace("II b", '"II b"').replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "declared separator": "sep=;\n" + EUROPEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "empty last row": CLEAN + ",,,",
    "title": "Cohort A, 2020\n\n" + CLEAN,
    "title as wide as R's header": "Cohort A, site B, 2020\n" + CLEAN,
    "padded title": "Cohort A;;;\nSaved;2020;;\n" + EUROPEAN,
    "comments": "#Id,Stage,Age,Score\n#1,1,1,1\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(True)),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace("II b", '"II b"').replace(",", ", "),
    "typographic minus": CLEAN.replace("-", "−"),
    "no-break space": CLEAN.replace("II b", "II\u00a0b"),
    "totals": CLEAN + "Total,,163,1239.25\n",
}


def to_lists(table):
    return {name: [None if pd.isna(x) else x for x in table[name]] for name in table}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_returns_the_same_table(write_file, dialect):
    assert to_lists(read_table(write_file(DIALECTS[dialect], "data.txt"))) == EXPECTED


@pytest.mark.parametrize("header", ["", ",", '"",'])
def test_row_names_become_a_column(write_file, header):
    table = read_table(write_file(header + CLEAN.removeprefix("id,")))
    assert to_lists(table.rename(columns={"row_name": "id"})) == EXPECTED


def test_types_and_missing_value_note(write_file, notes):
    table = read_table(write_file("n,long,word,gap\n1,12345678901234567890,na,.\n2,1,-,3\n"))
    assert table.dtypes.tolist() == [np.int64, object, object, np.float64]
    assert table["word"].tolist() == ["na", "-"]
    assert "1 missing values (written '.') in columns 'gap'" in notes.text


def test_second_decimal_mark_is_not_followed(write_file, notes):
    assert read_table(write_file("a\tb\tc\nx\t0.5\t1,2\n"))["c"][0] == "1,2"
    assert "'c' stay text" in notes.text


def test_missing_markers_can_be_replaced(write_file):
    table = read_table(write_file("region,x\nNA,-9\nEU,0.5\n"), na_values=["-9"])
    assert to_lists(table) == {"region": ["NA", "EU"], "x": [None, 0.5]}


@pytest.mark.parametrize("column", [["-9.0", "1.0"], ["1.50", "-9.00"], ["1", "-9.0"]])
def test_missing_code_may_be_written_with_decimals(write_file, column):
    table = read_table(write_file("id,x\na,{}\nb,{}\n".format(*column)), na_values=["-9"])
    assert table.x.isna().tolist() == [cell.startswith("-9") for cell in column]


def test_late_text_keeps_a_column_of_floats_as_it_is(write_file):
    table = read_table(write_file("a,b\n" + "x,0.50\n" * 200 + "y,low\n"))
    assert set(table["b"]) == {"0.50", "low"}


@pytest.mark.parametrize(
    ("text", "by_point", "by_comma"),
    [("a\tb\nx\t1,234\n", 1234, 1.234), ("a;b\nx;1.234\n", 1.234, 1234)],
)
def test_an_ambiguous_number_needs_its_decimal_mark(write_file, text, by_point, by_comma):
    with pytest.raises(InputError, match=r"'1.234' in column 'b'.*decimal="):
        read_table(write_file(text))
    assert [read_table(write_file(text), decimal=mark)["b"][0] for mark in ".,"] == [
        by_point,
        by_comma,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,a\n1,2,3\n", "several columns named 'a'"),
        ("a,b,c\n1,2,3\n\n1,2\n1,2,3\n", "Line 4 .* 2 fields"),
        ("a,b\n1,2\n1,2,3\n1,2\n1,2\n", "Line 3 .* 3 fields"),
        ("a,b\nx,y,z,w\nv,y,z,w\nx,u,z,w\n", "Line 2 .* 4 fields"),
        ("a,b,\nx,y,z\nv,y,z\nx,u,z\n", "Column 3 .* no name"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 .* never closed"),
        ('a\tb\n1\t"x\n2\ty"\n3\tz\n', "line 2 .* never closed"),
        ('a,b,c\n1,"x,2\n3,"y",4\n5,"z",6\n', "line 2 .* never closed"),
        ("a,b\nx,1\na,b\ny,2\n", "Row 2 .* repeats its header"),
        ("id,w\n,kg\na,1\nb,2\nc,3\n", "Line 2 .* units"),
        ("a,b\n", "no rows"),
    ],
)
def test_error_names_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(text))


def test_header_of_measurements_warns(write_file):
    with pytest.warns(DataWarning, match="Is there a header"):
        read_table(write_file("5.1,3.5,a\n4.9,3.0,b\n"))


def test_labels_may_equal_the_names_of_their_columns(write_file):
    assert len(read_table(write_file("A,B\nA,A\nA,B\nB,B\n"))) == 3


def test_quoted_line_breaks_and_single_columns(write_file):
    assert read_table(write_file('a,b\n1,"x\ny"\n2,z\n'))["b"].tolist() == ["x\ny", "z"]
    assert to_lists(read_table(write_file("stage\nStage I\nStage II\n", "a.txt"))) == {
        "stage": ["Stage I", "Stage II"]
    }


@pytest.mark.parametrize("shape", [(5, 20_000), (200_000, 3)])
def test_regular_files_are_not_split_row_by_row(tmp_path, monkeypatch, shape):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=shape)).add_prefix("v")
    table["v1"] = np.random.default_rng(1).normal(size=shape[0])
    table.to_csv(tmp_path / "big.csv", index=False)
    monkeypatch.delattr(delimited, "build_raw_table")
    read = read_table(tmp_path / "big.csv")
    assert list(read) == list(table)
    np.testing.assert_array_equal(read, table)


def test_arff(write_file):
    text = (
        "% note\n@RELATION r\n@attribute 'a b' {None,'y, z','it\\'s',NA}\n@Attribute n REAL\n"
        "@attribute code{1,01}\n@data\nNone, 1.5, 1\n% note\n'y, z',?,01 % note\n"
        "'it\\'s', 2, ?\nNA,3,1\n"
    )
    assert to_lists(read_table(write_file(text, "a.arff.gz"))) == {
        "a b": ["None", "y, z", "it's", "NA"],
        "n": [1.5, None, 2, 3],
        "code": ["1", "01", None, "1"],
    }
    with pytest.raises(InputError, match=r"Line 12 .* sparse"):
        read_table(write_file(text + "{0 NA}\n", "a.arff"))


@pytest.mark.parametrize("separator", ["   ", "\t", ", "])
def test_tab(write_file, separator):
    text = "# note\nsex|age\nmale|*\n# note\n?|30\n".replace("|", separator)
    assert to_lists(read_table(write_file(text, "a.tab"))) == {
        "sex": ["male", None],
        "age": [None, 30],
    }


def test_no_break_space_divides_the_fields_of_a_tab_file(write_file):
    table = read_table(write_file("sex\u00a0drug\nmale A\nfemale B\nmale B\n", "data.tab"))
    assert table.to_dict("list") == {"sex": ["male", "female", "male"], "drug": [*"ABB"]}


def test_excel(tmp_path, notes):
    pytest.importorskip("openpyxl")
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["this file"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame(EXPECTED).to_excel(
            book, sheet_name="data", index=False, startrow=2, startcol=1
        )
        book.sheets["data"]["A1"] = "Cohort A"
    assert to_lists(read_table(path)) == EXPECTED
    assert "read sheet 'data'" in notes.text
    assert list(read_table(path, sheet="notes")) == ["About"]
    with pytest.raises(InputError, match="only 'notes', 'data'"):
        read_table(path, sheet="other")


def test_parquet_keeps_its_index(tmp_path):
    pd.DataFrame(EXPECTED).set_index("id").to_parquet(tmp_path / "a.parquet")
    assert to_lists(read_table(tmp_path / "a.parquet")) == EXPECTED


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.h5ad"])
def test_corrupt_binary_files(write_file, name):
    with pytest.raises(InputError, match=name):
        read_table(write_file(CLEAN, name))


@pytest.mark.parametrize(
    ("name", "shape", "missing_count"),
    [
        ("categorical/agaricus-lepiota.data", (8124, 23), 2480),
        ("categorical/gss_cat.csv.gz", (21483, 9), 76 + 10146),
        ("categorical/soybean.arff", (683, 36), 2337),
        ("categorical/splice.arff.gz", (3190, 62), 0),
        ("categorical/vote.arff", (435, 17), 392),
        ("ines_formats/vote.tab", (435, 17), 392),
        ("ines_formats/drug.tab", (12, 4), 0),
    ],
)
def test_real_tables(data_dir, name, shape, missing_count):
    table = read_table(data_dir / name)
    assert (table.shape, table.isna().sum().sum()) == (shape, missing_count)


@pytest.mark.parametrize(
    ("cell", "value"), [("NA", None), ("7,5", "7,5"), ('"two\r\nlines"', "two\nlines")]
)
def test_irregular_cell_in_last_block(tmp_path, cell, value):
    path, n = tmp_path / "long.tsv", 150_000
    rows = [f"é{i}\t{i}.25" for i in range(n)]
    path.write_bytes("\r\n".join(["name\tsize", *rows, f"last\t{cell}"]).encode())
    table = read_table(path)
    assert table.name.tolist() == [*(f"é{i}" for i in range(n)), "last"]
    assert table["size"][:n].astype(float).tolist() == [i + 0.25 for i in range(n)]
    assert table["size"][n] == value if value else pd.isna(table["size"][n])


def test_truncation_inside_quotes_is_rejected(write_file):
    with pytest.raises(InputError, match=r"line 1002 .* never closed"):
        read_table(write_file("a,b\n" + '1,"yes"\n' * 1000 + '2,"y'))


@pytest.mark.parametrize("empty", [",,", '"","",""', " , , "])
@pytest.mark.parametrize("layout", ["1,2,x\n{}\n3,4,y", "1,2,x\n3,4,y\n{}"])
def test_empty_rows_however_they_are_written(tmp_path, empty, layout):
    path = tmp_path / "table.csv"
    path.write_text("a,b,c\n" + layout.format(empty))
    assert read_table(path).to_numpy().tolist() == [[1, 2, "x"], [3, 4, "y"]]
