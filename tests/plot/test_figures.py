import subprocess
import sys
import warnings
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtr

import gpudep
from gpudep import InputError, plot
from gpudep.plot.style import format_label, format_labels
from gpudep.plot.tables import get_bound_mask, get_table_kind
from tests.plot.results import (
    LONG_NAME,
    SPECIAL_NAMES,
    make_categorical_data,
    make_cohort,
    make_feature_table,
    run_pathway_screen,
)


@pytest.fixture(scope="module")
def results():
    data = make_categorical_data()
    return {
        "test": gpudep.independence_test(data["either"], data["=1+1"], method="permutation", rng=0),
        "features": gpudep.screen_features(data, "either", method="asymptotic"),
        "pairs": gpudep.screen_pairs(data, method="asymptotic"),
        "some pairs": gpudep.screen_pairs(data, method="asymptotic", max_pvalue=0.01),
        "square": gpudep.pairwise(data),
        "pathways": run_pathway_screen(),
        "contrasts": run_pathway_screen(contrasts="adjacent"),
        "network": gpudep.learn_network(data, algorithm="pc"),
    }


def get_svg_texts(figure, directory):
    plot.save(figure, directory / "figure.svg")
    texts = ElementTree.parse(directory / "figure.svg").iter("{http://www.w3.org/2000/svg}text")
    return [text.text for text in texts]


def get_points(ax):
    scattered = [c.get_offsets() for c in ax.collections if type(c).__name__ == "PathCollection"]
    return np.concatenate(scattered)


@pytest.mark.parametrize(
    "kind", ["features", "pairs", "square", "pathways", "contrasts", "network"]
)
def test_names_stay_text(results, kind, tmp_path):
    assert {"=1+1", r"$\frac$ 5", "_a&b"} <= {
        *get_svg_texts(plot.overview(results[kind]), tmp_path)
    }


def test_long_names_keep_both_ends():
    first, second = format_label(LONG_NAME, 42, wrap=True).split("\n")
    assert LONG_NAME.startswith(first)
    assert second.endswith("NAME_END")
    assert len(second) <= 48
    assert format_label("choledocholithotomy", 16, wrap=True) == "choledocholithotomy"


def test_shortening_keeps_names_apart():
    questions = [f"How satisfied are you with item {i} of the service?" for i in range(3)]
    assert (
        len({*format_labels(questions, 16, wrap=True)}) == len({*format_labels(questions, 26)}) == 3
    )


def test_figures_draw_into_the_callers_axes_and_change_no_setting(results, tmp_path):
    before, figure = dict(matplotlib.rcParams.find_all("^(?!backend)")), Figure((20, 10))
    calls = [
        (plot.null_distribution, results["test"]),
        (plot.top, results["some pairs"]),
        (plot.transitions, results["contrasts"]),
        (plot.qq, results["features"]),
        (plot.manhattan, results["features"], make_categorical_data().columns),
        (plot.heat_map, results["square"]),
        (plot.kmst, *make_cohort()[:2]),
        (plot.network, results["network"]),
    ]
    for (draw, *arguments), ax in zip(calls, figure.subplots(2, 4).ravel(), strict=True):
        assert draw(*arguments, ax=ax) is figure
        assert ax.has_data()
    plot.save(figure, tmp_path / "all.svg")
    assert dict(matplotlib.rcParams.find_all("^(?!backend)")) == before


