"""Learning from tables with nominal, ordinal and numeric columns."""

import math

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import optimize, special

from gpudep import DataWarning, InputError, learn_network, read_network
from gpudep.networks.evidence.interface import Criterion
from gpudep.networks.evidence.mixed import MixedEvidence
from gpudep.networks.kinds import Kind, infer_kinds
from gpudep.networks.order_search import compute_edge_costs
from gpudep.networks.order_search.mixed_score import build_mixed_score
from gpudep.networks.order_search.score import compute_log_bayes_factor
from tests.networks.samples import MIXED_EDGES, get_edge_set, get_skeleton, simulate_mixed


@pytest.mark.parametrize("n", [1000, 8000])
def test_a_mixed_network_is_recovered(n):
    network = learn_network(simulate_mixed(n))
    assert get_edge_set(network) == MIXED_EDGES
    assert (network.encodings["site"], network.encodings["grade"]) == ("nominal", "ordinal")
    assert (network.edges["pvalue"] < 1e-6).all()


def test_tests_recover_a_mixed_network():
    assert get_edge_set(learn_network(simulate_mixed(2000), alpha=0.001)) == MIXED_EDGES


def test_column_order_level_names_and_units_change_nothing():
    data = simulate_mixed(500)
    changed = data.assign(
        site=data["site"].map({"a": "z", "b": "y", "c": "x"}), dose=data["dose"] * 1e200
    )
    assert_frame_equal(learn_network(data).edges, learn_network(changed.iloc[:, ::-1]).edges)


def test_missing_values_add_no_edge():
    data = simulate_mixed(3000)
    network = learn_network(data.mask(np.random.default_rng(0).random(data.shape) < 0.15))
    assert get_edge_set(network) == MIXED_EDGES


def test_degenerate_columns_are_excluded():
    data = simulate_mixed(1000)
    data = data.assign(flat=0.5, void=np.nan, twin=data["site"] + "!", id=data.index.astype(str))
    with pytest.warns(DataWarning, match="'id'"):
        network = learn_network(data)
    assert get_edge_set(network) == MIXED_EDGES | {("site", "twin", False)}


def test_nonlinear_effects_are_detected():
    rng = np.random.default_rng(0)
    x, y, other = rng.normal(size=(3, 1500))
    group = rng.choice([-1, 1], 1500)
    data = {
        "x": x,
        "is_extreme": abs(x) + 0.3 * other > 1,
        "group": group.astype(str),
        "y": y * (2 + group),
    }
    assert get_skeleton(learn_network(data)) == {("is_extreme", "x"), ("group", "y")}


def test_independent_mixed_columns_get_hardly_any_edge():
    rng = np.random.default_rng(0)
    edge_count = 0
    for _ in range(10):
        columns = [
            *rng.lognormal(size=(3, 400)),
            *rng.lognormal(size=(3, 400)) * (rng.random((3, 400)) < 0.05),
            *rng.choice(list("abc"), (3, 400), p=[0.9, 0.07, 0.03]),
            *rng.integers(5, size=(3, 400)),
        ]
        edge_count += len(learn_network(dict(enumerate(columns))).edges)
    assert edge_count <= 2


def test_integers_are_numeric_unless_they_behave_like_codes():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 60, 2000)
    is_older = age + 8 * rng.normal(size=2000) > 40
    columns = {
        "age": age,
        "code": rng.permutation(60)[age],
        "row": np.arange(2000),
        "stars": age % 5,
    }
    kinds = [
        infer_kinds([pd.Series(values), pd.Series(is_older)])[0] for values in columns.values()
    ]
    assert kinds == [Kind.NUMERIC, Kind.NOMINAL, Kind.NOMINAL, Kind.NOMINAL]
    assert infer_kinds([pd.Series(age % 5), pd.Series(age / 7)]) == [Kind.ORDINAL, Kind.NUMERIC]


@pytest.mark.parametrize("name", ["mildew", "hailfinder"])
def test_integer_coded_network_samples_are_nominal(name, data_dir):
    sample = read_network(data_dir / "networks" / f"{name}.bif.gz").sample(1000, rng=0)
    assert set(infer_kinds([sample[node].cat.codes for node in sample])) == {Kind.NOMINAL}


def test_count_beside_rating_scales_stays_numeric():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=5000)
    ratings = np.clip(np.rint(3 + factor + rng.normal(size=(4, 5000))), 1, 5)
    columns = [pd.Series(values) for values in [rng.poisson(np.exp(1 + factor / 2)), *ratings]]
    assert infer_kinds(columns) == [Kind.NUMERIC] + 4 * [Kind.ORDINAL]


def compute_family_score(columns, kinds):
    """Return the score of the last column given the others."""
    size = len(kinds)
    costs = compute_edge_costs(np.zeros(size), np.ones(size), len(columns[0]))
    score = build_mixed_score(np.array(columns, float), kinds, size, costs)
    return compute_log_bayes_factor(score, size - 1, range(size - 1))


