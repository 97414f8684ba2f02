"""The quick mode of each of the papers' studies, run as its command runs it."""

import runpy
import sys

import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    """Return a function that runs a study, checks its figure, and returns its tables by name."""

    def run(module):
        monkeypatch.setattr(sys, "argv", [module, "--quick", "--out", str(tmp_path)])
        runpy.run_module(f"bench.studies.{module}", run_name="__main__")
        [figure_path] = tmp_path.glob("study-*.png")
        with Image.open(figure_path) as image:
            assert len(image.getcolors()) > 10
        tables = {path.stem.split("-")[-1]: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
        assert set(tables) <= set(capsys.readouterr().out.splitlines())
        return tables

    return run


def test_dcor_has_the_best_recall_only_at_the_common_threshold(study, data_dir):
    tables = study("networks")
    missed = tables["sizes"].pivot(index="n", columns="measure", values="missed")
    assert (missed.idxmin(axis=1) == "dCor").all()
    assert (tables["sizes"]["log-likelihood a row"] < tables["sizes"]["true network"]).all()
    swept = tables["thresholds"].set_index(["measure", "threshold"]).sort_index()
    assert swept.loc[("χ²/n", 0.02), "missed"] < swept.loc[("dCor", 0.1), "missed"]
    assert swept.loc[("χ²/n", 0.01), "added"] > swept.loc[("χ²/n", 0.1), "added"] + 10


def test_cdcov_beats_cmh_and_pearsons_limit_on_sparse_tables(study):
    tables = study("conditional")
    independence, homogeneity = tables["independence"].iloc[0], tables["homogeneity"].iloc[0]
    assert independence["CDCov, maximum"] > independence["CMH"] + 0.2
    assert homogeneity["dCov"] > 0.5 > 0.1 > homogeneity["Pearson, χ² with RC − 1 df"]


def test_the_limit_of_s_is_close_in_the_bulk_and_too_small_in_the_tail(study):
    tables = study("edge_count")
    assert tables["accuracy"]["mean absolute"].between(1e-4, 0.03).all()
    assert (tables["tails"]["permutation p / χ² p"] > 1.5).all()
    assert tables["power"].set_index("design").loc["means as stated, 1-MST", "S"] > 0.5


def test_ranks_recover_the_edges_that_skewed_margins_hide(study):
    rates = study("copula")["rates"].set_index(["n", "score", "search"])["mean"].sort_index()
    tpr = rates[1000, "TPR"]
    assert tpr["CGS"] > tpr["GS"] + 0.3
    assert tpr["CGS"] == pytest.approx(tpr["GS, latent"], abs=0.1)


def test_filtering_once_finds_pathways_in_shuffled_stages(study, data_dir):
    tables = study("ovarian")
    shuffled = tables["screens"].query("shuffle > 0").set_index("procedure")["share below 0.05"]
    assert shuffled["filter once, χ² (original)"] > 0.15 > shuffled["filter in every draw (valid)"]
    assert tables["transitions"].filter(like="pvalue").shape == (18, 4)


def test_missing_data_directory_error_names_variable(study, monkeypatch):
    monkeypatch.delenv("GPUDEP_DATA", raising=False)
    with pytest.raises(SystemExit, match="Set GPUDEP_DATA"):
        study("networks")
