import json

import numpy as np
import pandas as pd
import pytest

from gpudep import InputError, read_table, write_table


@pytest.fixture
def result():
    frame = pd.DataFrame(
        {"pvalue": [1.25e-300, np.nan], "n": [3, 4], "note": ['a, "b"', None]},
        index=pd.Index(["=1+1", "é"], name="set"),
    )
    frame.attrs = {"seed": np.uint64(2**63 + 1), "backend": "cpu"}
    return frame


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.xlsx", "a.parquet"])
def test_table_round_trip(tmp_path, result, name):
    pytest.importorskip("openpyxl")
    write_table(result, tmp_path / name)
    back = read_table(tmp_path / name).set_index("set")
    assert back.to_csv() == result.to_csv()


def test_json_and_parquet_keep_attrs(tmp_path, result):
    attrs = {"seed": 2**63 + 1, "backend": "cpu"}
    write_table(result, tmp_path / "a.parquet")
    write_table(result, tmp_path / "a.json")
    assert pd.read_parquet(tmp_path / "a.parquet").attrs == attrs
    assert json.loads((tmp_path / "a.json").read_bytes()) == {
        "attrs": attrs,
        "rows": [
            {"set": "=1+1", "pvalue": 1.25e-300, "n": 3, "note": 'a, "b"'},
            {"set": "é", "pvalue": None, "n": 4, "note": None},
        ],
    }


def test_excel_holds_no_formulas(tmp_path, result):
    openpyxl = pytest.importorskip("openpyxl")
    write_table(result.rename(columns={"n": "=A1"}), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(sheet[at].value, sheet[at].data_type) for at in ["A2", "C1"]] == [
        ("=1+1", "s"),
        ("=A1", "s"),
    ]


def test_row_numbers_are_not_written(tmp_path):
    write_table(pd.DataFrame({"a": [3, 1]}).sort_values("a"), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "a\n1\n3\n"


@pytest.mark.parametrize("name", ["a.doc", "a.json.gz", "a.xlsx", "a.parquet"])
def test_failed_write_preserves_existing_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError):
        write_table(pd.DataFrame({"mixed": ["\x01", 2]}), tmp_path / name)
    assert (tmp_path / name).read_text() == "old"
