"""Figures of results. Each function returns a Matplotlib figure, and none needs a display."""

from gpudep.plot.default import overview
from gpudep.plot.dot_plot import draw_dot_plot
from gpudep.plot.files import check_picture_path, save
from gpudep.plot.heat_map import heat_map
from gpudep.plot.leading_genes import draw_leading_genes
from gpudep.plot.networks import network
from gpudep.plot.null import null_distribution
from gpudep.plot.overlap_map import draw_overlap_map
from gpudep.plot.pvalues import manhattan, qq
from gpudep.plot.rankings import top, transitions
from gpudep.plot.samples import kmst

__all__ = [
    "check_picture_path",
    "draw_dot_plot",
    "draw_leading_genes",
    "draw_overlap_map",
    "heat_map",
    "kmst",
    "manhattan",
    "network",
    "null_distribution",
    "overview",
    "qq",
    "save",
    "top",
    "transitions",
]
