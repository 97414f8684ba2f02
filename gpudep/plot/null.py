"""The plot of a test's null distribution."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpudep.errors import InputError
from gpudep.plot import style
from gpudep.plot.style import SKY_BLUE, VERMILION
from gpudep.results.test_result import Result

_BIN_COUNT = 50


def null_distribution(result: Result, *, size: int = 10_000, ax: Axes | None = None) -> Figure:
    """Plot the statistic in `size` permutations of a single test, and its observed value."""
    if not isinstance(result, Result):
        raise InputError(f"result must come from a single test, not be a {type(result).__name__}.")
    null = result.null_distribution(size)
    observed = result.statistic
    figure, ax = style.prepare_axes(ax, 6, 3.6)
    values, counts = np.unique(null.round(12), return_counts=True)
    if len(values) <= _BIN_COUNT:  # Bins would hide that a small table has few outcomes.
        ax.vlines(values, 0, counts / size, color=SKY_BLUE, linewidth=4)
    else:
        ax.hist(null, _BIN_COUNT, weights=np.full(len(null), 1 / size), color=SKY_BLUE)
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])

    # An extreme observed value would compress the histogram to a line.
    marker_x = observed
    text = f"observed {observed:.3g}"
    if observed > values[-1] + 3 * (np.ptp(values) or np.inf):
        marker_x = values[-1] + 0.3 * np.ptp(values)
        ax.plot(marker_x, 0.94, ">", color=VERMILION, transform=ax.get_xaxis_transform())
        ax.set_xlim(right=marker_x + 0.03 * (marker_x - values[0]))
        text += ", off the scale"
    else:
        ax.axvline(marker_x, color=VERMILION, linewidth=1.5)
    direction = -1 if marker_x > np.mean(ax.get_xlim()) else 1
    ax.annotate(
        text,
        (marker_x, 0.94),
        (7 * direction, 0),
        xycoords=ax.get_xaxis_transform(),
        textcoords="offset points",
        ha="right" if direction < 0 else "left",
        va="center",
        color=VERMILION,
        fontsize=style.FONT_SIZE + 1,
    )
    pvalue = f"p {'≤' if result.pvalue_is_bound else '='} {style.format_pvalue(result.pvalue)}"
    title = f"{pvalue} ({result.method}), n = {result.n:,}"
    style.label_axes(ax, title, "statistic", f"fraction of {len(null):,} permutations")
    return figure
