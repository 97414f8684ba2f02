"""The signed dot plot of a pathway screen."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gpudep.errors import check_count, format_count
from gpudep.plot import style
from gpudep.plot.rankings import DEFAULT_ROW_COUNT, estimate_height, estimate_width, label_rows
from gpudep.plot.tables import ALPHA, check_pathway_columns, get_bound_mask, select_top_rows

_MAX_AREA = 190  # square points
_MIN_AREA = 14


def draw_dot_plot(
    table: pd.DataFrame,
    *,
    max_sets: int = DEFAULT_ROW_COUNT,
    representatives: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Plot the signed effects of the top gene sets. Area shows size, and colour the FDR.

    Parameters
    ----------
    table
        From `screen_pathways`.
    max_sets
        The number of sets to show.
    representatives
        Show one set of each cluster. "(+3)" after a name counts the cluster's other sets.
    ax
        Axes to draw in.
    """
    check_pathway_columns(table, ["effect", "direction", "cluster", "is_representative"])
    rows = _select_rows(table, check_count("max_sets", max_sets), representatives)
    names = style.format_labels(rows.index, 42, wrap=True)
    if representatives:
        hidden = table.loc[~table["is_representative"].eq(True) & (table["cluster"] > 0), "cluster"]
        counts = hidden.value_counts().reindex(rows["cluster"], fill_value=0)
        names = [name + f" (+{n:,})" * (n > 0) for name, n in zip(names, counts, strict=True)]
    directions = rows["direction"].fillna("")
    has_rankings = not directions.isin(["up", "down", ""]).all()
    rankings = [style.format_label(text, 32) for text in directions] if has_rankings else []
    width = 4.6 + estimate_width(names) + estimate_width(rankings)
    figure, ax = style.prepare_axes(ax, width, 1.9 + estimate_height(names))

    y = np.arange(len(rows))
    effects = rows["effect"].to_numpy(float)
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
    ax.hlines(y, 0, effects, color=style.LIGHT_GREY, linewidth=1.5, zorder=1)
    handles = _draw_dots(ax, rows)
    limit = 1.15 * np.nan_to_num(np.abs(effects)).max(initial=0) or 1
    ax.set_xlim(-limit, limit)
    ax.locator_params(axis="x", nbins=5)
    label_rows(ax, names)
    if has_rankings:
        right = ax.secondary_yaxis("right")
        right.set_ticks(y, rankings, fontsize=style.FONT_SIZE)
        right.set_ylabel("highest > lowest group", fontsize=9.5)
        right.tick_params(length=0)
        right.spines[:].set_visible(False)
    axis_label = _describe_effect(table)
    style.label_axes(ax, _describe_hits(table, representatives), axis_label)
    style.add_legend(ax, handles, 0.42 + 0.16 * axis_label.count("\n"), max_columns=3)
    return figure


def _select_rows(table: pd.DataFrame, max_rows: int, representatives: bool) -> pd.DataFrame:
    """Return the top rows in descending order of effect."""
    if representatives:
        # A filtered table may lack a cluster's representative.
        is_representative = table["is_representative"].eq(True)
        is_represented = table["cluster"].isin(table["cluster"][is_representative])
        table = table[is_representative | ~is_represented]
    rows = select_top_rows(table, max_rows)
    return rows.sort_values("effect", ascending=False, kind="stable")


def _draw_dots(ax: Axes, rows: pd.DataFrame) -> list[Line2D]:
    """Draw the dots and their colour bar, and return the entries of the legend."""
    sizes = rows["n_genes"].to_numpy(float)
    max_size = sizes.max(initial=1)
    is_significant = (rows["pvalue_fdr"] <= ALPHA).to_numpy()
    is_bound = get_bound_mask(rows)
    log_fdr = -np.log10(rows["pvalue_fdr"].to_numpy(float))
    scale = ScalarMappable(Normalize(-np.log10(ALPHA), log_fdr.max(initial=2)), "viridis_r")
    fills = np.where(is_significant[:, None], scale.to_rgba(log_fdr), 1.0)
    for marker, mask in [("o", ~is_bound), ("D", is_bound)]:
        ax.scatter(
            rows["effect"][mask],
            np.flatnonzero(mask),
            _compute_areas(sizes[mask], max_size) * (np.pi / 4 if marker == "D" else 1),
            facecolors=fills[mask],
            marker=marker,
            edgecolors=style.TEXT_COLOR,
            linewidths=0.5,
            zorder=2,
        )
    if is_significant.any():
        style.add_colorbar(ax, scale, "−log₁₀ adjusted p")
    handles = []
    legend_sizes = np.linspace(sizes.min(initial=max_size), max_size, 3 if len(rows) else 0)
    for size in np.unique(legend_sizes.round()):
        handle = style.make_marker(format_count(int(size), "gene"), "o", style.LIGHT_GREY)
        handle.set(markersize=np.sqrt(_compute_areas(size, max_size)), markeredgewidth=0.5)
        handles.append(handle)
    if not is_significant.all():
        handles.append(style.make_marker(f"FDR > {ALPHA:.0%}", "o", "white"))
    if is_bound.any():
        handles.append(style.make_marker(style.BOUND_LABEL, "D", style.LIGHT_GREY))
    return handles


def _compute_areas(sizes: np.ndarray, max_size: float) -> np.ndarray:
    return np.maximum(_MAX_AREA * sizes / max_size, _MIN_AREA)


def _describe_hits(table: pd.DataFrame, representatives: bool) -> str:
    is_hit = table["pvalue_fdr"] <= ALPHA
    text = f"{is_hit.sum():,} of {table['pvalue'].count():,} gene sets at FDR ≤ {ALPHA:.0%}"
    cluster_count = table.loc[is_hit, "cluster"].nunique()
    if cluster_count == is_hit.sum() or not representatives:
        return text
    return f"{text},\nin {format_count(cluster_count, 'cluster')}; (+n): other members"


def _describe_effect(table: pd.DataFrame) -> str:
    groups = [style.format_label(name, 24) for name in table.attrs.get("groups", ())]
    match table.attrs.get("outcome"), groups:
        case "numeric", _:
            return "mean change in expression\nper unit of the outcome"
        case "survival", _:
            return "mean slope on the martingale residual\n(positive: higher hazard)"
        case _, [first, second]:
            return f"mean difference in expression,\n{second} − {first}"
        case _, [first, *_]:
            return f"largest mean difference in expression\nfrom group {first}"
    return "effect"