def test_a_figure_shows_in_a_notebook_without_pyplot():
    code = (
        "import sys, gpudep; image = gpudep.plot.network([('a', 'b')])._repr_png_();"
        "assert image[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_null_distribution_shows_the_draws_of_the_test():
    x, y = list("aaaaabbbbb"), list("yyyynynnnn")
    result = gpudep.independence_test(x, y, method="permutation", n_resamples=500, rng=0)
    (ax,) = plot.null_distribution(result, size=500).axes
    values, fractions = np.array([bar[1] for bar in ax.collections[0].get_segments()]).T
    assert ax.lines[0].get_xdata()[0] == result.statistic
    exceedance_count = 500 * fractions[values >= result.statistic - 1e-9].sum()
    assert (1 + exceedance_count) / 501 == pytest.approx(result.pvalue)


def test_bounds_are_marked(results, tmp_path):
    assert "p ≤ 1.0e-4" in plot.overview(results["test"]).axes[0].get_title("left")
    assert "p is an upper bound" in get_svg_texts(plot.top(results["pathways"]), tmp_path)
    assert "p is an upper bound" not in get_svg_texts(plot.top(results["features"]), tmp_path)
    table = results["contrasts"]
    cells = [text.get_text() for text in plot.transitions(table, most=1).axes[0].texts]
    pvalues = table.iloc[0][["pvalue", *(f"pvalue_{c}" for c in table.attrs["contrasts"])]]
    assert [cell.startswith("≤") for cell in cells] == [p <= 4 / 1000 for p in pvalues]
    assert sum(cell.startswith("≤") and cell.endswith("*") for cell in cells) == 2


def test_kind_comes_from_attrs_not_from_added_columns(results):
    table = results["features"].assign(r2=0.5, n_genes=1, set_size=1, x=0, y=0)
    assert "features at FDR" in plot.top(table).axes[0].get_title("left")


@pytest.mark.parametrize("kind", ["features", "pairs", "pathways"])
def test_kind_and_bounds_survive_a_join_and_a_csv_file(results, kind, tmp_path):
    table = results[kind]
    gpudep.write_table(table, tmp_path / "table.csv")
    annotations = pd.DataFrame(0.5, [*table.index, "extra"], ["r2", "x", "y"])
    joined = table.join(annotations, how="right", suffixes=("", "_annotation"))
    assert not joined.attrs
    for copy in [joined, pd.read_csv(tmp_path / "table.csv")]:
        assert get_table_kind(copy) == kind
        assert get_bound_mask(copy).sum() == table["pvalue_is_bound"].sum()


def test_bounds_come_from_their_column_not_from_notes(results):
    table = results["pathways"]
    assert get_bound_mask(table.assign(note="")).sum() == 1
    with pytest.warns(gpudep.DataWarning, match="no column pvalue_is_bound"):
        figure = plot.top(table.drop(columns="pvalue_is_bound"))
    assert figure.axes[0].has_data()


def test_manhattan_shows_the_family_wise_threshold():
    data = make_categorical_data()
    table = gpudep.screen_features(data, "either", fwer=True, rng=0)
    (ax,) = plot.manhattan(table, data.columns).axes
    circles, line = (line for line in ax.lines if line.get_label().startswith("FWER"))
    assert sorted(circles.get_xdata()) == pytest.approx([1, 2])
    assert 10 ** -line.get_ydata()[0] == pytest.approx(ndtr(-table.attrs["fwer_threshold"]))
    table.attrs = {}
    (ax,) = plot.manhattan(table, data.columns).axes
    assert ax.get_legend().get_texts()[-1].get_text() == "FWER ≤ 5% (2)"


def test_the_headings_of_contrasts_do_not_touch():
    expression, _, sets = make_cohort()
    groups = np.repeat([f"CD4+/CD45RA+/CD2{i}- WIDE MEMORY T" for i in range(6)], 6)
    options = {"contrasts": "rest", "method": "permutation", "n_resamples": 19, "rng": 0}
    with warnings.catch_warnings(action="ignore"):  # Of so few permutations.
        figure = plot.transitions(gpudep.screen_pathways(expression, groups, sets, **options))
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].get_xticklabels()]
    assert len(boxes) == 7
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_top_ranks_a_shuffled_table_and_skips_untested_rows():
    table = make_feature_table([1e-6, 1e-4, 0.5, np.nan], list("abcd"))
    ax = plot.top(table.iloc[::-1]).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == list("abc")
    np.testing.assert_allclose(get_points(ax), [[6, 0], [4, 1], [np.log10(2), 2]])


def test_a_million_points_make_a_small_file_and_keep_every_peak(tmp_path):
    rng = np.random.default_rng(0)
    table = make_feature_table(np.r_[1e-30, 1e-20, 1e-12, np.sort(rng.random(10**6))])
    table["chromosome"] = rng.integers(1, 23, len(table))
    table["position"] = rng.integers(10**8, size=len(table))
    figure = plot.overview(table)
    for ax in figure.axes:
        assert len(get_points(ax)) < 50_000
        np.testing.assert_allclose(np.sort(get_points(ax)[:, 1])[-3:], [12, 20, 30])
    plot.save(figure, tmp_path / "genome.pdf")
    assert (tmp_path / "genome.pdf").stat().st_size < 500_000


