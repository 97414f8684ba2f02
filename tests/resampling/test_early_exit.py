import numpy as np
import pytest

from gpudep.resampling.checkpoint import store
from gpudep.resampling.tails.tail import Tail
from tests.resampling.uniform_study import (
    Interrupted,
    UniformBatch,
    UniformStudy,
    assert_same,
    make_mixed_study,
)


def test_a_test_without_exceedances_exits_to_its_tail():
    actual = UniformStudy(np.array([[1e-9, 0.1]]), exit_draws=256).run(100_000).columns
    assert actual["n_resamples"][0] == 256
    assert actual["pvalue"][0] == 1e-9
    assert actual["method"].tolist() == ["splitting", "sequential"]


@pytest.mark.parametrize("method", ["sequential", "permutation"])
def test_only_the_default_method_exits_early(method):
    study = make_mixed_study()
    assert_same(study.copy_with(exit_draws=64).run(2000, method), study.run(2000, method))


@pytest.mark.parametrize("tail", [None, Tail(0.01, "splitting", np.nan, is_bound=True)])
def test_a_test_without_a_usable_tail_gets_all_of_its_draws(tail, monkeypatch):
    monkeypatch.setattr(UniformBatch, "estimate_tail", lambda *arguments: tail)
    study = make_mixed_study(components=2)
    assert_same(study.copy_with(exit_draws=64).run(5000), study.run(5000))


@pytest.mark.parametrize("seed", range(4))
def test_interrupted_runs_exit_at_the_same_checks(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(store.Checkpoint, "is_due", True)
    rng = np.random.default_rng(seed)
    unavailable = tuple((test % 2, test) for test in range(0, 23, 3))
    study = make_mixed_study(components=2, seed=seed, exit_draws=64, unavailable_tails=unavailable)
    interruption_count = 0
    while True:
        attempt = study.copy_with(steps_left=rng.integers(10, 16), block=rng.integers(100, 400))
        try:
            actual = attempt.run(3000, checkpoint=tmp_path / "run.npz")
            break
        except Interrupted:
            interruption_count += 1
    assert interruption_count > 1
    assert_same(actual, study.run(3000))


def test_early_exit_holds_the_level():
    test_count = 200_000
    null = UniformStudy(np.random.default_rng(0).random((1, test_count)), exit_draws=256)
    pvalues = null.run(100_000, chunk_count=20).columns["pvalue"]
    for alpha in [1e-4, 1e-3, 0.004, 0.01, 0.05]:
        error = 3.5 * np.sqrt(alpha / test_count)
        assert 0.8 * alpha - error < np.mean(pvalues <= alpha) < alpha + error
