import logging
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpudep
from gpudep import DataWarning, InputError, compare_networks, learn_network
from gpudep.choices import ALGORITHMS
from gpudep.io.network_graphs import read_graph
from tests.networks.samples import COLLIDER, get_edge_set, get_skeleton, simulate_collider

CATEGORICAL = [name for name in ALGORITHMS if name not in ("rank-pc", "copula-grow-shrink")]
EVERY_WAY = [(name, False) for name in CATEGORICAL] + [(name, True) for name in ALGORITHMS]
TREE = {("a", "c"), ("b", "c"), ("c", "d")}


def assert_finds_the_collider(network, extra=()):
    if network.algorithm in ("chow-liu", "borgelt"):
        spouses = {("a", "b")} if network.algorithm == "borgelt" else set()
        assert get_skeleton(network) == TREE | spouses | {edge[:2] for edge in extra}
    else:
        assert get_edge_set(network) == COLLIDER | set(extra)


@pytest.mark.parametrize(("algorithm", "continuous"), EVERY_WAY)
def test_every_search_on_both_kinds_of_data(algorithm, continuous):
    network = learn_network(simulate_collider(continuous=continuous), algorithm=algorithm)
    assert_finds_the_collider(network)
    assert network.algorithm == ("order-search" if algorithm == "auto" else algorithm)
    assert (network.seed, network.backend, network.notes) == (0, "cpu", ())


def test_no_seed_leaves_a_tiny_network_in_a_local_optimum():
    actual = [
        get_edge_set(learn_network(simulate_collider(3000, seed), rng=seed)) for seed in range(60)
    ]
    assert [seed for seed, edges in enumerate(actual) if edges != COLLIDER] == []


@pytest.mark.parametrize("continuous", [False, True])
def test_the_default_shows_an_arc_only_where_it_is_decided(continuous):
    chain = simulate_collider(continuous=continuous).drop(columns="b")
    assert get_edge_set(learn_network(chain)) == {("a", "c", False), ("c", "d", False)}
    known = learn_network(chain, tiers=[["d"], ["c"]])
    assert get_edge_set(known) == {("d", "c", True), ("c", "a", True)}


@pytest.mark.parametrize(
    ("options", "algorithm", "measure"),
    [
        ({"alpha": 0.01}, "pc", "chi2"),
        ({"measure": "dcor"}, "pc", "dcor"),
        ({"method": "sequential"}, "pc", "chi2"),
        ({"algorithm": "grow-shrink", "method": "permutation", "measure": "dcov"}, None, "dcov"),
        ({"threshold": 0.1}, "cheng-bell-liu", "dcor"),
        ({"threshold": 0.02, "measure": "chi2"}, "cheng-bell-liu", "chi2"),
    ],
)
def test_options_for_tests(options, algorithm, measure):
    network = learn_network(simulate_collider(), **options)
    assert (network.algorithm, network.measure) == (algorithm or options["algorithm"], measure)
    assert_finds_the_collider(network)


def test_a_limit_on_order():
    network = learn_network(simulate_collider(), max_order=0)
    assert get_skeleton(network) == TREE | {("a", "d"), ("b", "d")}


@pytest.mark.parametrize(
    "options",
    [{"algorithm": name} for name in CATEGORICAL[1:]] + [{"method": "sequential", "max_order": 1}],
    ids=str,
)
def test_column_order_level_names_and_unused_levels_change_nothing(reference, options):
    table, rng = reference("network_discrete")[0].head(250), np.random.default_rng(0)
    renamed = {
        name: pd.Categorical(rng.permutation(list("uvwxyz"))[table[name]], list("zyxwvut"))
        for name in rng.permutation(table.columns).tolist()
    }
    first, second = learn_network(table, **options), learn_network(renamed, **options)
    assert_frame_equal(first.edges, second.edges, check_exact=True)
    assert_frame_equal(first.separating_sets, second.separating_sets, check_exact=True)


@pytest.mark.parametrize(
    "options",
    [{"measure": "normal-scores"}, {"algorithm": "rank-pc"}, {"algorithm": "copula-grow-shrink"}],
)
def test_column_order_and_monotone_changes_leave_rank_searches_alone(reference, options):
    table = reference("network_copula")[0]
    changed = learn_network(np.log(table.iloc[:, ::-1]), **options)
    assert_frame_equal(learn_network(table, **options).edges, changed.edges)


