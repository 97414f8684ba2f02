import warnings

import pandas as pd
import pytest

from gpudep import DataWarning
from gpudep.io.near_duplicate_labels import warn_near_duplicate_labels


@pytest.mark.parametrize("twin", ["stage ii", "Stage II.", "StageII", "Ｓtage II"])
@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_variants_in_one_column_warn(twin, dtype):
    stage = pd.Series(["Stage II", None, "Stage I", twin], dtype=dtype)
    with pytest.warns(DataWarning, match=f"'stage' has both 'Stage II' and '{twin}'"):
        warn_near_duplicate_labels(pd.DataFrame({"age": [1, 2, 3, 4], "stage": stage}))


def test_variants_in_different_columns_do_not_warn():
    table = pd.DataFrame({"a": ["yes", "no"], "b": ["Yes", "No"], "c": ["1.1", "11"]})
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_near_duplicate_labels(table)
    assert not caught
