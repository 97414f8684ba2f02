import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpudep
from gpudep import InputError, continuous
from tests.continuous import definitions

each_measure = pytest.mark.parametrize("name", definitions.MEASURES)
each_width = pytest.mark.parametrize("shape", [(), (3,)], ids=["vector", "matrix"])


def simulate_pair(n, shape=(), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, *shape))
    return x, x**2 + rng.normal(size=x.shape)


@pytest.mark.parametrize("case", ["continuous_univariate", "continuous_multivariate"])
def test_values_of_the_energy_package(reference, case):
    table, expected = reference(case)
    x, y, z = (table.filter(regex=f"^{block}") for block in "xyz")
    actual = {
        "dcov": continuous.dcov(x, y),
        "dcor": continuous.dcor(x, y),
        "dcovU": continuous.u_dcov_sqr(x, y),
        "bcdcor": continuous.u_dcor_sqr(x, y),
        "pdcov": continuous.partial_dcov(x, y, z),
        "pdcor": continuous.partial_dcor(x, y, z),
    }
    assert actual == pytest.approx({name: expected[f"energy_{name}"] for name in actual}, rel=1e-12)


@each_measure
@each_width
@pytest.mark.parametrize("n", [1, 2, 3, 4, 8, 9, 64, 65, 600])
def test_measure_matches_reference(name, shape, n):
    x, y = simulate_pair(n, shape)
    assert getattr(continuous, name)(x, y) == pytest.approx(
        definitions.compute_measure(name, x, y), rel=1e-10
    )


@each_measure
@each_width
def test_strata_are_averaged_by_size(name, shape):
    x, y = simulate_pair(90, shape)
    given = np.random.default_rng(1).permutation(np.repeat(range(6), [50, 20, 14, 3, 2, 1]))
    x[given == 1] *= 1000
    y[given == 2] = 7
    expected = definitions.compute_measure(name, x, y, given)
    assert getattr(continuous, name)(x, y, given=given) == pytest.approx(expected, rel=1e-10)


ILL_CONDITIONED = {
    "offset": lambda v: v + 1e13,
    "ties": lambda v: np.round(v / 2) * 0.1,
    "outlier": lambda v: np.append(v[1:], 1e12),
    "heavy tails": lambda v: np.exp(4 * v.clip(-4, 4)),
    "int8": lambda v: (v * 90).clip(-128, 127).astype(np.int8),
    "large int64": lambda v: (v * 9).astype(np.int64) - 2**62,
    "wide int64": lambda v: (np.tanh(v) * 9e18).astype(np.int64),
    "uint64": lambda v: np.uint64(2**64 - 1) - (v * v * 9).astype(np.uint64),
    "float32": lambda v: (v + 1000).astype(np.float32),
    "bool": lambda v: v > 0.3,
}


@pytest.mark.parametrize("transform", ILL_CONDITIONED.values(), ids=ILL_CONDITIONED)
def test_ill_conditioned_data_matches_exact_fractions(transform):
    x, y = map(transform, simulate_pair(24))
    for name in definitions.MEASURES:
        expected = definitions.compute_measure(
            name, definitions.to_fractions(x), definitions.to_fractions(y)
        )
        assert getattr(continuous, name)(x, y) == pytest.approx(expected, rel=1e-11)
        if transform is not ILL_CONDITIONED["outlier"]:
            as_matrix = np.column_stack([x, np.zeros_like(x)])
            assert getattr(continuous, name)(as_matrix, y) == pytest.approx(expected, rel=1e-9)


@each_width
@pytest.mark.parametrize("scale", [1e-150, 1e150, 1e-300, 1e300])
def test_extreme_scales(shape, scale):
    x, y = simulate_pair(40, shape)
    z = x + y[::-1]
    for function, power in [("dcor", 0), ("u_dcor_sqr", 0), ("dcov", 1), ("u_dcov_sqr", 2)]:
        measure = getattr(continuous, function)
        assert measure(x * scale, y / scale) == pytest.approx(measure(x, y), rel=1e-12)
        if power * abs(np.log10(scale)) < 301:
            scaled = measure(x * scale, y * scale) / scale**power
            assert scaled == pytest.approx(measure(x, y), rel=1e-12)
    expected = continuous.partial_dcor(x, y, z)
    assert continuous.partial_dcor(x * scale, y * scale, z / scale) == pytest.approx(expected)


