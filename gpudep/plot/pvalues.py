"""Manhattan and Q-Q plots of a screen's p-values."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import betaincinv, log_ndtr

from gpudep.errors import InputError, format_examples
from gpudep.pathways.groups import format_group, make_natural_key
from gpudep.plot import style
from gpudep.plot.tables import ALPHA, check_screen_kind, get_bound_mask

_GRID = 1000, 250  # Points that share a cell of this grid overlap, so only one is drawn.
_POSITION_COLUMNS = ["chromosome", "position"]


def qq(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Plot a screen's p-values against uniform quantiles, with a pointwise 95% band."""
    check_screen_kind(table)
    pvalues = table["pvalue"].to_numpy(float)
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    count = max(1, len(order) + table.attrs.get("n_pairs", len(table)) - len(table))
    figure, ax = style.prepare_axes(ax, 4.2, 4.2)
    ranks = np.geomspace(1, count, 200)
    band = -np.log10(betaincinv(ranks, count + 1 - ranks, [[0.025], [0.975]]))
    diagonal = -np.log10(ranks / (count + 1))
    ax.fill_between(diagonal, *band, color=style.LIGHT_GREY, linewidth=0)
    ax.plot(diagonal, diagonal, color=style.GREY, linewidth=1)
    expected = -np.log10(np.arange(1, len(order) + 1) / (count + 1))
    is_bound = get_bound_mask(table)[order]
    observed = -np.log10(pvalues[order])
    bound_handles = _scatter_points(ax, expected, observed, is_bound, np.zeros(len(order), int))
    ax.set_xlim(left=0)
    style.label_axes(ax, f"{len(order):,} p-values", "expected −log₁₀ p", "observed −log₁₀ p")
    band_handle = style.make_marker("95% under the null", "s", style.LIGHT_GREY, style.LIGHT_GREY)
    style.add_legend(ax, [band_handle, *bound_handles])
    return figure


def manhattan(table: pd.DataFrame, places: Any = None, *, ax: Axes | None = None) -> Figure:
    """Plot a feature screen's p-values along the genome, or in column order.

    Parameters
    ----------
    table
        From `screen_features`. With ``fwer=True``, the family-wise threshold is shown. Unplaced
        variants, on chromosome 0 or without a positive position, are left out.
    places
        The result of `read_plink`, a table of each feature's ``chromosome`` and ``position``, or
        the features' names in order, such as ``data.columns``. By default, `table` has those two
        columns.
    ax
        Axes to draw in.
    """
    check_screen_kind(table)
    rows = table.filter(regex="^(pvalue.*|chromosome|position)$")[table["pvalue"].notna()]
    places = rows if places is None else places
    chromosome, position, names = _locate_features(rows.index, places)
    is_placed = (position > 0) & ~np.isin(chromosome, [i for i, n in enumerate(names) if n == "0"])
    unplaced_count = np.count_nonzero(~is_placed) if is_placed.any() else 0
    if unplaced_count:
        rows, chromosome, position = (values[is_placed] for values in (rows, chromosome, position))
    lengths = np.zeros(max(1, len(names)))
    np.maximum.at(lengths, chromosome, position)
    padding = 0.004 * lengths.sum()
    starts = np.cumsum(lengths + padding) - lengths - padding

    figure, ax = style.prepare_axes(ax, 9, 3.6)
    x = starts[chromosome] + position
    log_pvalues = -np.log10(rows["pvalue"].to_numpy(float))
    handles = _scatter_points(ax, x, log_pvalues, get_bound_mask(rows), chromosome % 2)
    if len(hits := log_pvalues[rows["pvalue_fdr"] <= ALPHA]):
        text = f"FDR ≤ {ALPHA:.0%} from here up"
        handles.append(ax.axhline(hits.min(), color=style.VERMILION, lw=1, ls="--", label=text))
    if "pvalue_fwer" in rows:
        points = np.c_[x, log_pvalues][rows["pvalue_fwer"] <= ALPHA]
        side_count = 2 if "beta" in table else 1
        handles += _mark_fwer(ax, points, table.attrs.get("fwer_threshold", np.inf), side_count)
    if names:
        labeled = np.flatnonzero(lengths > 2.5 * padding)
        tick_labels = [style.format_label(names[i], 6) for i in labeled]
        ax.set_xticks((starts + lengths / 2)[labeled], tick_labels)
    ax.margins(x=0.01)
    title = f"{len(hits):,} of {len(rows):,} features at FDR ≤ {ALPHA:.0%}"
    title += f" ({unplaced_count:,} unplaced not shown)" * bool(unplaced_count)
    style.label_axes(ax, title, "chromosome" if names else "column", "−log₁₀ p")
    style.add_legend(ax, handles)
    return figure


