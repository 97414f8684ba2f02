"""Variables with their distances centred, in units that can neither overflow nor underflow."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.host.distance_products import compute_products
from gpudep.backends.host.point_distances import centre_points
from gpudep.backends.host.sorted_distances import centre_sorted
from gpudep.backends.types import Distances, SortedDistances
from gpudep.continuous.sample import NumericSample
from gpudep.settings import get_memory_budget

# An upper bound on the rounding error of an inner product, relative to the norms of its factors.
_RELATIVE_ERROR = 1e-13
_CACHE_DIMENSIONS = 12  # Above this, caching distances is faster even without permutations.


class Variable(NamedTuple):
    distances: Distances
    indices: np.ndarray  # int32: each row's index in `distances`
    exponent: (
        np.ndarray
    )  # Per stratum, like the fields below. Distances are in units of 2**exponent.
    total: np.ndarray  # of the distances
    raw_norm: np.ndarray
    norm: np.ndarray  # of the centred distances; 0 if they do not vary

    def compute_product(self, other: "Variable") -> np.ndarray:
        """Return the inner product of the centred distances in each stratum."""
        order = other.indices.view(np.uint32)[None]
        return compute_products(self.distances, other.distances, order)[0]

    def compute_error_bound(self, other: "Variable") -> np.ndarray:
        """Return a bound on the rounding error of `compute_product` under any permutation."""
        if isinstance(self.distances, SortedDistances):
            return _RELATIVE_ERROR * self.raw_norm * other.raw_norm
        return _RELATIVE_ERROR / 2 * (self.raw_norm * other.norm + self.norm * other.raw_norm)


def centre_variables(
    sample: NumericSample, unbiased: bool, to_permute: bool = False
) -> list[Variable]:
    """Use the O(n log n) sorted representation if all variables are vectors, else coordinates."""
    matrices, bounds = sample.variables, sample.bounds
    if all(matrix.shape[1] == 1 for matrix in matrices):
        return [_centre_vector(matrix[:, 0], bounds, unbiased) for matrix in matrices]
    sizes = np.diff(bounds)
    fits = len(matrices) * 8 * float(sizes @ sizes) <= get_memory_budget() / 2
    cached = [fits and (to_permute or matrix.shape[1] > _CACHE_DIMENSIONS) for matrix in matrices]
    return [_centre_matrix(m, bounds, unbiased, c) for m, c in zip(matrices, cached, strict=True)]


def _centre_vector(values: np.ndarray, bounds: np.ndarray, unbiased: bool) -> Variable:
    n = len(values)
    strata = len(bounds) - 1
    values = values.copy()  # Contiguous and writable, to match one compiled signature.
    rows = values.argsort()  # Tie order does not matter, so the unstable SIMD sort is safe.
    if strata > 1:
        rows = rows[np.repeat(np.arange(strata), np.diff(bounds))[rows].argsort(kind="stable")]
    indices = np.empty(n, np.int32)
    indices[rows] = np.arange(n, dtype=np.int32)
    distances = SortedDistances(
        bounds, rows.astype(np.int32), np.empty(n, np.int64), *np.empty((2, n))
    )
    exponent = np.empty(strata, np.int32)
    moments = np.empty((3, strata))
    centre_sorted(values, distances, unbiased, exponent, moments)
    return _build_variable(distances, indices, exponent, moments, unbiased)


def _centre_matrix(
    matrix: np.ndarray, bounds: np.ndarray, unbiased: bool, tabulate: bool
) -> Variable:
    starts, sizes = bounds[:-1], np.diff(bounds)
    spans = np.maximum.reduceat(matrix, starts) / 2 - np.minimum.reduceat(matrix, starts) / 2
    exponent = np.frexp(spans.max(axis=1))[1]
    # A constant column adds no distance, but scaled up with the others it might overflow.
    coordinates = np.multiply(matrix.T, np.repeat(spans > 0, sizes, axis=0).T, order="C")
    np.ldexp(coordinates, -np.repeat(exponent, sizes), out=coordinates)
    distances, moments = centre_points(coordinates, bounds, unbiased, tabulate)
    indices = np.arange(len(matrix), dtype=np.int32)
    return _build_variable(distances, indices, exponent, moments, unbiased)


def _build_variable(
    matrix: Distances, indices: np.ndarray, scale: np.ndarray, moments: np.ndarray, unbiased: bool
) -> Variable:
    norms = compute_norms(moments, matrix.bounds[1:] - matrix.bounds[:-1], unbiased)
    return Variable(matrix, indices, scale, moments[0], *norms)


def compute_norms(
    moments: np.ndarray, sizes: np.ndarray, unbiased: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the norms of the raw and of the centred distances in strata of these `sizes`."""
    raw_norm, norm = np.sqrt(np.abs(moments[1:]))
    if unbiased:  # U-centring needs four rows, and maps equidistant points to rounding error.
        norm *= (sizes > 3) & (norm > _RELATIVE_ERROR * raw_norm)
    return raw_norm, norm