def test_many_tied_integers_agree_with_their_table():
    rng = np.random.default_rng(2)
    x, y = rng.integers(2, size=(2, 200_000))
    assert continuous.dcor(x, y) == pytest.approx(gpudep.dcor(x, y), rel=1e-8)
    assert continuous.dcor(np.arange(len(x)), -3 * np.arange(len(x))) == pytest.approx(1, abs=1e-13)


@each_width
def test_constant_input_returns_zero(shape):
    x, y = simulate_pair(12, shape)
    constant, single_outlier = np.full_like(x, 0.1), np.full_like(x, 0.1)
    single_outlier[3] = 0.7
    assert [getattr(continuous, name)(constant, y) for name in definitions.MEASURES] == [0] * 4
    assert continuous.u_dcor_sqr(single_outlier, y) == continuous.u_dcor_sqr(np.eye(12) / 3, y) == 0
    assert continuous.partial_dcor(x, y, 3 * x + 1) == continuous.partial_dcov(x, y, y) == 0
    assert continuous.partial_dcor(x, y, constant) == pytest.approx(continuous.u_dcor_sqr(x, y))


def test_matrices_stay_within_the_memory_budget():
    x, y = simulate_pair(1500, (14,))
    expected = continuous.dcor(x, y)
    tracemalloc.start()
    with gpudep.options(memory=2**20, threads=1):
        actual = continuous.dcor(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual == expected
    assert peak < 2**20


def test_input_types_agree():
    x, y = simulate_pair(20, (2,))
    x = np.round(x * 9)
    expected = continuous.dcor(x, y[:, 0])
    frame = pd.DataFrame(x, columns=["a", "b"])
    for converted in [x.tolist(), frame, frame.astype("Int64"), dict(frame), sparse.csr_array(x)]:
        assert continuous.dcor(converted, list(y[:, 0])) == pytest.approx(expected)
    assert continuous.dcor(frame, pd.Series(y[:, 0])[::-1]) == pytest.approx(expected)


def test_incomplete_rows_are_omitted():
    x, y = simulate_pair(20)
    expected = continuous.dcor(x[3:], y[3:])
    incomplete = [None, *x[1:]], np.ma.masked_array(y, np.arange(20) == 1)
    assert continuous.dcor(*incomplete, given=["a", "a", None, *"a" * 17]) == expected
    assert continuous.dcor(pd.Series(x), pd.Series(y)[3:]) == expected


def test_large_integers_with_missing_value():
    x, y = [None, *(2**62 + step for step in range(5))], [0, 0, 1, 4, 9, 16]
    expected = continuous.dcor(range(5), y[1:])
    assert continuous.dcor(x, y) == continuous.dcor(pd.array(x, "Int64"), y) == expected


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2, np.inf, 4], {}, "infinite"),
        ([1, 2, np.nan, 4], {"missing": "raise"}, "x has missing values in 1 of 4"),
        ([1, 2, 3, 4], {"given": [1, 1, 1, None], "missing": "raise"}, "given has missing"),
        ([1, 2, 3, 4], {"missing": "level"}, "missing must be"),
        ([1, 2, 3, 4], {"backend": "gpu"}, "backend must be"),
        ([None] * 4, {}, "Every row"),
        ([1, 2, 3], {}, "3 rows but y has 4"),
        ([], {}, "no values"),
        (np.empty((4, 0)), {}, "no values"),
        (list("1234"), {}, "must hold numbers"),
        (pd.Categorical([1, 2, 3, 4]), {}, "categorical"),
        (pd.DataFrame({"age": range(4), "sex": list("fmfm")}), {}, "Column 'sex' of x"),
        (np.arange(4) * 1j, {}, "complex"),
        ([[1, 2], [3], [4, 5], [6, 7]], {}, "same length"),
        (np.ones((4, 2, 2)), {}, "shape"),
        (np.array([1, 5, 2, 9]) * 1e300, {}, "overflows float64"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(InputError, match=message):
        continuous.u_dcov_sqr(x, np.array([1, 3, 2, 8]) * 1e100, **options)
