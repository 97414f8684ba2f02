import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpudep
from gpudep import DataWarning, InputError, screen_statistic
from gpudep.backends.selection import CPU
from gpudep.custom.arrangements import Arrangements

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")


def compute_covariance(data, labels, xp):
    return xp.abs(data.T @ (labels - labels.mean(axis=1, keepdims=True)).T)


def simulate_screen(row_count=40, column_count=12):
    data = np.random.default_rng(0).normal(size=(row_count, column_count))
    labels = np.arange(row_count) % 2
    data[:, 0] += 2 * labels
    return data, labels


def test_enumeration_lists_each_arrangement_once_and_the_observed_one_first():
    labels = np.array([2, 0, 1, 0, 1, 1, 5])
    strata = np.array([3, 0, 3, 3, 0, 3, 1])
    expected = {
        tuple(labels[list(order)])
        for order in permutations(range(7))
        if (strata[list(order)] == strata).all()
    }
    arrangements = Arrangements(labels, strata)
    actual = arrangements.enumerate_range(CPU, range(arrangements.count))
    assert sorted(map(tuple, actual)) == sorted(expected)
    assert actual[0].tolist() == labels.tolist()
    assert set(map(tuple, arrangements.draw_random(CPU, 1, range(500)))) == expected


@pytest.mark.parametrize("labels", [[0, 0, 1, 0, 1, 0, 1], [0.3, 1.2, 0.3, 2.5, 4.0, 0.1, 7.0]])
@pytest.mark.parametrize(("offset", "dtype"), [(0, float), (1e5, float), (0, np.float32)])
def test_small_designs_agree_with_scipy_despite_rounded_ties(labels, offset, dtype):
    tenths = np.random.default_rng(1).integers(5, size=(7, 6))
    result = screen_statistic((tenths / 10 + offset).astype(dtype), labels, compute_covariance)
    centred = np.rint(70 * (labels - np.mean(labels)))
    for test, column in enumerate(tenths.T):
        expected = stats.permutation_test(
            [centred],
            lambda x, axis, column=column: abs(x @ column),
            permutation_type="pairings",
            alternative="greater",
        )
        assert result.pvalue[test] == pytest.approx(expected.pvalue, rel=1e-12)
    assert (result.method == "exact").all()
    assert not result.pvalue_is_bound.any()


def test_level_holds_with_confounding_missing_labels_and_unbalanced_groups():
    rng = np.random.default_rng(2)
    raw, familywise = [], []
    for seed in range(150):
        site = rng.integers(2, size=50)
        labels = np.where(rng.random(50) < 0.1 + 0.3 * site, 1.0, 0.0)
        labels[rng.random(50) < 0.3 * site] = np.nan
        data = (rng.exponential(size=(50, 10)) + 3 * site[:, None]) * np.logspace(-3, 3, 10)
        options = {"given": site, "fwer": True, "n_resamples": 199, "rng": seed}
        result = screen_statistic(data, labels, compute_covariance, **options)
        raw.append(result.pvalue)
        familywise.append(result.pvalue_fwer.min())
    assert 0.03 < np.mean(np.array(raw) <= 0.05) < 0.07
    assert 0.1 < np.mean(np.array(familywise) <= 0.2) < 0.3


def test_max_t_does_not_depend_on_the_units_of_the_tests():
    data, labels = simulate_screen()
    options = {"fwer": True, "n_resamples": 999, "rng": 0}
    expected = screen_statistic(data, labels, compute_covariance, **options)
    actual = screen_statistic(data * np.logspace(-6, 6, 12), labels, compute_covariance, **options)
    pd.testing.assert_series_equal(actual.pvalue_fwer, expected.pvalue_fwer)
    assert actual.pvalue_fwer[0] < 0.01


def test_labels_of_any_type_and_named_columns_give_the_same_pvalues():
    data, labels = simulate_screen()
    options = {"n_resamples": 200, "rng": 0}
    expected = screen_statistic(data[1:], labels[1:], compute_covariance, **options).pvalue
    frame = pd.DataFrame(data).add_prefix("c")
    for values in [[False, True], ["a", "b"], pd.Categorical(["z", "a"], ["z", "a"])]:
        column = pd.Series(values).convert_dtypes().take(labels).reset_index(drop=True)
        column[0] = None
        actual = screen_statistic(frame.assign(y=column), "y", compute_covariance, **options)
        assert actual.pvalue.to_dict() == expected.add_prefix("c").to_dict()
    assert actual.attrs["levels"] == ["z", "a"]
    assert actual.attrs["n_omitted"] == 1

    def read_dict(data, labels, xp):
        return compute_covariance(data["x"], labels, xp)

    actual = screen_statistic({"x": frame}, column[::-1], read_dict, **options)
    assert actual.pvalue.to_dict() == expected.to_dict()