def _mark_fwer(ax: Axes, points: np.ndarray, threshold: float, side_count: int) -> list[Line2D]:
    """Circle the significant `points` and draw `threshold`, a max-T score. Return the handles."""
    text = f"FWER ≤ {ALPHA:.0%} ({len(points):,})"
    handles = ax.plot(*points.T, "o", ms=7, mfc="none", mec=style.TEXT_COLOR, mew=0.6, label=text)
    if np.isfinite(threshold):
        # The score is only approximately standard normal, so the circles are authoritative.
        text = f"FWER threshold (max-T score {threshold:.3g}, approximate p)"
        height = -(log_ndtr(-threshold) + np.log(side_count)) / np.log(10)
        handles += [ax.axhline(height, color=style.TEXT_COLOR, lw=0.8, label=text)]
        ax.set_ylim(top=max(ax.get_ylim()[1], 1.05 * height))
    return handles


def has_positions(table: pd.DataFrame) -> bool:
    return {*_POSITION_COLUMNS} <= {*table}


def _locate_features(features: pd.Index, source: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each feature's chromosome index and position, and the chromosome names."""
    source = source if isinstance(source, pd.DataFrame) else getattr(source, "variants", source)
    if not isinstance(source, pd.DataFrame):
        return np.zeros(len(features), int), 1.0 + _find_rows(features, pd.Index(source)), []
    if not has_positions(source):
        raise InputError(
            "places must be the result of read_plink, a table with the columns "
            "chromosome and position, or the features' names in order."
        )
    source = source[_POSITION_COLUMNS].dropna()
    source = source.iloc[_find_rows(features, source.index)]
    codes, levels = pd.factorize(source["chromosome"])
    names = [format_group(name) for name in levels]
    order = sorted(range(len(names)), key=lambda code: make_natural_key(names[code]))
    # PLINK files mark an unknown position with a negative one.
    position = np.maximum(source["position"].to_numpy(float), 0)
    return np.argsort(order)[codes], position, [names[code] for code in order]


def _find_rows(features: pd.Index, index: pd.Index) -> np.ndarray:
    if index.equals(features):
        return np.arange(len(index))
    if not index.is_unique:
        duplicates = format_examples(index[index.duplicated()])
        raise InputError(f"places repeats {duplicates}. List each feature once.")
    if ((rows := index.get_indexer(features)) < 0).any():
        raise InputError(f"places has no position for {format_examples(features[rows < 0])}.")
    return rows


def _scatter_points(
    ax: Axes, x: np.ndarray, y: np.ndarray, is_bound: np.ndarray, color_index: np.ndarray
) -> list[Line2D]:
    """Draw bounds as triangles and other p-values as dots. Return the legend handles."""
    size = 20 if len(x) < 300 else 8
    for marker, area, mask in [("o", size, ~is_bound), ("^", 2 * size, is_bound)]:
        if len(indices := np.flatnonzero(mask)):
            shown = indices[_deduplicate_points(x[indices], y[indices])]
            for index, color in enumerate([style.BLUE, style.SKY_BLUE]):
                subset = shown[color_index[shown] == index]
                dots = ax.scatter(x[subset], y[subset], area, color, marker=marker, lw=0)
                dots.set_rasterized(len(x) > 2000)
    ax.set_ylim(bottom=0)
    return [style.make_marker(style.BOUND_LABEL, "^")] if is_bound.any() else []


def _deduplicate_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cells = [
        ((values - values.min()) * ((count - 1) / (np.ptp(values) or 1))).astype(int)
        for values, count in zip((x, y), _GRID, strict=True)
    ]
    point_in_cell = np.full(_GRID, -1)
    point_in_cell[*cells] = np.arange(len(x))
    return point_in_cell[point_in_cell >= 0]
