import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpudep

sm = pytest.importorskip("statsmodels.api")

ROW_COUNT = 400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_features(rng, covariate):
    """Genotypes, a rare variant, and measurements, with 0 to 50% missing."""
    features = rng.binomial(2, 0.3, (ROW_COUNT, 7)).astype(float)
    features[:, 1] = 1000 + covariate + rng.normal(size=ROW_COUNT)
    features[:, 2] = np.arange(ROW_COUNT) < 25
    features[:, 3] -= 5
    features[rng.random(features.shape) < [0, 0.05, 0, 0, 0.02, 0.1, 0.5]] = np.nan
    return features


@pytest.mark.parametrize("stratum_count", [1, 3])
@pytest.mark.parametrize("kind", ["normal", "heteroscedastic", "binary"])
def test_estimates_match_statsmodels_on_complete_rows(rng, kind, stratum_count):
    covariates = rng.normal(size=(ROW_COUNT, 3))
    features = simulate_features(rng, covariates[:, 0])
    strata = rng.integers(stratum_count, size=ROW_COUNT)
    scales = np.exp(covariates[:, 1] / 2) if kind == "heteroscedastic" else 1
    target = covariates[:, 0] + features[:, 0] / 2 + scales * rng.normal(size=ROW_COUNT)
    target = (target > 1) * 1.0 if kind == "binary" else target
    covariates[:5, 2] = target[5:9] = np.nan

    table = gpudep.screen_features(
        features, target, covariates=covariates, given=strata, method="asymptotic"
    )

    model = sm.Logit if kind == "binary" else sm.OLS
    for index, feature in enumerate(features.T):
        design = np.c_[feature, covariates, np.eye(stratum_count)[strata]]
        fit = model(target, design, missing="drop").fit(disp=False)
        row = table.loc[index]
        tolerance = 1e-3 if kind == "binary" else 1e-8
        assert row["beta"] == pytest.approx(fit.params[0], abs=tolerance * fit.bse[0])
        assert row["standard_error"] == pytest.approx(fit.bse[0], rel=tolerance)
        assert row["n"] == fit.nobs
        if kind == "normal":
            assert row["pvalue"] == pytest.approx(fit.pvalues[0], rel=1e-6)
    is_used = ~np.isnan(target + covariates[:, 2])
    assert table.loc[5, "allele_frequency"] == pytest.approx(np.nanmean(features[is_used, 5]) / 2)
    assert table.loc[[1, 3], "allele_frequency"].isna().all()
    assert table.attrs["n_omitted"] == 9


def test_separation_yields_a_finite_estimate_with_a_note(rng):
    target = np.arange(ROW_COUNT) < 40
    features = np.c_[np.arange(ROW_COUNT) < 4, np.arange(ROW_COUNT) >= ROW_COUNT - 4]
    table = gpudep.screen_features(features, target, measure="linear", rng=0).sort_index()
    # Firth's estimate for a 2 × 2 table adds a half to each cell.
    expected = np.log([4.5 * 360.5 / (0.5 * 36.5), 0.5 * 356.5 / (4.5 * 40.5)])
    np.testing.assert_allclose(table["beta"], expected, atol=0.1)
    assert table["note"].str.contains("Firth").all()


def test_ordered_and_two_level_columns_are_numbers(rng):
    codes = rng.integers(3, size=ROW_COUNT)
    data = pd.DataFrame(
        {
            "number": codes,
            "ordered": pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True),
            "text": np.array(["a", "b", "c"])[codes],
            "status": np.where(rng.random(ROW_COUNT) < 0.2 + codes / 5, "case", "control"),
            "site": rng.choice(["x", "y", "z"], ROW_COUNT),
        }
    )
    table = gpudep.screen_features(data, "status", covariates="site", rng=0)
    assert table.loc["number", "beta"] == table.loc["ordered", "beta"] > 0.5
    assert table.attrs["case_levels"] == {"status": "case"}
    assert table.loc["text", "note"] == "not testable: more than two unordered levels"


