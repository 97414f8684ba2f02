"""Learned graphs beside those of bnlearn, pcalg and causal-learn, and on real data."""

import pandas as pd
import pytest

from gpudep import compare_networks, learn_network, read_network
from tests.networks.samples import get_edge_set, get_skeleton

CASES = [
    ("discrete", "chow_liu", {"algorithm": "chow-liu"}),
    ("discrete", "gs_mi", {"algorithm": "grow-shrink", "measure": "mi"}),
    ("discrete", "gs_x2", {"algorithm": "grow-shrink"}),
    ("discrete", "pc_stable_mi", {"algorithm": "pc", "measure": "mi"}),
    ("discrete", "pc_stable_mi-adf", {"algorithm": "pc", "measure": "mi"}),
    ("discrete", "pc_stable_x2", {"algorithm": "pc"}),
    ("discrete", "pc_skeleton_causal_learn_chisq", {"algorithm": "pc"}),
    ("discrete", "pc_skeleton_causal_learn_gsq", {"algorithm": "pc", "measure": "mi"}),
    ("copula", "gs_cor", {"algorithm": "grow-shrink", "measure": "pearson"}),
    ("copula", "gs_zf", {"algorithm": "grow-shrink", "measure": "pearson"}),
    ("copula", "pc_stable_cor", {"algorithm": "pc", "measure": "pearson"}),
    ("copula", "pc_stable_zf", {"algorithm": "pc", "measure": "pearson"}),
    ("copula", "copula_gs_cor", {"algorithm": "copula-grow-shrink"}),
    ("copula", "copula_gs_zf", {"algorithm": "copula-grow-shrink"}),
    ("copula", "rank_pc_bnlearn_zf", {"algorithm": "rank-pc"}),
    ("copula", "rank_pc_alpha0.05", {"algorithm": "rank-pc"}),
    ("copula", "rank_pc_alpha0.05_majority", {"algorithm": "rank-pc"}),
    ("copula", "rank_pc_alpha0.01", {"algorithm": "rank-pc", "alpha": 0.01}),
]


def as_edges(graph):
    arrows = {(*pair, True) for pair in graph["directed"]}
    return arrows | {(*pair, False) for pair in graph["undirected"]}


@pytest.mark.parametrize(("case", "entry", "options"), CASES, ids=[case[1] for case in CASES])
def test_graphs_agree_wherever_the_reference_ignores_column_order(reference, case, entry, options):
    table, expected = reference(f"network_{case}")
    forward = expected[entry]
    backward = forward.get("with_columns_reversed", forward)
    network = learn_network(table, **options)
    first, second = ({*map(tuple, graph["skeleton"])} for graph in (forward, backward))
    assert get_skeleton(network) >= first & second
    if first == second:
        assert get_skeleton(network) == first
    if "directed" in forward and as_edges(forward) == as_edges(backward):
        assert get_edge_set(network) == as_edges(forward)


@pytest.mark.parametrize("algorithm", ["rank-pc", "copula-grow-shrink", "auto"])
def test_flow_cytometry_beats_chance(data_dir, algorithm):
    data = pd.read_csv(data_dir / "categorical/cyto_full_data.csv")
    true = pd.read_csv(data_dir / "categorical/cyto_full_target.csv")
    scores = compare_networks(learn_network(data, algorithm=algorithm), true)
    assert scores.tpr > 0.5
    assert scores.tpr > scores.fpr + 0.1


@pytest.mark.parametrize(
    ("options", "max_errors"),
    [
        ({}, 5),
        ({"algorithm": "pc"}, 9),
        ({"algorithm": "grow-shrink"}, 13),
        ({"algorithm": "cheng-bell-liu"}, 11),
        ({"threshold": 0.1}, 16),
    ],
)
def test_alarm(data_dir, options, max_errors):
    true = read_network(data_dir / "networks/alarm.bif.gz")
    scores = compare_networks(learn_network(true.sample(3000, rng=7), **options), true)
    assert scores.missed + scores.added <= max_errors
