"""One seed gives one answer, whatever the resources and however the data is stored."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpudep
from tests.categorical.cases import make_survey

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")

FEW = {"n_resamples": 200, "method": "permutation", "rng": 5}
# Each pair of strata has one for either sampler.
STACK = np.random.default_rng(0).integers(0, 9, (5, 2, 3, 3)) + np.array([0, 40])[:, None, None]

CALLS = {
    "dependence": lambda d, **o: gpudep.dependence(d.gaps, d.y, given=d.z, backend=o["backend"]),
    "table_dependence": lambda d, **o: gpudep.table_dependence(STACK, backend=o["backend"]),
    "pairwise": lambda d, **o: gpudep.pairwise(d, given="z", backend=o["backend"]),
    "independence_test": lambda d, **o: gpudep.independence_test(d.linked, d.y, given=d.z, **o),
    "table_test": lambda d, **o: gpudep.table_test(STACK, stratified=True, measure="mi", **o),
    "homogeneity_test": lambda d, **o: gpudep.homogeneity_test(d.gaps, d.y, d.z, **o),
    "cmh_test": lambda d, **o: gpudep.cmh_test(d.linked, d.y, given=d.z, **o),
    "partial_dcor_test": lambda d, **o: gpudep.partial_dcor_test(d.b, d.y, d.z, **o),
    "screen_features": lambda d, **o: gpudep.screen_features(d, "y", given="z", **o),
    "fwer": lambda d, **o: gpudep.screen_features(d, "y", given="z", fwer=True, **o),
    "screen_pairs": lambda d, **o: gpudep.screen_pairs(d, min_statistic=0.12, **o),
}


def as_table(result):
    if isinstance(result, gpudep.Result):
        names = ["statistic", "pvalue", "n", "n_resamples", "method"]
        return pd.DataFrame({name: np.ravel(getattr(result, name)) for name in names})
    return result if isinstance(result, pd.DataFrame) else pd.DataFrame(np.ravel(result))


def assert_identical(actual, expected):
    assert_frame_equal(as_table(actual), as_table(expected), check_exact=True)


def assert_same_pvalues(actual, expected):
    """A statistic's last digit depends on the order in which cells are summed."""
    actual, expected = as_table(actual), as_table(expected)
    assert_frame_equal(actual, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", CALLS)
def test_any_backend(name, backend):
    call = partial(CALLS[name], make_survey(70), **FEW)
    assert_identical(call(backend=backend), call(backend="cpu"))


@pytest.mark.parametrize("name", CALLS)
def test_any_threads_and_memory(name):
    call = partial(CALLS[name], make_survey(), n_resamples=3000, rng=5, backend="cpu")
    with gpudep.options(threads=1):
        expected = call()
    for resources in [{"threads": 3}, {"threads": 2, "memory": 200_000}]:
        with gpudep.options(**resources):
            assert_identical(call(), expected)


@pytest.mark.parametrize("name", CALLS)
def test_any_level_names(name):
    data, call = make_survey(), partial(CALLS[name], n_resamples=3000, rng=5, backend="cpu")
    for rename in [lambda level: f"level {-level}", lambda level: (level * 7 + 3) % 41 - 9]:
        assert_same_pvalues(call(data.map(rename, na_action="ignore")), call(data))


@pytest.mark.parametrize("name", [name for name in CALLS if "test" in name or "screen" in name])
def test_a_seed_repeats_a_run_and_global_random_state_is_untouched(name):
    call = partial(CALLS[name], make_survey(), method="permutation", n_resamples=500, backend="cpu")
    before = np.random.get_state()[1:3]  # noqa: NPY002
    for rng in [None, np.random.default_rng(1)]:
        first = call(rng=rng)
        seed = first.attrs["seed"] if isinstance(first, pd.DataFrame) else first.seed
        assert_identical(call(rng=seed), first)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_seeds_differ():
    pvalues = {gpudep.table_test([[9, 5], [6, 8]], rng=seed).pvalue for seed in range(5)}
    assert len(pvalues) > 2


@pytest.mark.parametrize("name", [name for name in CALLS if "dependence" not in name][1:])
def test_checkpoint_extends_only_matching_study(name, tmp_path):
    call, path = partial(CALLS[name], method="permutation", backend="cpu"), tmp_path / "saved"
    call(make_survey(), n_resamples=100, rng=5, checkpoint=path)
    resumed = call(make_survey(), n_resamples=200, checkpoint=path)
    assert_identical(resumed, call(make_survey(), n_resamples=200, rng=5))
    other = make_survey(seed=1), 6 if name == "table_test" else 5
    with pytest.raises(gpudep.InputError, match="another study"):
        call(other[0], n_resamples=200, rng=other[1], checkpoint=path)


def raise_write_error(values):
    values = values.copy()
    values.flags.writeable = False
    return values


STORAGE = {
    **{
        str(dtype): partial(np.array, dtype=dtype)
        for dtype in ["i1", "u8", "f2", "f4", np.longdouble, ">i4", "U3", object]
    },
    "by column": np.asfortranarray,
    "strided": lambda values: values.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": raise_write_error,
    "beyond int8": lambda values: values * 10**12 - 7,
}


@pytest.mark.parametrize("storage", STORAGE)
def test_any_dtype_and_layout(storage):
    values = make_survey().drop(columns="gaps").to_numpy()
    stored = STORAGE[storage](values)
    call = partial(gpudep.screen_features, target=0, given=1, **FEW)
    assert_same_pvalues(call(stored), call(values))
    assert gpudep.dcor(stored[:, 0], stored[:, 5]) == gpudep.dcor(values[:, 0], values[:, 5])
    np.testing.assert_array_equal(stored, STORAGE[storage](values))


@pytest.mark.parametrize("dtype", ["u1", "i4", "u8", "f4", ">i8", object])
def test_any_dtype_of_counts(dtype):
    stored = np.asfortranarray(STACK.astype(dtype))
    assert_identical(gpudep.table_dependence(stored), gpudep.table_dependence(STACK))
    assert_identical(gpudep.table_test(stored, **FEW), gpudep.table_test(STACK, **FEW))


@pytest.mark.parametrize("fwer", [False, True])
def test_a_raw_pvalue_does_not_depend_on_the_other_features(fwer):
    data, raw = make_survey(), ["statistic", "pvalue", "n_resamples", "method"]
    call = partial(gpudep.screen_features, target=data.y, given=data.z, fwer=fwer, rng=1)
    together = call(data.drop(columns=["y", "z"]))
    for names in [["linked"], ["gaps", "a"]]:
        assert_identical(call(data[names]).loc[names, raw], together.loc[names, raw])


def test_a_pair_or_table_does_not_depend_on_the_others():
    data = make_survey()
    pairs = gpudep.screen_pairs(data, rng=1).set_index(["x", "y"])
    assert gpudep.screen_pairs(data[["a", "gaps"]], rng=1).pvalue[0] == pairs.pvalue["a", "gaps"]
    together = gpudep.table_test(STACK, rng=1).pvalue
    assert gpudep.table_test(STACK[3, 1], rng=1).pvalue == together[3, 1]


def measure_peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("test", [gpudep.independence_test, gpudep.cmh_test])
def test_memory_is_flat_in_the_permutations(test):
    call = partial(test, [0, 0, 1, 1], [0, 1, 0, 1], method="permutation", backend="cpu")
    with gpudep.options(threads=1):
        call(n_resamples=10)
        few, many = (measure_peak_memory(partial(call, n_resamples=10**power)) for power in (4, 7))
    assert many < few + 2 * 2**20  # one full block of draws


def test_a_screen_of_many_levels_stays_within_the_memory_budget():
    rng = np.random.default_rng(0)
    data, target = rng.integers(0, 100, (500, 3000), np.int8), rng.integers(0, 4, 500)
    call = partial(gpudep.screen_features, data, target, measure="chi2", method="asymptotic")
    with gpudep.options(threads=1, memory=2**24):
        call()
        assert measure_peak_memory(call) < 2**24


@pytest.mark.parametrize(
    ("table", "stored"),
    [
        ([[9, 5, 3], [6, 8, 4]], 2.04150243),
        ([[9000, 8900], [7000, 7050]], 1.059607955),
        (np.eye(60, dtype=int)[::-1] + np.eye(60, dtype=int), 3511.32),
    ],
    ids=["ranks", "cells", "urn"],
)
def test_a_seed_draws_the_same_on_every_machine(table, stored):
    drawn = gpudep.table_test(table, measure="chi2", n_resamples=1, rng=7).null_distribution(1000)
    assert drawn.mean() == pytest.approx(stored, rel=1e-9)
