import numpy as np
import pytest

from gpudep.networks.model import BayesianNetwork, ConditionalTable

pytest.importorskip("pyagrum")


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    age = ConditionalTable(("<60", ">=60"), (), np.array([[0.75, 0.25]]))
    ill = ConditionalTable(("no", "yes"), ("age",), np.array([[1, 0], [0.5, 0.5]]))
    BayesianNetwork({"age": age, "ill": ill}).write(tmp_path / "model.bif")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ill --given age=>=60", [0.5, 0.5]),
        ("age --given ill=yes", [0, 1]),
        ("age --do ill=yes", [0.75, 0.25]),
        ("ill age", [0.75, 0.125, 0, 0.125]),
        ("age,ill", [0.75, 0, 0.125, 0.125]),
    ],
)
def test_probabilities_are_printed(run, arguments, expected):
    table = run(f"query model.bif {arguments}").table
    assert table["probability"].tolist() == pytest.approx(expected)
    assert table.columns[0] == arguments[:3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("age --given ill", "--given takes NODE=LEVEL"),
        ("age --given sick=yes", "no node 'sick'"),
        ("age --do ill=YES", "no level 'YES'"),
        ("age --do ill=yes --do ill=no", "--do sets 'ill' to two levels"),
        ("age --given ill=yes --given age=<60", "probability 0. Change --given."),
    ],
)
def test_invalid_queries_are_rejected(run, arguments, message):
    result = run(f"query model.bif {arguments}")
    assert result.status != 0
    assert message in " ".join(result.err.split())


@pytest.mark.parametrize("name", ["learned.net", "learned.xmlbif"])
def test_a_learned_model_can_be_queried(run, name):
    run("sample model.bif -n 2000 -o rows.csv")
    assert run(f"learn rows.csv -o {name}").status == 0
    table = run(f"query {name} ill --given age=>=60").table
    assert table["probability"].tolist() == pytest.approx([0.5, 0.5], abs=0.06)
