"""Memory, progress, cancellation and workers. None of them changes a graph."""

import tracemalloc
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Event

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpudep
from gpudep import InputError, learn_network
from gpudep.networks import progress
from gpudep.networks.order_search import search
from gpudep.networks.searches import subsets
from gpudep.runtime import threads
from tests.networks.samples import get_skeleton, simulate_collider

SEARCHES = ["order-search", "pc", "sgs", "grow-shrink", "cheng-bell-liu", "borgelt"]


def simulate_common_factor(size, n):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(n, 1)) + rng.normal(size=(n, size)) > 0)


@pytest.mark.parametrize(
    "options", [{"algorithm": "pc"}, {"algorithm": "pc", "measure": "dcor", "max_order": 2}]
)
def test_peak_memory_stays_within_the_budget(options):
    data = simulate_common_factor(12, 1500)
    expected = learn_network(data, **options)
    tracemalloc.start()
    try:
        with gpudep.options(memory=2**22):
            actual = learn_network(data, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2**22
    assert_frame_equal(actual.edges, expected.edges, check_exact=True)


def test_the_order_search_stops_at_its_work_budget(monkeypatch):
    scorers = []
    build_scorer = search._build_scorer
    monkeypatch.setattr(
        search, "_build_scorer", lambda *a: scorers.append(build_scorer(*a)) or scorers[-1]
    )
    data = simulate_common_factor(14, 1500)
    unlimited = learn_network(data)
    monkeypatch.setattr(search, "_NANOSECONDS_PER_NODE", scorers[0].work[0] // 500)
    limited = learn_network(data)
    with gpudep.options(threads=2, memory=2**16):
        assert_frame_equal(learn_network(data).edges, limited.edges, check_exact=True)
    assert scorers[1].work[0] < 0.2 * scorers[0].work[0]
    assert len(limited.edges) > 0.85 * len(unlimited.edges)


def test_screening_shortlists_the_parents_of_a_wide_table(backend):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(2, size=(400, 45))).add_prefix("x")
    data = data.join(simulate_collider(400))
    network = learn_network(data, backend=backend)
    assert network.backend == backend
    assert get_skeleton(network) >= {("a", "c"), ("b", "c"), ("c", "d")}
    assert_frame_equal(network.edges, learn_network(data, backend="cpu").edges, check_exact=True)


def test_untried_sets_are_reported(monkeypatch):
    monkeypatch.setattr(subsets, "_MAX_STRATIFIED_SETS", 5)
    data = simulate_common_factor(7, 2000)
    assert "too many neighbours" in learn_network(data, algorithm="pc").notes[-1]
    assert learn_network(data, algorithm="pc", max_order=3).notes == ()


def record_progress(monkeypatch, on_update):
    @contextmanager
    def show_progress(description):
        yield on_update

    monkeypatch.setattr(progress, "show_progress", show_progress)


@pytest.mark.parametrize("algorithm", SEARCHES)
def test_every_search_reports_progress(monkeypatch, algorithm):
    updates = []
    record_progress(monkeypatch, lambda *update: updates.append(update))
    learn_network(simulate_common_factor(6, 1000), algorithm=algorithm)
    fractions, stages = zip(*updates, strict=True)
    assert 0 <= min(fractions) <= max(fractions) <= 1
    assert len(set(stages)) > 1


@pytest.mark.parametrize("algorithm", SEARCHES)
def test_a_cancelled_search_stops_at_its_next_step(monkeypatch, algorithm):
    cancelled, updates = Event(), []
    record_progress(monkeypatch, lambda *update: (updates.append(update), cancelled.set()))
    token = threads._cancelled.set(cancelled)
    try:
        with pytest.raises(CancelledError):
            learn_network(simulate_common_factor(6, 1000), algorithm=algorithm)
    finally:
        threads._cancelled.reset(token)
    assert len(updates) == 1


def test_dask_workers_give_the_local_bootstrap():
    distributed = pytest.importorskip("distributed")
    data = simulate_collider(70)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    cluster["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**cluster, dashboard_address=None, set_as_default=False) as client:
        for algorithm in ["auto", "pc"]:
            expected = learn_network(data, algorithm=algorithm, bootstrap=12)
            actual = learn_network(data, algorithm=algorithm, bootstrap=12, client=client)
            assert_frame_equal(actual.frequencies, expected.frequencies)
            assert_frame_equal(actual.edges, expected.edges)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(executed.values()) >= 24
    with pytest.raises(InputError, match=r"distributed\.Client"):
        learn_network(data, bootstrap=2, client="workers")