@pytest.mark.parametrize("is_binary", [False, True])
def test_enumeration_matches_scipy(rng, is_binary):
    features = np.c_[[0, 0, 1, 2, 1, 0, 2], rng.normal(size=7)]
    target = np.array([0, 1, 0, 1, 1, 0, 1]) if is_binary else rng.lognormal(size=7)
    table = gpudep.screen_features(features, target, measure="linear", method="exact")
    for index, feature in enumerate(features.T):
        expected = stats.permutation_test(
            (target,),
            lambda values, axis, feature=feature: abs(values @ (feature - feature.mean())),
            permutation_type="pairings",
            alternative="greater",
            n_resamples=np.inf,
        )
        assert table.loc[index, "pvalue"] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("kind", ["counts", "normal", "binary"])
def test_draws_agree_with_enumeration(rng, kind):
    features = rng.integers(3, size=(10, 4))
    target = {"counts": rng.poisson(2, 10), "normal": rng.normal(size=10), "binary": [0, 1] * 5}
    covariates = None if kind == "counts" else rng.normal(size=10)
    exact, counted = (
        gpudep.screen_features(
            features,
            target[kind],
            covariates=covariates,
            given=np.arange(10) < 5,
            measure="linear",
            method=method,
            rng=0,
        ).sort_index()["pvalue"]
        for method in ("exact", "permutation")
    )
    np.testing.assert_allclose(counted, exact, atol=0.02)


def test_kinship_matches_generalized_least_squares(rng):
    families = np.arange(ROW_COUNT) // 8
    kinship = (families[:, None] == families) / 2 + np.eye(ROW_COUNT) / 2
    features = rng.binomial(2, rng.beta(2, 2, (50, 3))[families])
    covariate = rng.normal(size=ROW_COUNT)
    target = covariate + 0.7 * rng.normal(size=50)[families] + rng.normal(size=ROW_COUNT)
    table = gpudep.screen_features(features, target, covariates=covariate, kinship=kinship, rng=0)

    null_fit = sm.MixedLM(target, sm.add_constant(covariate), families).fit()
    covariance = (families[:, None] == families) * null_fit.cov_re[0, 0]
    covariance += null_fit.scale * np.eye(ROW_COUNT)
    for index, feature in enumerate(features.T):
        fit = sm.GLS(target, sm.add_constant(np.c_[feature, covariate]), covariance).fit()
        assert table.loc[index, "beta"] == pytest.approx(fit.params[1], abs=0.01 * fit.bse[1])
        assert table.loc[index, "standard_error"] == pytest.approx(fit.bse[1], rel=0.01)


def test_collinear_covariates_are_dropped_with_a_warning(rng):
    features = rng.integers(3, size=(ROW_COUNT, 3))
    target, age = rng.normal(size=(2, ROW_COUNT))
    covariates = pd.DataFrame({"age": age, "months": 12 * age + 1, "country": 0.1})
    with pytest.warns(gpudep.DataWarning, match="2 covariate terms of 'months', 'country'"):
        actual = gpudep.screen_features(features, target, covariates=covariates, rng=0)
    pd.testing.assert_frame_equal(
        actual, gpudep.screen_features(features, target, covariates=age, rng=0)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": np.full(20, 0.1)}, "the target is constant"),
        ({"covariates": np.arange(20)}, "linear function of the covariates"),
        ({"covariates": np.full(20, np.nan)}, "no sample with all covariates"),
        ({"covariates": np.eye(20)[:, :18]}, "too few complete samples"),
        ({"covariates": [np.inf] * 20}, "infinite"),
        ({"covariates": [1.0, None] * 10, "missing": "raise"}, "10 missing values"),
        ({"target": list("abcd") * 5, "measure": "linear"}, "4 unordered levels"),
        ({"target": [0, 1] * 10, "covariates": np.arange(20), "measure": "dcor"}, "needs measure"),
        ({"measure": "dcor"}, "Use measure='linear'"),
        ({"kinship": np.eye(5)}, "20 rows but kinship has 5"),
        ({"kinship": np.triu(np.ones((20, 20)))}, "symmetric"),
        ({"kinship": "loco"}, "'auto', 'none' or a matrix"),
        ({"sets": {"a": ["rs1"]}}, "but the features are"),
        ({"target_positions": pd.DataFrame()}, "read_genotypes"),
    ],
)
def test_invalid_input_gets_one_error(rng, options, message):
    with pytest.raises(gpudep.InputError, match=message):
        gpudep.screen_features(
            rng.integers(3, size=(20, 2)), **{"target": np.arange(20) / 3} | options
        )
