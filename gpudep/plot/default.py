"""The default figure for each kind of result."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gpudep.networks.network import Network
from gpudep.plot.dot_plot import draw_dot_plot
from gpudep.plot.heat_map import MAX_LABELED_COLUMNS, heat_map
from gpudep.plot.networks import network
from gpudep.plot.null import null_distribution
from gpudep.plot.pvalues import has_positions, manhattan, qq
from gpudep.plot.rankings import DEFAULT_ROW_COUNT, draw_effects, get_contrasts, top, transitions
from gpudep.plot.style import create_figure
from gpudep.plot.tables import get_table_kind, has_clusters
from gpudep.results.metadata import ResultKind
from gpudep.results.test_result import Result

_MAX_HEAT_MAP_PAIRS = MAX_LABELED_COLUMNS * (MAX_LABELED_COLUMNS - 1) // 2


def overview(result: Any) -> Figure:
    """Draw the default figure for a result.

    Parameters
    ----------
    result
        From a single test, `screen_features`, `screen_pairs`, `screen_pathways`, `pairwise` or
        `learn_network`. A feature screen with the columns ``chromosome`` and ``position`` gets a
        Manhattan plot.
    """
    if isinstance(result, Result):
        return null_distribution(result)
    if isinstance(result, Network):
        return network(result)
    match get_table_kind(result):
        case ResultKind.FEATURES:
            return _plot_features(result)
        case ResultKind.PATHWAYS:
            if get_contrasts(result):
                return transitions(result)
            return draw_dot_plot(result) if has_clusters(result) else top(result)
        case ResultKind.PAIRS:
            is_complete = 1 < len(result) == result.attrs.get("n_pairs") <= _MAX_HEAT_MAP_PAIRS
            return heat_map(result) if is_complete else top(result)
        case ResultKind.PAIRWISE:
            return heat_map(result)


def _plot_features(table: pd.DataFrame) -> Figure:
    if has_positions(table):
        left, right = create_figure(12, 4.2).subplots(1, 2, width_ratios=[2.8, 1])
        manhattan(table, ax=left)
    else:
        left, middle, right = create_figure(11.5, 5.2).subplots(1, 3, width_ratios=[2, 1, 2.4])
        top(table, ax=left)
        draw_effects(table, DEFAULT_ROW_COUNT, middle)
    return qq(table, ax=right)
