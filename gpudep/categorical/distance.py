"""A squared distance of the table pooled over strata, and its MCMC kernel."""

from typing import Any, NamedTuple

import numpy as np

from gpudep.categorical.mcmc import (
    TableLayout,
    apply_swap,
    get_table_shape,
    list_changes,
    propose_swap,
)
from gpudep.runtime.device_arrays import Array
from gpudep.runtime.jit import borrowing_kernel, inline
from gpudep.runtime.random_stream import derive_stream


class Distance(NamedTuple):
    """The statistic `slope * |(table - center) @ axes|² + offset` of a flat pooled table."""

    row_offsets: np.ndarray  # of the strata's rows and columns in the flat pooled table
    column_offsets: np.ndarray
    center: np.ndarray
    axes: np.ndarray
    slope: float
    offset: float

    def compute_statistic(self, tables: Array, xp: Any = np) -> Array:
        projection = (tables - xp.asarray(self.center)) @ xp.asarray(self.axes)
        return self.slope * (projection * projection).sum(axis=-1) + self.offset


@inline
def _get_pooled_index(layout: TableLayout, distance: Distance, stratum: int, r: int, c: int) -> int:
    row, column = layout.margins.first_row[stratum] + r, layout.margins.first_column[stratum] + c
    return distance.row_offsets[row] + distance.column_offsets[column]


@inline
def _add_cell(projection: np.ndarray, distance: Distance, cell: int, count: float) -> None:
    for i in range(len(projection)):
        projection[i] += count * distance.axes[cell, i]


@inline
def _project_cells(
    layout: TableLayout, distance: Distance, cells: np.ndarray, projection: np.ndarray
) -> None:
    """Add the strata's cells to `projection`, a position on the axes."""
    index = 0
    for stratum in range(len(layout.margins.size)):
        height, width = get_table_shape(layout, stratum)
        for r in range(height):
            for c in range(width):
                cell = _get_pooled_index(layout, distance, stratum, r, c)
                _add_cell(projection, distance, cell, cells[index])
                index += 1


@inline
def _copy_vector(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inline
def _compute_statistic(distance: Distance, projection: np.ndarray) -> float:
    squares = 0.0
    for value in projection:
        squares += value * value
    return distance.slope * squares + distance.offset


@borrowing_kernel
def move_pooled(
    layout: TableLayout,
    distance: Distance,
    level: float,
    key: np.uint64,
    first: int,
    states: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`scratch` holds three projections onto the axes."""
    size = distance.axes.shape[1]
    origin, projection, proposal = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for i in range(size):
        origin[i] = 0.0
    for cell in range(len(distance.center)):
        _add_cell(origin, distance, cell, -distance.center[cell])
    for particle in range(len(states)):
        state, cells = derive_stream(key, first + particle), states[particle]
        _copy_vector(origin, projection)
        _project_cells(layout, distance, cells, projection)
        for _ in range(len(layout.schedule)):
            state, swap = propose_swap(state, layout, cells)
            if not swap[5]:
                continue
            _copy_vector(projection, proposal)
            for r, c, change in list_changes(swap):
                cell = _get_pooled_index(layout, distance, swap[0], r, c)
                _add_cell(proposal, distance, cell, change)
            if _compute_statistic(distance, proposal) > level:
                apply_swap(layout, swap, cells)
                projection, proposal = proposal, projection
        values[particle] = _compute_statistic(distance, projection)
