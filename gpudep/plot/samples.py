"""The plot of samples and their k-MST."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gpudep.edge_count import graph
from gpudep.errors import InputError
from gpudep.inputs.frames import Rows, as_column, get_row_labels
from gpudep.pathways.groups import format_group, make_natural_key
from gpudep.plot.style import FONT_SIZE, GREY, PALETTE, format_label, label_axes, prepare_axes

_MARKERS = "os^DvP"  # One fewer than the colours, so that 42 groups differ in one or the other.


def kmst(
    points: Any, groups: Any, k: int = 5, *, metric: str = "euclidean", ax: Axes | None = None
) -> Figure:
    """Draw the k-MST of the samples on their first two principal components.

    An edge within a group has the group's colour, and the others are grey. The arguments are those
    of `edge_count_test`, and the graph is built from all coordinates of the labelled samples.
    """
    values = graph.as_coordinates(points, metric)
    values = values.get() if hasattr(values, "get") else values
    labels = _align_labels(Rows("points", values.shape[1], get_row_labels(points)), groups)
    used = labels.index.to_numpy()
    values = values[np.ix_(used, used)] if metric == "precomputed" else values[:, used]
    edges = graph.kmst(values.T, k, metric=metric, backend="cpu")
    coordinates = _project_to_plane(values.T.astype(float), metric == "precomputed")

    figure, ax = prepare_axes(ax, 7.2, 5.2)
    end_labels = labels.to_numpy()[edges]
    is_within = end_labels[:, 0] == end_labels[:, 1]
    is_dense = len(edges) > 2000

    def draw_edges(mask: np.ndarray, color: str, alpha: float) -> None:
        lines = LineCollection(list(coordinates[edges[mask]]), color=color, alpha=alpha, zorder=1)
        ax.add_collection(lines).set(linewidth=0.3 if is_dense else 0.6, rasterized=is_dense)

    draw_edges(~is_within, GREY, 0.3)
    names = sorted(labels.unique(), key=make_natural_key)
    handles = []
    for name, color, marker in zip(names, cycle(PALETTE), cycle(_MARKERS)):
        draw_edges(is_within & (end_labels[:, 0] == name), color, 0.5)
        x, y = coordinates[labels == name].T
        handles += [ax.scatter(x, y, 14 if is_dense else 30, color, marker=marker, ec="w", lw=0.4)]
    sizes = labels.value_counts()
    legend = ax.legend(
        handles, ["group"] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):  # legend() skips "_names".
        text.set(text=f"{format_label(name, 22, wrap=True)} ({sizes[name]:,})", fontsize=FONT_SIZE)
    null_fraction = (sizes * (sizes - 1)).sum() / (len(used) * (len(used) - 1))
    title = f"{k}-MST: {is_within.mean():.0%} of edges within groups, {null_fraction:.0%} by chance"
    label_axes(ax, title, "first principal component", "second principal component")
    ax.set(xticks=[], yticks=[])
    return figure


def _align_labels(rows: Rows, groups: Any) -> pd.Series:
    """Return the non-missing labels as text, indexed by row number."""
    labels = pd.Series(as_column(groups, "groups"), dtype=object)
    positions = rows.find_positions("groups", len(labels), get_row_labels(groups))
    if positions is not None:
        labels = labels.reindex(positions).reset_index(drop=True)
    labels = labels.dropna().map(format_group)
    if not 1 <= (count := labels.nunique()) <= len(PALETTE) * len(_MARKERS):
        raise InputError(
            f"groups must have 1 to {len(PALETTE) * len(_MARKERS)} levels, not {count:,}. "
            "Check the labels, or merge small groups."
        )
    return labels


def _project_to_plane(rows: np.ndarray, are_distances: bool) -> np.ndarray:
    """Return two principal components, or two axes of classical scaling for distances."""
    if are_distances:
        squares = rows**2 - (rows**2).mean(axis=0)
        spectrum, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
        return vectors[:, :-3:-1] * np.sqrt(np.maximum(spectrum[:-3:-1], 0))
    vectors, spectrum, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    return np.pad(vectors[:, :2] * spectrum[:2], [(0, 0), (0, 1)])[:, :2]
