import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpudep import dependence, independence_test
from gpudep.backends.selection import CPU, select_backend
from gpudep.categorical.measures import MEASURES, Measure
from gpudep.inputs.frames import as_column
from gpudep.inputs.labels import Labels, encode_labels, stack_labels
from gpudep.networks.evidence.categorical import CategoricalEvidence
from gpudep.networks.evidence.conditional_cells import count_dense_cells, count_sparse_cells
from gpudep.networks.evidence.interface import NONE, Criterion
from gpudep.networks.label_codes import encode_table
from gpudep.resampling.stopping import Plan

BY_TEST = Criterion(alpha=0.05)


def as_codes(values):
    return stack_labels([Labels(row, row.max() + 1) for row in values])


def build_evidence(values, measure="chi2", criterion=BY_TEST, method="asymptotic", backend="cpu"):
    plan, choice = Plan.from_method(method, 199, 64), select_backend(backend, 0)
    return CategoricalEvidence(
        as_codes(values), Measure.from_name(measure), criterion, plan, 0, choice
    )


def draw_tests(levels, n, count=30, width=5):
    rng = np.random.default_rng(0)
    values = (rng.integers(3, size=n) + rng.integers(np.c_[levels], size=(len(levels), n)) // 2) % (
        np.c_[levels]
    )
    values[::2][rng.random(values[::2].shape) < 0.05] = -1
    tests = np.array([rng.permutation(len(levels))[:width] for _ in range(count)], np.int32)
    tests[:, 2:][rng.random((count, width - 2)) < 0.5] = NONE
    return values, tests


def as_arguments(values, test):
    columns = [pd.Series(values[v]).mask(values[v] < 0) for v in test if v != NONE]
    return {"x": columns[0], "y": columns[1], "given": columns[2:] or None}


@pytest.mark.parametrize(("levels", "n"), [([2, 3, 1, 4, 5, 9], 4200), ([2, 3, 130, 2, 4], 333)])
def test_joint_tables_match_reference_counting(backend, levels, n):
    values, tests = draw_tests(levels, n, count=12)
    codes = as_codes(values)
    counted = count_dense_cells(select_backend(backend, 0).backend, codes, tests)
    index, count = [], []
    for offset, test in zip(counted.offsets, tests, strict=False):
        variables = test[test != NONE][::-1]
        rows = values[variables][:, (values[variables] >= 0).all(axis=0)]
        cells = np.ravel_multi_index(rows, codes.levels[variables])
        index += (offset + np.unique(cells)).tolist()
        count += np.unique(cells, return_counts=True)[1].tolist()
    assert (counted.index.tolist(), counted.count.tolist()) == (index, count)


def test_sorting_finds_the_same_cells_as_counting():
    values, tests = draw_tests([2, 3, 7, 4, 5, 9], 200)
    codes = as_codes(values)
    for actual in zip(
        count_sparse_cells(codes, tests), count_dense_cells(CPU, codes, tests), strict=True
    ):
        assert_array_equal(*actual)


@pytest.mark.parametrize("measure", MEASURES)
def test_statistics_are_those_of_single_calls(measure):
    values, tests = draw_tests([2, 3, 40, 4, 25, 9], 400, count=12)
    expected = [dependence(**as_arguments(values, test), measure=measure) for test in tests]
    assert_allclose(
        build_evidence(values, measure).get_outcomes(tests).statistic, expected, atol=1e-12
    )


@pytest.mark.parametrize("measure", ["mi", "dcor"])
def test_pvalues_and_rows_are_those_of_single_calls(measure):
    values, tests = draw_tests([2, 3, 6, 4, 5], 400, count=8)
    outcomes = build_evidence(values, measure).get_outcomes(tests)
    for test, pvalue, n in zip(tests, outcomes.pvalue, outcomes.n, strict=True):
        single = independence_test(
            **as_arguments(values, test), measure=measure, method="asymptotic"
        )
        assert (pvalue, n) == (pytest.approx(single.pvalue), single.n)