@pytest.mark.parametrize("algorithm", ["auto", "pc", "cheng-bell-liu", "chow-liu"])
def test_backends_threads_and_memory_change_nothing(backend, algorithm):
    data = simulate_collider(300)
    with gpudep.options(threads=2, memory=2**12):
        network = learn_network(data, algorithm=algorithm, backend=backend)
    assert network.backend == backend
    expected = learn_network(data, algorithm=algorithm, backend="cpu")
    assert_frame_equal(network.edges, expected.edges, check_exact=True)


@pytest.mark.parametrize(("algorithm", "continuous"), [("order-search", True), ("pc", True)])
def test_a_search_without_gpu_code_reports_the_cpu(backend, algorithm, continuous):
    data = simulate_collider(300, continuous=continuous)
    assert learn_network(data, algorithm=algorithm, backend=backend).backend == "cpu"


def test_an_edge_shows_its_largest_pvalue_and_a_non_edge_its_separating_set():
    data = simulate_collider(300)
    network = learn_network(data, algorithm="sgs", measure="mi")

    def compute_pvalue(x, y, given):
        options = {"given": [data[name] for name in given], "method": "asymptotic"}
        return gpudep.independence_test(data[x], data[y], measure="mi", **options).pvalue

    assert " ".join(network.edges) == "source target directed statistic pvalue given n"
    for edge in network.edges.itertuples():
        u, v = sorted({*data} - {edge.source, edge.target})
        tried = {s: compute_pvalue(edge.source, edge.target, s) for s in [(), (u,), (v,), (u, v)]}
        assert (edge.given, edge.n) == (max(tried, key=tried.get), 300)
        assert edge.pvalue == pytest.approx(tried[edge.given], rel=1e-9, abs=0)
    gaps = network.separating_sets.set_index(["source", "target"])
    assert gaps["given"].to_dict() == {("a", "b"): (), ("a", "d"): ("c",), ("b", "d"): ("c",)}
    assert gaps["pvalue"]["a", "d"] == pytest.approx(compute_pvalue("a", "d", "c"))


def test_the_order_search_shows_evidence_too():
    edges = learn_network(simulate_collider()).edges
    assert edges["given"].tolist() == [("b",), ("a",), ()]
    assert (edges["score"] > 0).all()
    assert (edges["pvalue"] < 1e-10).all()


@pytest.mark.parametrize(("algorithm", "continuous"), EVERY_WAY)
def test_knowledge_is_honoured(algorithm, continuous):
    network = learn_network(
        simulate_collider(continuous=continuous).assign(same=1),
        algorithm=algorithm,
        required=[("b", "a"), ("same", "d")],
        forbidden=[("c", "d"), ("d", "c")],
        tiers=[["c"], ["a", "b"]],
    )
    assert get_edge_set(network) >= {("b", "a", True), ("same", "d", True)}
    assert get_edge_set(network) & {("c", "a", True), ("c", "b", True)}
    assert not {edge[:2] for edge in get_edge_set(network)} & {("a", "c"), ("b", "c")}
    assert ("c", "d") not in get_skeleton(network)


@pytest.mark.parametrize(("algorithm", "continuous"), EVERY_WAY)
def test_constants_and_copies_are_named_and_split_no_edge(algorithm, continuous, caplog):
    data = simulate_collider(continuous=continuous)
    data = data.assign(twin=3 - 2 * data["c"], flat=7, void=np.nan)
    with caplog.at_level(logging.INFO, "gpudep"):
        network = learn_network(data, algorithm=algorithm)
    assert_finds_the_collider(network, [("c", "twin", False)])
    assert network.nodes == ["a", "b", "c", "d", "flat", "twin", "void"]
    assert "'flat', 'void'" in network.notes[0]
    assert "twin = c" in network.notes[1]
    assert set(network.notes) <= set(caplog.messages)


@pytest.mark.parametrize("algorithm", ["auto", "pc", "chow-liu"])
def test_a_table_with_nothing_to_learn(algorithm):
    network = learn_network({"a": [1, 1, 1], "b": [0, 1, 0]}, algorithm=algorithm, bootstrap=2)
    assert network.edges.empty
    assert network.separating_sets.empty
    assert network.parents() == {"a": [], "b": []}


def test_an_identifier_is_left_out_with_a_warning():
    data = simulate_collider().assign(id=[f"row {i}" for i in range(2000)])
    with pytest.warns(DataWarning, match="'id'"):
        assert get_edge_set(learn_network(data, algorithm="pc")) == COLLIDER


@pytest.mark.parametrize("algorithm", ["auto", "pc", "grow-shrink", "cheng-bell-liu"])
def test_collinear_columns_are_named(algorithm):
    data = simulate_collider(continuous=True)
    data["sum"] = data["a"] + 2 * data["b"]
    network = learn_network(data, algorithm=algorithm, measure="pearson")
    assert "because of 'sum', 'b', 'a'." in network.notes[0]
    assert get_skeleton(network) >= {("b", "sum"), ("c", "d")}


