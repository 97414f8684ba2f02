"""An upper bound on the permutation p-value of dCov or dCor of two vectors, without draws.

A stratum's product is T = 4 ∫∫ D(s, t)² ds dt, where D is the centred count of the rows with x ≤ s
and y ≤ t. Under permutation that count is hypergeometric, hence a sum of independent Bernoulli
variables, so its even moments are at most those of a Poisson variable with the same variance.

The Poisson moment μ₂ₖ is a polynomial of degree k in the variance. Its roots are real, so its k-th
root is concave. With A = 4 range(x) range(y), Minkowski's and Jensen's inequalities then give
‖T‖ₖ ≤ A μ₂ₖ(E T / A)^(1/k). Minkowski's inequality adds the strata, and Markov's gives the bound.
"""

from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyval

_ORDERS = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)


def compute_pvalue_bounds(
    threshold: np.ndarray, weight: np.ndarray, mean: np.ndarray, area: np.ndarray
) -> np.ndarray:
    """Bound P(Σ weight √T ≥ threshold). `weight`, E T and A are (tests, strata)."""
    variance = mean / np.where(area > 0, area, np.inf)
    is_large = variance > 1
    factor = np.maximum(variance, 1)
    argument = np.where(is_large, 1 / factor, variance)  # Powers of it cannot overflow.
    scale = weight * np.sqrt(area * factor)
    bounds = np.ones(len(threshold))
    for order in _ORDERS:
        coefficients = _compute_poisson_moment(2 * order)
        moment = np.empty(variance.shape)
        moment[is_large] = polyval(argument[is_large], coefficients[::-1])
        moment[~is_large] = polyval(argument[~is_large], coefficients)
        norm = (scale * moment ** (0.5 / order)).sum(axis=1)
        ratio = np.divide(norm, threshold, out=np.ones(len(norm)), where=threshold > norm)
        bounds = np.minimum(bounds, ratio ** (2 * order))
    return bounds


@cache
def _compute_poisson_moment(degree: int) -> np.ndarray:
    """Return a central moment's coefficients in the variance v: μᵣ₊₁ = v (r μᵣ₋₁ + dμᵣ / dv)."""
    powers = np.arange(degree // 2 + 1)
    previous = np.zeros(len(powers))
    current = (powers == 0).astype(float)
    for r in range(degree):
        previous, current = current, r * np.append(0, previous[:-1]) + powers * current
    return current
