from pathlib import Path

import pandas as pd
import pytest

import gpudep
from tests.cli.test_pathways import STUDY

COMMAND = f"pathways expression.tsv {STUDY}"


def test_scores_are_those_of_score_pathways(run):
    assert "cluster" in run(f"{COMMAND} --scale sd --scores scores.csv").table
    expression = gpudep.read_expression("expression.tsv")
    expected = gpudep.score_pathways(expression, gpudep.read_gene_sets("sets.gmt"), scale="sd")
    actual = pd.read_csv("scores.csv", index_col="sample")
    pd.testing.assert_frame_equal(actual, expected, check_names=False)


def test_explain_draws_the_leading_genes(run):
    genes = run(f"{COMMAND} --explain rises_with_stage --plot genes.svg").table
    figure = Path("genes.svg").read_text(encoding="utf-8")
    assert ">RISES_WITH_STAGE<" in figure
    assert genes["is_leading"].any()
    assert [f">{gene} (" in figure for gene in genes["gene"]] == genes["is_leading"].tolist()


def test_the_report_has_heat_maps_of_representatives(run):
    assert run(f"{COMMAND} --report page.html").status == 0
    assert "carry the signal of RISES_WITH_STAGE" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scores samples.csv", "is also an input"),
        ("--scores out.csv -o out.csv", "is also another output"),
        ("--scores scores.png", "scores.png"),
        ("--explain rises_with_stage --report page.html", "--report describes a screen"),
    ],
)
def test_unusable_outputs_are_rejected_before_reading(run, options, message):
    result = run(f"{COMMAND} {options}")
    assert result.status == 2
    assert message in result.err
    assert "Matched" not in result.err


def test_scores_repeat_no_note(run):
    assert run(f"{COMMAND} --scores scores.csv").err.count("genes in the sets") == 1