def test_an_indefinite_rank_matrix_is_named():
    rng = np.random.default_rng(0)
    a, b, other = rng.random((3, 2000))
    data = pd.DataFrame({"a": a, "b": b, "sum": a + b, "other": other})
    assert np.linalg.eigvalsh(gpudep.rank_correlation(data))[0] < 0
    network = learn_network(data, algorithm="rank-pc")
    assert "'sum'" in network.notes[0]
    assert "'other'" not in network.notes[0]
    assert get_edge_set(network) == {("a", "sum", True), ("b", "sum", True)}


@pytest.mark.parametrize("algorithm", ["auto", "rank-pc", "copula-grow-shrink"])
def test_more_columns_than_rows(algorithm):
    values = np.random.default_rng(0).normal(size=(25, 60))
    values[:, 1] += 5 * values[:, 0]
    network = learn_network(
        values, algorithm=algorithm, alpha=None if algorithm == "auto" else 0.01
    )
    assert (0, 1) in get_skeleton(network)
    assert len(network.edges) < 30


@pytest.mark.parametrize(("algorithm", "continuous"), EVERY_WAY)
def test_missing_values_are_counted_test_by_test(algorithm, continuous):
    data = simulate_collider(3000, continuous=continuous)
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.02)
    network = learn_network(data, algorithm=algorithm, bootstrap=1)
    assert_finds_the_collider(network)
    assert f"{data.isna().sum().sum()} values are missing" in network.notes[0]
    for edge in network.edges.itertuples():
        assert edge.n == len(data[[edge.source, edge.target, *edge.given]].dropna())


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("algorithm", CATEGORICAL[2:])
def test_columns_never_seen_together_are_neither_joined_nor_separated(algorithm, continuous):
    data = simulate_collider(continuous=continuous)[["a", "c", "d"]].astype(float)
    data.loc[:999, "a"] = data.loc[1000:, "d"] = np.nan
    network = learn_network(data, algorithm=algorithm)
    assert get_edge_set(network) == {("a", "c", False), ("c", "d", False)}
    assert network.separating_sets.empty


