import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpudep
from gpudep import InputError
from gpudep.networks.model import BayesianNetwork, ConditionalTable

pytest.importorskip("pyagrum")


def draw_model(seed, min_levels=1):
    """Return a model with up to 3 levels for each node, in which some probabilities are 0."""
    rng = np.random.default_rng(seed)
    tables = {}
    for index in range(6):
        parents = tuple(str(name) for name in rng.permutation(list(tables)) if rng.random() < 0.5)
        levels = ("b", "a", "c")[: max(min_levels, rng.choice([1, 2, 3], p=[0.1, 0.5, 0.4]))]
        shape = int(np.prod([len(tables[parent].levels) for parent in parents])), len(levels)
        weights = rng.random(shape) * (rng.random(shape) < 0.7)
        weights[~weights.any(axis=1), 0] = 1
        probabilities = weights / weights.sum(axis=1, keepdims=True)
        tables[f"n{index}"] = ConditionalTable(levels, parents, probabilities)
    return BayesianNetwork(dict(reversed(tables.items())))


def enumerate_joint(model, do):
    """Return every state, with the product of the factors that the intervention leaves."""
    tables = model.tables
    rows = []
    for levels in product(*(table.levels for table in tables.values())):
        state = dict(zip(tables, levels, strict=True))
        probability = 1.0
        for node, table in tables.items():
            configurations = list(product(*(tables[parent].levels for parent in table.parents)))
            row = configurations.index(tuple(state[parent] for parent in table.parents))
            factor = table.probabilities[row, table.levels.index(state[node])]
            probability *= state[node] == do[node] if node in do else factor
        rows.append(state | {"probability": probability})
    return pd.DataFrame(rows)


def make_pair(names=("cause", "effect"), levels=("no", "yes")):
    cause, effect = names
    return BayesianNetwork(
        {
            cause: ConditionalTable(levels, (), np.array([[0.25, 0.75]])),
            effect: ConditionalTable(levels, (cause,), np.array([[1, 0], [0.5, 0.5]])),
        }
    )


def test_queries_agree_with_enumeration():
    impossible_count = 0
    for seed in range(80):
        model, rng = draw_model(seed), np.random.default_rng(seed)
        variables = rng.permutation(model.nodes)[: rng.integers(1, 4)].tolist()
        roles = dict(zip(model.nodes, rng.integers(5, size=6), strict=True))
        given, do = (
            {n: str(rng.choice(model.tables[n].levels)) for n in roles if roles[n] == role}
            for role in range(2)
        )
        joint = enumerate_joint(model, do)
        for node, level in given.items():
            joint["probability"] *= joint[node] == level
        expected = joint.groupby(variables)["probability"].sum()
        if expected.sum() == 0:
            impossible_count += 1
            with pytest.raises(InputError, match="is impossible"):
                model.query(variables, given=given, do=do)
            continue
        actual = model.query(variables, given=given, do=do)
        assert actual.index.names == variables
        assert len(actual) == len(expected)
        assert_allclose(actual[expected.index], expected / expected.sum(), atol=1e-14)
    assert 3 < impossible_count < 40


def test_an_intervention_does_not_inform_about_causes():
    model = make_pair()
    assert model.query("cause", given={"effect": "yes"})["yes"] == 1
    assert model.query("cause", do={"effect": "yes"})["yes"] == 0.75


@pytest.mark.parametrize(
    ("levels", "level"), [((0, 1), "1"), (("0", "1"), 1.0), (("FALSE", "TRUE"), True)]
)
def test_levels_match_by_text(levels, level):
    assert make_pair((3, 7), levels).query(7, given={3: level}).tolist() == [0.5, 0.5]


def test_many_unlikely_observations_do_not_underflow():
    likelihoods = np.array([[0.001, 0.999], [0.001001, 0.998999]])
    tables = {f"x{i}": ConditionalTable((0, 1), ("cause",), likelihoods) for i in range(200)}
    model = BayesianNetwork({"cause": make_pair().tables["cause"]} | tables)
    posterior = model.query("cause", given=dict.fromkeys(tables, 0))
    assert posterior["yes"] / posterior["no"] == pytest.approx(3 * 1.001**200)


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ("efect", {}, "no node 'efect'. Its nodes are 'cause', 'effect'"),
        ("cause", {"do": {"other": "no"}}, "no node 'other'"),
        ("cause", {"given": {"effect": "maybe"}}, "no level 'maybe'. Its levels are 'no', 'yes'"),
        ("cause", {"given": ["effect"]}, "given must map nodes to levels"),
        ([], {}, "no variables"),
        ("cause", {"given": {"effect": "no"}, "do": {"effect": "no"}}, "both given and do"),
        ("cause", {"given": {"effect": "yes"}, "do": {"cause": "no"}}, "under this intervention"),
    ],
)
def test_invalid_queries_are_rejected(variables, options, message):
    with pytest.raises(InputError, match=message):
        make_pair().query(variables, **options)


def test_a_mixed_model_answers_queries_without_numeric_ancestors():
    rng = np.random.default_rng(0)
    data = make_pair().sample(400, rng=0)
    data["weight"] = rng.normal(size=400) + (data["effect"] == "yes")
    model = BayesianNetwork.fit({"effect": ["cause"], "weight": ["effect"]}, data)
    assert model.query("effect", do={"cause": "yes"})["yes"] == pytest.approx(0.5, abs=0.1)
    for arguments in [{"variables": "weight"}, {"variables": "cause", "given": {"weight": 0.5}}]:
        with pytest.raises(InputError, match="regression for 'weight'"):
            model.query(**arguments)


