import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import gpudep
from gpudep.resampling.chunks import plan_chunks
from gpudep.results.multiple_testing import adjust_benjamini_hochberg
from tests.resampling.uniform_study import (
    UniformStudy,
    assert_same,
    hash_to_uniform,
    make_mixed_study,
)


@pytest.mark.parametrize("seed", range(20))
def test_counts_do_not_depend_on_blocking(seed):
    rng = np.random.default_rng(seed)
    study = make_mixed_study(
        rng.integers(1, 30), rng.integers(1, 3), with_maxima=seed % 3 == 0, seed=seed
    )
    plan = int(rng.integers(1, 1500)), str(rng.choice(["auto", "sequential", "permutation"]))
    with gpudep.options(threads=int(rng.integers(1, 4))):
        actual = study.copy_with(block=rng.integers(10, 300)).run(
            *plan, chunk_count=rng.integers(1, 9)
        )
    assert_same(actual, study.run(*plan))


def test_a_test_stops_at_the_first_check_with_twenty_exceedances():
    study = UniformStudy(np.geomspace(1e-3, 1, 40)[None])
    actual = study.run(3000, "sequential").columns
    exceeds = (
        hash_to_uniform(0, study.seed, np.arange(40)[:, None], np.arange(3000))
        >= 1 - study.pvalues.T
    )
    for test, running in enumerate(exceeds.cumsum(axis=1)):
        draws = next((n for n in [64, 128, 256, 512, 1024, 2048] if running[n - 1] >= 20), 3000)
        assert actual["n_resamples"][test] == draws
        assert actual["pvalue"][test] == (1 + running[draws - 1]) / (1 + draws)


@pytest.mark.parametrize("method", ["sequential", "auto"])
def test_the_sequential_pvalue_is_valid(method):
    tests = 60_000
    null = UniformStudy(np.random.default_rng(0).random((1, tests)))
    pvalues = null.run(2000, method, chunk_count=8).columns["pvalue"]
    for alpha in [0.001, 0.005, 0.01, 0.05, 0.1, 0.3, 0.5, 0.9]:
        error = 3.5 * np.sqrt(alpha * (1 - alpha) / tests)
        assert 0.9 * alpha - error < np.mean(pvalues <= alpha) < alpha + error


@pytest.mark.parametrize("seed", range(10))
def test_benjamini_hochberg_equals_scipys(seed):
    rng = np.random.default_rng(seed)
    pvalues = np.round(rng.random(rng.integers(2, 200)) ** 4, 3)  # with ties
    tested, untested = rng.random(len(pvalues)) < 0.9, rng.integers(3)
    actual = adjust_benjamini_hochberg(np.where(tested, pvalues, np.nan), untested)
    expected = false_discovery_control([*pvalues[tested], *[1.0] * untested])
    assert np.allclose(actual[tested], expected[: tested.sum()], rtol=1e-14, atol=0)
    assert np.isnan(actual[~tested]).all()


@pytest.mark.parametrize("with_maxima", [False, True])
@pytest.mark.parametrize("device", [(np.inf, 500), (4, np.inf), (np.inf, 5)])
def test_a_small_device_gets_smaller_blocks_and_chunks(device, with_maxima):
    study = make_mixed_study(with_maxima=with_maxima)
    assert_same(study.copy_with(device=device).run(200), study.run(200))


@pytest.mark.parametrize("device", [(0, np.inf), (np.inf, 0)])
def test_a_device_that_holds_no_test_is_reported(device):
    with pytest.raises(MemoryError):
        make_mixed_study(device=device).run()


def test_a_screen_survives_a_gpu_out_of_memory(emulated_device):
    data = np.random.default_rng(0).integers(3, size=(1000, 60))
    options = {"fwer": True, "n_resamples": 99, "rng": 0}
    expected = gpudep.screen_features(data, 0, **options, backend="cpu")
    emulated_device.memory = 50_000  # less than the codes of all features
    actual = gpudep.screen_features(data, 0, **options, backend="cuda")
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("tests", [0, 1, 7, 1000])
def test_chunks_cover_the_tests_within_the_budget(tests):
    with gpudep.options(memory=4000):
        chunks = plan_chunks(tests, 300)
    assert [test for chunk in chunks for test in range(tests)[chunk]] == list(range(tests))
    assert max(chunk.stop - chunk.start for chunk in chunks) <= 3