@pytest.mark.parametrize("algorithm", CATEGORICAL)
def test_a_column_that_groups_the_levels_of_another_costs_no_edge(algorithm):
    rng = np.random.default_rng(0)
    age = rng.integers(6, size=2000)
    outcome = np.where(rng.random(2000) < 0.6, age // 2, rng.integers(3, size=2000))
    data = {"age": age, "band": age // 2, "outcome": outcome}
    actual = get_skeleton(learn_network(data, algorithm=algorithm))
    assert ("age", "band") in actual
    assert len(actual) == 2


def test_missing_as_a_level():
    data = simulate_collider()[["a", "b"]]
    data["b"] = data["b"].mask(data["a"] == 1)
    assert learn_network(data, algorithm="pc").edges.empty
    assert learn_network(data, algorithm="pc", missing="level").edges["n"].tolist() == [2000]


def test_chow_liu_recovers_a_tree_of_a_thousand_columns():
    rng = np.random.default_rng(0)
    values, parents = rng.integers(3, size=(1000, 600)), rng.integers(np.arange(1, 1000))
    for child, parent in enumerate(parents, 1):
        np.copyto(values[child], values[parent], where=rng.random(600) < 0.7)
    network = learn_network(values.T, algorithm="chow-liu")
    assert get_skeleton(network) == set(zip(parents, range(1, 1000), strict=True))


def test_chow_liu_drops_weak_edges_only_when_asked():
    data = simulate_collider().assign(noise=np.random.default_rng(5).integers(2, size=2000))
    assert len(learn_network(data, algorithm="chow-liu").edges) == 4
    assert get_skeleton(learn_network(data, algorithm="chow-liu", alpha=0.001)) == TREE
    assert get_skeleton(learn_network(data, algorithm="chow-liu", threshold=0.1)) == TREE


def test_borgelt_is_scored_against_the_moral_graph():
    network = learn_network(simulate_collider(), algorithm="borgelt")
    assert compare_networks(network, list(TREE)).shd == 0
    assert compare_networks(network, list(TREE), moral=False).added == 1


def test_bootstrap_frequencies_count_the_graphs_of_resampled_rows():
    data = simulate_collider(70)
    with gpudep.options(threads=2):
        network = learn_network(data, algorithm="pc", bootstrap=12, rng=3)
    samples = [data.take(np.random.default_rng([3, i]).integers(70, size=70)) for i in range(12)]
    graphs = [learn_network(sample, algorithm="pc").to_networkx() for sample in samples]
    joined = {frozenset(edge) for graph in graphs for edge in graph.edges}
    assert len(network.frequencies) == len(joined) > 3
    for table in (network.frequencies, network.edges):
        for edge in table.itertuples():
            ways = [(edge.source, edge.target), (edge.target, edge.source)]
            seen = np.array([[graph.has_edge(*way) for way in ways] for graph in graphs])
            seen = seen[seen.any(axis=1)]
            assert edge.frequency == len(seen) / 12
            assert edge.direction == np.mean(seen[:, 0] / seen.sum(axis=1))


def test_a_seed_repeats_a_run():
    first = learn_network(simulate_collider(100), bootstrap=3, rng=None)
    again = learn_network(simulate_collider(100), bootstrap=3, rng=first.seed)
    assert_frame_equal(first.frequencies, again.frequencies)


def test_networkx_has_undirected_edges_both_ways():
    graph = learn_network(simulate_collider()[["a", "c"]].assign(alone=0)).to_networkx()
    assert sorted(graph) == ["a", "alone", "c"]
    assert nx.get_edge_attributes(graph, "directed") == {("a", "c"): False, ("c", "a"): False}
    assert graph.edges["a", "c"]["n"] == 2000


def test_fit_extends_the_graph_without_a_new_collider():
    data = simulate_collider().drop(columns="b")
    model = learn_network(data).fit(data)
    assert compare_networks(model, [("a", "c"), ("c", "d")]).shd == 0
    assert model.n_parameters == 1 + 2 * 2 + 3 * 2


@pytest.mark.parametrize("suffix", ["csv", "graphml"])
def test_a_written_graph_reads_back(tmp_path, suffix):
    network = learn_network(simulate_collider().rename(columns={"a": 'a, "<b>"'}), threshold=0.1)
    network.write(tmp_path / f"graph.{suffix}")
    assert compare_networks(read_graph(tmp_path / f"graph.{suffix}")[1], network).shd == 0
    with pytest.raises(InputError, match="fit"):
        network.write(tmp_path / "graph.bif")


def test_a_network_can_be_pickled():
    network = learn_network(simulate_collider(), algorithm="pc")
    copy = pickle.loads(pickle.dumps(network))
    assert_frame_equal(copy.separating_sets, network.separating_sets)
    assert repr(copy) == "Network(4 nodes, 3 edges, 3 directed, algorithm='pc')"


def test_counts_beside_decimals_are_continuous():
    data = simulate_collider(continuous=True)
    network = learn_network(data.assign(a=(100 * data["a"]).astype(int)))
    assert (network.measure, get_edge_set(network)) == ("adaptive", COLLIDER)


DECIMALS, LABELS = simulate_collider(50, continuous=True), simulate_collider(50)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DECIMALS, {"measure": "dcor"}, "'a' looks continuous"),
        (LABELS.astype(str), {"algorithm": "rank-pc"}, "need numbers"),
        (DECIMALS.assign(b=np.inf), {}, "Infinite values in 'b'"),
        (LABELS.mask(LABELS == 2), {"missing": "raise"}, "'c' has .* missing"),
        (DECIMALS.mask(DECIMALS > 1), {"missing": "raise"}, "'a' has .* missing"),
        (DECIMALS, {"missing": "level"}, "categorical"),
        (LABELS.set_axis(list("aabc"), axis=1), {}, "called 'a'"),
        (LABELS[["a"]], {}, "at least two"),
        (LABELS.head(0), {}, "at least two"),
        ("data.csv", {}, "must be a table"),
        (LABELS, {"algorithm": "hc"}, "algorithm must be one of"),
        (LABELS, {"alpha": 5}, "between 0 and 1"),
        (LABELS, {"threshold": 0}, "positive"),
        (LABELS, {"alpha": 0.1, "threshold": 0.1}, "not both"),
        (LABELS, {"max_order": -1}, "max_order"),
        (LABELS, {"bootstrap": 0.5}, "bootstrap"),
        (LABELS, {"algorithm": "order-search", "alpha": 0.1}, "uses a score"),
        (LABELS, {"method": "permutation", "n_resamples": 9}, "Raise n_resamples"),
        (DECIMALS, {"method": "permutation"}, "categorical data"),
        (DECIMALS, {"algorithm": "rank-pc", "measure": "pearson"}, "uses ranks"),
    ],
)
def test_input_that_cannot_be_used(data, options, message):
    with pytest.raises(InputError, match=message):
        learn_network(data, **options)