def compute_occam_factor(n, parameter_count):
    return parameter_count / 2 * math.log(1 + n / parameter_count)


@pytest.mark.parametrize("kind", [Kind.NOMINAL, Kind.ORDINAL])
def test_the_logistic_score_matches_a_reference_fit(kind):
    rng = np.random.default_rng(0)
    parents = np.array([[1, 0], [0.8, 0.6]]) @ rng.normal(size=(2, 3000))
    outputs = np.eye(3)[1:] if kind == Kind.NOMINAL else np.array([[0.0, 1, 2]])
    slopes = np.array([[1.5, -1], [-1, 0.5]])[:, : len(outputs)]
    child = np.argmax(parents.T @ slopes @ outputs + rng.gumbel(size=(3000, 3)), axis=1)

    def compute_loss(point):
        logits = point[:3] + parents.T @ point[3:].reshape(slopes.shape) @ outputs
        return -special.log_softmax(logits, axis=1)[np.arange(3000), child].sum()

    counts = np.bincount(child)
    ratio = -optimize.minimize(compute_loss, np.zeros(3 + slopes.size)).fun - counts @ np.log(
        counts / 3000
    )
    expected = ratio - 2 * compute_occam_factor(3000, len(outputs))
    actual = compute_family_score([*parents, child], [Kind.NUMERIC, Kind.NUMERIC, kind])
    assert actual == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("has_interaction", [False, True])
def test_the_linear_score_matches_least_squares(has_interaction):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    group = rng.integers(3, size=1000)
    child = x * (1 + has_interaction * group) + (group == 1) + noise
    indicators = np.eye(3)[group]
    design = np.hstack([indicators, x[:, None] * (indicators if has_interaction else 1)])
    unexplained = np.linalg.lstsq(design, child)[1][0] / (1000 * child.var())
    cost = sum(compute_occam_factor(1000, count) for count in ([5] if has_interaction else [1, 2]))
    expected = -(999 - design.shape[1]) / 2 * math.log(unexplained) - cost
    actual = compute_family_score([x, group, child], [Kind.NUMERIC, Kind.NOMINAL, Kind.NUMERIC])
    assert actual == pytest.approx(expected, abs=3.5)


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
@pytest.mark.parametrize("second_kind", [Kind.NUMERIC, Kind.NOMINAL])
def test_null_calibration_with_confounding_and_unbalanced_levels(second_kind, missing_fraction):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 3, 300))
    values[:, :2] += values[:, 2:]
    values[:, 0] = np.digitize(values[:, 0], [0.5, 2.2])
    if second_kind == Kind.NOMINAL:
        values[:, 1] = np.digitize(values[:, 1], [-2.2, 1])
    values[rng.random(values.shape) < missing_fraction] = np.nan
    kinds = [Kind.NOMINAL, second_kind, Kind.NUMERIC] * 500
    evidence = MixedEvidence(values.reshape(-1, 300), kinds, Criterion(0.05))
    pvalues = evidence.get_outcomes(np.arange(1500).reshape(-1, 3)).pvalue
    assert 0.015 < np.mean(pvalues <= 0.05) < 0.08


def test_sparse_counts_are_numeric():
    counts, codes = (pd.Series([0] * 97 + values) for values in ([1, 4, 9], [1, 2, 3]))
    assert [infer_kinds([column]) for column in (counts, codes)] == [[Kind.NUMERIC], [Kind.NOMINAL]]


@pytest.mark.parametrize("level_count", [150, 400, 1000])
@pytest.mark.parametrize("has_decimals", [False, True])
def test_an_independent_column_of_rare_levels_gets_no_edge(level_count, has_decimals):
    rng = np.random.default_rng(level_count)
    data = pd.DataFrame(rng.choice(["no", "yes"], (600, 4))).add_prefix("x")
    data["postcode"] = [f"P{code}" for code in rng.integers(level_count, size=600)]
    if has_decimals:
        data["dose"] = rng.normal(size=600)
    edges = learn_network(data).edges
    assert "postcode" not in {*edges["source"], *edges["target"]}


def test_text_among_measurements_is_an_error():
    data = simulate_mixed(200).astype({"dose": str})
    data.loc[3, "dose"] = "<0.1"
    with pytest.raises(InputError, match=r"'dose' has .* numbers and the text '<0.1'"):
        learn_network(data)


def test_a_model_omits_empty_columns_and_reports_arbitrary_directions(caplog):
    data = pd.DataFrame({"a": list("xy") * 50, "b": list("xy") * 45 + ["x"] * 10, "empty": np.nan})
    with caplog.at_level("INFO", "gpudep"):
        model = learn_network(data).fit(data)
    assert sorted(model.nodes) == ["a", "b"]
    source, target = model.edges.iloc[0][["source", "target"]]
    assert f"arbitrary: '{source} -> {target}'" in caplog.text
