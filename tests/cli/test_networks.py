from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.networks.samples import simulate_mixed

COLLIDER = """network wet {}
variable rain { type discrete [2] {yes, None}; }
variable hose { type discrete [2] {on, off}; }
variable lawn { type discrete [2] {wet, dry}; }
probability (rain) { table 0.4, 0.6; }
probability (hose) { table 0.5, 0.5; }
probability (lawn | rain, hose) {
  (yes, on) 0.99, 0.01; (yes, off) 0.8, 0.2; (None, on) 0.8, 0.2; (None, off) 0.05, 0.95;
}
"""


@pytest.fixture
def rows(run):
    Path("true.bif").write_text(COLLIDER)
    assert run("sample true.bif -n 2e3 -o rows.csv").status == 0
    return pd.read_csv("rows.csv", keep_default_na=False)


def test_seed_determines_the_sample(run, rows):
    assert len(rows) == 2000
    assert (rows.rain == "yes").mean() == pytest.approx(0.4, abs=0.04)
    again, other = (run(f"sample true.bif -n 2000 --seed {seed}").out for seed in (0, 1))
    assert again == rows.to_csv(sep="\t", index=False, lineterminator="\n") != other


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize("name", ["learned.csv", "learned.graphml", "learned.bif"])
def test_a_network_is_recovered_from_its_sample(run, name):
    assert run(f"learn rows.csv -o {name}").status == 0
    scores = run(f"evaluate {name} --true true.bif").table.iloc[0]
    assert (scores.shd, scores.tpr, scores.true_n_parameters) == (0, 1, 6)


@pytest.mark.usefixtures("rows")
def test_prior_knowledge_adds_and_removes_edges(run):
    knowledge = "--require rain,hose --forbid hose,lawn --forbid lawn,hose"
    assert run(f"learn rows.csv --algorithm pc {knowledge} -o learned.csv").status == 0
    scores = run("evaluate learned.csv --true true.bif").table.iloc[0]
    assert (scores.missed_edges, scores.added_edges) == ("hose - lawn", "hose - rain")
    assert run("evaluate learned.csv --true true.bif --moral").table.added.item() == 0


@pytest.mark.usefixtures("rows")
def test_log_likelihood_of_test_rows(run):
    Path("test.csv").write_text("lawn,rain,hose\nwet,yes,off\ndry,None,off\n")
    scores = run("evaluate true.bif --test test.csv").table
    assert scores.log_likelihood.item() == pytest.approx(np.log(0.4 * 0.5 * 0.8 * 0.6 * 0.5 * 0.95))


def test_a_mixed_table_is_learned_sampled_and_evaluated(run):
    simulate_mixed(1000).to_csv("mixed.csv", index=False)
    assert run("learn mixed.csv -o model.json").status == 0
    assert run("sample model.json -n 1000 -o sample.csv").status == 0
    assert run("learn sample.csv -o again.json").status == 0
    scores = run("evaluate again.json --true model.json --test mixed.csv").table.iloc[0]
    assert scores.shd == 0
    assert scores.log_likelihood == pytest.approx(scores.true_log_likelihood, rel=0.02)
    assert "Write a .json file" in run("learn mixed.csv -o model.bif").err


def test_categorical_resolves_text_among_numbers(run):
    codes = np.tile([*map(str, range(100, 130)), "V58"], 20)
    pd.DataFrame({"code": codes, "is_low": codes < "115"}).to_csv("codes.csv", index=False)
    assert "--categorical code" in run("learn codes.csv").err
    assert len(run("learn codes.csv --categorical code").table) == 1
