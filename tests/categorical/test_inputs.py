"""Every kind of input gives the same result, and bad input one clear error."""

import logging
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import gpudep
from tests.categorical.cases import make_survey

FEW = {"method": "permutation", "n_resamples": 200, "rng": 0}
DATA = make_survey(80).drop(columns="wide")
independence = partial(gpudep.independence_test, **FEW)


def as_text(column):
    return column.map("level {}".format, na_action="ignore")


def make_polars_frame():
    return pytest.importorskip("polars")


def make_anndata(values):
    data = pytest.importorskip("anndata").AnnData(values)
    data.var_names = DATA.columns
    return data


COLUMNS = {
    "list": list,
    "tuple with None": lambda c: tuple(None if v != v else int(v) for v in c),
    "text list with NaN": lambda c: list(as_text(c)),
    "1 and '1'": lambda c: [{0: 1, 1: "1", 2: "one"}.get(v) for v in c.fillna(-1).astype(int)],
    "array": np.asarray,
    "one-column array": lambda c: c.to_numpy()[:, None],
    "masked": lambda c: np.ma.array(c.fillna(0).astype(int), mask=c.isna()),
    "one-column frame": pd.Series.to_frame,
    "index": pd.Index,
    "Int64": lambda c: c.astype("Int64"),
    "Float64": lambda c: pd.arrays.FloatingArray(c.to_numpy(float), np.zeros(len(c), bool)),
    "string": lambda c: as_text(c).astype("string"),
    "pandas Arrow": lambda c: c.astype("Int64").astype("int64[pyarrow]"),
    "pandas sparse": lambda c: c.astype("Sparse[float]"),
    "categories of fractions": lambda c: pd.Categorical(c + 0.5, [9.5, 2.5, 1.5, 0.5]),
    "intervals": lambda c: pd.cut(c, [-1, 0, 1, 2, 3]),
    "dates": lambda c: pd.to_datetime(c, unit="D"),
    "Arrow": pa.array,
    "Arrow dictionary": lambda c: pa.chunked_array([pa.array(as_text(c)).dictionary_encode()]),
    "Polars": lambda c: make_polars_frame().from_pandas(as_text(c)),
    "SciPy": lambda c: sparse.csc_array(c.to_numpy()[:, None]),
}
TABLES = {
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of Series": dict,
    "records": lambda d: d.to_dict("records"),
    "structured array": lambda d: d.to_records(index=False),
    "nullable": pd.DataFrame.convert_dtypes,
    "pandas Arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda d: d.astype("category"),
    "mixed": lambda d: d.assign(a=d.a == 1, b=as_text(d.b), c=d.c.astype("u8") + 2**63),
    "Arrow": pa.Table.from_pandas,
    "Polars": lambda d: make_polars_frame().from_pandas(d),
    "AnnData": lambda d: make_anndata(d.to_numpy()),
    "AnnData view": lambda d: make_anndata(np.tile(d, (2, 1)))[: len(d)],
    "sparse AnnData": lambda d: make_anndata(sparse.csr_matrix(d)),
    "sparse AnnData view": lambda d: make_anndata(sparse.csr_matrix(np.tile(d, (2, 1))))[: len(d)],
}
MATRICES = {
    "rows as lists": np.ndarray.tolist,
    "masked": np.ma.masked_invalid,
    "CSR": sparse.csr_array,
    "COO": sparse.coo_matrix,
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds_of_column(kind):
    x, y, z = (COLUMNS[kind](DATA[name]) for name in ["gaps", "y", "z"])
    assert independence(x, y, given=[z]) == independence(DATA.gaps, DATA.y, given=DATA.z)
    assert independence(y, z, given=x) == independence(DATA.y, DATA.z, given=DATA.gaps)


@pytest.mark.parametrize("kind", TABLES)
def test_kinds_of_table(kind):
    data, screen = TABLES[kind](DATA), partial(gpudep.screen_features, given=["z"], **FEW)
    assert_frame_equal(screen(data, "y"), screen(DATA, "y"))
    assert_frame_equal(gpudep.pairwise(data), gpudep.pairwise(DATA))


@pytest.mark.parametrize("kind", MATRICES)
def test_kinds_of_matrix(kind):
    values, screen = DATA.to_numpy(), partial(gpudep.screen_features, given=1, **FEW)
    assert_frame_equal(screen(MATRICES[kind](values), 0), screen(values, 0))


@pytest.mark.parametrize(
    "kind",
    [
        lambda d: d,
        dict,
        np.asarray,
        lambda d: [d.z, d.a],
        lambda d: (list(d.z), d.a.to_numpy()),
        lambda d: list(zip(d.z, d.a, strict=True)),
        pa.Table.from_pandas,
        lambda d: make_polars_frame().from_pandas(d),
    ],
)
def test_kinds_of_several_given_columns(kind):
    given, crossed = kind(DATA[["z", "a"]]), DATA.z * 2 + DATA.a
    assert independence(DATA.b, DATA.y, given=given) == independence(DATA.b, DATA.y, given=crossed)
    screen = partial(gpudep.screen_features, DATA[["b", "c"]], DATA.y, **FEW)
    assert_frame_equal(screen(given=given), screen(given=crossed))


def test_given_columns_by_name():
    expected = gpudep.pairwise(DATA.drop(columns=["z", "a"]), given=DATA[["z", "a"]])
    for names in [["z", "a"], ("z", "a"), DATA.columns[1:3]]:
        assert_frame_equal(gpudep.pairwise(DATA, given=names), expected)
    assert_frame_equal(gpudep.pairwise(DATA, given=[]), gpudep.pairwise(DATA))


def test_column_names_that_are_attributes_of_other_tables():
    data = DATA.set_axis(["obs_names", "to_df", "to_pandas", "name", "X", "get", "T"], axis=1)
    assert (gpudep.pairwise(data).to_numpy() == gpudep.pairwise(DATA).to_numpy()).all()


def test_pandas_inputs_align_by_index(caplog):
    data = DATA.set_axis([f"s{i}" for i in range(len(DATA))])
    shuffled = data.sample(frac=1, random_state=0)
    assert independence(data.b, shuffled.y, given=shuffled.z[::-1]) == independence(
        data.b, data.y, given=data.z
    )
    screen = partial(gpudep.screen_features, **FEW)
    for features in [data[["b"]], {"b": data.b}]:
        assert_frame_equal(screen(features, shuffled.y), screen(data[["b", "y"]], "y"))
    with caplog.at_level(logging.INFO, "gpudep"):
        result = independence(data.b[:70], shuffled.y.drop(data.index[:5]))
    assert (result.n, result.n_omitted) == (65, 5)
    assert result.pvalue == independence(data.b[5:70], data.y[5:70]).pvalue
    assert "The 65 whose index labels are in both" in caplog.text


def test_strata_are_named_after_alignment():
    given = DATA.z.map({0: "a", 1: 5, 2: None}).rename("site")
    each = partial(gpudep.dependence, y=DATA.y, combine=None, missing="level")
    actual = each(list(DATA.b), given=given.sample(frac=1, random_state=0))
    assert (actual.index.name, len(actual)) == ("site", 3)
    assert actual["a"] == pytest.approx(gpudep.dcor(DATA.b[DATA.z == 0], DATA.y[DATA.z == 0]))
    assert each(DATA.b, given=DATA[["z", "a"]]).index.names == ["z", "a"]


def test_rules_for_missing_values():
    complete = DATA.dropna()
    omitted = independence(DATA.gaps, DATA.y)
    assert (omitted.n, omitted.n_omitted) == (len(complete), len(DATA) - len(complete))
    assert omitted.pvalue == independence(complete.gaps, complete.y).pvalue
    filled = DATA.fillna(9)
    assert independence(DATA.gaps, DATA.y, missing="level") == independence(filled.gaps, DATA.y)
    assert_frame_equal(gpudep.pairwise(DATA, missing="level"), gpudep.pairwise(filled))
    assert gpudep.independence_test(["None", "NA", "nan", ""], [0, 1, 0, 1]).n == 4


def test_missing_as_the_128th_level():
    data = pd.DataFrame({"x": np.r_[np.arange(381) % 127 - 60, [np.nan] * 9], "y": [0, 1] * 195})
    assert_frame_equal(gpudep.pairwise(data, missing="level"), gpudep.pairwise(data.fillna(99)))


X, Y = [0, 0, 1, 1], [0, 1, 0, 1]
FRAME = pd.DataFrame({"x": X, "y": Y})
BAD = [
    (lambda: independence(X, Y[:3]), "x has 4 rows but y has 3"),
    (lambda: independence(FRAME.x, FRAME.y[:3]), "x has 4 rows but Column 'y' has 3"),
    (lambda: independence(X, Y, given=[1, 2]), "x has 4 rows but given has 2"),
    (lambda: independence([], []), "x has no rows"),
    (lambda: independence(None, Y), "x must be one column"),
    (lambda: independence(X, Y, given="z"), r"not its name. Pass table\['z'\]"),
    (lambda: independence(set(X), Y), "not a set"),
    (lambda: independence(np.eye(4), Y), r"shape \(4, 4\)"),
    (lambda: independence([X, X], Y), "list of lists"),
    (lambda: independence(pd.Series([[0], [0], [1], [1]]), Y), "x must hold one label in each row"),
    (lambda: independence([0.5, 1, 2, 3], Y), r"x looks continuous.*qcut.*gpudep\.continuous"),
    (lambda: independence(X, ["a", 0.25, "b", "b"]), "y looks continuous"),
    (lambda: independence(X, Y, given=[0, 1, np.inf, 1]), "given holds an infinite value"),
    (
        lambda: independence(pa.array([2**60, 2**60 + 1, None, 0]), Y),
        "too large to be exact labels",
    ),
    (lambda: independence([None] * 4, Y), "Every row has a missing value"),
    (lambda: independence([0, None, 1, 1], Y, missing="raise"), "x has 1 missing value. Use"),
    (lambda: independence(FRAME.x, FRAME.y.set_axis(list("abcd"))), "share no index label"),
    (lambda: independence(FRAME.x, FRAME.y.set_axis([0, 0, 1, 2])), "repeats '0'"),
    (lambda: independence(X, Y, missing="drop"), "missing must be one of 'omit'"),
    (lambda: independence(X, Y, measure="g"), "measure must be one of 'dcor'"),
    (lambda: independence(X, Y, combine=None), "combine must be one of 'mean'"),
    (lambda: independence(X, Y, method="fisher"), "method must be one of 'auto'"),
    (lambda: independence(X, Y, n_resamples=0), "n_resamples must be a whole number"),
    (lambda: independence(X, Y, rng=-1), "rng"),
    (lambda: gpudep.dcor(X, Y, backend="gpu"), "backend must be one of"),
    (lambda: gpudep.homogeneity_test(X, Y, None), "z is required"),
    (lambda: gpudep.partial_dcor(X, Y, [1, 2]), "x has 4 rows but z has 2"),
    (lambda: gpudep.cmh_test(np.arange(600) % 60, np.arange(600) % 50), "cells in a pooled table"),
    (lambda: gpudep.table_test([[1, -1], [1, 1]]), "not negative, but one is -1"),
    (lambda: gpudep.table_dependence([[1, -1], [1, 1]]), "not negative, but one is -1"),
    (lambda: gpudep.table_dependence([[1, 0.5], [1, 1]]), "whole numbers.*0.5"),
    (lambda: gpudep.table_dependence([[1, np.inf], [1, None]]), "whole numbers.*inf"),
    (lambda: gpudep.table_dependence([[2 * 10**9, 1], [1, 1]]), "observations in one test"),
    (lambda: gpudep.table_dependence([[1, 2], [3]]), "array of counts"),
    (lambda: gpudep.table_dependence([1, 2]), r"shape \(..., rows, columns\)"),
    (lambda: gpudep.table_dependence([["a", "b"]]), "must be counts"),
    (lambda: gpudep.table_test(np.eye(2), stratified=True), "strata, rows, columns"),
    (lambda: gpudep.screen_features("data.csv", "y"), "not a path.*read_table"),
    (lambda: gpudep.screen_features({"x": X, "y": [1]}, "y"), "one row for each sample"),
    (lambda: gpudep.screen_features(FRAME[:0], "y"), "data has no rows"),
    (lambda: gpudep.screen_features(FRAME, "Y"), "no column 'Y'. There are 'x', 'y'"),
    (lambda: gpudep.screen_features(FRAME, "y", given="y"), "named twice"),
    (lambda: gpudep.screen_features(FRAME, "y", given=["z"]), "no column 'z'"),
    (lambda: gpudep.screen_features(FRAME[["x", "y", "y"]], "y"), "Several columns are named"),
    (lambda: gpudep.screen_features(FRAME[["y"]], "y"), "no columns to screen"),
    (lambda: gpudep.screen_features(FRAME, [1] * 4), "fewer than two levels"),
    (lambda: gpudep.screen_features(FRAME, [None] * 4), "fewer than two levels"),
    (lambda: gpudep.screen_features(FRAME, Y, given=[None] * 4), "given is missing in every row"),
    (lambda: gpudep.screen_features(FRAME, Y, fwer=True, method="exact"), "every permutation"),
    (
        lambda: gpudep.screen_features(FRAME / 3, Y, measure="dcor"),
        "'x' looks continuous.*Also unusable: 'y'",
    ),
    (
        lambda: gpudep.screen_features(np.eye(4) / 2, Y, measure="dcor"),
        "Column '0' looks continuous",
    ),
    (lambda: gpudep.pairwise(DATA, missing="raise"), r"Column 'gaps' has \d+ missing values"),
    (lambda: gpudep.pairwise(FRAME, given=["x", "y"]), "no columns besides"),
    (lambda: gpudep.pairwise(np.zeros((2, 2, 2))), "one row for each sample"),
    (lambda: gpudep.screen_pairs(FRAME[["x"]]), "at least two columns"),
    (lambda: gpudep.screen_pairs(FRAME, max_pvalue=5), "max_pvalue must be above 0"),
    (lambda: gpudep.screen_pairs(FRAME, min_statistic=np.nan), "min_statistic must be a number"),
]


@pytest.mark.parametrize(("call", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input(call, message):
    with pytest.raises(gpudep.InputError, match=message):
        call()


def test_equal_text_is_one_level_whether_or_not_it_is_one_object():
    rng = np.random.default_rng(0)
    x, y = rng.integers(4, size=(2, 3000))
    names = np.array(["low", "high", "".join(["hi", "gh"]), None], object)
    expected = gpudep.dcor(np.array([0, 1, 1, np.nan])[x], y)
    assert gpudep.dcor(names[x], y) == expected
    assert gpudep.dcor(names[x.repeat(2)][::2], y) == expected
