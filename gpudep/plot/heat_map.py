"""The clustered heat map of pairwise dependence."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpudep.errors import InputError, check_count
from gpudep.plot.style import FONT_SIZE, LIGHT_GREY, format_labels, label_axes, prepare_axes
from gpudep.plot.tables import get_statistic_name, get_table_kind
from gpudep.results.metadata import ResultKind

MAX_LABELED_COLUMNS = 80


def heat_map(table: pd.DataFrame, *, most: int = 1000, ax: Axes | None = None) -> Figure:
    """Plot pairwise dependence, with the columns ordered by average-linkage clustering.

    Parameters
    ----------
    table
        From `pairwise`, `screen_pairs` or `rank_correlation`. The diagonal, and pairs without a
        value, are grey.
    most
        The maximum number of columns. Those with the strongest dependence on another are shown.
    ax
        Axes to draw in.
    """
    matrix, column_count = _select_submatrix(table, check_count("most", most, minimum=2))
    values = matrix.to_numpy(float, copy=True)
    np.fill_diagonal(values, np.nan)  # It would dominate the colour scale.
    magnitudes = np.nan_to_num(np.abs(values))
    order = _cluster_columns(magnitudes)
    max_magnitude = magnitudes.max() or 1
    names = format_labels(matrix.index[order], 26) if len(order) <= MAX_LABELED_COLUMNS else []

    side_inches = np.clip(0.15 * len(order), 3, 9) if names else 6.5
    margin = 0.07 * max(map(len, names), default=0)
    figure, ax = prepare_axes(ax, side_inches + margin + 1.3, side_inches + margin + 0.5)
    is_signed = (values < -0.1 * max_magnitude).any()  # Unbiased measures can be slightly negative.
    colours = colormaps["RdBu_r" if is_signed else "viridis"].with_extremes(bad=LIGHT_GREY)
    image = ax.imshow(
        values[np.ix_(order, order)],
        cmap=colours,
        vmin=-max_magnitude if is_signed else 0,
        vmax=max_magnitude,
        interpolation="nearest",
    )
    font_size = min(FONT_SIZE, 60 * side_inches / len(order))
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=font_size)
    ax.set_yticks(range(len(names)), names, fontsize=font_size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    colorbar = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=25)
    name = get_statistic_name(table) if "options" in table.attrs else "dependence"
    colorbar.set_label(name, fontsize=9.5)
    colorbar.ax.tick_params(labelsize=FONT_SIZE)
    prefix = "" if len(order) == column_count else f"The {len(order):,} most dependent of "
    label_axes(ax, f"{prefix}{column_count:,} columns, clustered")
    return figure


def _select_submatrix(table: pd.DataFrame, max_columns: int) -> tuple[pd.DataFrame, int]:
    """Return the matrix of the `max_columns` most dependent columns, and the column count."""
    kind = get_table_kind(table)
    if kind == ResultKind.PAIRWISE:
        values = table.to_numpy(float)
        maxima = [np.fmax.reduce(np.abs(np.delete(r, i)), initial=0) for i, r in enumerate(values)]
        selected = np.sort(np.argsort(maxima)[::-1][:max_columns])
        return table.iloc[selected, selected], len(table)
    if kind != ResultKind.PAIRS or table.empty:
        raise InputError("table must come from pairwise, or have rows from screen_pairs.")
    pairs = table.sort_values("statistic", ascending=False)
    codes, names = pd.factorize(pairs[["x", "y"]].to_numpy().ravel())
    is_selected = (codes.reshape(-1, 2) < max_columns).all(axis=1)
    x, y = codes.reshape(-1, 2)[is_selected].T
    values = np.full((min(max_columns, len(names)),) * 2, np.nan)
    values[x, y] = values[y, x] = pairs["statistic"][is_selected]
    return pd.DataFrame(values, names[:max_columns], names[:max_columns]), len(names)


def _cluster_columns(magnitudes: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(magnitudes) < 3:
        return np.arange(len(magnitudes))
    distances = magnitudes.max() - magnitudes[np.triu_indices(len(magnitudes), 1)]
    return leaves_list(linkage(distances, "average", optimal_ordering=len(magnitudes) <= 200))
