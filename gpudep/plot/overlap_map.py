"""The map of the leading genes that significant gene sets share."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gpudep.errors import InputError, check_count, format_count
from gpudep.pathways.effects import parse_leading_genes
from gpudep.plot import style
from gpudep.plot.rankings import estimate_height, estimate_width, label_rows
from gpudep.plot.tables import ALPHA, check_pathway_columns, rank_rows

_MIN_SETS_PER_CLUSTER = 5  # that are shown before a later cluster is


def draw_overlap_map(table: pd.DataFrame, *, max_sets: int = 25, ax: Axes | None = None) -> Figure:
    """Draw, for each pair of significant sets, the fraction of leading genes that they share.

    A cell is the fraction of the row's leading genes that also lead in the column's set. Clusters
    are outlined, and their representatives are bold.

    Parameters
    ----------
    table
        From `screen_pathways`, with at least one significant set.
    max_sets
        The number of sets to show, from the strongest clusters.
    ax
        Axes to draw in.
    """
    check_pathway_columns(table, ["leading_genes", "cluster", "is_representative"])
    hits = table[table["cluster"] > 0]
    if hits.empty:
        raise InputError(f"has no set at FDR ≤ {ALPHA:.0%} to draw.", parameter="table")
    rows = _select_rows(hits, check_count("max_sets", max_sets))
    genes = [set(parse_leading_genes(text)) for text in rows["leading_genes"].fillna("")]
    percentages = [[100 * len(a & b) / len(a) if a else np.nan for b in genes] for a in genes]

    numbers = [str(number) for number in range(1, len(rows) + 1)]
    names = style.format_labels(rows.index, 42, wrap=True)
    height = max(1.8, estimate_height(names))
    width = max(3.2, 0.19 * len(rows)) + 1.12 * estimate_width(names) + 1.5
    figure, ax = style.prepare_axes(ax, width, height + 1.2)
    edges = np.arange(len(rows) + 1) - 0.5
    colors = colormaps["Blues"].with_extremes(bad=style.GREY)
    mesh = ax.pcolormesh(edges, edges, percentages, cmap=colors, vmin=0, vmax=100, ec="w", lw=0.5)
    _, starts, sizes = np.unique(rows["cluster"], return_index=True, return_counts=True)
    for start, size in zip(edges[starts], sizes, strict=True):
        outline = Rectangle((start, start), size, size, fill=False, ec=style.VERMILION, lw=1.5)
        ax.add_patch(outline).set_clip_on(False)
    label_rows(ax, names)
    for label, is_bold in zip(ax.get_yticklabels(), rows["is_representative"], strict=True):
        label.set_fontweight("bold" if is_bold else "normal")
    ax.set_xticks(range(len(rows)), numbers, fontsize=style.FONT_SIZE - 1.5)
    ax.tick_params(length=0)
    ax.tick_params(axis="y", pad=19)
    number_axis = ax.secondary_yaxis("left")
    number_axis.set_ticks(range(len(rows)), numbers, fontsize=style.FONT_SIZE - 1.5)
    number_axis.tick_params(length=0)
    number_axis.spines[:].set_visible(False)
    ax.spines[:].set_visible(False)
    style.add_colorbar(ax, mesh, "% of the row's\nleading genes")
    shown = f"{len(rows):,} of " * (len(rows) < len(hits))
    title = f"Shared leading genes of\n{shown}{format_count(len(hits), 'significant set')}"
    key = "outline: cluster; bold: its representative"
    style.label_axes(ax, title, key + "\ngrey: no leading genes" * (not all(genes)))
    return figure


def _select_rows(hits: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Return rows by cluster, each representative first. No cluster fills the map alone."""
    rows = rank_rows(hits, len(hits)).sort_values(
        ["cluster", "is_representative"], ascending=[True, False], kind="stable"
    )
    positions = rows.groupby("cluster").cumcount().to_numpy()
    priorities = np.where(positions < _MIN_SETS_PER_CLUSTER, 0, positions)
    return rows.iloc[np.sort(np.argsort(priorities, kind="stable")[:max_rows])]
