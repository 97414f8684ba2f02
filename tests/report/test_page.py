import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

import gpudep
from gpudep import InputError
from gpudep.categorical.measures import COMBINATIONS
from gpudep.choices import ALGORITHMS, SCALES
from gpudep.edge_count.definitions import STATISTICS
from gpudep.networks import correlation
from gpudep.report import methods
from gpudep.report.content import build_content
from tests.plot.results import make_categorical_data, make_cohort, run_pathway_screen


def get_section_text(path, name):
    page = path.read_text(encoding="utf-8")
    inner = re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]
    return unescape(re.sub("<.*?>", "", inner))


def test_the_page_lists_exclusions_and_reproduction_details(tmp_path):
    expression, groups, sets = make_cohort()
    labels = pd.Series(groups).mask(np.arange(36) < 2)
    table = gpudep.screen_pathways(expression, labels, sets, min_size=2, method="sequential", rng=7)
    command, path = "gpudep pathways 'a<b>.csv' $HOME", tmp_path / "report.html"
    gpudep.write_report(table, path, command=command, notes=["<i>Logged.", *table.attrs["notes"]])
    exclusions = get_section_text(path, "exclusions")
    assert "1 gene set (fewer than 2 genes matched): 'tiny'" in exclusions
    assert "1 gene set (none of its genes is in the data): 'absent'" in exclusions
    assert "2 samples" in exclusions
    assert "<i>Logged." in get_section_text(path, "notes")
    assert get_section_text(path, "notes").count("Testing 34 samples") == 1
    for text in [command, "Seed7", f"gpudep {gpudep.__version__}", f"numpy {np.__version__}"]:
        assert text in get_section_text(path, "reproduce")


def test_the_call_on_the_page_repeats_the_result():
    (expression, groups, gene_sets), data = make_cohort(), make_categorical_data()
    names = {"gpudep": gpudep, "expression": expression, "groups": groups, "gene_sets": gene_sets}
    names |= {"data": data, "target": "either", "given": "=1+1"}
    for table in [
        run_pathway_screen(k=2, scale="sd", contrasts="rest", min_size=4, rng=5),
        gpudep.screen_features(data, "either", given="=1+1", measure="mi", method="asymptotic"),
    ]:
        pd.testing.assert_frame_equal(eval(build_content(table).call, names), table)
    network = gpudep.learn_network(data, algorithm="sgs", measure="mi", alpha=0.2)
    pd.testing.assert_frame_equal(eval(build_content(network).call, names).edges, network.edges)


def test_every_option_has_a_description():
    assert {*methods._STATISTICS} == {*STATISTICS}
    assert {*methods._SCALES} == {*SCALES}
    assert {*methods._COMBINATIONS} == {*COMBINATIONS}
    assert {*methods._ALGORITHMS, "auto"} == {*ALGORITHMS}
    assert {*methods._CORRELATIONS} == {*correlation.MEASURES}


@pytest.mark.parametrize(
    ("options", "expected", "unexpected"),
    [
        ({}, ["6 gene sets", "from 999 random", "5-MST", "Simes"], ["stopped", "strata"]),
        ({"method": "sequential", "k": 1}, ["up to 999", "stopped"], ["splitting", "MST"]),
        ({"method": "asymptotic", "statistic": "within"}, ["χ² limit"], ["permut", "three"]),
        ({"given": np.arange(36) % 2, "scale": "rank"}, ["within strata", "ranks"], ["divided"]),
        ({"contrasts": "all"}, ["Each pair of groups", "one family"], ["adjacent"]),
    ],
)
def test_pathway_methods_follow_the_options(options, expected, unexpected):
    text = methods.describe_pathways(run_pathway_screen(**options))
    assert [phrase for phrase in expected + unexpected if phrase in text] == expected


@pytest.mark.parametrize(
    ("options", "expected", "unexpected"),
    [
        ({}, ["5 categorical", "distance correlation", "100,000", "splitting"], ["max-T", "strat"]),
        ({"fwer": True}, ["max-T", "from 9,999"], ["stopped"]),
        ({"method": "exact", "missing": "level"}, ["exact", "category of"], ["random", "complete"]),
        ({"measure": "chi2", "given": "=1+1"}, ["χ²", "sum over the strata"], ["0/1"]),
    ],
)
def test_feature_methods_follow_the_options(options, expected, unexpected):
    text = methods.describe_features(
        gpudep.screen_features(make_categorical_data(), "either", rng=0, **options)
    )
    assert [phrase for phrase in expected + unexpected if phrase in text] == expected


@pytest.mark.parametrize(
    ("options", "expected", "unexpected"),
    [
        ({"alpha": 0.01}, ["PC algorithm", "large-sample", "p > 0.01"], ["bootstrap", "score"]),
        ({"algorithm": "chow-liu", "bootstrap": 2}, ["mutual", "bootstrap"], ["independent"]),
        ({"threshold": 0.1, "measure": "chi2"}, ["divided by n", "below 0.1"], ["test"]),
        ({"algorithm": "rank-pc"}, ["Spearman", "partial", "Fisher"], ["χ²"]),
    ],
)
def test_network_methods_follow_the_options(options, expected, unexpected):
    text = methods.describe_network(gpudep.learn_network(make_categorical_data(), **options))
    assert [phrase for phrase in expected + unexpected if phrase in text] == expected


def test_results_without_hits_get_a_page(tmp_path):
    data, path = make_categorical_data()[["either", "constant"]], tmp_path / "report.html"
    gpudep.write_report(gpudep.screen_features(data, "either"), path)
    assert "1 feature (not testable" in get_section_text(path, "exclusions")
    gpudep.write_report(gpudep.learn_network(data, algorithm="pc"), path)
    assert "2 variables ('constant', 'either') had no edge" in get_section_text(path, "exclusions")


def test_an_r2_column_does_not_make_a_pathway_report():
    table = gpudep.screen_features(make_categorical_data(), "either", method="asymptotic")
    content = build_content(table.assign(r2=0.5))
    assert (content.title, content.findings) == ("Feature screen", build_content(table).findings)


def test_bad_input_raises_and_writes_nothing(tmp_path):
    table = run_pathway_screen()
    with pytest.raises(InputError, match=r"in \.html"):
        gpudep.write_report(table, tmp_path / "table.csv")
    with pytest.raises(InputError, match="result must come from"):
        gpudep.write_report(gpudep.pairwise(make_categorical_data()), tmp_path / "report.html")
    table.attrs = {}
    with pytest.raises(InputError, match="lost its attrs"):
        gpudep.write_report(table, tmp_path / "report.html")
    assert not [*tmp_path.iterdir()]
