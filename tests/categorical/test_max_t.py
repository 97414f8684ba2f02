"""Family-wise p-values compare features on a standardized scale."""

import numpy as np
import pytest
from scipy.stats import norm

import gpudep
from gpudep.backends.host.max_t_scores import compute_scores
from gpudep.categorical.measures import COMBINATIONS, MEASURES
from tests.categorical.cases import assert_holds_level

pytestmark = pytest.mark.filterwarnings("ignore:No permutation reached")

OPTIONS = {"fwer": True, "method": "permutation", "n_resamples": 499, "rng": 0}


def simulate_snps(rng, shape, frequency=0.3, call_rate=1.0):
    return np.where(rng.random(shape) < call_rate, rng.binomial(2, frequency, shape), np.nan)


def test_the_cube_root_is_accurate_to_rounding():
    values = np.geomspace(1e-25, 1e15, 1000)
    scores = compute_scores(values, np.array([[1.0, 0.0, 1.0, 0.0]]))
    np.testing.assert_allclose(scores, np.cbrt(values), rtol=1e-15)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("stratum_count", [1, 6])
def test_no_kind_of_feature_dominates_the_maximum(measure, stratum_count):
    rng, shape = np.random.default_rng(0), (600, 50)
    target, strata = rng.random(600) < 0.2, np.arange(600) % stratum_count

    def find_threshold(data):
        table = gpudep.screen_features(data, target, given=strata, measure=measure, **OPTIONS)
        return table.attrs["fwer_threshold"]

    expected = norm.isf(0.05 / 50)
    for levels in (2, 3, 10):
        assert find_threshold(rng.integers(0, levels, shape)) == pytest.approx(expected, abs=0.4)
    assert find_threshold(simulate_snps(rng, shape, call_rate=0.03)) < expected + 0.6
    assert find_threshold(simulate_snps(rng, shape, frequency=0.002)) < expected + 0.6
    assert find_threshold(rng.integers(0, 2000, shape)) < expected + 0.6


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("combine", COMBINATIONS)
def test_a_noise_snp_with_few_calls_keeps_the_hits(measure, combine):
    rng = np.random.default_rng(1)
    target, strata = rng.random(900) < 0.3, np.repeat([0, 1, 2, 3], [500, 397, 2, 1])
    if combine == "max":  # The raw maximum is that of the smallest stratum.
        strata = np.minimum(strata, 1)
    data = simulate_snps(rng, (900, 40), 0.25 + 0.25 * np.outer(target, np.arange(40) < 10))
    data = np.column_stack([data, simulate_snps(rng, 900, call_rate=0.03)])
    options = OPTIONS | {"measure": measure, "combine": combine}
    table = gpudep.screen_features(data, target, given=strata, **options).sort_index()
    assert (table.pvalue_fwer[:10] <= 0.05).all()
    assert np.isfinite(table.max_t_score[:40]).all()
    assert not (table.pvalue_fwer < table.pvalue).any()
    is_above = table.max_t_score > table.attrs["fwer_threshold"]
    assert list(is_above) == list(table.pvalue_fwer <= 0.05)


@pytest.mark.parametrize(
    ("measure", "combine", "stratum_size"),
    [
        ("dcor", "mean", 120),
        ("dcor", "mean", 40),
        ("mi", "mean", 120),
        ("chi2", "max_z", 40),
        ("dcor", "mean", 3),
    ],
)
def test_family_wise_level_with_missing_values_and_unbalanced_groups(
    measure, combine, stratum_size
):
    rng, min_pvalues = np.random.default_rng(2), []
    strata = np.arange(120) // stratum_size
    for _ in range(200):
        risk = np.linspace(0.1, 0.4, strata.max() + 1)[strata]  # confounds features and target
        target = rng.random(120) < risk
        call_rate = np.linspace(0.2, 1, 8) * np.where(target, 1, 0.8)[:, None]
        data = simulate_snps(rng, (120, 8), risk[:, None] * np.linspace(2, 0.2, 8), call_rate)
        options = OPTIONS | {"measure": measure, "combine": combine, "n_resamples": 99, "rng": rng}
        table = gpudep.screen_features(data, target, given=strata, **options)
        min_pvalues.append(table.pvalue_fwer.min())
    assert_holds_level(min_pvalues, least=0.8)


def test_too_few_draws_give_an_infinite_threshold():
    values = np.arange(40) % 2
    table = gpudep.screen_features({"x": values}, values, **OPTIONS | {"n_resamples": 18})
    assert table.attrs["fwer_threshold"] == np.inf


@pytest.mark.parametrize("is_stratified", [False, True])
def test_a_noise_snp_changes_the_mouse_hits_by_under_two_percent(data_dir, is_stratified):
    mice = gpudep.read_plink(data_dir / "categorical/mouse_hs1940/mouse_hs1940.bed.gz")
    genotypes = mice.read_columns(np.arange(len(mice.columns))).astype(np.float32).filled(np.nan)
    noise = simulate_snps(np.random.default_rng(0), len(genotypes), call_rate=0.03)
    target = mice.samples["phenotype5"].to_numpy()
    strata = mice.samples["sex"].to_numpy() if is_stratified else None
    hit_counts = [
        (gpudep.screen_features(data, target, given=strata, **OPTIONS).pvalue_fwer <= 0.05).sum()
        for data in (genotypes, np.column_stack([genotypes, noise.astype(np.float32)]))
    ]
    assert hit_counts[0] > 500
    assert hit_counts[1] == pytest.approx(hit_counts[0], rel=0.02)
