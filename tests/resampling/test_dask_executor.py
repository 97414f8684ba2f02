import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep import InputError, limits
from tests.resampling.uniform_study import UniformStudy, assert_same, make_mixed_study

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        yield client
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins), on_error="ignore")
        assert not any("gpudep" in name for names in plugins.values() for name in names)


def set_time_slice(seconds):
    from gpudep.backends.selection import select_backend
    from gpudep.resampling import dask_executor

    select_backend(None, np.inf)  # The first GPU probe is slow, and would lengthen the time slice.
    dask_executor._TIME_SLICE_SECONDS = seconds


def read_events(directory, event):
    return (directory / event).read_text().split()


def make_long_test(**options):
    return UniformStudy(np.array([[1e-3]]), block=2000, **options)


@pytest.mark.parametrize(
    "study", [make_mixed_study(components=2), make_mixed_study(with_maxima=True), make_long_test()]
)
def test_all_workers_draw_and_each_gets_the_data_once(client, study, tmp_path):
    actual = study.copy_with(directory=tmp_path, pause=0.01).run(20_000, client=client)
    assert_same(actual, study.run(20_000))
    assert len(read_events(tmp_path, "arrived")) == 2
    assert set(read_events(tmp_path, "drew")) == set(read_events(tmp_path, "arrived"))
    assert (actual.backend, actual.backend_reason) == ("cpu", "selected by each worker")


def test_long_chunks_return_between_time_slices(client, tmp_path, monkeypatch):
    from gpudep.resampling.study_state import StudyState

    returns, record = [], StudyState.record_chunk
    monkeypatch.setattr(
        StudyState, "record_chunk", lambda *both: (returns.append(1), record(*both))
    )
    study = make_mixed_study(2, with_maxima=True, block=10)
    client.run(set_time_slice, 0.0)
    try:
        actual = study.copy_with(pause=0.005).run(
            4000, client=client, checkpoint=tmp_path / "run.npz"
        )
    finally:
        client.run(set_time_slice, 10.0)
    assert len(returns) > 4
    assert_same(actual, study.run(4000))


def test_a_serial_checkpoint_is_extended_by_workers_with_small_devices(client, tmp_path):
    study, path = make_mixed_study(60), tmp_path / "run.npz"
    study.run(100, checkpoint=path)
    assert_same(study.copy_with(device=(3, 200)).run(client=client, checkpoint=path), study.run())


def test_public_calls_equal_the_serial_ones(client):
    data = pd.DataFrame(np.random.default_rng(0).integers(3, size=(80, 9)), columns=[*"abcdefghi"])
    data["b"] = data["a"]
    genes = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 4)), columns=[*"GHIJ"])
    sets = {"one": ["G", "H"], "two": ["H", "I", "J"]}
    for function, arguments, options in [
        (gpudep.screen_features, (data, "a"), {"given": "c"}),
        (gpudep.screen_features, (data, "a"), {"fwer": True, "backend": "cpu"}),
        (gpudep.screen_pairs, (data,), {"max_pvalue": 0.3}),
        (gpudep.screen_pairs, (data,), {"min_statistic": 2}),
        (gpudep.screen_pathways, (genes, data["a"], sets), {"contrasts": "rest"}),
        (gpudep.screen_pathways, (genes, data["a"], sets), {"covariates": genes.iloc[:, 0]}),
        (gpudep.screen_pathways, (genes[:6], list("aaabbb"), sets), {}),
    ]:
        actual = function(*arguments, **options, n_resamples=3000, rng=1, client=client)
        expected = function(*arguments, **options, n_resamples=3000, rng=1)
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
        assert (actual.attrs["backend_reason"] == "requested") == ("backend" in options)
    for test in [gpudep.independence_test, gpudep.cmh_test]:
        options = {"given": data["e"], "method": "permutation", "rng": 1}
        actual = test(data["c"], data["d"], **options, client=client)
        assert actual == test(data["c"], data["d"], **options)


def test_an_input_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(InputError, match="'c' looks continuous"):
        gpudep.screen_features(
            {"a": [0, 1], "b": [0, 1], "c": [0.5, 1]}, "a", measure="dcor", client=client
        )
    with pytest.raises(InputError, match=r"distributed\.Client"):
        make_mixed_study().run(client="127.0.0.1:8786")


def test_data_too_large_to_send_is_rejected(client, monkeypatch):
    monkeypatch.setattr(limits, "SHIPPED_BYTES", limits.SHIPPED_BYTES._replace(maximum=10_000))
    with pytest.raises(InputError, match="bytes to send"):
        make_mixed_study(2000).run(client=client)


@pytest.mark.parametrize(
    "study", [make_mixed_study(with_maxima=True, block=1000), make_long_test()]
)
def test_a_killed_worker_changes_nothing(client, study, tmp_path):
    actual = study.copy_with(fatal_draw=5000, directory=tmp_path).run(
        9000, "permutation", client=client
    )
    assert read_events(tmp_path, "killed")
    assert_same(actual, study.run(9000, "permutation"))


def test_an_adaptive_cluster_scales_from_zero_workers():
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(n_workers=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert_same(make_mixed_study().run(client=client), make_mixed_study().run())


def test_workers_that_see_the_same_gpus_get_different_ranks():
    from gpudep.resampling.dask_executor import _rank_workers

    shared = [("a", "", "0"), ("a", "", "1"), ("a", "", "2"), ("b", "", "3")]
    assigned = [("c", "0,1", "4"), ("c", "1,0", "5")]  # as dask-cuda starts them
    ranks = _rank_workers(dict(enumerate(shared + assigned)))
    assert ranks == {"0": 0, "1": 1, "2": 2, "3": 0, "4": 0, "5": 0}


def test_workers_of_a_cluster_get_distinct_ranks(client):
    def get_ranks(dask_worker):
        return [plugin.rank for name, plugin in dask_worker.plugins.items() if "gpudep" in name]

    from gpudep.resampling.dask_executor import DaskExecutor

    with DaskExecutor(client, make_mixed_study().build_study(), None):
        assert sorted(client.run(get_ranks).values()) == [[0], [1]]
