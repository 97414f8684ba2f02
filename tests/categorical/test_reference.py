"""Agreement with established tools."""

import numpy as np
import pandas as pd
import pytest

import gpudep
from tests.categorical.cases import assert_within_error

TWOWAY = ["twoway_dense", "twoway_large", "twoway_sparse"]
THREEWAY = ["threeway_binary", "threeway_dense", "threeway_sparse", "threeway_tiny_strata"]
DRAWS = 40_000
DRAWN = {"method": "permutation", "n_resamples": DRAWS, "rng": 1}

# Each entry's measure, and its factor over the 0/1 metric
DISTANCES = {
    "energy_dcov_01": ("dcov", 1),
    "energy_dcor_01": ("dcor", 1),
    "energy_dcovU_01": ("u_dcov_sqr", 1),
    "energy_bcdcor_01": ("u_dcor_sqr", 1),
    "energy_dcov_onehot": ("dcov", 2**0.5),
    "energy_dcor_onehot": ("dcor", 1),
    "energy_dcovU_onehot": ("u_dcov_sqr", 2),
    "energy_bcdcor_onehot": ("u_dcor_sqr", 1),
    "dcor_distance_covariance_onehot": ("dcov", 2**0.5),
    "dcor_distance_correlation_onehot": ("dcor", 1),
    "dcor_u_distance_covariance_sqr_onehot": ("u_dcov_sqr", 2),
    "dcor_u_distance_correlation_sqr_onehot": ("u_dcor_sqr", 1),
}


def is_close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


def assert_same_pvalue(result, entry):
    assert_within_error(result.pvalue, entry["p"], 1 / (1 / DRAWS + 1 / entry["draws"]))


def as_g(result):
    return 2 * result.n * np.log(2) * result.statistic


@pytest.mark.parametrize("case", TWOWAY)
def test_distance_measures_by_every_route(reference, case):
    data, expected = reference(case)
    for entry, (measure, factor) in DISTANCES.items():
        stored = is_close(expected[entry] / factor)
        assert gpudep.dependence(data.x, data.y, measure=measure) == stored
        assert gpudep.table_dependence(expected["table"], measure=measure) == stored
        assert gpudep.pairwise(data, measure=measure).x.y == stored
    assert gpudep.dcor(data.x, data.y) == is_close(expected["energy_dcor_01"])
    squared = gpudep.dcov(data.x, data.y) ** 2
    assert 2 * len(data) * squared == is_close(expected["energy_dcov_test"]["statistic"])


@pytest.mark.parametrize("case", TWOWAY)
def test_usp_statistic_is_u_dcov_less_a_function_of_the_margins(reference, case):
    data, expected = reference(case)
    n, (a, b) = len(data), ((data[name].value_counts() ** 2).sum() for name in "xy")
    rest = (a + b) / (n * (n - 1) * (n - 3)) - n / ((n - 1) * (n - 3))
    rest += (3 * n - 2) * a * b / (n**3 * (n - 1) * (n - 2) * (n - 3))
    actual = gpudep.dependence(data.x, data.y, measure="u_dcov_sqr")
    assert actual - rest == is_close(expected["usp"]["statistic"])


@pytest.mark.parametrize("case", TWOWAY)
def test_chi2_and_g_tests(reference, case):
    data, expected = reference(case)
    for measure, entries in [("chi2", ["chisq", "bnlearn_x2"]), ("mi", ["g_test", "bnlearn_mi"])]:
        result = gpudep.independence_test(data.x, data.y, measure=measure, method="asymptotic")
        statistic = as_g(result) if measure == "mi" else result.statistic
        for entry in map(expected.get, entries):
            assert (statistic, result.df, result.pvalue) == is_close(
                (entry["statistic"], entry["df"], entry["p"])
            )


@pytest.mark.parametrize("case", TWOWAY)
def test_marginal_permutation_pvalues(reference, case):
    data, expected = reference(case)
    for measure, entries in {
        "dcov": ["mc_dcov", "energy_dcov_test"],
        "u_dcov_sqr": ["mc_dcovU", "usp"],
        "chi2": ["chisq_mc", "bnlearn_mc-x2"],
        "mi": ["bnlearn_mc-mi"],
    }.items():
        result = gpudep.independence_test(data.x, data.y, measure=measure, **DRAWN)
        for entry in entries:
            assert_same_pvalue(result, expected[entry])


@pytest.mark.parametrize("case", THREEWAY)
@pytest.mark.parametrize(("measure", "name"), [("chi2", "x2"), ("mi", "mi")])
def test_conditional_chi2_and_g_tests(reference, case, measure, name):
    data, expected = reference(case)
    arguments = {"x": data.x, "y": data.y, "given": data.z, "measure": measure}
    result = gpudep.independence_test(**arguments, method="asymptotic")
    statistic = as_g(result) if measure == "mi" else result.statistic
    assert statistic == is_close(expected[f"bnlearn_{name}"]["statistic"])
    adjusted = expected[f"bnlearn_{name}-adf"]
    assert result.df == adjusted["df"]
    if adjusted["statistic"]:  # bnlearn declines to test sparse tables.
        assert result.pvalue == is_close(adjusted["p"])
    drawn = gpudep.independence_test(**arguments, **DRAWN)
    assert_same_pvalue(drawn, expected[f"bnlearn_mc-{name}"])


@pytest.mark.parametrize("case", THREEWAY)
def test_cmh(reference, case):
    data, expected = reference(case)
    result = gpudep.cmh_test(data.x, data.y, given=data.z, method="asymptotic")
    stored = expected["cmh"]
    assert (result.statistic, result.df, result.pvalue) == is_close(
        (stored["statistic"], stored["df"], stored["p"])
    )
    assert_same_pvalue(gpudep.cmh_test(data.x, data.y, given=data.z, **DRAWN), expected["cmh_mc"])


def test_odour_best_tells_poisonous_mushrooms(data_dir):
    data = pd.read_csv(data_dir / "categorical" / "agaricus-lepiota.data", na_values="?")
    table = gpudep.screen_features(data, data.columns[0], rng=0, n_resamples=1000)
    assert table.index[0] == "odor"
    assert table.n["stalk-root"] == 8124 - 2480
    assert "does not vary" in table.note["veil-type"]
