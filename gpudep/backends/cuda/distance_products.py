"""Inner products of two centred distance matrices, one of them permuted."""

from typing import Any

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, zeros
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.permutations import draw_permutations
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import Distances, PointDistances, SortedDistances
from gpudep.runtime.permutations import Design


def compute_distance_products(
    fixed: Distances, permuted: Distances, design: Design, key: int, draws: range
) -> np.ndarray:
    products = empty((len(draws), len(fixed.bounds) - 1), np.float64)
    fill: Any = _fill_sorted if isinstance(fixed, SortedDistances) else _fill_points
    fill(fixed, permuted, draw_permutations(design, key, draws).order, products)
    return download(products)


def _fill_sorted(
    fixed: SortedDistances, permuted: SortedDistances, order: DeviceArray, products: DeviceArray
) -> None:
    arrays = fixed.rows, fixed.values, fixed.offsets, permuted.values, permuted.sums
    trees = zeros(order.size, np.int32), zeros(order.size, np.int64)
    # The kernel is latency-bound, and small blocks distribute the draws over all multiprocessors.
    arguments = upload(fixed.bounds), products.shape[1], *map(upload, arrays), order, *order.shape
    kernel = "distance_products.compute_sorted_products"
    launch_kernel(kernel, ceil_div(products.size, WARP), WARP, *arguments, *trees, products)


def _fill_points(
    fixed: PointDistances, permuted: PointDistances, order: DeviceArray, products: DeviceArray
) -> None:
    bounds, rows = upload(fixed.bounds), empty(order.shape, np.float64)
    layout = bounds, upload(fixed.strata), upload(fixed.row_starts), fixed.unbiased
    inputs = *_upload_points(fixed), *_upload_points(permuted), order, *order.shape
    launch_threads("distance_products.compute_row_products", order.size, *layout, *inputs, rows)
    arguments = rows, *rows.shape, bounds, products.shape[1], products
    launch_threads("distance_products.sum_strata", products.size, *arguments)


def _upload_points(points: PointDistances) -> tuple[Any, ...]:
    if len(points.table):
        return None, 0, None, upload(points.table)
    return upload(points.coordinates), len(points.coordinates), upload(points.offsets), None
