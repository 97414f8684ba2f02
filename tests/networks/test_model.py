import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from gpudep import InputError
from gpudep.networks.model import BayesianNetwork, ConditionalTable

CHILD = np.array([[1, 0, 0], [0.2, 0.3, 0.5], [0, 0.5, 0.5], [0.1, 0.9, 0]])
NETWORK = BayesianNetwork(
    {
        "c": ConditionalTable(("x", "y", "None"), ("a", "b"), CHILD),
        "a": ConditionalTable(("0", "1"), (), np.array([[0.3, 0.7]])),
        "b": ConditionalTable(("TRUE", "FALSE"), (), np.array([[0.6, 0.4]])),
    }
)
PARENTS = {"c": ["a", "b"]}


def test_structure():
    assert NETWORK.nodes == ["c", "a", "b"]
    assert NETWORK.edges.to_numpy().tolist() == [["a", "c", True], ["b", "c", True]]
    assert sorted(NETWORK.to_networkx().edges) == [("a", "c"), ("b", "c")]
    assert NETWORK.n_parameters == 10


def test_samples_follow_the_joint_distribution():
    sample = NETWORK.sample(50_000, rng=0)
    counts = sample.groupby(["a", "b", "c"], observed=False).size().to_numpy()
    expected = 50_000 * (np.outer([0.3, 0.7], [0.6, 0.4]).reshape(4, 1) * CHILD).ravel()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001


def test_a_seed_repeats_a_sample():
    assert NETWORK.sample(50, rng=1).equals(NETWORK.sample(50, rng=np.random.default_rng(1)))
    assert not NETWORK.sample(50, rng=1).equals(NETWORK.sample(50, rng=2))


def test_fitting_a_sample_recovers_the_tables():
    fitted = BayesianNetwork.fit(PARENTS, NETWORK.sample(50_000, rng=0))
    for node, table in NETWORK.tables.items():
        assert fitted.tables[node].levels == table.levels
        assert fitted.tables[node].probabilities == pytest.approx(table.probabilities, abs=0.02)


@pytest.mark.parametrize(("prior", "first_row"), [(0, [2 / 3, 1 / 3]), (2, [3 / 5, 2 / 5])])
def test_fit_counts_each_familys_complete_rows(prior, first_row, caplog):
    caplog.set_level("INFO", "gpudep")
    data = pd.DataFrame({"a": [1, 1, 1, None, 2], "b": ["u", "u", "v", "v", None]})
    fitted = BayesianNetwork.fit({"b": ["a"]}, data, prior=prior)
    assert fitted.tables["b"].probabilities == pytest.approx(np.array([first_row, [0.5, 0.5]]))
    assert "missing in 'b', 'a'" in caplog.text


def test_log_likelihood_matches_values_by_their_text(caplog):
    caplog.set_level("INFO", "gpudep")
    data = pd.DataFrame({"a": [0, 1, None], "b": [False, True, True], "c": ["None", "y", "x"]})
    expected = math.log(0.3 * 0.4 * 0.5) + math.log(0.7 * 0.6 * 0.5)
    assert NETWORK.log_likelihood(data) == pytest.approx(expected)
    assert "leaves out 1 of 3 rows" in caplog.text
    assert NETWORK.log_likelihood(data.assign(c="x")) == -math.inf


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="b"), "no column 'b'"),
        (lambda data: data.assign(c="z"), "'c' holds 'z'"),
        (lambda data: data.assign(c=None), "Every row"),
        (lambda data: data.iloc[:0], "no rows"),
        (lambda data: data[["a", "b", "c", "a"]], "Several columns"),
    ],
)
def test_data_that_cannot_be_scored(change, message):
    with pytest.raises(InputError, match=message):
        NETWORK.log_likelihood(change(NETWORK.sample(5, rng=0)))


def test_what_cannot_be_fitted():
    data = NETWORK.sample(5, rng=0)
    with pytest.raises(InputError, match="form a cycle"):
        BayesianNetwork.fit({"c": ["a"], "a": ["c"]}, data)
    with pytest.raises(InputError, match="'a' has no values"):
        BayesianNetwork.fit(PARENTS, data.assign(a=None))
    with pytest.raises(InputError, match="prior"):
        BayesianNetwork.fit(PARENTS, data, prior=-1)
    with pytest.raises(InputError, match="limit"):
        BayesianNetwork.fit({0: range(1, 70)}, pd.DataFrame(np.eye(70, dtype=int)), prior=1)


@pytest.mark.parametrize(("n", "rng"), [(0, 0), (2.5, 0), (10**12, 0), (5, -1), (5, "seed")])
def test_what_cannot_be_sampled(n, rng):
    with pytest.raises(InputError):
        NETWORK.sample(n, rng=rng)


def test_fit_takes_arrow_dictionaries():
    column = pa.array(["v", "u", None, "v"]).dictionary_encode()
    data = pa.table({"a": column}).to_pandas(types_mapper=pd.ArrowDtype)
    table = BayesianNetwork.fit({"a": []}, data, prior=0).tables["a"]
    assert table.levels == ("u", "v")
    assert table.probabilities == pytest.approx(np.array([[1 / 3, 2 / 3]]))
