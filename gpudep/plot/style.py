"""Figure creation, colours and text formatting that all plots share."""

from collections import Counter
from collections.abc import Collection, Sequence
from io import BytesIO
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's palette, which is distinguishable under the common colour vision deficiencies.
BLUE = "#0072B2"
VERMILION = "#D55E00"
SKY_BLUE = "#56B4E9"
PURPLE = "#CC79A7"
PALETTE = (BLUE, "#E69F00", "#009E73", PURPLE, VERMILION, SKY_BLUE, "#000000")
TEXT_COLOR = "#222222"
GREY = "#8C8C8C"
LIGHT_GREY = "#E2E2E2"
FONT_SIZE = 8.5  # points
BOUND_LABEL = "p is an upper bound"


class NotebookFigure(Figure):
    """A figure that notebooks can display without pyplot."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def create_figure(width: float, height: float) -> Figure:
    return NotebookFigure(figsize=(width, height), layout="constrained")


def prepare_axes(ax: Axes | None, width: float = 6, height: float = 4) -> tuple[Figure, Axes]:
    """Style `ax`, or new axes in a figure of `width` by `height` inches if it is None."""
    ax = ax or create_figure(width, height).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(labelsize=FONT_SIZE, color=GREY)
    figure: Any = ax.figure.figure  # The root figure, if the axes are in a subfigure.
    return figure, ax


def label_axes(
    ax: Axes, title: str, x: str = "", y: str = "", title_offset_inches: float = 0
) -> None:
    position: dict[str, Any] = {"y": 1, "pad": 6 + 72 * title_offset_inches}
    ax.set_title(
        title, loc="left", size=10.5, color=TEXT_COLOR, **position if title_offset_inches else {}
    )
    ax.set_xlabel(x, fontsize=9.5)
    ax.set_ylabel(y, fontsize=9.5)


def make_marker(label: str, marker: str, fill: str = TEXT_COLOR, edge: str = TEXT_COLOR) -> Line2D:
    return Line2D([], [], marker=marker, linestyle="", mfc=fill, mec=edge, label=label)


def add_colorbar(ax: Axes, mappable: ScalarMappable, label: str, **options: Any) -> None:
    """Add a colour bar that is at most 1.6 inches tall, whatever the number of rows."""
    axes_inches = max(1.0, ax.figure.bbox.height / ax.figure.dpi - 1.5)
    shrink = min(1.0, 1.6 / axes_inches)
    colorbar = ax.figure.colorbar(mappable, ax=ax, shrink=shrink, aspect=12, pad=0.04, **options)
    colorbar.set_label(label, fontsize=9.5)
    colorbar.ax.tick_params(labelsize=FONT_SIZE, color=GREY)
    colorbar.ax.spines[:].set_visible(False)


def add_legend(
    ax: Axes, handles: Sequence[Artist], offset_inches: float = 0.42, max_columns: int = 5
) -> None:
    """Add a legend `offset_inches` below the axes, where it covers no data."""
    column_count = max(1, min(len(handles), max_columns))
    ax.legend(
        # Matplotlib fills columns first.
        handles=[handle for i in range(column_count) for handle in handles[i::column_count]],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes
        + ScaledTranslation(0, -offset_inches, ax.figure.dpi_scale_trans),
        ncols=column_count,
        labelspacing=0.9,
        frameon=False,
        fontsize=FONT_SIZE,
        handletextpad=0.4,
        columnspacing=1.0,
    )


def format_label(name: object, width: int, *, wrap: bool = False) -> str:
    """Escape `name` and elide the middle of a long one, since names often differ at the end."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    lines = [text]
    if wrap and len(text) > width:
        # The first line breaks after a separator, also in A_LONG_NAME.
        break_index = 1 + max(text.rfind(separator, width // 3, width) for separator in " _-")
        lines = [text[:break_index].rstrip(), text[break_index:]] if break_index else lines
    max_length = width + 6 * wrap
    if len(last := lines[-1]) > max_length:
        lines[-1] = f"{last[: max_length // 2]}…{last[-((max_length - 1) // 2) :]}"
    return "\n".join(lines).replace("$", r"\$")


def format_labels(names: Collection[object], width: int, *, wrap: bool = False) -> list[str]:
    """Format `names`, tripling `width` for those that elision would make equal."""
    shortened = [format_label(name, width, wrap=wrap) for name in names]
    counts = Counter(shortened)
    return [
        text if counts[text] == 1 else format_label(name, 3 * width, wrap=wrap)
        for name, text in zip(names, shortened, strict=True)
    ]


def format_pvalue(pvalue: float, is_bound: bool = False) -> str:
    digits = f"{pvalue:.2g}" if pvalue >= 0.001 else f"{pvalue:.1e}".replace("e-0", "e-")
    return f"≤ {digits}" if is_bound else digits
