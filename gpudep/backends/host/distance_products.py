"""Inner products of two centred distance matrices, one of them permuted."""

from functools import partial

import numpy as np

from gpudep.backends.host import point_distances
from gpudep.backends.host.sorted_distances import compute_sorted_products
from gpudep.backends.types import Distances, PointDistances, SortedDistances
from gpudep.runtime.threads import map_ranges


def compute_products(fixed: Distances, permuted: Distances, order: np.ndarray) -> np.ndarray:
    """`order` is uint32 (draws, rows): the index in `permuted` that each row is paired with."""
    products = np.empty((len(order), len(fixed.bounds) - 1))
    if isinstance(permuted, PointDistances):
        rows = np.empty(order.shape)
        nanoseconds = len(order) * point_distances.estimate_row_nanoseconds(permuted)
        fill_range = partial(point_distances.compute_row_products, fixed, permuted, order, rows)
        map_ranges(fill_range, order.shape[1], nanoseconds)
        point_distances.sum_strata(rows, fixed.bounds, products)
    else:
        compute_sorted_products(fixed, permuted, order, products)
    return products


def estimate_product_nanoseconds(permuted: Distances) -> float:
    """Estimate the time of one draw."""
    n = len(permuted.offsets)
    if isinstance(permuted, SortedDistances):
        return n * (2 + 0.5 * n.bit_length())
    return n * point_distances.estimate_row_nanoseconds(permuted)
