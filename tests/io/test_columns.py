import numpy as np
import pandas as pd
import pytest

from gpudep import InputError
from gpudep.io.columns import find_column, select_rows

TABLE = pd.DataFrame(
    {"Stage": [1, 2, np.nan, 3], "party": ["Ind,near rep", "Ind", "Rep", None], "aB": 0, "Ab": 1}
)


def test_letter_case_may_differ_where_that_is_clear():
    assert [find_column(TABLE, name) for name in ["stage", "aB"]] == ["Stage", "aB"]


@pytest.mark.parametrize(
    ("name", "hint"),
    [("stgae", "mean 'Stage'"), ("ab", "'aB', 'Ab'"), ("x", "columns are 'Stage'")],
)
def test_unknown_columns_get_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        find_column(TABLE, name)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        ([], [0, 1, 2, 3]),
        (["Stage=1, 3.0"], [0, 3]),
        (["Stage!=1"], [1, 3]),
        (["party=Ind,near rep,rep"], [0, 2]),
        (["party=Ind,Rep", "stage=1,2"], [1]),
    ],
)
def test_rows_meet_every_condition(conditions, rows):
    assert select_rows(TABLE, conditions).index.tolist() == rows


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (["Stage"], "COLUMN=A,B"),
        (["party=Ind,Repp"], "no value 'Repp'. Did you mean 'Rep'"),
        (["Stage=1", "party=Rep"], "No row"),
    ],
)
def test_bad_conditions(conditions, message):
    with pytest.raises(InputError, match=message):
        select_rows(TABLE, conditions)
