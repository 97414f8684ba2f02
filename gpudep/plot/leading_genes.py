"""The heat map of one gene set's leading genes."""

import textwrap
from collections.abc import Collection
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from gpudep.errors import check_count
from gpudep.pathways.leading_values import LeadingValues, read_leading_values
from gpudep.plot import style

_MAX_Z = 2.5
_ROW_INCHES = 0.15
_GROUP_TRACK_INCHES = 0.12
_OUTCOME_TRACK_INCHES = 0.6
_HATCHES = ("", "////", "....", "xxxx", "||||")


def draw_leading_genes(
    expression: Any,
    groups: Any,
    genes: Collection[str],
    *,
    title: str = "",
    max_genes: int = 40,
    ax: Axes | None = None,
    **design: Any,
) -> Figure:
    """Draw a heat map of a set's leading genes, with the samples ordered by group or outcome.

    Parameters
    ----------
    expression, groups, genes
        As in `explain_pathway`.
    title
        The name of the set.
    max_genes
        The maximum number of genes. Those with the largest explained variance are shown.
    ax
        Axes to draw in.
    **design
        The screen's `given`, `covariates`, `numeric`, `event`, `subject`, `normalize` and `scale`.
    """
    values = read_leading_values(
        expression, groups, genes, check_count("max_genes", max_genes), **design
    )
    order = _order_samples(values)
    gene_count, sample_count = values.z_scores.shape
    grid_inches = max(1.3, _ROW_INCHES * gene_count)
    track_inches = _GROUP_TRACK_INCHES if values.response is None else _OUTCOME_TRACK_INCHES
    figure, ax = style.prepare_axes(ax, 7.2, grid_inches + track_inches + 1.3)
    image = ax.imshow(
        values.z_scores[:, order],
        cmap="RdBu_r",
        vmin=-_MAX_Z,
        vmax=_MAX_Z,
        aspect="auto",
        # More samples than pixels are averaged.
        interpolation="nearest" if sample_count <= 400 else "auto",
    )
    names = style.format_labels(values.gene_names, 24)
    labels = [f"{n} ({'+' if up else '−'})" for n, up in zip(names, values.is_up, strict=True)]
    ax.set_yticks(range(gene_count), labels, fontsize=style.FONT_SIZE - 0.5)
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for boundary in np.flatnonzero(np.diff(values.is_up)):
        ax.axhline(boundary + 0.5, color=style.TEXT_COLOR, linewidth=0.8)
    style.add_colorbar(ax, image, "z-score", extend="both")

    track = _add_track(ax, track_inches)
    draw_track = _draw_group_track if values.response is None else _draw_outcome_track
    caption, handles = draw_track(values, order, track, ax)
    if values.adjustments:
        caption += f"; adjusted for {style.format_label(', '.join(values.adjustments), 150)}"
    caption = textwrap.fill(caption, 75)
    heading = [style.format_label(title, 56, wrap=True)] if title else []
    heading.append(_describe_rows(values))
    style.label_axes(ax, "\n".join(heading), caption, title_offset_inches=track_inches + 0.06)
    if handles:
        style.add_legend(ax, handles, 0.22 + 0.16 * caption.count("\n"), max_columns=4)
    return figure


def _add_track(ax: Axes, height_inches: float) -> Axes:
    """Add axes of a fixed height above `ax`, with the same samples."""
    axes_transform: Any = ax.transAxes  # It is affine, which its annotation does not say.
    inches_above = ax.figure.dpi_scale_trans + ScaledTranslation(0, 1, axes_transform)
    transform = blended_transform_factory(ax.transAxes, inches_above)
    track = ax.inset_axes((0, 0.06, 1, height_inches), transform=transform, sharex=ax)
    style.prepare_axes(track)
    track.tick_params(axis="x", length=0)
    return track


def _order_samples(values: LeadingValues) -> np.ndarray:
    """Sorting a group's samples by expression would exaggerate the pattern, so they keep order."""
    response = values.response
    if response is None:
        return np.argsort(values.groups, kind="stable")
    if response.events is None:
        return np.argsort(response.values, kind="stable")
    return np.lexsort((response.values, -response.events))


def _describe_rows(values: LeadingValues) -> str:
    shown_count = len(values.gene_names)
    total = f"{values.variable_count:,} in the data"
    if not values.leading_count:
        return f"No leading genes; the strongest {shown_count:,} of {total}"
    text = f"Leading genes: {values.leading_count:,} of {total}"
    return text + f"; the strongest {shown_count:,} are shown" * (
        shown_count < values.leading_count
    )


def _draw_group_track(
    values: LeadingValues, order: np.ndarray, track: Axes, ax: Axes
) -> tuple[str, list[Any]]:
    """Mark the groups in `track` and their boundaries in `ax`. Return the caption and legend."""
    codes, starts, sizes = np.unique(values.groups[order], return_index=True, return_counts=True)
    names = style.format_labels([values.group_names[code] for code in codes], 18)
    fills = cycle([(color, hatch) for hatch in _HATCHES for color in style.PALETTE])
    handles = []
    for name, start, size, (color, hatch) in zip(names, starts, sizes, fills, strict=False):
        span = track.axvspan(start - 0.5, start + size - 0.5, fc=color, ec="white", hatch=hatch)
        span.set_label(f"{name} (n = {size:,})")
        handles.append(span)
    for start in starts[1:]:
        ax.axvline(start - 0.5, color=style.TEXT_COLOR, linewidth=0.8)
    track.set_yticks([])
    track.spines[:].set_visible(False)
    return f"{len(order):,} samples by group", handles


def _draw_outcome_track(
    values: LeadingValues, order: np.ndarray, track: Axes, ax: Axes
) -> tuple[str, list[Line2D]]:
    assert values.response is not None
    outcome, events = values.response.select_rows(order)
    x = np.arange(len(order))
    track.margins(x=0, y=0.12)
    if events is None:
        track.scatter(x, outcome, 6, style.TEXT_COLOR, linewidths=0)
        track.set_ylabel("outcome", fontsize=9.5)
        return f"{len(order):,} samples by outcome", []
    handles = []
    for name, event, fill in [("event", 1, style.TEXT_COLOR), ("censored", 0, "white")]:
        mask = events == event
        track.scatter(x[mask], outcome[mask], 8, fill, edgecolors=style.TEXT_COLOR, linewidths=0.5)
        handles.append(style.make_marker(f"{name} (n = {mask.sum():,})", "o", fill))
    if not events.all():
        ax.axvline(events.sum() - 0.5, color=style.TEXT_COLOR, linewidth=0.8)
    track.set_ylabel("time", fontsize=9.5)
    return f"{len(order):,} samples by event and time", handles
