"""Options, data files, tables and figures shared by the studies."""

import argparse
import os
from pathlib import Path

import numpy as np
from PIL import Image

from gpudep.plot.style import FONT_SIZE, PALETTE, create_figure, label_axes, prepare_axes

LEVEL = 0.05
MARKERS = "os^DvPX"


def run_study(name, description, run, draw):
    """Print the tables that `run(quick)` returns by name, and plot them with `draw(**tables)`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a few replicates of a few settings")
    parser.add_argument("--out", type=Path, help="output directory for the tables and the figure")
    options = parser.parse_args()
    tables = run(options.quick)
    for title, table in tables.items():
        print(f"\n{title}\n{table.to_string(index=False, float_format='{:.3g}'.format)}")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        for title, table in tables.items():
            table.to_csv(options.out / f"{name}-{title}.csv", index=False)
        save_figure(draw(**tables), options.out / f"study-{name}.png")


def get_data_path(name):
    if "GPUDEP_DATA" not in os.environ:
        raise SystemExit(f"This study needs data. Set GPUDEP_DATA to the directory with {name}.")
    return Path(os.environ["GPUDEP_DATA"], name)


def get_rejection_rate(pvalues):
    return np.mean(np.asarray(pvalues) <= LEVEL)


def create_panels(rows, columns, width=2.5, height=2.2):
    figure = create_figure(width * columns, height * rows + 0.3)
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        prepare_axes(ax)
    return figure, axes


def plot_curves(ax, table, x, y, by, title):
    """Plot one line for each value of `by`, with a distinct marker and colour."""
    for (name, line), colour, marker in zip(
        table.groupby(by, sort=False), PALETTE, MARKERS, strict=False
    ):
        line = line.sort_values(x)
        ax.plot(line[x], line[y], color=colour, marker=marker, ms=4, lw=1.2, label=name)
    label_axes(ax, title, x, y)


def plot_ranges(ax, names, low, middle, high):
    positions = np.arange(len(names))
    ax.vlines(positions, low, high, color=PALETTE[0])
    ax.plot(positions, middle, "o", color=PALETTE[0], ms=4)
    ax.set_xticks(positions, names)
    ax.set_xlim(-0.5, len(names) - 0.5)


def add_legend(ax, location="lower", **options):
    """Add the legend of `ax` above or below the figure."""
    handles, names = ax.get_legend_handles_labels()
    options = {"ncols": len(names), "frameon": False, "fontsize": FONT_SIZE} | options
    ax.figure.legend(handles, names, loc=f"outside {location} center", **options)


def save_figure(figure, path):
    """Save a palette PNG, which is a third of the size of an RGB one."""
    figure.savefig(path, dpi=90)
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(path, optimize=True)
