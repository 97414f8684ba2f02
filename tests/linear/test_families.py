"""Many targets, sets and windows, and their invariance under how a study is run."""

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep.linear.batch import FeatureBatch

ROW_COUNT = 150


@pytest.fixture(scope="module")
def study():
    """Features of every encoding, and a target for each kind of model."""
    rng = np.random.default_rng(1)
    features = rng.binomial(2, 0.3, (ROW_COUNT, 12)).astype(float)
    features[:, 1] = rng.normal(size=ROW_COUNT)
    features[:9, 2] = np.nan
    features[:, 3] = 1
    covariate, noise = rng.normal(size=(2, ROW_COUNT))
    targets = pd.DataFrame(
        {
            "plain": features[:, 0] + noise,
            "scaled": rng.normal(size=ROW_COUNT) * np.exp(covariate),
            "binary": rng.random(ROW_COUNT) < 0.3,
            "incomplete": np.where(np.arange(ROW_COUNT) < 20, np.nan, noise),
            "constant": 1.5,
        }
    )
    return features, targets, {"covariates": covariate, "rng": 0, "n_resamples": 299}


def test_a_pvalue_ignores_other_features_and_targets(study):
    features, targets, options = study
    table = gpudep.screen_features(features, targets, **options)
    assert table.loc[table["target"] == "constant", "note"].str.contains("is constant").all()
    for name in targets.columns[:-1]:
        for feature in (0, 1, 2, 5):
            alone = gpudep.screen_features(features[:, [feature]], targets[name], **options)
            row = table[table["target"] == name].loc[feature]
            assert (row["pvalue"], row["beta"]) == tuple(alone.loc[0, ["pvalue", "beta"]])


def test_each_target_has_a_separate_family(study):
    features, targets, options = study
    table = gpudep.screen_features(features, targets, fwer=True, **options).dropna(subset="pvalue")
    alone = gpudep.screen_features(features, targets["binary"], fwer=True, **options)
    rows = table[table["target"] == "binary"]
    np.testing.assert_array_equal(rows["pvalue_fwer_target"], alone["pvalue_fwer"][rows.index])
    assert table.attrs["target_fwer_threshold"]["binary"] == alone.attrs["fwer_threshold"]
    assert (table["pvalue_fwer"] >= table["pvalue_fwer_target"]).all()
    assert table.attrs["fwer_threshold"] > alone.attrs["fwer_threshold"]


@pytest.mark.parametrize("fwer", [False, True])
def test_threads_and_memory_change_nothing(study, fwer):
    features, targets, options = study
    options = options | {"kinship": "auto" if fwer else "none"}
    expected = gpudep.screen_features(features, targets, fwer=fwer, **options)
    with gpudep.options(threads=3, memory=100_000):
        actual = gpudep.screen_features(features, targets, fwer=fwer, **options)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_backends_agree(study, cuda):
    features, targets, options = study
    options = options | {"n_resamples": 40, "fwer": True}
    actual, expected = (
        gpudep.screen_features(features, targets.iloc[:, 1:3], backend=backend, **options)
        for backend in (cuda, "cpu")
    )
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_dask_workers_agree(study):
    distributed = pytest.importorskip("distributed")
    features, targets, options = study
    with distributed.Client(
        processes=False, threads_per_worker=2, dashboard_address=None
    ) as client:
        for arguments in (
            {"target": targets, "kinship": "auto"},
            {"target": targets["binary"], "sets": {"a": [0, 1], "b": [1, 2], "c": [5]}},
        ):
            actual, expected = (
                gpudep.screen_features(features, fwer=True, client=each, **arguments, **options)
                for each in (client, None)
            )
            pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_an_interrupted_checkpoint_resumes(study, tmp_path, monkeypatch):
    features, targets, options = study
    options = options | {"n_resamples": 9999, "fwer": True}
    expected = gpudep.screen_features(features, targets, **options)
    options["checkpoint"] = tmp_path / "study.npz"
    count_exceedances = FeatureBatch.count_exceedances

    def interrupt_later(batch, backend, tests, draws):
        if draws.start:
            raise KeyboardInterrupt
        return count_exceedances(batch, backend, tests, draws)

    monkeypatch.setattr(FeatureBatch, "count_exceedances", interrupt_later)
    with pytest.raises(KeyboardInterrupt):
        gpudep.screen_features(features, targets, **options)
    monkeypatch.undo()
    assert options["checkpoint"].exists()
    for _ in range(2):  # The second call only reads the finished checkpoint.
        actual = gpudep.screen_features(features, targets, **options)
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    with pytest.raises(gpudep.InputError, match="different covariates"):
        gpudep.screen_features(features, targets, **options | {"covariates": None})


def test_a_set_pools_weak_signals():
    rng = np.random.default_rng(2)
    features = rng.binomial(2, 0.3, (1000, 80))
    target = 0.08 * features[:, :40].sum(axis=1) + rng.normal(size=1000)
    sets = {"signal": range(40), "noise": range(40, 80), "single": [7], "absent": [99]}
    options = {"method": "permutation", "rng": 0}
    table = gpudep.screen_features(features, target, sets=sets, **options)
    singles = gpudep.screen_features(features, target, **options)
    assert table.loc["signal", "pvalue"] < 0.001 < 0.05 < table.loc["noise", "pvalue"]
    assert table.loc["signal", "statistic"] > 100
    assert table.loc["single", "pvalue"] == min(1, 2 * singles.loc[7, "pvalue"])
    assert table.loc["single", "beta"] == singles.loc[7, "beta"]
    assert table.loc["absent", "note"] == "not testable: it has no feature in the data"


def test_a_set_with_a_strong_member_gets_a_small_bound(study):
    features, targets, options = study
    row = gpudep.screen_features(features, targets["plain"], sets={"a": [0, 4]}, **options).iloc[0]
    assert row["pvalue_is_bound"]
    assert row["lead_pvalue"] < row["pvalue"] < 1e-6