def test_columnwise_evaluates_only_running_tests_and_changes_no_result():
    data, labels = simulate_screen()
    widths = []

    def record_width(data, labels, xp):
        widths.append(data.shape[1])
        return compute_covariance(data, labels, xp)

    options = {"n_resamples": 20_000, "rng": 0}
    actual = screen_statistic(data, labels, record_width, columnwise=True, **options)
    assert widths[-1] == 1
    assert actual.n_resamples.min() == 64
    expected = screen_statistic(data, labels, compute_covariance, **options)
    pd.testing.assert_frame_equal(actual, expected)

    def divide_by_total(data, labels, xp):
        values = compute_covariance(data, labels, xp)
        return values / values.sum(axis=0)

    with pytest.raises(InputError, match="subset of the columns"):
        screen_statistic(data, labels, divide_by_total, columnwise=True)


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda data, labels, xp: labels @ data, "Transpose"),
        (lambda data, labels, xp: labels @ data[:, :1], "Transpose"),
        (lambda data, labels, xp: labels @ data[:, 0], r"result\[None\]"),
        (lambda data, labels, xp: None, "real numbers"),
        (lambda data, labels, xp: data.T @ labels.T * np.nan, "NaN for the observed labels in 12"),
        (lambda data, labels, xp: xp.sqrt(data.T[:1] @ (labels.T - 0.5)), "NaN for permuted"),
        (lambda data, labels, xp: data.T @ (labels - labels.mean(axis=0)).T, "different values"),
        ("mean", "must be a function"),
    ],
)
def test_invalid_statistic_raises(statistic, message):
    with pytest.raises(InputError, match=message):
        screen_statistic(*simulate_screen(), statistic)


def test_nan_test_keeps_its_row_and_infinite_values_are_ranked():
    data, labels = simulate_screen()
    data[3, 5] = np.nan

    def saturate_covariance(data, labels, xp):
        values = compute_covariance(data, labels, xp)
        return xp.where(values > 15, xp.inf, values)

    with pytest.warns(DataWarning, match="1 of 12 tests"):
        result = screen_statistic(
            data, labels, saturate_covariance, fwer=True, n_resamples=999, rng=0
        )
    assert "NaN" in result.note[5]
    assert result.pvalue_fwer.isna().sum() == 1
    assert result.statistic[0] == np.inf
    assert result.pvalue_fwer[0] < 0.01


def test_blocks_of_a_broadcasting_statistic_fit_the_memory_budget():
    def sum_by_broadcasting(data, labels, xp):
        return (labels[:, :, None] * data).sum(axis=1).T

    data, labels = simulate_screen(200, 100)
    options = {"method": "permutation", "n_resamples": 300, "rng": 0}
    expected = screen_statistic(data, labels, sum_by_broadcasting, names=range(1, 101), **options)
    tracemalloc.start()
    try:
        with gpudep.options(memory=2**21):
            actual = screen_statistic(
                data, labels, sum_by_broadcasting, names=range(1, 101), **options
            )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**21
    pd.testing.assert_frame_equal(actual, expected)


def test_checkpoint_resumes_and_rejects_a_changed_closure(tmp_path):
    def make_statistic(power):
        return lambda data, labels, xp: compute_covariance(data, labels, xp) ** power

    data, labels = simulate_screen()
    options = {"fwer": True, "rng": 0, "n_resamples": 600}
    path = tmp_path / "study.npz"
    expected = screen_statistic(data, labels, make_statistic(1), **options)
    screen_statistic(
        data, labels, make_statistic(1), **options | {"n_resamples": 300}, checkpoint=path
    )
    actual = screen_statistic(data, labels, make_statistic(1), **options, checkpoint=path)
    pd.testing.assert_frame_equal(actual, expected)
    with pytest.raises(InputError, match="statistic"):
        screen_statistic(data, labels, make_statistic(1.01), **options, checkpoint=path)


def test_dask_runs_a_closure():
    distributed = pytest.importorskip("distributed")
    data, labels = simulate_screen()
    weights = np.arange(1.0, 13)[:, None]
    arguments = data, labels, lambda data, labels, xp: weights * (data.T @ labels.T)
    options = {"fwer": True, "rng": 0, "n_resamples": 600}
    with distributed.Client(
        processes=False, dashboard_address="127.0.0.1:0", n_workers=2
    ) as client:
        actual = screen_statistic(*arguments, client=client, **options)
    pd.testing.assert_frame_equal(actual, screen_statistic(*arguments, **options))


@pytest.mark.parametrize("row_count", [8, 20])
def test_gpu_equals_cpu(cuda, row_count):
    arguments = *simulate_screen(row_count), compute_covariance
    options = {"fwer": True, "rng": 0, "n_resamples": 300, "given": np.arange(row_count) < 4}
    actual = screen_statistic(*arguments, backend=cuda, **options)
    pd.testing.assert_frame_equal(actual, screen_statistic(*arguments, backend="cpu", **options))


def test_data_is_uploaded_once(emulated_device):
    data, labels = simulate_screen(400, 300)
    options = {"method": "sequential", "n_resamples": 256, "rng": 0, "backend": "cuda"}
    screen_statistic(data[:, 1:], labels, compute_covariance, **options)
    assert data.nbytes * 0.9 < emulated_device.uploaded < data.nbytes * 1.5


def test_auto_uses_the_cpu_for_a_statistic_that_needs_numpy(cuda, monkeypatch):
    from gpudep.backends.selection import Choice, get_cuda_backend

    choice = Choice(get_cuda_backend(), "large")
    monkeypatch.setattr("gpudep.custom.screen.select_backend", lambda *arguments: choice)
    result = screen_statistic(
        *simulate_screen(8), lambda data, labels, xp: np.asarray(data).T @ np.asarray(labels).T
    )
    assert result.attrs["backend"] == "cpu"
    assert "failed on the GPU" in result.attrs["backend_reason"]
