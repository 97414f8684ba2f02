import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpudep import InputError
from gpudep.resampling.checkpoint.fingerprint import describe_value

GRID = np.arange(12).reshape(3, 4)


def test_different_data_differ_and_copies_do_not():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": ["x", None, "y"], "c": pd.Categorical([1, 1, 2])})
    values = [
        *[GRID, GRID.T, GRID.reshape(4, 3), GRID + (GRID == 11), GRID.view(float)],
        *[
            frame,
            frame[::-1],
            frame.assign(b=["x", "x", "y"]),
            frame.assign(c=frame["c"][::-1].array),
        ],
        *[sparse.csr_array(GRID), sparse.csr_array(GRID[::-1])],
        *[["ab", "c"], ["a", "bc"], [["a"], "bc"], {"a": 1}, {"a": "1"}, {"b": 1}],
        *[pd.Index(["a", "b"]), pd.Index(["b", "a"]), pd.Series([1, None], dtype="Int64")],
    ]
    digests = [describe_value(value) for value in values]
    assert len(set(digests)) == len(values)
    assert digests == [describe_value(copy.deepcopy(value)) for value in values]


def test_layout_in_memory_does_not_matter():
    assert describe_value(np.asfortranarray(GRID)) == describe_value(GRID)


def test_a_file_is_known_by_its_contents(tmp_path):
    for name, content in [("a", "1"), ("b", "1"), ("c", "2")]:
        (tmp_path / name).write_text(content)
    assert (
        describe_value(tmp_path / "a")
        == describe_value(tmp_path / "b")
        != describe_value(tmp_path / "c")
    )


def test_unknown_objects_are_rejected():
    with pytest.raises(InputError, match="cannot tell"):
        describe_value([object()])
