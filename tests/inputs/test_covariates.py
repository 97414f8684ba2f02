import numpy as np
import pandas as pd
import pytest

from gpudep.errors import InputError
from gpudep.inputs.covariates import align_covariates, check_estimable, make_basis
from gpudep.inputs.frames import Rows


def test_covariates_align_by_index_and_keep_their_types():
    table = pd.DataFrame(
        {"age": [50, 60, None], "sex": ["f", "m", "f"], "site": pd.Categorical([7, 8, 9])},
        ["c", "b", "a"],
    )
    covariates = align_covariates(Rows("data", 4, pd.Index(list("abcd"))), table)
    assert covariates.names == ["age", "sex", "site"]
    assert covariates.is_categorical.tolist() == [False, True, True]
    assert covariates.is_complete.tolist() == [False, True, True, False]
    assert covariates.values[1:3, 0].tolist() == [60, 50]


def test_basis_skips_redundant_columns():
    x = np.random.default_rng(0).normal(size=(20, 2))
    basis = make_basis([1e6 + x, x[:, :1] - 2 * x[:, 1:], np.full((20, 1), 0.1)], 20)
    np.testing.assert_allclose(basis.T @ basis, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(basis @ (basis.T @ x), x, atol=1e-8)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, range(19)), ">89"], "the text '>89'"),
        ([np.inf, *range(19)], "infinite"),
        ([None] * 20, "missing in every row"),
    ],
)
def test_invalid_covariate_is_rejected(column, message):
    with pytest.raises(InputError, match=message):
        align_covariates(Rows("data", 20, None), {"age": column})


def test_inestimable_target_is_rejected():
    noise = np.random.default_rng(0).normal(size=(10, 9))
    target = (np.arange(10) < 5).astype(float)[:, None]
    check_estimable([noise[:, :2]], ["age"], target, "The group")
    with pytest.raises(InputError, match="The group is determined by 'site',"):
        check_estimable([noise[:, :2], 1 - target], ["age", "site"], target, "The group")
    with pytest.raises(InputError, match="9 parameters, too many for 10 samples"):
        check_estimable([noise], ["age"], target, "The group")