def test_a_query_beyond_the_memory_budget_is_rejected_before_inference():
    roots = {f"r{i}": make_pair().tables["cause"] for i in range(45)}
    probabilities = np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]])
    leaves = {
        a + b: ConditionalTable((0, 1), (a, b), probabilities)
        for a in roots
        for b in roots
        if a < b
    }
    model = BayesianNetwork(roots | leaves)
    assert model.query("r0r1").sum() == pytest.approx(1)
    with pytest.raises(InputError, match="exceeds the memory budget"):
        model.query("r0", given=dict.fromkeys(leaves, 0))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyagrum", None)
    with pytest.raises(InputError, match=r"install gpudep\[inference\]"):
        make_pair().query("cause")


def test_pyagrum_gets_the_same_distribution():
    import pyagrum

    model = draw_model(3)
    network = model.to_pyagrum()
    for state in enumerate_joint(model, {}).to_dict("records"):
        expected = state.pop("probability")
        instantiation = network.completeInstantiation()
        instantiation.fromdict(state)
        assert network.jointProbability(instantiation) == pytest.approx(expected)
    assert isinstance(network, pyagrum.BayesNet)


def test_pgmpy_gets_the_same_distribution():
    pytest.importorskip("pgmpy")
    model = draw_model(3)
    network = model.to_pgmpy()
    assert network.check_model()
    for state in enumerate_joint(model, {}).to_dict("records")[::5]:
        expected = state.pop("probability")
        factors = [
            cpd.get_value(**{node: state[node] for node in cpd.variables}) for cpd in network.cpds
        ]
        assert np.prod(factors) == pytest.approx(expected)


def assert_same_model(actual, expected):
    assert sorted(actual.nodes) == sorted(expected.nodes)
    for node, table in expected.tables.items():
        assert actual.tables[node].levels == table.levels
        assert set(actual.tables[node].parents) == set(table.parents)
    nodes = expected.nodes
    assert_allclose(actual.query(nodes), expected.query(nodes), atol=1e-5)


@pytest.mark.parametrize("name", ["m.net", "m.xmlbif", "m.bifxml", "m.NET.gz", "m.xmlbif.gz"])
def test_a_written_model_reads_back(tmp_path, name):
    for seed in range(5):
        model = draw_model(seed, min_levels=2)
        model.write(tmp_path / name)
        assert_same_model(gpudep.read_network(tmp_path / name), model)


@pytest.mark.parametrize("name", ["m.net", "m.xmlbif"])
@pytest.mark.parametrize(
    "levels",
    [
        ("2", "1"),
        ("1.5", "-1"),
        ("Asy/Patch", "<5 & é"),
        ("(0, 5]", "5% {a|b};"),
        ("gpudep_0", "x"),
    ],
)
def test_levels_keep_their_text_and_order(tmp_path, name, levels):
    model = make_pair(levels=levels)
    model.write(tmp_path / name)
    assert_same_model(gpudep.read_network(tmp_path / name), model)


def test_a_name_that_a_format_cannot_hold_is_rejected(tmp_path):
    model = make_pair(("blood pressure", "<b>"))
    with pytest.raises(InputError, match="Hugin format cannot hold the name 'blood pressure'"):
        model.write(tmp_path / "m.net")
    with pytest.raises(InputError, match="needs two levels"):
        draw_model(3).write(tmp_path / "m.net")
    assert not list(tmp_path.iterdir())
    model.write(tmp_path / "m.xmlbif")
    assert_same_model(gpudep.read_network(tmp_path / "m.xmlbif"), model)


@pytest.mark.parametrize("name", ["m.net", "m.xmlbif"])
def test_files_are_exchanged_with_pgmpy(tmp_path, name):
    readwrite = pytest.importorskip("pgmpy.readwrite")
    is_hugin, path = name.endswith("net"), str(tmp_path / name)
    model = draw_model(3, min_levels=2)
    model.write(path)
    network = (readwrite.NETReader if is_hugin else readwrite.XMLBIFReader)(path).get_model()
    for cpd in model.to_pgmpy().cpds:
        assert network.get_cpds(cpd.variable).to_factor().__eq__(cpd.to_factor(), atol=1e-4)
    (readwrite.NETWriter if is_hugin else readwrite.XMLBIFWriter)(network).write(path)
    actual = gpudep.read_network(path).query(model.nodes)
    assert_allclose(actual, model.query(model.nodes), atol=1e-3)


@pytest.mark.parametrize("name", ["m.net", "m.xmlbif"])
@pytest.mark.parametrize(
    ("old", "new"), [("0.75", "0.5"), ("0.75", ""), ("0.75", "0.75 0.1"), ("0.5", "-0.5")]
)
def test_invalid_probabilities_are_rejected(tmp_path, name, old, new):
    path = tmp_path / name
    make_pair().write(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=name):
        gpudep.read_network(path)


@pytest.mark.parametrize("name", ["m.net", "m.xmlbif"])
def test_a_truncated_file_is_rejected(tmp_path, name):
    path = tmp_path / name
    make_pair().write(path)
    text = path.read_text().rstrip()
    for size in range(text.index("effect") + 1, len(text) - 2, 3):
        path.write_text(text[:size])
        with pytest.raises(InputError):
            gpudep.read_network(path)


@pytest.mark.parametrize(("levels", "text"), [((0.5, 1.0), "1.0"), ((False, True), "TRUE")])
def test_levels_match_by_value(levels, text):
    model = BayesianNetwork({"a": ConditionalTable(levels, (), np.array([[0.5, 0.5]]))})
    assert model.query("a", given={"a": text}).tolist() == [0, 1]
