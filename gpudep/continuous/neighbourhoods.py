"""Cells of neighbouring rows, within which a conditional test permutes."""

import numpy as np


def partition_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices sorted by cell, and the cells' boundary offsets.

    A cell of four or more rows is split on the column with the widest rank range, at the boundary
    between distinct values nearest the median. A final cell has at most three rows, or equal ones.
    """
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in points.T])
    rows = np.arange(len(points))
    bounds = np.array([0, len(points)])
    while True:
        starts, sizes = bounds[:-1], np.diff(bounds)
        ordered = ranks[rows]
        cell = np.repeat(np.arange(len(sizes)), sizes)
        spans = np.maximum.reduceat(ordered, starts) - np.minimum.reduceat(ordered, starts)
        sort_keys = cell * len(rows) + ranks[rows, spans.argmax(axis=1)[cell]]
        order = sort_keys.argsort(kind="stable")
        rows = rows[order]

        cuts = np.flatnonzero(np.diff(sort_keys[order])) + 1
        smaller = np.minimum(cuts - bounds[cell[cuts]], bounds[cell[cuts] + 1] - cuts)
        valid = (smaller > 0) & (sizes[cell[cuts]] >= 4)
        if not valid.any():
            return rows, bounds
        cuts = cuts[valid][np.argsort(-smaller[valid], kind="stable")]
        bounds = np.union1d(bounds, cuts[np.unique(cell[cuts], return_index=True)[1]])


def count_varying_columns(points: np.ndarray, bounds: np.ndarray) -> int:
    """Count the columns that vary within a cell. `points` is sorted by cell."""
    first_rows = np.repeat(points[bounds[:-1]], np.diff(bounds), axis=0)
    return int((points != first_rows).any(axis=0).sum())
