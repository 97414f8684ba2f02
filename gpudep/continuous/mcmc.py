"""Multilevel splitting on the pairings of rows.

Tempering is cheaper, but on heavy-tailed data it misses the pairings of outliers with outliers.
"""

import numpy as np

from gpudep.backends.host.point_distances import centre_points
from gpudep.backends.protocol import Backend
from gpudep.backends.types import MatrixPairs, PairingChain, PointDistances, VectorPairs
from gpudep.continuous.statistic import Statistic
from gpudep.resampling.tails.splitting import MarkovKernel, estimate_by_splitting
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.permutations import Design, sample_permutations

_MIN_STEPS = 200
_MAX_FULL_SWEEP = 400  # Longer chains take a step for every second row.
# Rows times the terms of a step. Above it splitting would take minutes, so a test reports a bound.
_MAX_SWEEP_TERMS = 4.8e6
_STEP_OVERHEAD_TERMS = 320


def estimate_by_swaps(
    backend: Backend, statistic: Statistic, design: Design, threshold: float, key: np.uint64
) -> Tail | None:
    kernel = make_markov_kernel(backend, statistic, design)
    return kernel and estimate_by_splitting(kernel, threshold, key)


def make_markov_kernel(
    backend: Backend, statistic: Statistic, design: Design
) -> MarkovKernel | None:
    """Return None if it would be too slow. A state is a record of an order and its products."""
    bounds = statistic.permuted.distances.bounds
    rows, sizes = np.arange(len(design.order)), np.diff(bounds)
    stratum, cell = (np.searchsorted(each, rows, "right") - 1 for each in (bounds, design.bounds))
    swappable = np.column_stack([rows, cell, stratum])[statistic.weight[stratum] > 0]
    step_terms = _STEP_OVERHEAD_TERMS + len(statistic.fixed) * float(sizes @ sizes) / len(rows)
    if len(swappable) * step_terms > _MAX_SWEEP_TERMS:
        return None
    step_count = max(_MIN_STEPS, min(len(swappable), _MAX_FULL_SWEEP), len(swappable) // 2)
    chain = PairingChain(
        bounds, design.bounds, swappable, step_count, statistic.weight, statistic.root
    )
    pairs = _build_pairs(statistic)
    state_type = np.dtype([("order", np.uint32, rows.shape), ("products", float, sizes.shape)])

    def sample_null(key: np.uint64, draws: range) -> np.ndarray:
        states = np.empty(len(draws), state_type)
        states["order"] = orders = sample_permutations(design, key, draws)
        states["products"] = statistic.compute_products(orders)
        return states

    def move_particles(states: np.ndarray, level: float, key: np.uint64, _: int) -> np.ndarray:
        orders, products = backend.move_pairings(
            chain, pairs, states["order"], states["products"], level, int(key)
        )
        states["order"], states["products"] = orders, products
        return statistic.pool_strata(products)

    # A cost of 0 passes all particles in one call, which the backend divides among its threads.
    return MarkovKernel(sample_null, move_particles, 0.0)


def _build_pairs(statistic: Statistic) -> VectorPairs | MatrixPairs:
    permuted = statistic.permuted.distances
    coefficients, fixed = zip(*statistic.fixed, strict=True)
    scales = np.array(coefficients)
    if isinstance(permuted, PointDistances):
        terms = [
            c * _tabulate_distances(v.distances) for c, v in zip(coefficients, fixed, strict=True)
        ]
        table = sum(terms[1:], terms[0])
        return MatrixPairs(permuted.row_starts, table, _tabulate_distances(permuted))
    values = np.array([v.distances.values[v.indices] for v in fixed], float)
    offsets = (scales[:, None] * [v.distances.offsets[v.indices] for v in fixed]).sum(axis=0)
    return VectorPairs(scales, values, offsets, permuted.values.astype(float), permuted.sums)


def _tabulate_distances(points: PointDistances) -> np.ndarray:
    """Ignore the memory budget: within `_MAX_SWEEP_TERMS` a table takes under 40 MB."""
    if not len(points.table):
        points, _ = centre_points(points.coordinates, points.bounds, points.unbiased, True)
    return points.table
