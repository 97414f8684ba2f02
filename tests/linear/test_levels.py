"""Quick versions of the studies in bench/."""

import numpy as np
import pytest

import gpudep
from bench.linear_levels import NOISES, compute_error_ratios, screen_relatives, screen_unrelated
from bench.linear_tails import compare_tails

# With 100 traits, a family-wise ratio of 2.4 is three standard errors above 1.
MAX_FAMILY_WISE_RATIO = 2.4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("frequency", [0.01, 0.3])
@pytest.mark.parametrize("noise", NOISES)
def test_level_holds_with_confounding_and_missing_calls(rng, noise, frequency):
    table = screen_unrelated(rng, noise, 400, frequency, 100, n_resamples=99)
    single, *_, family_wise = compute_error_ratios([table])
    assert 0.6 < single < 1.25
    assert family_wise <= MAX_FAMILY_WISE_RATIO


def test_level_holds_for_relatives_only_with_kinship(rng):
    adjusted, unadjusted = (
        compute_error_ratios([screen_relatives(rng, "skewed", 100, kinship, 200, n_resamples=99)])
        for kinship in (True, False)
    )
    assert 0.7 < adjusted[0] < 1.3 < 2 < unadjusted[0]
    assert adjusted[-1] <= MAX_FAMILY_WISE_RATIO


@pytest.mark.parametrize("covariate_count", [0, 3])
@pytest.mark.parametrize("noise", ["skewed", "binary"])
def test_tails_are_within_a_factor_of_two(rng, noise, covariate_count):
    tails = list(compare_tails(rng, noise, 1000, 0.03, covariate_count, scores=(5, 7, 9)))
    truth, saddlepoint, normal = np.transpose(tails)
    assert (abs(np.log2(saddlepoint / truth)) < 1).all()
    assert (normal < truth / 10).all()


@pytest.mark.parametrize("stratum_size", [2, 6, 100])
@pytest.mark.parametrize("is_binary", [False, True])
def test_tails_within_strata_agree_with_counts(rng, is_binary, stratum_size):
    strata = np.arange(600) // stratum_size
    target = np.arange(600) % 2 if is_binary else rng.lognormal(size=600) + strata % 3
    features = rng.random((600, 30)) < 0.1 + 0.1 * (target > np.median(target))[:, None]
    options = {"given": strata, "measure": "linear", "rng": 0}
    counted = gpudep.screen_features(
        features, target, method="permutation", n_resamples=50_000, **options
    )
    estimated = gpudep.screen_features(features, target, n_resamples=999, **options)
    estimated = estimated[
        (estimated["method"] == "saddlepoint") & (counted["pvalue"] > 5e-4)[estimated.index]
    ]
    assert len(estimated) >= 3
    assert (abs(np.log2(estimated["pvalue"] / counted["pvalue"][estimated.index])) < 1).all()
