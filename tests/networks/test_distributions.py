"""Fitting, scoring, sampling and saving models with regressions."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from gpudep import InputError, read_network
from gpudep.networks.model import BayesianNetwork
from tests.networks.samples import simulate_mixed

PARENTS = {"level": ["dose", "site"], "cured": ["level"], "grade": ["level"], "visits": ["cured"]}


@pytest.fixture(scope="module")
def model():
    return BayesianNetwork.fit(PARENTS, simulate_mixed(3000))


def test_the_held_out_likelihood_is_near_that_of_the_true_model(model):
    data = simulate_mixed(5000, seed=1)
    means = data["dose"] + data["site"].map({"a": 0, "b": 1.5, "c": -1})
    logits = np.outer(data["level"] - 1, range(4)) / 2
    expected = (
        stats.expon.logpdf(data["dose"])
        - np.log(3)
        + stats.norm.logpdf(data["level"], means)
        + stats.logistic.logcdf((data["level"] - 1) * np.where(data["cured"], 1, -1))
        + logits[np.arange(5000), data["grade"].cat.codes]
        - np.logaddexp.reduce(logits, axis=1)
        + stats.poisson.logpmf(data["visits"], 3 + 4 * data["cured"])
    )
    assert model.log_likelihood(data) / 5000 == pytest.approx(expected.mean() - 0.02, abs=0.025)
    assert model.n_parameters < 70


def test_a_sample_resembles_the_data(model):
    data, sample = simulate_mixed(3000), model.sample(3000, rng=0)
    assert (sample["visits"].dtype, sample["grade"].dtype) == (np.int64, data["grade"].dtype)
    assert sample["visits"].min() == 0
    for name in ["dose", "level", "visits"]:
        assert stats.ks_2samp(data[name], sample[name]).pvalue > 0.001
    expected, actual = (
        pd.get_dummies(table[sorted(data)].astype({"cured": bool})).corr()
        for table in (data, sample)
    )
    assert_frame_equal(actual, expected, atol=0.07)


@pytest.mark.parametrize("support", ["counts", "zero-inflated", "decimals"])
def test_a_numeric_node_is_normalised(support):
    rng = np.random.default_rng(0)
    values = {
        "counts": rng.poisson(6, 500),
        "zero-inflated": rng.gamma(3, size=500) * (rng.random(500) < 0.3),
        "decimals": rng.gamma(3, size=500) - 1,
    }[support]
    distribution = BayesianNetwork.fit({"x": []}, {"x": values}).distributions["x"]
    grid = np.arange(-5000, 60_000) / 1000
    weights = np.exp(distribution.compute_log_probabilities(grid, []))
    is_atom = {"counts": grid % 1 == 0, "zero-inflated": grid == 0, "decimals": False}[support]
    assert np.where(is_atom, weights, weights / 1000).sum() == pytest.approx(1, abs=0.003)
    if support == "zero-inflated":
        assert weights[is_atom] == pytest.approx(np.mean(values == 0), abs=0.03)


def test_slopes_and_variances_may_depend_on_a_categorical_parent():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 2000))
    group = rng.choice(["a", "b"], 2000)
    data = pd.DataFrame(
        {"x": x, "group": group, "y": np.where(group == "a", x + noise, 0.1 * noise - x)}
    )
    sample = BayesianNetwork.fit({"y": ["x", "group"]}, data).sample(2000, rng=0)
    assert (sample["y"] + sample["x"])[sample["group"] == "b"].std() == pytest.approx(0.1, rel=0.1)
    assert (sample["y"] - sample["x"])[sample["group"] == "a"].std() == pytest.approx(1, rel=0.1)


def test_many_parents_without_interactions_get_few_parameters():
    rng = np.random.default_rng(0)
    parents = rng.integers(6, size=(4, 4000))
    logits = sum(rng.normal(scale=0.6, size=(6, 5))[parent] for parent in parents)
    data = pd.DataFrame([*parents, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]).T
    fitted, table = (
        BayesianNetwork.fit({4: range(4)}, data[:2000], prior=prior) for prior in (None, 1)
    )
    assert fitted.n_parameters == 4 * 5 + 4 + 4 * 5 * 4
    assert fitted.log_likelihood(data[2000:]) > table.log_likelihood(data[2000:]) + 500
    expanded = BayesianNetwork(fitted.tables)
    assert expanded.log_likelihood(data) == pytest.approx(fitted.log_likelihood(data))


def test_an_interaction_gets_a_table():
    a, b = np.random.default_rng(0).integers(2, size=(2, 300))
    fitted = BayesianNetwork.fit({"c": ["a", "b"]}, {"a": a, "b": b, "c": a ^ b})
    assert fitted.tables["c"].probabilities[:, 1] == pytest.approx([0, 1, 1, 0], abs=0.01)


@pytest.mark.parametrize("name", ["model.json", "model.json.gz"])
def test_json_holds_a_model_without_loss(model, tmp_path, name):
    model.write(tmp_path / name)
    copy = read_network(tmp_path / name)
    assert_frame_equal(copy.sample(100, rng=0), model.sample(100, rng=0), check_exact=True)
    assert copy.log_likelihood(simulate_mixed(50)) == model.log_likelihood(simulate_mixed(50))
    assert copy.n_parameters == model.n_parameters


def test_bif_holds_integers_but_not_decimals(model, tmp_path):
    with pytest.raises(InputError, match=r"'level', 'dose'.*\.json"):
        model.write(tmp_path / "model.bif")
    data = simulate_mixed(1000)
    fitted = BayesianNetwork.fit({"visits": ["cured"], "grade": ["visits"]}, data)
    fitted.write(tmp_path / "model.bif")
    actual = read_network(tmp_path / "model.bif").log_likelihood(data)
    assert actual == pytest.approx(fitted.log_likelihood(data), abs=10)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda document: document.update(version=2), "must start with"),
        (lambda document: document["nodes"].pop(), "'level', 'site' is missing"),
        (lambda document: document["nodes"][1]["intercepts"].pop(), "'cured', an array of shape"),
        (
            lambda document: document["nodes"][0]["pooled"]["transform"]["values"].reverse(),
            "increase",
        ),
    ],
)
def test_a_corrupt_json_file_is_rejected(model, tmp_path, corrupt, message):
    path = tmp_path / "model.json"
    model.write(path)
    document = json.loads(path.read_text())
    corrupt(document)
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_network(path)


@pytest.mark.parametrize(
    ("value", "message"), [("high", "'dose' holds 'high'"), (np.inf, "infinite")]
)
def test_a_numeric_node_rejects_other_values(model, value, message):
    with pytest.raises(InputError, match=message):
        model.log_likelihood(simulate_mixed(5).assign(dose=value))