@pytest.mark.parametrize("measure", ["chi2", "mi"])
@pytest.mark.parametrize("criterion", [BY_TEST, Criterion(threshold=0.1)])
def test_stratum_sums_give_the_outcomes_of_listed_cells(measure, criterion):
    values, tests = draw_tests([2, 3, 1, 4, 5, 9, 30, 70, 3], 400, count=200, width=7)
    summed, listed = (build_evidence(values, measure, criterion) for _ in range(2))
    listed._uses_sums = False
    assert_allclose(summed.get_outcomes(tests), listed.get_outcomes(tests), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("given", [7, 16, 300])
def test_only_the_strata_that_occur_are_indexed(given):
    """20⁷ strata would fill the memory, 20¹⁶ overflow an int64, and 20³⁰⁰ a float."""
    rng = np.random.default_rng(1)
    stratum = rng.integers(50, size=1000)
    patterns = np.hstack([rng.integers(20, size=(given, 49)), np.full((given, 1), 19)])
    values = np.vstack([rng.integers(3, size=(2, 1000)), patterns[:, stratum]])
    wide = build_evidence(values).get_outcomes(np.arange(given + 2)[None])
    narrow = build_evidence(np.vstack([values[:2], stratum])).get_outcomes(np.array([[0, 1, 2]]))
    assert_allclose(wide, narrow)


def test_a_stratum_with_a_constant_variable_adds_nothing():
    rng = np.random.default_rng(2)
    values = rng.integers(3, size=(3, 200))
    extra = [np.zeros(50, int), rng.integers(3, size=50), np.full(50, 3)]
    test = np.array([[0, 1, 2]])
    without, with_it = (
        build_evidence(v).get_outcomes(test) for v in (values, np.hstack([values, extra]))
    )
    assert_allclose(with_it[:3], without[:3])


def test_a_threshold_applies_to_chi2_over_n():
    values, test = np.array([[0, 0, 1, 1] * 25, [0, 0, 1, 1] * 25]), np.array([[0, 1]])
    assert build_evidence(values, criterion=Criterion(threshold=0.1)).get_strength(
        test
    ) == pytest.approx(1)


def test_overwhelming_tests_keep_their_order():
    x = np.arange(40_000) % 2
    values = np.array([x, x ^ (np.arange(40_000) < 100), x ^ (np.arange(40_000) < 900)])
    stronger, weaker = build_evidence(values).get_strength(np.array([[0, 1], [0, 2]]))
    assert np.inf > stronger > weaker


@pytest.mark.parametrize("method", ["asymptotic", "sequential"])
def test_backends_agree(cuda, method):
    values, tests = draw_tests([2, 3, 6, 4, 5], 150, count=6, width=4)
    on_cpu, on_gpu = (build_evidence(values, method=method, backend=name) for name in ("cpu", cuda))
    assert_array_equal(on_gpu.get_outcomes(tests), on_cpu.get_outcomes(tests))
    assert_array_equal(on_gpu.compute_weights(), on_cpu.compute_weights())


@pytest.mark.parametrize(
    ("measure", "method"), [("chi2", "asymptotic"), ("dcor", "asymptotic"), ("mi", "permutation")]
)
@pytest.mark.parametrize(("levels", "strata"), [(2, 3), (4, 40), (12, 15)])
def test_null_calibration_on_sparse_tables(measure, method, levels, strata):
    rng = np.random.default_rng(3)
    z = rng.integers(strata, size=300)
    skewed = (rng.random((1600, 300)) ** 2 * levels).astype(int)
    tests = np.column_stack([np.arange(1600).reshape(-1, 2), np.full(800, 1600)])
    tested = build_evidence(np.vstack([(skewed + z) % levels, z]), measure, method=method)
    assert 0.025 < np.mean(tested.get_outcomes(tests).pvalue <= 0.05) < 0.075


def test_a_coarser_copy_is_separated_only_where_it_says_less():
    rng = np.random.default_rng(0)
    fine = rng.integers(4, size=2000)
    noisy = [np.where(rng.random(2000) < 0.2, 0, cause) for cause in (fine, fine // 2)]
    actual = build_evidence(np.array([fine, fine // 2, *noisy]))
    child_of_fine, child_of_coarse = actual.get_strength(np.array([[1, 2, 0], [1, 3, 0]]))
    assert child_of_fine < actual.cutoff < child_of_coarse


@pytest.mark.parametrize("missing", ["omit", "level"])
def test_a_table_is_encoded_like_its_single_columns(missing):
    labels = ["c", None, "a", "c", "b"]
    table = pd.DataFrame(
        {
            "categories": pd.Categorical(labels, categories=["a", "unused", "b", "c"]),
            "many categories": pd.Categorical([199, 3, None, 3, 0], categories=range(200)),
            "empty": pd.Categorical([None] * 5),
            "text": labels,
            "integers": [7, 7, -1, 2, 7],
            "dates": pd.to_datetime(["2020-01-02", None, "2020-01-01", "2020-01-02", None]),
        }
    )[::-1]
    expected = [encode_labels(as_column(table[name], name), name, missing) for name in table]
    for actual_part, expected_part in zip(
        encode_table(table, missing), stack_labels(expected), strict=True
    ):
        assert_array_equal(actual_part, expected_part)