def test_manhattan_orders_chromosomes_and_matches_positions_by_name():
    table = make_feature_table([1e-4, 1e-3, 1e-2, 1e-1], list("abcd"))
    table.loc["a", "pvalue_is_bound"] = True
    positions = pd.DataFrame(
        {"chromosome": ["X", "10", "2", "2"], "position": [5, 5, 9, 3]}, [*"dcba"]
    )
    (ax,) = plot.manhattan(table, positions).axes
    assert [text.get_text() for text in ax.get_xticklabels()] == ["2", "10", "X"]
    np.testing.assert_allclose([y for _, y in sorted(get_points(ax).tolist())], [4, 3, 2, 1])
    with pytest.raises(InputError, match="no position for 'a'"):
        plot.manhattan(table, positions.drop("a"))
    with pytest.raises(InputError, match="places must be"):
        plot.manhattan(table)


def test_qq_puts_uniform_pvalues_on_the_diagonal_and_counts_dropped_pairs():
    table = make_feature_table(np.arange(1, 100) / 100)
    np.testing.assert_allclose(*get_points(plot.qq(table).axes[0]).T)
    table.attrs["n_pairs"] = 99
    np.testing.assert_allclose(*get_points(plot.qq(table.head(10)).axes[0]).T)


def test_heat_map_clusters_blocks_and_keeps_the_strongest(results):
    block = np.array([0, 1, 0, 1, 0, 1, 2])
    square = pd.DataFrame(0.1 + 0.8 * (block == block[:, None]))
    ax = plot.heat_map(square, most=6).axes[0]
    shown = block[[int(text.get_text()) for text in ax.get_yticklabels()]].tolist()
    assert shown in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])
    assert "6 most dependent of 7" in ax.get_title("left")

    ax = plot.heat_map(results["pairs"], most=3).axes[0]
    names = [text.get_text() for text in ax.get_yticklabels()]
    value = ax.images[0].get_array()[names.index("either"), names.index("=1+1")]
    assert value == pytest.approx(results["square"].loc["either", "=1+1"])


def test_kmst_draws_the_graph_of_the_labelled_samples(tmp_path):
    samples = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 5]}, list("abcdef"))
    groups = pd.Series(["_b", "_b", "$a$", "$a$", "$a$"], list("edcba"))
    figure = plot.kmst(samples, groups, k=1)
    assert "75% of edges within groups, 40% by chance" in figure.axes[0].get_title("left")
    assert {"$a$ (3)", "_b (2)"} <= {*get_svg_texts(figure, tmp_path)}


def test_kmst_draws_distances_like_their_points():
    expression, groups, _ = make_cohort()
    distances = np.linalg.norm(expression.to_numpy()[:, None] - expression.to_numpy(), axis=2)
    first = abs(get_points(plot.kmst(expression, groups).axes[0]))
    second = abs(get_points(plot.kmst(distances, groups, metric="precomputed").axes[0]))
    np.testing.assert_allclose(first / first.max(), second / second.max(), atol=1e-6)


@pytest.mark.parametrize("pvalues", [[], [np.nan], [1.0]])
def test_a_screen_with_nothing_to_show_still_draws(pvalues, tmp_path):
    table = make_feature_table(np.array(pvalues, float))
    for shown in [table, table.assign(chromosome=1, position=5)]:
        expected = f"0 of {np.isfinite(pvalues).sum()} features at FDR ≤ 5%"
        assert expected in get_svg_texts(plot.overview(shown), tmp_path)


@pytest.mark.parametrize("extension", ["png", "pdf", "svg"])
def test_the_same_figure_produces_identical_bytes(extension, tmp_path):
    paths = [tmp_path / f"{name}.{extension}" for name in "ab"]
    for path in paths:
        plot.save(plot.network([("a", "b")]), path)
    assert paths[0].read_bytes() == paths[1].read_bytes() != b""


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (path := tmp_path / "old.svg").write_text("old")
    figure = plot.network([("a", "b")])
    figure.text(0, 0, SPECIAL_NAMES[2])
    with pytest.raises(ValueError, match="frac"):
        plot.save(figure, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_bad_input_raises(results, tmp_path):
    for name in ["figure.txt", "figure", "figure.svg.gz"]:
        with pytest.raises(InputError, match="must end in"):
            plot.check_picture_path(tmp_path / name)
    with pytest.raises(InputError, match="not the result"):
        plot.overview(make_categorical_data())
    with pytest.raises(InputError, match="no contrasts"):
        plot.transitions(results["pathways"])
    with pytest.raises(InputError, match="Network is not the result"):
        plot.qq(results["network"])
