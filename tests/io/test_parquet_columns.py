import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpudep
from gpudep import InputError, read_parquet_columns


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(7, 60))
    gaps = rng.random(60) < 0.1
    columns = {
        "small": codes[0],
        "a.b": np.where(gaps, np.nan, codes[1]),
        "a": np.where(gaps, None, np.array(["x", "y", "z"])[codes[2]]),
        "large": pd.Series(2**60 + codes[3], dtype="Int64").mask(gaps).array,
        "flag": codes[4] > 0,
        "kind": pd.Categorical(codes[5]),
        "target": codes[6] % 2,
    }
    return pd.DataFrame(columns, index=[f"s{i}" for i in range(60)])


@pytest.mark.parametrize("named", [True, False])
def test_screen_in_blocks_equals_that_of_the_loaded_table(table, tmp_path, named):
    table.to_parquet(tmp_path / "t.parquet", index=named, row_group_size=25)
    file = read_parquet_columns(tmp_path / "t.parquet")
    assert list(file.index) == list(table.index if named else range(60))
    expected = gpudep.screen_features(table, "target", n_resamples=199, rng=1)
    with gpudep.options(memory=20_000):
        actual = gpudep.screen_features(file, "target", n_resamples=199, rng=1)
    pd.testing.assert_frame_equal(actual, expected)


def test_sample_selection_is_pickled_by_path(table, tmp_path):
    table.to_parquet(tmp_path / "t.parquet")
    file = read_parquet_columns(tmp_path / "t.parquet")
    file = pickle.loads(pickle.dumps(file.select_samples(file.read(["flag"])["flag"])))
    kept = table[table["flag"]]
    pd.testing.assert_frame_equal(file.read(["target", "small"]), kept[["target", "small"]])
    pd.testing.assert_frame_equal(gpudep.pairwise(file), gpudep.pairwise(kept))


def test_fractions_are_not_rounded(tmp_path):
    pq.write_table(pa.table({"x": [0.5, 1.0], "y": [0, 1]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'x' looks continuous"):
        gpudep.screen_features(read_parquet_columns(tmp_path / "t.parquet"), "y", measure="dcor")


def test_unusable_files_are_rejected(tmp_path, write_file):
    pq.write_table(pa.table([[1], [2]], ["x", "x"]), tmp_path / "twice.parquet")
    for path, message in [
        (tmp_path / "twice.parquet", "several columns named 'x'"),
        (tmp_path / "absent.parquet", "Cannot read"),
        (write_file("a,b\n", "text.parquet"), "Cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            read_parquet_columns(path)
