import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpudep
from gpudep import InputError, plot
from gpudep.pathways.effects import parse_leading_genes
from tests.plot.results import LONG_NAME, SPECIAL_NAMES, make_feature_table
from tests.plot.test_figures import get_points, get_svg_texts

GROUPS = np.tile(["_control", "$treated$"], 20)
IS_TREATED = GROUPS == "$treated$"
UP, DOWN, SUBSET = SPECIAL_NAMES[1], SPECIAL_NAMES[2], SPECIAL_NAMES[4]
GENES = [r"$\frac$", "a, b", *(f"g{index}" for index in range(2, 40))]
SETS = {UP: GENES[:6], SUBSET: [*GENES[:3], "g39"], DOWN: GENES[6:10], LONG_NAME: GENES[20:30]}
DESIGNS = {
    "groups": {"groups": pd.Categorical(GROUPS, ["_control", "$treated$"], ordered=True)},
    "twelve groups": {"groups": np.arange(40) % 12},
    "paired": {"groups": GROUPS, "subject": np.arange(40) // 2},
    "numeric": {"groups": IS_TREATED + np.arange(40) / 100, "covariates": np.sin(np.arange(40))},
    "survival": {"groups": 2 - IS_TREATED + np.arange(40) / 100, "event": np.arange(40) % 5 > 0},
}


@pytest.fixture(scope="module")
def expression():
    values = np.random.default_rng(0).normal(size=(40, 40))
    values[IS_TREATED, :10] += np.repeat([3, -3], [6, 4])
    return pd.DataFrame(values, columns=GENES)


def run_screen(expression, design):
    options = {"method": "sequential", "n_resamples": 999, "rng": 0}
    return gpudep.screen_pathways(expression, gene_sets=SETS, **DESIGNS[design], **options)


@pytest.fixture(scope="module")
def table(expression):
    return run_screen(expression, "groups")


def get_row_labels(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def test_the_dot_plot_shows_the_signed_effects_of_representatives(table):
    ax = plot.overview(table.drop(LONG_NAME)).axes[0]
    assert get_row_labels(ax) == [f"{UP} (+1)", DOWN]
    np.testing.assert_allclose(get_points(ax)[:, 0], table["effect"][[UP, DOWN]])
    assert ax.get_xlabel().endswith(r"\$treated\$ − _control")
    ax = plot.draw_dot_plot(table, max_sets=3, representatives=False).axes[0]
    assert get_row_labels(ax) == [UP, SUBSET, DOWN]


def test_the_dot_plot_takes_a_filtered_table(table):
    assert SUBSET in get_row_labels(plot.draw_dot_plot(table.drop(UP)).axes[0])[0]
    ax = plot.draw_dot_plot(table.loc[[LONG_NAME]]).axes[0]
    assert "FDR > 5%" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_overlap_map_shows_the_shared_fraction_of_each_row(table):
    assert {*parse_leading_genes(table.loc[UP, "leading_genes"])} == {*SETS[UP]}
    ax = plot.draw_overlap_map(table).axes[0]
    names = get_row_labels(ax)
    cells = pd.DataFrame(ax.collections[0].get_array(), names, names)
    assert (cells.loc[UP, SUBSET], cells.loc[SUBSET, UP], cells.loc[UP, DOWN]) == (50, 100, 0)
    is_bold = [label.get_fontweight() == "bold" for label in ax.get_yticklabels()]
    assert is_bold == table["is_representative"][names].tolist()


def test_the_heat_map_shows_standardised_leading_genes_by_group(expression):
    genes = ["g2", "g6", "g3", "g25"]
    ax = plot.draw_leading_genes(expression, genes=genes, **DESIGNS["groups"]).axes[0]
    labels = get_row_labels(ax)
    assert (sorted(labels[:2]), labels[2:]) == (["g2 (+)", "g3 (+)"], ["g6 (−)"])
    values = expression[[label.split()[0] for label in labels]].iloc[np.r_[0:40:2, 1:40:2]]
    np.testing.assert_allclose(
        ax.images[0].get_array().T, (values - values.mean()) / values.std(ddof=0)
    )


def test_the_heat_map_says_if_no_gene_leads(expression):
    ax = plot.draw_leading_genes(expression.assign(g2=0.1), GROUPS, ["g2"]).axes[0]
    assert ax.get_title("left").startswith("No leading genes")
    assert not ax.images[0].get_array().any()


def test_names_stay_text(expression, table, tmp_path):
    assert {f"{UP} (+1)", DOWN} <= {*get_svg_texts(plot.draw_dot_plot(table), tmp_path)}
    assert {UP, DOWN, SUBSET} <= {*get_svg_texts(plot.draw_overlap_map(table), tmp_path)}
    figure = plot.draw_leading_genes(expression, genes=SETS[UP], title=DOWN, **DESIGNS["groups"])
    expected = {DOWN, r"$\frac$ (+)", "_control (n = 20)", "$treated$ (n = 20)"}
    assert expected <= {*get_svg_texts(figure, tmp_path)}


@pytest.mark.parametrize("design", DESIGNS)
def test_no_text_is_cut_off(expression, design):
    table = run_screen(expression, design).rename({UP: LONG_NAME + "2"})
    heat_map = plot.draw_leading_genes(expression, genes=GENES, title=LONG_NAME, **DESIGNS[design])
    for figure in [plot.draw_dot_plot(table), plot.draw_overlap_map(table), heat_map]:
        figure.draw_without_rendering()
        lower, upper = figure.get_tightbbox().get_points()
        assert (lower > -0.01).all()
        assert (upper < figure.get_size_inches() + 0.01).all()


def test_figures_draw_into_given_axes(expression, table):
    figure = Figure()
    first, second, third = figure.subplots(1, 3)
    assert plot.draw_dot_plot(table, ax=first) is figure
    assert plot.draw_overlap_map(table, ax=second) is figure
    assert plot.draw_leading_genes(expression, GROUPS, SETS[UP], ax=third) is figure


def test_unsuitable_tables_are_rejected(table):
    with pytest.raises(InputError, match="must come from screen_pathways"):
        plot.draw_dot_plot(make_feature_table([0.1]))
    with pytest.raises(InputError, match="lacks the columns 'cluster'"):
        plot.draw_overlap_map(table.drop(columns="cluster"))
    with pytest.raises(InputError, match="has no set at FDR"):
        plot.draw_overlap_map(table.loc[[LONG_NAME]])


def test_the_report_shows_clusters_and_given_figures(table, tmp_path):
    path = tmp_path / "report.html"
    gpudep.write_report(table, path, figures=[(Figure(), "<b>caption")])
    page = path.read_text(encoding="utf-8")
    for text in ["form 2 clusters", "Signed effects", "Overlap of the", "&lt;b&gt;caption"]:
        assert text in page
    with pytest.raises(InputError, match="figures must hold"):
        gpudep.write_report(table, path, figures=[Figure()])


def test_the_size_legend_spans_the_range_evenly(table):
    rows = table.loc[[UP, SUBSET, DOWN]].assign(n_genes=[40, 198, 200])
    legend = plot.draw_dot_plot(rows, representatives=False).axes[0].get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    assert {"40 genes", "120 genes", "200 genes"} <= set(labels)


def test_the_report_names_the_reference_of_a_direction(table, tmp_path):
    gpudep.write_report(table, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Direction: up in $treated$, relative to _control." in report
