"""Plots of the top rows of a screen."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpudep.edge_count.definitions import SCREEN_COMPONENTS
from gpudep.errors import InputError, check_count
from gpudep.plot import style
from gpudep.plot.style import BLUE, FONT_SIZE, GREY, TEXT_COLOR, format_pvalue, make_marker
from gpudep.plot.tables import (
    ALPHA,
    ROW_NOUNS,
    check_screen_kind,
    get_bound_mask,
    get_statistic_name,
    select_top_rows,
)
from gpudep.resampling.tails.splitting import MIN_TAIL_PVALUE
from gpudep.results.metadata import ResultKind

DEFAULT_ROW_COUNT = 20


def top(table: pd.DataFrame, *, most: int = DEFAULT_ROW_COUNT, ax: Axes | None = None) -> Figure:
    """Plot the p-values of a screen's top gene sets, features or pairs.

    Parameters
    ----------
    table
        From `screen_pathways`, `screen_features` or `screen_pairs`.
    most
        The number of rows to show.
    ax
        Axes to draw in. By default, a second panel shows the size of each effect.
    """
    kind = check_screen_kind(table)
    rows = select_top_rows(table, check_count("most", most))
    names = _format_row_labels(rows, kind)
    if ax is None:
        figure = style.create_figure(5.4 + estimate_width(names), 1.5 + estimate_height(names))
        ax, effect_axes = figure.subplots(1, 2, width_ratios=[2, 1], gridspec_kw={"wspace": 0.05})
        draw_effects(table, most, effect_axes)
    figure, ax = style.prepare_axes(ax)
    log_pvalues = -np.log10(rows["pvalue"].to_numpy(float))
    y = np.arange(len(rows))
    is_significant = (rows["pvalue_fdr"] <= ALPHA).to_numpy()
    is_bound = get_bound_mask(rows)
    ax.hlines(y, 0, log_pvalues, color=style.LIGHT_GREY, linewidth=2, zorder=1)
    for marker, mask in [("o", ~is_bound), (">", is_bound)]:
        fill = np.where(is_significant[mask], BLUE, "white").tolist()
        outline = np.where(is_significant[mask], BLUE, GREY).tolist()
        ax.scatter(log_pvalues[mask], y[mask], 42, fill, marker=marker, edgecolors=outline)
    ax.set_xlim(0, 1.06 * log_pvalues.max(initial=1.5))
    label_rows(ax, names)
    hit_count = (table["pvalue_fdr"] <= ALPHA).sum()
    tested_count = table.attrs.get("n_pairs", table["pvalue"].count())
    title = f"{hit_count:,} of {tested_count:,} {ROW_NOUNS[kind]} at FDR ≤ {ALPHA:.0%}"
    style.label_axes(ax, title, "−log₁₀ p")
    entries = [
        (is_significant.any(), make_marker(f"FDR ≤ {ALPHA:.0%}", "o", BLUE, BLUE)),
        (not is_significant.all(), make_marker(f"FDR > {ALPHA:.0%}", "o", "white", GREY)),
        (is_bound.any(), make_marker(style.BOUND_LABEL, ">")),
    ]
    style.add_legend(ax, [handle for is_used, handle in entries if is_used])
    return figure


def transitions(
    table: pd.DataFrame, *, most: int = DEFAULT_ROW_COUNT, ax: Axes | None = None
) -> Figure:
    """Plot the p-values of the top `most` pathways, overall and in each contrast.

    `table` comes from ``screen_pathways(..., contrasts="adjacent")``, or "all" or "rest".
    """
    if check_screen_kind(table) != ResultKind.PATHWAYS or not (contrasts := get_contrasts(table)):
        raise InputError(
            "table has no contrasts. Use screen_pathways(..., contrasts='adjacent') on three "
            "or more groups."
        )
    rows = select_top_rows(table, check_count("most", most))
    suffixes = ["", *(f"_{name}" for name in contrasts)]
    names = _format_row_labels(rows, ResultKind.PATHWAYS)
    pvalues = rows[[f"pvalue{suffix}" for suffix in suffixes]].to_numpy(float)
    is_significant = rows[[f"pvalue_fdr{suffix}" for suffix in suffixes]].to_numpy(float) <= ALPHA
    min_pvalues = _compute_min_pvalues(table)
    is_bound = np.isclose(pvalues[..., None], min_pvalues, rtol=0.02, atol=0).any(axis=2)
    is_bound[:, 0] = get_bound_mask(rows)

    headings = ["All groups", *map(_format_heading, contrasts)]
    grid_width = max(0.95, estimate_width(headings) + 0.15) * len(headings)
    heading_height = 0.15 * max(heading.count("\n") for heading in headings)
    width = max(3.4, grid_width) + estimate_width(names) + 0.4
    figure, ax = style.prepare_axes(ax, width, 1.25 + heading_height + estimate_height(names))
    log_pvalues = np.nan_to_num(-np.log10(pvalues))
    intensity = log_pvalues / log_pvalues.max(initial=4)
    edges = [np.arange(count + 1) - 0.5 for count in intensity.shape[::-1]]
    ax.pcolormesh(*edges, intensity, cmap="Blues", vmin=0, vmax=1.1, ec="white", lw=1.5)
    for (row, column), pvalue in np.ndenumerate(pvalues):
        text = "not tested" if np.isnan(pvalue) else format_pvalue(pvalue, is_bound[row, column])
        text += "*" if is_significant[row, column] else ""
        color = "white" if intensity[row, column] > 0.66 else TEXT_COLOR
        ax.text(column, row, text, ha="center", va="center", size=FONT_SIZE - 0.5, color=color)
    ax.set_xticks(range(len(suffixes)), headings)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    label_rows(ax, names)
    footnote = f"* FDR ≤ {ALPHA:.0%}, over all sets and contrasts"
    style.label_axes(ax, "P-values by contrast", footnote)
    return figure


def get_contrasts(table: pd.DataFrame) -> list[str]:
    """Return the contrasts named in the columns, which unlike ``attrs`` survive a CSV file."""
    prefix = "pvalue_fdr_"
    return [name.removeprefix(prefix) for name in map(str, table) if name.startswith(prefix)]


def _format_heading(contrast: str) -> str:
    sides = contrast.replace("_vs_", "\nvs ", 1).split("\n", 1)
    lines = [textwrap.wrap(side, 14, max_lines=3, placeholder="…") for side in sides]
    return "\n".join(style.format_label(line, 14) for side in lines for line in side)


def _compute_min_pvalues(table: pd.DataFrame) -> np.ndarray:
    """Return the floors of splitting and of counting, as contrasts have no `pvalue_is_bound`."""
    count = len(SCREEN_COMPONENTS) if "pvalue_edges" in table else 1
    factors = count / np.arange(1, count + 1)  # of Simes's rule
    draw_count = table.attrs.get("options", {}).get("n_resamples", table["n_resamples"].max())
    return np.outer(factors, [MIN_TAIL_PVALUE, 1 / (1 + draw_count)] if draw_count else []).ravel()


def _format_row_labels(rows: pd.DataFrame, kind: ResultKind) -> list[str]:
    if kind == ResultKind.PAIRS:
        pairs = rows[["x", "y"]].to_numpy()
        return [f"{style.format_label(x, 22)} × {style.format_label(y, 22)}" for x, y in pairs]
    return style.format_labels(rows.index, 42, wrap=True)


def estimate_width(names: list[str]) -> float:
    return 0.075 * max((len(line) for name in names for line in name.split("\n")), default=0)


def estimate_height(names: list[str]) -> float:
    return max(3, len(names)) * (0.34 if any("\n" in name for name in names) else 0.23)


def label_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, linespacing=1.15)
    ax.set_ylim(max(1, len(names)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def draw_effects(table: pd.DataFrame, max_rows: int, ax: Axes) -> None:
    """Draw effect sizes as bars, aligned with the rows of `top`."""
    kind = check_screen_kind(table)
    rows = select_top_rows(table, max_rows)
    style.prepare_axes(ax)
    is_pathways = kind == ResultKind.PATHWAYS
    effects = 100 * rows["r2"] if is_pathways else rows["statistic"]
    ax.barh(range(len(rows)), effects, 0.55, color=style.SKY_BLUE)
    label_rows(ax, [""] * len(rows))
    has_groups = table.attrs.get("outcome", "groups") == "groups"
    variance = f"% of variance {'between groups' if has_groups else 'explained'}"
    name = variance if is_pathways else get_statistic_name(rows)
    style.label_axes(ax, "", textwrap.fill(name, 22))
